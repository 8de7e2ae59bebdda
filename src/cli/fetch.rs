use std::path::PathBuf;
use std::time::Instant;

use super::options::{self, Selection};
use crate::error::Result;
use crate::report;
use crate::resolve::{Origin, Plan, Planned, Supply};
use crate::store::Leases;
use crate::toolkit;
use crate::tree::{Destination, LinkMode};

/// Download, verify, and write one toolkit-shaped tree that is also a Bazel repository
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin fetch --cuda 13.0.2 --nccl 2.28.9 --component nccl --out cuda")]
pub struct Arguments {
    /// A new or empty folder, or a tree that cudapin wrote
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How files get from the cache to the tree [env: CUDAPIN_LINK_MODE]
    #[arg(long, ignore_case = true)]
    link_mode: Option<LinkMode>,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let variables = self.selection.variables()?;
        let (request, store) = (self.selection.request(&variables)?, self.selection.access.store(&variables)?);
        let mode = options::link_mode(self.link_mode, &variables)?.unwrap_or_default();
        let plan = options::pin_index(&variables)?.plan(&request, &store)?;
        plan.warn();
        let destination = Destination::claim(&self.out)?;
        let leases = store.obtain_all(&plan.artifacts())?;
        toolkit::write(&plan, &leases, &destination, mode)?;
        let bytes = summarize(&plan, &leases);
        let components = report::count(plan.components.len(), "component");
        report::note(format!(
            "wrote {components} to {}: {} downloaded, {:.1} s",
            self.out.display(),
            report::bytes(bytes),
            started.elapsed().as_secs_f32()
        ));
        Ok(())
    }
}

/// Says what came from where, and returns the bytes downloaded.
pub fn summarize(plan: &Plan, leases: &Leases) -> u64 {
    for (planned, supply) in plan.supplies() {
        let origin = match &supply.origin {
            Origin::Local { root, .. } => format!("{} (local, unpinned)", root.display()),
            _ => match supply.artifact().and_then(|artifact| leases.receipt(artifact)) {
                Some(receipt) if receipt.bytes > 0 => {
                    format!("{} ({})", receipt.source, report::bytes(receipt.bytes))
                }
                Some(receipt) => receipt.source.clone(),
                _ => "the cache".into(),
            },
        };
        report::note(format!("  {} from {origin}", row(planned, supply)));
    }
    leases.downloaded_bytes()
}

/// The name, version and parts, in columns.
pub fn row(planned: &Planned, supply: &Supply) -> String {
    let version = planned.version.as_ref().map_or_else(|| "override".into(), ToString::to_string);
    format!("{:13} {version:11} {:18}", planned.component.name, report::join(&supply.parts, ","))
}
