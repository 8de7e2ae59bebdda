//! Derives part pins and stub pins from a whole verified wheel.

use super::cache::Store;
use super::find::Need;
use super::names::key;
use super::pins::is_in_catalog;
use super::stubs::{are_in_catalog, pins_of};
use crate::base::error::{Error, Result};
use crate::catalog::{Artifact, Part, PartPins, StubPin};

impl Store {
    /// The pins of a wheel's parts, from the whole verified wheel, which is downloaded if no cache has it.
    pub fn derive_part_pins(&self, artifact: &Artifact) -> Result<PartPins> {
        let whole = Artifact { part_pins: None, ..artifact.clone() };
        let key = key(&whole);
        let _in_use = self.lock_in_use(&key);
        if let Some(own) = self.own_pins(&key) {
            return Ok(own.pins);
        }
        self.fill_for_pins(&whole, &key)?;
        let own =
            self.own_pins(&key).ok_or_else(|| Error::archive(format!("{} is not a wheel", whole.remote.filename)));
        Ok(own?.pins)
    }

    /// The pins that a lock should hold: the wheel's own if a cache or a local folder has it, else the artifact's.
    pub fn checked_part_pins(&self, artifact: &Artifact) -> Option<PartPins> {
        let pins = artifact.part_pins.as_ref()?;
        let own =
            (!is_in_catalog(pins) && self.is_at_hand(artifact)).then(|| self.derive_part_pins(artifact).ok()).flatten();
        Some(own.map_or_else(|| pins.clone(), |own| PartPins { wheel: pins.wheel.clone(), ..own }))
    }

    /// Whether a cache or a local folder has the whole wheel.
    fn is_at_hand(&self, artifact: &Artifact) -> bool {
        self.own_pins(&key(artifact)).is_some() || self.sources.has_local_copy(&artifact.remote)
    }

    /// The pins of a wheel's libraries, from the whole verified wheel. That is downloaded if no cache has its
    /// libraries, or the restart points that they need. Those of `existing` that are right keep their digests.
    pub fn derive_stub_pins(&self, artifact: &Artifact, existing: &[StubPin]) -> Result<Vec<StubPin>> {
        let whole = Artifact { part_pins: None, ..artifact.clone() };
        let key = key(&whole);
        let _in_use = self.lock_in_use(&key);
        if self.missing(&whole, &Need::of([Part::Libs].into())).is_empty() {
            let pins = self.stub_pins_like(artifact, existing)?;
            if !pins.iter().any(StubPin::lacks_restart_points) {
                return Ok(pins);
            }
        }
        self.fill_for_pins(&whole, &key)?;
        self.stub_pins_like(artifact, existing)
    }

    /// With only those restart points that a cache has.
    fn stub_pins_like(&self, artifact: &Artifact, existing: &[StubPin]) -> Result<Vec<StubPin>> {
        let whole = Artifact { part_pins: None, ..artifact.clone() };
        let leases = self.obtain_all(&[(&whole, Need::of([Part::Libs].into()))])?;
        let Some(libraries) = leases.part(&whole, Part::Libs) else { return Ok(Vec::new()) };
        let mut pins = pins_of(artifact, libraries, existing)?;
        let mut points = self.cached_restart_points(&key(&whole)).unwrap_or_default();
        for pin in &mut pins {
            pin.restart_points = points.remove(&pin.path);
        }
        Ok(pins)
    }

    /// The pins that a lock should hold in place of `pins`: the wheel's own if a cache or a local folder has it.
    pub fn checked_stub_pins(&self, artifact: &Artifact, pins: &[StubPin]) -> Vec<StubPin> {
        let needs_wheel =
            pins.iter().any(|pin| pin.tables().end_late()) && self.cached_restart_points(&key(artifact)).is_none();
        let own = match !are_in_catalog(pins) && self.is_at_hand(artifact) {
            true if needs_wheel && self.sources.has_local_copy(&artifact.remote) => {
                self.derive_stub_pins(artifact, pins).ok()
            }
            true => self.stub_pins_like(artifact, pins).ok(),
            false => None,
        };
        let mut own = own.unwrap_or_else(|| pins.to_vec());
        for pin in own.iter_mut().filter(|pin| pin.lacks_restart_points()) {
            pin.restart_points = pins.iter().find(|old| *old == pin).and_then(StubPin::known_restart_points).cloned();
        }
        own
    }
}
