//! Derives the pins that let a wheel be read in part.

use crate::base::error::{ErrorKind, Result};
use crate::base::report;
use crate::catalog::{Artifact, Component, Part, Pins, StubPin};
use crate::fetch::store::Store;

pub struct Splittable {
    pub artifact: Artifact,
    stub_pins: Vec<StubPin>,
    wants_stub_pins: bool,
}

impl Splittable {
    pub fn new(component: &Component, artifact: Artifact, stub_pins: Vec<StubPin>) -> Self {
        let has_libraries = artifact.part_pins.as_ref().is_none_or(|pins| pins.libs.is_some());
        let is_lacking = stub_pins.is_empty() || stub_pins.iter().any(StubPin::lacks_restart_points);
        let wants_stub_pins = is_lacking && has_libraries && component.parts.contains(&Part::Stubs);
        Self { artifact, stub_pins, wants_stub_pins }
    }

    pub fn lacks_pins(&self) -> bool {
        self.artifact.part_pins.is_none() || self.wants_stub_pins
    }

    /// The pins that it has, corrected if the wheel is at hand.
    pub fn checked_pins(&self, store: &Store) -> Pins {
        Pins {
            parts: Vec::from_iter(store.checked_part_pins(&self.artifact)),
            stubs: store.checked_stub_pins(&self.artifact, &self.stub_pins),
            ..Pins::default()
        }
    }

    /// The pins that it lacks. This downloads the whole wheel, unless a cache has it.
    pub fn derive_pins(&self, store: &Store) -> Result<Pins> {
        let mut pins = Pins::default();
        if self.artifact.part_pins.is_none() {
            pins.parts.push(store.derive_part_pins(&self.artifact)?);
        }
        if self.wants_stub_pins {
            match store.derive_stub_pins(&self.artifact, &self.stub_pins) {
                // The wheel's other parts are still of use.
                Err(error) if error.kind() == ErrorKind::Archive => report::note(error.without_details()),
                outcome => pins.stubs = outcome?,
            }
        }
        Ok(pins)
    }
}
