//! Builds a lock from selections, asking servers for what the catalog lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::set::{LockedComponent, key_of_toolchain};
use super::{Lock, LockedSet};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{hint, parallel, report};
use crate::catalog::{Component, Part, Pins, Platform, Product, Version};
use crate::fetch::store::Store;
use crate::machine::discover::PythonEnvironment;
use crate::plan::provider::{
    self, Conda, Learner, NeededPins, Offer, PinIndex, Provider, Query, Redist, Release, Splittable, Wheels, announce,
    conda, redist, wheels,
};
use crate::plan::resolve::{Resolver, Wanted, versions};
use crate::plan::selection::{Override, Request, Selection};

const PART_PIN_JOBS: usize = 4;

pub struct Locker<'a> {
    learner: Learner<'a>,
    old: &'a Lock,
    sets: Vec<LockedSet>,
    /// The pins of the sets that were planned, with many repeated.
    pins: Pins,
    keeps_old_sets: bool,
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
            sets: Vec::new(),
            pins: Pins::default(),
            keeps_old_sets: false,
            splittable: BTreeMap::new(),
            digested: Vec::new(),
        }
    }

    /// Plans a set with today's catalog. `draft` has its selection and no plan, and `asking` words the hints.
    pub fn add(&mut self, draft: &LockedSet, asking: &Request) -> Result<()> {
        let mut selection = draft.selection.clone();
        selection.overrides = selection.overrides.iter().map(|each| self.with_digest(each)).collect::<Result<_>>()?;
        for name in &draft.also {
            // It may have none of the parts that the toolkit takes, and is locked with all of its own anyway.
            let essential = Component::find(name, None).map(|row| (name.clone(), [row.essential_part].into()));
            selection.component_parts.extend(essential);
            selection.with.insert(name.clone());
        }
        selection.python = draft.from_python.as_ref().map(|_| Default::default());
        let mut set = LockedSet { plan: BTreeMap::new(), ..draft.clone() };
        // No lock pins installed files, but torch still limits the compiler.
        let without_files = |environment: &Arc<PythonEnvironment>| PythonEnvironment {
            libraries: BTreeMap::new(),
            ..(**environment).clone()
        };
        let environment = asking.environment.as_ref().map(without_files).map(Arc::new);
        let mut warnings = BTreeSet::new();
        for platform in &draft.selection.platforms {
            let request = Request {
                selection: selection.clone(),
                platform: *platform,
                environment: environment.clone(),
                ..asking.clone()
            };
            let other_releases = request.component_releases.values().map(|release| (&Product::CUDA, release));
            for (product, typed) in request.versions.iter().chain(other_releases) {
                self.learn_release(&request, *product, typed)?;
            }
            // A lock for a platform serves a build on it, as well as a cross build from each of the others.
            for host in draft.hosts.union(&draft.selection.platforms) {
                let request = &Request { host: *host, ..request.clone() };
                self.learn_files(request)?;
                warnings.extend(self.record(request, &mut set)?);
            }
        }
        warnings.iter().for_each(report::warn);
        let Selection { with, component_parts, platforms, product_platforms, .. } = &mut set.selection;
        (*with, *component_parts) = (draft.selection.with.clone(), draft.selection.component_parts.clone());
        product_platforms.retain(|_, own| !platforms.iter().eq([&*own]));
        set.hosts.retain(|host| !platforms.contains(host));
        self.sets.push(set);
        Ok(())
    }

    /// Keeps a set of the old lock as it is.
    pub fn keep(&mut self, set: LockedSet) {
        self.keeps_old_sets = true;
        self.sets.push(set);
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
        let (mut checked, mut fresh) = (Pins::default(), Pins::default());
        self.splittable.values().for_each(|file| checked.append(file.checked_pins(store)));
        derived.into_iter().flatten().for_each(|pins| fresh.append(pins));
        let mut pins = if self.keeps_old_sets { self.old.pins.clone() } else { Pins::default() };
        [self.pins, checked, fresh].into_iter().try_for_each(|newer| pins.merge(newer))?;
        let taken: BTreeSet<_> =
            self.sets.iter().flat_map(|set| set.plan.values()).flat_map(LockedComponent::filenames).collect();
        for wheel in pins.wheels.iter().filter(|wheel| wheel.yanked && taken.contains(&wheel.filename.text)) {
            report::warn(format!("{} is yanked: its publisher has withdrawn it", wheel.filename.text));
        }
        self.sets.sort_by_cached_key(|set| (set.toolkit.is_none(), set.toolkit.clone(), set.selection.clone()));
        // An upgrade may have made two sets alike.
        self.sets.dedup();
        Ok(Lock { sets: self.sets, pins, is_converted: false })
    }

    fn with_digest(&mut self, replacement: &Override) -> Result<Override> {
        if let Some((_, done)) = self.digested.iter().find(|(given, _)| given == replacement) {
            return Ok(done.clone());
        }
        let mut shareable = replacement.shareable();
        let urls = replacement.url.as_ref().zip(shareable.url.as_ref());
        if let Some((_, plain)) = urls.filter(|(url, plain)| url.query().is_some() || url.path() != plain.path()) {
            let name = &replacement.component;
            report::warn(format!("the lock omits what may be a secret from the URL for {name}, and holds {plain}"));
        }
        if shareable.sha256.is_none() {
            let (sha256, source) = self.learner.digest(&replacement.remote())?;
            if replacement.has_query() {
                return Err(Error::lock(format!(
                    "the URL for {} has a query, so only a digest can tell its file",
                    replacement.component
                ))
                .with_hint(format!("add #sha256={sha256} to it, which is the digest that it has now")));
            }
            announce(&replacement.filename, sha256, &source);
            let earlier = self.old.sets.iter().flat_map(|set| &set.selection.overrides);
            // A local file is the user's own to change.
            let same = earlier.filter(|old| old.url.is_some() && old.url == shareable.url);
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
        let is_in = |index: &PinIndex| index.versions(product, build).iter().any(|full| typed.may_mean(full));
        let in_full = |index: &PinIndex| versions::of_product(index, request, product, typed, build).ok();
        let (is_new, known) = (!is_in(&self.learner.catalog), in_full(&self.learner.index));
        let question = format!("{product} {} {build:?}", known.as_ref().unwrap_or(typed));
        if (known.is_none() && !is_new) || !self.learner.is_first_to_ask(question) {
            return Ok(());
        }
        let mut failures = Vec::new();
        for learn in [wheels::learn_release, redist::learn_release] {
            let version = &in_full(&self.learner.index).unwrap_or(typed.clone());
            match learn(&Release { product, version, build, is_new }, &mut self.learner) {
                Err(error) if error.kind() == ErrorKind::Integrity => return Err(error),
                outcome => failures.extend(outcome.err()),
            }
        }
        if !is_in(&self.learner.index) {
            let source = hint::name("--source");
            return Err(Error::lock(format!("no source has {product} {typed}:\n{}", report::join(failures, "\n"))).with_hint(format!(
                "check the version, or run again with a {source} that has it: an index for wheels, `nvidia` or a folder for a release list"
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
        // NVIDIA's release list tells the versions of the other files to look for.
        for provider in [&Redist as &dyn Provider, &Wheels, &Conda] {
            let resolver = Resolver::new(usual, &self.learner.index, &())?;
            let lockable = resolver.with_every_part()?;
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
        // Hardly anyone has a cross compiler for a third machine, so no source is asked for one.
        if [request.platform, Platform::host()].contains(&request.host) && !request.toolchains().is_empty() {
            let resolver = Resolver::new(usual, &self.learner.index, &())?;
            let packages =
                resolver.toolchain_packages(&resolver.toolchains).into_iter().flat_map(|(_, packages)| packages);
            conda::learn_packages(packages.collect(), &mut self.learner)?;
        }
        Ok(())
    }

    /// Adds the files of one build to the set, and returns that build's warnings.
    fn record(&mut self, request: &Request, set: &mut LockedSet) -> Result<Vec<String>> {
        let resolver = Resolver::new(request, &self.learner.index, &())?;
        // Only this machine's build must be possible. For a build on the target itself, no compiler may be known.
        let plan = (request.host == Platform::host()).then(|| resolver.plan()).transpose()?;
        let mut found = LockedSet::default();
        let lockable = resolver.with_every_part()?;
        // The set may take no file of a product that it names, and a version is known only by its pins.
        let is_taken = |product: &&Product| lockable.iter().any(|wanted| wanted.component.product == **product);
        for product in resolver.settled.versions.keys().filter(|product| !is_taken(product)) {
            let main = resolver.component_called(&product.main_component)?;
            for needed in pins_for(&resolver.query(&main, main.essential_part), resolver.index) {
                self.pins.append(Pins { parts: Vec::new(), stubs: Vec::new(), ..needed.pins });
            }
        }
        for wanted in lockable {
            let (mut locked, all_needed) = files_of(&resolver, &wanted);
            self.keep_known_absences(&mut locked, &wanted.component.name, &resolver);
            for NeededPins { pins, splittable } in all_needed {
                self.pins.append(pins);
                let files = splittable.into_iter().map(|file| (file.artifact.remote.filename.clone(), file));
                self.splittable.extend(files.filter(|(name, _)| locked.filenames().any(|taken| taken == name)));
            }
            found.plan.insert(wanted.component.name, locked);
        }
        for (name, packages) in resolver.toolchain_packages(&resolver.toolchains) {
            self.pins.append(conda::pins_of(&packages, resolver.index));
            let names = resolver.toolchain_files(name, packages).map(|offers| offers.iter().map(Offer::name).collect());
            let files = names.into_iter().map(|names| (request.platform, [(Part::Tools, names)].into())).collect();
            let version = resolver.toolchains.get(name).cloned();
            found
                .plan
                .insert(key_of_toolchain(name, request), LockedComponent { version, files, ..Default::default() });
        }
        set.add_files_of(&found);
        set.selection = resolver.settled.shareable();
        Ok(plan.map(|plan| plan.warnings).unwrap_or_default())
    }

    /// If no source has a release's list today, a part that it lacked when the old lock was written is still absent.
    fn keep_known_absences(&self, locked: &mut LockedComponent, name: &str, resolver: &Resolver) {
        let is_list = |name: &String| self.old.pins.redistribs.iter().any(|pin| pin.remote().filename == *name);
        let is_same = |old: &&LockedSet| {
            old.selection.versions == resolver.settled.versions
                && old.selection.listed_providers() == resolver.request.listed_providers()
                && old.selection.platforms.contains(&resolver.request.platform)
        };
        let old = self.old.sets.iter().filter(is_same).find_map(|old| old.plan.get(name));
        let Some(old) = old.filter(|old| old.release == locked.release) else { return };
        for (platform, files) in &mut locked.files {
            let was_there = |part: &Part| old.files.get(platform).is_some_and(|files| files.contains_key(part));
            files.retain(|part, names| was_there(part) || !names.iter().any(is_list));
        }
        locked.files.retain(|_, files| !files.is_empty());
    }
}

/// The files of each part that has any, and their pins.
fn files_of(resolver: &Resolver, wanted: &Wanted) -> (LockedComponent, Vec<NeededPins>) {
    let (component, mut needed) = (&wanted.component, Vec::new());
    let mut locked = LockedComponent {
        release: resolver.release_of(component).cloned(),
        version: resolver.version_of(component).cloned(),
        deps: component.deps.clone(),
        ..LockedComponent::default()
    };
    for part in wanted.parts.iter().filter(|_| resolver.request.override_of(&component.name).is_none()) {
        let query = resolver.query(component, *part);
        needed.extend(pins_for(&query, resolver.index));
        let Ok(choice) = resolver.choose(&query) else { continue };
        for mending in &choice.mending {
            needed.extend(pins_for(&Query { only: &mending.only, ..query.clone() }, resolver.index));
        }
        for (table, offers) in [(&mut locked.files, choice.offers), (&mut locked.mended_by, choice.mending)] {
            if !offers.is_empty() {
                table.entry(query.platform).or_default().insert(*part, offers.iter().map(Offer::name).collect());
            }
        }
    }
    (locked, needed)
}

/// The pins of every provider, so that a release which only the lock knows can be had with another `--from` too.
fn pins_for(query: &Query, index: &PinIndex) -> Vec<NeededPins> {
    provider::ALL.iter().map(|provider| provider.pins(query, index)).collect()
}
