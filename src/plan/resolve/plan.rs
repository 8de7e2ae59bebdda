//! What will be fetched, and from which file.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::base::report;
use crate::catalog::{Artifact, Component, Part, Parts, Platform, Product, RedistribPin, StubPin, Version};
use crate::fetch::store::Need;
use crate::plan::provider::{Offer, Origin};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub platform: Platform,
    pub versions: BTreeMap<Product, Version>,
    pub capabilities: Vec<String>,
    pub components: Vec<Planned>,
    /// The pinned host toolchains, each after those that it needs.
    pub toolchains: Vec<Planned>,
    /// Why the machine's own compiler will not do, and whether a pinned one takes its place.
    pub compiler_note: Option<String>,
    /// What will not work although every file arrives, and the way out.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Planned {
    pub component: Component,
    /// Unknown while only an unread release list of NVIDIA's names it, and for a toolkit component that is overridden.
    pub version: Option<Version>,
    /// What follows `.so.` in its main library's name.
    pub library_suffix: String,
    /// What a wheel that is built with it should require.
    pub requirement: Option<String>,
    /// Whether the user, or a Bazel target, asked for these very parts.
    pub parts_are_named: bool,
    /// The first supply holds the component's most essential part.
    pub supplies: Vec<Supply>,
}

/// Some parts of a component, and the offer that was taken for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supply {
    pub parts: Parts,
    pub platform: Platform,
    pub offer: Offer,
}

impl Plan {
    pub fn warn(&self) {
        self.warnings.iter().for_each(report::warn);
    }

    /// The components, and then the toolchains.
    pub fn all(&self) -> impl Iterator<Item = &Planned> {
        self.components.iter().chain(&self.toolchains)
    }

    pub fn supplies(&self) -> impl Iterator<Item = (&Planned, &Supply)> {
        self.all().flat_map(|planned| planned.supplies.iter().map(move |supply| (planned, supply)))
    }

    pub fn artifacts(&self) -> Vec<(&Artifact, &Parts)> {
        self.supplies().filter_map(|(_, supply)| Some((supply.artifact()?, &supply.parts))).collect()
    }

    pub fn unread_redistrib(&self) -> Option<&RedistribPin> {
        self.supplies().find_map(|(_, supply)| if let Origin::Unread(pin) = &supply.origin { Some(pin) } else { None })
    }
}

impl Planned {
    /// The parts that are taken whole.
    pub fn parts(&self) -> Parts {
        let whole = self.supplies.iter().filter(|supply| supply.only.is_empty());
        whole.flat_map(|supply| supply.parts.iter().copied()).collect()
    }
}

impl Supply {
    /// What the cache must hold of its file.
    pub fn need(&self, component: &Component, artifact: &Artifact) -> Need {
        let mut need = Need::of(self.parts.clone());
        if self.parts.contains(&Part::Stubs) {
            need.parts.retain(|part| *part != Part::Stubs || self.may_have_stubs);
            need.parts.extend(component.system_library.as_ref().map(|_| Part::Headers));
            let is_needed = |pin: &StubPin| component.is_linked(&pin.path);
            let pins = StubPin::all_of(&self.stub_pins, artifact.sha256).into_iter().filter(is_needed);
            need.stubs = (self.only.is_empty() && component.parts.contains(&Part::Libs)).then(|| pins.collect());
        }
        need
    }

    /// The same file for other parts, of which it takes only some files.
    pub fn narrowed(&self, parts: Parts, only: Vec<String>) -> Self {
        Self { parts, offer: Offer { only, ..self.offer.clone() }, ..self.clone() }
    }
}

impl Deref for Supply {
    type Target = Offer;

    fn deref(&self) -> &Offer {
        &self.offer
    }
}
