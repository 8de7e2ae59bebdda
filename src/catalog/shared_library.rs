//! What a component's shared libraries ask of the loader, as NVIDIA's wheels have them.

use serde::{Deserialize, Serialize};

use super::Version;

/// A `wheel.libraries` table of a component's row. All that apply to a library add up, and a later search path wins.
///
/// A library is named up to `.so`, and then has the suffix of its component. One that is named in full may hold
/// `{major}` and `{minor}` of this component's version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SharedLibrary {
    /// The libraries that it describes, up to `.so`. A name may end in `*`.
    pub names: Vec<String>,
    /// The first version of the component that it holds for.
    pub since: Option<Version>,
    /// The first version that it no longer holds for.
    pub before: Option<Version>,
    /// NVIDIA's libraries in its `DT_NEEDED`.
    pub needs: Vec<String>,
    /// Libraries that it opens by itself, and cannot work without.
    pub opens: Vec<String>,
    /// Libraries that it opens for some of its functions.
    pub may_open: Vec<String>,
    /// Its `DT_RUNPATH`, or nothing to say that these versions have none. It may join those of several CUDA majors.
    pub runpath: Option<String>,
    pub rpath: Option<String>,
    /// What the names of its functions start with, besides the component's name.
    pub prefixes: Vec<String>,
}

impl SharedLibrary {
    /// All that `tables` say of one version of a library, which is given by its file name.
    pub fn describe(tables: &[Self], library: &str, version: &Version) -> Self {
        let stem = library.split(".so").next().unwrap_or(library);
        let is_named = |name: &String| name.strip_suffix('*').map_or(name == stem, |start| stem.starts_with(start));
        let applies = |table: &&Self| {
            table.names.iter().any(is_named)
                && table.since.as_ref().is_none_or(|since| version.is_at_least(since))
                && table.before.as_ref().is_none_or(|before| !version.is_at_least(before))
        };
        let fill = |name: &String| {
            name.replace("{major}", &version.major().to_string()).replace("{minor}", &version.minor().to_string())
        };
        let mut all = Self::default();
        for table in tables.iter().filter(applies) {
            all.needs.extend(table.needs.iter().map(fill));
            all.opens.extend(table.opens.iter().map(fill));
            all.may_open.extend(table.may_open.iter().map(fill));
            all.runpath = table.runpath.clone().or(all.runpath).filter(|runpath| !runpath.is_empty());
            all.rpath = table.rpath.clone().or(all.rpath);
        }
        all
    }

    /// Whether its search path leads from its own folder to another, both below `site-packages`.
    pub fn reaches(&self, own_folder: &str, folder: &str) -> bool {
        let leads_there = |entry: &str| {
            let mut steps: Vec<_> = own_folder.split('/').collect();
            for step in entry.split('/').skip(1) {
                if step == ".." { steps.truncate(steps.len().saturating_sub(1)) } else { steps.push(step) }
            }
            steps.join("/") == folder
        };
        self.runpath.iter().chain(&self.rpath).flat_map(|list| list.split(':')).any(leads_there)
    }
}
