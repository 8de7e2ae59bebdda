//! Looks up what the caches hold of an archive.

use std::path::Path;

use super::cache::Store;
use super::entry::{Depth, Interfaces, StoredPart, StoredParts};
use super::lease::CacheLease;
use super::names::{PARTS, key};
use super::{pins, stubs};
use crate::base::error::Result;
use crate::catalog::{Artifact, Part, Parts, StubPin};

/// What a job needs of one archive.
#[derive(Clone, Default)]
pub struct Need {
    pub parts: Parts,
    /// Set if it also needs the symbols of the shared libraries. With no pins, the libraries themselves are taken.
    pub stubs: Option<Vec<StubPin>>,
}

impl Need {
    pub fn of(parts: Parts) -> Self {
        Self { parts, stubs: None }
    }

    pub fn add(&mut self, other: &Self) {
        self.parts.extend(&other.parts);
        if let Some(pins) = &other.stubs {
            self.stubs.get_or_insert_default().extend(pins.iter().cloned());
        }
    }
}

#[derive(Default)]
pub(super) struct Found {
    pub parts: StoredParts,
    pub interfaces: Interfaces,
    pub missing: Parts,
    pub missing_stubs: Vec<StubPin>,
    /// Parts that are empty according to a lock, which the wheel has not confirmed yet.
    pub unconfirmed: Parts,
    pub damage: Vec<String>,
}

impl Store {
    /// The parts that no cache holds in a sound state.
    pub fn missing(&self, artifact: &Artifact, need: &Need) -> Parts {
        let Found { mut missing, missing_stubs, .. } = self.find(artifact, need);
        if !missing_stubs.is_empty() || (!need.parts.contains(&Part::Libs) && missing.remove(&Part::Libs)) {
            missing.insert(Part::Stubs);
        }
        missing
    }

    pub(super) fn find(&self, artifact: &Artifact, need: &Need) -> Found {
        let mut found = Found::default();
        for part in &need.parts {
            self.find_part(artifact, *part, &mut found);
        }
        // Stubs are made from the libraries themselves whenever those are, or will be, at hand.
        let Some(pins) = need.stubs.as_ref().filter(|_| !need.parts.contains(&Part::Libs)) else { return found };
        self.find_part(artifact, Part::Libs, &mut found);
        if !pins.is_empty() && found.missing.remove(&Part::Libs) {
            for pin in pins {
                if let Some(interface) = self.cached_interface(artifact, pin) {
                    found.interfaces.insert(pin.path.clone(), interface);
                } else {
                    found.missing_stubs.push(pin.clone());
                }
            }
        }
        found
    }

    fn find_part(&self, artifact: &Artifact, part: Part, found: &mut Found) {
        let pins = artifact.part_pins.as_ref();
        let pin = pins.map(|pins| pins.digest(part));
        let is_pinned_as_empty = pin == Some(None);
        if is_pinned_as_empty && pins.is_some_and(pins::is_in_catalog) {
            return;
        }
        let in_root = |root: &Path| {
            let folder = root.join(PARTS).join(key(artifact)).join(part.to_string());
            let checked = StoredPart::open(&folder, Depth::Metadata, root == self.root);
            let is_pinned = |stored: &StoredPart| stored.from_whole || pin == Some(stored.inventory.pin());
            checked.inspect_err(|damage| found.damage.push(damage.clone())).ok()?.filter(is_pinned)
        };
        if let Some(stored) = self.roots().find_map(in_root) {
            found.parts.insert(part, stored);
        } else if is_pinned_as_empty {
            found.unconfirmed.insert(part);
        } else {
            found.missing.insert(part);
        }
    }
}

impl Found {
    pub fn lacks_something(&self) -> bool {
        !self.missing.is_empty() || !self.missing_stubs.is_empty()
    }

    /// Fails if the libraries are among what was found, and contradict the stub pins.
    pub fn into_lease(mut self, artifact: &Artifact, need: &Need) -> Result<CacheLease> {
        if let Some((pins, libraries)) = need.stubs.as_ref().zip(self.parts.get(&Part::Libs)) {
            stubs::check(artifact, pins, libraries)?;
            self.interfaces.clear();
        }
        Ok(CacheLease { parts: self.parts, interfaces: self.interfaces, ..CacheLease::default() })
    }
}
