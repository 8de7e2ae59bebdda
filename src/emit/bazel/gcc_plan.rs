//! `@cudapin_gcc_plan`: which pinned gcc one variant has. `bazel/private/gcc` makes a toolchain of it.

use std::path::Path;

use serde_json::json;

use super::part_repository::{PartPlan, RepositoryKind};
use super::plan_repository::Variant;
use super::protocol::Answer;
use super::starlark::BuildFile;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::Component;
use crate::emit::tree::{LinkMode, Tree};
use crate::plan::resolve::{Plan, Resolver};

/// Downloads nothing. A gcc that is not pinned for these CPUs fails only the targets that use it.
pub fn write(resolver: &Resolver, variant: &Variant, out: &Path) -> Result<Answer> {
    let (mut tree, mut build, gcc) = (Tree::default(), BuildFile::default(), Component::of_toolchain("gcc"));
    match resolver.plan_toolchains(&resolver.toolchains) {
        Ok(toolchains) => {
            // Another CUDA release with the same gcc must leave the file as it is.
            let plan = Plan { toolchains, versions: Default::default(), ..resolver.plan_of(&[])? };
            tree.add_text("plans/gcc_tools.json", report::json(&PartPlan::new(&gcc, RepositoryKind::Gcc, plan))?)?;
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
