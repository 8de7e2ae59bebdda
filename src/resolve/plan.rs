//! What will be fetched, and from which file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::catalog::{Artifact, Component, Part, Parts, Platform, Product, RedistribPin, StubPin, Version};
use crate::discover::LocalFile;
use crate::error::Error;
use crate::report;
use crate::store::Need;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub platform: Platform,
    pub versions: BTreeMap<Product, Version>,
    pub capabilities: Vec<String>,
    pub components: Vec<Planned>,
    /// What will not work although every file arrives, and the way out.
    pub warnings: Vec<String>,
    /// Why parts that nobody named are missing, by component.
    #[serde(skip)]
    pub left_out: BTreeMap<String, Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Planned {
    pub component: Component,
    /// Unknown while only an unread manifest lists it, and for a toolkit component that is overridden.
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

/// Some parts of a component, and the file or installation that they come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supply {
    pub parts: Parts,
    /// If there are any, only the files that match these globs are taken, as an addition to another supply.
    pub only: Vec<String>,
    pub platform: Platform,
    pub origin: Origin,
    pub necessity: Necessity,
    /// The stub pins of its wheel, if it supplies stubs.
    pub stub_pins: Vec<StubPin>,
    /// The file that an earlier release of cudapin chose. Offline, it serves if the chosen one is not at hand.
    pub earlier_choice: Option<Box<Artifact>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Pinned(Box<Artifact>),
    /// Some archive of this manifest, which has to be read first.
    Unread(RedistribPin),
    Local {
        root: PathBuf,
        files: BTreeMap<String, LocalFile>,
    },
}

/// Whether a run may warn and go on without a supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Necessity {
    /// It mends a wheel with files of NVIDIA's archive, which many sources lack.
    IfAvailable,
    /// A lock or a prewarmed cache from an earlier release of cudapin may lack it, and must keep working.
    UnlessOffline,
    Always,
}

impl Plan {
    pub fn warn(&self) {
        self.warnings.iter().for_each(report::warn);
        for (name, reason) in &self.left_out {
            report::warn(format!("{name} is incomplete or left out: {}", reason.without_details()));
        }
    }

    pub fn supplies(&self) -> impl Iterator<Item = (&Planned, &Supply)> {
        self.components.iter().flat_map(|planned| planned.supplies.iter().map(move |supply| (planned, supply)))
    }

    pub fn artifacts(&self) -> Vec<(&Artifact, &Parts)> {
        self.supplies().filter_map(|(_, supply)| Some((supply.artifact()?, &supply.parts))).collect()
    }

    pub fn unread_redistrib(&self) -> Option<&RedistribPin> {
        self.supplies().find_map(|(_, supply)| if let Origin::Unread(pin) = &supply.origin { Some(pin) } else { None })
    }

    /// Keeps the supplies that pass, and the components that then have any part left.
    pub fn retain(&mut self, mut keep: impl FnMut(&Component, &mut Supply) -> bool) {
        for Planned { component, supplies, .. } in &mut self.components {
            supplies.retain_mut(|supply| keep(component, supply));
        }
        self.components.retain(|planned| !planned.parts().is_empty());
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
    pub fn artifact(&self) -> Option<&Artifact> {
        if let Origin::Pinned(artifact) = &self.origin { Some(artifact) } else { None }
    }

    /// What the cache must hold of `artifact`, which is the chosen file or the earlier choice.
    pub fn need(&self, component: &Component, artifact: &Artifact) -> Need {
        let mut need = Need::of(self.parts.clone());
        if self.parts.contains(&Part::Stubs) {
            // NVIDIA's archives bring some stubs, and its wheels none. cudapin writes the others.
            need.parts.retain(|part| *part != Part::Stubs || artifact.wheel_name().is_none());
            need.parts.extend(component.system_library.as_ref().map(|_| Part::Headers));
            let is_needed = |pin: &StubPin| component.is_linked(&pin.path);
            let pins = StubPin::all_of(&self.stub_pins, artifact.sha256).into_iter().filter(is_needed);
            need.stubs = (self.only.is_empty() && component.parts.contains(&Part::Libs)).then(|| pins.collect());
        }
        need
    }

    /// The name of its file, or the folder of its installation.
    pub fn source_name(&self) -> String {
        match &self.origin {
            Origin::Pinned(artifact) => artifact.remote.filename.clone(),
            Origin::Unread(pin) => pin.remote().filename,
            Origin::Local { root, .. } => root.display().to_string(),
        }
    }

    /// Such as `the libs of cublas`, or `bin/crt/link.stub of nvcc`.
    pub fn describe(&self, component: &Component) -> String {
        match &self.only[..] {
            [] => format!("the {} of {}", report::join(&self.parts, " and "), component.name),
            files => format!("{} of {}", report::join(files, " and "), component.name),
        }
    }

    /// What goes wrong without it, in brackets, if a quirk says so.
    pub fn consequence(&self, component: &Component) -> String {
        let quirk =
            component.wheel.quirks.iter().find(|quirk| !self.only.is_empty() && quirk.from_archive == self.only);
        quirk.map(|quirk| format!(" ({})", quirk.consequence)).unwrap_or_default()
    }
}
