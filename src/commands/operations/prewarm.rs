//! Fills cudapin's cache, and Bazel's, so that a later build needs no network.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Operations;
use super::fetch::report_origins;
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Component, Part, Parts, PinnedBy, RedistribPin, Remote};
use crate::emit::bazel::caches::BazelCaches;
use crate::emit::tree::gather;
use crate::plan::lock::{self, Build, Takes};
use crate::plan::planner::Planner;
use crate::plan::provider::{Provider, Redist, redist};
use crate::plan::resolve::{Plan, Resolver, Wanted};
use crate::plan::selection::{Request, Selection};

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
        for plan in needs.plans {
            let (plan, leases) = gather(&plan, &store)?;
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
            let lacking = store.missing(artifact, &supply.need(&planned.component, artifact));
            let sentence = format!("the cache lacks the {} of {}", report::list(&lacking), artifact.remote.filename);
            check.missing.extend((!lacking.is_empty()).then_some(sentence));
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
        read_redistrib: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
    ) -> Result<Needs> {
        let mut planner = self.planner()?;
        let mut plans = Vec::new();
        let mut files = BTreeMap::new();
        for build in self.builds(&planner)? {
            let mut build = self.with_default_parts(build);
            // The cache must also serve `run`.
            build.request.has_real_runtime = true;
            let build = &build;
            plans.push(planner.settle(build, |resolver| resolver.plan(), &read_redistrib)?);
            if !caches.is_empty() {
                files.extend(whole_files(&mut planner, build, &read_redistrib)?);
            }
        }
        plans.iter().for_each(Plan::warn);
        Ok(Needs { plans, whole_files: files.into_iter().collect() })
    }

    /// With no version and no toolkit, one build for each set of the lock and each of its platforms.
    fn builds(&self, planner: &Planner) -> Result<Vec<Build>> {
        let selected = self.requests()?;
        let (first, mut builds) = (&selected[0], Vec::new());
        for set in planner.sets.iter().filter(|_| first.has_no_version() && first.toolkit.is_none()) {
            for platform in &set.selection.platforms {
                // The flags narrow each set. What a project file says is already in the sets that it gave.
                let selection = if first.declared.is_some() { Selection::default() } else { first.selection.clone() };
                let request = Request { selection, platform: *platform, declared: None, ..first.clone() };
                if first.platforms.is_empty() || first.platforms.contains(platform) {
                    builds.push(lock::narrow(set, &request, Takes::Everything, planner.is_locked)?);
                }
            }
        }
        match builds.is_empty() {
            true => selected.iter().map(|request| planner.look_up(request, Takes::Everything)).collect(),
            false => Ok(builds),
        }
    }
}

/// With `--from redist` this is what rules_ml_toolchain downloads: the manifests, and every component whole.
fn whole_files(
    planner: &mut Planner,
    build: &Build,
    read: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
) -> Result<BTreeMap<Sha256, Remote>> {
    let request = &build.request;
    let as_rules_ml_toolchain = request.listed_providers().is_some_and(|names| names == [Redist.name()]);
    let plan_of = |resolver: &Resolver| {
        if !as_rules_ml_toolchain || !request.components.is_empty() {
            return resolver.plan();
        }
        let is_downloaded =
            |component: &&Component| component.bazel.repository.is_some() && component.bazel.in_rules_ml_toolchain;
        let all = resolver.table.iter().filter(is_downloaded).filter(|component| request.has(component.product));
        let all: Vec<_> = all.map(|component| Wanted::new(component.clone(), Part::ALL.into())).collect();
        // A mirror must also serve what `fetch` takes for the same request.
        let mut plan = resolver.plan()?;
        plan.components.extend(resolver.plan_of(&all)?.components);
        Ok(plan)
    };
    let plan = planner.settle(build, plan_of, read)?;
    let artifacts = plan.supplies().filter_map(|(_, supply)| supply.artifact());
    let mut files: BTreeMap<_, _> = artifacts.map(|artifact| (artifact.sha256, artifact.remote.clone())).collect();
    let resolver = planner.resolver(build)?;
    let listed =
        plan.supplies().filter(|(_, supply)| as_rules_ml_toolchain || supply.pinned_by() == PinnedBy::Manifest);
    let manifests = listed.filter_map(|(planned, supply)| {
        let query = resolver.query(&planned.component, *supply.parts.first()?);
        redist::list_behind(&query, resolver.index, supply)
    });
    files.extend(manifests.chain(plan.unread_redistrib()).map(|pin| (pin.sha256, pin.remote())));
    Ok(files)
}
