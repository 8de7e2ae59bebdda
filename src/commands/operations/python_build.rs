//! Makes a Python build follow the selection: it gets the matched torch, and keeps no extension of an earlier build.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use url::Url;

use super::python_command::variable;
use crate::base::variables::Variables;
use crate::catalog::Version;
use crate::emit::environment::is_plain;
use crate::fetch::source::{PipSettings, is_true};
use crate::machine::discover::Torch;

/// Every file here is below this folder of the tree, which is how an inner `run` knows those of an outer one.
const FOLDER: &str = "/share/cudapin/";
const SETUPTOOLS_CONFIG: &str = "share/cudapin/setuptools.cfg";
const CONSTRAINTS: &str = "share/cudapin/constraints.txt";
const TORCH_CHECK: &str = "share/cudapin/matched_torch.h";

/// The files that [`follow_selection`] names.
pub(super) fn files(torch: Option<&Torch>) -> BTreeMap<&'static str, String> {
    // setuptools compares an extension only with its sources, and so would keep one for another CUDA or other GPUs.
    let mut files = BTreeMap::from([(SETUPTOOLS_CONFIG, "[build_ext]\nforce = 1\n".to_owned())]);
    // The version goes into a requirement and a header, so it must be no more than a version.
    let is_version = |torch: &&Torch| torch.version.chars().all(|c| c.is_ascii_alphanumeric() || ".+_".contains(c));
    if let Some(Torch { version, .. }) = torch.filter(is_version) {
        files.insert(CONSTRAINTS, format!("torch=={version}\n"));
        let release = version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        if let Ok(release) = release.trim_end_matches('.').parse::<Version>() {
            let patch = release.numbers().get(2).unwrap_or(&0).to_string();
            let text = include_str!("matched_torch.h").replace("@VERSION@", version).replace("@PATCH@", &patch);
            files.insert(
                TORCH_CHECK,
                text.replace("@MAJOR@", &release.major().to_string()).replace("@MINOR@", &release.minor().to_string()),
            );
        }
    }
    files
}

/// `words` are those of the command line, with those of any script that it holds.
pub(super) fn follow_selection(tree: &Path, words: &[String], variables: &Variables, command: &mut Command) {
    let config = variable(command, "DIST_EXTRA_CONFIG").unwrap_or_default();
    if config.is_empty() || config.to_string_lossy().contains(FOLDER) {
        command.env("DIST_EXTRA_CONFIG", tree.join(SETUPTOOLS_CONFIG));
    }
    let existing = |path: &str| Some(tree.join(path)).filter(|path| path.exists());
    let is_isolated = !words.iter().any(|word| word == "--no-build-isolation");
    // pip and uv split these variables at spaces, which a URL has none of.
    let constraints = existing(CONSTRAINTS).and_then(|path| Url::from_file_path(path).ok()).filter(|_| is_isolated);
    let constraints = constraints.as_ref().map(Url::as_str);
    put_first(command, "UV_BUILD_CONSTRAINT", constraints);
    let is_pip = |word: &String| word.rsplit('/').next().is_some_and(|name| name == "pip" || name.starts_with("pip3"));
    let pip = (constraints.is_some() && words.iter().any(is_pip)).then(|| PipSettings::new(variables));
    // A variable hides the same setting in pip's files, so it must repeat that.
    for (name, key) in [("PIP_CONSTRAINT", "constraint"), ("PIP_BUILD_CONSTRAINT", "build-constraint")] {
        command.envs(pip.as_ref().map(|pip| (name, pip.items(key).join(" "))));
    }
    // Before pip 26.2 this variable reaches an isolated build, and `python -m build` has no other.
    put_first(command, "PIP_CONSTRAINT", constraints);
    // pip refuses this one without isolation, which a script that we cannot see may switch off. Its setting of this
    // name works the other way round: a false value means no isolation.
    let pip_isolates = pip.is_some_and(|pip| pip.get("no-build-isolation").is_none_or(|value| is_true(&value)));
    put_first(command, "PIP_BUILD_CONSTRAINT", constraints.filter(|_| pip_isolates));
    // Where no constraint reaches, as in `uv sync`, nvcc stops at the headers of another torch.
    let check = existing(TORCH_CHECK)
        .and_then(|path| Some(path.to_str()?.to_owned()))
        .filter(|path| path.chars().all(is_plain));
    put_first(command, "NVCC_APPEND_FLAGS", check.map(|path| format!("--pre-include={path}")).as_deref());
}

/// Puts a word before those that the variable has, in place of the one that an outer `run` put there.
fn put_first(command: &mut Command, name: &str, word: Option<&str>) {
    let Ok(present) = variable(command, name).unwrap_or_default().into_string() else { return };
    let others = present.split(' ').filter(|other| !other.contains(FOLDER));
    match word.into_iter().chain(others).collect::<Vec<_>>().join(" ").trim() {
        "" => command.env_remove(name),
        value => command.env(name, value),
    };
}
