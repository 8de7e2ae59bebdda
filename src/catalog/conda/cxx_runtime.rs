//! How much of libstdc++ comes from the system, from `third_party/conda/cxx_runtime.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Version;

static TABLE: LazyLock<BTreeMap<Version, CxxRuntime>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../third_party/conda/cxx_runtime.toml")).expect("the table parses")
});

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
        TABLE.get(glibc)
    }
}
