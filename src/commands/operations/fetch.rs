//! Downloads what a request needs, and writes it as one tree.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Operations, describe_supplies};
use crate::base::error::Result;
use crate::base::report;
use crate::emit::manifest::Manifest;
use crate::emit::toolkit;
use crate::emit::tree::{self, Destination};
use crate::fetch::store::Leases;
use crate::plan::resolve::{Origin, Plan};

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
        let (store, mode) = (self.settings.store()?, self.settings.link_mode().unwrap_or_default());
        // First, since planning may already write to a cache that lies inside the folder.
        let destination = Destination::claim(&options.out)?.discarding_edits(options.force);
        let (_, plan) = self.resolve_with(&store)?;
        let (plan, leases) = tree::gather(&plan, &store)?;
        let (mut tree, manifest) = toolkit::assemble(&plan, &leases, options.bazel_files)?;
        toolkit::pkg_config::adapt_to(&mut tree, destination.folder());
        let kept = destination.replace(&tree, mode)?;
        report_origins(&plan, &leases);
        Ok(Fetched { manifest, downloaded_bytes: leases.downloaded_bytes(), kept })
    }
}

/// Says where each component came from.
pub(super) fn report_origins(plan: &Plan, leases: &Leases) {
    // One part may be made of many files, as gcc is, and still gets one line.
    for group in describe_supplies(plan).chunk_by(|(one, _), (other, _)| one == other) {
        let mut bytes_by_origin: BTreeMap<String, u64> = BTreeMap::new();
        for (_, supply) in group {
            let receipt = supply.artifact().and_then(|artifact| leases.receipt(artifact));
            let origin = match (&supply.origin, &receipt) {
                (Origin::Local { root, .. }, _) => format!("{} (local, unpinned)", root.display()),
                (_, Some(receipt)) => receipt.source.clone(),
                (_, None) => "the cache".into(),
            };
            *bytes_by_origin.entry(origin).or_default() += receipt.map_or(0, |receipt| receipt.bytes);
        }
        let with_bytes =
            |(origin, bytes)| if bytes > 0 { format!("{origin} ({})", report::bytes(bytes)) } else { origin };
        report::note(format!("  {} from {}", group[0].0, report::list(bytes_by_origin.into_iter().map(with_bytes))));
    }
}
