//! Loads a wheel's binaries in the loader's model, and says which binary is to blame for each fault.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::Auditor;
use super::findings::{Findings, Trouble, Verb};
use super::installs::Installs;
use super::rpaths;
use super::site::Site;
use super::wheel::{Binary, BuiltWheel, Role};
use crate::machine::loader::{Fault, Object, ObjectId, Process, Scope, SearchPath};

/// By the path of a binary and the name of one of NVIDIA's libraries that it links.
pub type Troubles<'a> = HashMap<(&'a str, String), BTreeSet<Trouble>>;

/// A binary needs a library of the same wheel, and does not find it.
struct OwnLibraryMiss<'a> {
    binary: &'a Binary,
    name: String,
    library: &'a Binary,
    is_in_program: bool,
}

struct Loading<'a, 'b> {
    auditor: &'b Auditor<'b>,
    installs: &'b Installs<'b>,
    wheel: &'a BuiltWheel,
    by_object: HashMap<*const Object, &'a Binary>,
    by_name: HashMap<&'a str, &'a Binary>,
    troubles: Troubles<'a>,
    findings: &'b mut Findings,
    /// The paths of the binaries that have been loaded in the current installation.
    loaded: HashSet<&'a str>,
    /// The paths of those that some other binary finds.
    reached: HashSet<&'a str>,
    unreached: Vec<OwnLibraryMiss<'a>>,
}

pub fn predict<'a>(
    auditor: &Auditor,
    wheel: &'a BuiltWheel,
    installs: &Installs,
    sites: &[Site],
    findings: &mut Findings,
) -> Troubles<'a> {
    let mut loading = Loading {
        auditor,
        installs,
        wheel,
        by_object: wheel.binaries.iter().map(|binary| (Rc::as_ptr(&binary.object), binary)).collect(),
        by_name: wheel.binaries.iter().flat_map(|binary| binary.names().map(move |name| (name, binary))).collect(),
        troubles: Troubles::new(),
        findings,
        loaded: HashSet::new(),
        reached: HashSet::new(),
        unreached: Vec::new(),
    };
    let roots: Vec<_> = wheel.in_loading_order().into_iter().filter(|binary| binary.role == Role::Judged).collect();
    for site in sites {
        loading.loaded.clear();
        for binary in &roots {
            if binary.is_module() || !loading.loaded.contains(binary.path.as_str()) {
                loading.load(site, binary);
            }
        }
        loading.report_own_libraries(site);
    }
    loading.troubles
}

impl<'a> Loading<'a, '_> {
    fn load(&mut self, site: &Site, root: &Binary) {
        let (search, path) = (SearchPath::default(), site.installed(&root.path));
        let (mut process, outcome) = if root.is_program() {
            Process::start(site, &search, &path, Rc::clone(&root.object))
        } else {
            let mut process = Process::empty(site, &search, root.object.cpu);
            let outcome = process.import(&path);
            (process, outcome)
        };
        let own: Vec<_> = outcome.objects.iter().filter_map(|id| self.binary(&process, *id)).collect();
        self.loaded.extend(own.iter().map(|binary| binary.path.as_str()));
        self.reached.extend(own.iter().skip(1).map(|binary| binary.path.as_str()));

        let (mut faults, mut optional) = (outcome.faults, Vec::new());
        let (mut pending, mut seen) = (outcome.objects, HashSet::new());
        while let Some(id) = pending.pop() {
            let name = process.get(id).name().to_owned();
            let component = self.auditor.build.libraries.component_of(&name).filter(|_| seen.insert(id));
            let Some(described) = component.map(|component| site.describe(component, &name)) else { continue };
            for name in &described.opens {
                let opened = process.dlopen(id, name, Scope::Local);
                pending.extend(opened.objects);
                faults.extend(opened.faults);
            }
            let is_absent = |name: &String| process.named(name).is_none() && process.search(name, id).is_none();
            optional.extend(described.may_open.into_iter().filter(is_absent).map(|name| (id, name)));
        }
        for fault in faults {
            if let Fault::NotFound { user, name } = fault {
                self.blame(site, &process, root, user, &name, true);
            }
        }
        for (user, name) in optional {
            self.blame(site, &process, root, user, &name, false);
        }
    }

    fn binary(&self, process: &Process, id: ObjectId) -> Option<&'a Binary> {
        self.by_object.get(&Rc::as_ptr(&process.get(id).object)).copied()
    }

    /// Records that `user` cannot find the library `name`.
    fn blame(&mut self, site: &Site, process: &Process, root: &Binary, user: ObjectId, name: &str, is_essential: bool) {
        let build = &self.auditor.build;
        let Some(component) = build.libraries.component_of(name) else {
            if let Some((binary, library)) = self.binary(process, user).zip(self.by_name.get(name).copied()) {
                self.unreached.push(OwnLibraryMiss {
                    binary,
                    name: name.into(),
                    library,
                    is_in_program: root.is_program(),
                });
            }
            return;
        };
        let Some(folder) = build.folder_of(component) else { return };
        // A program has a process of its own, into which Python loads nothing.
        if self.installs.is_loaded_first(component) && !root.is_program() {
            return;
        }
        let (mut linker, mut linked) = (user, None);
        while self.binary(process, linker).is_none() && linker != Process::PROGRAM {
            (linked, linker) = (Some(linker), process.get(linker).requester);
        }
        let Some(binary) = self.binary(process, linker) else { return };
        let Some(linked) = linked.map(|id| process.get(id).name()) else {
            if !root.is_program() {
                self.findings.unreached.insert(component.name.clone());
            }
            let troubles = self.troubles.entry((&binary.path, name.to_owned())).or_default();
            troubles.insert(Trouble::Problem(rpaths::missing(site, binary, &folder)));
            return;
        };
        let rpath = site.rpath_to(binary, &folder);
        let text = if process.get(user).object.runpath.is_some() {
            let purpose = if is_essential { "" } else { " for some functions" };
            format!(
                "which needs {name}{purpose}, but in the lowest version allowed its RUNPATH does not reach {folder}; \
                 link that library too, with -Wl,--no-as-needed and the rpath {rpath}"
            )
        } else {
            format!(
                "which cannot find {name}, since it has no RUNPATH and inherits none; \
                 link with -Wl,--disable-new-dtags, so that it inherits the rpath {rpath}"
            )
        };
        self.troubles.entry((&binary.path, linked.to_owned())).or_default().insert(Trouble::new(is_essential, text));
    }

    /// Python code or another module may have loaded the library before, but not into a program.
    fn report_own_libraries(&mut self, site: &Site) {
        for OwnLibraryMiss { binary, name, library, is_in_program } in self.unreached.drain(..) {
            let rpath = site.rpath_to(binary, site.origin(library));
            let text = format!("which the wheel holds where no rpath reaches; add {rpath}");
            let trouble =
                if !is_in_program && (self.wheel.loads_libraries || self.reached.contains(library.path.as_str())) {
                    Trouble::Warning(format!("{text}, unless the package loads it first"))
                } else {
                    Trouble::Problem(text)
                };
            self.findings.add_for(&binary.path, Verb::NEEDS, &name, trouble);
        }
    }
}
