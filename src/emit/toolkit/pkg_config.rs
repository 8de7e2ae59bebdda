//! The tree's `.pc` files, by which Meson, Autotools and makefiles find a library.

use std::path::Path;

use super::linked_file;
use crate::base::error::Result;
use crate::emit::tree::{Node, Tree};
use crate::plan::resolve::Planned;

pub const FOLDER: &str = "lib/pkgconfig";
/// The first line of a file that still works after the tree is moved.
const MOVABLE_PREFIX: &str = "prefix=${pcfiledir}/../..\n";

/// Adds `lib/pkgconfig/<component>.pc` if the tree has the component's library or its stub.
pub fn add_file(tree: &mut Tree, planned: &Planned) -> Result<()> {
    let name = &planned.component.name;
    let Some(stem) = planned.component.main_library() else { return Ok(()) };
    if linked_file(tree, stem).is_none() {
        return Ok(());
    }
    let version = planned.version.as_ref().map_or_else(|| "0".into(), ToString::to_string);
    let cccl = if tree.has_folder("include/cccl") { " -I${includedir}/cccl" } else { "" };
    let text = format!(
        "{MOVABLE_PREFIX}includedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
         Name: {name}\nDescription: NVIDIA's {name}\nVersion: {version}\nCflags: -I${{includedir}}{cccl}\n\
         Libs: -L${{libdir}} -l{}\n",
        stem.trim_start_matches("lib")
    );
    tree.add_text(&format!("{FOLDER}/{name}.pc"), text)
}

/// pkg-config pastes a file's own folder into the flags without escaping these.
fn is_misread(root: &str) -> bool {
    root.contains(['\'', '"', '\\']) || root.contains("${")
}

/// If pkg-config would misread the folder that the tree goes to, spells that folder out in each file.
pub fn adapt_to(tree: &mut Tree, root: &Path) {
    let Some(root) = root.to_str().filter(|root| is_misread(root) && !root.contains(char::is_control)) else { return };
    let escape = |c: char| " '\"\\{#".contains(c).then_some('\\').into_iter().chain([c]);
    let prefix = format!("prefix={}\n", root.chars().flat_map(escape).collect::<String>());
    for (_, node) in tree.nodes.iter_mut().filter(|(path, _)| path.starts_with(FOLDER)) {
        if let Node::Generated(bytes) = node
            && let Some(rest) = bytes.strip_prefix(MOVABLE_PREFIX.as_bytes())
        {
            *bytes = [prefix.as_bytes(), rest].concat();
        }
    }
}

/// Whether the files of the tree in `root` would give wrong flags, because it was moved or linked to that path.
pub fn is_broken_in(root: &str) -> bool {
    let is_movable = |file: std::fs::DirEntry| {
        std::fs::read(file.path()).is_ok_and(|text| text.starts_with(MOVABLE_PREFIX.as_bytes()))
    };
    is_misread(root) && std::fs::read_dir(Path::new(root).join(FOLDER)).into_iter().flatten().flatten().any(is_movable)
}
