use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::options::Selection;
use crate::error::{Error, Result};
use crate::report;
use crate::request::flags::SOURCES_VARIABLE;
use crate::request::{Variables, bazelrc};
use crate::source::Sources;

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
        let settings = self.selection.settings()?;
        if !(settings.components.is_empty() && settings.parts.is_empty() && settings.overrides.is_empty()) {
            return Err(Error::request(
                "--component, --parts and --override do not apply to Bazel, which fetches what the targets use",
            )
            .with_hint("put an override in the lock, or in MODULE.bazel"));
        }
        let position = self.arguments.iter().position(|argument| argument == "--").unwrap_or(self.arguments.len());
        if settings.variables.bazelrc.is_empty() {
            let bazelrc = bazelrc::of_bazel_command(&self.arguments[..position]);
            Variables { bazelrc, ..settings.variables.clone() }.warn_where_environment_beats_bazelrc();
        }
        let mut command = Command::new(&self.bazel);
        let mut variables = settings.variables_for_bazel()?;
        if !settings.sources.is_empty() {
            // By name only, since Bazel logs its options and a source may hold a password.
            command.env(SOURCES_VARIABLE, Sources::variable_value(&settings.sources)?);
            variables.push(SOURCES_VARIABLE.into());
        }
        self.arguments
            .splice(position..position, variables.iter().map(|variable| format!("--repo_env={variable}").into()));
        if self.print {
            let words = [&self.bazel].into_iter().chain(&self.arguments).map(|word| word.to_string_lossy());
            return report::result(report::shell_command(words));
        }
        // Bazel takes over this process, so its exit status and signals need no forwarding.
        let error = command.args(&self.arguments).exec();
        Err(Error::request(format!("cannot run {}: {error}", self.bazel.display()))
            .with_hint("put Bazel on PATH, or name it with --bazel"))
    }
}
