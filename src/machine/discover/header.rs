//! Reads a product's version from the macros in its headers.

use std::path::{Path, PathBuf};

use crate::catalog::{Product, Version};

/// Returns the version that a header in the folder `include` states, and that header.
pub fn version(product: Product, include: &Path) -> Option<(Version, PathBuf)> {
    product.version_headers.iter().map(|header| include.join(header)).find_map(|header| {
        let bytes = std::fs::read(&header).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let version =
            match product.version_macros.iter().map(|name| defined(&text, name)).collect::<Option<Vec<_>>>()?[..] {
                [packed] => format!("{}.{}", packed / 1000, packed % 1000 / 10),
                ref numbers => crate::base::report::join(numbers, "."),
            };
        Some((version.parse().ok()?, header))
    })
}

/// The number in `#define <name> <number>`.
fn defined(text: &str, name: &str) -> Option<u32> {
    text.lines().find_map(|line| {
        let mut words = line.trim_start().strip_prefix('#')?.split_whitespace();
        (words.next()? == "define" && words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}
