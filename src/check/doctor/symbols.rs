//! Turns symbols that do not resolve into causes and cures.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::packages::Package;
use super::trial::{Trial, is_variable, tidy};
use super::{Diagnosis, Patient, cures};
use crate::catalog::{Component, Version};
use crate::check::builds::version_in_release;
use crate::check::symbols_in_words;
use crate::machine::loader::{Blame, Files, Found, Lack, Object, ObjectId, Owner, Reason};

/// All that one library lacks.
struct Shortfall<'a> {
    patient: &'a Patient,
    trial: &'a Trial<'a>,
    lacks: Vec<&'a Lack<'a>>,
    library: ObjectId,
}

pub fn explain(patient: &Patient, trial: &Trial, lacks: &[Lack], diagnosis: &mut Diagnosis) {
    let process = &trial.process;
    let mut by_blame: BTreeMap<Blame, Vec<&Lack>> = BTreeMap::new();
    for lack in lacks.iter().filter(|lack| !may_be_offered(patient, trial, lack)) {
        // The prefix of one of NVIDIA's functions names its library, whatever else is missing.
        let by_prefix = lack.import.and_then(|import| patient.nvidia.library_for(import, lack.absent, process));
        let by_prefix =
            by_prefix.filter(|id| lack.blame == Blame::CannotTell && process.closure(lack.user).contains(id));
        by_blame.entry(by_prefix.map_or(lack.blame, Blame::Library)).or_default().push(lack);
    }
    for (blame, mut lacks) in by_blame {
        // NVIDIA's libraries and the system's may leave a function undefined that is never called.
        lacks.retain(|lack| blame != Blame::Nobody || trial.own.contains(&lack.user));
        if lacks.is_empty() {
            continue;
        }
        match blame {
            Blame::Library(library) => Shortfall { patient, trial, lacks, library }.explain(diagnosis),
            Blame::Nobody if let Some(package) = trial.package.filter(|package| !package.is_nvidias()) => {
                let cause = format!("{}, which no library that it links defines", who_needs(trial, &lacks));
                diagnosis.add(
                    cause,
                    cures::by_hand(&format!(
                        "build {} again, linked with the library that defines it",
                        package.project
                    )),
                );
            }
            // The libraries that were not found are reported.
            Blame::Nobody | Blame::CannotTell => {}
        }
    }
}

/// Whether the package may have offered a symbol to its files with `RTLD_GLOBAL`, as a host does for its plugins.
pub fn may_be_offered(patient: &Patient, trial: &Trial, lack: &Lack) -> bool {
    let Some(import) = lack.import.filter(|import| import.version.is_none()) else { return false };
    let is_host = |owner: &Package| {
        trial.package.is_some_and(|package| package.project == owner.project || package.loads_globally())
            || !(owner.is_framework() || owner.is_nvidias())
    };
    let loaded = trial.process.ids().map(|id| trial.process.get(id));
    let mut definers = loaded.filter(|loaded| loaded.object.defines(import));
    definers.any(|loaded| patient.packages.owner_of(&loaded.path).is_some_and(is_host))
}

/// Such as `/site/a/_a.so needs the symbol f`.
pub fn who_needs(trial: &Trial, lacks: &[&Lack]) -> String {
    let users: BTreeSet<_> = lacks.iter().map(|lack| lack.user).collect();
    let first = tidy(&trial.process.get(lacks[0].user).path);
    let symbols = symbols_in_words(&lacks.iter().map(|lack| lack.name()).collect());
    match users.len() {
        1 => format!("{} needs {symbols}", first.display()),
        count => format!("{} and {} more need {symbols}", first.display(), count - 1),
    }
}

impl Shortfall<'_> {
    fn explain(&self, diagnosis: &mut Diagnosis) {
        let (patient, trial) = (self.patient, self.trial);
        let loaded = trial.process.get(self.library);
        let (path, owner) = (tidy(&loaded.path), patient.nvidia.owner(loaded.name()));
        // NVIDIA's libraries and frameworks use the driver's newer functions only where it has them.
        let is_optional = matches!(owner, Some(Owner::Driver))
            && trial.package.is_none_or(|package| package.is_nvidias() || package.is_framework());
        if is_optional || !diagnosis.blamed.insert((path.clone(), tidy(&trial.process.get(self.lacks[0].user).path))) {
            return;
        }
        let component = patient.nvidia.component_of(loaded.name());
        let version = component.and_then(|component| patient.version_of(component, &path));
        let cause = format!(
            "{}, which {} ({}taken {}) does not have",
            who_needs(trial, &self.lacks),
            path.display(),
            version.map(|version| format!("version {version}, ")).unwrap_or_default(),
            trial.reason(patient, self.library)
        );
        match (patient.packages.owner_of(&path), component) {
            (Some(package), _) if diagnosis.damaged.contains(&package.project) => {}
            (Some(package), Some(component)) if package.nvidia.is_some() => {
                self.of_wheel(package, component, cause, diagnosis)
            }
            (Some(package), _) if trial.package.is_some_and(|user| user.project == package.project) => {
                diagnosis.treatment.because(cause).reinstall(package);
            }
            (Some(package), _) => {
                let user = trial.package.map_or("it", |user| &user.project);
                diagnosis.add(
                    cause,
                    cures::by_hand(&format!("install a build of {user} that is made for {}", package.title())),
                );
            }
            (None, _) => self.of_machine(&path, component, cause, diagnosis),
        }
    }

    /// The CUDA release of the library that has the need, if it is one of NVIDIA's. It needs others of that release.
    fn release(&self) -> Option<&'static Version> {
        let user = self.trial.process.get(self.lacks[0].user);
        let own = self.patient.nvidia.component_of(user.name())?;
        cures::release_with(&own.name, &self.patient.version_of(own, &user.path)?)
    }

    fn of_wheel(&self, package: &Package, component: &Component, mut cause: String, diagnosis: &mut Diagnosis) {
        let (packages, Some(wheel)) = (&self.patient.packages, &package.nvidia) else { return };
        diagnosis.upgraded.insert(package.project.clone());
        let demands = packages.demands_above(&package.project, &wheel.version);
        let mut requirements: Vec<_> = demands.iter().map(|(_, each)| each.text.clone()).collect();
        if !demands.is_empty() {
            cause += &format!("; {}", packages.describe(&demands));
        }
        requirements.extend(self.release().and_then(|release| cures::requirement_in(release, &component.name)));
        if requirements.is_empty() {
            requirements.push(format!(
                "{}>{},<{}",
                package.project,
                wheel.version,
                u64::from(wheel.version.major()) + 1
            ));
        }
        diagnosis.treatment.because(cause).install(requirements);
    }

    /// A library that no wheel has installed.
    fn of_machine(&self, path: &Path, component: Option<&Component>, cause: String, diagnosis: &mut Diagnosis) {
        let (patient, process) = (self.patient, &self.trial.process);
        let (loaded, user) = (process.get(self.library), process.get(self.lacks[0].user));
        let has_all = |object: &Object| {
            self.lacks.iter().all(|lack| match (lack.import, &object.symbols) {
                (Some(import), _) => object.defines(import),
                (None, symbols) => {
                    symbols.as_ref().zip(lack.missing_version).is_some_and(|(own, name)| own.has_version(name))
                }
            })
        };
        let is_sufficient =
            |path: &Path| patient.disk.open(path).is_some_and(|found| found.is_ok_and(|object| has_all(&object)));
        // The copy that the loader takes once this one is out of its way.
        let is_other = |(other, ..): &Found| other.canonicalize().ok() != path.canonicalize().ok();
        let searcher = if loaded.reason == Reason::Preload { self.lacks[0].user } else { loaded.requester };
        let next = process.copies(loaded.name(), searcher).find(is_other).map(|(next, ..)| next);
        if is_variable(loaded.reason) && next.as_deref().is_some_and(is_sufficient) {
            return diagnosis.treatment.evict(path, loaded.reason, cause);
        }
        let of_wheel = patient.packages.wheel_with(loaded.name());
        if let Some(conda) = cures::CondaPackage::holding(path) {
            let of_release = self.release().zip(component);
            let of_release = of_release.and_then(|(release, component)| version_in_release(component, release));
            let floor = of_release.or(of_wheel.and_then(|(package, _)| Some(&package.nvidia.as_ref()?.version)));
            return diagnosis.add(cause, conda.update(floor));
        }
        let others =
            [of_wheel.map(|(_, copy)| copy.to_owned()), Some(tidy(&user.path).with_file_name(loaded.name())), next];
        match (others.into_iter().flatten().find(|copy| is_sufficient(copy)), component) {
            (Some(copy), _) => match loaded.reason {
                // An RPATH is searched before LD_LIBRARY_PATH.
                Reason::Rpath(_) | Reason::Preload => {
                    diagnosis.add(cause, cures::prepend("LD_PRELOAD", [&tidy(&copy)]))
                }
                _ => diagnosis.treatment.because(cause).search_first(&tidy(&copy).with_file_name("")),
            },
            (None, Some(component)) if self.release().is_some() => {
                diagnosis.add(cause, cures::use_tree(self.release(), &format!("--component {}", component.name)));
            }
            (None, Some(component)) => diagnosis.add(cause, cures::fetch(patient, component, Some(loaded.name()))),
            (None, None) if loaded.name().starts_with("libcuda.") => {
                diagnosis.add(cause, cures::by_hand("install a newer driver"))
            }
            (None, None) => {
                let user = self.trial.package.map_or("the file that needs it", |package| &package.project);
                let advice = format!("install a newer {}, or build {user} again on this machine", loaded.name());
                diagnosis.add(cause, cures::by_hand(&advice));
            }
        }
    }
}
