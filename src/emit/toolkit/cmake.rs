//! The tree's CMake package, which `find_package(cudapin)` loads.

use std::collections::BTreeSet;

use super::linked_file;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{SharedLibrary, Target, glob};
use crate::emit::manifest::Manifest;
use crate::emit::tree::Tree;
use crate::plan::resolve::{Plan, Planned};

const PATH: &str = "share/cmake/cudapin/cudapinConfig.cmake";
/// The part that is the same in every tree.
const FUNCTIONS: &str = include_str!("config.cmake");

pub fn add_package(tree: &mut Tree, plan: &Plan, manifest: &Manifest) -> Result<()> {
    let folders: BTreeSet<_> = manifest.components.iter().filter_map(|entry| entry.rpath.as_deref()).collect();
    let mut lines = vec![format!("set_property(GLOBAL PROPERTY CUDAPIN_WHEEL_LIBRARY_FOLDERS {})", arguments(folders))];
    for planned in &plan.components {
        let component = &planned.component;
        for (name, target) in component.targets.iter().filter(|(_, target)| !target.optional) {
            let files = files_to_link(tree, &component.name, target);
            let Some((main, others)) = files.split_first() else { continue };
            // The further files of a target get targets of their own, which it links.
            let other_names: Vec<_> = (1..files.len()).map(|number| format!("{name}_{number}")).collect();
            for (name, file) in other_names.iter().zip(others) {
                lines.push(format!("_cudapin_add_library({})", arguments([name, file])));
            }
            let is_present =
                |sibling: &&String| !files_to_link(tree, &component.name, &component.targets[*sibling]).is_empty();
            let linked = other_names.iter().chain(target.siblings.iter().filter(is_present));
            let words = [name.clone(), main.clone()].into_iter().chain(linked.map(|name| format!("CUDA::{name}")));
            lines.push(format!("_cudapin_add_library({})", arguments(words)));
            for file in unreached_libraries(plan, planned, target).iter().filter_map(|stem| linked_file(tree, stem)) {
                lines.push(format!("_cudapin_load_with({})", arguments([name, &file])));
            }
        }
    }
    tree.add_text(PATH, format!("{FUNCTIONS}{}\n", lines.join("\n")))
}

/// The libraries of other wheels that the target's need or open, and that their own search paths do not lead to.
fn unreached_libraries(plan: &Plan, planned: &Planned, target: &Target) -> BTreeSet<String> {
    let (own, mut unreached) = (&planned.component, BTreeSet::new());
    let Some((version, own_folder)) = planned.version.as_ref().zip(own.wheel_library_folder()) else {
        return unreached;
    };
    let folder_of = |stem: &String| {
        let mut components = plan.components.iter().map(|other| &other.component);
        components
            .find(|other| other.targets.values().any(|target| target.shared.contains(stem)))?
            .wheel_library_folder()
    };
    let mut pending = target.shared.clone();
    while let Some(name) = pending.pop() {
        let library = SharedLibrary::describe(&own.wheel.libraries, &name, version);
        let is_unreached =
            |stem: &&String| folder_of(stem).is_some_and(|folder| !library.reaches(&own_folder, &folder));
        unreached.extend(library.needs.iter().chain(&library.may_open).filter(is_unreached).cloned());
        pending.extend(library.opens);
    }
    unreached
}

/// The target's shared libraries or their stubs. Static libraries count only for a target that has no shared ones.
fn files_to_link(tree: &Tree, owner: &str, target: &Target) -> Vec<String> {
    let stems = target
        .shared
        .iter()
        .map(String::as_str)
        .chain(target.stub.as_deref().and_then(|stub| stub.strip_suffix(".so")));
    let mut files: Vec<_> = stems.filter_map(|stem| linked_file(tree, stem)).collect();
    if target.shared.is_empty() {
        let archives = glob(&target.r#static.iter().map(|name| format!("lib/{name}")).collect::<Vec<_>>());
        files.extend(tree.files_of(owner).filter(|path| archives.is_match(path)).map(str::to_owned));
    }
    files
}

/// Quoted, since a file's name may come from a user's archive.
fn arguments(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$"));
    report::join(words.into_iter().map(|word| quote(word.as_ref())), " ")
}
