//! The checks of each program or library in a wheel.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::findings::{Findings, Trouble, Verb};
use super::installs::{Access, Installs};
use super::loading::Troubles;
use super::site::Site;
use super::wheel::{Binary, BuiltWheel, Role};
use super::{Auditor, rpaths};
use crate::base::report;
use crate::catalog::Component;
use crate::machine::discover::elf::MAX_RODATA_BYTES;
use crate::machine::loader::Owner;

pub struct BinaryChecks<'a> {
    auditor: &'a Auditor<'a>,
    wheel: &'a BuiltWheel,
    installs: &'a Installs<'a>,
    site: &'a Site<'a>,
    loading: &'a Troubles<'a>,
    findings: &'a mut Findings,
    /// The names of the wheel's own binaries.
    bundled: HashSet<&'a str>,
    /// What [`Installs::check`] has said, which is the same for every binary.
    required: HashMap<(&'a str, Access), (String, BTreeSet<Trouble>)>,
}

impl<'a> BinaryChecks<'a> {
    pub fn new(
        auditor: &'a Auditor<'a>,
        wheel: &'a BuiltWheel,
        installs: &'a Installs<'a>,
        site: &'a Site<'a>,
        loading: &'a Troubles<'a>,
        findings: &'a mut Findings,
    ) -> Self {
        let bundled = wheel.binaries.iter().flat_map(Binary::names).collect();
        Self { auditor, wheel, installs, site, loading, findings, bundled, required: HashMap::new() }
    }

    pub fn run(mut self) {
        for binary in self.wheel.binaries.iter().filter(|binary| binary.role != Role::LeftOut) {
            self.check(binary);
        }
        for (path, cause) in &self.wheel.damaged {
            // Any other file may be data, such as the input of a test.
            let is_code = path.contains(".so") || path.contains(".data/scripts/") || path.contains("/bin/");
            let trouble = Trouble::new(is_code, format!("since {cause}; build it again"));
            self.findings.add_for(path, Verb::IS, "a damaged ELF file", trouble);
        }
        if self.wheel.elf_paths().is_empty() {
            self.findings.lines.push("the wheel holds no ELF file of its own".into());
        }
    }

    fn check(&mut self, binary: &'a Binary) {
        let Binary { path, object, named, .. } = binary;
        if let Some((verb, what, cure)) = self.why_it_must_not_ship(binary) {
            self.findings.record(path, "a file that must not be in the wheel: FAILED".into());
            return self.findings.add_for(path, verb, &what, Trouble::Problem(cure));
        }
        self.check_rpaths(binary);
        if binary.role == Role::Alternative {
            return;
        }
        self.check_rpaths_to_wheels(binary);
        for library in &object.needed {
            self.check_library(binary, library, Access::Linked);
        }
        for library in named.iter().flatten().filter(|library| !object.needed.contains(library)) {
            self.check_library(binary, library, Access::Named);
        }
        if named.is_none() {
            let cause = format!("since they are damaged or above the limit of {}", report::bytes(MAX_RODATA_BYTES));
            self.findings.add_for(path, Verb::HAS, "strings that were not searched", Trouble::Warning(cause));
        }
        let mut libraries = object.needed.iter().chain(named.iter().flatten());
        if !libraries.any(|library| self.auditor.build.libraries.owner(library).is_some()) {
            self.findings.mention(path, "NVIDIA's libraries: none was seen".into());
        }
    }

    /// What the file is, and what to do.
    fn why_it_must_not_ship(&self, binary: &Binary) -> Option<(Verb, String, String)> {
        let libraries = &self.auditor.build.libraries;
        if binary.is_stub {
            return Some((Verb::IS, "a link stub".into(), "which cannot run; leave it out of the wheel".into()));
        }
        if binary.object.cpu != self.site.cpu()
            && binary.object.needed.iter().any(|name| libraries.owner(name).is_some())
        {
            let platform = self.auditor.build.platform;
            let cure = format!("but the audit is for {platform}; give the manifest of the build that made it");
            return Some((Verb::IS, format!("built for {}", binary.object.cpu.name()), cure));
        }
        let (name, owner) = binary.names().find_map(|name| Some((name, libraries.owner(name)?)))?;
        let (what, cure) = match owner {
            Owner::Component(component) => (component.name.as_str(), "; require NVIDIA's wheels instead"),
            Owner::Unmanaged => (name, "; require NVIDIA's wheels instead"),
            Owner::Driver => ("driver", ", since it must match the user's kernel module"),
        };
        Some((Verb::IS_COPY, what.into(), format!("which a wheel must not hold{cure}")))
    }

    fn check_library(&mut self, binary: &'a Binary, library: &'a str, access: Access) {
        let build = &self.auditor.build;
        let label = if access == Access::Named { format!("{library} (named for dlopen)") } else { library.to_owned() };
        let component = match build.libraries.owner(library) {
            None => return,
            // That copy is reported, and is the one fault.
            Some(_) if self.bundled.contains(library) => {
                return self.findings.record(&binary.path, format!("{label}: is bundled"));
            }
            Some(Owner::Driver) => {
                return self.findings.record(&binary.path, format!("{label}: comes with the driver"));
            }
            Some(Owner::Unmanaged) => {
                return self.skip(binary, &label, "cudapin does not know which wheel provides it");
            }
            Some(Owner::Component(component)) => component,
        };
        let is_loaded_first = self.installs.is_loaded_first(component) && !binary.is_program();
        let access = if access == Access::Linked && is_loaded_first { Access::Preloaded } else { access };
        let bringer = self.installs.bringer_of(component);
        let (mut passed, mut troubles) = (Vec::new(), BTreeSet::new());
        if let Some(reason) = build.why_it_lacks(component).filter(|_| bringer.is_none()) {
            if access != Access::Linked {
                return self.skip(binary, &label, &reason);
            }
            let cure = if build.is_known() {
                ", so the build took it from elsewhere; add that component"
            } else {
                "; give --cuda"
            };
            troubles.insert(Trouble::Problem(format!("but {reason}{cure}")));
        } else if let Some(problem) = self.soname_problem(binary, library, component, access) {
            troubles.insert(Trouble::Problem(problem));
        } else {
            troubles
                .extend(self.loading.get(&(binary.path.as_str(), library.to_owned())).into_iter().flatten().cloned());
            passed.push(match (bringer, build.folder_of(component)) {
                (Some(project), _) if is_loaded_first => format!("{project} loads it"),
                _ if access == Access::Preloaded => "the package loads it".into(),
                (_, Some(folder)) if self.site.reaches(binary, &folder) => "its rpath reaches it".into(),
                (_, Some(_)) if access == Access::Linked => "it is found for the file that loads this one".into(),
                _ => "how it is found was not checked".into(),
            });
            if let Some(project) = bringer {
                passed.push(format!("it comes with {project}"));
            } else {
                let check = || self.installs.check(library, component, access);
                let (outcome, found) = self.required.entry((library, access)).or_insert_with(check);
                passed.push(outcome.clone());
                troubles.extend(found.iter().cloned());
            }
        }
        let outcome = if troubles.iter().any(Trouble::is_problem) { "FAILED".into() } else { passed.join(", and ") };
        self.findings.record(&binary.path, format!("{label}: {outcome}"));
        for trouble in troubles {
            let verb = if access == Access::Named { Verb::NAMES } else { Verb::NEEDS };
            self.findings.add_for(&binary.path, verb, library, trouble);
        }
    }

    fn soname_problem(&self, binary: &Binary, library: &str, component: &Component, access: Access) -> Option<String> {
        let suffix = &self.auditor.build.of(component).filter(|built| !built.suffix.is_empty())?.suffix;
        let (stem, rest) = library.split_once(".so")?;
        let (unversioned, expected) = (format!("{stem}.so"), format!("{stem}.so.{suffix}"));
        // Some of a component's further libraries have no version, and its plugins have their own.
        let follows_suffix = component.main_library() == Some(stem)
            || (!rest.is_empty() && access != Access::Named && component.is_linked(&format!("lib/{library}")));
        // A program may try several names in turn, and one that fits is enough.
        let tries_a_fitting_name = access == Access::Named
            && binary.named.iter().flatten().any(|name| *name == unversioned || name.starts_with(&expected));
        (follows_suffix && library != expected && !tries_a_fitting_name).then(|| {
            let holder =
                if self.auditor.build.is_known() { "the manifest has" } else { "the rest of the wheel is for" };
            format!("but {holder} {expected}: it was built for another CUDA major; build all of it with one")
        })
    }

    fn check_rpaths(&mut self, binary: &Binary) {
        let path = &binary.path;
        for rpath in binary.object.search_entries() {
            if let Some(fault) = rpaths::fault_of(rpath, self.auditor.audit.cache.as_deref()) {
                let shown = if rpath.is_empty() { "\"\"" } else { rpath };
                let outcome = if fault.is_problem() { "FAILED" } else { "not checked" };
                self.findings.record(path, format!("an rpath that depends on the machine: {outcome}"));
                self.findings.add_for(path, Verb::HAS_RPATH, shown, fault);
            }
        }
    }

    /// Checks every rpath that names a folder of NVIDIA's wheels, since a binary that only uses `dlopen` relies on them too.
    fn check_rpaths_to_wheels(&mut self, binary: &Binary) {
        let (auditor, build, path) = (self.auditor, &self.auditor.build, &binary.path);
        for (named, users) in auditor.folders.named_by(binary) {
            let users = || build.libraries.components().filter(|component| users.contains(&component.name));
            let mut right: BTreeSet<_> = users().filter_map(|component| build.folder_of(component)).collect();
            if right.contains(named) {
                right.retain(|folder| folder == named);
            }
            let Some(first) = right.first() else { continue };
            if let Some(reached) = right.iter().find(|folder| self.site.reaches(binary, folder)) {
                if reached == named {
                    self.findings.record(path, format!("rpath to {named}: leads there once the wheel is installed"));
                }
            } else if !users().any(|component| self.installs.is_loaded_first(component)) {
                self.findings.record(path, format!("rpath to {named}: FAILED"));
                let missing = Trouble::Problem(rpaths::missing(self.site, binary, first));
                let is_reported = |library: &String| {
                    self.loading
                        .get(&(path.as_str(), library.clone()))
                        .is_some_and(|troubles| troubles.contains(&missing))
                };
                if !binary.object.needed.iter().any(is_reported) {
                    let era = if first == named { "" } else { " (the folder of another CUDA major)" };
                    self.findings.add_for(path, Verb::HAS_RPATH, &format!("to {named}{era}"), missing);
                }
            }
        }
    }

    fn skip(&mut self, binary: &Binary, library: &str, reason: &str) {
        self.findings.mention(&binary.path, format!("{library}: not checked"));
        self.findings.add(Trouble::Warning(format!("{library} was not checked, because {reason}")));
    }
}
