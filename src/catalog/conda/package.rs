//! A package as a row of data asks for it, before a pin has been found.

use super::pin::PackagePin;
use crate::catalog::quirk::Quirk;
use crate::catalog::{Layout, Platform, Version};

#[derive(Clone, Debug)]
pub struct Package {
    pub name: String,
    pub version: Version,
    /// The channel's folder to look in, besides `noarch`.
    pub subdir: &'static str,
    /// If there are any, only the files of the tree that match these globs are taken.
    pub only: Vec<String>,
    pub layout: Layout,
    pub quirk: Option<Quirk>,
}

impl Package {
    pub fn is(&self, pin: &PackagePin) -> bool {
        pin.filename.name == self.name
            && pin.filename.version == self.version
            && [self.subdir, "noarch"].contains(&pin.subdir.as_str())
    }
}

/// conda's name for a platform.
pub fn subdir_of(platform: Platform) -> &'static str {
    if platform == Platform::X86_64 { "linux-64" } else { "linux-aarch64" }
}
