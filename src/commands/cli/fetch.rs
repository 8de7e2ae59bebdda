use std::path::PathBuf;
use std::time::Instant;

use super::options::SelectionFlags;
use crate::base::error::Result;
use crate::base::report;
use crate::commands::operations::FetchOptions;
use crate::emit::tree::LinkMode;

/// Download, verify, and write one toolkit-shaped tree that is also a Bazel repository
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin fetch --cuda 13.0.2 --nccl 2.28.9 --component nccl --out cuda")]
pub struct Arguments {
    /// A new or empty folder, or a tree that cudapin wrote; files that you added to it stay
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the tree's files even if you edited them
    #[arg(long)]
    force: bool,
    /// How files get from the cache to the tree [env: CUDAPIN_LINK_MODE]
    #[arg(long, ignore_case = true)]
    link_mode: Option<LinkMode>,
    /// Leave out BUILD.bazel, MODULE.bazel and version.bzl, as rules_cuda needs of its CUDA_PATH
    #[arg(long)]
    no_bazel_files: bool,
    /// Print the tree's manifest
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let mut operations = self.selection.operations()?;
        let options = &mut operations.settings.options;
        options.link_mode = self.link_mode.or(options.link_mode);
        let fetched = operations.fetch(&FetchOptions {
            out: self.out.clone(),
            bazel_files: !self.no_bazel_files,
            force: self.force,
        })?;
        if !fetched.kept.is_empty() {
            let kept = report::first_few(fetched.kept.iter().map(|path| path.display()));
            report::note(format!("kept what cudapin did not write: {kept}"));
        }
        report::note(format!(
            "wrote {} to {}: {} downloaded, {:.1} s",
            report::count(fetched.manifest.components.len(), "component"),
            self.out.display(),
            report::bytes(fetched.downloaded_bytes),
            started.elapsed().as_secs_f32()
        ));
        if self.json { report::result(report::json(&fetched.manifest)?) } else { Ok(()) }
    }
}
