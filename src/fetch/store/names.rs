//! The names of the cache's folders and entries.

use crate::base::digest::Sha256;
use crate::catalog::{Artifact, Layout};

/// Each folder's name carries its format, so that releases of cudapin can share a cache.
pub const PARTS: &str = "parts-v1";
pub const DOWNLOADS: &str = "downloads-v1";
pub const REDISTRIBS: &str = "manifests-v1";
pub const TREES: &str = "trees-v1";
pub const STAGING: &str = "staging-v1";

/// The name of an archive's entry. One archive that is laid out in two ways has two entries.
pub fn key(artifact: &Artifact) -> String {
    if artifact.layout == Layout::default() {
        return artifact.sha256.to_string();
    }
    let Layout { strip_prefix, include_roots, only, folder, allows_placeholders: _ } = &artifact.layout;
    let fields = serde_json::json!([strip_prefix, include_roots, only]);
    let layout = Sha256::of(format!("{fields}{}", folder.as_deref().unwrap_or_default()));
    format!("{}-{}", artifact.sha256, &layout.to_string()[..16])
}
