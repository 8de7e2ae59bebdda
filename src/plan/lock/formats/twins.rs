//! 0.1.0 and 0.2.0 kept several sets of the same versions, one for each way in which they had been asked for.

use crate::plan::lock::{LockedSet, Takes, complete};
use crate::plan::selection::Request;

/// What those releases took from such sets. `None` if they had to ask, or if these are not such sets.
pub fn as_one(sets: &[&LockedSet], request: &Request, takes: Takes) -> Option<LockedSet> {
    let (first, mut sets) = (*sets.first()?, sets.to_vec());
    // Bazel cannot name a toolkit of the project file, so to it they are such sets too.
    let is_twin = |set: &&LockedSet| {
        set.selection.only_versions() == first.selection.only_versions()
            && (set.toolkit.is_none() || takes == Takes::FilesOnly)
    };
    if !sets.iter().all(is_twin) {
        return None;
    }
    if sets.iter().any(|set| set.selection.only_choices() != first.selection.only_choices()) {
        // The command decides only if it takes nothing else from the set.
        let names_all = |set: &LockedSet| {
            let names_components = !request.components.is_empty() || set.selection.components.is_empty();
            !request.has_no_version() && (names_components || takes == Takes::FilesOnly)
        };
        sets.retain(|set| names_all(set) && set.selection.only_choices() == complete(request, [*set]).only_choices());
    }
    if let Some(exact) = sets.iter().find(|set| set.selection.only_extent() == request.only_extent()) {
        return Some((*exact).clone());
    }
    let mut united = (*sets.first()?).clone();
    for set in &sets[1..] {
        united.selection.add_up(&set.selection);
        united.add_files_of(set);
    }
    united.selection.with.clear();
    Some(united)
}
