use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::options::SelectionFlags;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::plan::selection::bazelrc;

/// Run Bazel with the selection as --repo_env options, placed so that they beat --config
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin bazel --cuda_version=13.0.2 --nccl_version=2.28.9 -- build //:wheel")]
pub struct Arguments {
    /// Print the command, and do not run it
    #[arg(long)]
    print: bool,
    /// The program to run
    #[arg(long, env = "BAZEL", default_value = "bazel", value_name = "EXE")]
    bazel: OsString,
    /// Bazel's own arguments
    #[arg(last = true, required = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(mut self) -> Result<()> {
        let mut operations = self.selection.operations()?;
        if self.selection.chooses_files() {
            return Err(Error::request(
                "--component, --with, --parts and --override do not apply to Bazel, which fetches what the targets use",
            )
            .with_hint("put an override in the lock, or in MODULE.bazel"));
        }
        if operations.settings.cuda_switched_off_by().is_none() {
            operations.settings.selection = operations.selection_for_bazel()?;
        }
        let settings = &operations.settings;
        let position = self.arguments.iter().position(|argument| argument == "--").unwrap_or(self.arguments.len());
        if settings.variables.bazelrc.is_empty() {
            let bazelrc = bazelrc::of_bazel_command(&self.arguments[..position]);
            let has_flag = |key: &_| settings.given.get(key).is_none_or(|given| given.is_flag());
            for (name, ours, file) in settings.variables.differences_from(&bazelrc, has_flag) {
                report::warn(format!(
                    "{name}={} in the environment overrides {} in {}; unset it to take the file's value, as Bazel would",
                    ours.value, file.value, file.origin
                ));
            }
        }
        let mut command = Command::new(&self.bazel);
        let mut variables = settings.variables_for_bazel()?;
        if let Some((name, value)) = settings.sources_for_child()? {
            // By name only, since Bazel logs its options and a source may hold a password.
            command.env(name, value);
            variables.push(name.into());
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
