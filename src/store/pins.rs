//! Compares part pins with the verified wheel that they describe. A pin may save bytes, but never changes the result.

use std::collections::BTreeMap;
use std::path::Path;

use super::entry::{self, Depth, StoredPart};
use super::{PARTS, Store, key};
use crate::archive::Inventory;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Artifact, Part, PartPins};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::hint;
use crate::report;

/// The digest of each part that has files.
pub(super) type PartDigests = BTreeMap<Part, Sha256>;

/// What a wheel that was verified whole says about its parts.
pub(super) struct OwnPins {
    pub pins: PartPins,
    /// The digests if large files are taken to be what the wheel's RECORD claims. cudapin 0.1.0 derived its pins that
    /// way, so a lock may hold these. They differ from `pins` only if RECORD is stale.
    pub by_record: PartDigests,
}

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
    pub(super) fn is_at_hand(&self, artifact: &Artifact) -> bool {
        self.own_pins(&key(artifact)).is_some() || self.sources.has_local_copy(&artifact.remote)
    }

    /// Fails if a cache has the whole wheel, and the artifact's part pins describe other files.
    pub(super) fn check_part_pins(&self, artifact: &Artifact, key: &str) -> Result<()> {
        let Some(pins) = &artifact.part_pins else { return Ok(()) };
        let recorded = self.roots().find_map(|root| entry::read_part_pins(&root.join(PARTS).join(key)));
        if recorded.is_none_or(|recorded| recorded.size == pins.size && digests(&recorded) == digests(pins)) {
            return Ok(());
        }
        let Some(own) = self.own_pins(key) else { return Ok(()) };
        let (filename, pinned, real) = (&artifact.remote.filename, digests(pins), digests(&own.pins));
        if pins.size == own.pins.size && (pinned == real || pinned == own.by_record) {
            if pinned != real && !is_in_catalog(pins) {
                report::warn(format!(
                    "the part pins of {filename} were taken from its RECORD, which is stale; {} corrects them",
                    hint::command("lock")
                ));
            }
            return Ok(());
        }
        let differing =
            Part::ALL.into_iter().filter(|part| pinned.get(part) != real.get(part)).map(|part| part.to_string());
        let differing = differing.chain((pins.size != own.pins.size).then(|| "size".into()));
        let error = Error::integrity(format!(
            "the part pins of {filename} contradict the verified wheel, in: {}",
            report::list(differing)
        ));
        Err(match is_in_catalog(pins) {
            true => error.with_hint(format!("the cache is damaged; run {}", hint::command("cache prune --all"))),
            false => error.with_hint(format!("run {}, which corrects them", hint::command("lock"))),
        })
    }

    fn own_pins(&self, key: &str) -> Option<OwnPins> {
        self.roots().find_map(|root| {
            let entry = root.join(PARTS).join(key);
            let pins = entry::read_part_pins(&entry)?;
            match entry::read_digests_by_record(&entry) {
                Some(by_record) => Some(OwnPins { pins, by_record }),
                None => rehash_old_entry(&entry, &pins, root == self.root),
            }
        })
    }
}

/// An entry that cudapin 0.1.0 wrote has RECORD's digests for its large files. This finds the real ones.
fn rehash_old_entry(entry: &Path, recorded: &PartPins, may_write: bool) -> Option<OwnPins> {
    let mut parts = BTreeMap::new();
    for part in Part::ALL {
        let mut stored = StoredPart::open(&entry.join(part.to_string()), Depth::Metadata, may_write).ok()??;
        stored.rehash().ok()?;
        parts.insert(part, stored);
    }
    let real = digests_of(parts.iter().map(|(part, stored)| (part, &stored.inventory)));
    let pins = PartPins::new(recorded.wheel.clone(), recorded.wheel_sha256, recorded.size, recorded.tail, &real);
    let own = OwnPins { pins, by_record: digests(recorded) };
    if may_write && parts.values().all(|stored| stored.record().is_ok()) {
        // A failure only means that the next run hashes again.
        entry::write_own_pins(entry, &own).ok();
    }
    Some(own)
}

/// The catalog's pins are part of cudapin. Any others come from a lock, which people can edit.
pub(super) fn is_in_catalog(pins: &PartPins) -> bool {
    CATALOG.parts.contains(pins)
}

pub(super) fn digests(pins: &PartPins) -> PartDigests {
    Part::ALL.into_iter().filter_map(|part| Some((part, pins.digest(part)?))).collect()
}

pub(super) fn digests_of<'a>(parts: impl IntoIterator<Item = (&'a Part, &'a Inventory)>) -> PartDigests {
    parts.into_iter().filter_map(|(part, inventory)| Some((*part, inventory.pin()?))).collect()
}
