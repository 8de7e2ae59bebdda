use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use super::options::{self, Selection};
use crate::bazel::caches::BazelCaches;
use crate::catalog::{Artifact, ManifestPin, Part, Parts, PinnedBy, Remote};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;
use crate::request::{Packaging, Request};
use crate::resolve::{PinIndex, Plan, Resolver, Wanted};
use crate::store::Store;
use crate::sys::parallel;

const DOWNLOAD_JOBS: usize = 4;

/// Fill the cache, and Bazel's, for an offline build; with no version, for every set in the lock
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cudapin prewarm --bazelrc .bazelrc --config cuda13 --repository-cache ~/bazel-cache"
)]
pub struct Arguments {
    /// Also put the whole files in this repository cache of Bazel's
    #[arg(long, alias = "repository_cache", value_name = "DIR")]
    repository_cache: Option<PathBuf>,
    /// Also put the whole files in this distdir
    #[arg(long, value_name = "DIR")]
    distdir: Option<PathBuf>,
    /// Download nothing; list what is missing, and fail if anything is
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let variables = self.selection.variables()?;
        let (mut index, mut store) = (options::pin_index(&variables)?, self.selection.access.store(&variables)?);
        let requests =
            with_lock_sets(self.selection.requests(&variables)?, &index, !self.selection.platform.is_empty());
        let caches = BazelCaches { repository_cache: self.repository_cache, distdir: self.distdir };
        let read = |pin: &ManifestPin| {
            if self.check { Ok(store.cached_manifest(pin.sha256)) } else { store.manifest(pin).map(Some) }
        };
        let mut plans = Vec::new();
        let mut files = BTreeMap::new();
        for request in &requests {
            plans.push(index.settle(request, |resolver| resolver.plan(), read)?);
            if !caches.is_empty() {
                files.extend(whole_files(&mut index, request, read)?);
            }
        }
        plans.iter().for_each(Plan::warn);
        let files: Vec<_> = files.into_iter().collect();
        if self.check {
            return check(&plans, &files, &store, &caches);
        }

        let mut bytes = 0;
        let local = (!caches.is_empty()).then(|| store.scratch()).transpose()?;
        if let Some(local) = &local {
            store.sources.prefer_folder(local.folder.path())?;
            bytes += parallel::map(&files, DOWNLOAD_JOBS, |(sha256, remote)| {
                caches.fill(&store, remote, *sha256, local.folder.path())
            })?
            .iter()
            .sum::<u64>();
        }
        for plan in &plans {
            bytes += super::fetch::summarize(plan, &store.obtain_all(&plan.artifacts())?);
        }
        report::note(format!(
            "prewarmed {}: {} downloaded, {:.1} s",
            store.root.display(),
            report::bytes(bytes),
            started.elapsed().as_secs_f32()
        ));
        Ok(())
    }
}

/// With no version selected, the lock's sets stand in.
fn with_lock_sets(selected: Vec<Request>, index: &PinIndex, platform_is_named: bool) -> Vec<Request> {
    let first = &selected[0];
    if !first.is_empty() || index.lock.sets.is_empty() {
        return selected;
    }
    let locked = index.lock.sets.iter().flat_map(|set| set.platforms.iter().map(|platform| set.request(*platform)));
    let wanted =
        locked.filter(|request| !platform_is_named || selected.iter().any(|other| other.platform == request.platform));
    let narrowed = |request: Request| {
        let components = if first.components.is_empty() { request.components } else { first.components.clone() };
        Request {
            versions: request.versions,
            umd: request.umd,
            platform: request.platform,
            nvshmem_platform: request.nvshmem_platform,
            components,
            ..first.clone()
        }
    };
    let requests: Vec<_> = wanted.map(narrowed).collect();
    if requests.is_empty() { selected } else { requests }
}

/// With `--from redist` this is what rules_ml_toolchain downloads: the manifests, and every component whole.
fn whole_files(
    index: &mut PinIndex,
    request: &Request,
    read: impl Fn(&ManifestPin) -> Result<Option<Vec<u8>>>,
) -> Result<BTreeMap<Sha256, Remote>> {
    let as_incumbent = request.packaging == Packaging::Redist;
    let planner = |resolver: &Resolver| {
        if !as_incumbent || !request.components.is_empty() {
            return resolver.plan();
        }
        let all =
            resolver.table.iter().filter(|component| component.repository.is_some() && request.has(component.product));
        resolver.plan_of(
            &all.map(|component| Wanted { component: component.clone(), parts: Part::ALL.into(), required: false })
                .collect::<Vec<_>>(),
        )
    };
    let plan = index.settle(request, planner, read)?;
    let mut files: BTreeMap<_, _> =
        plan.artifacts().into_iter().map(|(artifact, _)| (artifact.sha256, artifact.remote.clone())).collect();
    let resolver = Resolver::new(request, index)?;
    let needs_manifest = |artifact: &&Artifact| as_incumbent || artifact.pinned_by == PinnedBy::Manifest;
    let manifests = plan.supplies().filter_map(|(planned, supply)| {
        resolver.manifest_behind(&planned.component, supply.artifact().filter(needs_manifest)?)
    });
    files.extend(manifests.chain(plan.unread_manifest()).map(|pin| (pin.sha256, pin.remote())));
    Ok(files)
}

fn check(plans: &[Plan], files: &[(Sha256, Remote)], store: &Store, caches: &BazelCaches) -> Result<()> {
    let unread = plans.iter().filter_map(Plan::unread_manifest);
    let mut missing: BTreeSet<_> = unread
        .map(|pin| format!("the cache lacks {}'s {} and archives that it lists", pin.product, pin.remote().filename))
        .collect();
    for (artifact, parts) in plans.iter().flat_map(Plan::artifacts) {
        let lacking = store.missing(artifact, parts);
        missing.extend(
            (!lacking.is_empty())
                .then(|| format!("the cache lacks the {} of {}", report::list(lacking), artifact.remote.filename)),
        );
    }
    for (sha256, remote) in files {
        missing.extend(
            caches
                .lacking(remote, *sha256)
                .iter()
                .map(|place| format!("Bazel lacks {} at {}", remote.filename, place.display())),
        );
    }
    if missing.is_empty() {
        let parts: Parts = plans.iter().flat_map(Plan::artifacts).flat_map(|(_, parts)| parts).copied().collect();
        return report::result(format!(
            "an offline build has all that it needs of these parts: {}",
            report::list(parts)
        ));
    }
    report::result(report::join(&missing, "\n"))?;
    Err(Error::download(format!("an offline build would lack {}", report::count(missing.len(), "file")))
        .with_hint("run the same command without --check"))
}
