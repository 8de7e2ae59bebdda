//! `version.bzl`: the manifest as Starlark constants.

use std::collections::BTreeMap;

use super::starlark::{GENERATED, literal};
use crate::catalog::{Product, Version};
use crate::manifest::{Entry, Manifest};

/// bazel/private/plan.bzl writes the same names, empty, when no version is set.
pub fn version_bzl(manifest: &Manifest) -> String {
    let by_component = |field: fn(&Entry) -> Option<String>| {
        literal(
            &manifest
                .components
                .iter()
                .filter_map(|entry| Some((&entry.name, field(entry)?)))
                .collect::<BTreeMap<_, _>>(),
        )
    };
    let products = Product::all().map(|product| {
        (
            format!("{}_VERSION", product.upper()),
            literal(&manifest.version(product).map(Version::to_string).unwrap_or_default()),
        )
    });
    let others = [
        ("COMPUTE_CAPABILITIES", literal(&manifest.compute_capabilities)),
        ("VERSIONS", by_component(|entry| entry.version.as_ref().map(Version::to_string))),
        ("REQUIREMENTS", by_component(|entry| entry.requirement.clone())),
        ("RPATHS", by_component(|entry| entry.rpath.clone())),
    ];
    let constants = products.into_iter().chain(others.map(|(name, value)| (name.to_owned(), value)));
    format!(
        "\"\"\"{GENERATED}\"\"\"\n{}",
        constants.map(|(name, value)| format!("\n{name} = {value}\n")).collect::<String>()
    )
}
