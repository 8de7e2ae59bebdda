//! Checks the libraries that cuDNN and NCCL open because of what is in the shell.

use std::path::Path;

use super::trial::{Trial, file_name, tidy};
use super::{Diagnosis, Patient};
use crate::catalog::{Component, glob};
use crate::check::symbols_in_words;
use crate::machine::loader::{Blame, Fault, ObjectId, Owner, Reason, Scope, lacks};

/// Each variable with which users choose a plugin of NCCL's, and the name to which NCCL adds its value.
const NCCL_PLUGINS: [(&str, &str); 3] = [
    ("NCCL_NET_PLUGIN", "libnccl-net"),
    ("NCCL_TUNER_PLUGIN", "libnccl-tuner"),
    ("NCCL_PROFILER_PLUGIN", "libnccl-profiler"),
];

pub fn check(patient: &Patient, trials: &[Trial], diagnosis: &mut Diagnosis) {
    let main_library_of = |name: &str| {
        let component = patient.nvidia.components().find(|component| component.name == name)?;
        let start = format!("{}.so", component.main_library()?);
        trials.iter().find_map(|trial| {
            let id = trial.objects.iter().find(|id| trial.process.get(**id).name().starts_with(&start))?;
            Some((component, trial, *id))
        })
    };
    if let Some((component, trial, id)) = main_library_of("cudnn") {
        check_engines(patient, component, &tidy(&trial.process.get(id).path), diagnosis);
    }
    let Some((_, trial, nccl)) = main_library_of("nccl") else { return };
    for (variable, stem) in NCCL_PLUGINS {
        let value = std::env::var(variable).unwrap_or_default();
        let is_plugin =
            |name: &&str| !name.is_empty() && !name.eq_ignore_ascii_case("none") && *name != "STATIC_PLUGIN";
        let names: Vec<_> = value.split(',').filter(is_plugin).collect();
        let failures: Vec<_> =
            names.iter().filter_map(|name| why_plugin_fails(patient, trial, nccl, name, stem)).collect();
        // NCCL takes the first of a list that loads.
        let is_problem = failures.len() == names.len();
        for failure in failures {
            let cause = format!("{variable} names a plugin that NCCL cannot load, and so goes on without: {failure}");
            if is_problem { diagnosis.add(cause, format!("unset {variable}")) } else { diagnosis.note(cause) }
        }
    }
}

/// cuDNN opens its engines by name, some only if it finds them, and each must be of its own version.
fn check_engines(patient: &Patient, cudnn: &Component, front: &Path, diagnosis: &mut Diagnosis) {
    let Some((_, suffix)) = file_name(front).split_once(".so") else { return };
    let stems = cudnn.targets.values().flat_map(|target| &target.dlopened);
    let is_engine = glob(&stems.map(|stem| format!("{stem}.so{suffix}")).collect::<Vec<_>>());
    let version = patient.version_of(cudnn, front);
    let folders =
        patient.search.library_path.iter().filter_map(|entry| patient.search.machine.expand(entry, Path::new("")));
    let files = folders.flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
    // Those that the front library's own folder has too were loaded in the trial, and are judged there.
    let is_foreign = |path: &Path| {
        !front.with_file_name(file_name(path)).exists()
            && (version.is_none() || patient.version_of(cudnn, path) != version)
    };
    for path in
        files.map(|file| tidy(&file.path())).filter(|path| is_engine.is_match(file_name(path)) && is_foreign(path))
    {
        let cause = format!(
            "{} is on LD_LIBRARY_PATH, and is an engine of another cuDNN than {}",
            path.display(),
            front.display()
        );
        diagnosis.treatment.evict(&path, Reason::LibraryPath, cause);
    }
}

/// NCCL tries the name as it is, and then as the end of its usual name.
fn why_plugin_fails(patient: &Patient, trial: &Trial, nccl: ObjectId, name: &str, stem: &str) -> Option<String> {
    let candidates = [name.to_owned(), format!("{stem}-{name}.so")];
    let Some(found) = candidates.iter().find(|candidate| trial.process.search(candidate, nccl).is_some()) else {
        return Some(format!("the loader finds neither {} nor {}", candidates[0], candidates[1]));
    };
    let mut process = trial.process.clone();
    let faults = process.dlopen(nccl, found, Scope::Local).faults;
    let of_file = faults.iter().find_map(|fault| match fault {
        Fault::NotFound { name, .. } if !matches!(patient.nvidia.owner(name), Some(Owner::Driver)) => {
            Some(format!("{found} needs {name}, which the loader does not find"))
        }
        Fault::Unreadable { path, cause, .. } => Some(format!("{} is damaged: {cause}", path.display())),
        _ => None,
    });
    of_file.or_else(|| {
        let lacks = lacks(&process, &faults, &patient.nvidia, |_| true);
        let names: std::collections::BTreeSet<_> =
            lacks.iter().filter(|lack| lack.blame != Blame::CannotTell).map(|lack| lack.name()).collect();
        (!names.is_empty()).then(|| format!("{found} needs {}, which no loaded library has", symbols_in_words(&names)))
    })
}
