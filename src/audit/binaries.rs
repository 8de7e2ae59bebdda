//! The checks of one program or library in a wheel.

use super::contents::Binary;
use super::libraries::Owner;
use super::requirements::{Judged, Verdict};
use super::{Auditor, Findings, rpaths};
use crate::catalog::Component;
use crate::discover::elf::MAX_RODATA_BYTES;
use crate::outputs::manifest::Entry;
use crate::report;

/// How a binary gets a library.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// It is in `DT_NEEDED`, and the loader must find it by an rpath.
    Linked,
    /// It is in `DT_NEEDED`, and the package loads it first.
    Preloaded,
    /// One of the binary's strings names it, presumably for `dlopen`.
    Named,
}

pub struct BinaryChecks<'a> {
    pub auditor: &'a Auditor<'a>,
    pub requirements: &'a [Judged],
    pub binary: &'a Binary,
    pub findings: &'a mut Findings,
}

impl BinaryChecks<'_> {
    pub fn run(mut self) {
        let Binary { path, dynamic, named, .. } = self.binary;
        self.findings.lines.push(path.clone());
        if let Some(problem) = self.why_it_must_not_ship() {
            self.record("it must not be in the wheel: FAILED".into());
            self.findings.problems.push(format!("{path} is {problem}"));
            return;
        }
        let lines_before = self.findings.lines.len();
        for library in &dynamic.needed {
            self.check_library(library, Access::Linked);
        }
        for library in named.iter().flatten().filter(|library| !dynamic.needed.contains(library)) {
            self.check_library(library, Access::Named);
        }
        if named.is_none() {
            let limit = report::bytes(MAX_RODATA_BYTES);
            self.warn(format!(
                "the strings of {path} were not searched: they are damaged or above the limit of {limit}"
            ));
        }
        if self.findings.lines.len() == lines_before {
            self.findings.lines.push("  needs no NVIDIA library".into());
        }
        self.check_rpaths();
    }

    fn why_it_must_not_ship(&self) -> Option<String> {
        if self.binary.is_stub {
            return Some("a link stub, which cannot run; leave it out of the wheel".into());
        }
        let names = [self.binary.path.rsplit('/').next(), self.binary.dynamic.soname.as_deref()];
        let bundled = |name: &str| {
            Some(match self.auditor.libraries.owner(name)? {
                Owner::Component(component) => format!("{}; leave it out, and require its wheel", component.name),
                Owner::Unmanaged => format!("{name}; leave it out, and require its wheel"),
                Owner::Driver => "driver; leave it out, since it must match the user's kernel module".into(),
            })
        };
        Some(format!("a bundled copy of NVIDIA's {}", names.into_iter().flatten().find_map(bundled)?))
    }

    fn check_library(&mut self, library: &str, access: Access) {
        let auditor = self.auditor;
        let label = if access == Access::Named { format!("{library} (named for dlopen)") } else { library.to_owned() };
        let component = match auditor.libraries.owner(library) {
            None => return,
            Some(Owner::Driver) => return self.record(format!("{label}: comes with the driver")),
            Some(Owner::Unmanaged) => return self.skip(&label, "cudapin does not know which wheel provides it"),
            Some(Owner::Component(component)) => component,
        };
        let is_preloaded = access == Access::Linked && auditor.preloaded.contains(&component.name);
        let access = if is_preloaded { Access::Preloaded } else { access };
        let mut problems = Vec::new();
        let mut passed = Vec::new();
        match auditor.manifest.component(&component.name) {
            Some(entry) => {
                problems.extend(self.soname_problem(library, component, entry, access));
                match &entry.rpath {
                    _ if is_preloaded => passed.push("the package loads it"),
                    Some(folder) if rpaths::reaches(self.binary, folder) => passed.push("its rpath reaches it"),
                    Some(folder) if access == Access::Linked => {
                        self.findings.unreached.insert(component.name.clone());
                        problems.push(rpaths::missing(self.binary, folder));
                    }
                    _ => passed.push("how it is found was not checked"),
                }
                match self.check_requirement(library, component, entry, access) {
                    Ok(outcome) => passed.push(outcome),
                    Err(problem) => problems.push(problem),
                }
            }
            None if access == Access::Linked => {
                problems.push(format!("the manifest has no {}, so the build took it from elsewhere", component.name));
            }
            None => return self.skip(&label, &format!("the manifest has no {}", component.name)),
        }
        self.record(format!("{label}: {}", if problems.is_empty() { passed.join(", and ") } else { "FAILED".into() }));
        let (path, verb) = (&self.binary.path, if access == Access::Named { "names" } else { "needs" });
        self.findings.problems.extend(problems.iter().map(|problem| format!("{path} {verb} {library}, but {problem}")));
    }

    fn soname_problem(&self, library: &str, component: &Component, entry: &Entry, access: Access) -> Option<String> {
        let unversioned = format!("{}.so", component.main_library()?);
        let expected = format!("{unversioned}.{}", entry.library_suffix);
        // A program may try several names in turn, and one that fits is enough.
        let tries_a_fitting_name = access == Access::Named
            && self.binary.named.iter().flatten().any(|name| *name == unversioned || name.starts_with(&expected));
        let is_wrong = library.starts_with(&unversioned) && !entry.library_suffix.is_empty() && library != expected;
        (is_wrong && !tries_a_fitting_name)
            .then(|| format!("the manifest has {expected}: it was built for another CUDA major"))
    }

    /// Returns the outcome for the list of what was checked, or else the problem.
    fn check_requirement(
        &mut self,
        library: &str,
        component: &Component,
        entry: &Entry,
        access: Access,
    ) -> Result<&'static str, String> {
        let Some(right) = &entry.requirement else { return Ok("the manifest has no wheel for it") };
        let found: Vec<_> = self.requirements.iter().filter(|judged| judged.installs(component)).collect();
        if found.is_empty() {
            let problem = format!("the wheel does not require it; add `Requires-Dist: {right}`");
            // A package that loads libraries itself may treat some as optional, but not all of them.
            if access == Access::Linked || self.requirements.is_empty() {
                return Err(problem);
            }
            self.warn(format!("{library} is used, but {problem}, unless users install it themselves"));
            return Ok("it is not required");
        }
        let allows_lower = access != Access::Named && !found.iter().any(|judged| judged.settles_the_version());
        let is_faulty = |verdict: Verdict| verdict.is_wrong() || (allows_lower && verdict == Verdict::AllowsLower);
        found.iter().find(|judged| is_faulty(judged.verdict)).map_or(Ok("it is required"), |bad| Err(bad.explanation()))
    }

    /// Checks every rpath that is present, since a binary that only uses `dlopen` relies on them too.
    fn check_rpaths(&mut self) {
        let (auditor, binary) = (self.auditor, self.binary);
        let path = &binary.path;
        self.findings.problems.extend(rpaths::unportable(binary).map(|problem| format!("{path} has {problem}")));
        for (named, components) in auditor.folders.named_by(binary) {
            let right = auditor.folders.right_for(named);
            let Some(first) = right.first() else { continue };
            if let Some(reached) = right.iter().find(|folder| rpaths::reaches(binary, folder)) {
                if *reached == named {
                    self.record(format!("rpath to {named}: leads there once the wheel is installed"));
                }
            } else if components.is_disjoint(&auditor.preloaded) {
                self.record(format!("rpath to {named}: FAILED"));
                let missing = rpaths::missing(binary, first);
                if !self
                    .findings
                    .problems
                    .iter()
                    .any(|problem| problem.starts_with(path) && problem.ends_with(&missing))
                {
                    let era = if *first == named { "" } else { ", the folder of another CUDA major" };
                    self.findings.problems.push(format!("{path} has an rpath to {named}{era}, but {missing}"));
                }
            }
        }
    }

    fn record(&mut self, outcome: String) {
        self.findings.checked += 1;
        self.findings.lines.push(format!("  {outcome}"));
    }

    fn skip(&mut self, library: &str, reason: &str) {
        self.findings.lines.push(format!("  {library}: not checked"));
        self.warn(format!("{library} was not checked, because {reason}"));
    }

    fn warn(&mut self, warning: String) {
        self.findings.warnings.insert(warning);
    }
}
