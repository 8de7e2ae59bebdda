use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::audit::Auditor;
use crate::error::{Error, Result};
use crate::outputs::manifest::Manifest;
use crate::report;

/// Check that built wheels find, require and do not bundle the NVIDIA libraries that they were built with
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin audit dist/*.whl --manifest cuda/manifest.json")]
pub struct Arguments {
    /// The .whl files
    #[arg(required = true, value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// The manifest.json of the build: from a fetched tree, or from @cuda_manifest
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,
    /// Components that the package loads itself, so that they need no rpath
    #[arg(long, value_name = "LIB", value_delimiter = ',')]
    preloaded: Vec<String>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let manifest = Manifest::read(&self.manifest)?;
        let auditor = Auditor::new(&manifest, &self.preloaded)?;
        let (mut checked, mut failures, mut unreached) = (0, Vec::new(), BTreeSet::new());
        for wheel in &self.wheels {
            let findings = auditor.audit(wheel)?;
            let summary = format!(
                "{}: {}, {}, {}",
                wheel.display(),
                report::count(findings.checked, "check"),
                report::count(findings.problems.len(), "problem"),
                report::count(findings.warnings.len(), "warning")
            );
            report::result(report::join(findings.lines.iter().chain([&summary]), "\n"))?;
            findings.warnings.iter().for_each(report::warn);
            if !findings.problems.is_empty() {
                failures.push(format!("{} fails the audit:{}", wheel.display(), report::lines(findings.problems)));
            }
            checked += findings.checked;
            unreached.extend(findings.unreached);
        }
        if !failures.is_empty() {
            return Err(Error::audit(failures.join("\n")).with_hint(hint(&unreached)));
        }
        if checked == 0 && !manifest.components.is_empty() {
            return Err(Error::audit("nothing was checked: no library, rpath or requirement matches the manifest")
                .with_hint("give the wheel that holds the CUDA code, and the manifest of the build that made it"));
        }
        Ok(())
    }
}

fn hint(unreached: &BTreeSet<String>) -> String {
    let values = "each component's `requirement` and `rpath` in the manifest hold the right values";
    if unreached.is_empty() {
        return values.into();
    }
    format!("{values}; if the package loads the libraries itself, add `--preloaded {}`", report::join(unreached, ","))
}
