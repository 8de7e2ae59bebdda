//! Follows a binary's rpaths as the loader will once the wheel is installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::contents::Binary;
use crate::catalog::{Component, Version};
use crate::tree::join_lexically;

/// The folders below `site-packages` in which NVIDIA's wheels install libraries.
pub struct WheelFolders {
    /// For each folder of this CUDA major or a neighbouring one, the components that use it.
    users: BTreeMap<String, BTreeSet<String>>,
    /// For each component, its folder in this CUDA major.
    current: BTreeMap<String, String>,
}

impl WheelFolders {
    pub fn new(cuda: Option<&Version>) -> Self {
        let folders = |cuda: Option<&Version>| {
            Component::table(cuda).into_iter().filter_map(|row| Some((row.name.clone(), row.wheel_library_folder()?)))
        };
        let neighbours =
            cuda.into_iter().flat_map(|cuda| [cuda.major().saturating_sub(1), cuda.major().saturating_add(1)]);
        let majors: Vec<Version> = neighbours.filter_map(|major| major.to_string().parse().ok()).collect();
        let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (component, folder) in majors.iter().map(Some).chain([cuda]).flat_map(folders) {
            users.entry(folder).or_default().insert(component);
        }
        Self { users, current: folders(cuda).collect() }
    }

    /// Each of these folders that an rpath of `binary` ends in, with the components that it may be meant for.
    pub fn named_by<'a>(&'a self, binary: &'a Binary) -> impl Iterator<Item = (&'a String, &'a BTreeSet<String>)> {
        let rpaths = &binary.dynamic.search_path;
        self.users.iter().filter(|(folder, _)| rpaths.iter().any(|rpath| Path::new(rpath).ends_with(folder)))
    }

    /// The folders of this CUDA major that an rpath to `named` should reach.
    pub fn right_for<'a>(&'a self, named: &'a String) -> BTreeSet<&'a String> {
        if self.current.values().any(|folder| folder == named) {
            return [named].into();
        }
        self.users[named].iter().filter_map(|component| self.current.get(component)).collect()
    }
}

/// Whether an rpath of `binary` leads to `wanted`, a folder below `site-packages`.
pub fn reaches(binary: &Binary, wanted: &str) -> bool {
    let rpaths = binary.dynamic.search_path.iter();
    let relative =
        rpaths.filter_map(|rpath| rpath.strip_prefix("$ORIGIN/").or_else(|| rpath.strip_prefix("${ORIGIN}/")));
    relative.filter_map(|rest| join_lexically(installed_folder(binary), rest)).any(|folder| folder == wanted)
}

/// Says which rpath `binary` lacks to reach `wanted`.
pub fn missing(binary: &Binary, wanted: &str) -> String {
    let up = "../".repeat(installed_folder(binary).components().count());
    let present: BTreeSet<_> = binary.dynamic.search_path.iter().collect();
    let present = if present.is_empty() { "none".into() } else { crate::report::join(present, ":") };
    format!("no rpath reaches {wanted}; add $ORIGIN/{up}{wanted} (it has: {present})")
}

/// The rpaths that are wrong in any wheel, each with the reason.
pub fn unportable(binary: &Binary) -> impl Iterator<Item = String> {
    binary.dynamic.search_path.iter().filter_map(|rpath| {
        if rpath.starts_with('/') {
            Some(format!("the rpath {rpath}, a folder of the build machine; use only rpaths that start with $ORIGIN"))
        } else {
            let is_stubs = Path::new(rpath).ends_with("stubs");
            is_stubs.then(|| format!("the rpath {rpath}, which would load link stubs; remove it"))
        }
    })
}

/// The binary's folder below `site-packages`. pip moves `<name>.data/platlib` and `purelib` to the top.
fn installed_folder(binary: &Binary) -> &Path {
    let in_data = binary.path.split_once(".data/").map(|(_, rest)| rest);
    let moved = in_data.and_then(|rest| rest.strip_prefix("platlib/").or_else(|| rest.strip_prefix("purelib/")));
    Path::new(moved.unwrap_or(&binary.path)).parent().unwrap_or(Path::new(""))
}
