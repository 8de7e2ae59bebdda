//! Finds the set of the lock that a request means, and fills in from it what the request leaves open.

use std::collections::{BTreeMap, BTreeSet};

use super::{Follow, LockedSet, Planner};
use crate::base::error::{Error, Result};
use crate::base::hint::Hint;
use crate::base::report;
use crate::catalog::{Component, Part, Parts, Version};
use crate::plan::selection::{Basis, Override, Request, Selection};

/// What a request may take from its set under `--locked`. Without that flag it takes only the overrides.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherit {
    /// What decides the files, such as `--from`. This suits Bazel, whose targets decide the components.
    Files,
    /// Also the versions, components and parts.
    Everything,
}

impl LockedSet {
    /// Whether each version that was typed may mean this set's.
    fn has_versions_of(&self, typed: &Selection) -> bool {
        fn may_mean<K: Ord>(typed: &BTreeMap<K, Version>, full: &BTreeMap<K, Version>) -> bool {
            typed.iter().all(|(key, typed)| full.get(key).is_some_and(|full| typed.may_mean(full)))
        }
        let own = &self.selection;
        may_mean(&typed.versions, &own.versions)
            && may_mean(&typed.component_releases, &own.component_releases)
            && may_mean(&typed.component_versions, &own.component_versions)
    }

    /// Whether `cudapin lock` would write this very set for the selection.
    pub(super) fn is_for(&self, typed: &Selection) -> bool {
        let own = self.identity();
        let count =
            |each: &Selection| each.versions.len() + each.component_releases.len() + each.component_versions.len();
        let in_full = || Selection {
            versions: own.versions.clone(),
            component_releases: own.component_releases.clone(),
            component_versions: own.component_versions.clone(),
            platforms: BTreeSet::new(),
            compute_capabilities: Vec::new(),
            ..typed.shareable()
        };
        self.has_versions_of(typed) && count(typed) == count(&own) && in_full() == own
    }

    fn has_components_of(&self, typed: &Selection) -> bool {
        let is_planned = |name: &String| self.plan.contains_key(name);
        if typed.components.is_empty() {
            self.selection.components.is_empty()
        } else {
            typed.components.iter().all(is_planned)
        }
    }
}

impl Planner {
    pub fn complete(&self, request: &Request, inherit: Inherit) -> Result<Request> {
        let request = &self.with_locked_digests(request);
        let is_strict = self.follow == Follow::Strictly;
        let takes_versions = request.has_no_version();
        let takes_shape =
            is_strict && inherit == Inherit::Everything && (takes_versions || request.components.is_empty());
        let sets = self.sets_meant_by(request, takes_shape);
        if sets.is_empty() || (takes_versions && !takes_shape) || sets.iter().any(|set| set.is_for(request)) {
            return Ok(request.clone());
        }
        let has_unnamed = sets.iter().any(|set| set.selection.components.is_empty());
        let completed_by = |set: &&LockedSet| {
            let own = &set.selection;
            let mut inherited = Selection { overrides: own.overrides.clone(), ..Selection::default() };
            if is_strict {
                inherited.component_releases = own.component_releases.clone();
                inherited.component_versions = own.component_versions.clone();
                inherited.product_platforms = own.product_platforms.clone();
                inherited.from = own.from.clone();
            }
            if takes_shape {
                (inherited.gcc, inherited.glibc, inherited.no_deps) = (own.gcc, own.glibc.clone(), own.no_deps);
                inherited.parts = own.parts.clone().filter(|_| has_unnamed);
            }
            inherited.versions = if takes_versions { own.versions.clone() } else { BTreeMap::new() };
            Selection { no_deps: request.no_deps || inherited.no_deps, ..request.selection.clone().or(inherited) }
        };
        let outcomes: BTreeSet<_> = sets.iter().map(completed_by).collect();
        let mut selection = match outcomes.first() {
            Some(only) if outcomes.len() == 1 => only.clone(),
            // One of the sets adds nothing, so the request means what it says.
            _ if !takes_shape && outcomes.contains(&request.selection) => return Ok(request.clone()),
            _ => return Err(ambiguous(&sets, request)),
        };
        if takes_shape {
            take_shape(&mut selection, &sets, takes_versions);
        }
        Ok(request.with(selection))
    }

    /// An override that is given with no digest has the one that `lock` took for it.
    fn with_locked_digests(&self, request: &Request) -> Request {
        let mut selection = request.selection.clone();
        for given in selection.overrides.iter_mut().filter(|given| given.sha256.is_none()) {
            let is_same = |locked: &&Override| Override { sha256: None, ..(*locked).clone() } == given.shareable();
            let sets = self.sets.iter().filter(|set| set.has_versions_of(request));
            given.sha256 = sets.flat_map(|set| &set.selection.overrides).find(is_same).and_then(|locked| locked.sha256);
        }
        request.with(selection)
    }

    /// The sets that fit best. A request with no version keeps some even if none fits, so that its error can name them.
    fn sets_meant_by(&self, request: &Request, takes_shape: bool) -> Vec<&LockedSet> {
        let mut sets: Vec<_> = self.sets.iter().filter(|set| set.has_versions_of(request)).collect();
        // What has been deleted from the project file must not come back from its earlier set.
        sets.retain(|set| !set.of_project || request.basis == Basis::Other || set.is_for(request));
        let typed = request.shareable();
        let is_for_platform = |set: &LockedSet| set.selection.platforms.contains(&request.platform);
        let has_components =
            |set: &LockedSet| (takes_shape && typed.components.is_empty()) || set.has_components_of(&typed);
        if !request.has_no_version() {
            sets.retain(|set| is_for_platform(set) && has_components(set));
        }
        let preferences: [&dyn Fn(&LockedSet) -> bool; 9] = [
            &is_for_platform,
            &has_components,
            &|set| set.selection.versions.len() == typed.versions.len(),
            &|set| typed.overrides.iter().all(|replacement| set.selection.overrides.contains(replacement)),
            &|set| typed.from.is_some() && set.selection.from == typed.from,
            &|set| typed.gcc.is_some() && set.selection.gcc == typed.gcc,
            &|set| typed.no_deps && set.selection.no_deps,
            &|set| !typed.components.is_empty() && set.selection.components == typed.components,
            &|set| typed.parts.is_some() && set.selection.parts == typed.parts && set.selection.components.is_empty(),
        ];
        for prefer in preferences {
            if sets.iter().any(|set| prefer(set)) {
                sets.retain(|set| prefer(set));
            }
        }
        sets
    }
}

/// Takes the components and parts of sets that differ in nothing else, all together.
fn take_shape(selection: &mut Selection, sets: &[&LockedSet], takes_capabilities: bool) {
    let all = || sets.iter().map(|set| &set.selection);
    if takes_capabilities && selection.compute_capabilities.is_empty() {
        selection.compute_capabilities = all().map(|own| own.compute_capabilities.clone()).max().unwrap_or_default();
    }
    // A set that names no component covers all of them.
    if selection.components.is_empty() && all().all(|own| !own.components.is_empty()) {
        let has_version = |name: &&String| Component::find(name, None).is_none_or(|row| selection.has(row.product));
        selection.components = all().flat_map(|own| &own.components).filter(has_version).cloned().collect();
    }
    let given = selection.parts.clone();
    if all().all(|own| own.parts == sets[0].selection.parts) {
        selection.parts = given.clone().or(sets[0].selection.parts.clone());
    }
    for name in &selection.components {
        let naming = all().filter(|own| own.components.contains(name));
        let each: Vec<_> =
            naming.map(|own| own.component_parts.get(name).or(given.as_ref()).or(own.parts.as_ref())).collect();
        if each.iter().any(|parts| *parts != selection.parts.as_ref()) {
            let union = each.iter().flat_map(|parts| parts.cloned().unwrap_or_else(|| Parts::from(Part::DEFAULT)));
            selection.component_parts.entry(name.clone()).or_insert_with(|| union.collect());
        }
    }
}

fn ambiguous(sets: &[&LockedSet], request: &Request) -> Error {
    let flags = |set: &&LockedSet| {
        let mut own = set.identity();
        if !request.components.is_empty() {
            own.components.clear();
        }
        Hint::Settings(own.settings()).to_string()
    };
    let cause = match request.has_no_version() {
        true => format!("no version is set, and the lock holds {} version sets", sets.len()),
        false => {
            format!("the lock holds {} sets with these versions, which differ in their files or parts", sets.len())
        }
    };
    let choices: BTreeSet<_> = sets.iter().map(flags).collect();
    Error::request(cause).with_hint(format!("run again with {}", report::join(choices, " or ")))
}
