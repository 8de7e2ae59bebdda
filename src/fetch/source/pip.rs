//! `pip download`, so that the machine's own index, proxy and credentials apply.

use std::ffi::OsStr;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::complaint::complaint;
use super::fault::Fault;
use crate::base::digest::Sha256;
use crate::base::report;
use crate::base::variables::Variables;
use crate::catalog::{Version, WheelName};

/// Newer than the C library that any of NVIDIA's wheels asks for.
const NEWEST_GLIBC_MINOR: u32 = 45;

pub fn download_wheel(name: &WheelName, sha256: Option<Sha256>, scratch: &Path) -> Result<(PathBuf, TempDir), Fault> {
    // The hash makes pip choose between two files of one version.
    let hash = sha256.map(|sha256| format!(" --hash=sha256:{sha256}")).unwrap_or_default();
    download(
        &format!("{}=={}{hash}", name.project, name.version),
        name.platform_tags().map(str::to_owned).collect(),
        scratch,
    )
}

/// The newest wheel whose version starts with `version`.
pub fn download_version(
    project: &str,
    version: &Version,
    cpu: &str,
    scratch: &Path,
) -> Result<(PathBuf, TempDir), Fault> {
    let numbered = (5..=NEWEST_GLIBC_MINOR).rev().map(|minor| format!("manylinux_2_{minor}_{cpu}"));
    let wildcard = if version.is_final() { ".*" } else { "" };
    download(
        &format!("{project}=={version}{wildcard}"),
        numbered.chain([format!("manylinux2014_{cpu}")]).collect(),
        scratch,
    )
}

/// What `pip config debug` prints, or nothing if there is no pip. A pip that cannot read its files says so when it is
/// asked for a wheel.
pub fn list_settings(variables: &Variables) -> String {
    let output = run(|pip| {
        // With `quiet` it would print nothing, and with `user` only the user's own files.
        pip.args(["config", "debug"]).envs([("PIP_QUIET", "0"), ("PIP_USER", "0")]);
        pip.envs(variables.value("PIP_CONFIG_FILE").map(|file| ("PIP_CONFIG_FILE", file)));
    });
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

fn download(requirement: &str, platforms: Vec<String>, scratch: &Path) -> Result<(PathBuf, TempDir), Fault> {
    let folder = TempDir::new_in(scratch)?;
    let (requirements, wheels) = (folder.path().join("requirements.txt"), folder.path().join("wheels"));
    fs_err::write(&requirements, requirement)?;
    report::note(format!("asking pip for {}", requirement.split(' ').next().unwrap_or_default()));
    let output = run(|pip| {
        pip.args([
            "download",
            "--quiet",
            "--no-input",
            "--disable-pip-version-check",
            "--no-deps",
            "--only-binary=:all:",
        ]);
        pip.args(platforms.iter().map(|platform| format!("--platform={platform}")));
        pip.arg("--dest").arg(&wheels).arg("--requirement").arg(&requirements);
        // pip's own temporary copy goes away with ours, also after a kill.
        pip.env("TMPDIR", folder.path());
    })?;
    if !output.status.success() {
        return Err(Fault::Refused(complaint(&output)));
    }
    let wheel = fs_err::read_dir(&wheels)?.next().ok_or(Fault::Refused("pip saved no file".into()))??;
    Ok((wheel.path(), folder))
}

/// Runs the first pip on PATH that works. An isolated build puts a Python that has no pip first.
fn run(arguments: impl Fn(&mut Command)) -> Result<Output, Fault> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for (name, leading) in [("pip", &[][..]), ("pip3", &[]), ("python3", &["-m", "pip"])] {
        for program in std::env::split_paths(&path).map(|folder| folder.join(name)).filter(|file| file.is_file()) {
            let mut command = Command::new(&program);
            arguments(command.args(leading).stdin(Stdio::null()));
            ignore_outer_installation(&mut command);
            let output = match command.output() {
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => continue,
                output => {
                    output.map_err(|error| Fault::Refused(format!("cannot run {}: {error}", program.display())))?
                }
            };
            let stderr = String::from_utf8_lossy(&output.stderr).replace('\'', "");
            if output.status.success() || !stderr.contains("No module named pip") {
                return Ok(output);
            }
        }
    }
    Err(Fault::Refused("there is no pip on PATH, and no python3 that has one".into()))
}

/// Undoes the settings that are meant for installing the user's packages, and that would refuse a pinned download.
fn ignore_outer_installation(pip: &mut Command) {
    // Variables override pip.conf, but empty ones do not.
    pip.envs([("PIP_REQUIRE_VIRTUALENV", "0"), ("PIP_REQUIRE_HASHES", "0"), ("PIP_CONSTRAINT", "/dev/null")]);
    pip.env_remove("PIP_REQUIRE_VENV").env_remove("PIP_BUILD_TRACKER");
    // pip isolates a build through these two, which hide every installed package, and so pip itself.
    if std::env::var_os("PYTHONPATH")
        .as_deref()
        .and_then(OsStr::to_str)
        .is_some_and(|path| path.contains("pip-build-env-"))
    {
        pip.env_remove("PYTHONPATH").env_remove("PYTHONNOUSERSITE");
    }
}
