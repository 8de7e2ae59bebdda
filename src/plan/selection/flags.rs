//! The one table of the settings that a variable can give. The manual's table is generated from it.

use std::sync::LazyLock;

use crate::catalog::{Component, Product};

const PLATFORM_VARIABLE: &str = "CUDA_REDIST_TARGET_PLATFORM";
pub const LOCAL_CCCL_VARIABLE: &str = "LOCAL_CCCL_PATH";
pub const LOCKED_VARIABLE: &str = "CUDAPIN_LOCKED";
pub use crate::fetch::source::SOURCES_VARIABLE;
pub const OFFLINE_VARIABLE: &str = "CUDAPIN_OFFLINE";
pub const DOWNLOADER_VARIABLE: &str = "CUDAPIN_DOWNLOADER";
pub const TOOLKIT_VARIABLE: &str = "CUDAPIN_TOOLKIT";
pub const TRUST_VARIABLE: &str = "CUDAPIN_TRUSTED_PROJECTS";
pub const NO_PROJECT_VARIABLE: &str = "CUDAPIN_NO_PROJECT";

/// The field that a setting fills.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Version(Product),
    Local(Product),
    /// The release that a component comes from.
    Release(String),
    Gcc,
    Clang,
    Glibc,
    Platform,
    ProductPlatform(Product),
    Capabilities,
    From,
    Toolkit,
    Lock,
    Locked,
    Sources,
    CacheDir,
    ReadOnlyCaches,
    Offline,
    LinkMode,
    /// None: the code that it concerns reads the variable.
    Other,
}

impl Key {
    /// Whether it says which version of something to take.
    pub fn is_version(&self) -> bool {
        matches!(self, Self::Version(_) | Self::Local(_) | Self::Release(_))
    }
}

pub struct Flag {
    pub key: Key,
    /// Its name in the project file and in the output of `resolve`.
    pub keyword: String,
    /// Such as `--cuda`. `None` if only the variable can give the value.
    pub name: Option<String>,
    pub variable: String,
    /// The name that TensorFlow's builds used. It is read when `variable` is not set.
    pub older_variable: Option<String>,
    pub meaning: String,
}

impl Flag {
    /// A setting whose flag is named like its keyword.
    fn new(key: Key, keyword: &str, variable: &str, meaning: &str) -> Self {
        Self {
            name: Some(format!("--{}", keyword.replace('_', "-"))),
            ..Self::variable(key, keyword, variable, meaning)
        }
    }

    fn variable(key: Key, keyword: &str, variable: &str, meaning: &str) -> Self {
        let [keyword, variable, meaning] = [keyword, variable, meaning].map(str::to_owned);
        Self { key, keyword, name: None, variable, older_variable: None, meaning }
    }
}

static FLAGS: LazyLock<Vec<Flag>> = LazyLock::new(|| {
    let versions = Product::all().map(|product| Flag {
        older_variable: product.older_version_variable.clone(),
        ..Flag::new(
            Key::Version(product),
            product.key(),
            &product.version_variable(),
            &format!("The {product} version"),
        )
    });
    let releases = Component::release_settings().map(|(component, keyword)| {
        let variable = format!("HERMETIC_{}_VERSION", keyword.to_uppercase());
        Flag::new(
            Key::Release(component.into()),
            keyword,
            &variable,
            &format!("The release that `{component}` comes from"),
        )
    });
    let locals = Product::all().map(|product| {
        let keyword = format!("local_{}", product.key());
        Flag::variable(Key::Local(product), &keyword, &product.local_variable(), "An installation to use")
    });
    let product_platforms = Product::all().filter_map(|product| {
        let (keyword, meaning) = (format!("{}_platform", product.key()), format!("The platform of {product} alone"));
        Some(Flag::variable(Key::ProductPlatform(product), &keyword, product.platform_variable.as_ref()?, &meaning))
    });
    let selection = [
        Flag::new(Key::Gcc, "gcc", "HERMETIC_GCC_VERSION", "A pinned gcc: `auto` or a major version"),
        Flag::new(Key::Clang, "clang", "HERMETIC_CLANG_VERSION", "A pinned clang: `auto` or a major version"),
        Flag::new(Key::Glibc, "glibc", "HERMETIC_GLIBC_VERSION", "The pinned compilers' C library: 2.28 or 2.17"),
        Flag {
            older_variable: Some("TF_CUDA_COMPUTE_CAPABILITIES".into()),
            ..Flag::new(
                Key::Capabilities,
                "compute_capabilities",
                "HERMETIC_CUDA_COMPUTE_CAPABILITIES",
                "The GPUs to compile for",
            )
        },
        Flag::new(Key::Platform, "platform", PLATFORM_VARIABLE, "`amd64`, `aarch64` or `tegra-aarch64`"),
    ];
    let others = [
        Flag::new(Key::From, "from", "CUDAPIN_FROM", "Providers in order, or `auto`"),
        Flag::new(Key::Toolkit, "toolkit", TOOLKIT_VARIABLE, "A toolkit of the project file or the lock"),
        Flag::new(Key::Lock, "lock", "CUDAPIN_LOCK", "The lock; by default `cudapin.lock`"),
        Flag::new(Key::Locked, "locked", LOCKED_VARIABLE, "Refuses what the lock does not pin"),
        Flag {
            name: Some("--source".into()),
            ..Flag::variable(Key::Sources, "sources", SOURCES_VARIABLE, "Sources, separated by commas")
        },
        Flag::new(
            Key::CacheDir,
            "cache_dir",
            "CUDAPIN_CACHE_DIR",
            "The cache; by default `cudapin` in the XDG cache folder",
        ),
        Flag {
            name: Some("--read-only-cache".into()),
            ..Flag::variable(
                Key::ReadOnlyCaches,
                "read_only_caches",
                "CUDAPIN_READ_ONLY_CACHES",
                "Further caches, separated by colons",
            )
        },
        Flag::new(Key::Offline, "offline", OFFLINE_VARIABLE, "Uses only caches and folders"),
        Flag::new(Key::LinkMode, "link_mode", "CUDAPIN_LINK_MODE", "`auto`, `reflink`, `hardlink` or `copy`"),
        Flag::variable(Key::Other, "", NO_PROJECT_VARIABLE, "Ignores the project file, as `--no-project` does"),
        Flag::variable(
            Key::Other,
            "",
            TRUST_VARIABLE,
            "Folders whose project file is obeyed whoever owns it, separated by colons",
        ),
        Flag::variable(Key::Other, "", "CUDAPIN_STALL_SECONDS", "The silence that counts as a stall; by default 6"),
        Flag::variable(Key::Other, "", DOWNLOADER_VARIABLE, "With `bazel`, Bazel downloads for its module"),
        Flag::variable(Key::Other, "", LOCAL_CCCL_VARIABLE, "Not read; give `cccl` an override"),
    ];
    versions.chain(releases).chain(locals).chain(selection).chain(product_platforms).chain(others).collect()
});

pub fn all() -> &'static [Flag] {
    &FLAGS
}

/// The row of a flag such as `--cuda`.
pub fn named(name: &str) -> Option<&'static Flag> {
    all().iter().find(|flag| flag.name.as_deref() == Some(name))
}

/// The variable that stands for a flag such as `--cuda`.
pub fn variable_of(name: &str) -> Option<&'static str> {
    Some(&named(name)?.variable)
}

/// Every variable of the table, under its present and its older name.
pub fn variables() -> impl Iterator<Item = &'static str> {
    all().iter().flat_map(|flag| [&flag.variable].into_iter().chain(&flag.older_variable)).map(String::as_str)
}
