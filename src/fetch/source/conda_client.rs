//! conda, mamba or micromamba, so that the machine's own mirror, proxy and credentials for conda-forge apply.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rattler_conda_types::PackageRecord;
use serde::Deserialize;
use tempfile::TempDir;
use url::Url;

use super::channel::WantedPackage;
use super::complaint::complaint;
use super::conda_settings::{MASK, as_written, copy_in, unmask};
use super::fault::Fault;
use super::redacted_url::RedactedUrl;
use crate::base::report;
use crate::base::variables::Variables;
use crate::catalog::conda::{CHANNEL, PackageFile, channel_url};

pub struct CondaClient {
    name: &'static str,
    program: OsString,
    /// The copy of conda-forge that it is set to use, if any.
    pub copy: Option<Url>,
}

#[derive(Deserialize)]
pub struct Found {
    #[serde(rename = "fn")]
    pub filename: String,
    #[serde(flatten)]
    pub record: PackageRecord,
}

impl CondaClient {
    /// The first client that is set to use a copy of conda-forge, or else the quickest that works. They do not all read
    /// the same files, so each is asked.
    pub fn find(variables: &Variables) -> Result<Self, Fault> {
        let (mut first, mut failure) = (None, None);
        // A shell hook turns the command into a function, and then only a variable names the program.
        for (name, variable) in [("micromamba", Some("MAMBA_EXE")), ("conda", Some("CONDA_EXE")), ("mamba", None)] {
            let named = variable.and_then(|variable| variables.value(variable)).map(OsString::from);
            let ask = |program| Self { name, program, copy: None }.with_its_settings(variables).transpose();
            match [name.into()].into_iter().chain(named).find_map(ask) {
                Some(Ok(client)) if client.copy.is_some() => return Ok(client),
                Some(Ok(client)) => first = first.or(Some(client)),
                Some(Err(fault)) => failure = failure.or(Some(fault)),
                None => {}
            }
        }
        first.ok_or(failure.unwrap_or(Fault::Refused("there is no micromamba, conda or mamba on PATH".into())))
    }

    /// `None` if there is no such program.
    fn with_its_settings(self, variables: &Variables) -> Result<Option<Self>, Fault> {
        let mut command = self.command();
        let keys = ["channels", "custom_multichannels", "custom_channels", "channel_alias"];
        match self.is_conda() {
            true => command.args(["config", "--json", "--show"]).args(keys),
            false => command.args(["config", "list", "--json"]),
        };
        let mut settings = match command.output() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            output => String::from_utf8_lossy(&self.check(output)?).into_owned(),
        };
        if settings.contains(MASK) {
            let files = self.check(self.command().args(["config", "sources"]).output())?;
            settings = unmask(&settings, &as_written(&String::from_utf8_lossy(&files), variables));
        }
        Ok(Some(Self { copy: copy_in(&self.parse(settings.as_bytes())?), ..self }))
    }

    /// The packages that are wanted, for `subdir` or for no platform in particular. It downloads none.
    pub fn search(&self, wanted: &[WantedPackage], subdir: &str) -> Result<Vec<Found>, Fault> {
        #[derive(Deserialize)]
        struct MambasAnswer {
            result: Packages,
        }
        #[derive(Deserialize)]
        struct Packages {
            #[serde(default)]
            pkgs: Vec<Found>,
        }
        let search = |wanted: &[WantedPackage]| {
            let mut command = self.command();
            command.args(["search", "--json", "--override-channels", "--channel", CHANNEL]);
            if subdir != "noarch" {
                command.args([if self.is_conda() { "--subdir" } else { "--platform" }, subdir]);
            }
            command.args(wanted.iter().map(|(name, version)| match version {
                Some(version) => format!("{name}=={version}"),
                None => name.clone(),
            }));
            command.output()
        };
        if !self.is_conda() {
            return Ok(self.parse::<MambasAnswer>(&self.check(search(wanted))?)?.result.pkgs);
        }
        // conda takes one package at a time, and fails if there is no such package.
        let mut found = Vec::new();
        for output in wanted.chunks(1).map(search) {
            if !output.as_ref().is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("PackagesNotFound"))
            {
                found.extend(self.parse::<BTreeMap<String, Vec<Found>>>(&self.check(output)?)?.into_values().flatten());
            }
        }
        Ok(found)
    }

    /// The file, and its folder, which is removed when that is dropped.
    pub fn download(&self, file: &PackageFile, subdir: &str, scratch: &Path) -> Result<(PathBuf, TempDir), Fault> {
        report::note(format!("asking {} for {} {}", self.name, file.name, file.version));
        let folder = TempDir::new_in(std::path::absolute(scratch)?)?;
        let (list, packages) = (folder.path().join("explicit.txt"), folder.path().join("packages"));
        let mut command = self.command();
        command.args(["create", "--json", "--yes", "--download-only", "--prefix"]).arg(folder.path().join("unused"));
        // Otherwise it would add that prefix to the user's list of environments.
        command.env("MAMBA_REGISTER_ENVS", "false").env("CONDA_REGISTER_ENVS", "false");
        command.env("CONDA_PKGS_DIRS", &packages).env_remove("MAMBA_PKGS_DIRS");
        let channel = self.copy.clone().unwrap_or_else(channel_url);
        if RedactedUrl::new(&channel).shareable() != channel {
            // The folder will hold the credentials, and other users may share the cache.
            fs_err::set_permissions(folder.path(), PermissionsExt::from_mode(0o700))?;
        }
        // By its address a package can be had even if it is marked as broken, and so left out of the channel's list.
        fs_err::write(
            &list,
            format!("@EXPLICIT\n{}/{subdir}/{}\n", channel.as_str().trim_end_matches('/'), file.text),
        )?;
        command.arg("--file").arg(&list);
        self.check(command.output())?;
        let mut saved = walkdir::WalkDir::new(&packages).into_iter().flatten();
        let path = saved.find(|entry| entry.file_name() == file.text.as_str());
        Ok((path.ok_or_else(|| Fault::Refused(format!("{} saved no file", self.name)))?.into_path(), folder))
    }

    /// mamba has the command line of micromamba.
    fn is_conda(&self) -> bool {
        self.name == "conda"
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.stdin(Stdio::null()).env("CONDA_NUMBER_CHANNEL_NOTICES", "0");
        command
    }

    /// The standard output of a run that has succeeded.
    fn check(&self, output: std::io::Result<std::process::Output>) -> Result<Vec<u8>, Fault> {
        let output =
            output.map_err(|error| Fault::Refused(format!("cannot run {}: {error}", self.program.display())))?;
        if output.status.success() { Ok(output.stdout) } else { Err(Fault::Refused(complaint(&output))) }
    }

    fn parse<T: serde::de::DeserializeOwned>(&self, answer: &[u8]) -> Result<T, Fault> {
        serde_json::from_slice(answer)
            .map_err(|error| Fault::Refused(format!("{}'s answer cannot be read: {error}", self.name)))
    }
}
