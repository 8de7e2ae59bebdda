//! Examines a Python environment or the machine: do the libraries load, do the driver and the GPUs suit them, and does
//! the compiler work?

mod compiler;
mod cures;
mod diagnosis;
mod driver;
mod faults;
mod frameworks;
mod kernels;
mod libraries;
mod packages;
mod plugins;
mod symbols;
mod treatment;
mod trial;
mod wheels;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use diagnosis::Diagnosis;
use packages::Packages;

use crate::base::error::Result;
use crate::base::parallel;
use crate::catalog::Version;
use crate::machine::discover::python;
use crate::machine::driver::Hardware;
use crate::machine::loader::{Disk, NvidiaLibraries, SearchPath};

/// What is examined.
struct Patient {
    /// Empty where only the machine is examined.
    packages: Packages,
    hardware: Hardware,
    nvidia: NvidiaLibraries,
    search: SearchPath,
    disk: Disk,
    /// Those of the libraries outside the packages, which take time to find.
    versions: RefCell<HashMap<PathBuf, Option<Version>>>,
}

/// Examines the environment of `python`, or else the active one if it uses CUDA, or else the machine.
///
/// `hashes` asks for each library to be compared with the digest that its wheel recorded, which means reading gigabytes.
pub fn examine(python: Option<&Path>, hashes: bool) -> Result<Diagnosis> {
    let nvidia = NvidiaLibraries::new(None);
    let read_packages = || match python {
        Some(python) => python::interpreter(python).map(|found| Packages::read(found, &nvidia)),
        None => {
            let active = python::interpreter(&python::active()).ok().map(|found| Packages::read(found, &nvidia));
            Ok(active.filter(Packages::use_cuda).unwrap_or_default())
        }
    };
    let (packages, hardware) = parallel::both(read_packages, Hardware::query);
    let (packages, hardware, search) = (packages?, hardware?, SearchPath::here());
    let patient = Patient { packages, hardware, nvidia, search, disk: Disk::default(), versions: RefCell::default() };
    let mut diagnosis = Diagnosis::of(patient.packages.interpreter.as_ref());
    wheels::check_files(&patient, hashes, &mut diagnosis);
    let python = trial::start(&patient);
    let trials = libraries::check(&patient, &python, &mut diagnosis);
    plugins::check(&patient, &trials, &mut diagnosis);
    let driver = driver::check(&patient, &python, &mut diagnosis);
    kernels::check(&patient, &trials, driver.as_ref(), &mut diagnosis);
    wheels::check_versions(&patient, &mut diagnosis);
    compiler::check(&patient, &mut diagnosis)?;
    let findings = std::mem::take(&mut diagnosis.treatment).into_findings(&patient);
    diagnosis.findings.extend(findings);
    Ok(diagnosis)
}
