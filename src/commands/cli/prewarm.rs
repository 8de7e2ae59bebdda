use std::path::PathBuf;
use std::time::Instant;

use super::options::SelectionFlags;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::commands::operations::Operations;
use crate::emit::bazel::caches::BazelCaches;

/// Fill the cache, and Bazel's, for an offline build; with no version, for every set in the lock
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cudapin prewarm --bazelrc .bazelrc --config cuda13 --repository-cache ~/bazel-cache"
)]
pub struct Arguments {
    /// Also put the whole files in this repository cache of Bazel's
    #[arg(long, value_name = "DIR")]
    repository_cache: Option<PathBuf>,
    /// Also put the whole files in this distdir
    #[arg(long, value_name = "DIR")]
    distdir: Option<PathBuf>,
    /// Download nothing; list what is missing, and fail if anything is
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let operations = self.selection.operations()?;
        let caches = BazelCaches { repository_cache: self.repository_cache, distdir: self.distdir };
        if self.check {
            return check(&operations, &caches);
        }
        let prewarmed = operations.prewarm(&caches)?;
        report::note(format!(
            "prewarmed {}: {} downloaded, {:.1} s",
            prewarmed.cache.display(),
            report::bytes(prewarmed.downloaded_bytes),
            started.elapsed().as_secs_f32()
        ));
        Ok(())
    }
}

fn check(operations: &Operations, caches: &BazelCaches) -> Result<()> {
    let check = operations.check_prewarmed(caches)?;
    if check.missing.is_empty() {
        let parts = report::list(check.parts);
        return report::result(format!("an offline build has all that it needs of these parts: {parts}"));
    }
    report::result(report::join(&check.missing, "\n"))?;
    Err(Error::download(format!("an offline build would lack {}", report::count(check.missing.len(), "file")))
        .with_hint("run the same command without --check"))
}
