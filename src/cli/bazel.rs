use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::options::{self, Selection};
use crate::catalog::Product;
use crate::error::{Error, Result};
use crate::report;
use crate::request::{self, Request, Variables};
use crate::source::{SOURCES_VARIABLE, Sources};

/// Run Bazel with the selection as --repo_env options, placed so that they beat --config
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin bazel --cuda_version=13.0.2 --nccl_version=2.28.9 -- build //:wheel")]
pub struct Arguments {
    /// Print the command, and do not run it
    #[arg(long)]
    print: bool,
    /// The program to run
    #[arg(long, alias = "bazel_path", env = "BAZEL", default_value = "bazel", value_name = "EXE")]
    bazel: OsString,
    /// Bazel's own arguments
    #[arg(last = true, required = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(mut self) -> Result<()> {
        let selection = &self.selection;
        if !(selection.component.is_empty() && selection.parts.is_empty() && selection.overrides.is_empty()) {
            return Err(Error::request(
                "--component, --parts and --override do not apply to Bazel, which fetches what the targets use",
            )
            .with_hint("put an override in the lock, or in MODULE.bazel"));
        }
        let variables = selection.variables()?;
        let mut command = Command::new(&self.bazel);
        let mut settings = settings(&selection.request(&variables)?, &variables)?;
        if !selection.access.sources.is_empty() {
            // By name only, since Bazel logs its options and a source may hold a password.
            command.env(SOURCES_VARIABLE, Sources::variable_value(&selection.access.sources)?);
            settings.push(SOURCES_VARIABLE.into());
        }
        let position = self.arguments.iter().position(|argument| argument == "--").unwrap_or(self.arguments.len());
        self.arguments
            .splice(position..position, settings.iter().map(|setting| format!("--repo_env={setting}").into()));
        if self.print {
            let words: Vec<_> =
                [&self.bazel].into_iter().chain(&self.arguments).map(|word| word.to_string_lossy()).collect();
            return report::result(report::join(words.iter().map(|word| quote(word)), " "));
        }
        // Bazel takes over this process, so its exit status and signals need no forwarding.
        let error = command.args(&self.arguments).exec();
        Err(Error::request(format!("cannot run {}: {error}", self.bazel.display()))
            .with_hint("put Bazel on PATH, or name it with --bazel"))
    }
}

fn settings(request: &Request, variables: &Variables) -> Result<Vec<String>> {
    let mut settings: Vec<_> =
        request.versions.iter().map(|(product, version)| format!("{}={version}", product.version_variable())).collect();
    settings.extend(
        request
            .locals
            .iter()
            .map(|(product, path)| format!("{}={}", Product::local_variable(*product), path.display())),
    );
    let values = [
        (request::UMD_VARIABLE, request.umd.as_ref().map(ToString::to_string)),
        (
            request::PLATFORM_VARIABLE,
            request.settings.get("platform").map(|_| request.platform.variable_value().to_owned()),
        ),
        (
            request::NVSHMEM_PLATFORM_VARIABLE,
            request.nvshmem_platform.map(|platform| platform.variable_value().to_owned()),
        ),
        (request::CAPABILITIES_VARIABLE, (!request.capabilities.is_empty()).then(|| request.capabilities.join(","))),
        (request::FROM_VARIABLE, request.settings.get("from").map(|_| request.packaging.to_string())),
        (
            options::LOCK_VARIABLE,
            variables
                .value(options::LOCK_VARIABLE)
                .map(std::path::absolute)
                .transpose()?
                .map(|lock| lock.display().to_string()),
        ),
    ];
    let switches = [
        options::LOCKED_VARIABLE,
        options::CACHE_VARIABLE,
        options::READ_ONLY_CACHES_VARIABLE,
        options::OFFLINE_VARIABLE,
    ];
    let flags = switches.map(|name| (name, variables.flags.get(name).map(|setting| setting.value.clone())));
    settings.extend(values.into_iter().chain(flags).filter_map(|(name, value)| Some(format!("{name}={}", value?))));
    Ok(settings)
}

/// For a POSIX shell, and only where needed.
fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,@+".contains(c));
    if is_plain { word.to_owned() } else { crate::environment::sh(word) }
}
