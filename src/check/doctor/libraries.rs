//! Loads, in the loader's model, each package that uses CUDA and each of NVIDIA's libraries.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use super::diagnosis::TakenLibrary;
use super::packages::Package;
use super::trial::{Trial, file_name, tidy};
use super::{Diagnosis, Patient, faults, frameworks, symbols};
use crate::base::report;
use crate::catalog::Component;
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::Allowed;
use crate::machine::discover::{elf, locate};
use crate::machine::loader::{Object, Process, Reason, Scope, lacks};

/// Returns the trials of the packages that suit their frameworks, and of NVIDIA's libraries.
pub fn check<'a>(patient: &'a Patient, python: &Process<'a>, diagnosis: &mut Diagnosis) -> Vec<Trial<'a>> {
    let mut trials = of_users(patient, python);
    let of_wheels: Vec<_> =
        patient.packages.wheels().map(|(package, _)| of_wheel(patient, python, package, &trials)).collect();
    trials.extend(of_wheels);
    if patient.packages.interpreter.is_none() {
        trials.extend(patient.nvidia.components().filter_map(|component| on_machine(patient, python, component)));
    }
    let mut listed = HashSet::new();
    trials.retain(|trial| {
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
        }
        let lacks = lacks(&trial.process, &trial.faults, &patient.nvidia, |_| true);
        // All else that is wrong with such a package goes away with the right build.
        if frameworks::report_mismatch(patient, trial, &lacks, diagnosis) {
            return false;
        }
        faults::explain(patient, trial, diagnosis);
        symbols::explain(patient, trial, &lacks, diagnosis);
        faults::check_copies(patient, trial, diagnosis);
        true
    });
    note_unused_copies(patient, python, diagnosis);
    note_unknown_folders(patient, &trials, diagnosis);
    let users = patient.packages.all.iter().filter(|package| !package.to_load.is_empty());
    let nvidia = (!diagnosis.libraries.is_empty()).then_some("NVIDIA's libraries");
    let names: Vec<_> = nvidia.into_iter().chain(users.map(|package| package.project.as_str())).collect();
    if !names.is_empty() {
        diagnosis.checked.push(format!("what the loader finds and binds for {}", report::first_few(names.into_iter())));
    }
    trials
}

/// An extension finds what its framework has loaded, so frameworks go first.
fn of_users<'a>(patient: &'a Patient, python: &Process<'a>) -> Vec<Trial<'a>> {
    let all: Vec<_> = patient.packages.all.iter().filter(|package| !package.to_load.is_empty()).collect();
    let mut users = all.clone();
    users.sort_by_cached_key(|package| (!package.is_framework(), all.iter().any(|other| package.builds_on(other))));
    let mut trials: Vec<Trial> = Vec::new();
    for package in users {
        let framework = trials.iter().find(|trial| trial.package.is_some_and(|other| package.builds_on(other)));
        let imported = framework.and_then(|trial| as_imported(patient, python, trial.package?));
        let before = imported.as_ref().or(framework).map_or(python, |trial| &trial.process);
        trials.push(Trial::run(patient, before, &package.to_load, package));
    }
    trials
}

/// A wheel that serves only one package and its extensions is loaded after that package, whose rpaths decide.
fn of_wheel<'a>(patient: &'a Patient, python: &Process<'a>, package: &'a Package, users: &[Trial<'a>]) -> Trial<'a> {
    let component = patient
        .nvidia
        .components()
        .find(|component| package.nvidia.as_ref().is_some_and(|wheel| wheel.component == component.name));
    let is_linked = |path: &&PathBuf| {
        let stem = file_name(path).split(".so").next().unwrap_or_default();
        let mut targets = component.iter().flat_map(|component| component.targets.values());
        targets.any(|target| target.shared.iter().any(|name| name == stem))
    };
    let paths: Vec<_> = package.libraries.iter().map(|library| &library.path).filter(is_linked).cloned().collect();
    let serves_only = |trial: &&Trial| {
        let Some(user) = trial.package else { return false };
        let mut others = patient.packages.demands_on(&package.project).map(|(other, _)| other);
        paths.iter().any(|path| trial.process.named(file_name(path)).is_some())
            && others.all(|other| other.is_nvidias() || other.project == user.project || other.builds_on(user))
    };
    Trial::run(patient, users.iter().find(serves_only).map_or(python, |trial| &trial.process), &paths, package)
}

/// A framework without the files that it loads only on demand, if it has any. An extension cannot count on those.
fn as_imported<'a>(patient: &Patient, python: &Process<'a>, package: &'a Package) -> Option<Trial<'a>> {
    let framework = PROJECTS.frameworks.get(&package.project)?;
    let version = Allowed::parse(&format!("=={}", package.release()?))?;
    let is_omitted = |library: &String| {
        patient.nvidia.component_of(library).is_some_and(|component| framework.may_omit(&component.name, &version))
    };
    package.linked.iter().any(is_omitted).then(|| {
        let mut paths = package.to_load.clone();
        paths.retain(|path| Object::links_of(path).is_none_or(|object| !object.needed.iter().any(is_omitted)));
        Trial::run(patient, python, &paths, package)
    })
}

/// Loads the copy that the loader finds by name, or else the one that `locate` finds.
fn on_machine<'a>(patient: &'a Patient, empty: &Process<'a>, component: &Component) -> Option<Trial<'a>> {
    component.wheel_library_folder()?;
    let copies = locate::copies_on_machine(component, &patient.search);
    let is_reachable = |name: &String| empty.search(name, Process::PROGRAM).is_some();
    let by_name = copies.iter().filter_map(|path| elf::soname(path)).find(is_reachable);
    let mut trial = Trial::new(empty, None);
    trial.open(patient, &by_name.or_else(|| Some(copies.first()?.to_string_lossy().into_owned()))?, Scope::Local);
    Some(trial)
}

/// Copies on `LD_LIBRARY_PATH` that lose to an rpath do no harm here, but other programs would take them.
fn note_unused_copies(patient: &Patient, python: &Process, diagnosis: &mut Diagnosis) {
    let mut by_folder: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for taken in diagnosis.libraries.iter().filter(|_| !patient.search.library_path.is_empty()) {
        let Some((path, Reason::LibraryPath, _)) = python.search(&taken.name, Process::PROGRAM) else { continue };
        let path = tidy(&path);
        if !diagnosis.libraries.iter().any(|other| other.path == path) {
            by_folder.entry(path.with_file_name("")).or_default().insert(taken.component.clone());
        }
    }
    for (folder, components) in by_folder {
        let (components, folder) = (report::list(components), folder.display());
        diagnosis
            .note(format!("LD_LIBRARY_PATH has another {components} in {folder}, which these packages do not load"));
    }
}

fn note_unknown_folders(patient: &Patient, trials: &[Trial], diagnosis: &mut Diagnosis) {
    let objects = trials.iter().flat_map(|trial| trial.objects.iter().map(|id| &trial.process.get(*id).object));
    let entries = objects
        .flat_map(|object| object.search_entries())
        .chain(patient.search.library_path.iter().map(String::as_str));
    let unknown: BTreeSet<_> = entries.filter(|entry| !patient.search.machine.can_expand(entry)).collect();
    if !unknown.is_empty() {
        let entries = report::first_few(unknown.into_iter());
        diagnosis
            .not_checked
            .push(format!("what is in {entries}, since this loader does not tell what $LIB and $PLATFORM stand for"));
    }
}
