use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::Version;
use crate::machine::discover::locate::{Library, locate};

/// Find an installed library or tool, without loading it, and print its path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin locate nccl --python .venv/bin/python --min-version 2.23.4")]
pub struct Arguments {
    /// A component, such as nccl, or a tool, such as nvcc or libdevice
    #[arg(default_value = "nccl")]
    component: String,
    /// Search this interpreter's environment [default: the active one]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
    /// Print all that is known, as JSON
    #[arg(long)]
    json: bool,
    /// Print all that is known about every copy
    #[arg(long)]
    all: bool,
    /// Fail if the first copy found is older than this
    #[arg(long, value_name = "V")]
    min_version: Option<Version>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let located = locate(&self.component, self.python.as_deref())?;
        located.warnings.iter().for_each(report::warn);
        let library = &located.library;
        if let Some(minimum) = &self.min_version {
            let version = library.version.as_ref().and_then(|version| version.parse::<Version>().ok());
            if !version.is_some_and(|version| version.is_at_least(minimum)) {
                return Err(Error::not_found(format!(
                    "{} has version {}, and {minimum} or later is needed",
                    library.path.display(),
                    known(&library.version)
                ))
                .with_hint("upgrade that copy; `cudapin locate --all` shows the others"));
            }
        }
        if self.json {
            return report::result(report::json(&located)?);
        }
        if !self.all {
            return report::result(library.path.display());
        }
        let shadowed = located.shadowed.iter().map(|other| format!("\nshadowed: {}", describe(other)));
        report::result(describe(library) + &shadowed.collect::<String>())
    }
}

fn describe(library: &Library) -> String {
    let headers = library.headers.as_ref().map(|folder| folder.display());
    let facts = [
        ("version", known(&library.version)),
        ("CUDA major", known(&library.cuda_major)),
        ("headers", known(&headers)),
        ("found", library.reason.clone()),
    ];
    format!("{}{}", library.path.display(), report::lines(facts.map(|(name, value)| format!("{name}: {value}"))))
}

fn known(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or_else(|| "unknown".into(), ToString::to_string)
}
