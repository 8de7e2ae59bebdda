//! Every pin at hand: the lock's, the catalog's, and those of NVIDIA's release lists that have been read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::{Build, redist, wheels};
use crate::base::error::Result;
use crate::catalog::conda::table::PACKAGES;
use crate::catalog::tables::CATALOG;
use crate::catalog::{self, Component, PinnedBy, Pins, Platform, Product, RedistribPin, Version};

pub struct PinIndex {
    pub lock: Pins,
    pub catalog: &'static Pins,
    from_redistribs: Pins,
}

impl Default for PinIndex {
    fn default() -> Self {
        Self::over(&CATALOG, Pins::default())
    }
}

impl PinIndex {
    pub fn new(lock: Pins) -> Result<Self> {
        // Only a lock that has packages makes a run wait for their table.
        let packages = if lock.packages.is_empty() { Vec::new() } else { PACKAGES.clone() };
        for catalog in [&*CATALOG, &Pins { packages, ..Pins::default() }] {
            catalog.check_agrees(&lock).map_err(|error| error.context("the lock contradicts the catalog"))?;
        }
        Ok(Self::over(&CATALOG, lock))
    }

    pub fn over(catalog: &'static Pins, lock: Pins) -> Self {
        Self { lock, catalog, from_redistribs: Pins::default() }
    }

    /// These pins with no catalog behind them.
    pub fn of_only(pins: Pins) -> Self {
        static NONE: LazyLock<Pins> = LazyLock::new(Pins::default);
        Self::over(&NONE, pins)
    }

    pub fn read_redistrib(&mut self, pin: &RedistribPin, json: &[u8]) -> Result<()> {
        self.from_redistribs.archives.extend(catalog::redist::parse(pin, json)?);
        Ok(())
    }

    /// The rows of one table, the lock's first.
    pub(super) fn rows<'a, T: 'a>(
        &'a self,
        table: impl Fn(&'a Pins) -> &'a Vec<T>,
    ) -> impl Iterator<Item = (&'a T, PinnedBy)> {
        let layers = [
            (&self.lock, PinnedBy::Lock),
            (self.catalog, PinnedBy::Catalog),
            (&self.from_redistribs, PinnedBy::Manifest),
        ];
        layers.into_iter().flat_map(move |(pins, by)| table(pins).iter().map(move |row| (row, by)))
    }

    /// A product's versions; with `build`, only those for that CUDA major and platform.
    pub fn versions(&self, product: Product, build: Option<(u32, Platform)>) -> BTreeSet<Version> {
        let all = self.builds(product);
        let suits = |found: &&Build| {
            build.is_none_or(|(major, wanted)| {
                found.cuda_major.is_none_or(|found| found == major)
                    && (found.platform == wanted || (wanted, found.platform) == (Platform::Tegra, Platform::Sbsa))
            })
        };
        // A release whose files are not known yet stands for itself.
        let of_wheels = self.rows(|pins| &pins.releases).filter(|_| product == Product::CUDA).map(|(row, _)| &row.cuda);
        let releases = of_wheels.chain(redist::releases(product, self));
        let only_named = releases.filter(|release| !all.iter().any(|found| release.agrees_with(found.version)));
        let versions: BTreeSet<_> = all.iter().filter(suits).map(|found| found.version).chain(only_named).collect();
        versions.into_iter().cloned().collect()
    }

    /// The platforms of each CUDA major, for each version of a product other than CUDA.
    pub fn builds_by_version(&self, product: Product) -> BTreeMap<&Version, BTreeMap<u32, BTreeSet<Platform>>> {
        let mut all: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
        for build in self.builds(product) {
            if let Some(major) = build.cuda_major {
                all.entry(build.version).or_default().entry(major).or_default().insert(build.platform);
            }
        }
        all
    }

    fn builds(&self, product: Product) -> Vec<Build<'_>> {
        if product == Product::CUDA {
            return Vec::new();
        }
        wheels::builds(product, self).into_iter().chain(redist::builds(product, self)).collect()
    }

    /// The component's version in a CUDA release. NVIDIA's release list wins, since `cuda-toolkit` 12.5.1 repeats 12.5.0's.
    pub fn toolkit_version(&self, component: &Component, cuda: &Version) -> Option<&Version> {
        let listed = redist::archives_of(self, component, cuda).next().map(|(row, _)| &row.version);
        listed.or_else(|| {
            self.rows(|pins| &pins.releases)
                .find(|(row, _)| row.component == component.name && row.cuda == *cuda)
                .map(|(row, _)| &row.version)
        })
    }
}
