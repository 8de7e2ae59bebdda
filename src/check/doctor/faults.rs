//! Turns libraries that are missing, damaged or out of place into causes and cures.

use std::collections::BTreeSet;
use std::path::{Component as Step, Path, PathBuf};

use super::packages::Package;
use super::trial::{Trial, file_name, is_variable, tidy};
use super::{Diagnosis, Patient, cures};
use crate::base::report;
use crate::catalog::requirement::{Requirement, split_cuda_suffix};
use crate::catalog::{Component, Product, Version};
use crate::check::builds::newest_release_of;
use crate::machine::device_code::DeviceCode;
use crate::machine::discover::elf;
use crate::machine::loader::{Fault, ObjectId, Owner, Reason};

pub fn explain(patient: &Patient, trial: &Trial, diagnosis: &mut Diagnosis) {
    let mut others = BTreeSet::new();
    for fault in &trial.faults {
        match fault {
            Fault::NotFound { user, name } => match patient.nvidia.owner(name) {
                Some(Owner::Component(component)) if not_found(patient, trial, *user, component, name, diagnosis) => {}
                Some(Owner::Driver) => {}
                _ => others.extend((!name.contains('/')).then_some(name)),
            },
            Fault::Unreadable { name, path, reason, cause } => {
                let cause = format!("{} is damaged: {cause}", path.display());
                match patient.nvidia.owner(file_name(Path::new(name))) {
                    Some(Owner::Driver) => {}
                    Some(Owner::Component(component)) => {
                        unusable(patient, Some(component), path, *reason, cause, diagnosis)
                    }
                    _ => unusable(patient, None, path, *reason, cause, diagnosis),
                }
            }
            Fault::MissingVersion { .. } | Fault::UndefinedSymbol { .. } => {}
        }
    }
    if let Some(package) = trial.package.filter(|package| !package.is_nvidias() && !trial.assumed.is_empty()) {
        let (title, libraries) = (package.title(), report::first_few(trial.assumed.iter()));
        diagnosis
            .not_checked
            .push(format!("whether the Python code of {title} opens {libraries}, which no rpath reaches"));
    }
    // A package often has files for other GPUs or for optional libraries, which it loads only if those are there.
    if let Some(package) = trial.package.filter(|_| !others.is_empty()) {
        let (title, libraries) = (package.title(), report::first_few(others.into_iter()));
        diagnosis
            .not_checked
            .push(format!("the files of {title} that need {libraries}, which the loader does not find"));
    }
}

/// Checks each of NVIDIA's libraries that was found, whether or not its symbols resolve.
pub fn check_copies(patient: &Patient, trial: &Trial, diagnosis: &mut Diagnosis) {
    for &id in &trial.objects {
        if let Some(component) = patient.nvidia.component_of(trial.process.get(id).name()) {
            check_copy(patient, trial, id, component, diagnosis);
        }
    }
}

fn check_copy(patient: &Patient, trial: &Trial, id: ObjectId, component: &Component, diagnosis: &mut Diagnosis) {
    let loaded = trial.process.get(id);
    let path = tidy(&loaded.path);
    if diagnosis.treatment.evicts(&path) {
        return;
    }
    if elf::is_stub(&path) {
        let cause = format!("the loader takes {}, a link stub that cannot run", path.display());
        return unusable(patient, Some(component), &path, loaded.reason, cause, diagnosis);
    }
    let Some((package, own)) = patient.packages.wheel_with(loaded.name()) else { return };
    if !trial.is_from_variable(id) || own.canonicalize().ok() == path.canonicalize().ok() {
        return;
    }
    let version = patient.version_of(component, &path);
    let shown = version.as_ref().map(|version| format!(" (version {version})")).unwrap_or_default();
    let hides =
        format!("{}{shown} is taken {}, in place of {}", path.display(), trial.reason(patient, id), package.title());
    let demands = version.iter().flat_map(|version| patient.packages.demands_above(&package.project, version));
    let requester = trial.process.get(loaded.requester);
    let is_mixed = patient.packages.owner_of(&requester.path).is_some_and(|owner| owner.project == package.project)
        && version.as_ref() != package.nvidia.as_ref().map(|wheel| &wheel.version);
    let cause = match &demands.collect::<Vec<_>>()[..] {
        [] if is_mixed => format!("{hides}, and so is mixed with that wheel's {}", requester.name()),
        [] => return diagnosis.note(hides),
        demands => format!("{hides}, and is too old: {}", patient.packages.describe(demands)),
    };
    diagnosis.treatment.evict(&path, loaded.reason, cause);
}

/// `component` is `None` for a library that is not NVIDIA's.
fn unusable(
    patient: &Patient,
    component: Option<&Component>,
    path: &Path,
    reason: Reason,
    cause: String,
    diagnosis: &mut Diagnosis,
) {
    match (patient.packages.owner_of(path), component) {
        (Some(package), _) if diagnosis.damaged.insert(package.project.clone()) => {
            diagnosis.treatment.because(cause).reinstall(package)
        }
        (Some(_), _) => {}
        (None, _) if is_variable(reason) => diagnosis.treatment.evict(path, reason, cause),
        (None, Some(component)) => diagnosis.add(cause, cures::fetch(patient, component, None)),
        (None, None) => diagnosis.add(cause, cures::by_hand("install the package that has this file again")),
    }
}

/// Returns false if the package can do without the library.
fn not_found(
    patient: &Patient,
    trial: &Trial,
    user: ObjectId,
    component: &Component,
    name: &str,
    diagnosis: &mut Diagnosis,
) -> bool {
    let (packages, path) = (&patient.packages, tidy(&trial.process.get(user).path));
    let user_title = trial.package.map_or_else(|| path.display().to_string(), Package::title);
    let installed = packages.wheel_with(name);
    if installed.is_some_and(|(package, _)| diagnosis.damaged.contains(&package.project)) {
        return true;
    }
    let sibling = path.with_file_name(name);
    if let Some(copy) = installed.map(|(_, copy)| copy).or(sibling.is_file().then_some(&sibling)) {
        diagnosis.treatment.because_missing(user_title, name).search_first(copy.parent().unwrap_or(copy));
        return true;
    }
    let Some(package) = trial.package else {
        let cause = format!("{user_title} needs {name}, which the loader does not find");
        diagnosis.add(cause, cures::fetch(patient, component, Some(name)));
        return true;
    };
    let runtime = packages.runtime();
    let preferred = runtime.and_then(|runtime| cures::release_with(&Product::CUDA.main_component, runtime));
    let release = cures::release_for(component, name, preferred);
    let of_kernels =
        || package.with_kernels.iter().find_map(|path| DeviceCode::read(&std::fs::File::open(path).ok()?).cuda_major());
    let major = release.map(Version::major).or_else(of_kernels).or(runtime.map(Version::major));
    let project = component.wheel_project(major.unwrap_or_else(|| cures::newest_release().major()));
    let is_on_it = |each: &&Requirement| match major {
        Some(_) => Some(&each.project) == project.as_ref(),
        None => Some(split_cuda_suffix(&each.project).0) == component.wheel.project.as_deref(),
    };
    let demands: Vec<_> = packages.all.iter().flat_map(|package| &package.requirements).filter(is_on_it).collect();
    // A package may hold builds for several CUDA majors, or support a further library only if that is installed.
    let stem = name.split(".so").next().unwrap_or(name);
    let has_other_build = package
        .linked
        .iter()
        .any(|other| other.split(".so").next() == Some(stem) && other != name && trial.process.named(other).is_some());
    // NVIDIA's own libraries cannot work without their other parts.
    let is_part = trial.is_bundled_copy(patient, user);
    let is_optional = component.product != Product::CUDA && demands.is_empty() && package.may_preload() && !is_part;
    if has_other_build || is_optional {
        return false;
    }
    let mut requirements: Vec<_> = demands.iter().map(|each| each.text.clone()).collect();
    if demands.iter().all(|each| each.lowest().is_none()) {
        let of_release = release.and_then(|release| cures::requirement_in(release, &component.name));
        // The parts of one library must be of one release, which the bundled part's SONAME states.
        let bundled = trial.process.get(user).name().split_once(".so.").filter(|_| is_part);
        let of_part = bundled.zip(project.as_ref()).map(|((_, version), project)| format!("{project}=={version}.*"));
        requirements = of_part.or(of_release).or(requirements.pop()).or(project).into_iter().collect();
    }
    if requirements.is_empty() {
        diagnosis.add(
            format!("{user_title} needs {name}, which the loader does not find"),
            cures::fetch(patient, component, Some(name)),
        );
        return true;
    }
    let treatment = diagnosis.treatment.because_missing(user_title, name).install(requirements);
    // Installing it is no cure unless something then leads the loader to it.
    let row = Component::find(&component.name, major.and_then(newest_release_of));
    let folder = row.and_then(|row| row.wheel_library_folder()).map(|folder| package.site().join(folder));
    let is_preloaded = package.looks_for_wheels() && !is_part;
    if let Some(folder) = folder.filter(|folder| !is_preloaded && !will_be_searched(trial, user, name, folder)) {
        treatment.search_first(&folder);
    }
    true
}

/// Whether the search for `name` leads into a folder that may not exist yet.
fn will_be_searched(trial: &Trial, user: ObjectId, name: &str, folder: &Path) -> bool {
    let without_dots = |path: &Path| {
        path.components().fold(PathBuf::new(), |mut plain, step| {
            if step == Step::ParentDir {
                plain.pop();
            } else {
                plain.push(step);
            }
            plain
        })
    };
    trial.process.candidates(name, user).iter().any(|(path, _)| without_dots(path) == folder.join(name))
}
