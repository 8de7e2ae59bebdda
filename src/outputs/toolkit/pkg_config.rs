//! The tree's `.pc` files, by which Meson, Autotools and makefiles find a library.

use super::linked_file;
use crate::error::Result;
use crate::resolve::Planned;
use crate::tree::Tree;

/// Adds `lib/pkgconfig/<component>.pc` if the tree has the component's library or its stub.
pub fn add_file(tree: &mut Tree, planned: &Planned) -> Result<()> {
    let name = &planned.component.name;
    let Some(stem) = planned.component.main_library() else { return Ok(()) };
    let Some(file) = linked_file(tree, stem) else { return Ok(()) };
    let version = planned.version.as_ref().map_or_else(|| "0".into(), ToString::to_string);
    let cccl = if tree.has_folder("include/cccl") { " -I${includedir}/cccl" } else { "" };
    // `libdir` never names the stubs, since projects copy it into their rpaths.
    let stubs = if file.starts_with("lib/stubs/") { "/stubs" } else { "" };
    let text = format!(
        "prefix=${{pcfiledir}}/../..\nincludedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
         Name: {name}\nDescription: NVIDIA's {name}\nVersion: {version}\nCflags: -I${{includedir}}{cccl}\n\
         Libs: -L${{libdir}}{stubs} -l{}\n",
        stem.trim_start_matches("lib")
    );
    tree.add_text(&format!("lib/pkgconfig/{name}.pc"), text)
}
