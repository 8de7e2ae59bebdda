//! Turns the loader's faults into causes and cures.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::libraries::{Trial, file_name, tidy};
use super::packages::Package;
use super::{Diagnosis, Patient, cures, wheels};
use crate::base::report;
use crate::catalog::requirement::{Requirement, split_cuda_suffix};
use crate::catalog::{Component, Product, Version};
use crate::machine::discover::elf;
use crate::machine::loader::{Fault, ObjectId, Reason};

pub struct Faults<'a> {
    patient: &'a Patient,
    /// The files that a variable leads to and that do harm, with the first cause for each.
    ///
    /// They are collected so that one command takes all their entries out of that variable.
    intruders: BTreeMap<PathBuf, (Reason, String)>,
    /// The libraries that have a finding for their symbols.
    blamed: BTreeSet<PathBuf>,
}

impl<'a> Faults<'a> {
    pub fn new(patient: &'a Patient) -> Self {
        Self { patient, intruders: BTreeMap::new(), blamed: BTreeSet::new() }
    }

    pub fn explain(&mut self, trial: &Trial, diagnosis: &mut Diagnosis) {
        let (nvidia, process) = (&self.patient.nvidia, &trial.process);
        for fault in &trial.faults {
            match fault {
                Fault::NotFound { user, name } => self.not_found(trial, *user, name, diagnosis),
                Fault::Unreadable { name, path, reason, cause } => {
                    if let Some(component) = nvidia.component_of(file_name(Path::new(name))) {
                        self.unusable(
                            component,
                            path,
                            *reason,
                            format!("{} is damaged: {cause}", path.display()),
                            diagnosis,
                        );
                    }
                }
                Fault::MissingVersion { user, library, version } => {
                    self.too_old(trial, *user, *library, &format!("the symbol version {version}"), diagnosis);
                }
                Fault::UndefinedSymbol { user, import, is_certain } => {
                    if let Some(library) = nvidia.library_for(import, *is_certain, process) {
                        self.too_old(trial, *user, library, &format!("the symbol {import}"), diagnosis);
                    }
                }
            }
        }
    }

    /// Checks a library that was found, whether or not its symbols resolve.
    pub fn check_copy(&mut self, trial: &Trial, id: ObjectId, component: &Component, diagnosis: &mut Diagnosis) {
        let (patient, loaded) = (self.patient, trial.process.get(id));
        let path = tidy(&loaded.path);
        self.check_stub(component, &path, loaded.reason, diagnosis);
        let Some((package, own)) = patient.packages.wheel_with(loaded.name()) else { return };
        if !trial.is_from_variable(id) || own.canonicalize().ok() == path.canonicalize().ok() {
            return;
        }
        let version = patient.version_of(component, &path);
        let shown = version.as_ref().map(|version| format!(" (version {version})")).unwrap_or_default();
        let hides = format!(
            "{}{shown} is taken {}, in place of {}",
            path.display(),
            trial.reason(patient, id),
            package.title()
        );
        let demands = version.iter().flat_map(|version| patient.packages.demands_above(&package.project, version));
        let requester = trial.process.get(loaded.requester);
        let is_mixed = patient.packages.owner_of(&requester.path).is_some_and(|owner| owner.project == package.project)
            && version.as_ref() != package.nvidia.as_ref().map(|wheel| &wheel.version);
        let cause = match &demands.collect::<Vec<_>>()[..] {
            [] if is_mixed => format!("{hides}, and so is mixed with that wheel's {}", requester.name()),
            [] => return diagnosis.note(hides),
            demands => format!("{hides}, and is too old: {}", wheels::describe(demands)),
        };
        self.intruders.entry(path).or_insert((loaded.reason, cause));
    }

    pub fn check_stub(&mut self, component: &Component, path: &Path, reason: Reason, diagnosis: &mut Diagnosis) {
        if elf::is_stub(path) {
            let cause = format!("the loader takes {}, a link stub that cannot run", path.display());
            self.unusable(component, path, reason, cause, diagnosis);
        }
    }

    pub fn finish(self, diagnosis: &mut Diagnosis) {
        let search = &self.patient.search;
        for (variable, reason, entries) in [
            ("LD_LIBRARY_PATH", Reason::LibraryPath, &search.library_path),
            ("LD_PRELOAD", Reason::Preload, &search.preload),
        ] {
            let intruders = || self.intruders.iter().filter(|(_, (by, _))| *by == reason);
            let leads_to = |entry: &str, path: &Path| match reason {
                Reason::Preload => file_name(Path::new(entry)) == file_name(path),
                _ => tidy(&Path::new(".").join(entry).join(file_name(path))) == path,
            };
            let kept = entries.iter().filter(|entry| !intruders().any(|(path, _)| leads_to(entry, path)));
            let cure = cures::set_variable(variable, kept);
            intruders().for_each(|(_, (_, cause))| diagnosis.add(cause.clone(), cure.clone()));
        }
    }

    fn unusable(
        &mut self,
        component: &Component,
        path: &Path,
        reason: Reason,
        cause: String,
        diagnosis: &mut Diagnosis,
    ) {
        let packages = &self.patient.packages;
        match packages.owner_of(path) {
            Some(package) if diagnosis.cured.insert(package.project.clone()) => {
                diagnosis.add(cause, cures::reinstall(packages, package));
            }
            Some(_) => {}
            None if matches!(reason, Reason::LibraryPath | Reason::Preload) => {
                self.intruders.insert(tidy(path), (reason, cause));
            }
            None if component.user_mode_driver => {
                diagnosis.add(cause, report::shell_command(["rm", &*path.to_string_lossy()]));
            }
            None => diagnosis.add(cause, self.fetch(component, None)),
        }
    }

    fn not_found(&self, trial: &Trial, user: ObjectId, name: &str, diagnosis: &mut Diagnosis) {
        let (patient, packages) = (self.patient, &self.patient.packages);
        let Some(component) = patient.nvidia.component_of(name) else { return };
        let path = tidy(&trial.process.get(user).path);
        let user_title = trial.package.map_or_else(|| path.display().to_string(), Package::title);
        let cause = format!("{user_title} needs {name}, which the loader does not find");
        let installed = packages.wheel_with(name);
        if installed.is_some_and(|(package, _)| diagnosis.cured.contains(&package.project)) {
            return;
        }
        let sibling = path.with_file_name(name);
        if let Some(copy) = installed.map(|(_, copy)| copy).or(sibling.is_file().then_some(&sibling)) {
            return diagnosis.add(cause, cures::search_first(copy.parent().unwrap_or(copy)));
        }
        let Some(package) = trial.package else {
            return diagnosis.add(cause, self.fetch(component, Some(name)));
        };
        let runtime = packages.runtime();
        let preferred = runtime.and_then(|runtime| cures::release_with(&Product::CUDA.main_component, runtime));
        let release = cures::release_for(component, name, preferred);
        let major = release.or(runtime).map(Version::major);
        let project = component.wheel_project(major.unwrap_or_else(|| cures::newest_release().major()));
        let is_on_it = |each: &&Requirement| match major {
            Some(_) => Some(&each.project) == project.as_ref(),
            None => Some(split_cuda_suffix(&each.project).0) == component.wheel.project.as_deref(),
        };
        let demands: Vec<_> = packages.all.iter().flat_map(|package| &package.requirements).filter(is_on_it).collect();
        // A package may hold builds for several CUDA majors, or support a further library only if that is installed.
        let stem = name.split(".so").next().unwrap_or(name);
        let has_other_build = package.linked.iter().any(|other| {
            other.split(".so").next() == Some(stem) && other != name && trial.process.named(other).is_some()
        });
        let is_optional = component.product != Product::CUDA && demands.is_empty() && package.may_preload();
        if has_other_build || is_optional {
            return;
        }
        let mut requirements: Vec<_> = demands.iter().map(|each| each.text.clone()).collect();
        if demands.iter().all(|each| each.lowest().is_none()) {
            let of_release = release.and_then(|release| cures::requirement_in(release, &component.name));
            requirements = of_release.or(requirements.pop()).or(project).into_iter().collect();
        }
        let cure = if requirements.is_empty() {
            self.fetch(component, Some(name))
        } else {
            cures::install(packages, &requirements)
        };
        diagnosis.add(cause, cure);
    }

    /// `library` lacks something that `user` needs.
    fn too_old(&mut self, trial: &Trial, user: ObjectId, library: ObjectId, lacking: &str, diagnosis: &mut Diagnosis) {
        let (patient, packages) = (self.patient, &self.patient.packages);
        let (needer, loaded) = (trial.process.get(user), trial.process.get(library));
        let path = tidy(&loaded.path);
        let Some(component) = patient.nvidia.component_of(loaded.name()).filter(|_| self.blamed.insert(path.clone()))
        else {
            return;
        };
        let version = patient.version_of(component, &path).map(|version| format!("version {version}, "));
        let mut cause = format!(
            "{} needs {lacking}, which {} ({}taken {}) does not have",
            tidy(&needer.path).display(),
            path.display(),
            version.unwrap_or_default(),
            trial.reason(patient, library)
        );
        // One of NVIDIA's libraries needs another of the release that it came with.
        let release = patient
            .nvidia
            .component_of(needer.name())
            .and_then(|own| cures::release_with(&own.name, &patient.version_of(own, &needer.path)?));
        if let Some(package) = packages.owner_of(&path) {
            let Some(wheel) = package.nvidia.as_ref().filter(|_| diagnosis.cured.insert(package.project.clone()))
            else {
                return;
            };
            let demands = packages.demands_above(&package.project, &wheel.version);
            let mut requirements: Vec<_> = demands.iter().map(|(_, each)| each.text.clone()).collect();
            if !demands.is_empty() {
                cause += &format!("; {}", wheels::describe(&demands));
            }
            requirements.extend(release.and_then(|release| cures::requirement_in(release, &component.name)));
            if requirements.is_empty() {
                requirements.push(format!(
                    "{}>{},<{}",
                    package.project,
                    wheel.version,
                    u64::from(wheel.version.major()) + 1
                ));
            }
            return diagnosis.add(cause, cures::install(packages, &requirements));
        }
        let sibling = tidy(&needer.path).with_file_name(loaded.name());
        let own = packages.wheel_with(loaded.name()).map(|(_, copy)| copy);
        let has_rpath = needer.object.search_entries().next().is_some();
        match own.or((sibling.is_file() && sibling != path).then_some(&sibling)) {
            Some(_) if loaded.reason == Reason::Preload || (loaded.reason == Reason::LibraryPath && has_rpath) => {
                self.intruders.insert(path, (loaded.reason, cause));
            }
            Some(copy) => diagnosis.add(cause, cures::search_first(copy.parent().unwrap_or(copy))),
            None if release.is_some() => {
                diagnosis.add(cause, cures::use_tree(release, &format!("--component {}", component.name)));
            }
            None => diagnosis.add(cause, self.fetch(component, Some(loaded.name()))),
        }
    }

    /// Fetches the newest version of a component, or the newest that has a library of this name.
    fn fetch(&self, component: &Component, library: Option<&str>) -> String {
        let release =
            library.and_then(|name| cures::release_for(component, name, None)).or(self.patient.packages.runtime());
        cures::use_tree(release, &cures::newest_of(component, release))
    }
}
