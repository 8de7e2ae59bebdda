//! One pinned file: where it lives, what it must hash to, and how it is laid out.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{PartPins, Product, WheelName};
use crate::base::digest::Sha256;
use crate::base::hint::{Hint, Setting};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub remote: Remote,
    pub sha256: Sha256,
    /// The size in bytes. A rough guess is enough to start large downloads first.
    pub size_hint: u64,
    pub is_size_exact: bool,
    pub pinned_by: PinnedBy,
    /// Its name in part pins and stub pins. It is set only for a file that can be read in part.
    pub name_in_pins: Option<WheelName>,
    pub part_pins: Option<PartPins>,
    pub layout: Layout,
    /// Advice for when no source has it: the other files that could serve in its place.
    pub other_ways: Vec<OtherWay>,
}

/// Another provider that may have the same part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherWay {
    /// What a message calls one of its files.
    pub noun: String,
    /// The value of `--from` that takes it.
    pub from: String,
    pub is_pinned: bool,
}

impl fmt::Display for OtherWay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (noun, from) = (&self.noun, vec![Setting::new("--from", &self.from)]);
        match self.is_pinned {
            true => write!(f, "if a source has the {noun} instead, add {}", Hint::Settings(from)),
            false => {
                write!(f, "if there is a {noun}, {} with these versions pins it", Hint::Command("lock".into(), from))
            }
        }
    }
}

impl Artifact {
    /// A file of unknown size, which is read whole.
    pub fn new(remote: Remote, sha256: Sha256, pinned_by: PinnedBy) -> Self {
        Self {
            remote,
            sha256,
            size_hint: 0,
            is_size_exact: false,
            pinned_by,
            name_in_pins: None,
            part_pins: None,
            layout: Layout::default(),
            other_ways: Vec::new(),
        }
    }
}

/// A file as a source is asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remote {
    pub filename: String,
    pub home: Home,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Home {
    Wheel {
        project: String,
    },
    Redist {
        product: Product,
        path: String,
    },
    /// A package of conda-forge, in the channel's folder for one platform.
    Conda {
        subdir: String,
    },
    /// An override. With no URL, only its name is known.
    Elsewhere(Option<Url>),
}

impl Remote {
    pub fn redist(product: Product, path: &str) -> Self {
        let filename = path.rsplit('/').next().unwrap_or(path).to_owned();
        Self { filename, home: Home::Redist { product, path: path.to_owned() } }
    }

    /// `None` for a user's own file.
    pub fn publisher(&self) -> Option<&'static str> {
        match self.home {
            Home::Wheel { .. } | Home::Redist { .. } => Some("NVIDIA"),
            Home::Conda { .. } => Some(super::conda::CHANNEL),
            Home::Elsewhere(_) => None,
        }
    }

    /// Where its publisher serves it.
    pub fn home_url(&self) -> Option<Url> {
        match &self.home {
            Home::Wheel { project } => Self::nvidia_index().join(&format!("{project}/{}", self.filename)).ok(),
            Home::Redist { product, path } => {
                format!("https://developer.download.nvidia.com/compute/{}/redist/{path}", product.key()).parse().ok()
            }
            Home::Conda { subdir } => super::conda::channel_url().join(&format!("{subdir}/{}", self.filename)).ok(),
            Home::Elsewhere(url) => url.clone(),
        }
    }

    pub fn nvidia_index() -> Url {
        "https://pypi.nvidia.com/".parse().expect("this is a URL")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PinnedBy {
    Lock,
    Catalog,
    Manifest,
    Override,
    Unpinned,
}

impl fmt::Display for PinnedBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How an archive's members map to a toolkit-shaped tree. The default suits NVIDIA's files and conda-forge's CUDA.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub strip_prefix: Option<String>,
    /// Folders that are merged into `include/`. When there are any, nothing else is taken.
    pub include_roots: Vec<String>,
    /// With several roots, globs for what to take, since each root has its own README and tests.
    pub only: Vec<String>,
    /// A folder of the tree. If it is set, the members that `only` matches go below it and keep their paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Whether the files of a conda package work although conda would write the installation's folder into them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_placeholders: bool,
}
