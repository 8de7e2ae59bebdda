use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::report;
use crate::emit::manifest::Manifest;
use crate::emit::sbom;

/// Print a software bill of materials, as CycloneDX JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin sbom cuda/manifest.json > cuda.cdx.json")]
pub struct Arguments {
    /// The manifest.json of a fetched tree or of @cuda_manifest, or the folder that holds it
    manifest: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        report::result(report::json(&sbom::cyclonedx(&Manifest::read(&self.manifest)?))?)
    }
}
