//! Finds the driver that the loader would take, and checks that it can work with the machine's GPUs.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::diagnosis::GpuFound;
use super::trial::{is_variable, tidy};
use super::{Diagnosis, Patient, cures};
use crate::base::report;
use crate::catalog::drivers::LeastDriver;
use crate::catalog::{Platform, Version};
use crate::machine::discover::elf;
use crate::machine::driver::{Device, version_of_library};
use crate::machine::loader::{Found, Process, Reason};

const DRIVER: &str = "libcuda.so.1";
/// Triton, Numba and others open the driver by the name that is meant for linking.
const OTHER_NAMES: [&str; 2] = ["libcuda.so", "libnvidia-ml.so.1"];
/// Where WSL, Kubernetes and NixOS put the driver.
const UNLISTED_FOLDERS: [&str; 3] = ["/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"];

#[derive(Clone, Serialize)]
pub struct Driver {
    /// `None` if only `nvidia-smi` tells of a driver.
    pub path: Option<PathBuf>,
    pub version: Option<Version>,
    /// Why it is taken, such as `by LD_LIBRARY_PATH`.
    pub reason: Option<String>,
    #[serde(skip)]
    taken_by: Option<Reason>,
    /// A newer one that the loader would take if this one were out of its way.
    #[serde(skip)]
    hidden: Option<(PathBuf, Version)>,
}

pub fn check(patient: &Patient, python: &Process, diagnosis: &mut Diagnosis) -> Option<Driver> {
    let hardware = &patient.hardware;
    let found = |device: &Device| GpuFound { name: device.name.clone(), gpu: device.gpu.map(|gpu| gpu.to_string()) };
    diagnosis.gpus = hardware.devices.iter().map(found).collect();
    let copies = usable_copies(python, DRIVER, diagnosis);
    for name in OTHER_NAMES {
        usable_copies(python, name, diagnosis);
    }
    if let Some(failure) = hardware.failure.as_ref().filter(|failure| failure.contains("version mismatch")) {
        let advice = "restart the machine, so that its kernel loads the driver that is installed";
        diagnosis.add(format!("nvidia-smi fails: {failure}"), cures::by_hand(advice));
    }
    let driver = match &copies[..] {
        [] => without_library(patient, diagnosis)?,
        [(path, reason), others @ ..] => {
            let own = version_of_library(path);
            let newer = |(path, _): &(PathBuf, Reason)| {
                Some((path.clone(), version_of_library(path).filter(|other| Some(other) > own.as_ref())?))
            };
            let driver = Driver {
                path: Some(path.clone()),
                version: own.clone().or_else(|| hardware.kernel_driver.clone()),
                reason: Some(reason.describe(|owner| python.get(owner).name().to_owned())),
                taken_by: Some(*reason),
                hidden: others.first().and_then(newer).filter(|_| own.is_some()),
            };
            driver.compare_with_kernel(patient, path, diagnosis);
            driver
        }
    };
    diagnosis.driver = Some(driver.clone());
    Some(driver)
}

/// The copies in the order of the search, after reporting those at the front that cannot run.
fn usable_copies(python: &Process, name: &str, diagnosis: &mut Diagnosis) -> Vec<(PathBuf, Reason)> {
    let preloaded = python.named(name).map(|id| python.get(id));
    let preloaded = preloaded.map(|loaded| (loaded.path.clone(), loaded.reason, Ok(loaded.object.clone())));
    let (mut usable, mut seen) = (Vec::new(), Vec::new());
    for found in preloaded.into_iter().chain(python.copies(name, Process::PROGRAM)) {
        let (path, real) = (tidy(&found.0), found.0.canonicalize().ok());
        if seen.contains(&real) {
            continue;
        }
        seen.push(real);
        match why_unusable(&found, &path) {
            None => usable.push((path, found.1)),
            Some(_) if !usable.is_empty() => {}
            Some(cause) if is_variable(found.1) => diagnosis.treatment.evict(&path, found.1, cause),
            Some(cause) => diagnosis.add(cause, report::shell_command(["rm", &*path.to_string_lossy()])),
        }
    }
    usable
}

fn why_unusable((_, _, object): &Found, path: &Path) -> Option<String> {
    let what = match object {
        _ if elf::is_stub(path) => "a link stub that cannot run".to_owned(),
        Err(cause) => format!("which cannot be loaded, since {cause}"),
        Ok(_) => return None,
    };
    Some(format!("the loader takes {}, {what}", path.display()))
}

fn without_library(patient: &Patient, diagnosis: &mut Diagnosis) -> Option<Driver> {
    let hardware = &patient.hardware;
    if hardware.devices.is_empty() {
        diagnosis.note(format!("there is no GPU driver ({DRIVER}) here, so nothing can run on a GPU"));
        diagnosis.not_checked.push("the driver and the GPUs, since there is no driver to ask".into());
        return None;
    }
    let cause = format!("nvidia-smi lists a GPU, but the loader does not find the driver's {DRIVER}");
    match UNLISTED_FOLDERS.map(Path::new).into_iter().find(|folder| folder.join(DRIVER).is_file()) {
        Some(folder) => diagnosis.treatment.because(cause).search_first(folder),
        None => {
            let advice = "install the driver's CUDA library, or start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility";
            diagnosis.add(cause, cures::by_hand(advice));
        }
    }
    Some(Driver { path: None, version: hardware.kernel_driver.clone(), reason: None, taken_by: None, hidden: None })
}

impl Driver {
    /// Such as `driver 550.54.15 (/usr/lib/libcuda.so.1)`.
    pub fn title(&self) -> String {
        let version = self.version.as_ref().map_or("of unknown version".into(), Version::to_string);
        let path = self.path.as_ref().map(|path| format!(" ({})", path.display())).unwrap_or_default();
        format!("driver {version}{path}")
    }

    /// `None` if that cannot be told. Jetson numbers its drivers otherwise.
    pub fn meets(&self, needed: LeastDriver) -> Option<bool> {
        needed.is_met_by(self.version.as_ref().filter(|_| Platform::host() != Platform::Tegra)?)
    }

    /// Reports that it is too old. `otherwise` is the way out that needs no other driver.
    pub fn report_too_old(&self, needed: LeastDriver, cause: String, otherwise: &str, diagnosis: &mut Diagnosis) {
        if !self.make_way(|hidden| needed.is_met_by(hidden) != Some(false), &cause, diagnosis) {
            diagnosis.add(cause, cures::by_hand(&format!("install {}{otherwise}", needed.in_words())));
        }
    }

    /// Lets the loader take the driver that this one hides, if there is one and it will do.
    fn make_way(&self, will_do: impl Fn(&Version) -> bool, cause: &str, diagnosis: &mut Diagnosis) -> bool {
        let Some((hidden, _)) = self.hidden.as_ref().filter(|(_, version)| will_do(version)) else { return false };
        match self.path.as_ref().zip(self.taken_by) {
            Some((path, reason)) if is_variable(reason) => diagnosis.treatment.evict(path, reason, cause.to_owned()),
            Some((_, Reason::Rpath(_))) => diagnosis.add(cause.to_owned(), cures::prepend("LD_PRELOAD", [hidden])),
            _ => diagnosis.treatment.because(cause.to_owned()).search_first(&hidden.with_file_name("")),
        }
        true
    }

    /// The library must be the kernel's own version. Only a `cuda-compat` package may be newer, and only for some GPUs.
    fn compare_with_kernel(&self, patient: &Patient, path: &Path, diagnosis: &mut Diagnosis) {
        let is_compat = |path: &Path| path.iter().any(|step| step.to_string_lossy().contains("compat"));
        let of_system = self.hidden.as_ref().filter(|(hidden, _)| is_compat(path) && !is_compat(hidden));
        let kernel = patient.hardware.kernel_driver.as_ref().or(of_system.map(|(_, version)| version));
        let Some((own, kernel)) = self.version.as_ref().zip(kernel).filter(|(own, kernel)| !own.agrees_with(kernel))
        else {
            return;
        };
        if own.major() == kernel.major() && !is_compat(path) {
            return;
        }
        let title = self.title();
        let cause = if own < kernel {
            format!(
                "the loader takes {title}, which is older than the machine's driver {kernel} and does not work with it"
            )
        } else if let Some(device) = patient.hardware.devices.iter().find(|device| device.name.contains("GeForce")) {
            format!(
                "the loader takes {title} over the machine's driver {kernel}, which does not work on the {}",
                device.name
            )
        } else {
            return diagnosis.note(format!(
                "{title} is newer than the machine's driver {kernel}, which only data-centre GPUs allow"
            ));
        };
        if self.make_way(|hidden| hidden.major() == kernel.major(), &cause, diagnosis) {
            return;
        }
        match self.taken_by.filter(|reason| is_variable(*reason)) {
            Some(reason) => diagnosis.treatment.evict(path, reason, cause),
            None => diagnosis.add(
                cause,
                cures::by_hand(&format!("remove the package that has {}, and run ldconfig", path.display())),
            ),
        }
    }
}
