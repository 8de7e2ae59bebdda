//! Checks an assembled tree against what the rows promise, before anything is written.

use super::Tree;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::{Component, Part, Parts, PinnedBy, glob};
use crate::fetch::archive::LICENSES;
use crate::plan::resolve::Planned;

impl Tree {
    /// Fails if the component would be useless, and warns of any other file that it lacks.
    pub(super) fn check(&self, planned: &Planned) -> Result<()> {
        let component = &planned.component;
        let mut checked = Parts::new();
        for supply in planned.supplies.iter().filter(|supply| supply.only.is_empty()) {
            // The run has already said what a quirk takes from elsewhere, or says is missing.
            let is_reported =
                |path: &String| supply.quirks.iter().any(|quirk| quirk.is_incomplete || quirk.lacks.contains(path));
            // Several files may make up a part, and the first of them answers for it.
            for part in supply.parts.iter().copied().filter(|part| checked.insert(*part)) {
                let mut missing = promised(component, part);
                missing.retain(|pattern| !self.holds(component, pattern) && !is_reported(pattern));
                if missing.is_empty() {
                    continue;
                }
                let names = report::list(missing.iter().map(|pattern| pattern.trim_end_matches(ANY_VERSION)));
                let cause = format!("the {part} of {} from {} lack {names}", component.name, supply.name());
                // An override may hold less on purpose, and the default parts then take what there is.
                let is_override = supply.artifact().is_some_and(|artifact| artifact.pinned_by == PinnedBy::Override);
                if self.is_useless(planned, part) && (planned.parts_are_named || !is_override) {
                    return Err(Error::tree(cause).with_hint(supply.if_incomplete.to_string()));
                }
                report::warn(format!("{cause}; {}", supply.if_incomplete));
            }
        }
        Ok(())
    }

    fn holds(&self, component: &Component, pattern: &str) -> bool {
        // The compiler searches both folders, so a header may be in either.
        let as_included = |path: &str| path.replacen("include/cccl/", "include/", 1);
        let pattern = glob(&[as_included(pattern)]);
        self.files_of(&component.name).any(|path| pattern.is_match(as_included(path)))
    }

    fn is_useless(&self, planned: &Planned, part: Part) -> bool {
        let component = &planned.component;
        match component.main_library() {
            Some(stem) if part == Part::Libs => self.shared_libraries(&component.name, stem).is_empty(),
            _ => {
                let is_all_there_is_to_link = part == Part::Stubs && !planned.parts().contains(&Part::Libs);
                let is_essential = is_all_there_is_to_link || component.essential_part == part;
                is_essential
                    && !self.files_of(&component.name).any(|path| !path.starts_with(LICENSES) && Part::of(path) == part)
            }
        }
    }
}

const ANY_VERSION: &str = "{,.*}";

/// Globs, each of which some file of the part must match.
fn promised(component: &Component, part: Part) -> Vec<String> {
    // A component outside the table has no list of files, and promises nothing.
    let own_files = glob(&component.files.installed);
    let targets = || component.targets.values();
    let named =
        component.bazel.executables.values().chain(component.bazel.filegroups.values()).chain(&component.bazel.exports);
    let mut paths: Vec<String> =
        named.chain([&component.files.marker]).chain(&component.files.promised).cloned().collect();
    paths.extend(targets().filter_map(|target| Some(format!("lib/stubs/{}", target.stub.as_ref()?))));
    paths.extend(targets().filter_map(|target| Some(format!("lib/{}", target.r#static.first()?))));
    paths.retain(|path| own_files.is_match(path) && Part::of(path) == part);
    let linked = targets().flat_map(|target| &target.shared).filter(|_| !own_files.is_empty());
    match part {
        Part::Libs => paths.extend(linked.map(|stem| format!("lib/{stem}.so{ANY_VERSION}"))),
        Part::Stubs => paths.extend(linked.map(|stem| format!("lib/stubs/{stem}.so"))),
        _ => {}
    }
    paths.sort();
    paths.dedup();
    paths
}
