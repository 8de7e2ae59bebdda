use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::report;
use crate::emit::tree::verify::verify;

/// Check a written tree against the digests in its inventory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin verify cuda")]
pub struct Arguments {
    /// A folder that `fetch` wrote
    dir: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let count = verify(&self.dir)?;
        report::result(format!("{} is intact: {}", self.dir.display(), report::count(count, "file")))
    }
}
