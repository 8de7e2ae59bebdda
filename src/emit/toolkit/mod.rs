//! What `fetch` writes: one tree that is a Bazel repository, a `CUDA_PATH` and an `NCCL_HOME` at once.

mod cmake;
mod libraries;
pub mod pkg_config;
mod stand_ins;

use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Part, Product};
use crate::emit::bazel::fetched_tree::add_bazel_files;
use crate::emit::manifest::{MANIFEST, Manifest};
use crate::emit::tree::Tree;
use crate::fetch::archive::LICENSES;
use crate::fetch::store::Leases;
use crate::plan::resolve::Plan;

pub use libraries::{InstalledLibraries, LOADER_FOLDER};
pub use stand_ins::{STUBS_BY_SONAME, SYSTEM_STUBS};

pub fn assemble(plan: &Plan, leases: &Leases, bazel_files: bool) -> Result<(Tree, Manifest)> {
    assemble_over(&InstalledLibraries::default(), plan, leases, bazel_files)
}

/// A tree that also leads to libraries outside it.
pub fn assemble_over(
    installed: &InstalledLibraries,
    plan: &Plan,
    leases: &Leases,
    bazel_files: bool,
) -> Result<(Tree, Manifest)> {
    let mut tree = Tree::assemble(plan, leases)?;
    installed.link(&mut tree)?;
    tree.add_lib64()?;
    let has_scripts = stand_ins::add(&mut tree, plan)?;
    if has_scripts || installed.are_only_loaded {
        libraries::add_loader_folder(&mut tree, installed)?;
    }
    let mut manifest = Manifest::of(plan);
    for entry in &mut manifest.components {
        entry.license = tree.files_of(&entry.name).find(|path| path.starts_with(LICENSES)).map(str::to_owned);
        entry.corrections = tree.corrections_of(&entry.name);
        entry.parts.extend(installed.supplies(&entry.name).then_some(Part::Libs));
    }
    plan.components.iter().try_for_each(|planned| pkg_config::add_file(&mut tree, planned))?;
    add_target_folder(&mut tree, plan)?;
    cmake::add_package(&mut tree, plan, &manifest)?;
    tree.add_text("requirements.txt", manifest.requirements_txt())?;
    if bazel_files {
        add_bazel_files(&mut tree, plan, &manifest)?;
    }
    tree.add_text(MANIFEST, report::json(&manifest)?)?;
    Ok((tree, manifest))
}

/// NVIDIA's installer keeps headers and libraries in `targets/<cpu>-linux`, and Meson looks nowhere else.
fn add_target_folder(tree: &mut Tree, plan: &Plan) -> Result<()> {
    if !plan.components.iter().any(|planned| planned.component.product == Product::CUDA) {
        return Ok(());
    }
    let cpu = plan.platform.key().trim_start_matches("linux-");
    // One link for each folder: a single link to the tree's top would be a loop, which stops Bazel's globs and `cp -L`.
    // conda's nvcc looks for its tools here too.
    for folder in ["bin", "include", "lib", "nvvm"] {
        if tree.has_folder(folder) {
            tree.add_link(&format!("targets/{cpu}-linux/{folder}"), &format!("../../{folder}"))?;
        }
    }
    Ok(())
}

/// The file that a linker should read for a library such as `libnccl`: the library itself, or what stands in for it.
fn linked_file(tree: &Tree, stem: &str) -> Option<String> {
    ["lib", SYSTEM_STUBS]
        .map(|folder| format!("{folder}/{stem}.so"))
        .into_iter()
        .find(|path| tree.nodes.contains_key(path))
}
