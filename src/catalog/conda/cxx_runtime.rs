//! How much of libstdc++ comes from the system, from `third_party/conda/cxx_runtime.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Version;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../third_party/conda/cxx_runtime.toml")).expect("the table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    exported_by_mistake: Vec<String>,
    glibc: BTreeMap<Version, CxxRuntime>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CxxRuntime {
    /// The last symbol version of each series that every system with this glibc has. Later symbols are linked statically.
    pub newest_shared: Vec<String>,
    /// Globs for later symbols of which a private copy would give wrong results. Using one fails the link.
    #[serde(default)]
    pub refused: Vec<String>,
    /// What the linker's error then says.
    #[serde(default)]
    pub reason: String,
}

impl CxxRuntime {
    pub fn for_glibc(glibc: &Version) -> Option<&'static Self> {
        TABLE.glibc.get(glibc)
    }

    /// Globs for symbols that a pinned gcc's library has within the limits, but that systems lack.
    pub fn exported_by_mistake() -> &'static [String] {
        &TABLE.exported_by_mistake
    }
}
