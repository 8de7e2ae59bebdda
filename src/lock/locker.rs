//! Builds a lock from version sets, asking servers for what the catalog lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::learn::{Learner, announce};
use super::record::{Recorded, everything};
use super::split::WheelToSplit;
use crate::catalog::{Component, Pins, Product, ReleasePin, Version};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;
use crate::request::{Override, Request};
use crate::requirement::TOOLKIT_PROJECT;
use crate::resolve::{Listing, Lock, PinIndex, Resolver, VersionSet, Wanted, versions};
use crate::store::Store;
use crate::sys::parallel;

const PART_PIN_JOBS: usize = 4;

pub struct Locker<'a> {
    store: &'a Store,
    /// The pins of the catalog, of the old lock, and those learnt from servers.
    index: PinIndex,
    /// The catalog alone, to tell which releases are new.
    catalog: PinIndex,
    new: Lock,
    /// The locked wheels that may be read in part, by name.
    wheels: BTreeMap<String, WheelToSplit>,
    /// The files that every release of cudapin locks for these sets. An older lock may lack any others.
    indispensable: BTreeSet<Sha256>,
    asked: BTreeSet<String>,
}

impl<'a> Locker<'a> {
    pub fn new(old: Lock, store: &'a Store) -> Result<Self> {
        Ok(Self {
            store,
            index: PinIndex::new(old, false)?,
            catalog: PinIndex::default(),
            new: Lock::default(),
            wheels: BTreeMap::new(),
            indispensable: BTreeSet::new(),
            asked: BTreeSet::new(),
        })
    }

    /// A later override of a component replaces an earlier one.
    pub fn add_override(&mut self, replacement: &Override) -> Result<()> {
        let mut shareable = replacement.shareable();
        if replacement.url.as_ref().is_some_and(|url| url.query().is_some()) {
            report::warn(format!(
                "the lock omits the query of the URL for {}, which may be a secret",
                replacement.component
            ));
        }
        if shareable.sha256.is_none() {
            let (sha256, source) = Learner(self.store).digest(&replacement.remote())?;
            announce(&replacement.filename, sha256, &source);
            let earlier = self
                .index
                .lock
                .overrides
                .iter()
                .find(|old| (&old.url, &old.filename) == (&shareable.url, &shareable.filename));
            if let Some(pinned) = earlier.and_then(|old| old.sha256).filter(|pinned| *pinned != sha256) {
                return Err(Pins::changed_digest(&replacement.filename, pinned, sha256));
            }
            shareable.sha256 = Some(sha256);
        }
        self.new.overrides.retain(|other| other.component != shareable.component);
        self.new.overrides.push(shareable);
        self.new.overrides.sort_by(|one, other| one.component.cmp(&other.component));
        Ok(())
    }

    /// Call this after the overrides have been added, since they change which files a set needs.
    pub fn add_all(&mut self, requests: &[Request]) -> Result<()> {
        let named = requests.iter().flat_map(|request| &request.components);
        self.index.named_by_sets = named.map(|name| name.to_ascii_lowercase()).collect();
        requests.iter().try_for_each(|request| self.add(request))
    }

    fn add(&mut self, request: &Request) -> Result<()> {
        if let Some((product, _)) = request.locals.first_key_value() {
            return Err(Error::lock(format!("{} is set, and local files cannot be locked", product.local_variable()))
                .with_hint("unset it"));
        }
        self.index.lock.overrides = self.new.overrides.clone();
        let request = &Request { parts: None, overrides: Vec::new(), ..request.clone() };
        for (product, typed) in request.versions.iter().chain(request.umd.iter().map(|umd| (&Product::CUDA, umd))) {
            self.learn_release(request, *product, typed)?;
        }
        self.read_manifests(request)?;
        // A lock for a platform serves a build on it, as well as a cross build from here.
        for host in BTreeSet::from([request.host, request.platform]) {
            let request = &Request { host, ..request.clone() };
            self.learn_toolkit_wheels(request)?;
            self.record(request)?;
        }
        Ok(())
    }

    /// The new lock, less the pins that `old` can do without, so that upgrading cudapin fails no check.
    pub fn finish_for_check(mut self, old: &Lock) -> Result<Lock> {
        self.add_checked_pins()?;
        let known: BTreeSet<_> = old.pins.digests().map(|(_, sha256)| sha256).chain(self.indispensable).collect();
        let pins = &mut self.new.pins;
        let count = pins.digests().count();
        pins.wheels.retain(|row| known.contains(&row.sha256));
        pins.archives.retain(|row| known.contains(&row.sha256));
        if pins.digests().count() < count {
            report::note("the lock works as it is, and `cudapin lock` would add the pins of some corrections to it");
        }
        Ok(self.new)
    }

    fn add_checked_pins(&mut self) -> Result<()> {
        self.wheels.values().try_for_each(|wheel| self.new.pins.merge(wheel.checked_pins(self.store)))
    }

    /// With `derive_part_pins`, downloads each wheel whose parts or stubs have no pins yet.
    pub fn finish(mut self, derive_part_pins: bool) -> Result<Lock> {
        let unsplit: Vec<_> = self.wheels.values().filter(|wheel| derive_part_pins && wheel.lacks_pins()).collect();
        let derived = parallel::map(&unsplit, PART_PIN_JOBS, |wheel| Ok::<_, Error>(wheel.derive_pins(self.store)))?;
        let failures: Vec<_> = derived.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        if let Some(first) = failures.first() {
            report::warn(format!(
                "the parts or stubs of {} have no pins, so more of each will be fetched: {first}",
                report::count(failures.len(), "wheel")
            ));
        }
        self.add_checked_pins()?;
        derived.into_iter().flatten().try_for_each(|pins| self.new.pins.merge(pins))?;
        for wheel in self.new.pins.wheels.iter().filter(|wheel| wheel.yanked) {
            report::warn(format!("{} is yanked: its publisher has withdrawn it", wheel.filename.text));
        }
        Ok(self.new)
    }

    /// Asks again for what an earlier lock took from a server, so that a changed digest shows.
    fn learn_release(&mut self, request: &Request, product: Product, typed: &Version) -> Result<()> {
        let platform = request.platform_of(product);
        let build = match request.versions.get(&Product::CUDA) {
            _ if product == Product::CUDA => None,
            Some(cuda) => Some((cuda.major(), platform)),
            None => return Ok(()),
        };
        let component = Component::main_of(product);
        let is_in = |index: &PinIndex| index.versions(product, build).iter().any(|full| typed.may_mean(full));
        let is_overridden = build.is_some() && self.new.overrides.iter().any(|other| other.component == component.name);
        let is_new = !is_in(&self.catalog);
        let chosen = versions::choose(&self.index, request, product, typed, build, |set| set.version(product));
        let version = chosen.as_ref().unwrap_or(typed).clone();
        if is_overridden || (chosen.is_err() && !is_new) || !self.asked.insert(format!("{product} {version} {build:?}"))
        {
            return Ok(());
        }
        let learner = Learner(self.store);
        let mut failures = Vec::new();
        let project = build.map_or(Some(TOOLKIT_PROJECT.to_owned()), |(major, _)| component.wheel_project(major));
        if let Some(project) = project.filter(|_| is_new) {
            match learner.wheels(&project, Some(&version), platform) {
                Ok((toolkits, _)) if product == Product::CUDA => {
                    let releases: Vec<Vec<ReleasePin>> =
                        toolkits.iter().map(|toolkit| learner.release(toolkit)).collect::<Result<_>>()?;
                    self.index.lock.pins.merge(Pins { releases: releases.concat(), ..Pins::default() })?;
                }
                Ok((wheels, source)) => self.accept(Pins { wheels, ..Pins::default() }, &source)?,
                Err(error) => failures.push(error),
            }
        }
        let release = versions::choose(&self.index, request, product, typed, build, |set| set.version(product))
            .unwrap_or(version)
            .release();
        if !component.redist.keys.is_empty() && self.catalog.manifest(product, &release).is_none() {
            match learner.manifest(product, &release) {
                Ok((pins, source)) => self.accept(pins, &source)?,
                Err(_) if !is_new && self.index.manifest(product, &release).is_none() => report::note(format!(
                    "no source has NVIDIA's manifest of {product} {release}, so the lock pins no archive of it"
                )),
                Err(error) => failures.push(error),
            }
        } else if is_new && let Some((pin, _)) = self.catalog.manifest(product, &release) {
            match self.store.redistrib(pin) {
                Ok(json) => self.index.read_manifest(pin, &json)?,
                Err(error) => failures.push(error),
            }
        }
        if !is_in(&self.index) {
            let hint = "check the version, or run again with a --source that has it: an index for wheels, `nvidia` or a folder for a manifest";
            return Err(Error::lock(format!("no source has {product} {typed}:\n{}", report::join(failures, "\n")))
                .with_hint(hint));
        }
        if is_new && chosen.is_ok() && !failures.is_empty() {
            report::note(format!("not every source answered for {product} {typed}; its earlier pins stay"));
        }
        Ok(())
    }

    fn accept(&mut self, pins: Pins, source: &str) -> Result<()> {
        let wheels = pins.wheels.iter().map(|row| (row.filename.text.clone(), row.sha256));
        let manifests = pins.redistribs.iter().map(|row| (row.remote().filename, row.sha256));
        let old = &self.index.lock.pins;
        let is_old = |sha256| {
            old.wheels.iter().any(|row| row.sha256 == sha256) || old.redistribs.iter().any(|row| row.sha256 == sha256)
        };
        let fresh: Vec<_> = wheels.chain(manifests).filter(|(_, sha256)| !is_old(*sha256)).collect();
        crate::catalog::tables::CATALOG.check_agrees(&pins)?;
        self.index.lock.pins.merge(pins)?;
        fresh.iter().for_each(|(file, sha256)| announce(file, *sha256, source));
        Ok(())
    }

    /// A pinned manifest that no source has stays pinned, and is read when one of its archives is needed.
    fn read_manifests(&mut self, request: &Request) -> Result<()> {
        let resolver = Resolver::new(request, &self.index)?;
        let unread = |wanted: &Wanted| {
            if let Listing::Unread(pin) = resolver.listing(&wanted.component, request.platform) {
                Some(pin.clone())
            } else {
                None
            }
        };
        let pins: BTreeSet<_> = everything(&resolver)?.iter().filter_map(unread).collect();
        for pin in pins.iter().filter(|pin| self.asked.insert(pin.sha256.to_string())) {
            match self.store.redistrib(pin) {
                Ok(json) => self.index.read_manifest(pin, &json)?,
                Err(_) => report::note(format!(
                    "no source has {}'s {}, so the lock pins that file but does not list its archives",
                    pin.product,
                    pin.remote().filename
                )),
            }
        }
        Ok(())
    }

    fn learn_toolkit_wheels(&mut self, request: &Request) -> Result<()> {
        let resolver = Resolver::new(request, &self.index)?;
        let Some(cuda) = resolver.cuda() else { return Ok(()) };
        // Of the components that were added later, the catalog has the wheels of only some releases.
        let is_new_release = !self.catalog.versions(Product::CUDA, None).contains(cuda);
        let may_be_unknown =
            |component: &Component| is_new_release || (component.added_later && !request.components.is_empty());
        let mut questions = BTreeSet::new();
        for Wanted { component, parts, .. } in everything(&resolver)?
            .iter()
            .filter(|wanted| wanted.component.product == Product::CUDA && may_be_unknown(&wanted.component))
        {
            let Some((project, version)) = component.wheel_project(cuda.major()).zip(resolver.version_of(component))
            else {
                continue;
            };
            let platforms = parts.iter().map(|part| resolver.platform_for(component, *part));
            questions.extend(
                platforms
                    .filter(|platform| self.catalog.wheels(&project, version, *platform).is_empty())
                    .map(|platform| (project.clone(), version.clone(), platform)),
            );
        }
        let mut failures = Vec::new();
        for (project, version, platform) in questions {
            if self.asked.insert(format!("{project} {version} {platform}")) {
                match Learner(self.store).wheels(&project, Some(&version), platform) {
                    Ok((wheels, source)) => self.accept(Pins { wheels, ..Pins::default() }, &source)?,
                    Err(error) if self.index.wheels(&project, &version, platform).is_empty() => failures.push(error),
                    Err(_) => {}
                }
            }
        }
        if !failures.is_empty() {
            report::warn(format!(
                "these components have no wheel in the lock, and will come from their archives:\n{}",
                report::join(failures, "\n")
            ));
        }
        Ok(())
    }

    /// Copies every pin that any part or `--from` could use.
    fn record(&mut self, request: &Request) -> Result<()> {
        let resolver = Resolver::new(request, &self.index)?;
        let plan = resolver.plan()?;
        if request.host == request.platform {
            plan.warn();
        }
        for wanted in everything(&resolver)?.iter().filter(|wanted| resolver.override_of(&wanted.component).is_none()) {
            let Recorded { pins, indispensable, wheels } = Recorded::of(wanted, &resolver);
            self.new.pins.merge(pins)?;
            self.indispensable.extend(indispensable);
            self.wheels.extend(wheels.into_iter().map(|wheel| (wheel.artifact.remote.filename.clone(), wheel)));
        }
        let set = VersionSet {
            cuda: resolver.versions[&Product::CUDA].clone(),
            others: resolver.versions.clone().into_iter().filter(|(product, _)| *product != Product::CUDA).collect(),
            cuda_umd: resolver.umd.clone(),
            nvshmem_platform: request.nvshmem_platform.filter(|platform| *platform != request.platform),
            platforms: [request.platform].into(),
            hosts: [request.host].into(),
            components: request
                .components
                .iter()
                .map(|name| Ok(resolver.component_called(name)?.name))
                .collect::<Result<_>>()?,
        };
        add_set(&mut self.new.sets, set);
        Ok(())
    }
}

fn add_set(sets: &mut Vec<VersionSet>, mut set: VersionSet) {
    let contents = |set: &VersionSet| VersionSet { platforms: BTreeSet::new(), hosts: BTreeSet::new(), ..set.clone() };
    if let Some(position) = sets.iter().position(|other| contents(other) == contents(&set)) {
        let other = sets.remove(position);
        set.platforms.extend(other.platforms);
        set.hosts.extend(other.hosts);
    }
    set.hosts.retain(|host| !set.platforms.contains(host));
    sets.push(set);
    sets.sort();
}
