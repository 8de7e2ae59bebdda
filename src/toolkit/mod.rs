//! What `fetch` writes: one tree that is a Bazel repository, a `CUDA_PATH` and an `NCCL_HOME` at once.

use std::collections::BTreeSet;

use serde_json::json;

use crate::archive::LICENSES;
use crate::bazel::build_file::Rules;
use crate::bazel::starlark::{GENERATED, build_file};
use crate::bazel::version_file::version_bzl;
use crate::catalog::{Component, Part};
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

fn add_bazel_files(tree: &mut Tree, plan: &Plan, manifest: &Manifest) -> Result<()> {
    let mut rules = Rules { tree, text: format!("\nexports_files([\"{MANIFEST}\"])\n") };
    for planned in &plan.components {
        add_targets(&mut rules, plan, &planned.component)?;
    }
    let build = build_file(&rules.text);
    tree.add_text("BUILD.bazel", build)?;
    tree.add_text("MODULE.bazel", format!("\"\"\"{GENERATED}\"\"\"\n\nmodule(name = \"cuda\")\n\nbazel_dep(name = \"rules_cc\", version = \"0.0.9\")\n"))?;
    tree.add_text("version.bzl", version_bzl(manifest))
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

fn add_targets(rules: &mut Rules, plan: &Plan, component: &Component) -> Result<()> {
    let name = &component.name;
    let others = |names: &[String], suffix: &str| -> Vec<String> {
        let present =
            plan.components.iter().map(|planned| &planned.component.name).filter(|other| names.contains(other));
        present.map(|other| format!(":{other}{suffix}")).collect()
    };
    let (hdrs, includes) = rules.headers(component);
    let headers = rules.add(
        "cc_library",
        &format!("{name}_headers"),
        json!({"hdrs": hdrs, "includes": includes, "deps": others(&component.includes, "_headers")}),
    );

    let mut targets = Vec::new();
    for (target_name, target) in component.targets.iter().filter(|(_, target)| !target.optional) {
        let mut deps = [rules.shared(component, target)?, rules.stub(target)].concat();
        let mut linkopts = Vec::new();
        if !rules.has_part(component, Part::Libs) {
            let archives = rules.archives(component, target);
            linkopts.extend(
                target
                    .static_linkopts
                    .iter()
                    .map(String::as_str)
                    .chain(target.zlib.then_some("-lz"))
                    .filter(|_| !archives.is_empty()),
            );
            deps.extend(archives);
        }
        deps.extend(
            target
                .siblings
                .iter()
                .map(|sibling| format!(":{sibling}"))
                .chain(others(&component.needs, ""))
                .chain([headers.clone()]),
        );
        targets.push(rules.add("cc_library", target_name, json!({"deps": deps, "linkopts": linkopts})));
    }
    if component.parts[0] == Part::Tools {
        // A compiler finds its parts relative to itself, so it brings the toolkit's tools and headers.
        let is_needed = |other: &&Planned| {
            other.component.name == *name || (component.toolkit_root && other.component.product == component.product)
        };
        let files =
            plan.components.iter().filter(is_needed).flat_map(|other| rules.tree.files_of(&other.component.name));
        let srcs: BTreeSet<_> =
            files.filter(|path| matches!(Part::of(path), Part::Tools | Part::Headers)).map(str::to_owned).collect();
        rules.add("filegroup", name, json!({"srcs": srcs}));
    } else if !component.targets.contains_key(name) {
        rules.add("cc_library", name, json!({"deps": ([targets, vec![headers]].concat())}));
    }
    Ok(())
}
