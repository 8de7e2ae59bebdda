//! Keeps a plan's tree in the cache, as it was written.

use std::time::Instant;

use serde_json::json;

use super::Operations;
use super::fetch::report_origins;
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::report;
use crate::emit::toolkit;
use crate::emit::tree::verify::verify;
use crate::emit::tree::{self, Destination};
use crate::fetch::store::{CachedTree, Condition, Store};
use crate::machine::discover::LocalFile;
use crate::plan::resolve::{Origin, Plan, Supply};

/// The place of the plan's tree, which may not be written yet.
pub(super) fn lease<'a>(plan: &Plan, store: &'a Store) -> CachedTree<'a> {
    let installations = plan.supplies().filter_map(|(_, supply)| match &supply.origin {
        Origin::Local { files, .. } => Some(files),
        _ => None,
    });
    let inputs = installations.flat_map(|files| files.values()).filter_map(|file| match file {
        LocalFile::File(path) => Some(path.as_path()),
        LocalFile::Link(_) => None,
    });
    store.lease_tree(digest_of(plan), inputs)
}

impl Operations {
    /// Does nothing if the tree is there and unchanged.
    pub(super) fn write_cached(&self, cached: &CachedTree, plan: &Plan, store: &Store) -> Result<()> {
        if cached.is_sealed() {
            return Ok(());
        }
        let (started, _writing) = (Instant::now(), cached.lock_for_writing()?);
        // Another job may have written it while this one waited.
        let condition = cached.condition();
        if condition == Condition::Sealed {
            return Ok(());
        }
        match cached.folder.exists().then(|| verify(&cached.folder)) {
            Some(Ok(_)) if condition == Condition::Touched => return cached.seal(),
            Some(Err(edits)) => {
                let place = cached.set_aside()?;
                report::warn(format!("{edits}\nwriting it again; the edited tree is now {}", place.display()));
            }
            _ => {}
        }
        // The compute capabilities reach the command through its variables, so one tree serves them all.
        let (plan, leases) = tree::gather(&Plan { capabilities: Vec::new(), ..plan.clone() }, store)?;
        let (mut tree, manifest) = toolkit::assemble(&plan, &leases, false)?;
        toolkit::pkg_config::adapt_to(&mut tree, &cached.folder);
        Destination::claim(&cached.folder)?.replace(&tree, self.settings.link_mode().unwrap_or_default())?;
        cached.seal()?;
        report_origins(&plan, &leases);
        report::note(format!(
            "wrote {} to {}: {} downloaded, {:.1} s",
            report::count(manifest.components.len(), "component"),
            cached.folder.display(),
            report::bytes(leases.downloaded_bytes()),
            started.elapsed().as_secs_f32()
        ));
        Ok(())
    }
}

/// Covers what decides the tree's files, and not who pinned them, so that writing a lock does not move the tree.
fn digest_of(plan: &Plan) -> Sha256 {
    let supply = |supply: &Supply| {
        let file = supply.artifact().map(|artifact| (artifact.sha256, &artifact.layout));
        json!([supply.parts, supply.only, supply.platform, supply.name(), supply.quirks, file])
    };
    let components = plan.all().map(|planned| {
        json!([planned.component.name, planned.version, planned.supplies.iter().map(supply).collect::<Vec<_>>()])
    });
    let components: Vec<_> = components.collect();
    Sha256::of(json!([env!("CARGO_PKG_VERSION"), plan.platform, plan.versions, components]).to_string())
}
