//! Recognises NVIDIA's shared libraries by their file names.

use globset::GlobSet;
use serde::Deserialize;

use crate::catalog::{Component, Version, glob};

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

pub struct Libraries {
    components: Vec<(Component, GlobSet)>,
    driver: GlobSet,
    unmanaged: GlobSet,
}

impl Libraries {
    pub fn new(cuda: Option<&Version>) -> Self {
        let others: OtherLibraries =
            toml::from_str(include_str!("../../third_party/nvidia/other_libraries.toml")).expect("the table parses");
        let with_files = |component: Component| {
            let files = glob(&component.files.installed);
            (component, files)
        };
        Self {
            components: Component::table(cuda).into_iter().map(with_files).collect(),
            driver: glob(&others.driver),
            unmanaged: glob(&others.unmanaged),
        }
    }

    pub fn components(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().map(|(component, _)| component)
    }

    /// Returns `None` if `library`, a file name such as `libnccl.so.2`, is not one of NVIDIA's.
    pub fn owner(&self, library: &str) -> Option<Owner<'_>> {
        let (stem, suffix) = library.split_once(".so")?;
        // auditwheel renames the libraries that it bundles, as in libnccl-1a2b3c4d.so.2.
        let is_digest = |tag: &str| tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
        let stem = stem.rsplit_once('-').filter(|(_, tag)| is_digest(tag)).map_or(stem, |(stem, _)| stem);
        // NVIDIA's libraries have a version after `.so`, which tells them from a user's own libcudnn_glue.so.
        let has_version = !suffix.is_empty();
        if has_version && self.unmanaged.is_match(stem) {
            return Some(Owner::Unmanaged);
        }
        let holds_it = |(component, files): &&(Component, GlobSet)| {
            files.is_match(format!("lib/{stem}.so{suffix}")) && (has_version || component.main_library() == Some(stem))
        };
        match self.components.iter().find(holds_it) {
            Some((component, _)) if component.user_mode_driver => Some(Owner::Driver),
            Some((component, _)) => Some(Owner::Component(component)),
            None => self.driver.is_match(stem).then_some(Owner::Driver),
        }
    }
}
