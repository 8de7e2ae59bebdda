use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::report;
use crate::tree::verify;

/// Check a written tree against the digests recorded in it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin verify cuda")]
pub struct Arguments {
    /// A folder that `fetch` wrote
    dir: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (count, differences) = verify::differences(&self.dir)?;
        if !differences.is_empty() {
            return Err(Error::integrity(format!(
                "{} is not as it was written:{}",
                self.dir.display(),
                report::lines(differences)
            ))
            .with_hint("run `cudapin fetch` again to restore it"));
        }
        report::result(format!("{} is intact: {}", self.dir.display(), report::count(count, "file")))
    }
}
