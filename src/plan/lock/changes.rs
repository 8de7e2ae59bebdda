//! How a new lock differs from the old one: for `lock` to print, and for `lock --check` to fail on.

use std::collections::BTreeSet;

use super::set::LockedComponent;
use super::{Lock, LockedSet};
use crate::base::hint::{Hint, Setting};
use crate::base::report;
use crate::catalog::{Part, PartPins, StubPin};
use crate::plan::selection::Selection;

/// One line for each set that is added, changed or dropped, and for each component whose files change.
pub fn describe(old: &Lock, new: &Lock) -> Vec<String> {
    let all = |set: &LockedSet| Hint::Settings(settings_of(set, &set.selection)).for_shell();
    let mut lines = Vec::new();
    for pair in pairs(old, new) {
        match pair {
            (Some(old), Some(new)) => {
                let mut changes = Vec::from_iter((old.toolkit != new.toolkit).then(|| format!("was {}", old.title())));
                changes.extend(difference_of(&settings_of(old, &old.selection), &settings_of(new, &new.selection)));
                let names: BTreeSet<_> = old.plan.keys().chain(new.plan.keys()).collect();
                changes.extend(
                    names.into_iter().filter_map(|name| change_of(name, old.plan.get(name), new.plan.get(name))),
                );
                lines.extend(
                    (!changes.is_empty()).then(|| format!("changed {}:{}", new.title(), report::lines(changes))),
                );
            }
            (Some(old), None) => lines.push(format!("dropped {}: {}", old.title(), all(old))),
            (None, new) => lines.extend(new.map(|new| format!("added {}: {}", new.title(), all(new)))),
        }
    }
    lines
}

/// Why `lock` does not serve what `wanted` does, if it does not. A correction of a later catalog does not count.
pub fn first_fault(lock: &Lock, wanted: &Lock) -> Option<String> {
    let settings = |set: &LockedSet| {
        // The GPUs choose no file.
        let mut selection = Selection { compute_capabilities: Vec::new(), ..set.selection.clone() };
        if lock.is_converted {
            (selection.parts, selection.component_parts, selection.no_deps) = Default::default();
        }
        settings_of(set, &selection)
    };
    let pinned: BTreeSet<_> = lock.pins.filenames().collect();
    let fault = |pair: Pair| match pair {
        (Some(old), Some(new)) => {
            let python = old.toolkit.is_some() && !old.of_project && old.from_python != new.from_python;
            let difference = difference_of(&settings(old), &settings(new));
            let difference = difference.or_else(|| python.then(|| "takes other versions from Python".into()));
            (difference.map(|difference| format!("{} now {difference}", new.title())))
                .or_else(|| Some(format!("it lacks {}", lacking_file(old, new, &pinned)?)))
        }
        (Some(old), None) => Some(format!("nothing needs {}", old.title())),
        (None, new) => new.map(|new| format!("it lacks {}", new.title())),
    };
    let of_sets = pairs(lock, wanted).into_iter().find_map(fault);
    of_sets.or_else(|| wrong_part_pins(lock, wanted)).or_else(|| wrong_stub_pin(lock, wanted))
}

/// `adds A, and drops B`.
pub(super) fn difference_of(old: &[Setting], new: &[Setting]) -> Option<String> {
    let only = |verb: &str, here: &[Setting], there: &[Setting]| {
        let settings: Vec<_> = here.iter().filter(|setting| !there.contains(setting)).cloned().collect();
        (!settings.is_empty()).then(|| format!("{verb} {}", Hint::Settings(settings).for_shell()))
    };
    let both: Vec<_> = [only("adds", new, old), only("drops", old, new)].into_iter().flatten().collect();
    (!both.is_empty()).then(|| both.join(", and "))
}

fn settings_of(set: &LockedSet, selection: &Selection) -> Vec<Setting> {
    let platforms = selection.platforms.iter().map(|platform| Setting::new("--platform", platform.variable_value()));
    let also = set.also.iter().map(|name| Setting::new("--with", name));
    selection.shareable().settings().into_iter().chain(also).chain(platforms).collect()
}

/// A set as it was, and as it is.
type Pair<'a> = (Option<&'a LockedSet>, Option<&'a LockedSet>);

fn pairs<'a>(old: &'a Lock, new: &'a Lock) -> Vec<Pair<'a>> {
    let mut left: Vec<_> = old.sets.iter().collect();
    let mut pairs: Vec<Pair> = new.sets.iter().map(|set| (None, Some(set))).collect();
    // The likeliest partners come first, since an old lock may have several sets of the same versions.
    let rounds: [fn(&LockedSet, &LockedSet) -> bool; 3] = [
        |old, new| old.toolkit == new.toolkit && (new.toolkit.is_some() || old.selection == new.selection),
        |old, new| old.toolkit == new.toolkit && old.has_only_versions_of(&new.selection),
        |old, new| old.toolkit.is_none() && old.has_only_versions_of(&new.selection),
    ];
    for is_same in rounds {
        for (old, new) in pairs.iter_mut().filter(|(old, _)| old.is_none()) {
            *old = left.iter().position(|old| new.is_some_and(|new| is_same(old, new))).map(|index| left.remove(index));
        }
    }
    pairs.into_iter().chain(left.into_iter().map(|old| (Some(old), None))).collect()
}

fn change_of(name: &str, old: Option<&LockedComponent>, new: Option<&LockedComponent>) -> Option<String> {
    let version =
        |locked: &LockedComponent| locked.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    match (old, new) {
        (Some(old), Some(new)) if old.version != new.version => {
            Some(format!("{name}{} ->{}", version(old), version(new)))
        }
        (Some(old), Some(new)) => {
            let [before, after] = [old, new].map(|locked| locked.filenames().collect::<BTreeSet<_>>());
            let dropped = before.difference(&after).map(|file| format!("drops {file}"));
            let changes: Vec<_> = after.difference(&before).map(|file| format!("adds {file}")).chain(dropped).collect();
            let deps = (old.deps != new.deps).then(|| "has other dependencies".to_owned());
            let changes = report::list(changes.into_iter().chain(deps));
            (!changes.is_empty()).then(|| format!("{name} {changes}"))
        }
        (Some(old), None) => Some(format!("drops {name}{}", version(old))),
        (None, new) => Some(format!("adds {name}{}", version(new?))),
    }
}

/// A file that is recorded and not pinned, or one of a component whose record is absent or for another version.
fn lacking_file<'a>(old: &'a LockedSet, new: &'a LockedSet, pinned: &BTreeSet<String>) -> Option<&'a String> {
    // Where the product is the component, no correction changes its version, so its files must name that.
    let is_edited = |name: &String, record: &LockedComponent| {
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
    set.selection.names(name) || set.selection.versions.keys().any(|product| product.key() == name)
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
