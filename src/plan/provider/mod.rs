//! A provider knows one kind of file: which files hold a part, how they are laid out, and how to learn their pins.
//!
//! No code outside this module asks what kind a file is. docs/architecture.md shows how to add a provider.

mod conda;
mod index;
pub mod installed;
mod learn;
mod local;
mod overrides;
pub mod redist;
pub mod refresh;
mod refresh_packages;
mod split;
pub mod wheels;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use index::PinIndex;
pub use learn::{Learner, announce};
pub use refresh_packages::add_packages;
pub use split::Splittable;

use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::quirk::Quirk;
use crate::catalog::{Artifact, Component, Part, PinnedBy, Pins, Platform, Product, RedistribPin, StubPin, Version};
use crate::machine::discover::{Installation, LocalFile};
use crate::plan::selection::{AUTO, Request};

/// The providers of the user's own files. They come before any that `--from` lists.
pub const OWN: [&dyn Provider; 3] = [&overrides::Overrides, &local::Local, &installed::Installed];

/// The providers of published files. `--from auto` keeps this order.
pub const PUBLISHED: [&dyn Provider; 3] = [&wheels::Wheels, &redist::Redist, &conda::Conda];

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
    /// If there are any, only these files of the part are wanted, since another provider's file lacks them.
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
    pub if_incomplete: String,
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
pub struct Recorded {
    pub pins: Pins,
    /// The files among them that can be read in part.
    pub splittable: Vec<Splittable>,
}

pub struct Software {
    pub name: String,
    pub version: Version,
    /// An SPDX expression.
    pub license: &'static str,
}

/// Only the first three methods are needed. The others serve providers whose files are pinned by rows of the catalog.
pub trait Provider: Sync {
    /// Its name in `--from`.
    fn name(&self) -> &'static str;

    /// What a message calls one of its files.
    fn noun(&self) -> &'static str;

    /// The files that together hold the part, the main one first. If there are none, the next provider is asked.
    fn offers(&self, query: &Query, index: &PinIndex) -> Result<Vec<Offer>>;

    /// The offer of one file that a lock has recorded, even if `offers` would now choose another.
    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer> {
        self.offers(query, index).ok()?.into_iter().find(|offer| offer.name() == filename)
    }

    /// False if `--from auto` asks it only for the components that no other provider is a choice for.
    fn is_in_auto(&self) -> bool {
        true
    }

    /// False if `--from` cannot mean this provider for the component, as with NCCL, of which there is no archive.
    fn is_choice_for(&self, _component: &Component) -> bool {
        true
    }

    /// What the user can do to make it offer the part, if it offers none and that can be helped.
    fn way_to_offer(&self, _query: &Query, _index: &PinIndex) -> Option<String> {
        None
    }

    /// The versions of a product that have files. For CUDA itself, `releases` gives them.
    fn builds<'a>(&self, _product: Product, _index: &'a PinIndex) -> Vec<Build<'a>> {
        Vec::new()
    }

    /// The releases of a product that are pinned as a whole, whether or not their files are known yet.
    fn releases<'a>(&self, _product: Product, _index: &'a PinIndex) -> Vec<&'a Version> {
        Vec::new()
    }

    /// The versions that a component of the toolkit may be given as its own.
    fn component_versions<'a>(
        &self,
        _component: &Component,
        _cuda: &Version,
        _index: &'a PinIndex,
    ) -> Vec<&'a Version> {
        Vec::new()
    }

    /// The names that a CUDA release has besides those of the table, each of which can be asked for as a component.
    fn listed_names<'a>(&self, _cuda: &Version, _index: &'a PinIndex) -> BTreeSet<&'a str> {
        BTreeSet::new()
    }

    /// Whether it has, or may have, a component that the table does not describe.
    fn may_list(&self, _query: &Query, _index: &PinIndex) -> bool {
        false
    }

    /// The pinned list that names the offer, if the offer is one of its files.
    fn list_behind<'a>(&self, _query: &Query, _index: &'a PinIndex, _offer: &Offer) -> Option<&'a RedistribPin> {
        None
    }

    /// Whether its files are the ones that rules_ml_toolchain downloads.
    fn serves_rules_ml_toolchain(&self) -> bool {
        false
    }

    /// The names of those files among the pins that their publisher has withdrawn.
    fn withdrawn<'a>(&self, _pins: &'a Pins) -> BTreeSet<&'a str> {
        BTreeSet::new()
    }

    /// The rows of pins that a lock needs to answer the query by itself.
    fn record(&self, _query: &Query, _index: &PinIndex) -> Recorded {
        Recorded::default()
    }

    /// Takes from the sources what makes a release known. It fails if they do not answer.
    fn learn_release(&self, _release: &Release, _learner: &mut Learner) -> Result<()> {
        Ok(())
    }

    /// Takes from the sources the pins that these queries lack.
    fn learn_files(&self, _queries: &[Query], _learner: &mut Learner) -> Result<()> {
        Ok(())
    }

    /// The versions that the sources list for `lock --upgrade`, each with whether it is withdrawn.
    fn listed_versions(&self, _product: Product, _build: (u32, Platform), _learner: &Learner) -> Vec<(Version, bool)> {
        Vec::new()
    }

    /// The package URL of one of its files, for the SBOM.
    fn package_url(&self, _filename: &str) -> Option<String> {
        None
    }

    /// What one of its files holds, for the SBOM, if that is not NVIDIA's.
    fn other_software(&self, _filename: &str) -> Option<Software> {
        None
    }
}

/// The providers that `--from` stands for.
pub fn listed(from: Option<&[String]>) -> Result<Vec<&'static dyn Provider>> {
    let auto = [AUTO.to_owned()];
    let mut providers: Vec<&dyn Provider> = Vec::new();
    for name in from.unwrap_or(&auto) {
        let named: Vec<_> = PUBLISHED
            .into_iter()
            .filter(|provider| name == provider.name() || (name == AUTO && provider.is_in_auto()))
            .collect();
        if named.is_empty() {
            let known = report::list(PUBLISHED.map(Provider::name));
            return Err(Error::request(format!("{name:?} is not a provider"))
                .with_hint(format!("use auto, or a list of {known}")));
        }
        for provider in named {
            providers.extend((!providers.iter().any(|other| other.name() == provider.name())).then_some(provider));
        }
    }
    Ok(providers)
}

impl Query<'_> {
    /// Whether files for Arm servers may serve Tegra. From CUDA 13 on, NVIDIA builds one set for both.
    fn is_arm_unified(&self) -> bool {
        self.cuda.as_ref().is_some_and(|cuda| cuda.major() >= 13)
    }
}

impl Offer {
    fn new(origin: Origin, if_incomplete: impl Into<String>) -> Self {
        Self {
            origin,
            only: Vec::new(),
            quirks: Vec::new(),
            may_have_stubs: true,
            stub_pins: Vec::new(),
            if_incomplete: if_incomplete.into(),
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

    /// The quirk that says it lacks too much to be taken where another provider has the part.
    pub fn flaw(&self) -> Option<&Quirk> {
        self.quirks.iter().find(|quirk| quirk.is_incomplete)
    }
}
