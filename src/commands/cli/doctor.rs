use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::check::doctor;

/// Say whether the libraries load, the driver and GPUs suit them, and nvcc works, in a Python environment or on this machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin doctor --python .venv")]
pub struct Arguments {
    /// An interpreter or the folder of its environment [default: the active one if it uses CUDA, else the machine]
    #[arg(long, value_name = "ENV")]
    python: Option<PathBuf>,
    /// Also compare each library with the digest that its wheel recorded, which reads all of them
    #[arg(long)]
    hash: bool,
    /// Print all that was found, as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let diagnosis = doctor::examine(self.python.as_deref(), self.hash)?;
        report::result(if self.json { report::json(&diagnosis)? } else { diagnosis.to_string() })?;
        match diagnosis.findings.len() {
            0 => Ok(()),
            count => Err(Error::not_found(format!("found {}", report::count(count, "problem")))
                .with_hint("run the cure that is given with each, and then this command again")),
        }
    }
}
