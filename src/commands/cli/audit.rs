use std::path::PathBuf;

use super::options::SelectionFlags;
use crate::base::error::Result;
use crate::base::report;
use crate::check::audit::{Auditor, auditwheel_exclusions};
use crate::emit::manifest::Manifest;

/// Check that built wheels will load NVIDIA's libraries once pip has installed them, and do not bundle them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin audit dist/*.whl --manifest cuda/manifest.json")]
pub struct Arguments {
    /// The .whl files
    #[arg(required_unless_present = "exclusions", value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// The manifest.json of the build, from a fetched tree or from @cuda_manifest [default: that of the selection]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cuda", "component", "platform", "python"])]
    manifest: Option<PathBuf>,
    /// Components that the package loads itself, so that they need no rpath
    #[arg(long, value_name = "LIB", value_delimiter = ',')]
    preloaded: Vec<String>,
    /// A requirement, such as torch, that brings and loads NVIDIA's libraries
    #[arg(long, value_name = "PROJECT", value_delimiter = ',')]
    provided_by: Vec<String>,
    /// Only print the options that keep `auditwheel repair` from bundling NVIDIA's libraries
    #[arg(long, conflicts_with = "wheels")]
    exclusions: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if self.exclusions {
            return report::result(auditwheel_exclusions().join(" "));
        }
        let manifest = match &self.manifest {
            Some(path) => Manifest::read(path)?,
            None => Manifest::of(&self.selection.operations()?.resolve()?.1),
        };
        let auditor = Auditor::new(&manifest, &self.preloaded, &self.provided_by)?;
        let mut audited = Vec::new();
        for wheel in &self.wheels {
            let findings = auditor.audit(wheel)?;
            let warnings = findings.warnings();
            let summary = format!(
                "{}: {}, {}, {}",
                wheel.display(),
                report::count(findings.checked, "check"),
                report::count(findings.problem_count(), "problem"),
                report::count(warnings.len(), "warning")
            );
            report::result(report::join(findings.lines.iter().chain([&summary]), "\n"))?;
            warnings.iter().for_each(report::warn);
            audited.push((wheel.as_path(), findings));
        }
        auditor.verdict(&audited)
    }
}
