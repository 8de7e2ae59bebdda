//! The ways in which some versions of a wheel differ from NVIDIA's archive of the same version.
//!
//! Quirks apply when a tree is assembled, so adding one changes no part pin and no cache entry.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Version, glob};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirk {
    /// The first version of the wheel that has the quirk.
    pub since: Option<Version>,
    /// The first version that no longer has it.
    pub before: Option<Version>,
    /// Files, or folders ending in a slash, each with the place where it belongs.
    pub moved: BTreeMap<String, String>,
    /// Globs for packaging debris.
    pub dropped: Vec<String>,
    /// Links that the archive has, each with its target.
    pub links: BTreeMap<String, String>,
    /// Files that cudapin adds, each with its text. One that starts with `#!` is executable.
    pub written: BTreeMap<String, String>,
    /// Files that the wheel lacks. They are taken from the first provider that has them.
    pub lacks: Vec<String>,
    /// Another version of the wheel, which has those very files.
    pub same_files_in: Option<Version>,
    /// Whether the wheel lacks so much that another provider is asked in its place.
    pub is_incomplete: bool,
    /// What goes wrong without the files that the wheel lacks.
    pub consequence: String,
}

impl Quirk {
    pub fn applies_to(&self, version: &Version) -> bool {
        self.since.as_ref().is_none_or(|since| version >= since)
            && self.before.as_ref().is_none_or(|before| version < before)
    }
}

/// Says where each file of a wheel belongs in the tree, or `None` if nowhere.
pub fn relocator<'a>(quirks: &'a [Quirk]) -> impl Fn(&str) -> Option<String> + 'a {
    let dropped = glob(&quirks.iter().flat_map(|quirk| &quirk.dropped).collect::<Vec<_>>());
    move |path| {
        let moved = quirks.iter().flat_map(|quirk| &quirk.moved).find_map(|(from, to)| {
            let rest = path.strip_prefix(from).filter(|rest| rest.is_empty() || from.ends_with('/'))?;
            Some(format!("{to}{rest}"))
        });
        (!dropped.is_match(path)).then(|| moved.unwrap_or_else(|| path.to_owned()))
    }
}
