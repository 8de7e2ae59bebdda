//! Loads, in the loader's model, each package that uses CUDA and each of NVIDIA's libraries.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::diagnosis::TakenLibrary;
use super::faults::Faults;
use super::packages::Package;
use super::{Diagnosis, Patient};
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::Allowed;
use crate::catalog::{Component, Platform, SharedLibrary, Version};
use crate::fetch::exports::Cpu;
use crate::machine::discover::locate;
use crate::machine::loader::{Disk, Fault, Files, Object, ObjectId, Process, Reason, Scope};

const DRIVER: &str = "libcuda.so.1";

/// One process after its loading, with all that went wrong.
pub struct Trial<'a> {
    pub process: Process<'a>,
    /// The objects that were asked for, and all that they need.
    pub objects: BTreeSet<ObjectId>,
    pub faults: Vec<Fault>,
    /// The package whose files were loaded, or `None` for the machine's.
    pub package: Option<&'a Package>,
}

pub fn check(patient: &Patient, diagnosis: &mut Diagnosis) {
    let disk = Disk::default();
    let python = start(patient, &disk);
    let mut trials: Vec<Trial> = Vec::new();
    // An extension finds what its framework has loaded, so frameworks go first.
    let mut users: Vec<_> = patient.packages.all.iter().filter(|package| !package.cuda_users.is_empty()).collect();
    let projects: HashSet<_> = users.iter().map(|package| &package.project).collect();
    users.sort_by_key(|package| package.requirements.iter().any(|each| projects.contains(&each.project)));
    for package in users {
        let is_required = |trial: &&Trial| {
            trial.package.is_some_and(|other| package.requirements.iter().any(|each| each.project == other.project))
        };
        let framework = trials.iter().find(is_required);
        let imported = framework.and_then(|trial| as_imported(patient, &python, trial.package?));
        let before = imported.as_ref().or(framework).map_or(&python, |trial| &trial.process);
        trials.push(Trial::run(patient, before, &package.cuda_users, Some(package)));
    }
    for (package, wheel) in patient.packages.wheels() {
        let is_linked = |path: &&PathBuf| {
            let stem = file_name(path).split(".so").next().unwrap_or_default();
            let component = patient.nvidia.components().find(|component| component.name == wheel.component);
            component
                .iter()
                .flat_map(|component| component.targets.values())
                .any(|target| target.shared.iter().any(|name| name == stem))
        };
        let paths: Vec<_> = package.libraries.iter().map(|(path, _)| path).filter(is_linked).cloned().collect();
        trials.push(Trial::run(patient, &python, &paths, Some(package)));
    }
    if patient.packages.interpreter.is_none() {
        trials.extend(patient.nvidia.components().filter_map(|component| on_machine(patient, &python, component)));
    }

    let mut faults = Faults::new(patient);
    let mut listed = HashSet::new();
    for trial in &trials {
        for &id in &trial.objects {
            let loaded = trial.process.get(id);
            let Some(component) = patient.nvidia.component_of(loaded.name()) else { continue };
            let path = tidy(&loaded.path);
            if listed.insert(path.clone()) {
                diagnosis.libraries.push(TakenLibrary {
                    name: loaded.name().to_owned(),
                    component: component.name.clone(),
                    version: patient.version_of(component, &path),
                    reason: trial.reason(patient, id),
                    path,
                });
            }
            faults.check_copy(trial, id, component, diagnosis);
        }
        faults.explain(trial, diagnosis);
    }
    match python.search(DRIVER, Process::PROGRAM) {
        Some((path, reason, _)) => {
            for driver in patient.nvidia.components().filter(|component| component.user_mode_driver) {
                faults.check_stub(driver, &path, reason, diagnosis);
            }
        }
        None => diagnosis.note(format!("there is no GPU driver ({DRIVER}) here, so nothing can run on a GPU")),
    }
    faults.finish(diagnosis);
}

/// A framework without the files that it loads only on demand, if it has any. An extension cannot count on those.
fn as_imported<'a>(patient: &Patient, python: &Process<'a>, package: &'a Package) -> Option<Trial<'a>> {
    let framework = PROJECTS.frameworks.get(&package.project)?;
    let version = Allowed::parse(&format!("=={}", package.version.split('+').next()?))?;
    let is_omitted = |library: &String| {
        patient.nvidia.component_of(library).is_some_and(|component| framework.may_omit(&component.name, &version))
    };
    package.linked.iter().any(is_omitted).then(|| {
        let mut paths = package.cuda_users.clone();
        paths.retain(|path| Object::links_of(path).is_none_or(|object| !object.needed.iter().any(is_omitted)));
        Trial::run(patient, python, &paths, Some(package))
    })
}

/// The interpreter as it starts. Its rpath counts: conda's Python has one that leads to the prefix.
fn start<'a>(patient: &'a Patient, disk: &'a Disk) -> Process<'a> {
    let program = patient.packages.interpreter.as_ref().and_then(|found| found.executable.canonicalize().ok());
    match program.and_then(|path| Some((disk.open(&path)?.ok()?, path))) {
        Some((object, path)) => Process::start(disk, &patient.search, &path, object).0,
        None => Process::empty(disk, &patient.search, Cpu::of(Platform::host())),
    }
}

/// Loads the copy that the loader finds by name, or else the one that `locate` finds.
fn on_machine<'a>(patient: &'a Patient, empty: &Process<'a>, component: &Component) -> Option<Trial<'a>> {
    component.wheel_library_folder()?;
    let copies = locate::copies_on_machine(component, &patient.search);
    let is_reachable = |name: &String| empty.search(name, Process::PROGRAM).is_some();
    let by_name = copies.iter().filter_map(|path| crate::machine::discover::elf::soname(path)).find(is_reachable);
    let mut trial = Trial { process: empty.clone(), objects: BTreeSet::new(), faults: Vec::new(), package: None };
    trial.open(patient, &by_name.or_else(|| Some(copies.first()?.to_string_lossy().into_owned()))?);
    Some(trial)
}

impl<'a> Trial<'a> {
    /// A library of NVIDIA's wheels that no search finds is loaded first if Python code may do so.
    fn run(patient: &Patient, before: &Process<'a>, paths: &[PathBuf], package: Option<&'a Package>) -> Self {
        let mut preloaded: Vec<&Path> = Vec::new();
        loop {
            let mut trial = Self { process: before.clone(), objects: BTreeSet::new(), faults: Vec::new(), package };
            for path in preloaded.iter().rev().copied().chain(paths.iter().map(PathBuf::as_path)) {
                trial.open(patient, &path.to_string_lossy());
            }
            let count = preloaded.len();
            for fault in &trial.faults {
                if let Fault::NotFound { name, .. } = fault
                    && let Some((_, path)) = patient.packages.wheel_with(name)
                    && !preloaded.contains(&path)
                    && package.is_some_and(Package::may_preload)
                {
                    preloaded.push(path);
                }
            }
            if preloaded.len() == count {
                return trial;
            }
        }
    }

    /// Opens a library, and then what NVIDIA's libraries open by themselves.
    fn open(&mut self, patient: &Patient, name: &str) {
        let mut pending = vec![(Process::PROGRAM, name.to_owned())];
        while let Some((caller, name)) = pending.pop() {
            let outcome = self.process.dlopen(caller, &name, Scope::Local);
            self.faults.extend(outcome.faults);
            for id in outcome.objects.into_iter().filter(|id| self.objects.insert(*id)) {
                let loaded = self.process.get(id);
                let Some(component) = patient.nvidia.component_of(loaded.name()) else { continue };
                let Some(version) = patient.version_of(component, &loaded.path) else { continue };
                let described = SharedLibrary::describe(&component.wheel.libraries, loaded.name(), &version);
                pending.extend(described.opens.into_iter().map(|name| (id, name)));
            }
        }
    }

    /// Why the loader took an object, in words.
    pub fn reason(&self, patient: &Patient, id: ObjectId) -> String {
        self.process.get(id).reason.describe(|owner| {
            let loaded = self.process.get(owner);
            let package = patient.packages.owner_of(&loaded.path).filter(|package| package.nvidia.is_none());
            package.map_or(loaded.name(), |package| &package.project).to_owned()
        })
    }

    pub fn is_from_variable(&self, id: ObjectId) -> bool {
        matches!(self.process.get(id).reason, Reason::LibraryPath | Reason::Preload)
    }
}

impl Patient {
    pub fn version_of(&self, component: &Component, path: &Path) -> Option<Version> {
        if let Some(wheel) = self.packages.owner_of(path).and_then(|package| package.nvidia.as_ref()) {
            return Some(wheel.version.clone());
        }
        let mut versions = self.versions.borrow_mut();
        versions.entry(tidy(path)).or_insert_with_key(|path| locate::version_of(component, path)).clone()
    }
}

/// The path with its folder resolved, but the file under the name by which it was found.
pub fn tidy(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
