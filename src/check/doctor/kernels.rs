//! Compares the driver and the GPUs with what each package needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::driver::Driver;
use super::packages::Package;
use super::trial::{Trial, file_name};
use super::{Diagnosis, Patient, cures};
use crate::base::{parallel, report};
use crate::catalog::drivers::LeastDriver;
use crate::catalog::gpus::Gpu;
use crate::catalog::projects::PROJECTS;
use crate::catalog::{Product, Version};
use crate::check::builds::{cuda_major_of, without_build_number};
use crate::machine::device_code::DeviceCode;
use crate::machine::driver::Device;

/// Frameworks link these on every GPU, and call them only on the GPUs that they support.
const FOR_SOME_GPUS: [&str; 2] = ["cusparselt", "nvshmem"];

/// Its kernels are data in a form of its own, outside the sections of device code.
const WITH_HIDDEN_KERNELS: &str = "cufft";

/// Whose device code is judged: a package's, or that of one of NVIDIA's components.
struct Subject {
    title: String,
    /// The project or the component.
    name: String,
    maker: Maker,
}

#[derive(Clone, Copy, PartialEq)]
enum Maker {
    Nvidia,
    Framework,
    Other,
}

/// One of a subject's own files.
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
    /// The same for NVIDIA's components.
    judged_components: BTreeSet<String>,
}

pub fn check(patient: &Patient, trials: &[Trial], driver: Option<&Driver>, diagnosis: &mut Diagnosis) {
    let Some(driver) = driver else { return };
    let mut devices: Vec<_> =
        patient.hardware.devices.iter().filter_map(|device| Some((device, device.gpu?))).collect();
    devices.sort_by_key(|(_, gpu)| *gpu);
    devices.dedup_by_key(|(_, gpu)| *gpu);
    let mut comparison = Comparison {
        patient,
        driver,
        devices,
        needs: BTreeMap::new(),
        judged: BTreeSet::new(),
        judged_components: BTreeSet::new(),
    };
    for trial in trials {
        if let Some(package) = trial.package.filter(|package| package.nvidia.is_none()) {
            let maker = if package.is_framework() { Maker::Framework } else { Maker::Other };
            let subject = Subject { title: package.title(), name: package.project.clone(), maker };
            comparison.of_package(&subject, &builds_of(patient, trial, package), diagnosis);
        }
    }
    let dropped = comparison.of_runtimes(diagnosis);
    // Where the CUDA major has dropped a GPU, every library lacks code for it, and that one finding says why.
    comparison.of_components(&dropped, diagnosis);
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
        let major = cuda_major_of(&loaded.object.needed, &patient.nvidia);
        let of_cuda = major.map(need_of_cuda);
        let least_driver = code.least_driver().into_iter().chain(of_cuda).max_by_key(|(driver, _)| *driver);
        let group =
            without_build_number(&package.path_in_wheel(&loaded.path), major.or(code.cuda_major()), code.release);
        groups.entry(group).or_default().push(Build { name: file_name(&loaded.path).to_owned(), code, least_driver });
    }
    groups.into_values().collect()
}

/// The files of one of NVIDIA's components. They are read to the end only if one has no machine code for a GPU.
fn libraries_of(paths: &[PathBuf], gpus: &[Gpu]) -> Vec<Vec<Build>> {
    let read_all = |read: &dyn Fn(&File) -> DeviceCode| -> Vec<_> {
        let build = |path: &Path| {
            Some(Build { name: file_name(path).to_owned(), code: read(&File::open(path).ok()?), least_driver: None })
        };
        paths.iter().filter_map(|path| build(path)).filter(|build| build.code.matters()).collect()
    };
    let mut builds = read_all(&|file| DeviceCode::read_until_served(file, gpus));
    if !builds.iter().all(|build| gpus.iter().all(|gpu| build.code.support(*gpu).by_machine_code > 0)) {
        builds = read_all(&DeviceCode::read);
    }
    builds.into_iter().map(|build| vec![build]).collect()
}

fn need_of_cuda(major: u32) -> (LeastDriver, String) {
    (LeastDriver::for_cuda(major), format!("it is built with CUDA {major}"))
}

impl Comparison<'_> {
    /// Judges the copies of NVIDIA's libraries that the loader takes, but not on the GPUs in `dropped`.
    fn of_components(&mut self, dropped: &BTreeSet<Gpu>, diagnosis: &mut Diagnosis) {
        let devices: Vec<_> = self.devices.iter().copied().filter(|(_, gpu)| !dropped.contains(gpu)).collect();
        if devices.is_empty() {
            return;
        }
        let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for library in diagnosis.libraries.iter().filter(|library| !diagnosis.treatment.evicts(&library.path)) {
            let (component, path) = (&library.component, &library.path);
            let (title, name) = match self.patient.packages.owner_of(path) {
                Some(package) if diagnosis.damaged.contains(&package.project) => continue,
                Some(package) if package.nvidia.is_some() => (package.title(), &package.project),
                _ => (format!("the {component} in {}", path.parent().unwrap_or(path).display()), component),
            };
            copies.entry((title, name.clone(), component.clone())).or_default().push(path.clone());
        }
        let copies = Vec::from_iter(copies);
        let gpus: Vec<_> = devices.iter().map(|(_, gpu)| *gpu).collect();
        let Ok(read) = parallel::map(&copies, parallel::cores(), |(_, paths)| {
            Ok::<_, std::convert::Infallible>(libraries_of(paths, &gpus))
        });
        for (((title, name, component), _), groups) in copies.into_iter().zip(read) {
            let is_optional = FOR_SOME_GPUS.contains(&component.as_str());
            if self.judge(&Subject { title, name, maker: Maker::Nvidia }, &groups, &devices, is_optional, diagnosis) {
                self.judged_components.insert(component);
            } else if component == WITH_HIDDEN_KERNELS {
                let what =
                    format!("the code for each GPU in {component}, which keeps its kernels in a form of its own");
                diagnosis.not_checked.extend((!diagnosis.not_checked.contains(&what)).then_some(what));
            }
        }
    }

    fn of_package(&mut self, subject: &Subject, groups: &[Vec<Build>], diagnosis: &mut Diagnosis) {
        let of_group = |builds: &Vec<Build>| builds.iter().map(|build| build.least_driver.clone()).min().flatten();
        if let Some(need) = groups.iter().filter_map(of_group).max() {
            self.needs.entry(need).or_default().insert(subject.title.clone());
        }
        if self.judge(subject, groups, &self.devices, false, diagnosis) {
            self.judged.insert(subject.name.clone());
        }
    }

    /// Returns whether there was any device code to compare. What is wrong with an optional subject is only a note.
    fn judge(
        &self,
        subject: &Subject,
        groups: &[Vec<Build>],
        devices: &[(&Device, Gpu)],
        is_optional: bool,
        diagnosis: &mut Diagnosis,
    ) -> bool {
        let title = &subject.title;
        let unread: Vec<_> =
            groups.iter().flatten().filter_map(|build| Some((&build.name, build.code.unknown.as_ref()?))).collect();
        if let Some((_, cause)) = unread.first() {
            let files = report::first_few(unread.iter().map(|(name, _)| name));
            diagnosis
                .not_checked
                .push(format!("the GPUs of {files} in {title}, whose device code is unknown: {cause}"));
        }
        let is_judged = |builds: &&Vec<Build>| {
            builds.iter().any(|build| build.code.has_kernels())
                && builds.iter().all(|build| build.code.unknown.is_none())
        };
        let groups: Vec<_> = groups.iter().filter(is_judged).collect();
        // A package may have optional files for a few GPUs. The file that is built for the most GPUs is not one of those.
        let breadth = |builds: &Vec<Build>| {
            Gpu::common().filter(|gpu| builds.iter().any(|build| build.code.support(*gpu).by_machine_code > 0)).count()
        };
        let mut breadths: Vec<_> = groups.iter().map(|builds| breadth(builds)).collect();
        breadths.sort_unstable();
        // One of cuDNN's engines keeps kernels for GPUs that the rest has dropped. So of NVIDIA's files, the usual one counts.
        let main_breadth = match subject.maker {
            Maker::Nvidia => breadths.get(breadths.len().saturating_sub(1) / 2),
            _ => breadths.last(),
        };
        let mut troubles = Vec::new();
        for (device, gpu) in devices {
            let blocked = groups.iter().filter_map(|builds| {
                let with_kernels = builds.iter().filter(|build| build.code.has_kernels());
                let obstacles: Option<Vec<_>> =
                    with_kernels.map(|build| Some((build, self.obstacle(build, *gpu, title, diagnosis)?))).collect();
                Some((Some(&breadth(builds)) >= main_breadth, obstacles?.pop()?))
            });
            let (main, optional): (Vec<_>, Vec<_>) = blocked.partition(|(is_main, _)| *is_main);
            if let Some((_, (build, obstacle))) = main.into_iter().next() {
                troubles.push((*device, *gpu, build, obstacle));
            } else if !optional.is_empty() {
                let files = report::first_few(optional.iter().map(|(_, (build, _))| &build.name));
                diagnosis.note(format!(
                    "the kernels in {files} of {title} cannot run on the {}; its others can",
                    device.name
                ));
            }
        }
        let is_problem = !is_optional && (troubles.len() == devices.len() || !are_devices_chosen());
        for (device, gpu, build, obstacle) in troubles {
            let name = &device.name;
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
            let kind = if subject.maker == Maker::Nvidia { "version" } else { "build" };
            let other_build = format!("a {kind} of {} with machine code for {gpu}", subject.name);
            match obstacle {
                _ if !is_problem => diagnosis.note(cause),
                Obstacle::NoCode => diagnosis.add(
                    cause,
                    cures::by_hand(&format!("install {other_build}{}", where_to_get(subject.maker, build, gpu))),
                ),
                Obstacle::Ptx(needed) => {
                    self.driver.report_too_old(needed, cause, &format!(", or {other_build}"), diagnosis)
                }
            }
        }
        !groups.is_empty()
    }

    fn obstacle(&self, build: &Build, gpu: Gpu, title: &str, diagnosis: &mut Diagnosis) -> Option<Obstacle> {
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
            let what = format!("whether the driver can compile the PTX of {title}, which needs {}", needed.in_words());
            diagnosis.not_checked.extend((!diagnosis.not_checked.contains(&what)).then_some(what));
        }
        (is_met == Some(false)).then_some(Obstacle::Ptx(needed))
    }

    /// Packages such as JAX open the runtime by themselves, so that no file of theirs tells which one they need.
    ///
    /// Returns the GPUs that a runtime's CUDA major has dropped.
    fn of_runtimes(&mut self, diagnosis: &mut Diagnosis) -> BTreeSet<Gpu> {
        let mut all_dropped = BTreeSet::new();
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
                all_dropped.insert(**gpu);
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
        all_dropped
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
            if !self.judged_components.is_empty() {
                let components = report::first_few(self.judged_components.iter());
                diagnosis.checked.push(format!("the code for each GPU in NVIDIA's {components}"));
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
fn where_to_get(maker: Maker, build: &Build, gpu: Gpu) -> String {
    let is_later = build.code.machine_code().iter().all(|architecture| architecture.gpu < gpu);
    let order = if is_later { "a later" } else { "an earlier" };
    match maker {
        Maker::Nvidia => format!(", which is {order} one"),
        Maker::Framework => format!(", which is one for {order} CUDA"),
        Maker::Other => format!(", or build its source under `cudapin run --compute-capabilities {gpu}`"),
    }
}
