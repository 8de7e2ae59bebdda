//! Asks a Python interpreter where its packages are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use super::site::{Distribution, distributions};
use crate::base::error::{Error, Result};
use crate::base::ownership::Ownership;
use crate::base::{hint, report};

/// Asks the import system where `nvidia` is, without importing it.
const PORTIONS_SCRIPT: &str = "\
import importlib.util, json, os
spec = importlib.util.find_spec('nvidia')
importable = list(spec.submodule_search_locations or []) if spec else []
on_path = [os.path.join(folder, 'nvidia') for folder in sys.path]
print(json.dumps({'importable': importable, 'hidden': [folder for folder in on_path if folder not in importable]}))
";

const INTERPRETER_SCRIPT: &str = "\
import json, os, sysconfig
print(json.dumps({
    'executable': sys.executable,
    'version': '%d.%d' % sys.version_info[:2],
    'prefix': sys.prefix,
    'base_prefix': sys.base_prefix,
    'link_commands': {name: sysconfig.get_config_var(name) or '' for name in ('LDSHARED', 'LDCXXSHARED')},
    'is_virtual': sys.prefix != sys.base_prefix,
    'search_path': [os.path.abspath(folder) for folder in sys.path],
}))
";

/// The `nvidia` folders of an environment. Python calls the folders of a namespace package its portions.
#[derive(Deserialize)]
pub struct Portions {
    /// The folders that `import nvidia` gives.
    pub importable: Vec<PathBuf>,
    /// The `nvidia` folder of every other entry of `sys.path`, whether or not it exists.
    pub hidden: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Interpreter {
    pub executable: PathBuf,
    /// Such as `3.12`.
    pub version: String,
    pub prefix: PathBuf,
    /// The installation that a virtual environment was made from.
    #[serde(default)]
    pub base_prefix: PathBuf,
    /// The commands with which setuptools links an extension, by the variable that replaces each.
    #[serde(default)]
    pub link_commands: BTreeMap<String, String>,
    pub is_virtual: bool,
    /// `sys.path`, without the working folder.
    pub search_path: Vec<PathBuf>,
}

/// The interpreter that uv would take: that of [`environment_in_use`], or else `python3`.
pub fn active() -> PathBuf {
    environment_in_use().unwrap_or_else(|| "python3".into())
}

/// The interpreter of the active virtual or conda environment, or else of the nearest `.venv`.
pub fn environment_in_use() -> Option<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let python_of = |prefix: PathBuf| Some(prefix.join("bin/python")).filter(|python| python.exists());
    // Many shells always have conda's base active, so it says nothing about the project. Only its name is not its folder's.
    let is_base = |prefix: &PathBuf| {
        let is_named_apart = variable("CONDA_DEFAULT_ENV").is_some_and(|name| !prefix.ends_with(name));
        (is_named_apart || variable("_CONDA_ROOT").as_ref() == Some(prefix)) && !prefix.join("conda-meta/pixi").exists()
    };
    let of_project = || {
        let name = variable("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into());
        let working = std::env::current_dir().ok()?;
        let found =
            working.ancestors().map(|folder| folder.join(&name)).find(|venv| venv.join("pyvenv.cfg").exists())?;
        // Its Python will be run, and anyone can leave a `.venv` in a folder such as /tmp.
        let is_own = [found.clone(), found.join("pyvenv.cfg")]
            .iter()
            .all(|path| Ownership::of(path).ok() == Some(Ownership::Own));
        if !is_own {
            let name_it = hint::setting("--python", found.display());
            report::warn(format!("ignoring {}, which belongs to another user; {name_it} uses it", found.display()));
        }
        is_own.then_some(found)
    };
    let of_conda = || variable("CONDA_PREFIX").filter(|prefix| !is_base(prefix)).and_then(python_of);
    variable("VIRTUAL_ENV").and_then(python_of).or_else(of_conda).or_else(|| of_project().and_then(python_of))
}

/// `python` is an interpreter, or the folder of its environment.
pub fn portions(python: &Path) -> Result<Portions> {
    ask(python, PORTIONS_SCRIPT)
}

/// `python` is an interpreter, or the folder of its environment.
pub fn interpreter(python: &Path) -> Result<Interpreter> {
    ask(python, INTERPRETER_SCRIPT)
}

fn ask<T: DeserializeOwned>(python: &Path, script: &str) -> Result<T> {
    let program = program_of(python);
    let failed = |cause: &dyn std::fmt::Display| {
        Error::not_found(format!("cannot ask {} for its packages: {cause}", program.display())).with_hint(format!(
            "give {} a Python 3 interpreter, or the folder of its environment",
            hint::name("--python")
        ))
    };
    // The working folder is taken off the search path first, since a `json.py` there would be imported.
    let script = format!("import sys\nsys.path = [folder for folder in sys.path if folder]\n{script}");
    let output =
        Command::new(&program).args(["-c", &script]).stdin(Stdio::null()).output().map_err(|error| failed(&error))?;
    // Hooks may print lines of their own when Python starts or ends.
    let answer = String::from_utf8_lossy(&output.stdout).lines().rev().find_map(|line| serde_json::from_str(line).ok());
    answer.ok_or_else(|| match String::from_utf8_lossy(&output.stderr).lines().next_back() {
        Some(complaint) => failed(&complaint),
        None => failed(&format!("it gave no answer ({})", output.status)),
    })
}

fn program_of(python: &Path) -> PathBuf {
    if !python.is_dir() {
        return python.to_owned();
    }
    let candidates = ["bin/python", "bin/python3", "python", "python3"].map(|name| python.join(name));
    candidates.iter().find(|program| program.is_file()).unwrap_or(&candidates[0]).clone()
}
