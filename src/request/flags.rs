//! The one table of flags and the variables that stand for them.

use std::sync::LazyLock;

use crate::catalog::Product;

pub const UMD_VARIABLE: &str = "HERMETIC_CUDA_UMD_VERSION";
pub const PLATFORM_VARIABLE: &str = "CUDA_REDIST_TARGET_PLATFORM";
pub const NVSHMEM_PLATFORM_VARIABLE: &str = "NVSHMEM_REDIST_TARGET_PLATFORM";
pub const CAPABILITIES_VARIABLE: &str = "HERMETIC_CUDA_COMPUTE_CAPABILITIES";
pub const LOCAL_CCCL_VARIABLE: &str = "LOCAL_CCCL_PATH";
pub const FROM_VARIABLE: &str = "CUDAPIN_FROM";
pub const LOCK_VARIABLE: &str = "CUDAPIN_LOCK";
pub const LOCKED_VARIABLE: &str = "CUDAPIN_LOCKED";
pub const SOURCES_VARIABLE: &str = "CUDAPIN_SOURCES";
pub const CACHE_VARIABLE: &str = "CUDAPIN_CACHE_DIR";
pub const READ_ONLY_CACHES_VARIABLE: &str = "CUDAPIN_READ_ONLY_CACHES";
pub const OFFLINE_VARIABLE: &str = "CUDAPIN_OFFLINE";
pub const DOWNLOADER_VARIABLE: &str = "CUDAPIN_DOWNLOADER";
pub const LINK_MODE_VARIABLE: &str = "CUDAPIN_LINK_MODE";

pub struct Flag {
    /// Such as `--cuda`. `None` if only the variable can give the value.
    pub name: Option<String>,
    pub variable: String,
    /// The name that TensorFlow's builds used. It is read when `variable` is not set.
    pub older_variable: Option<String>,
}

static FLAGS: LazyLock<Vec<Flag>> = LazyLock::new(|| {
    let row = |name: Option<&str>, variable: &str, older_variable: Option<&str>| Flag {
        name: name.map(str::to_owned),
        variable: variable.to_owned(),
        older_variable: older_variable.map(str::to_owned),
    };
    let versions = Product::all().map(|product| {
        let name = format!("--{}", product.key());
        row(Some(&name), &product.version_variable(), product.older_version_variable.as_deref())
    });
    let locals = Product::all().map(|product| row(None, &product.local_variable(), None));
    let others = [
        row(None, LOCAL_CCCL_VARIABLE, None),
        row(Some("--cuda-umd"), UMD_VARIABLE, None),
        row(Some("--platform"), PLATFORM_VARIABLE, None),
        row(Some("--platform"), NVSHMEM_PLATFORM_VARIABLE, None),
        row(Some("--compute-capabilities"), CAPABILITIES_VARIABLE, Some("TF_CUDA_COMPUTE_CAPABILITIES")),
        row(Some("--from"), FROM_VARIABLE, None),
        row(Some("--lock"), LOCK_VARIABLE, None),
        row(Some("--locked"), LOCKED_VARIABLE, None),
        row(Some("--source"), SOURCES_VARIABLE, None),
        row(Some("--cache-dir"), CACHE_VARIABLE, None),
        row(Some("--read-only-cache"), READ_ONLY_CACHES_VARIABLE, None),
        row(Some("--offline"), OFFLINE_VARIABLE, None),
        row(Some("--link-mode"), LINK_MODE_VARIABLE, None),
        row(None, DOWNLOADER_VARIABLE, None),
        row(None, "CUDAPIN_STALL_SECONDS", None),
    ];
    versions.chain(locals).chain(others).collect()
});

pub fn all() -> &'static [Flag] {
    &FLAGS
}

/// The variables that a flag such as `--cuda` sets. Only `--platform` sets more than one.
fn variables_of(name: &str) -> impl Iterator<Item = &'static str> {
    all().iter().filter(move |flag| flag.name.as_deref() == Some(name)).map(|flag| flag.variable.as_str())
}

/// The variable that stands for a flag such as `--cuda`.
pub fn variable_of(name: &str) -> Option<&'static str> {
    variables_of(name).next()
}

/// Every variable of the table, under its present and its older name.
pub fn variables() -> impl Iterator<Item = &'static str> {
    all().iter().flat_map(|flag| [&flag.variable].into_iter().chain(&flag.older_variable)).map(String::as_str)
}

/// The older name of a variable, if it has one.
pub(super) fn older_name(variable: &str) -> Option<&'static str> {
    all().iter().find(|flag| flag.variable == variable)?.older_variable.as_deref()
}

impl super::Variables {
    /// Records the value of a flag such as `--cuda`, if it was given.
    pub fn set_flag(&mut self, name: &str, value: Option<impl ToString>) {
        let Some(value) = value else { return };
        for variable in variables_of(name) {
            let setting = super::Setting { value: value.to_string(), origin: name.to_owned() };
            self.flags.insert(variable.to_owned(), setting);
        }
    }
}
