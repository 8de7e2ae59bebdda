//! The machine's GPUs and the version of its driver. A static program cannot load NVML, so `nvidia-smi` is asked.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::timed_command;
use crate::base::error::Result;
use crate::catalog::Version;
use crate::catalog::gpus::Gpu;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Jetson's drivers and library suffixes have smaller numbers, which do not follow the branches.
const OLDEST_BRANCH: u32 = 300;
/// Where WSL has `nvidia-smi`, often without a place on `PATH`.
const WSL_FOLDER: &str = "/usr/lib/wsl/lib";

#[derive(Clone, PartialEq)]
pub struct Device {
    pub name: String,
    /// `None` if the driver is too old to tell.
    pub gpu: Option<Gpu>,
}

#[derive(Default)]
pub struct Hardware {
    pub devices: Vec<Device>,
    /// The version of the driver's part in the kernel.
    pub kernel_driver: Option<Version>,
    /// What `nvidia-smi` said if it failed. `None` also if there is no such program.
    pub failure: Option<String>,
}

impl Hardware {
    pub fn query() -> Result<Self> {
        let mut hardware = Self::default();
        if let Some(program) = nvidia_smi() {
            let ask = |fields: &str| {
                let mut command = Command::new(&program);
                timed_command::run(
                    command.args([&format!("--query-gpu={fields}"), "--format=csv,noheader"]),
                    TIME_LIMIT,
                )
            };
            let (mut succeeded, mut output) = ask("name,compute_cap,driver_version")?;
            // Driver 470 does not know that field.
            let has_capability = succeeded || !output.contains("compute_cap");
            if !has_capability {
                (succeeded, output) = ask("name,driver_version")?;
            }
            if succeeded {
                output.lines().for_each(|line| hardware.add(line, has_capability));
            } else {
                let first = output.lines().map(str::trim).find(|line| !line.is_empty());
                hardware.failure = Some(format!("{:.200}", first.unwrap_or("it gives no reason")));
            }
        }
        hardware.kernel_driver = hardware.kernel_driver.or_else(|| {
            // The open and the proprietary module word this line differently.
            let text = std::fs::read_to_string("/proc/driver/nvidia/version").ok()?;
            text.lines().next()?.split_whitespace().find_map(driver_version)
        });
        Ok(hardware)
    }

    /// Passes over lines that are not a GPU's, such as warnings.
    fn add(&mut self, line: &str, has_capability: bool) {
        let fields: Vec<_> = line.rsplitn(if has_capability { 3 } else { 2 }, ',').map(str::trim).collect();
        let ([version, _, name] | [version, name]) = fields[..] else { return };
        if !version.starts_with(|first: char| first.is_ascii_digit() || first == '[') {
            return;
        }
        let capability = fields[1].split_once('.').filter(|_| fields.len() == 3);
        let numbers = capability.and_then(|(major, minor)| major.parse::<u8>().ok().zip(minor.parse::<u8>().ok()));
        let gpu = numbers.map(|(major, minor)| Gpu(u32::from(major) * 10 + u32::from(minor)));
        self.devices.push(Device { name: name.to_owned(), gpu });
        self.kernel_driver = self.kernel_driver.take().or_else(|| driver_version(version));
    }
}

/// The version in the name that `libcuda.so.1` leads to, such as `libcuda.so.595.45.04`. On WSL there is none.
pub fn version_of_library(path: &Path) -> Option<Version> {
    driver_version(path.canonicalize().ok()?.file_name()?.to_str()?.split_once(".so.")?.1)
}

fn driver_version(text: &str) -> Option<Version> {
    text.parse().ok().filter(|version: &Version| version.major() >= OLDEST_BRANCH && version.numbers().len() > 1)
}

fn nvidia_smi() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).chain([WSL_FOLDER.into()]);
    folders.map(|folder| folder.join("nvidia-smi")).find(|program| program.is_file())
}
