//! Every pin at hand: the lock's, the catalog's, and those of the manifests that have been read.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lock, Plan, Resolver};
use crate::catalog::tables::CATALOG;
use crate::catalog::{
    ArchivePin, Component, PartPins, PinnedBy, Pins, Platform, Product, RedistribPin, StubPin, Version, WheelPin,
    redist,
};
use crate::digest::Sha256;
use crate::error::Result;
use crate::request::Request;
use crate::store::Store;

#[derive(Default)]
pub struct PinIndex {
    pub lock: Lock,
    /// Whether a plan may use only what the lock holds.
    pub locked: bool,
    /// The components that any set of the lock asks for by name, in lower case.
    pub named_by_sets: BTreeSet<String>,
    from_manifests: Pins,
}

/// What NVIDIA's manifest says of one component on one platform.
pub enum Listing<'a> {
    Found(&'a ArchivePin, PinnedBy),
    Unread(&'a RedistribPin),
    Absent,
}

impl PinIndex {
    pub fn new(lock: Lock, locked: bool) -> Result<Self> {
        CATALOG.check_agrees(&lock.pins).map_err(|error| error.context("the lock contradicts the catalog"))?;
        let named_by_sets =
            lock.sets.iter().flat_map(|set| &set.components).map(|name| name.to_ascii_lowercase()).collect();
        Ok(Self { lock, locked, named_by_sets, from_manifests: Pins::default() })
    }

    /// The request's plan, with every archive named.
    pub fn plan(&mut self, request: &Request, store: &Store) -> Result<Plan> {
        self.settle(request, |resolver| resolver.plan(), |pin| store.redistrib(pin).map(Some))
    }

    /// Plans again after each pinned manifest that the plan needs, until none is unread or `read` lacks one.
    pub fn settle(
        &mut self,
        request: &Request,
        plan: impl Fn(&Resolver) -> Result<Plan>,
        read: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
    ) -> Result<Plan> {
        loop {
            let plan = plan(&Resolver::new(request, self)?)?;
            let Some(pin) = plan.unread_redistrib() else { return Ok(plan) };
            let Some(json) = read(pin)? else { return Ok(plan) };
            self.read_manifest(pin, &json)?;
        }
    }

    pub fn read_manifest(&mut self, pin: &RedistribPin, json: &[u8]) -> Result<()> {
        self.from_manifests.archives.extend(redist::parse(pin, json)?);
        Ok(())
    }

    fn rows<'a, T: 'a>(&'a self, table: impl Fn(&'a Pins) -> &'a Vec<T>) -> impl Iterator<Item = (&'a T, PinnedBy)> {
        let layers = [
            (&self.lock.pins, PinnedBy::Lock),
            (&*CATALOG, PinnedBy::Catalog),
            (&self.from_manifests, PinnedBy::Manifest),
        ];
        layers.into_iter().flat_map(move |(pins, by)| table(pins).iter().map(move |row| (row, by)))
    }

    /// A product's versions; with `build`, only those for that CUDA major and platform.
    pub fn versions(&self, product: Product, build: Option<(u32, Platform)>) -> BTreeSet<Version> {
        let manifests = self.rows(|pins| &pins.redistribs).map(|(row, _)| row).filter(|row| row.product == product);
        if product == Product::CUDA {
            let releases = self.rows(|pins| &pins.releases).map(|(row, _)| row.cuda.clone());
            return releases.chain(manifests.map(|row| row.release.clone())).collect();
        }
        let all: Vec<_> = self.builds(product).collect();
        let suits = |major: Option<u32>, platform: Platform| {
            build.is_none_or(|(wanted_major, wanted)| {
                major.is_none_or(|major| major == wanted_major)
                    && (platform == wanted || (wanted, platform) == (Platform::Tegra, Platform::Sbsa))
            })
        };
        let built =
            all.iter().filter(|(_, major, platform)| suits(*major, *platform)).map(|(version, ..)| (*version).clone());
        // An unread manifest stands for its release until more is known.
        let only_named = manifests.filter(|row| !all.iter().any(|(version, ..)| row.release.agrees_with(version)));
        built.chain(only_named.map(|row| row.release.clone())).collect()
    }

    /// The platforms of each CUDA major, for each version of cuDNN, NCCL or NVSHMEM.
    pub fn builds_by_version(&self, product: Product) -> BTreeMap<&Version, BTreeMap<u32, BTreeSet<Platform>>> {
        let mut all: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
        for (version, major, platform) in self.builds(product).filter(|_| product != Product::CUDA) {
            major.map(|major| all.entry(version).or_default().entry(major).or_default().insert(platform));
        }
        all
    }

    /// Each version of cuDNN, NCCL or NVSHMEM, with a CUDA major and a platform that it is built for.
    fn builds(&self, product: Product) -> impl Iterator<Item = (&Version, Option<u32>, Platform)> {
        let component = Component::main_of(product);
        let prefix = format!("{}-cu", component.wheel.project.unwrap_or_default());
        let wheels = self.rows(|pins| &pins.wheels).filter_map(move |(row, _)| {
            let major = row.filename.project.strip_prefix(&prefix)?.parse().ok()?;
            let platform =
                [Platform::X86_64, Platform::Sbsa].into_iter().find(|platform| row.filename.runs_on(platform.cpu()))?;
            Some((&row.filename.version, Some(major), platform))
        });
        let archives = self
            .rows(|pins| &pins.archives)
            .filter(move |(row, _)| row.product == product && component.redist.keys.contains(&row.name));
        wheels.chain(archives.filter_map(|(row, _)| {
            Some((&row.version, row.variant.as_ref().map(Version::major), row.platform.parse().ok()?))
        }))
    }

    /// The component's version in a CUDA release. The manifest wins, since `cuda-toolkit` 12.5.1 repeats 12.5.0's versions.
    pub fn toolkit_version(&self, component: &Component, cuda: &Version) -> Option<&Version> {
        let listed = self.archives_of(component, cuda).next().map(|(row, _)| &row.version);
        listed.or_else(|| {
            self.rows(|pins| &pins.releases)
                .find(|(row, _)| row.cuda == *cuda && row.component == component.name)
                .map(|(row, _)| &row.version)
        })
    }

    /// The files for one version, best first: one that the lock holds, then one that is not yanked, then the first by
    /// name. A `.post` build counts only if the version itself has no file, or only yanked ones.
    pub fn wheels(&self, project: &str, version: &Version, platform: Platform) -> Vec<(&WheelPin, PinnedBy)> {
        let suits = |row: &WheelPin| {
            let name = &row.filename;
            name.project == project
                && version.numbers() == name.version.numbers()
                && version.may_mean(&name.version)
                && name.runs_on(platform.cpu())
        };
        let is_exact = |row: &WheelPin| row.filename.version == *version;
        let mut files: Vec<_> = self.rows(|pins| &pins.wheels).filter(|(row, _)| suits(row)).collect();
        if files.iter().any(|(row, _)| is_exact(row) && !row.yanked) {
            files.retain(|(row, _)| is_exact(row));
        }
        files.sort_by_key(|(row, by)| (*by != PinnedBy::Lock, row.yanked, !is_exact(row), &row.filename.text));
        files
    }

    /// The catalog's come first, since a lock only copies them.
    pub fn part_pins(&self, wheel: &WheelPin) -> Option<&PartPins> {
        CATALOG
            .parts
            .iter()
            .chain(&self.lock.pins.parts)
            .find(|row| row.wheel_sha256 == wheel.sha256 && row.tail < row.size)
    }

    /// One for each library of the wheel, or none.
    pub fn stub_pins(&self, wheel_sha256: Sha256) -> Vec<StubPin> {
        let shipped = StubPin::all_of(&CATALOG.stubs, wheel_sha256);
        if shipped.is_empty() { StubPin::all_of(&self.lock.pins.stubs, wheel_sha256) } else { shipped }
    }

    /// `version` is that of the component's product.
    pub fn archive(&self, component: &Component, version: &Version, cuda: &Version, platform: Platform) -> Listing<'_> {
        let suits = |variant: &Version| variant.major() == cuda.major() && cuda.is_at_least(variant);
        let on = |key: &str| {
            let rows = self
                .archives_of(component, version)
                .filter(|(row, _)| row.platform == key && row.variant.as_ref().is_none_or(suits));
            rows.min_by_key(|(row, by)| (std::cmp::Reverse(&row.variant), *by != PinnedBy::Lock))
        };
        let fallback = (platform == Platform::Tegra).then_some(Platform::Sbsa.key());
        if let Some((row, by)) = [platform.key()].into_iter().chain(fallback).chain([redist::ANY_PLATFORM]).find_map(on)
        {
            return Listing::Found(row, by);
        }
        match self.manifest(component.product, version) {
            Some((pin, _)) if !component.redist.keys.is_empty() && !self.has_read(pin) => Listing::Unread(pin),
            _ => Listing::Absent,
        }
    }

    /// NVIDIA names some cuDNN manifests by three numbers, some by four, and some by both; the closest name wins.
    pub fn manifest(&self, product: Product, version: &Version) -> Option<(&RedistribPin, PinnedBy)> {
        let rows = self
            .rows(|pins| &pins.redistribs)
            .filter(|(row, _)| row.product == product && row.release.agrees_with(version));
        rows.min_by_key(|(row, _)| (!self.has_read(row), row.release != *version))
    }

    pub fn manifest_named(&self, product: Product, release: &Version) -> Option<&RedistribPin> {
        self.rows(|pins| &pins.redistribs)
            .map(|(row, _)| row)
            .find(|row| row.product == product && row.release == *release)
    }

    /// A lock holds only some of a manifest's rows, so it does not count.
    fn has_read(&self, pin: &RedistribPin) -> bool {
        self.rows(|pins| &pins.archives)
            .any(|(row, by)| by != PinnedBy::Lock && row.product == pin.product && row.release == pin.release)
    }

    /// The component's archives, for any platform, at this version of its product.
    pub fn archives_of<'a>(
        &'a self,
        component: &Component,
        version: &Version,
    ) -> impl Iterator<Item = (&'a ArchivePin, PinnedBy)> {
        self.rows(|pins| &pins.archives).filter(move |(row, _)| {
            let is_version = || {
                if row.product == Product::CUDA { row.release == *version } else { row.version.agrees_with(version) }
            };
            row.product == component.product && is_version() && component.redist.keys.contains(&row.name)
        })
    }

    pub fn names_in(&self, cuda: &Version) -> BTreeSet<&str> {
        self.rows(|pins| &pins.archives)
            .filter(|(row, _)| row.product == Product::CUDA && row.release == *cuda)
            .map(|(row, _)| row.name.as_str())
            .collect()
    }
}
