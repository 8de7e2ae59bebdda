//! What will be fetched, and from which file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::catalog::{Artifact, Component, ManifestPin, Parts, Platform, Product, Version};
use crate::discover::LocalFile;
use crate::error::Error;
use crate::report;
use crate::request::capabilities;

#[derive(Debug)]
pub struct Plan {
    pub platform: Platform,
    pub versions: BTreeMap<Product, Version>,
    pub capabilities: Vec<String>,
    pub components: Vec<Planned>,
    /// Why parts that nobody named are missing, by component.
    pub left_out: BTreeMap<String, Error>,
}

#[derive(Debug)]
pub struct Planned {
    pub component: Component,
    /// Unknown while only an unread manifest lists it, and for a toolkit component that is overridden.
    pub version: Option<Version>,
    /// What follows `.so.` in its main library's name.
    pub library_suffix: String,
    /// What a wheel that is built with it should require.
    pub requirement: Option<String>,
    /// The first holds the most essential part.
    pub supplies: Vec<Supply>,
}

#[derive(Debug)]
pub struct Supply {
    pub parts: Parts,
    pub platform: Platform,
    pub origin: Origin,
}

#[derive(Debug)]
pub enum Origin {
    Archive(Box<Artifact>),
    /// Some archive of this manifest, which has to be read first.
    Unread(ManifestPin),
    Local {
        root: PathBuf,
        files: BTreeMap<String, LocalFile>,
    },
}

impl Plan {
    pub fn warn_of_capabilities(&self) {
        let warnings = self.versions.get(&Product::CUDA).map(|cuda| capabilities::warnings(&self.capabilities, cuda));
        warnings.iter().flatten().for_each(report::warn);
    }

    pub fn warn(&self) {
        self.warn_of_capabilities();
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

    pub fn unread_manifest(&self) -> Option<&ManifestPin> {
        self.supplies().find_map(|(_, supply)| if let Origin::Unread(pin) = &supply.origin { Some(pin) } else { None })
    }
}

impl Planned {
    pub fn parts(&self) -> Parts {
        self.supplies.iter().flat_map(|supply| supply.parts.iter().copied()).collect()
    }
}

impl Supply {
    pub fn artifact(&self) -> Option<&Artifact> {
        if let Origin::Archive(artifact) = &self.origin { Some(artifact) } else { None }
    }
}
