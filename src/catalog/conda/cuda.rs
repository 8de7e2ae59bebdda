//! Which packages hold which parts of a CUDA component, from `third_party/conda/cuda.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::package::{Package, subdir_of};
use super::pin::{PackageFile, PackagePin};
use crate::catalog::{Component, Layout, Part, Platform, Version};

static TABLE: LazyLock<BTreeMap<String, Vec<Holding>>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../third_party/conda/cuda.toml")).expect("the table parses"));

/// What one package holds of a component.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holding {
    name: String,
    #[serde(default)]
    parts: Vec<Part>,
    /// The first version of the component for which this holds.
    since: Option<Version>,
    /// The first version for which it no longer holds.
    before: Option<Version>,
    /// Globs for the only files that those parts need of it.
    #[serde(default)]
    only: Vec<String>,
}

impl Holding {
    pub fn name(&self, platform: Platform) -> String {
        self.name.replace("{target}", subdir_of(platform))
    }

    pub fn applies_to(&self, version: &Version) -> bool {
        self.since.as_ref().is_none_or(|since| version.is_at_least(since))
            && self.before.as_ref().is_none_or(|before| !version.is_at_least(before))
    }

    fn package(&self, version: &Version, platform: Platform) -> Package {
        Package {
            name: self.name(platform),
            // A wheel that was packed again has a suffix such as `.post1`.
            version: crate::base::report::join(version.numbers(), ".").parse().expect("numbers are a version"),
            subdir: subdir_of(platform),
            only: self.only.clone(),
            layout: Layout::default(),
            quirk: None,
        }
    }
}

pub fn has(component: &str) -> bool {
    TABLE.contains_key(component)
}

pub fn holdings() -> impl Iterator<Item = &'static Holding> {
    TABLE.values().flatten()
}

/// The packages that together hold this part. There are none if conda-forge does not have it.
pub fn packages(component: &str, version: &Version, platform: Platform, part: Part) -> Vec<Package> {
    let rows = TABLE.get(component).into_iter().flatten();
    rows.filter(|row| row.applies_to(version) && row.parts.contains(&part))
        .map(|row| row.package(version, platform))
        .collect()
}

/// A package that a lock records and that the rows have since dropped. All of CUDA's are laid out alike.
pub fn no_longer_listed(component: &Component, pin: &PackagePin) -> Option<Package> {
    let PackageFile { name, version, .. } = pin.filename.clone();
    let package = Package { name, version, subdir: "noarch", only: Vec::new(), layout: Layout::default(), quirk: None };
    has(&component.name).then_some(package)
}
