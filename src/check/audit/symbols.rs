//! Resolves every undefined symbol of a wheel's files against the libraries that are at hand.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use super::Auditor;
use super::at_hand::{AtHand, Source};
use super::findings::{Findings, Trouble, Verb};
use super::installs::Installs;
use super::wheel::{Binary, BuiltWheel, Role};
use crate::base::report;
use crate::catalog::Component;
use crate::catalog::projects::PROJECTS;
use crate::check::symbols_in_words;
use crate::machine::loader::{Blame, Lack, Object, ObjectId, Owner, Process, Scope, lacks};

/// What every Python has loaded, so that an extension need not link it.
const LOADED_BY_PYTHON: [&str; 5] = ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libutil.so.1"];
/// Libraries that every Linux has. They define none of NVIDIA's symbols, which holds also where they are not at hand.
const SYSTEM_LIBRARIES: [&str; 13] = [
    "ld-linux",
    "libatomic.",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libgomp.",
    "libm.",
    "libmvec.",
    "libpthread.",
    "librt.",
    "libstdc++.",
    "libutil.",
    "libz.",
];
/// What nvcc leaves undefined in relocatable device code, until the device link.
const DEVICE_LINK_SYMBOL: &str = "__cudaRegisterLinkedBinary";

struct Resolver<'a> {
    auditor: &'a Auditor<'a>,
    installs: &'a Installs<'a>,
    wheel: &'a BuiltWheel,
    at_hand: &'a AtHand<'a>,
    by_object: HashMap<*const Object, &'a Binary>,
    /// Whether the library that a framework opens for all extensions is at hand, so that nothing more can come from it.
    knows_framework: bool,
    /// The symbols that each file lacks, by what is said of them.
    troubles: BTreeMap<(&'a str, Trouble), BTreeSet<String>>,
    /// The symbols that were not found, by file. Those that `troubles` lacks may be in the libraries of `absent`.
    unresolved: HashSet<(&'a str, String)>,
    absent: BTreeSet<String>,
    loaded: HashSet<&'a str>,
}

pub fn check(auditor: &Auditor, wheel: &BuiltWheel, installs: &Installs, findings: &mut Findings) {
    let is_judged = |binary: &&Binary| binary.role != Role::LeftOut && !binary.is_nvidias(&auditor.build.libraries);
    for binary in wheel.binaries.iter().filter(is_judged) {
        check_tag(wheel, binary, findings);
    }
    let imports = wheel.binaries.iter().filter(is_judged).flat_map(Binary::imports);
    let total = imports.filter(|import| !import.is_pythons()).count();
    if total == 0 {
        return;
    }
    let (at_hand, search) = (AtHand::new(auditor, wheel), AtHand::search_path());
    let needed = LOADED_BY_PYTHON.map(String::from).to_vec();
    let python =
        Object { needed, soname: None, symbols: Some(Default::default()), ..Object::named("", auditor.build.cpu()) };
    let (mut python, _) = Process::start(&at_hand, &search, Path::new("/python"), Rc::new(python));
    let mut knows_framework = false;
    for (project, framework) in &PROJECTS.frameworks {
        let is_linked = |binary: &Binary| binary.object.needed.iter().any(|name| framework.libraries.contains(name));
        if auditor.provided_by.contains(project) || wheel.binaries.iter().any(is_linked) {
            let opened = python.dlopen(Process::PROGRAM, &framework.global_library, Scope::Global);
            knows_framework |= !opened.objects.is_empty();
        }
    }
    let mut resolver = Resolver {
        auditor,
        installs,
        wheel,
        at_hand: &at_hand,
        by_object: wheel.binaries.iter().filter(is_judged).map(|binary| (Rc::as_ptr(&binary.object), binary)).collect(),
        knows_framework,
        troubles: BTreeMap::new(),
        unresolved: HashSet::new(),
        absent: BTreeSet::new(),
        loaded: HashSet::new(),
    };
    for root in wheel.in_loading_order().into_iter().filter(is_judged) {
        if root.object.cpu == auditor.build.cpu() && !resolver.loaded.contains(root.path.as_str()) {
            resolver.load(&python, root);
        }
    }

    let skipped =
        wheel.binaries.iter().filter(is_judged).filter(|binary| !resolver.loaded.contains(binary.path.as_str()));
    let skipped = skipped.flat_map(Binary::imports).filter(|import| !import.is_pythons()).count();
    let resolved = total.saturating_sub(resolver.unresolved.len() + skipped);
    findings.lines.push(format!("symbols: {resolved} of {total} are defined by the libraries at hand"));
    if !resolver.absent.is_empty() {
        findings.not_checked(format!(
            "the symbols of {}; --python ENV, or a tree as --manifest, puts libraries at hand",
            report::first_few(resolver.absent.iter())
        ));
    }
    for ((path, trouble), names) in resolver.troubles {
        findings.checked += 1;
        findings.add_for(path, Verb::NEEDS, &symbols_in_words(&names), trouble);
    }
}

/// Compares the symbol versions that a file needs of glibc and libstdc++ with what the wheel's tag promises.
fn check_tag(wheel: &BuiltWheel, binary: &Binary, findings: &mut Findings) {
    let (Some(tag), Some(symbols)) = (wheel.manylinux, &binary.object.symbols) else { return };
    let is_systems = |library: &str| SYSTEM_LIBRARIES.iter().any(|start| library.starts_with(start));
    for needed in symbols.needed_versions.iter().filter(|needed| !needed.is_weak && is_systems(&needed.library)) {
        if tag.has(&needed.name) == Some(false) {
            let text =
                format!("which not every system for the tag {tag} has; build with older libraries, or use a later tag");
            findings.add_for(
                &binary.path,
                Verb::NEEDS,
                &format!("{} of {}", needed.name, needed.library),
                Trouble::Problem(text),
            );
        }
    }
}

impl<'a> Resolver<'a> {
    fn load(&mut self, python: &Process, root: &Binary) {
        let (path, search) = (AtHand::path_of(root), AtHand::search_path());
        let (process, outcome) = if root.is_program() {
            Process::start(self.at_hand, &search, &path, Rc::clone(&root.object))
        } else {
            let mut process = python.clone();
            let outcome = process.import(&path);
            (process, outcome)
        };
        let own: HashMap<ObjectId, &Binary> = process
            .ids()
            .filter_map(|id| Some((id, *self.by_object.get(&Rc::as_ptr(&process.get(id).object))?)))
            .collect();
        self.loaded.extend(own.values().map(|binary| binary.path.as_str()));
        let linked: Vec<_> = own.values().flat_map(|binary| &binary.object.needed).collect();
        for lack in lacks(&process, &outcome.faults, &self.auditor.build.libraries, |id| own.contains_key(&id)) {
            let path = own[&lack.user].path.as_str();
            self.unresolved.extend(lack.import.map(|import| (path, import.name.clone())));
            if let Some(trouble) = self.judge(&process, &lack, root, &linked) {
                self.troubles.entry((path, trouble)).or_default().insert(lack.name());
            }
        }
    }

    /// `None` if it cannot be told, or is reported elsewhere. `linked` has what the wheel's files in the process need.
    fn judge(&mut self, process: &Process, lack: &Lack, root: &Binary, linked: &[&String]) -> Option<Trouble> {
        let Some(import) = lack.import.filter(|import| import.version.is_none()) else {
            if let Blame::Library(library) = lack.blame {
                return self.library_lacks(process, library, lack.missing_version);
            }
            self.absent.extend(lack.import?.version.as_ref().map(|version| version.library.clone()));
            return None;
        };
        if import.name.starts_with(DEVICE_LINK_SYMBOL) {
            return Some(Trouble::Problem("which only a device link defines; add that step (nvcc -dlink)".into()));
        }
        let own_definer = self.wheel.binaries.iter().find(|other| other.object.defines(import) && !other.is_program());
        let component = self.auditor.build.libraries.definer_of(import).filter(|_| own_definer.is_none());
        match (lack.blame, component, own_definer) {
            (Blame::Library(library), _, None) => self.library_lacks(process, library, None),
            (_, Some(component), _) => self.unlinked(lack, component, root, linked),
            (Blame::CannotTell, ..) => {
                self.absent.extend(lack.absent.iter().cloned());
                None
            }
            (_, _, Some(definer)) => {
                let opens_any = self.wheel.binaries.iter().flat_map(Binary::imports).any(|each| each.name == "dlopen");
                let text = format!("which {} defines but is not linked; link it", definer.path);
                Some(match opens_any || self.wheel.loads_globally {
                    true => Trouble::Warning(format!("{text}, unless the package opens it with RTLD_GLOBAL")),
                    false => Trouble::Problem(text),
                })
            }
            _ => Some(self.unless_loaded_first("which no library that it links defines; link the one that does", root)),
        }
    }

    fn library_lacks(&self, process: &Process, library: ObjectId, missing_version: Option<&str>) -> Option<Trouble> {
        let loaded = process.get(library);
        let (name, source) = (loaded.name(), self.at_hand.source_of(&loaded.object));
        let promised = self.wheel.manylinux.zip(missing_version).and_then(|(tag, version)| tag.has(version));
        Some(Trouble::Problem(match source {
            // The comparison with the tag has reported it.
            Some(Source::Machine) if promised == Some(false) => return None,
            Some(Source::Machine) if promised == Some(true) => {
                return Some(Trouble::Warning(format!(
                    "which was not checked, since {name} here is older than the tag asks"
                )));
            }
            Some(Source::Machine) => {
                format!("which this machine's {name} lacks; build it against that library, or an older one")
            }
            Some(Source::Tree) => format!("which the tree's {name} lacks; build it with that tree's release"),
            Some(Source::Package(package)) => {
                format!("which {name} of {package} lacks; build it against that version, with the same C++ ABI")
            }
            None => format!("which the wheel's {name} lacks; ship the one that was linked"),
        }))
    }

    /// A symbol of one of NVIDIA's components, whose library is not loaded or not at hand.
    fn unlinked(&mut self, lack: &Lack, component: &Component, root: &Binary, linked: &[&String]) -> Option<Trouble> {
        let (build, libraries) = (&self.auditor.build, &self.auditor.build.libraries);
        let brings_it = |name: &&&String| {
            let mut loaded =
                build.needs_of(name).into_iter().map(|(_, other)| other).chain(libraries.component_of(name));
            loaded.any(|other| other.name == component.name)
        };
        let is_unknown = |name: &&String| {
            matches!(libraries.owner(name), None | Some(Owner::Unmanaged))
                && !SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start))
        };
        let is_preloaded = self.auditor.preloaded.contains(&component.name)
            || (self.installs.is_loaded_first(component) && !self.knows_framework);
        if is_preloaded && !root.is_program() {
            self.absent.insert(component.main_library().unwrap_or(&component.name).to_owned());
        } else if let Some(library) =
            linked.iter().find(brings_it).copied().or_else(|| lack.absent.iter().find(is_unknown))
        {
            self.absent.insert(library.clone());
        } else {
            return Some(self.unless_loaded_first(&format!("but does not link {}; link it", component.name), root));
        }
        None
    }

    /// A problem, unless the package's Python code may have loaded a library for all to use.
    fn unless_loaded_first(&self, text: &str, root: &Binary) -> Trouble {
        let wheel = self.wheel;
        if !root.is_program() && (wheel.loads_globally || (wheel.loads_libraries && !self.knows_framework)) {
            Trouble::Warning(format!("{text}, unless the package opens it with RTLD_GLOBAL"))
        } else {
            Trouble::Problem(text.into())
        }
    }
}
