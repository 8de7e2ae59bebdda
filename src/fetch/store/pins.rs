//! Compares part pins with the verified wheel that they describe. A pin may save bytes, but never changes the result.

use std::collections::BTreeMap;
use std::path::Path;

use super::cache::Store;
use super::entry::{self, Depth, OwnPins, PartDigests, StoredPart};
use super::names::PARTS;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Artifact, Part, PartPins};
use crate::fetch::archive::Inventory;

impl Store {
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

    pub(super) fn own_pins(&self, key: &str) -> Option<OwnPins> {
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
    if may_write && parts.values().all(|stored| stored.write_inventory().is_ok()) {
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
