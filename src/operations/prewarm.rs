//! Fills cudapin's cache, and Bazel's, so that a later build needs no network.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::fetch::report_origins;
use super::{Operations, with_versions_of};
use crate::bazel::caches::BazelCaches;
use crate::catalog::{Artifact, Component, Part, Parts, PinnedBy, Platform, RedistribPin, Remote};
use crate::digest::Sha256;
use crate::error::Result;
use crate::report;
use crate::request::{Packaging, Request};
use crate::resolve::{Necessity, PinIndex, Plan, Resolver, Wanted};
use crate::sys::parallel;
use crate::tree::gather;

const DOWNLOAD_JOBS: usize = 4;

pub struct Prewarmed {
    pub cache: PathBuf,
    pub downloaded_bytes: u64,
}

pub struct PrewarmCheck {
    /// The parts that were looked for.
    pub parts: Parts,
    /// One sentence for each file that an offline build would lack.
    pub missing: BTreeSet<String>,
}

/// What an offline build needs.
struct Needs {
    plans: Vec<Plan>,
    /// The files that Bazel's own caches must hold.
    whole_files: Vec<(Sha256, Remote)>,
}

impl Operations {
    pub fn prewarm(&self, caches: &BazelCaches) -> Result<Prewarmed> {
        let mut store = self.settings.store()?;
        let needs = self.needs(caches, |pin| store.redistrib(pin).map(Some))?;
        let mut downloaded_bytes = 0;
        // The whole files are linked into this folder, so that unpacking them downloads nothing again.
        let scratch = (!caches.is_empty()).then(|| store.scratch()).transpose()?;
        if let Some(scratch) = &scratch {
            let folder = scratch.folder.path();
            store.sources.prefer_folder(folder)?;
            let fill = |(sha256, remote): &(Sha256, Remote)| caches.fill(&store, remote, *sha256, folder);
            downloaded_bytes += parallel::map(&needs.whole_files, DOWNLOAD_JOBS, fill)?.iter().sum::<u64>();
        }
        for mut plan in needs.plans {
            let leases = gather(&mut plan, &store)?;
            report_origins(&plan, &leases);
            downloaded_bytes += leases.downloaded_bytes();
        }
        Ok(Prewarmed { cache: store.root.clone(), downloaded_bytes })
    }

    /// Finds what `prewarm` would have to download, and downloads nothing.
    pub fn check_prewarmed(&self, caches: &BazelCaches) -> Result<PrewarmCheck> {
        let store = self.settings.store()?;
        let Needs { plans, whole_files } = self.needs(caches, |pin| Ok(store.cached_redistrib(pin.sha256)))?;
        let mut check = PrewarmCheck { parts: Parts::new(), missing: BTreeSet::new() };
        for pin in plans.iter().filter_map(Plan::unread_redistrib) {
            let filename = pin.remote().filename;
            check.missing.insert(format!("the cache lacks {}'s {filename} and archives that it lists", pin.product));
        }
        for (planned, supply) in plans.iter().flat_map(Plan::supplies) {
            let Some(artifact) = supply.artifact() else { continue };
            check.parts.extend(planned.parts());
            let missing = |artifact: &Artifact| store.missing(artifact, &supply.need(&planned.component, artifact));
            let lacking = missing(artifact);
            if lacking.is_empty() {
                continue;
            }
            let sentence = format!("the cache lacks the {} of {}", report::list(lacking), artifact.remote.filename);
            let has_earlier = supply.earlier_choice.iter().any(|earlier| missing(earlier).is_empty());
            if supply.necessity == Necessity::Always && !has_earlier {
                check.missing.insert(sentence);
            } else {
                report::warn(format!(
                    "{sentence}, which an offline build goes on without; `cudapin prewarm` adds that"
                ));
            }
        }
        for (sha256, remote) in &whole_files {
            for place in caches.lacking(remote, *sha256) {
                check.missing.insert(format!("Bazel lacks {} at {}", remote.filename, place.display()));
            }
        }
        Ok(check)
    }

    fn needs(
        &self,
        caches: &BazelCaches,
        read_manifest: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
    ) -> Result<Needs> {
        let mut index = self.settings.pin_index()?;
        let requests = with_lock_sets(self.settings.requests()?, &index, !self.settings.platforms.is_empty());
        let mut plans = Vec::new();
        let mut files = BTreeMap::new();
        for request in &requests {
            plans.push(index.settle(request, |resolver| resolver.plan(), &read_manifest)?);
            if !caches.is_empty() {
                files.extend(whole_files(&mut index, request, &read_manifest)?);
            }
        }
        plans.iter().for_each(Plan::warn);
        Ok(Needs { plans, whole_files: files.into_iter().collect() })
    }
}

/// With no version selected, one request for each set of the lock and each of its platforms.
fn with_lock_sets(selected: Vec<Request>, index: &PinIndex, platform_is_named: bool) -> Vec<Request> {
    let first = &selected[0];
    if !first.is_empty() {
        return selected;
    }
    let is_wanted =
        |platform: &&Platform| !platform_is_named || selected.iter().any(|named| named.platform == **platform);
    let mut requests = Vec::new();
    for set in &index.lock.sets {
        for platform in set.platforms.iter().filter(is_wanted) {
            requests.push(with_versions_of(set, Request { platform: *platform, ..first.clone() }));
        }
    }
    if requests.is_empty() { selected } else { requests }
}

/// With `--from redist` this is what rules_ml_toolchain downloads: the manifests, and every component whole.
fn whole_files(
    index: &mut PinIndex,
    request: &Request,
    read: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
) -> Result<BTreeMap<Sha256, Remote>> {
    let as_rules_ml_toolchain = request.packaging == Packaging::Redist;
    let planner = |resolver: &Resolver| {
        if !as_rules_ml_toolchain || !request.components.is_empty() {
            return resolver.plan();
        }
        let is_downloaded = |component: &&Component| component.bazel.repository.is_some() && !component.added_later;
        let all = resolver.table.iter().filter(is_downloaded).filter(|component| request.has(component.product));
        resolver.plan_of(&all.map(|component| Wanted::new(component.clone(), Part::ALL.into())).collect::<Vec<_>>())
    };
    let plan = index.settle(request, planner, read)?;
    // Bazel cannot go on without a file, so one that a source may well lack is left out.
    let certain = plan.supplies().filter(|(_, supply)| supply.necessity != Necessity::IfAvailable);
    let artifacts = certain.filter_map(|(_, supply)| supply.artifact());
    let mut files: BTreeMap<_, _> = artifacts.map(|artifact| (artifact.sha256, artifact.remote.clone())).collect();
    let resolver = Resolver::new(request, index)?;
    let needs_manifest = |artifact: &&Artifact| as_rules_ml_toolchain || artifact.pinned_by == PinnedBy::Manifest;
    let manifests = plan.supplies().filter_map(|(planned, supply)| {
        resolver.manifest_behind(&planned.component, supply.artifact().filter(needs_manifest)?)
    });
    files.extend(manifests.chain(plan.unread_redistrib()).map(|pin| (pin.sha256, pin.remote())));
    Ok(files)
}
