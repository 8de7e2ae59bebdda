//! `pip download`, so that the machine's own index, proxy and credentials apply.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::fault::Fault;
use crate::catalog::{Version, WheelName};
use crate::digest::Sha256;
use crate::request::without_secrets;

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

fn download(requirement: &str, platforms: Vec<String>, scratch: &Path) -> Result<(PathBuf, TempDir), Fault> {
    let folder = TempDir::new_in(scratch)?;
    let (requirements, wheels) = (folder.path().join("requirements.txt"), folder.path().join("wheels"));
    fs_err::write(&requirements, requirement)?;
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

fn run(arguments: impl Fn(&mut Command)) -> Result<Output, Fault> {
    for (program, leading) in [("pip", &[][..]), ("python3", &["-m", "pip"])] {
        let mut command = Command::new(program);
        arguments(command.args(leading).stdin(Stdio::null()));
        match command.output() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => return result.map_err(|error| Fault::Refused(format!("cannot run {program}: {error}"))),
        }
    }
    Err(Fault::Refused("neither pip nor python3 is on PATH".into()))
}

/// pip's last error, and any digests that it compared, on one line with no credentials.
fn complaint(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = || stderr.lines().map(str::trim);
    let last = lines().rfind(|line| line.starts_with("ERROR")).or_else(|| lines().rfind(|line| !line.is_empty()));
    let digests = lines().filter(|line| line.starts_with("Expected sha256") || line.starts_with("Got "));
    let words =
        last.into_iter().chain(digests).flat_map(str::split_whitespace).map(|word| match word.contains("://") {
            true => word.parse().map_or_else(|_| "<URL>".into(), |url| without_secrets(&url).to_string()),
            false => word.to_owned(),
        });
    format!("{} ({})", crate::report::join(words, " "), output.status)
}
