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
use crate::plan::selection::{DEFAULT_TOOLKIT, Declared, Request, Selection};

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

    /// Whether flags and variables change no more of the project's selection than its parts and platforms.
    fn chooses_no_toolkit(&self, default: &Declared) -> bool {
        let but_parts = |one: &Selection| {
            let extent = Selection { parts: None, python: one.python.clone(), ..one.only_extent() };
            extent.or(one.only_versions()).or(one.only_choices())
        };
        self.settings.options.toolkit.is_none() && but_parts(&self.settings.selection) == but_parts(&default.selection)
    }

    /// With the parts and platforms that flags give.
    fn requests_of_toolkit(&self, name: &str, stated: &Selection, default: &Declared) -> Result<Vec<Request>> {
        let (asked, mut selection) = (&self.settings.selection, stated.clone());
        if asked.parts != default.selection.parts {
            selection.parts.clone_from(&asked.parts);
        }
        if asked.platforms != default.selection.platforms {
            selection.platforms.clone_from(&asked.platforms);
        }
        if name == DEFAULT_TOOLKIT {
            selection.locals.clone_from(&asked.locals);
        }
        let declared = Declared { file: default.file.clone(), selection: stated.clone() };
        Ok(self.requests_for(&self.match_environment(selection)?, Some(name.into()), Some(declared.into())))
    }

    /// Unless the command chooses, one build for each toolkit of the project or each set of the lock, on each platform.
    fn builds(&self, planner: &Planner) -> Result<Vec<Build>> {
        let selected = self.requests()?;
        let (first, mut builds) = (&selected[0], Vec::new());
        if let Some(declared) = first.declared.as_ref().filter(|declared| self.chooses_no_toolkit(declared)) {
            for (name, stated) in self.settings.toolkits() {
                for request in self.requests_of_toolkit(name, stated, declared)? {
                    builds.push(planner.look_up(&request, Takes::Everything)?);
                }
            }
        }
        let takes_all = first.has_no_version() && first.toolkit.is_none() && self.settings.toolkits().next().is_none();
        for set in planner.sets.iter().filter(|_| takes_all) {
            for platform in &set.selection.platforms {
                let request = Request { platform: *platform, declared: None, ..first.clone() };
                if first.platforms.is_empty() || first.platforms.contains(platform) {
                    builds.push(lock::narrow(set, &request, Takes::Everything, planner.is_locked)?);
                }
            }
        }
        match builds.is_empty() {
            true => selected.iter().map(|request| self.look_up(request, planner)).collect(),
            false => Ok(builds),
        }
    }
}

/// With `--from redist` this is what rules_ml_toolchain downloads: the release lists, and every component whole.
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
    let release_lists = listed.filter_map(|(planned, supply)| {
        let query = resolver.query(&planned.component, *supply.parts.first()?);
        redist::list_behind(&query, resolver.index, supply)
    });
    files.extend(release_lists.chain(plan.unread_redistrib()).map(|pin| (pin.sha256, pin.remote())));
    Ok(files)
}
