//! Builds a lock from selections, asking servers for what the catalog lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::Lock;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint;
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Component, Part, Pins, Platform, Product, Version};
use crate::fetch::store::Store;
use crate::plan::provider::{self, Learner, PUBLISHED, PinIndex, Query, Release, Splittable, announce};
use crate::plan::resolve::{ComponentRecord, Follow, LockedSet, Resolver, versions};
use crate::plan::selection::{Basis, Override, Request, Selection};

const PART_PIN_JOBS: usize = 4;

pub struct Locker<'a> {
    learner: Learner<'a>,
    old: &'a Lock,
    new: Lock,
    /// The locked files that may be read in part, by name.
    splittable: BTreeMap<String, Splittable>,
    /// The overrides whose digests were taken from a server.
    digested: Vec<(Override, Override)>,
}

impl<'a> Locker<'a> {
    pub fn new(old: &'a Lock, index: PinIndex, store: &'a Store) -> Self {
        Self {
            learner: Learner::new(store, index),
            old,
            new: Lock::default(),
            splittable: BTreeMap::new(),
            digested: Vec::new(),
        }
    }

    /// Plans the request with today's catalog, and records that plan.
    pub fn add(&mut self, request: &Request) -> Result<()> {
        if let Some((product, _)) = request.locals.first_key_value() {
            return Err(Error::lock(format!("{} is set, and local files cannot be locked", product.local_variable()))
                .with_hint("unset it"));
        }
        let overrides = request.overrides.iter().map(|each| self.with_digest(each)).collect::<Result<_>>()?;
        let request = &request.with(Selection { overrides, python: None, ..request.selection.clone() });
        let other_releases = request.component_releases.values().map(|release| (&Product::CUDA, release));
        for (product, typed) in request.versions.iter().chain(other_releases) {
            self.learn_release(request, *product, typed)?;
        }
        // A lock for a platform serves a build on it, as well as a cross build from here.
        for host in BTreeSet::from([request.host, request.platform]) {
            let request = &Request { host, ..request.clone() };
            self.learn_files(request)?;
            self.record(request)?;
        }
        Ok(())
    }

    /// Keeps a set of the old lock as it is. If the same selection has been added, its other platforms are planned too.
    /// The project's set gives way to a new one.
    pub fn keep(&mut self, set: &LockedSet) -> Result<()> {
        if self.new.sets.iter().any(|new| new.identity() == set.identity()) {
            return set.requests(&[]).iter().try_for_each(|request| self.add(request));
        }
        if set.of_project && self.new.sets.iter().any(|new| new.of_project) {
            return Ok(());
        }
        let mut pins = self.old.pins.clone();
        pins.merge(std::mem::take(&mut self.new.pins))?;
        self.new.pins = pins;
        self.new.sets.push(set.clone());
        Ok(())
    }

    /// With `derive_part_pins`, downloads each file whose parts or stubs have no pins yet.
    pub fn finish(mut self, derive_part_pins: bool) -> Result<Lock> {
        let store = self.learner.store;
        let unsplit: Vec<_> = self.splittable.values().filter(|file| derive_part_pins && file.lacks_pins()).collect();
        let derived = parallel::map(&unsplit, PART_PIN_JOBS, |file| Ok::<_, Error>(file.derive_pins(store)))?;
        let failures: Vec<_> = derived.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        if let Some(first) = failures.first() {
            report::warn(format!(
                "the parts or stubs of {} have no pins, so more of each will be fetched: {first}",
                report::count(failures.len(), "file")
            ));
        }
        self.splittable.values().try_for_each(|file| self.new.pins.merge(file.checked_pins(store)))?;
        derived.into_iter().flatten().try_for_each(|pins| self.new.pins.merge(pins))?;
        for name in PUBLISHED.iter().flat_map(|provider| provider.withdrawn(&self.new.pins)) {
            report::warn(format!("{name} is yanked: its publisher has withdrawn it"));
        }
        for set in &mut self.new.sets {
            set.hosts.retain(|host| !set.selection.platforms.contains(host));
        }
        self.new.sets.sort_by_cached_key(LockedSet::identity);
        Ok(self.new)
    }

    fn with_digest(&mut self, replacement: &Override) -> Result<Override> {
        if let Some((_, done)) = self.digested.iter().find(|(given, _)| given == replacement) {
            return Ok(done.clone());
        }
        let mut shareable = replacement.shareable();
        if replacement.url.as_ref().is_some_and(|url| url.query().is_some()) {
            let name = &replacement.component;
            report::warn(format!("the lock omits the query of the URL for {name}, which may be a secret"));
        }
        if shareable.sha256.is_none() {
            let (sha256, source) = self.learner.digest(&replacement.remote())?;
            announce(&replacement.filename, sha256, &source);
            let earlier = self.old.sets.iter().flat_map(|set| &set.selection.overrides);
            let same = earlier.filter(|old| (&old.url, &old.filename) == (&shareable.url, &shareable.filename));
            let pinned: Vec<_> = same.filter_map(|old| old.sha256).collect();
            if let Some(pinned) = pinned.first().filter(|_| !pinned.contains(&sha256)) {
                return Err(Pins::changed_digest(&replacement.filename, *pinned, sha256));
            }
            shareable.sha256 = Some(sha256);
        }
        self.digested.push((replacement.clone(), shareable.clone()));
        Ok(shareable)
    }

    /// Asks again for what an earlier lock took from a server, so that a changed digest shows.
    fn learn_release(&mut self, request: &Request, product: Product, typed: &Version) -> Result<()> {
        let build = match request.versions.get(&Product::CUDA) {
            _ if product == Product::CUDA => None,
            Some(cuda) if request.override_of(&product.main_component).is_none() => {
                Some((cuda.major(), request.platform_of(product)))
            }
            _ => return Ok(()),
        };
        let locked = versions::locked(&self.old.sets, product, build);
        let is_in = |index: &PinIndex| index.versions(product, build).iter().any(|full| typed.may_mean(full));
        let in_full = |index: &PinIndex| versions::of_product(index, request, product, typed, build, &locked).ok();
        let (is_new, known) = (!is_in(&self.learner.catalog), in_full(&self.learner.index));
        let question = format!("{product} {} {build:?}", known.as_ref().unwrap_or(typed));
        if (known.is_none() && !is_new) || !self.learner.is_first_to_ask(question) {
            return Ok(());
        }
        let mut failures = Vec::new();
        for provider in PUBLISHED {
            let version = &in_full(&self.learner.index).unwrap_or(typed.clone());
            match provider.learn_release(&Release { product, version, build, is_new }, &mut self.learner) {
                Err(error) if error.kind() == ErrorKind::Integrity => return Err(error),
                outcome => failures.extend(outcome.err()),
            }
        }
        if !is_in(&self.learner.index) {
            let source = hint::name("--source");
            return Err(Error::lock(format!("no source has {product} {typed}:\n{}", report::join(failures, "\n"))).with_hint(format!(
                "check the version, or run again with a {source} that has it: an index for wheels, `nvidia` or a folder for a manifest"
            )));
        }
        if is_new && known.is_some() && !failures.is_empty() {
            report::note(format!("not every source answered for {product} {typed}; its earlier pins stay"));
        }
        Ok(())
    }

    fn learn_files(&mut self, request: &Request) -> Result<()> {
        // A component's own version may be one that only a source knows, so it is left open until that has been asked.
        let usual = &request.with(Selection { component_versions: BTreeMap::new(), ..request.selection.clone() });
        // Backwards, since NVIDIA's manifest tells the versions of the wheels to look for.
        for provider in PUBLISHED.into_iter().rev() {
            let resolver = self.resolver(usual)?;
            let lockable = resolver.lockable()?;
            let mut queries = Vec::new();
            for (component, part) in
                lockable.iter().flat_map(|wanted| wanted.parts.iter().map(|part| (&wanted.component, *part)))
            {
                let Query { platform, cuda, release, version, .. } = resolver.query(component, part);
                let version = request.component_versions.get(&component.name).cloned().or(version);
                queries.push(Query {
                    request,
                    component,
                    part,
                    platform,
                    cuda,
                    release,
                    version,
                    only: &[],
                    installation: None,
                });
            }
            queries.retain(|query| request.override_of(&query.component.name).is_none());
            provider.learn_files(&queries, &mut self.learner)?;
        }
        Ok(())
    }

    fn resolver<'b>(&'b self, request: &'b Request) -> Result<Resolver<'b>> {
        Resolver::new(request, &self.learner.index, &self.old.sets, Follow::Never)
    }

    /// If no source has a release's list today, a part that it lacked when the old lock was written is still absent.
    fn keep_known_absences(&self, record: &mut ComponentRecord, name: &str, set: &LockedSet) {
        let is_same = |old: &&LockedSet| {
            old.identity() == set.identity() && old.selection.platforms.is_superset(&set.selection.platforms)
        };
        let old = self.old.sets.iter().find(is_same).and_then(|old| old.plan.get(name));
        let Some(old) = old.filter(|old| old.release == record.release) else { return };
        let is_list = |name: &String| self.old.pins.redistribs.iter().any(|pin| pin.remote().filename == *name);
        for (platform, files) in &mut record.files {
            let was_there = |part: &Part| old.files.get(platform).is_some_and(|files| files.contains_key(part));
            files.retain(|part, names| was_there(part) || !names.iter().any(is_list));
        }
        record.files.retain(|_, files| !files.is_empty());
    }

    fn record(&mut self, request: &Request) -> Result<()> {
        let resolver = Resolver::new(request, &self.learner.index, &self.old.sets, Follow::Never)?;
        // A lock also records what there is for a build on the target itself, for which no compiler may be known.
        let plan = (request.host == Platform::host()).then(|| resolver.plan()).transpose()?;
        let own = |platform: &_| *platform != request.platform;
        let mut selection = Selection { platforms: [request.platform].into(), ..resolver.settled.shareable() };
        selection.product_platforms.retain(|_, platform| own(platform));
        let of_project = request.basis == Basis::ProjectAlone;
        let mut set = LockedSet { selection, of_project, hosts: [request.host].into(), plan: BTreeMap::new() };
        let is_news = !self.new.sets.iter().any(|other| other.identity() == set.identity());
        if let Some(plan) = plan.filter(|_| is_news) {
            plan.warn();
        }
        let lockable = resolver.lockable()?;
        // The set may take no file of a product that it names, and a version is known only by its pins.
        let is_taken = |product: &&Product| lockable.iter().any(|wanted| wanted.component.product == **product);
        for product in resolver.settled.versions.keys().filter(|product| !is_taken(product)) {
            let main = resolver.component_called(&product.main_component)?;
            for recorded in pins_for(&resolver, &main, main.essential_part) {
                self.new.pins.merge(Pins { parts: Vec::new(), stubs: Vec::new(), ..recorded.pins })?;
            }
        }
        for wanted in lockable {
            let (component, mut record) = (&wanted.component, resolver.record(&wanted));
            self.keep_known_absences(&mut record, &resolver.name_in_lock(component), &set);
            let taken: BTreeSet<_> = record.filenames().cloned().collect();
            let parts = wanted.parts.iter().filter(|_| request.override_of(&component.name).is_none());
            for recorded in parts.flat_map(|part| pins_for(&resolver, component, *part)) {
                self.new.pins.merge(recorded.pins)?;
                let files = recorded.splittable.into_iter().map(|file| (file.artifact.remote.filename.clone(), file));
                self.splittable.extend(files.filter(|(name, _)| taken.contains(name)));
            }
            set.plan.insert(resolver.name_in_lock(component), record);
        }
        match self.new.sets.iter_mut().find(|other| other.identity() == set.identity()) {
            Some(other) => other.absorb(set),
            None => self.new.sets.push(set),
        }
        Ok(())
    }
}

/// The pins of every provider, so that the lock also serves a request with another `--from`.
fn pins_for(resolver: &Resolver, component: &Component, part: Part) -> Vec<provider::Recorded> {
    let query = resolver.query(component, part);
    PUBLISHED.iter().map(|provider| provider.record(&query, resolver.index)).collect()
}
