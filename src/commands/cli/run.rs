use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;

use super::options::SelectionFlags;
use super::terminal::TERMINAL;
use crate::base::error::{Error, Result};
use crate::catalog::Part;
use crate::machine::discover::python;

/// The statuses that a shell gives.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Run a command with a toolkit; the default parts are headers, tools and stubs
///
/// With no version from any other place, the versions are those of the active Python environment.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin run -- pip install --no-build-isolation .")]
pub struct Arguments {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (program, arguments) = self.command.split_first().expect("clap requires a command");
        let mut operations = self.selection.operations()?;
        operations.settings.default_parts = Some([Part::Headers, Part::Tools, Part::Stubs].into());
        operations.settings.default_python = Some(python::active());
        // The command takes this process's place, so its status, its signals and the terminal need no passing on.
        let failure = operations.command_with_tree(program, arguments)?.exec();
        let (status, cause, hint) = match failure.kind() {
            ErrorKind::NotFound => (
                NOT_FOUND,
                "there is no such command".to_owned(),
                "check its name, and that it is on PATH; for a shell's syntax, run `sh -c '...'`",
            ),
            _ => (NOT_EXECUTABLE, failure.to_string(), "check that it is a program, and that you may execute it"),
        };
        TERMINAL.failure(&Error::not_found(format!("cannot run {program:?}: {cause}")).with_hint(hint));
        std::process::exit(status)
    }
}
