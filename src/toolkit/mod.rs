//! What `fetch` writes: one tree that is a Bazel repository, a `CUDA_PATH` and an `NCCL_HOME` at once.

use crate::archive::LICENSES;
use crate::bazel::fetched_tree::add_bazel_files;
use crate::error::Result;
use crate::manifest::{MANIFEST, Manifest};
use crate::report;
use crate::resolve::{Plan, Planned};
use crate::store::Leases;
use crate::tree::Tree;

pub fn assemble(plan: &Plan, leases: &Leases, bazel_files: bool) -> Result<(Tree, Manifest)> {
    let mut tree = Tree::assemble(plan, leases)?;
    tree.add_lib64()?;
    let mut manifest = Manifest::of(plan);
    for (planned, entry) in plan.components.iter().zip(&mut manifest.components) {
        entry.license = tree.files_of(&entry.name).find(|path| path.starts_with(LICENSES)).map(str::to_owned);
        add_pkg_config(&mut tree, planned)?;
    }
    if bazel_files {
        add_bazel_files(&mut tree, plan, &manifest)?;
    }
    tree.add_text(MANIFEST, report::json(&manifest)?)?;
    Ok((tree, manifest))
}

fn add_pkg_config(tree: &mut Tree, planned: &Planned) -> Result<()> {
    let name = &planned.component.name;
    let Some(stem) = planned.component.main_library().filter(|stem| tree.nodes.contains_key(&format!("lib/{stem}.so")))
    else {
        return Ok(());
    };
    let version = planned.version.as_ref().map_or_else(|| "0".into(), ToString::to_string);
    let cccl = if tree.has_folder("include/cccl") { " -I${includedir}/cccl" } else { "" };
    let text = format!(
        "prefix=${{pcfiledir}}/../..\nincludedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
         Name: {name}\nDescription: NVIDIA's {name}\nVersion: {version}\nCflags: -I${{includedir}}{cccl}\nLibs: -L${{libdir}} -l{}\n",
        stem.trim_start_matches("lib")
    );
    tree.add_text(&format!("lib/pkgconfig/{name}.pc"), text)
}
