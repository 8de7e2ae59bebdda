//! `bazel/private/tables.bzl`: what the module has to know before it has a binary, or with no CUDA version at all.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use super::labels::Labels;
use super::protocol::{PROTOCOL, RELEASE};
use super::starlark::literal;
use super::version_file::{component_version_files, manifest_files};
use crate::base::error::Result;
use crate::catalog::{Component, Platform, Product};
use crate::emit::manifest::Manifest;
use crate::plan::selection::flags::{self, Key};

/// A dictionary with one row on each line. It is JSON, so that buildifier leaves it alone.
fn table<K: AsRef<str>, V: Serialize>(rows: impl IntoIterator<Item = (K, V)>) -> Result<String> {
    let row = |(key, value): (K, V)| Ok(format!("{}: {}", literal(&key.as_ref()), serde_json::to_string(&value)?));
    let rows = rows.into_iter().map(row).collect::<Result<Vec<_>>>()?;
    Ok(format!("json.decode(r'''{{\n{}\n}}''')", rows.join(",\n")).replace("'''", "\"\"\""))
}

pub fn tables_bzl() -> Result<String> {
    let version_variables = |product: Product| -> Vec<String> {
        [product.version_variable()].into_iter().chain(product.older_version_variable.clone()).collect()
    };
    let products = Product::all().map(|product| {
        (
            product.key(),
            json!({"local_variable": product.local_variable(), "version_variables": version_variables(product)}),
        )
    });
    let mut own: BTreeSet<String> = Product::all().flat_map(version_variables).collect();
    own.extend(Product::all().map(Product::local_variable));
    let is_own = |key: &Key| matches!(key, Key::Toolkit | Key::Release(_) | Key::Platform | Key::ProductPlatform(_));
    own.extend(flags::all().iter().filter(|flag| is_own(&flag.key)).map(|flag| flag.variable.clone()));
    let shared: BTreeSet<_> =
        flags::variables().filter(|name| !own.contains(*name) && *name != flags::TRUST_VARIABLE).collect();
    let static_flags: BTreeSet<_> =
        Component::table(None).into_iter().map(|component| component.bazel.static_flag).collect();

    let mut files = vec![("component", BTreeMap::from(component_version_files("")))];
    for platform in [Platform::X86_64, Platform::Sbsa] {
        files.push((platform.cpu(), manifest_files(&Manifest::without_cuda(platform))?.into()));
    }
    let constants = [
        ("The binary must report the same two.", "PROTOCOL", PROTOCOL.to_string()),
        ("", "RELEASE", literal(&RELEASE)),
        ("These choose the default toolkit's versions and platform.", "DEFAULT_TOOLKIT_VARIABLES", literal(&own)),
        ("These hold for every toolkit.", "SHARED_VARIABLES", literal(&shared)),
        ("Each has a flag link_<name>_static_libs.", "STATIC_FLAGS", literal(&static_flags)),
        ("CUDA comes first.", "PRODUCTS", table(products)?),
        ("`Labels` in src/emit/bazel/labels.rs describes the fields.", "COMPONENTS", table(Labels::all())?),
        (
            "What a plan holds with no CUDA version: for each component, and for each target CPU.",
            "FILES_WITHOUT_CUDA",
            table(files)?,
        ),
    ];
    let constant = |(comment, name, value): (&str, &str, String)| {
        if comment.is_empty() { format!("{name} = {value}\n") } else { format!("\n# {comment}\n{name} = {value}\n") }
    };
    Ok(format!(
        "\"\"\"Written by `cudapin repository tables`. Do not edit.\"\"\"\n{}",
        constants.map(constant).concat()
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_starlark_copy_is_current() {
        assert!(
            super::tables_bzl().unwrap() == include_str!("../../../bazel/private/tables.bzl"),
            "run `cargo run -- repository tables > bazel/private/tables.bzl`"
        );
    }

    #[test]
    fn the_module_has_the_version_of_the_crate() {
        assert!(include_str!("../../../MODULE.bazel").contains(&format!("    version = \"{}\",", super::RELEASE)));
    }
}
