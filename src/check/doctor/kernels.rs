//! Compares the driver and the GPUs with what each package needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::driver::Driver;
use super::packages::Package;
use super::trial::{Trial, file_name};
use super::{Diagnosis, Patient, cures};
use crate::base::report;
use crate::catalog::drivers::LeastDriver;
use crate::catalog::gpus::Gpu;
use crate::catalog::projects::PROJECTS;
use crate::catalog::{Product, Version};
use crate::check::builds::{cuda_major_of, without_build_number};
use crate::machine::device_code::DeviceCode;
use crate::machine::driver::Device;

/// One of a package's own files.
struct Build {
    name: String,
    code: DeviceCode,
    /// With the reason.
    least_driver: Option<(LeastDriver, String)>,
}

/// Why a file's kernels do not run on a GPU.
enum Obstacle {
    NoCode,
    /// It has only PTX for that GPU, which needs this driver.
    Ptx(LeastDriver),
}

struct Comparison<'a> {
    patient: &'a Patient,
    driver: &'a Driver,
    /// One of each kind.
    devices: Vec<(&'a Device, Gpu)>,
    /// Who needs a newer driver, by that driver and the reason.
    needs: BTreeMap<(LeastDriver, String), BTreeSet<String>>,
    /// The projects whose device code has been compared with the GPUs.
    judged: BTreeSet<String>,
}

pub fn check(patient: &Patient, trials: &[Trial], driver: Option<&Driver>, diagnosis: &mut Diagnosis) {
    let Some(driver) = driver else { return };
    let mut devices: Vec<_> =
        patient.hardware.devices.iter().filter_map(|device| Some((device, device.gpu?))).collect();
    devices.sort_by_key(|(_, gpu)| *gpu);
    devices.dedup_by_key(|(_, gpu)| *gpu);
    let mut comparison = Comparison { patient, driver, devices, needs: BTreeMap::new(), judged: BTreeSet::new() };
    for trial in trials {
        if let Some(package) = trial.package.filter(|package| package.nvidia.is_none()) {
            comparison.of_package(package, &builds_of(patient, trial, package), diagnosis);
        }
    }
    comparison.of_runtimes(diagnosis);
    comparison.report(diagnosis);
}

/// The files that load, in groups of alternative builds.
fn builds_of(patient: &Patient, trial: &Trial, package: &Package) -> Vec<Vec<Build>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &id in
        trial.own.iter().filter(|id| trial.finds_libraries_of(patient, **id) && !trial.is_bundled_copy(patient, **id))
    {
        let loaded = trial.process.get(id);
        let has_code = package.with_kernels.iter().any(|path| file_name(path) == file_name(&loaded.path));
        let file = File::open(&loaded.path).ok().filter(|_| has_code);
        let code = file.as_ref().map(DeviceCode::read).unwrap_or_default();
        let of_cuda = cuda_major_of(&loaded.object.needed, &patient.nvidia).map(need_of_cuda);
        let least_driver = code.least_driver().into_iter().chain(of_cuda).max_by_key(|(driver, _)| *driver);
        let build = Build { name: file_name(&loaded.path).to_owned(), code, least_driver };
        groups.entry(without_build_number(&loaded.path.to_string_lossy())).or_default().push(build);
    }
    groups.into_values().collect()
}

fn need_of_cuda(major: u32) -> (LeastDriver, String) {
    (LeastDriver::for_cuda(major), format!("it is built with CUDA {major}"))
}

impl Comparison<'_> {
    fn of_package(&mut self, package: &Package, groups: &[Vec<Build>], diagnosis: &mut Diagnosis) {
        let of_group = |builds: &Vec<Build>| builds.iter().map(|build| build.least_driver.clone()).min().flatten();
        if let Some(need) = groups.iter().filter_map(of_group).max() {
            self.needs.entry(need).or_default().insert(package.title());
        }
        let unread: Vec<_> =
            groups.iter().flatten().filter_map(|build| Some((&build.name, build.code.unknown.as_ref()?))).collect();
        if let Some((_, cause)) = unread.first() {
            let files = report::first_few(unread.iter().map(|(name, _)| name));
            diagnosis
                .not_checked
                .push(format!("the GPUs of {files} in {}, whose device code is unknown: {cause}", package.title()));
        }
        let is_judged = |builds: &&Vec<Build>| {
            builds.iter().any(|build| build.code.has_kernels())
                && builds.iter().all(|build| build.code.unknown.is_none())
        };
        let groups: Vec<_> = groups.iter().filter(is_judged).collect();
        self.judged.extend((!groups.is_empty()).then(|| package.project.clone()));
        // A package may have optional files for a few GPUs. The file that is built for the most GPUs is not one of those.
        let breadth = |builds: &Vec<Build>| {
            Gpu::common().filter(|gpu| builds.iter().any(|build| build.code.support(*gpu).by_machine_code > 0)).count()
        };
        let widest = groups.iter().map(|builds| breadth(builds)).max();
        let mut troubles = Vec::new();
        for (device, gpu) in &self.devices {
            let blocked = groups.iter().filter_map(|builds| {
                let with_kernels = builds.iter().filter(|build| build.code.has_kernels());
                let obstacles: Option<Vec<_>> =
                    with_kernels.map(|build| Some((build, self.obstacle(build, *gpu, package, diagnosis)?))).collect();
                Some((Some(breadth(builds)) == widest, obstacles?.pop()?))
            });
            let (main, optional): (Vec<_>, Vec<_>) = blocked.partition(|(is_main, _)| *is_main);
            if let Some((_, (build, obstacle))) = main.into_iter().next() {
                troubles.push((*device, *gpu, build, obstacle));
            } else if !optional.is_empty() {
                let files = report::first_few(optional.iter().map(|(_, (build, _))| &build.name));
                diagnosis.note(format!(
                    "the kernels in {files} of {} cannot run on the {}; its others can",
                    package.title(),
                    device.name
                ));
            }
        }
        let is_problem = troubles.len() == self.devices.len() || !are_devices_chosen();
        for (device, gpu, build, obstacle) in troubles {
            let (title, name) = (package.title(), &device.name);
            let cause = match obstacle {
                Obstacle::NoCode => {
                    format!("{title} has no code for the {name} ({gpu}): {} has {}", build.name, build.code.summary())
                }
                Obstacle::Ptx(needed) => format!(
                    "{title} has only PTX for the {name} ({gpu}), which needs {}, but the loader takes {}",
                    needed.in_words(),
                    self.driver.title()
                ),
            };
            let other_build = format!("a build of {} with machine code for {gpu}", package.project);
            match obstacle {
                _ if !is_problem => diagnosis.note(cause),
                Obstacle::NoCode => diagnosis
                    .add(cause, cures::by_hand(&format!("install {other_build}{}", where_to_get(package, build, gpu)))),
                Obstacle::Ptx(needed) => {
                    self.driver.report_too_old(needed, cause, &format!(", or {other_build}"), diagnosis)
                }
            }
        }
    }

    fn obstacle(&self, build: &Build, gpu: Gpu, package: &Package, diagnosis: &mut Diagnosis) -> Option<Obstacle> {
        let support = build.code.support(gpu);
        if support.by_machine_code > 0 {
            return None;
        }
        let Some(needed) = support.ptx_driver else { return Some(Obstacle::NoCode) };
        // A file that has only PTX needs that driver on every GPU, which is reported once.
        if build.least_driver.as_ref().is_some_and(|(least, _)| *least >= needed) {
            return None;
        }
        let is_met = self.driver.meets(needed);
        if is_met.is_none() {
            let what = format!(
                "whether the driver can compile the PTX of {}, which needs {}",
                package.title(),
                needed.in_words()
            );
            diagnosis.not_checked.extend((!diagnosis.not_checked.contains(&what)).then_some(what));
        }
        (is_met == Some(false)).then_some(Obstacle::Ptx(needed))
    }

    /// Packages such as JAX open the runtime by themselves, so that no file of theirs tells which one they need.
    fn of_runtimes(&mut self, diagnosis: &mut Diagnosis) {
        let packages = &self.patient.packages;
        let mut runtimes: Vec<(String, u32)> = Vec::new();
        let wheels: Vec<_> =
            packages.wheels().filter(|(_, wheel)| wheel.component == Product::CUDA.main_component).collect();
        for (package, wheel) in &wheels {
            if wheels.len() == 1 || packages.demands_on(&package.project).next().is_some() {
                runtimes.push((package.title(), wheel.version.major()));
            }
        }
        for library in diagnosis.libraries.iter().filter(|library| library.component == Product::CUDA.main_component) {
            let major = cuda_major_of([&library.name], &self.patient.nvidia).filter(|_| packages.interpreter.is_none());
            runtimes.extend(major.map(|major| (library.path.display().to_string(), major)));
        }
        for (title, major) in runtimes {
            let cuda: Version = major.to_string().parse().expect("a number is a version");
            let dropped: Vec<_> =
                self.devices.iter().filter_map(|(device, gpu)| Some((device, gpu, gpu.dropped_by(&cuda)?))).collect();
            for (device, gpu, since) in &dropped {
                let cause = format!("{title} is of CUDA {major}, and CUDA {since} dropped the {} ({gpu})", device.name);
                if dropped.len() == self.devices.len() || !are_devices_chosen() {
                    diagnosis.add(
                        cause,
                        cures::by_hand(&format!("install builds of the packages for CUDA {}", since.major() - 1)),
                    );
                } else {
                    diagnosis.note(cause);
                }
            }
            self.needs.entry(need_of_cuda(major)).or_default().insert(title);
        }
    }

    fn report(self, diagnosis: &mut Diagnosis) {
        let (driver, mut is_compared) = (self.driver, true);
        let older_builds = |version: &Version| {
            let major =
                (11..100).take_while(|major| LeastDriver::for_cuda(*major).is_met_by(version) == Some(true)).last()?;
            let installed =
                PROJECTS.frameworks.iter().filter(|(project, _)| self.patient.packages.named(project).is_some());
            let mut examples = installed.filter_map(|(project, framework)| {
                Some(format!(", such as '{project}{}'", framework.versions_for(major)?))
            });
            Some(format!(", or builds of these packages for CUDA {major}{}", examples.next().unwrap_or_default()))
        };
        for ((needed, reason), users) in &self.needs {
            let users = report::first_few(users.iter());
            match driver.meets(*needed) {
                Some(true) => {}
                Some(false) => {
                    let cause = format!(
                        "the loader takes {}, but {} is needed by {users} ({reason})",
                        driver.title(),
                        needed.in_words()
                    );
                    let otherwise = driver.version.as_ref().filter(|_| reason.contains("CUDA")).and_then(older_builds);
                    driver.report_too_old(*needed, cause, &otherwise.unwrap_or_default(), diagnosis);
                }
                None => {
                    is_compared = false;
                    diagnosis
                        .not_checked
                        .push(format!("whether this is {}, which is needed by {users}", needed.in_words()));
                }
            }
        }
        diagnosis.checked.extend((is_compared && !self.needs.is_empty()).then(|| "the driver's version".into()));
        let hardware = &self.patient.hardware;
        if !self.devices.is_empty() {
            if !self.judged.is_empty() {
                diagnosis.checked.push(format!("the code for each GPU in {}", report::first_few(self.judged.iter())));
            }
            if !diagnosis.libraries.is_empty() {
                diagnosis.not_checked.push("whether NVIDIA's own libraries have code for each GPU".into());
            }
            return;
        }
        diagnosis.not_checked.push(match &hardware.failure {
            Some(failure) => format!("the GPUs, since nvidia-smi fails: {failure}"),
            None if hardware.devices.is_empty() => "the GPUs, since there is no nvidia-smi that lists any".into(),
            None => "the GPUs, since this nvidia-smi does not tell their compute capability".into(),
        });
    }
}

/// CUDA numbers GPUs otherwise than `nvidia-smi`, so which ones the variable hides is not known.
fn are_devices_chosen() -> bool {
    std::env::var_os("CUDA_VISIBLE_DEVICES").is_some()
}

/// The end of the advice to install a build for a GPU.
fn where_to_get(package: &Package, build: &Build, gpu: Gpu) -> String {
    if !package.is_framework() {
        return format!(", or build its source under `cudapin run --compute-capabilities {gpu}`");
    }
    let is_later = build.code.machine_code().iter().all(|architecture| architecture.gpu < gpu);
    format!(", which is one for {} CUDA", if is_later { "a later" } else { "an earlier" })
}
