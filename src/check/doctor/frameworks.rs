//! Finds extensions that were built for another version of their framework, such as torch.

use super::packages::Package;
use super::symbols::{may_be_offered, who_needs};
use super::trial::Trial;
use super::{Diagnosis, Patient, cures};
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::Requirement;
use crate::check::builds::cuda_major_of;
use crate::machine::loader::{Blame, Fault, Lack};

/// Returns whether the trial's package does not suit the framework that it links.
pub fn report_mismatch(patient: &Patient, trial: &Trial, lacks: &[Lack], diagnosis: &mut Diagnosis) -> bool {
    let Some((package, project)) = trial.package.and_then(|package| Some((package, package.framework?))) else {
        return false;
    };
    let demands: Vec<_> = package.requirements.iter().filter(|each| each.project == project).collect();
    let Some(framework) = patient.packages.named(project) else {
        let mut requirements: Vec<_> = demands.iter().map(|each| each.text.clone()).collect();
        requirements.extend(requirements.is_empty().then(|| project.to_owned()));
        // A package may hold an adapter for a framework that it does not need.
        if demands.is_empty() && !PROJECTS.frameworks[project].has_companion(&package.project) {
            return false;
        }
        let cause = format!("{} links the libraries of {project}, which is not installed", package.title());
        diagnosis.treatment.because(cause).install(requirements);
        return true;
    };
    let unmet: Vec<_> = demands.into_iter().filter(|each| !framework.satisfies(each)).collect();
    let mut signs: Vec<_> = unmet.iter().map(|each| format!("it requires {}", each.text)).collect();
    signs.extend(of_libraries(patient, trial, framework));
    signs.extend(of_symbols(patient, trial, lacks, framework));
    if signs.is_empty() {
        return false;
    }
    let cause = format!("{} was not built for {}: {}", package.title(), framework.title(), signs.join("; "));
    cure(package, framework, &unmet, cause, diagnosis);
    true
}

fn of_libraries(patient: &Patient, trial: &Trial, framework: &Package) -> Option<String> {
    let of_framework = cuda_major_of(&framework.linked, &patient.nvidia);
    trial.faults.iter().find_map(|fault| {
        let Fault::NotFound { user, name } = fault else { return None };
        let needed = &trial.process.get(*user).object.needed;
        if PROJECTS.framework_with(name).is_some() {
            let is_there = framework.libraries.iter().any(|library| library.path.ends_with(name));
            return (!is_there).then(|| format!("it needs {name}, which this build of {} lacks", framework.project));
        }
        let links_framework = needed.iter().any(|library| PROJECTS.framework_with(library).is_some());
        let (own, theirs) = cuda_major_of([name], &patient.nvidia).zip(of_framework)?;
        (links_framework && own != theirs)
            .then(|| format!("it is for CUDA {own}, and {} for CUDA {theirs}", framework.project))
    })
}

fn of_symbols(patient: &Patient, trial: &Trial, lacks: &[Lack], framework: &Package) -> Option<String> {
    let library_of = |lack: &Lack| {
        let Blame::Library(id) = lack.blame else { return None };
        let owner = patient.packages.owner_of(&trial.process.get(id).path)?;
        (owner.project == framework.project && !may_be_offered(patient, trial, lack)).then_some(id)
    };
    let library = lacks.iter().find_map(library_of)?;
    let of_library: Vec<_> = lacks.iter().filter(|lack| library_of(lack) == Some(library)).collect();
    Some(format!("{}, which {} does not have", who_needs(trial, &of_library), trial.process.get(library).name()))
}

fn cure(package: &Package, framework: &Package, unmet: &[&Requirement], cause: String, diagnosis: &mut Diagnosis) {
    let companion = framework
        .release()
        .and_then(|release| PROJECTS.frameworks[&framework.project].companion_for(&package.project, &release));
    let (project, title) = (&package.project, framework.title());
    match companion.as_deref().and_then(Requirement::parse) {
        // A build such as 2.7.0+cu128 is from another index, whose companions the usual index does not have.
        Some(right) if framework.version.contains('+') || package.satisfies(&right) => {
            let advice = format!("install {} again, from the index that {title} came from", right.text);
            diagnosis.add(cause, cures::by_hand(&advice));
        }
        Some(right) => {
            diagnosis
                .treatment
                .because(cause)
                .install([right.text, format!("{}=={}", framework.project, framework.version)]);
        }
        None if !unmet.is_empty() => {
            diagnosis.treatment.because(cause).install(unmet.iter().map(|each| each.text.clone()));
        }
        None => {
            let advice = format!(
                "install a build of {project} for {title}, or build its source from clean with \
                 `cudapin run -- pip install --force-reinstall --no-deps --no-build-isolation .`"
            );
            diagnosis.add(cause, cures::by_hand(&advice));
        }
    }
}
