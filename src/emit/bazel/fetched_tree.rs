//! The files that make a fetched tree a Bazel repository. It has no flags: each target links what the tree holds.

use std::collections::BTreeSet;

use serde_json::json;

use super::imports::Imports;
use super::link::{static_linkopts, stub_names};
use super::starlark::GENERATED;
use super::version_file::version_bzl;
use crate::base::error::Result;
use crate::catalog::{Component, Part};
use crate::emit::manifest::{MANIFEST, Manifest};
use crate::emit::tree::Tree;
use crate::plan::resolve::Plan;

pub fn add_bazel_files(tree: &mut Tree, plan: &Plan, manifest: &Manifest) -> Result<()> {
    let mut imports = Imports::new(tree);
    imports.build.call("exports_files", &vec![MANIFEST]);
    let components: Vec<_> = plan.components.iter().map(|planned| &planned.component).collect();
    for component in &components {
        add_targets(&mut imports, &components, component)?;
    }
    imports.finish()?;
    let module = "module(name = \"cuda\")\n\nbazel_dep(name = \"rules_cc\", version = \"0.0.9\")\n";
    tree.add_text("MODULE.bazel", format!("\"\"\"{GENERATED}\"\"\"\n\n{module}"))?;
    tree.add_text("version.bzl", version_bzl(manifest))
}

/// The archives that the component's own archives need.
fn static_needs(imports: &mut Imports, all: &[&Component], component: &Component) -> Vec<String> {
    let needed = all.iter().filter(|other| component.deps.static_needs.contains(&other.name));
    let targets = needed.flat_map(|other| other.targets.values().map(move |target| (other, target)));
    targets.flat_map(|(other, target)| imports.archives(other, target)).collect()
}

fn add_targets(imports: &mut Imports, all: &[&Component], component: &Component) -> Result<()> {
    let name = &component.name;
    let others = |names: &[String], suffix: &str| -> Vec<String> {
        all.iter().filter(|other| names.contains(&other.name)).map(|other| format!(":{}{suffix}", other.name)).collect()
    };
    let (hdrs, includes) = imports.headers(component);
    let included = others(&component.deps.includes, "_headers");
    let headers = imports.header_library(&format!("{name}_headers"), &hdrs, &includes, &included);
    if all.iter().any(|other| other.deps.loads.contains(name)) {
        let deps = Vec::from_iter(imports.loaded(component)?);
        imports.add("cc_library", &format!("{name}_loaded"), json!({"deps": deps}));
    }

    let mut targets = Vec::new();
    for (target_name, target) in component.targets.iter().filter(|(_, target)| !target.optional) {
        let mut deps = imports.shared(component, target_name, target)?;
        if !deps.is_empty() {
            deps.extend(others(&component.deps.loads, "_loaded"));
        } else {
            // cudart's archive comes with the compiler, so it does not show that static linking is wanted.
            let has_static_part = imports.tree.files_of(name).any(|path| Part::of(path) == Part::Static);
            deps = if has_static_part && !target.r#static.is_empty() {
                Vec::new()
            } else {
                imports.stubs(stub_names(target))?
            };
            if deps.is_empty() {
                deps = imports.archives(component, target);
                if !deps.is_empty() {
                    deps.extend(static_needs(imports, all, component));
                    let linkopts = static_linkopts(target, false);
                    if !linkopts.is_empty() {
                        deps.push(imports.link_options(&format!("{target_name}_linkopts"), &linkopts, &[])?);
                    }
                }
            }
        }
        deps.extend(imports.stubs(target.stub.clone())?);
        deps.extend(target.siblings.iter().map(|sibling| format!(":{sibling}")));
        deps.extend(others(&component.deps.needs, ""));
        deps.push(headers.clone());
        targets.push(imports.add("cc_library", target_name, json!({"deps": deps})));
    }
    if component.essential_part == Part::Tools {
        // A compiler finds its parts relative to itself, so it brings the toolkit's tools and headers.
        let is_needed = |other: &&&Component| {
            other.name == *name || (component.bazel.toolkit_root && other.product == component.product)
        };
        let files = all.iter().filter(is_needed).flat_map(|other| imports.tree.files_of(&other.name));
        let srcs: BTreeSet<_> =
            files.filter(|path| matches!(Part::of(path), Part::Tools | Part::Headers)).map(str::to_owned).collect();
        imports.add("filegroup", name, json!({"srcs": srcs}));
    } else if !component.targets.contains_key(name) {
        imports.add("cc_library", name, json!({"deps": ([targets, vec![headers]].concat())}));
    }
    Ok(())
}
