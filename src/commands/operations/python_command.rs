//! Sets a command up for the Python environment that its tree was matched to.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::machine::discover::python::Interpreter;

/// Each of setuptools' link commands, with the variable that names its compiler.
const LINK_COMMANDS: [(&str, &str); 2] = [("LDSHARED", "CC"), ("LDCXXSHARED", "CXX")];

/// In the tree, for a Python that has no folder of its own to put on `PATH`.
const LAUNCHERS: [(&str, &str); 4] = [
    ("python/bin/python", ""),
    ("python/bin/python3", ""),
    ("python/bin/pip", " -m pip"),
    ("python/bin/pip3", " -m pip"),
];

/// The scripts that [`activate`] needs. Putting a folder such as /usr/bin first would change every other command too.
pub(super) fn launchers(interpreter: &Interpreter) -> Vec<(&'static str, String)> {
    let python = report::shell_command([interpreter.executable.to_string_lossy()]);
    let needed = LAUNCHERS.into_iter().filter(|_| !interpreter.is_virtual && !is_conda(&interpreter.prefix));
    needed.map(|(path, arguments)| (path, format!("#!/bin/sh\nexec {python}{arguments} \"$@\"\n"))).collect()
}

/// Makes `pip` and `python` those of the environment that the tree was matched to. The tree's own programs stay first.
pub(super) fn activate(interpreter: &Interpreter, tree: &Path, command: &mut Command) {
    let prefix = &interpreter.prefix;
    command.env_remove("VIRTUAL_ENV");
    let programs = if interpreter.is_virtual || is_conda(prefix) {
        // uv takes a conda environment for the base, and passes over it, unless its name is its folder.
        let names: &[&str] =
            if interpreter.is_virtual { &["VIRTUAL_ENV"] } else { &["CONDA_PREFIX", "CONDA_DEFAULT_ENV"] };
        command.envs(names.iter().map(|name| (name, prefix)));
        prefix.join("bin")
    } else {
        tree.join("python/bin")
    };
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let count = std::env::split_paths(&inherited).filter(|_| !inherited.is_empty()).count();
    let mut folders: Vec<_> = std::env::split_paths(&variable(command, "PATH").unwrap_or_default()).collect();
    folders.insert(folders.len() - count, programs);
    folders.dedup();
    if let Ok(path) = std::env::join_paths(folders) {
        command.env("PATH", path);
    }
}

/// An environment from uv has no pip. The one on the path would build for another Python, and install there.
pub(super) fn refuse_foreign_pip(interpreter: &Interpreter, program: &OsStr) -> Result<()> {
    let is_pip = program == "pip" || program == "pip3";
    if is_pip && interpreter.is_virtual && !interpreter.prefix.join("bin").join(program).exists() {
        let prefix = interpreter.prefix.display();
        return Err(Error::request(format!("{prefix} has no pip, and that of another Python would not install there"))
            .with_hint("write `uv pip` in place of `pip`, or install pip there"));
    }
    Ok(())
}

/// A Python from pyenv gives every extension an rpath into its own installation, which a wheel must not have.
/// In conda, that folder holds libraries that an extension may well need.
pub(super) fn link_without_own_rpath(interpreter: &Interpreter, command: &mut Command) {
    let rpath = format!("-Wl,-rpath,{}", interpreter.base_prefix.join("lib").display());
    for (name, compiler) in LINK_COMMANDS {
        let usual = interpreter.link_commands.get(name).filter(|usual| usual.split(' ').any(|word| word == rpath));
        let Some((program, options)) = usual.and_then(|usual| usual.split_once(' ')) else { continue };
        if variable(command, name).is_none() && !is_conda(&interpreter.base_prefix) {
            let mut link = variable(command, compiler).unwrap_or(program.into());
            options.split(' ').filter(|word| *word != rpath).for_each(|word| link.push(format!(" {word}")));
            command.env(name, link);
        }
    }
}

fn is_conda(prefix: &Path) -> bool {
    prefix.join("conda-meta").is_dir()
}

/// The value that the command will see.
pub(super) fn variable(command: &Command, name: &str) -> Option<OsString> {
    let own = command.get_envs().find(|(other, _)| *other == name);
    own.map_or_else(|| std::env::var_os(name), |(_, value)| value.map(OsString::from))
}
