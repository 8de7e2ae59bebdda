//! Downloads what a request needs, and writes it as one tree.

use std::path::PathBuf;

use super::Operations;
use crate::error::Result;
use crate::outputs::manifest::Manifest;
use crate::outputs::toolkit;
use crate::report;
use crate::resolve::{Origin, Plan, Supply};
use crate::store::Leases;
use crate::tree::{self, Destination};

pub struct FetchOptions {
    pub out: PathBuf,
    /// Whether the tree is also a Bazel repository.
    pub bazel_files: bool,
    /// Whether edited files of the old tree are replaced.
    pub force: bool,
}

pub struct Fetched {
    pub manifest: Manifest,
    pub downloaded_bytes: u64,
    /// What else the folder holds, relative to it.
    pub kept: Vec<PathBuf>,
}

impl Operations {
    pub fn fetch(&self, options: &FetchOptions) -> Result<Fetched> {
        let (store, mode) = (self.settings.store()?, self.settings.link_mode()?.unwrap_or_default());
        // First, since planning may already write to a cache that lies inside the folder.
        let destination = Destination::claim(&options.out)?.discarding_edits(options.force);
        let (_, mut plan) = self.resolve_with(&store)?;
        let leases = tree::gather(&mut plan, &store)?;
        let (mut tree, manifest) = toolkit::assemble(&plan, &leases, options.bazel_files)?;
        toolkit::pkg_config::adapt_to(&mut tree, destination.folder());
        let kept = destination.replace(&tree, mode)?;
        report_origins(&plan, &leases);
        Ok(Fetched { manifest, downloaded_bytes: leases.downloaded_bytes(), kept })
    }
}

/// Says where each component came from.
pub(super) fn report_origins(plan: &Plan, leases: &Leases) {
    for (row, supply) in describe_supplies(plan) {
        let origin = match &supply.origin {
            Origin::Local { root, .. } => format!("{} (local, unpinned)", root.display()),
            _ => match supply.artifact().and_then(|artifact| leases.receipt(artifact)) {
                Some(receipt) if receipt.bytes > 0 => format!("{} ({})", receipt.source, report::bytes(receipt.bytes)),
                Some(receipt) => receipt.source.clone(),
                None => "the cache".into(),
            },
        };
        report::note(format!("  {row} from {origin}"));
    }
}

/// A row for each file or installation that a component comes from: its name, version and parts, in columns.
pub fn describe_supplies(plan: &Plan) -> Vec<(String, &Supply)> {
    let mut rows = Vec::new();
    for planned in &plan.components {
        let version = planned.version.as_ref().map_or_else(|| "override".into(), ToString::to_string);
        let mut supplies: Vec<_> = planned.supplies.iter().collect();
        supplies.sort_by_key(|supply| supply.source_name());
        for group in supplies.chunk_by(|one, other| one.source_name() == other.source_name()) {
            let contents = group.iter().map(|supply| match &supply.only[..] {
                [] => report::join(&supply.parts, ","),
                files => files.join(","),
            });
            let contents = report::join(contents, ",");
            rows.push((format!("{:13} {version:11} {contents:24}", planned.component.name), group[0]));
        }
    }
    rows
}
