//! Leads linkers and the loader to real libraries: the tree's own, and those that a Python environment has installed.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::error::Result;
use crate::emit::tree::{Node, Tree};

/// Links to the real libraries, for the loader. A tree has it where `lib` would not do, since that also holds linker
/// scripts or lacks some of the libraries.
pub const LOADER_FOLDER: &str = "loader/lib";

#[derive(Default, Serialize)]
pub struct InstalledLibraries {
    /// The absolute paths of each component's shared libraries.
    pub files: BTreeMap<String, Vec<String>>,
    /// Set where a build may take only pinned files. It then links stubs, and the libraries serve to start the result.
    pub are_only_loaded: bool,
}

impl InstalledLibraries {
    /// Whether programs link the component's installed libraries.
    pub fn supplies(&self, component: &str) -> bool {
        !self.are_only_loaded && self.files.contains_key(component)
    }

    pub(super) fn link(&self, tree: &mut Tree) -> Result<()> {
        if self.are_only_loaded { Ok(()) } else { self.link_in("lib", tree) }
    }

    fn link_in(&self, folder: &str, tree: &mut Tree) -> Result<()> {
        for file in self.files.values().flatten() {
            let name = file.rsplit('/').next().unwrap_or(file);
            add_missing_link(tree, &format!("{folder}/{name}"), file)?;
            // Wheels lack `libX.so`, which the linker wants.
            if let Some((stem, _)) = name.split_once(".so.") {
                add_missing_link(tree, &format!("{folder}/{stem}.so"), name)?;
            }
        }
        Ok(())
    }
}

pub(super) fn add_loader_folder(tree: &mut Tree, installed: &InstalledLibraries) -> Result<()> {
    let real = tree.nodes.iter().filter(|(_, node)| !matches!(node, Node::Generated(_)));
    let names = real.filter_map(|(path, _)| path.strip_prefix("lib/"));
    let names: Vec<_> = names.filter(|name| !name.contains('/') && name.contains(".so")).map(str::to_owned).collect();
    for name in names {
        tree.add_link(&format!("{LOADER_FOLDER}/{name}"), &format!("../../lib/{name}"))?;
    }
    installed.link_in(LOADER_FOLDER, tree)
}

fn add_missing_link(tree: &mut Tree, path: &str, target: &str) -> Result<()> {
    if tree.nodes.contains_key(path) { Ok(()) } else { tree.add_link(path, target) }
}
