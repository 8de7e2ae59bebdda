//! `@cudapin_gcc_plan`: which pinned host compilers one variant has. `bazel/private/gcc` makes a toolchain of them.

use std::path::Path;

use serde_json::json;

use super::part_repository::{PartPlan, RepositoryKind};
use super::plan_repository::Variant;
use super::protocol::Answer;
use super::starlark::{BuildFile, GENERATED, literal};
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::Component;
use crate::catalog::conda::PackageFile;
use crate::catalog::conda::toolchain::{CLANG, GCC, holds_sanitizers, triple};
use crate::emit::tree::{LinkMode, Tree};
use crate::plan::resolve::{Plan, Planned, Resolver, Supply};

/// Downloads nothing. A compiler that is not pinned for these CPUs fails only the targets that use it.
pub fn write(resolver: &Resolver, variant: &Variant, out: &Path) -> Result<Answer> {
    let (mut tree, mut build, gcc) = (Tree::default(), BuildFile::default(), Component::of_toolchain(GCC));
    match resolver.plan_toolchains(&resolver.toolchains) {
        Ok(all) => {
            for (name, is_for_sanitizers) in [("gcc_tools", false), ("sanitizers", true)] {
                let toolchains = share_of(&all, is_for_sanitizers);
                if !toolchains.is_empty() {
                    // Another CUDA release with the same compilers must leave the file as it is.
                    let plan = Plan { toolchains, versions: Default::default(), ..resolver.plan_of(&[])? };
                    let plan = PartPlan::new(&gcc, RepositoryKind::Gcc, plan);
                    tree.add_text(&format!("plans/{name}.json"), report::json(&plan)?)?;
                }
            }
            let actual = format!("@cudapin_gcc_tools{}//:toolchain", variant.suffix);
            build.add("alias", "toolchain", json!({"actual": actual}));
        }
        Err(error) => {
            build.load(&variant.label("facade:missing.bzl"), "unavailable_library");
            build.add("unavailable_library", "toolchain", json!({"reason": error.in_full()}));
        }
    }
    tree.add_text("BUILD.bazel", build.text())?;
    tree.write(out, LinkMode::Copy)?;
    Ok(Answer::watching(&resolver.local_inputs))
}

/// The toolchains with only the sanitizers' packages, or with only the others.
fn share_of(toolchains: &[Planned], is_for_sanitizers: bool) -> Vec<Planned> {
    let package = |supply: &Supply| PackageFile::try_from(supply.artifact()?.remote.filename.clone()).ok();
    let mut share = toolchains.to_vec();
    for planned in &mut share {
        planned
            .supplies
            .retain(|supply| package(supply).is_some_and(|file| holds_sanitizers(&file.name)) == is_for_sanitizers);
    }
    share.retain(|planned| !planned.supplies.is_empty());
    share
}

/// `gcc.bzl` holds the arguments of `pinned_toolchain` in `bazel/private/gcc/toolchain.bzl`.
pub(super) fn add_toolchain(tree: &mut Tree, plan: &Plan) -> Result<()> {
    let version = |name: &str| {
        let planned = plan.toolchains.iter().find(|planned| planned.component.name == name);
        planned.and_then(|planned| planned.version.as_ref())
    };
    // The sanitizers' repository has no compiler.
    let Some(gcc) = version(GCC) else { return Ok(()) };
    let (clang, triple) = (version(CLANG).map(ToString::to_string).unwrap_or_default(), triple(plan.platform));
    // gcc runs `as` and `ld` by links. A remote worker gets copies instead, which look for their library here.
    tree.add_link(&format!("{GCC}/{triple}/lib/libzstd.so.1"), "../../lib/libzstd.so.1")?;
    let arguments = json!({"clang": clang, "gcc": gcc, "triple": triple});
    tree.add_text("gcc.bzl", format!("\"\"\"{GENERATED}\"\"\"\n\nTOOLCHAIN = {}\n", literal(&arguments)))
}
