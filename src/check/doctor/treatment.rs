//! Gathers the cures that must be one command: pip resolves only what it is given at once, and a variable is set once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::diagnosis::Finding;
use super::packages::Package;
use super::trial::{file_name, tidy};
use super::{Patient, cures};
use crate::base::report;
use crate::catalog::requirement::Requirement;
use crate::machine::loader::Reason;

#[derive(Default)]
pub struct Treatment {
    /// The files that a variable leads to and that do harm, with the causes for each.
    intruders: BTreeMap<PathBuf, (Reason, Vec<String>)>,
    /// The libraries that the loader does not find, by who needs them.
    missing: BTreeMap<String, BTreeSet<String>>,
    causes: Vec<String>,
    uninstall: BTreeSet<String>,
    reinstall: BTreeSet<String>,
    install: Vec<String>,
    /// To be put first on `LD_LIBRARY_PATH`.
    folders: BTreeSet<PathBuf>,
}

impl Treatment {
    /// Takes the entry that leads to `path` out of the variable that `reason` names.
    pub fn evict(&mut self, path: &Path, reason: Reason, cause: String) {
        let (_, causes) = self.intruders.entry(tidy(path)).or_insert((reason, Vec::new()));
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }

    pub fn evicts(&self, path: &Path) -> bool {
        self.intruders.contains_key(&tidy(path))
    }

    /// Names a cause. The steps that cure it follow.
    pub fn because(&mut self, cause: String) -> &mut Self {
        if !self.causes.contains(&cause) {
            self.causes.push(cause);
        }
        self
    }

    pub fn because_missing(&mut self, user: String, library: &str) -> &mut Self {
        self.missing.entry(user).or_default().insert(library.to_owned());
        self
    }

    pub fn install(&mut self, requirements: impl IntoIterator<Item = String>) -> &mut Self {
        self.install.extend(requirements);
        self
    }

    pub fn uninstall<'a>(&mut self, packages: impl IntoIterator<Item = &'a Package>) -> &mut Self {
        self.uninstall.extend(packages.into_iter().map(|package| package.project.clone()));
        self
    }

    pub fn reinstall(&mut self, package: &Package) {
        self.reinstall.insert(format!("{}=={}", package.project, package.version));
    }

    pub fn search_first(&mut self, folder: &Path) {
        self.folders.insert(folder.to_owned());
    }

    /// The cure that adds to `LD_LIBRARY_PATH` comes after the one that sets it.
    pub fn into_findings(self, patient: &Patient) -> Vec<Finding> {
        let search = &patient.search;
        let mut findings = Vec::new();
        for (variable, reason, entries) in [
            ("LD_LIBRARY_PATH", Reason::LibraryPath, &search.library_path),
            ("LD_PRELOAD", Reason::Preload, &search.preload),
        ] {
            let intruders = || self.intruders.iter().filter(|(_, (by, _))| *by == reason);
            let leads_to = |entry: &str, path: &Path| match reason {
                Reason::Preload => file_name(Path::new(entry)) == file_name(path),
                _ => search.machine.expand(entry, Path::new("")).is_some_and(|folder| {
                    let folder = folder.canonicalize().unwrap_or(folder);
                    path.parent() == Some(&folder) || path.starts_with(folder.join("glibc-hwcaps"))
                }),
            };
            let kept = entries.iter().filter(|entry| !intruders().any(|(path, _)| leads_to(entry, path)));
            let causes: Vec<_> = intruders().flat_map(|(_, (_, causes))| causes).cloned().collect();
            findings.push(Finding { causes, cure: cures::set_variable(variable, kept), breaks: Vec::new() });
        }
        findings.push(self.of_packages(patient));
        findings.retain(|finding| !finding.causes.is_empty());
        findings
    }

    fn of_packages(self, patient: &Patient) -> Finding {
        let packages = &patient.packages;
        let mut requirements: Vec<Requirement> = Vec::new();
        for new in self.install.iter().filter_map(|text| Requirement::parse(text)) {
            // pip would refuse two that exclude each other. The one that is dropped is named as broken.
            let mut rivals = requirements.iter().filter(|earlier| earlier.project == new.project);
            if !rivals.any(|earlier| earlier.text == new.text || excludes(earlier, &new)) {
                requirements.push(new);
            }
        }
        let is_replaced = |package: &Package| {
            requirements.iter().any(|new| new.project == package.project && !package.satisfies(new))
        };
        let mut breaks = BTreeSet::new();
        for new in &requirements {
            let demands = packages.demands_on(&new.project).filter(|(package, _)| !is_replaced(package));
            breaks
                .extend(demands.filter(|(_, demand)| excludes(new, demand)).map(|demand| packages.describe(&[demand])));
        }
        for project in &self.uninstall {
            breaks.extend(packages.demands_on(project).map(|demand| packages.describe(&[demand])));
        }

        let mut steps = Vec::new();
        let mut pip = |action, options: &[&str], names: Vec<&str>| {
            steps.extend((!names.is_empty()).then(|| cures::pip(packages, action, [options, &names].concat())));
        };
        pip("uninstall", &[], self.uninstall.iter().map(String::as_str).collect());
        pip("install", &["--force-reinstall", "--no-deps"], self.reinstall.iter().map(String::as_str).collect());
        pip("install", &[], requirements.iter().map(|requirement| requirement.text.as_str()).collect());
        steps.extend((!self.folders.is_empty()).then(|| cures::prepend("LD_LIBRARY_PATH", &self.folders)));
        let missing = self.missing.iter().map(|(user, libraries)| {
            format!("{user} needs {}, which the loader does not find", report::list(libraries))
        });
        Finding {
            causes: missing.chain(self.causes).collect(),
            cure: steps.join(" && "),
            breaks: Vec::from_iter(breaks),
        }
    }
}

/// Whether what pip takes for `new` cannot satisfy `other`.
fn excludes(new: &Requirement, other: &Requirement) -> bool {
    // `>13.0.96` and `==13.0.96.*` share only versions that do not exist.
    let is_past_pin = other.text.contains("==")
        && new.lowest().is_some_and(|floor| other.allowed.has(&floor) && !new.allowed.has(&floor));
    is_past_pin || !new.allowed.clone().and(&other.allowed).has_between(None, None)
}
