use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::hint;
use crate::base::report;
use crate::emit::environment::{Environment, Format};
use crate::machine::host_compiler::HostCompilers;

/// Print the variables for a fetched tree, for a shell or as a module file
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
        let mut environment = Environment::of_tree(&self.dir, self.easybuild)?;
        // A module file is read later, beside other modules that may bring a compiler.
        let is_for_now = !matches!(self.format, Format::Lua | Format::Tcl | Format::GithubPath);
        if is_for_now {
            environment.outrank_other_toolkits()?;
            if let Err(conflict) = environment.outrank_other_nvcc() {
                report::warn(conflict.in_full());
            }
            let kept = environment.contradicting_gpu_lists();
            if !kept.is_empty() {
                let kept = report::list(kept);
                report::warn(format!("keeping your {kept}; unset that to build for the tree's compute capabilities"));
            }
        }
        if let Some(cuda) = environment.nvcc_without_host_compiler().filter(|_| is_for_now) {
            let compilers = HostCompilers::probe();
            match compilers.refusal(cuda, None) {
                Some(refusal) => report::warn(format!(
                    "{refusal}; fetch the tree with {}, or name a compiler that it accepts",
                    hint::setting("--gcc", "auto")
                )),
                None => environment.follow_users_compiler(&compilers),
            }
        }
        report::result(environment.render(self.format, &self.depends_on)?)
    }
}
