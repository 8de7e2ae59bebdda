//! NVIDIA's wheels in a Python environment.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::{entries, file_name};
use crate::catalog::{Component, Version, WheelName};
use crate::error::{Error, Result};
use crate::requirement::split_cuda_suffix;

/// Asks the import system where `nvidia` is, without importing it. The working folder is not searched.
const SCRIPT: &str = "\
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util, json, os
spec = importlib.util.find_spec('nvidia')
importable = list(spec.submodule_search_locations or []) if spec else []
on_path = [os.path.join(folder, 'nvidia') for folder in sys.path]
print(json.dumps({'importable': importable, 'hidden': [folder for folder in on_path if folder not in importable]}))
";

/// The `nvidia` folders of an environment. Python calls the folders of a namespace package its portions.
#[derive(Deserialize)]
pub struct Portions {
    /// The folders that `import nvidia` gives.
    pub importable: Vec<PathBuf>,
    /// The `nvidia` folder of every other entry of `sys.path`, whether or not it exists.
    pub hidden: Vec<PathBuf>,
}

/// The interpreter of the active virtual environment, or else `python3`.
pub fn active() -> PathBuf {
    std::env::var_os("VIRTUAL_ENV")
        .map(|prefix| Path::new(&prefix).join("bin/python"))
        .filter(|python| python.exists())
        .unwrap_or_else(|| "python3".into())
}

/// Asks an interpreter, which may also be given as the folder of its environment.
pub fn portions(python: &Path) -> Result<Portions> {
    let program = if python.is_dir() { python.join("bin/python") } else { python.to_owned() };
    let failed = |cause: &dyn std::fmt::Display| {
        Error::not_found(format!("cannot ask {} for its packages: {cause}", program.display()))
            .with_hint("give --python the path of a Python 3 interpreter")
    };
    let output =
        Command::new(&program).args(["-c", SCRIPT]).stdin(Stdio::null()).output().map_err(|error| failed(&error))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    // Start-up hooks may print lines of their own, so only the last one is read.
    serde_json::from_str(stdout.lines().next_back().unwrap_or_default()).map_err(|_| failed(&output.status))
}

/// An installed wheel of a component.
pub struct Distribution {
    pub project: String,
    pub version: Version,
    /// The number after `-cu` in the project's name.
    pub cuda_major: Option<u32>,
}

/// The wheels of all components that are recorded in `site`, by their `.dist-info` folders.
pub fn distributions(site: &Path) -> Vec<Distribution> {
    let table = Component::table(None);
    let parse = |folder: &PathBuf| {
        let (project, version) = file_name(folder).strip_suffix(".dist-info")?.rsplit_once('-')?;
        let project = WheelName::normalize(project);
        let (base, cuda_major) = split_cuda_suffix(&project);
        table.iter().find(|component| component.wheel.project.as_deref() == Some(base))?;
        Some(Distribution { project, version: version.parse().ok()?, cuda_major })
    };
    entries(site, |name| name.ends_with(".dist-info")).iter().filter_map(parse).collect()
}
