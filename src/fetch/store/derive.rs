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
        let _filling = self.lock_for_filling(&key, &whole.remote)?;
        self.fill(&whole, &key, &Part::ALL.into(), &[])?;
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

    /// The pins of a wheel's libraries, from the whole verified wheel, which is downloaded if no cache has it.
    pub fn derive_stub_pins(&self, artifact: &Artifact) -> Result<Vec<StubPin>> {
        self.stub_pins_like(artifact, &[])
    }

    fn stub_pins_like(&self, artifact: &Artifact, existing: &[StubPin]) -> Result<Vec<StubPin>> {
        let whole = Artifact { part_pins: None, ..artifact.clone() };
        let leases = self.obtain_all(&[(&whole, Need::of([Part::Libs].into()))])?;
        leases.part(&whole, Part::Libs).map_or(Ok(Vec::new()), |libraries| pins_of(artifact, libraries, existing))
    }

    /// The pins that a lock should hold in place of `pins`: the wheel's own if a cache or a local folder has it.
    pub fn checked_stub_pins(&self, artifact: &Artifact, pins: &[StubPin]) -> Vec<StubPin> {
        let may_differ = !are_in_catalog(pins) && self.is_at_hand(artifact);
        may_differ.then(|| self.stub_pins_like(artifact, pins).ok()).flatten().unwrap_or_else(|| pins.to_vec())
    }
}
