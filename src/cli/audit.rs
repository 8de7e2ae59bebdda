use std::path::PathBuf;

use crate::audit::audit;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::report;

/// Check that a built wheel finds, requires and does not bundle the NVIDIA libraries that it was built with
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cudapin audit dist/example-1.0-py3-none-linux_x86_64.whl --manifest cuda/manifest.json"
)]
pub struct Arguments {
    /// The .whl file
    wheel: PathBuf,
    /// The manifest.json of the build: from @cuda_manifest, or from a fetched tree
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let findings = audit(&self.wheel, &Manifest::read(&self.manifest)?)?;
        report::result(if findings.lines.is_empty() {
            "the wheel holds no ELF file of its own".into()
        } else {
            findings.lines.join("\n")
        })?;
        if findings.problems.is_empty() {
            return Ok(());
        }
        Err(Error::audit(format!("{} fails the audit:{}", self.wheel.display(), report::lines(findings.problems)))
            .with_hint("RPATHS and REQUIREMENTS in @cuda_manifest//:version.bzl hold the right values"))
    }
}
