//! The groups of fields in a component's row, one for each concern.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::quirk::Quirk;
use super::{Part, SharedLibrary, Version};

/// The other components that it brings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dependencies {
    /// Components that it needs to run, and that are linked with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// Components whose libraries it loads by itself. They come with its own libraries, and are never linked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loads: Vec<String>,
    /// Components whose static libraries its own static libraries need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub static_needs: Vec<String>,
    /// Components whose headers it includes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub includes: Vec<String>,
}

impl Dependencies {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The files by which it is recognised and checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnownFiles {
    /// The file that shows it is installed.
    pub marker: String,
    /// Files that it must have, besides the marker and those that its targets name.
    pub promised: Vec<String>,
    /// Globs that pick its files out of a local installation.
    pub installed: Vec<String>,
    /// Globs for files that no tree takes, because they would hide the system's own.
    pub left_out: Vec<String>,
}

/// How NVIDIA publishes it as a wheel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WheelFacts {
    /// The project, without the `-cu12` suffix.
    pub project: Option<String>,
    /// False for the releases whose project does not exist.
    pub is_published: bool,
    /// The folder of the wheel that holds `include/` and `lib/`, if it is not `nvidia/<name>/`.
    pub root: Option<String>,
    /// The folder below `site-packages` in which it installs libraries.
    pub library_folder: Option<String>,
    /// The first version that may not serve a program built with this one, if that comes before the SONAME changes.
    pub requirement_below: Option<String>,
    /// A rough size, for where no pin gives one.
    pub megabytes: u64,
    /// Parts that the wheel lacks or has only some files of, so that they come from another provider.
    pub lacks: Vec<Part>,
    pub quirks: Vec<Quirk>,
    pub libraries: Vec<SharedLibrary>,
    /// Whether no later SONAME exists or is foreseen, so that a requirement with no ceiling is only a risk.
    pub keeps_soname: bool,
}

impl Default for WheelFacts {
    fn default() -> Self {
        Self {
            project: None,
            is_published: true,
            root: None,
            library_folder: None,
            requirement_below: None,
            megabytes: 0,
            lacks: vec![Part::Static],
            quirks: Vec::new(),
            libraries: Vec::new(),
            keeps_soname: false,
        }
    }
}

/// How NVIDIA publishes it as an archive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedistFacts {
    /// Its keys in NVIDIA's `redistrib_*.json`.
    pub keys: Vec<String>,
    /// The first CUDA release that no longer lists it.
    pub unlisted_since: Option<Version>,
}

/// What its Bazel repository offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BazelFacts {
    pub repository: Option<String>,
    /// Whether rules_ml_toolchain has it too, and so downloads it.
    pub in_rules_ml_toolchain: bool,
    /// Whether Bazel gets it as one tree with all that it needs, because it finds those files relative to itself.
    pub toolkit_root: bool,
    /// Its headers can also be included below this folder, such as `third_party/nccl`.
    pub include_prefix: String,
    /// The `link_<flag>_static_libs` flag that picks its static libraries.
    pub static_flag: String,
    /// Targets of one file. Building one is an error when the component is absent.
    pub executables: BTreeMap<String, String>,
    /// Targets of one file that are empty when the component is absent.
    pub filegroups: BTreeMap<String, String>,
    /// Files that users name by path.
    pub exports: Vec<String>,
    /// Prefixes for further names of its header targets, such as `thrust_headers`.
    pub header_groups: Vec<String>,
    /// Components whose executable its repository offers too.
    pub borrows: Vec<String>,
}

impl Default for BazelFacts {
    fn default() -> Self {
        Self {
            repository: None,
            in_rules_ml_toolchain: true,
            toolkit_root: false,
            include_prefix: "third_party/gpus/cuda/include".into(),
            static_flag: "cuda".into(),
            executables: BTreeMap::new(),
            filegroups: BTreeMap::new(),
            exports: Vec::new(),
            header_groups: Vec::new(),
            borrows: Vec::new(),
        }
    }
}

/// Something to link against. The names of shared libraries stop before `.so`, and other names may be globs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// The libraries that a program links, each by name.
    pub shared: Vec<String>,
    /// Engines and plugins that the library loads by itself. They must stay out of `DT_NEEDED`.
    pub dlopened: Vec<String>,
    pub r#static: Vec<String>,
    pub stub: Option<String>,
    /// Other targets of this component that it links.
    pub siblings: Vec<String>,
    pub static_linkopts: Vec<String>,
    pub whole_archive: bool,
    /// Its static libraries need zlib.
    pub zlib: bool,
    /// Also links the user-mode driver when that is switched on, and else, for rules_ml_toolchain, the driver's stub.
    pub links_driver: bool,
    /// Empty unless static linking is on.
    pub optional: bool,
    /// Programs also get `libX.so` in `DT_NEEDED`, so that `dlopen` of that name finds this copy.
    pub needed_unversioned: bool,
}

/// A library that comes with the GPU's driver, and whose functions the component's headers declare.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemLibrary {
    pub soname: String,
    /// Globs for those headers.
    pub headers: Vec<String>,
    /// What the name of each function starts with.
    pub prefix: String,
    /// Functions that it exports although those headers do not declare them.
    #[serde(default)]
    pub undeclared: Vec<String>,
    /// Functions that the headers declare and the library lacks.
    #[serde(default)]
    pub not_exported: Vec<String>,
}

impl SystemLibrary {
    pub fn stub_path(&self) -> String {
        format!("lib/stubs/{}.so", self.soname.split(".so").next().unwrap_or_default())
    }
}
