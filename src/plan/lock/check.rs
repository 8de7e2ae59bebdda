//! Whether a lock serves its selections as it is. A correction that a later catalog brings does not count against it.

use std::collections::BTreeSet;

use super::Lock;
use crate::base::hint::Hint;
use crate::catalog::{Part, PartPins, StubPin};
use crate::plan::resolve::{ComponentRecord, LockedSet};
use crate::plan::selection::Selection;

/// The first thing that `wanted` has and `lock` lacks, or the reverse.
pub fn difference(lock: &Lock, wanted: &Lock) -> Option<String> {
    let identity = |set: &LockedSet| if lock.is_converted { as_in_format_1(set.identity()) } else { set.identity() };
    let describe = |set: &LockedSet| Hint::Settings(set.identity().settings()).for_shell();
    let pinned: BTreeSet<_> = lock.pins.filenames().collect();
    for new in &wanted.sets {
        let old = lock.sets.iter().find(|old| identity(old) == identity(new));
        let has = |platform: &&_| old.is_some_and(|old| old.selection.platforms.contains(platform));
        if let Some(platform) = new.selection.platforms.iter().find(|platform| !has(platform)) {
            return Some(format!("it lacks {} for {platform}", describe(new)));
        }
        if let Some(file) = old.and_then(|old| lacking_file(old, new, &pinned)) {
            return Some(format!("it lacks {file}"));
        }
    }
    let is_needed = |old: &LockedSet| {
        let same = wanted.sets.iter().filter(|new| identity(new) == identity(old));
        old.selection.platforms.is_subset(&same.flat_map(|new| new.selection.platforms.iter().copied()).collect())
    };
    let unneeded = lock.sets.iter().find(|old| !is_needed(old)).map(|old| format!("nothing needs {}", describe(old)));
    unneeded.or_else(|| wrong_part_pins(lock, wanted)).or_else(|| wrong_stub_pin(lock, wanted))
}

fn as_in_format_1(selection: Selection) -> Selection {
    Selection { component_parts: Default::default(), no_deps: false, parts: None, from: None, ..selection }
}

/// A file that is recorded and not pinned, or one of a component whose record is absent or for another version.
fn lacking_file<'a>(old: &'a LockedSet, new: &'a LockedSet, pinned: &BTreeSet<String>) -> Option<&'a String> {
    // Where the product is the component, no correction changes its version, so its files must name that.
    let is_edited = |name: &String, record: &ComponentRecord| {
        let names_release =
            |file: &String| record.release.iter().all(|release| file.contains(&release.release().to_string()));
        new.selection.versions.keys().any(|product| product.key() == name) && !record.filenames().all(names_release)
    };
    let is_stale = |name: &String, release| match old.plan.get(name) {
        Some(record) => {
            record.release != release || is_edited(name, record) || (record.files.is_empty() && is_named(new, name))
        }
        None => is_named(new, name) || old.plan.is_empty(),
    };
    let stale = new.plan.iter().filter(|(name, record)| is_stale(name, record.release.clone()));
    let unpinned = old.plan.values().flat_map(|record| record.filenames()).filter(|name| !pinned.contains(*name));
    stale.flat_map(|(_, record)| record.filenames()).chain(unpinned).next()
}

fn is_named(set: &LockedSet, name: &String) -> bool {
    set.selection.components.contains(name) || set.selection.versions.keys().any(|product| product.key() == name)
}

/// A lock may lack part pins, since they only save bytes. Those that it has must be right.
fn wrong_part_pins(lock: &Lock, wanted: &Lock) -> Option<String> {
    let contents = |row: &PartPins| (row.size, Part::ALL.map(|part| row.digest(part)));
    let is_wrong = |row: &&PartPins| {
        wanted.pins.parts.iter().any(|right| right.wheel == row.wheel && contents(right) != contents(row))
    };
    lock.pins.parts.iter().find(is_wrong).map(|row| format!("the part pins of {} contradict the wheel", row.wheel.text))
}

fn wrong_stub_pin(lock: &Lock, wanted: &Lock) -> Option<String> {
    let right = &wanted.pins.stubs;
    let is_wrong = |row: &&StubPin| right.iter().any(|right| right.wheel == row.wheel) && !right.contains(row);
    let row = lock.pins.stubs.iter().find(is_wrong)?;
    Some(format!("the stub pin of {} contradicts {}", row.path, row.wheel.text))
}
