use std::path::PathBuf;

use crate::error::Result;
use crate::outputs::environment::{Environment, Format};
use crate::report;

/// Print shell settings or a module file for a fetched tree
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin env /opt/nccl/2.28.9 --format lua > /opt/modules/nccl/2.28.9.lua")]
pub struct Arguments {
    /// A folder that `fetch` wrote
    dir: PathBuf,
    /// The shell or program that will read the output
    #[arg(long, default_value = "sh", ignore_case = true)]
    format: Format,
    /// Also set EasyBuild's EBROOT* and EBVERSION*
    #[arg(long)]
    easybuild: bool,
    /// Make the module file load this module first; may be repeated
    #[arg(long, value_name = "MODULE")]
    depends_on: Vec<String>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        report::result(Environment::of_tree(&self.dir, self.easybuild)?.render(self.format, &self.depends_on)?)
    }
}
