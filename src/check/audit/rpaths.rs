//! Rpaths that are wrong whatever a binary links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::site::Site;
use super::wheel::Binary;
use crate::catalog::{Component, Version};
use crate::machine::loader::after_origin;

/// The folders below `site-packages` in which NVIDIA's wheels install libraries.
pub struct WheelFolders {
    /// For each folder of this CUDA major or a neighbouring one, the components that use it.
    users: BTreeMap<String, BTreeSet<String>>,
}

impl WheelFolders {
    pub fn new(cuda: Option<&Version>) -> Self {
        let oldest: Version = "0".parse().expect("this is a version");
        let neighbours =
            cuda.into_iter().flat_map(|cuda| [cuda.major().saturating_sub(1), cuda.major().saturating_add(1)]);
        let majors: Vec<Version> = neighbours.filter_map(|major| major.to_string().parse().ok()).collect();
        let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for row in majors.iter().map(Some).chain([cuda]).flat_map(Component::table) {
            for folder in
                [row.wheel_library_folder(), row.at_version(&oldest).wheel_library_folder()].into_iter().flatten()
            {
                users.entry(folder).or_default().insert(row.name.clone());
            }
        }
        Self { users }
    }

    /// Each of these folders that an rpath of `binary` ends in, with the components that it may be meant for.
    pub fn named_by<'a>(&'a self, binary: &'a Binary) -> impl Iterator<Item = (&'a String, &'a BTreeSet<String>)> {
        let is_named = |folder: &String| {
            binary.object.search_entries().filter_map(after_origin).any(|rpath| Path::new(rpath).ends_with(folder))
        };
        self.users.iter().filter(move |(folder, _)| is_named(folder))
    }
}

/// Says which rpath `binary` lacks to reach a folder below `site-packages`.
pub fn missing(site: &Site, binary: &Binary, folder: &str) -> String {
    format!("but no rpath reaches {folder}; add {}", site.rpath_to(binary, folder))
}

/// Why an rpath is wrong in any wheel, if it is.
pub fn fault_of(rpath: &str) -> Option<&'static str> {
    if rpath.starts_with('/') {
        Some("a folder of the build machine; use only rpaths that start with $ORIGIN")
    } else if after_origin(rpath).is_none() {
        Some("which is empty or relative, and so follows the working folder; use only rpaths that start with $ORIGIN")
    } else {
        Path::new(rpath).ends_with("stubs").then_some("which would load link stubs; remove it")
    }
}
