//! The files that tell a build its versions: `version.bzl`, the manifest and the requirements.

use std::collections::BTreeMap;

use super::starlark::{GENERATED, literal};
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Product, Version};
use crate::emit::manifest::{Entry, MANIFEST, Manifest};

/// The files of `@cuda_manifest`.
pub fn manifest_files(manifest: &Manifest) -> Result<[(&'static str, String); 3]> {
    Ok([
        (MANIFEST, report::json(manifest)?),
        ("requirements.txt", manifest.requirements_txt()),
        ("version.bzl", version_bzl(manifest)),
    ])
}

/// The files of a component's public repository, which rules_ml_toolchain reads.
pub fn component_version_files(library_suffix: &str) -> [(&'static str, String); 2] {
    let starlark =
        format!("\"\"\"The suffix of the main library's file name.\"\"\"\n\nVERSION = {}\n", literal(&library_suffix));
    [("version.bzl", starlark), ("version.txt", library_suffix.to_owned())]
}

/// The manifest as Starlark constants.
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
