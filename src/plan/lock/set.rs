//! One set of a lock: a selection, and the files that were chosen for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::base::digest::Sha256;
use crate::base::hint::{Hint, Setting};
use crate::catalog::{Dependencies, Part, Platform, Product, Version};
use crate::plan::provider::{FOR_PYTHON, PinIndex};
use crate::plan::selection::{Override, Request, Selection};

/// The names of the files that hold each part.
pub type FilesByPart = BTreeMap<Part, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LockedSet {
    /// Its name. A set that has none is identified by its versions.
    pub toolkit: Option<String>,
    /// With every version in full.
    #[serde(flatten)]
    pub selection: Selection,
    /// Set if it matches a Python environment, to the products and components whose versions came from there.
    pub from_python: Option<BTreeSet<String>>,
    /// Components that flags added to a toolkit of the project file. A command takes them only if it names them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub also: BTreeSet<String>,
    /// How 0.2.0 marked the toolkit `default`. Such a set does not say which versions came from Python.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub of_project: bool,
    /// Other machines that run the compiler, in a cross build.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Platform>,
    /// Every part of each component and toolchain, so that the set serves any `--parts`.
    #[serde(default)]
    pub plan: BTreeMap<String, LockedComponent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LockedComponent {
    /// The version of its product. If someone edits the set's version, these files no longer apply.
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
    /// Whether each version that was typed may mean this set's.
    pub fn has_versions_of(&self, typed: &Selection) -> bool {
        let own = self.selection.only_versions();
        complete(&typed.only_versions(), [self]).or(own.clone()) == own
    }

    /// Whether those are all of its versions.
    pub fn has_only_versions_of(&self, typed: &Selection) -> bool {
        complete(&typed.only_versions(), [self]) == self.selection.only_versions()
    }

    /// The value of `--from` that gives its providers to a command which matches no Python environment.
    pub fn providers(&self) -> Option<Vec<String>> {
        let for_python = || FOR_PYTHON.iter().map(|provider| provider.name().to_owned()).collect();
        self.selection.from.clone().or_else(|| self.from_python.is_some().then(for_python))
    }

    /// The settings that choose it.
    pub fn settings(&self) -> Vec<Setting> {
        match &self.toolkit {
            Some(name) => vec![Setting::new("--toolkit", name)],
            None => self.selection.shareable().settings(),
        }
    }

    /// What a message calls it.
    pub fn title(&self) -> String {
        match &self.toolkit {
            Some(name) => format!("the toolkit {name}"),
            None => format!("the set {}", Hint::Settings(self.selection.only_versions().settings()).for_shell()),
        }
    }

    /// Adds the files of another set with the same versions and providers. Its own files stay.
    pub fn add_files_of(&mut self, other: &Self) {
        for (name, theirs) in &other.plan {
            let ours = self.plan.entry(name.clone()).or_insert_with(|| theirs.clone());
            for (ours, theirs) in [(&mut ours.files, &theirs.files), (&mut ours.mended_by, &theirs.mended_by)] {
                for (platform, files) in theirs {
                    let own = ours.entry(*platform).or_default();
                    *own = files.clone().into_iter().chain(std::mem::take(own)).collect();
                }
            }
        }
    }
}

impl LockedComponent {
    pub fn filenames(&self) -> impl Iterator<Item = &String> {
        self.files.values().chain(self.mended_by.values()).flat_map(BTreeMap::values).flatten()
    }
}

/// A toolchain's key in a set. Files are listed by target, and a cross compiler differs from the target's own.
pub(super) fn key_of_toolchain(name: &str, request: &Request) -> String {
    if request.host.cpu() == request.platform.cpu() { name.into() } else { format!("{name}-cross") }
}

/// The selection with what only these sets can tell: the full form of a short version, and an override's digest.
pub fn complete<'a>(typed: &Selection, sets: impl IntoIterator<Item = &'a LockedSet>) -> Selection {
    fn fill<K: Ord>(
        typed: &mut BTreeMap<K, Version>,
        full: Vec<&BTreeMap<K, Version>>,
        is_full: impl Fn(&K, &Version) -> bool,
    ) {
        for (key, typed) in typed {
            let all = full.iter().filter_map(|versions| versions.get(key));
            let meant: BTreeSet<_> = all.filter(|full| typed.may_mean(full)).collect();
            // 0.8.1 may be short for 0.8.1.post1, unless it exists itself.
            let is_meant =
                |full: &&&Version| full.numbers() != typed.numbers() || **full == typed || !is_full(key, typed);
            if let Some(only) = meant.first().filter(|_| meant.len() == 1).filter(is_meant) {
                *typed = (*only).clone();
            }
        }
    }
    let major = |selection: &Selection| selection.versions.get(&Product::CUDA).map(Version::major);
    let mut own: Vec<_> = sets.into_iter().map(|set| &set.selection).collect();
    own.retain(|own| major(typed).is_none() || major(own) == major(typed));
    let mut selection = typed.clone();
    let is_known =
        |product: &Product, version: &Version| PinIndex::default().versions(*product, None).contains(version);
    fill(&mut selection.versions, own.iter().map(|own| &own.versions).collect(), is_known);
    fill(&mut selection.component_releases, own.iter().map(|own| &own.component_releases).collect(), |_, _| false);
    fill(&mut selection.component_versions, own.iter().map(|own| &own.component_versions).collect(), |_, _| false);
    for given in selection.overrides.iter_mut().filter(|given| given.sha256.is_none() && !given.has_query()) {
        let is_same = |locked: &&Override| Override { sha256: None, ..locked.shareable() } == given.shareable();
        let locked = own.iter().flat_map(|own| &own.overrides).find(is_same).and_then(|locked| locked.sha256);
        // A lock holds no path, so only its content can tell a local file from another of the same name.
        let local = || Sha256::of_file(&given.local_path()?).ok();
        given.sha256 = locked.filter(|locked| local().is_none_or(|local| local == *locked));
    }
    selection
}
