//! Checks NVIDIA's installed wheels: their files, and their versions against what other packages require.

use std::collections::BTreeMap;

use super::packages::Package;
use super::{Diagnosis, Patient, cures};
use crate::base::report;
use crate::catalog::requirement::Requirement;

pub fn check_files(patient: &Patient, diagnosis: &mut Diagnosis) {
    let packages = &patient.packages;
    let mut claimants: BTreeMap<_, Vec<&Package>> = BTreeMap::new();
    for (package, _) in packages.wheels() {
        for (path, _) in &package.libraries {
            claimants.entry(path).or_default().push(package);
        }
    }
    for (path, rivals) in claimants.into_iter().filter(|(_, rivals)| rivals.len() > 1) {
        if rivals.iter().all(|rival| diagnosis.cured.contains(&rival.project)) {
            continue;
        }
        let merit = |rival: &&&Package| {
            let major = rival.nvidia.as_ref().and_then(|wheel| wheel.cuda_major);
            let is_pinned = packages.demands_on(&rival.project).any(|(_, each)| each.lowest().is_some());
            (major == packages.runtime().map(|runtime| runtime.major()), is_pinned, major)
        };
        let Some(kept) = rivals.iter().max_by_key(merit) else { continue };
        let titles = report::join(rivals.iter().map(|rival| rival.title()), " and ");
        let others = rivals.iter().filter(|rival| rival.project != kept.project).map(|rival| rival.project.as_str());
        diagnosis.add(
            format!("{titles} have overwritten each other, as in {}", path.display()),
            format!("{} && {}", cures::pip(packages, "uninstall", others), cures::reinstall(packages, kept)),
        );
        diagnosis.cured.extend(rivals.iter().map(|rival| rival.project.clone()));
    }

    for (package, _) in packages.wheels() {
        let fault = package.libraries.iter().find_map(|(path, size)| match path.metadata() {
            Err(_) => Some(format!("{} is missing", path.display())),
            Ok(found) if size.is_some_and(|size| size != found.len()) => {
                Some(format!("{} is not the file that it installed", path.display()))
            }
            Ok(_) => None,
        });
        if let Some(fault) = fault.filter(|_| diagnosis.cured.insert(package.project.clone())) {
            diagnosis.add(format!("{} is damaged: {fault}", package.title()), cures::reinstall(packages, package));
        }
    }
}

/// Also finds the faults of packages that open the libraries at run time, such as JAX, whose symbols no file lists.
pub fn check_versions(patient: &Patient, diagnosis: &mut Diagnosis) {
    for (package, wheel) in patient.packages.wheels() {
        let demands = patient.packages.demands_above(&package.project, &wheel.version);
        if !demands.is_empty() && diagnosis.cured.insert(package.project.clone()) {
            let texts: Vec<_> = demands.iter().map(|(_, requirement)| requirement.text.clone()).collect();
            let cause = format!("{} is too old: {}", package.title(), describe(&demands));
            diagnosis.add(cause, cures::install(&patient.packages, &texts));
        }
    }
}

pub fn describe(demands: &[(&Package, &Requirement)]) -> String {
    report::list(
        demands.iter().map(|(package, requirement)| format!("{} requires {}", package.title(), requirement.text)),
    )
}
