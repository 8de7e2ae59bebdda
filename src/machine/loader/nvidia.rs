//! Recognises NVIDIA's shared libraries by their file names, and their functions by their prefixes.

use std::collections::BTreeSet;

use globset::GlobSet;
use serde::Deserialize;

use super::{Import, ObjectId, Process};
use crate::catalog::{Component, Product, Version, glob};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OtherLibraries {
    driver: Vec<String>,
    unmanaged: Vec<String>,
}

/// Where one of NVIDIA's libraries comes from.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Component(&'a Component),
    Driver,
    /// A product of NVIDIA's that cudapin does not fetch.
    Unmanaged,
}

pub struct NvidiaLibraries {
    components: Vec<(Component, GlobSet)>,
    others: OtherLibraries,
    driver: GlobSet,
    unmanaged: GlobSet,
}

impl NvidiaLibraries {
    pub fn new(cuda: Option<&Version>) -> Self {
        let others: OtherLibraries =
            toml::from_str(include_str!("../../../third_party/nvidia/other_libraries.toml")).expect("the table parses");
        let with_files = |component: Component| {
            let libraries: Vec<_> =
                component.files.installed.iter().filter(|pattern| pattern.starts_with("lib/")).collect();
            let files = glob(&libraries);
            (component, files)
        };
        Self {
            components: Component::table(cuda).into_iter().map(with_files).collect(),
            driver: glob(&others.driver),
            unmanaged: glob(&others.unmanaged),
            others,
        }
    }

    pub fn components(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().map(|(component, _)| component)
    }

    /// Returns `None` if `library`, a file name such as `libnccl.so.2`, is not one of NVIDIA's.
    pub fn owner(&self, library: &str) -> Option<Owner<'_>> {
        let (stem, suffix) = library.split_once(".so")?;
        let stem = original_stem(stem);
        // NVIDIA's libraries have a version after `.so`, which tells them from a user's own libcudnn_glue.so.
        let has_version = !suffix.is_empty();
        if has_version && self.unmanaged.is_match(stem) {
            return Some(Owner::Unmanaged);
        }
        let path = format!("lib/{stem}.so{suffix}");
        let holds_it = |(component, files): &&(Component, GlobSet)| {
            files.is_match(&path) && (has_version || linked_stems(component).any(|linked| linked == stem))
        };
        match self.components.iter().find(holds_it) {
            Some((component, _)) if component.user_mode_driver => Some(Owner::Driver),
            Some((component, _)) => Some(Owner::Component(component)),
            None => self.driver.is_match(stem).then_some(Owner::Driver),
        }
    }

    pub fn component_of(&self, library: &str) -> Option<&Component> {
        match self.owner(library)? {
            Owner::Component(component) => Some(component),
            Owner::Driver | Owner::Unmanaged => None,
        }
    }

    /// The component that should define a symbol. A versioned one names its library, and others go by their prefix.
    pub fn definer_of(&self, import: &Import) -> Option<&Component> {
        if let Some(version) = &import.version {
            return self.component_of(&version.library);
        }
        let name = import.name.trim_start_matches('_');
        // These functions of the driver start like those of cuTENSOR.
        if name.starts_with("cuTensorMap") {
            return None;
        }
        let starts_it = |prefix: &String| {
            name.split_at_checked(prefix.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(prefix) && rest.starts_with(|next: char| next.is_ascii_uppercase())
            })
        };
        // cublasMpCreate starts like the functions of cuBLAS too.
        let mut unmanaged = self.others.unmanaged.iter().map(|stem| stem.trim_start_matches("lib").replace('_', ""));
        if unmanaged.any(|prefix| starts_it(&prefix)) {
            return None;
        }
        let has_prefix = |component: &&Component| {
            let prefixes = component.wheel.libraries.iter().flat_map(|library| &library.prefixes);
            prefixes.chain([&component.name]).any(starts_it) && component.wheel_library_folder().is_some()
        };
        // cusparseLtInit starts like the functions of cuSPARSE too.
        self.components().filter(has_prefix).max_by_key(|component| component.name.len())
    }

    /// The loaded library of NVIDIA's that should have defined a symbol. `absent` is as in its fault.
    pub fn library_for(&self, import: &Import, absent: &[String], process: &Process) -> Option<ObjectId> {
        let component = self.definer_of(import)?;
        if let Some(version) = &import.version {
            return process.named(&version.library);
        }
        // Users' own functions often start with `cuda`, so a library that was not found may well have this one.
        let is_telling = absent.is_empty() || component.name != Product::CUDA.main_component;
        let main = format!("{}.so", component.main_library().filter(|_| is_telling)?);
        process.ids().find(|id| process.get(*id).name().starts_with(&main))
    }

    /// Patterns for the file names of all of NVIDIA's shared libraries and of no others. `*` is their only wildcard.
    pub fn file_patterns(&self) -> BTreeSet<String> {
        let of_component = |component: &Component| -> Vec<String> {
            let opened = component.targets.values().flat_map(|target| &target.dlopened);
            let described = component.wheel.libraries.iter().flat_map(|library| &library.names);
            linked_stems(component).chain(opened).chain(described).cloned().collect()
        };
        let others = self.others.driver.iter().chain(&self.others.unmanaged).cloned();
        let stems: BTreeSet<_> = self.components().flat_map(of_component).chain(others).collect();
        let is_covered = |stem: &String| {
            stems
                .iter()
                .any(|other| other != stem && other.strip_suffix('*').is_some_and(|start| stem.starts_with(start)))
        };
        // With a wildcard in the stem, only the version tells NVIDIA's library from a user's own.
        let pattern = |stem: &String| format!("{stem}.so{}", if stem.ends_with('*') { ".*" } else { "*" });
        stems.iter().filter(|stem| !is_covered(stem)).map(pattern).collect()
    }
}

/// A library's name up to `.so`, without the digest that tools add when they bundle it, as in `libnccl-1a2b3c4d.so.2`.
pub fn original_stem(library: &str) -> &str {
    let stem = library.split(".so").next().unwrap_or(library);
    let is_digest = |tag: &str| tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
    stem.rsplit_once(['-', '.']).filter(|(_, tag)| is_digest(tag)).map_or(stem, |(stem, _)| stem)
}

fn linked_stems(component: &Component) -> impl Iterator<Item = &String> {
    component.targets.values().flat_map(|target| &target.shared)
}
