//! `bazel/private/tables.bzl`: what the module has to know of products and components before it has a binary.

use super::starlark::literal;
use crate::catalog::{Component, Product};
use crate::error::Result;

pub fn tables_bzl() -> Result<String> {
    let row =
        |component: &Component| Ok(format!("{}: {}", literal(&component.name), serde_json::to_string(component)?));
    let rows = Component::table(None).iter().map(row).collect::<Result<Vec<_>>>()?;
    Ok(format!(
        "\"\"\"Written by `cudapin repository tables` from third_party/nvidia. Do not edit.\"\"\"\n\n\
         PRODUCTS = {}\n\nCOMPONENTS = json.decode(r\"\"\"{{\n{}\n}}\"\"\")\n",
        literal(&Product::all().collect::<Vec<_>>()),
        rows.join(",\n")
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_starlark_copy_is_current() {
        assert!(
            super::tables_bzl().unwrap() == include_str!("../../bazel/private/tables.bzl"),
            "run `cargo run -- repository tables > bazel/private/tables.bzl`"
        );
    }
}
