//! Examines a Python environment or the machine: do NVIDIA's libraries load, and does the compiler work?

mod compiler;
mod cures;
mod diagnosis;
mod faults;
mod libraries;
mod packages;
mod wheels;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use diagnosis::Diagnosis;
use packages::Packages;

use crate::base::error::Result;
use crate::catalog::Version;
use crate::machine::discover::python;
use crate::machine::loader::{NvidiaLibraries, SearchPath};

/// What is examined.
struct Patient {
    /// Empty where only the machine is examined.
    packages: Packages,
    nvidia: NvidiaLibraries,
    search: SearchPath,
    /// Those of the libraries outside the packages, which take time to find.
    versions: RefCell<HashMap<PathBuf, Option<Version>>>,
}

/// Examines the environment of `python`, or else the active one if it uses CUDA, or else the machine.
pub fn examine(python: Option<&Path>) -> Result<Diagnosis> {
    let nvidia = NvidiaLibraries::new(None);
    let packages = match python {
        Some(python) => Packages::read(python::interpreter(python)?, &nvidia),
        None => {
            let active = python::interpreter(&python::active()).ok().map(|found| Packages::read(found, &nvidia));
            active.filter(Packages::use_cuda).unwrap_or_default()
        }
    };
    let patient = Patient { packages, nvidia, search: SearchPath::here(), versions: RefCell::default() };
    let mut diagnosis = Diagnosis::of(patient.packages.interpreter.as_ref());
    wheels::check_files(&patient, &mut diagnosis);
    libraries::check(&patient, &mut diagnosis);
    wheels::check_versions(&patient, &mut diagnosis);
    compiler::check(&patient, &mut diagnosis)?;
    Ok(diagnosis)
}
