//! micromamba, so that the machine's own mirrors, proxy and credentials for conda-forge apply.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rattler_conda_types::PackageRecord;
use serde::Deserialize;
use tempfile::TempDir;

use super::complaint::complaint;
use super::fault::Fault;
use crate::base::digest::Sha256;
use crate::base::report;
use crate::catalog::conda::{CHANNEL, PackageFile};

#[derive(Deserialize)]
pub struct Found {
    #[serde(rename = "fn")]
    pub filename: String,
    url: String,
    #[serde(flatten)]
    pub record: PackageRecord,
}

/// The packages that match any of `specs`, for `subdir` or for no platform in particular. It downloads none.
pub fn search(specs: &[String], subdir: &str) -> Result<Vec<Found>, Fault> {
    #[derive(Deserialize)]
    struct Answer {
        result: Packages,
    }
    #[derive(Deserialize)]
    struct Packages {
        #[serde(default)]
        pkgs: Vec<Found>,
    }
    let answer = run(|micromamba| {
        micromamba.args(["search", "--json", "--override-channels", "--channel", CHANNEL]);
        if subdir != "noarch" {
            micromamba.args(["--platform", subdir]);
        }
        micromamba.args(specs);
    })?;
    let answer: Answer = serde_json::from_slice(&answer)
        .map_err(|error| Fault::Refused(format!("micromamba's answer cannot be read: {error}")))?;
    Ok(answer.result.pkgs)
}

/// The file, and its folder, which is removed when that is dropped.
pub fn download(
    file: &PackageFile,
    subdir: &str,
    sha256: Option<Sha256>,
    scratch: &Path,
) -> Result<(PathBuf, TempDir), Fault> {
    report::note(format!("asking micromamba for {} {}", file.name, file.version));
    // Only a search tells the address that the machine's settings give the file.
    let listed = search(&[format!("{}={}={}", file.name, file.version, file.build)], subdir)?;
    let found = listed.into_iter().find(|found| found.filename == file.text && found.record.subdir == subdir);
    let url = found.ok_or(Fault::Refused("micromamba does not list it".into()))?.url;
    let folder = TempDir::new_in(std::path::absolute(scratch)?)?;
    let (list, packages) = (folder.path().join("explicit.txt"), folder.path().join("packages"));
    fs_err::write(&list, format!("@EXPLICIT\n{url}{}\n", sha256.map(|hex| format!("#{hex}")).unwrap_or_default()))?;
    run(|micromamba| {
        micromamba.args(["create", "--quiet", "--yes", "--download-only", "--file"]).arg(&list);
        micromamba.arg("--prefix").arg(folder.path().join("unused"));
        // Otherwise it would add that prefix to the user's list of environments.
        micromamba.env("MAMBA_REGISTER_ENVS", "false").env("CONDA_REGISTER_ENVS", "false");
        micromamba.env("CONDA_PKGS_DIRS", &packages).env_remove("MAMBA_PKGS_DIRS");
    })?;
    let mut saved = walkdir::WalkDir::new(&packages).into_iter().flatten();
    let path = saved.find(|entry| entry.file_name() == file.text.as_str());
    Ok((path.ok_or(Fault::Refused("micromamba saved no file".into()))?.into_path(), folder))
}

/// Its standard output. Its shell hook makes `micromamba` a function, and then only a variable names the program.
fn run(arguments: impl Fn(&mut Command)) -> Result<Vec<u8>, Fault> {
    for program in ["micromamba".into()].into_iter().chain(std::env::var_os("MAMBA_EXE")) {
        let mut command = Command::new(&program);
        arguments(command.stdin(Stdio::null()));
        match command.output() {
            Err(error) if error.kind() == NotFound => {}
            Err(error) => return Err(Fault::Refused(format!("cannot run {}: {error}", program.display()))),
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) => return Err(Fault::Refused(complaint(&output))),
        }
    }
    Err(Fault::Refused("there is no micromamba on PATH".into()))
}
