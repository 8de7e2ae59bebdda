//! Which host compilers each release of nvcc accepts, from `third_party/nvidia/host_compilers.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Version;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../third_party/nvidia/host_compilers.toml")).expect("the table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    complete_before: Version,
    ccbin_variable_since: Version,
    since: BTreeMap<Version, BTreeMap<String, u32>>,
}

/// The newest major version of `gcc` or `clang` that this release is known to accept.
pub fn newest_accepted(compiler: &str, cuda: &Version) -> Option<u32> {
    TABLE.since.iter().rfind(|(first, _)| cuda.is_at_least(first))?.1.get(compiler).copied()
}

/// False for a release after the table, which may accept newer compilers than [`newest_accepted`] says.
pub fn is_complete_for(cuda: &Version) -> bool {
    !cuda.is_at_least(&TABLE.complete_before)
}

/// Whether this release's nvcc takes its host compiler from `NVCC_CCBIN`.
pub fn reads_ccbin_variable(cuda: &Version) -> bool {
    cuda.is_at_least(&TABLE.ccbin_variable_since)
}
