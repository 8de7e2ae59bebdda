//! Checks the installed wheels that use CUDA: their files, and the versions of NVIDIA's against what others require.

use std::collections::BTreeMap;

use super::packages::Package;
use super::{Diagnosis, Patient};
use crate::base::digest::Sha256;
use crate::base::{parallel, report};
use crate::check::record::Recorded;

pub fn check_files(patient: &Patient, hashes: bool, diagnosis: &mut Diagnosis) {
    check_overwriting(patient, diagnosis);
    let examined = patient.packages.all.iter().filter(|package| package.uses_cuda());
    // conda and system packagers rewrite the rpaths of what they install, and leave the record as it was.
    let (examined, rewritten): (Vec<_>, Vec<_>) =
        examined.partition(|package| package.nvidia.is_some() || package.is_from_wheel());
    let files: Vec<_> = examined
        .iter()
        .flat_map(|package| package.libraries.iter().map(|library| (package.title(), library)))
        .collect();
    let threads = if hashes { parallel::cores() } else { 1 };
    let Ok(faults) =
        parallel::map(&files, threads, |(_, library)| Ok::<_, std::convert::Infallible>(fault_of(library, hashes)));
    for package in &examined {
        let mut own = files.iter().zip(&faults).filter(|((title, _), _)| *title == package.title());
        if let Some(fault) =
            own.find_map(|(_, fault)| fault.as_ref()).filter(|_| diagnosis.damaged.insert(package.project.clone()))
        {
            diagnosis.treatment.because(format!("{} is damaged: {fault}", package.title())).reinstall(package);
        }
    }
    if files.is_empty() {
        return;
    }
    diagnosis.checked.push(format!(
        "the {} of {}",
        if hashes { "digests" } else { "sizes" },
        report::count(files.len(), "library file")
    ));
    let unrecorded = files.iter().filter(|(_, library)| library.sha256.is_none()).map(|(title, _)| title.clone());
    let unhashed: std::collections::BTreeSet<_> =
        unrecorded.chain(rewritten.iter().map(|package| package.title())).collect();
    if !hashes {
        diagnosis
            .not_checked
            .push("the contents of the libraries; --hash compares them with their wheels' digests".into());
    } else if !unhashed.is_empty() {
        diagnosis
            .not_checked
            .push(format!("the contents of {}, for lack of digests", report::first_few(unhashed.iter())));
    }
}

fn fault_of(Recorded { path, sha256, size }: &Recorded, hashes: bool) -> Option<String> {
    let Ok(found) = path.metadata() else { return Some(format!("{} is missing", path.display())) };
    let is_other = size.is_some_and(|size| size != found.len())
        || sha256.is_some_and(|sha256| hashes && found.is_file() && Sha256::of_file(path).ok() != Some(sha256));
    is_other.then(|| format!("{} is not the file that it installed", path.display()))
}

/// Two projects that install one path, such as NCCL for two CUDA majors, or onnxruntime with and without CUDA.
fn check_overwriting(patient: &Patient, diagnosis: &mut Diagnosis) {
    let packages = &patient.packages;
    let mut claimants: BTreeMap<_, Vec<(&Package, &Recorded)>> = BTreeMap::new();
    for package in &packages.all {
        for library in &package.libraries {
            claimants.entry(&library.path).or_default().push((package, library));
        }
    }
    for (path, claims) in claimants.into_iter().filter(|(_, claims)| claims.len() > 1) {
        let is_same_file =
            claims.iter().all(|(_, library)| library.sha256.is_some() && library.sha256 == claims[0].1.sha256);
        let rivals: Vec<_> = claims.into_iter().map(|(package, _)| package).collect();
        let is_of_interest = rivals.iter().any(|rival| rival.nvidia.is_some() || (rival.uses_cuda() && !is_same_file));
        if !is_of_interest || rivals.iter().all(|rival| diagnosis.damaged.contains(&rival.project)) {
            continue;
        }
        let merit = |rival: &&&Package| {
            let major = rival.nvidia.as_ref().and_then(|wheel| wheel.cuda_major);
            let is_pinned = packages.demands_on(&rival.project).any(|(_, each)| each.lowest().is_some());
            // The files that only one of them has are intact, and so show which one is the build for CUDA.
            let for_cuda =
                if rival.nvidia.is_some() { 0 } else { rival.libraries.len() * usize::from(rival.uses_cuda()) };
            (for_cuda, major == packages.runtime().map(|runtime| runtime.major()), is_pinned, major)
        };
        let Some(kept) = rivals.iter().max_by_key(merit) else { continue };
        let titles = report::join(rivals.iter().map(|rival| rival.title()), " and ");
        let others = rivals.iter().copied().filter(|rival| rival.project != kept.project);
        let cause = format!("{titles} have overwritten each other, as in {}", path.display());
        diagnosis.treatment.because(cause).uninstall(others).reinstall(kept);
        diagnosis.damaged.extend(rivals.iter().map(|rival| rival.project.clone()));
    }
}

/// Also finds the faults of packages that open the libraries at run time, such as JAX, whose symbols no file lists.
pub fn check_versions(patient: &Patient, diagnosis: &mut Diagnosis) {
    for (package, wheel) in patient.packages.wheels() {
        let demands = patient.packages.demands_above(&package.project, &wheel.version);
        if !demands.is_empty()
            && !diagnosis.damaged.contains(&package.project)
            && !diagnosis.upgraded.contains(&package.project)
        {
            let cause = format!("{} is too old: {}", package.title(), patient.packages.describe(&demands));
            diagnosis.treatment.because(cause).install(demands.iter().map(|(_, requirement)| requirement.text.clone()));
        }
    }
}
