//! The public targets of a component's repository, which are the same for every CUDA release.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::catalog::{Component, Part, Product};

/// Stands for a part in the name of a repository that holds the compiler and all that it finds relative to itself.
pub const ROOT: &str = "root";
/// Stands for a part in the name of a repository that holds libraries for another library to load.
pub const LOADED: &str = "loaded";

/// A row of `COMPONENTS` in `bazel/private/tables.bzl`. Most fields are those of [`Component`].
#[derive(Serialize)]
pub struct Labels {
    repository: String,
    product: Product,
    /// What ends the name of each repository that holds its files.
    parts: Vec<String>,
    pub libraries: Vec<String>,
    /// The files that users name by path, each with its part.
    pub files: BTreeMap<String, Part>,
    executables: BTreeMap<String, String>,
    filegroups: BTreeMap<String, String>,
    exports: Vec<String>,
    header_groups: Vec<String>,
    borrows: Vec<String>,
    host_tools: bool,
    is_compiler: bool,
    on_demand: bool,
    user_mode_driver: bool,
}

impl Labels {
    /// By component. The newest release decides the names, and the parts are those of any release.
    pub fn all() -> BTreeMap<String, Self> {
        let eras = Component::in_every_era();
        let of = |component: Component| {
            let rows = eras.iter().filter(|row| row.name == component.name);
            let has = |part: &Part| rows.clone().any(|row| row.parts.contains(part));
            let mut parts: Vec<_> = Part::ALL.into_iter().filter(has).map(|part| part.to_string()).collect();
            parts.extend(component.bazel.toolkit_root.then(|| ROOT.to_owned()));
            parts.extend(eras.iter().any(|row| row.deps.loads.contains(&component.name)).then(|| LOADED.to_owned()));
            let labels = Self {
                repository: component.bazel.repository.clone()?,
                product: component.product,
                parts,
                libraries: component.targets.keys().cloned().collect(),
                files: named_files(&component).iter().map(|path| (path.clone(), component.part_of(path))).collect(),
                executables: component.bazel.executables,
                filegroups: component.bazel.filegroups,
                exports: component.bazel.exports,
                header_groups: component.bazel.header_groups,
                borrows: component.bazel.borrows,
                host_tools: component.host_tools,
                is_compiler: component.bazel.toolkit_root,
                on_demand: component.on_demand,
                user_mode_driver: component.user_mode_driver,
            };
            Some((component.name, labels))
        };
        Component::table(None).into_iter().filter_map(of).collect()
    }

    pub fn has_part(&self, part: &str) -> bool {
        self.parts.iter().any(|other| other == part)
    }
}

/// The files that have a label. Among them are the archives that come with the compiler.
pub fn named_files(component: &Component) -> BTreeSet<String> {
    let archives = component.targets.values().flat_map(|target| &target.r#static).map(|name| format!("lib/{name}"));
    let named =
        component.bazel.executables.values().chain(component.bazel.filegroups.values()).chain(&component.bazel.exports);
    named.cloned().chain(archives.filter(|path| component.part_of(path) == Part::Tools)).collect()
}
