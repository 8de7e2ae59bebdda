use std::path::PathBuf;

use crate::environment::{Environment, Format};
use crate::error::Result;
use crate::report;

/// Print shell settings or a module file for a written tree
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin env /opt/nccl/2.28.9 --format lua > /opt/modules/nccl/2.28.9.lua")]
pub struct Arguments {
    /// A folder that `fetch` wrote
    dir: PathBuf,
    /// Who will read it
    #[arg(long, default_value = "sh", ignore_case = true)]
    format: Format,
    /// Also set EasyBuild's EBROOT* and EBVERSION*
    #[arg(long)]
    easybuild: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        report::result(Environment::of_tree(&self.dir, self.easybuild)?.render(self.format)?)
    }
}
