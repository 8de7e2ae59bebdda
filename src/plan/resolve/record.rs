//! What a lock records of one selection. A locked build follows it, so a later catalog cannot change the build.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::base::hint::Setting;
use crate::catalog::{Dependencies, Part, Platform, Product, Version};
use crate::plan::selection::{Basis, Request, Selection};

/// The names of the files that hold each part.
pub type FilesByPart = BTreeMap<Part, Vec<String>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockedSet {
    /// With every version in full.
    #[serde(flatten)]
    pub selection: Selection,
    /// Set if the project file alone gave the selection. The next `lock` of that file replaces this set.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub of_project: bool,
    /// Other machines that run the compiler, in a cross build.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Platform>,
    /// Every part of each component, also those that the selection does not take, so that it serves other `--parts`.
    #[serde(default)]
    pub plan: BTreeMap<String, ComponentRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ComponentRecord {
    /// The version of its product. If someone edits the set's version, the record no longer applies.
    pub release: Option<Version>,
    pub version: Option<Version>,
    #[serde(skip_serializing_if = "Dependencies::is_empty")]
    pub deps: Dependencies,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<Platform, FilesByPart>,
    /// The files that make up for what a quirk says the others lack.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mended_by: BTreeMap<Platform, FilesByPart>,
}

impl LockedSet {
    pub fn version(&self, product: Product) -> Option<&Version> {
        self.selection.versions.get(&product)
    }

    /// What makes it one set and not another. Its platforms add up, and the GPUs choose no file.
    pub fn identity(&self) -> Selection {
        Selection { platforms: BTreeSet::new(), compute_capabilities: Vec::new(), ..self.selection.clone() }
    }

    /// Every build that the set covers, whatever this machine is.
    pub fn requests(&self, lock_settings: &[Setting]) -> Vec<Request> {
        let from_each_host = |request: Request| {
            let hosts = self.hosts.union(&self.selection.platforms);
            let basis = if self.of_project { Basis::ProjectAlone } else { Basis::Other };
            hosts.map(|host| Request { host: *host, basis, ..request.clone() }).collect::<Vec<_>>()
        };
        Request::each_of(&self.selection, lock_settings).into_iter().flat_map(from_each_host).collect()
    }

    /// Adds the platforms of a set with the same identity.
    pub fn absorb(&mut self, other: Self) {
        self.selection.platforms.extend(other.selection.platforms);
        self.of_project |= other.of_project;
        self.hosts.extend(other.hosts);
        if self.selection.compute_capabilities.is_empty() {
            self.selection.compute_capabilities = other.selection.compute_capabilities;
        }
        for (name, theirs) in other.plan {
            let ours = self.plan.entry(name).or_insert_with(|| theirs.clone());
            for (ours, theirs) in [(&mut ours.files, theirs.files), (&mut ours.mended_by, theirs.mended_by)] {
                theirs.into_iter().for_each(|(platform, files)| ours.entry(platform).or_default().extend(files));
            }
        }
    }
}

impl ComponentRecord {
    pub fn filenames(&self) -> impl Iterator<Item = &String> {
        self.files.values().chain(self.mended_by.values()).flat_map(BTreeMap::values).flatten()
    }
}
