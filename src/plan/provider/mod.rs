//! A provider knows one kind of published file: which files hold a part, how they are laid out, and how to learn their pins.

pub mod conda;
mod index;
mod learn;
pub mod own;
pub mod redist;
pub mod refresh;
mod refresh_packages;
mod split;
pub mod wheels;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use conda::Conda;
pub use index::PinIndex;
pub use learn::{Learner, announce};
pub use redist::Redist;
pub use refresh_packages::add_packages;
pub use split::Splittable;
pub use wheels::Wheels;

use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::{hint, report};
use crate::catalog::quirk::Quirk;
use crate::catalog::{Artifact, Component, Part, PinnedBy, Pins, Platform, Product, RedistribPin, StubPin, Version};
use crate::machine::discover::{Installation, LocalFile};
use crate::plan::selection::{AUTO, Request, Selection};

pub const ALL: [&dyn Provider; 3] = [&Wheels, &Redist, &Conda];
const USUAL: &[&dyn Provider] = &[&Wheels, &Redist];
/// A machine that has installed wheels can usually reach conda-forge too, but often not NVIDIA's own hosts.
pub const FOR_PYTHON: &[&dyn Provider] = &[&Wheels, &Conda, &Redist];

/// One part of one component, for one platform.
#[derive(Clone)]
pub struct Query<'a> {
    pub request: &'a Request,
    pub component: &'a Component,
    pub part: Part,
    pub platform: Platform,
    pub cuda: Option<Version>,
    /// The version of the component's product.
    pub release: Option<Version>,
    /// The component's own version, if it is known.
    pub version: Option<Version>,
    /// If there are any, only these files of the part are wanted, since the chosen file lacks them.
    pub only: &'a [String],
    /// The local installation of the component's product.
    pub installation: Option<&'a Installation>,
}

/// A file, or an installation, that holds all or some of a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub origin: Origin,
    /// If there are any, only the files that match these globs are taken, as an addition to another offer.
    pub only: Vec<String>,
    /// How it differs from the layout of a tree.
    pub quirks: Vec<Quirk>,
    /// Whether it may bring link stubs. cudapin writes those that it does not bring.
    pub may_have_stubs: bool,
    /// What lets its stubs be made without its libraries.
    pub stub_pins: Vec<StubPin>,
    /// What the user can do if it turns out to lack a file.
    pub if_incomplete: Remedy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Remedy {
    OtherVersion,
    /// This value of `--from` takes NVIDIA's own files.
    From(String),
    CorrectOverride,
    CompleteInstallation(Product),
    /// How to install the wheel again, in the words of its installer.
    Reinstall(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Pinned(Box<Artifact>),
    /// Some file that this pinned list names, which has to be read first.
    Unread(RedistribPin),
    Local {
        root: PathBuf,
        files: BTreeMap<String, LocalFile>,
        /// What the installation itself records of its files, if it keeps such a record.
        digests: BTreeMap<String, Sha256>,
    },
}

/// A version of a product, and what it is built for.
pub struct Build<'a> {
    pub version: &'a Version,
    pub cuda_major: Option<u32>,
    pub platform: Platform,
}

/// A release that `lock` may have to learn from the sources.
pub struct Release<'a> {
    pub product: Product,
    /// In full, if it is known already.
    pub version: &'a Version,
    /// The CUDA major and the platform, for products other than CUDA.
    pub build: Option<(u32, Platform)>,
    /// Whether the catalog lacks it.
    pub is_new: bool,
}

/// The pins that a lock copies for one query.
#[derive(Default)]
pub struct NeededPins {
    pub pins: Pins,
    /// The files among them that can be read in part.
    pub splittable: Vec<Splittable>,
}

pub trait Provider: Sync {
    /// Its name in `--from`.
    fn name(&self) -> &'static str;

    /// What a message calls one of its files.
    fn noun(&self) -> &'static str;

    /// False if `--from` cannot mean this provider for the component, as with NCCL, of which there is no archive.
    fn is_choice_for(&self, component: &Component) -> bool;

    /// The files that together hold the part, the main one first. If there are none, the next provider is asked.
    fn offers(&self, query: &Query, index: &PinIndex) -> Vec<Offer>;

    /// The offer of one file that was chosen earlier, even if `offers` would now choose another.
    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer>;

    /// What the user can do to make it offer the part, if it offers none and that can be helped.
    fn way_to_offer(&self, query: &Query, index: &PinIndex) -> Option<String>;

    /// The rows of pins that answer the query with no catalog.
    fn pins(&self, query: &Query, index: &PinIndex) -> NeededPins;

    /// Takes from the sources the pins that these queries lack.
    fn learn_files(&self, queries: &[Query], learner: &mut Learner) -> Result<()>;
}

impl PartialEq for dyn Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// The providers of a selection, in order. They follow from it alone, and never from which sources answer.
pub fn of(selection: &Selection) -> Result<Vec<&'static dyn Provider>> {
    let auto = if selection.python.is_some() { FOR_PYTHON } else { USUAL };
    let Some(names) = &selection.from else { return Ok(auto.to_vec()) };
    let mut providers = Vec::new();
    for name in names {
        let named = match ALL.iter().find(|provider| provider.name() == name) {
            Some(provider) => std::slice::from_ref(provider),
            None if name == AUTO => auto,
            None => {
                return Err(Error::request(format!("{name:?} is not a provider"))
                    .with_hint(format!("use auto, or a list of {}", report::list(ALL.map(Provider::name)))));
            }
        };
        for provider in named {
            providers.extend((!providers.contains(provider)).then_some(*provider));
        }
    }
    Ok(providers)
}

/// The value of `--from` that lists these.
pub fn names(providers: &[&dyn Provider]) -> String {
    report::join(providers.iter().map(|provider| provider.name()), ",")
}

/// The value of `--from` that takes the provider's files for what those that the user listed, or the wheels, lack.
pub fn adding(provider: &'static dyn Provider, selection: &Selection) -> String {
    let listed = of(selection).ok().filter(|_| selection.listed_providers().is_some());
    let mut providers = listed.unwrap_or(vec![&Wheels]);
    providers.extend((!providers.contains(&provider)).then_some(provider));
    if providers == USUAL && selection.python.is_none() { AUTO.into() } else { names(&providers) }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OtherVersion => write!(f, "choose another version, or give a complete archive as an override"),
            Self::From(from) => {
                write!(f, "NVIDIA's own file may be complete, so run again with {}", hint::setting("--from", from))
            }
            Self::CorrectOverride => write!(f, "correct the override, or take only the parts that it has"),
            Self::CompleteInstallation(product) => {
                write!(f, "complete that installation, or unset {}", product.local_variable())
            }
            Self::Reinstall(way) => f.write_str(way),
        }
    }
}

impl Query<'_> {
    /// Whether a quirk leaves this part without some of its files.
    pub fn is_short_of_files(&self, quirk: &Quirk) -> bool {
        quirk.lacks.iter().any(|path| [self.component.part_of(path), Part::of(path)].contains(&self.part))
    }

    /// Whether files for Arm servers may serve Tegra. From CUDA 13 on, NVIDIA builds one set for both.
    fn is_arm_unified(&self) -> bool {
        self.cuda.as_ref().is_some_and(|cuda| cuda.major() >= 13)
    }
}

impl Offer {
    fn new(origin: Origin, if_incomplete: Remedy) -> Self {
        Self {
            origin,
            only: Vec::new(),
            quirks: Vec::new(),
            may_have_stubs: true,
            stub_pins: Vec::new(),
            if_incomplete,
        }
    }

    pub fn artifact(&self) -> Option<&Artifact> {
        if let Origin::Pinned(artifact) = &self.origin { Some(artifact) } else { None }
    }

    pub fn pinned_by(&self) -> PinnedBy {
        match &self.origin {
            Origin::Pinned(artifact) => artifact.pinned_by,
            Origin::Unread(_) => PinnedBy::Manifest,
            Origin::Local { .. } => PinnedBy::Unpinned,
        }
    }

    /// The name of its file, or the folder of its installation.
    pub fn name(&self) -> String {
        match &self.origin {
            Origin::Pinned(artifact) => artifact.remote.filename.clone(),
            Origin::Unread(pin) => pin.remote().filename,
            Origin::Local { root, .. } => root.display().to_string(),
        }
    }
}
