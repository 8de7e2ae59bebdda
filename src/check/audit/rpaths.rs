//! Rpaths that are wrong whatever a binary links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::findings::Trouble;
use super::site::Site;
use super::wheel::Binary;
use crate::catalog::{Component, Version};
use crate::fetch::store::TREES;
use crate::machine::loader::{LoaderFacts, after_origin};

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

/// Why an rpath is wrong in any wheel, if it is. `cache` is the folder of cudapin's cache.
pub fn fault_of(rpath: &str, cache: Option<&Path>) -> Option<Trouble> {
    let path = Path::new(rpath);
    // The wheel may have been built with another cache than the one that is set now.
    let is_in_cache = cache.is_some_and(|cache| path.starts_with(cache)) || path.iter().any(|step| step == TREES);
    let fault = if is_in_cache {
        "which leads into cudapin's cache, and so works only on this machine and until the cache is pruned; \
         use only rpaths that start with $ORIGIN"
    } else if rpath.starts_with('/') {
        "a folder of the build machine; use only rpaths that start with $ORIGIN"
    } else if after_origin(rpath).is_none() {
        "which is empty or relative, and so follows the working folder; use only rpaths that start with $ORIGIN"
    } else if path.ends_with("stubs") {
        "which would load link stubs; remove it"
    } else {
        let text = "whose $LIB or $PLATFORM differs between machines, so the audit cannot tell where it leads; name the folder";
        return (!LoaderFacts::default().can_expand(rpath)).then(|| Trouble::Warning(text.into()));
    };
    Some(Trouble::Problem(fault.into()))
}
