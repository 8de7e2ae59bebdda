//! Adds a request to the lock, or checks that the lock would not change.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Operations;
use crate::base::error::{Error, Result};
use crate::base::exclusive::Exclusive;
use crate::base::files::write_atomic;
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::catalog::{Platform, Product};
use crate::fetch::store::Store;
use crate::plan::lock::{self, Lock, Locker, upgrade};
use crate::plan::provider::{Learner, PinIndex};
use crate::plan::resolve::LockedSet;
use crate::plan::selection::flags::Key;
use crate::plan::selection::{Request, Selection};

#[derive(Clone)]
pub struct LockOptions {
    /// Drops the sets that the lock has now.
    pub replace: bool,
    /// Downloads the files whose parts have no pins yet, to derive them.
    pub part_pins: bool,
    /// The products to move to their newest versions, in every set.
    pub upgrade: Vec<Product>,
}

pub struct Locked {
    pub lock: Lock,
    /// One line for each version that an upgrade changed.
    pub moved: Vec<String>,
}

impl Operations {
    /// Writes the lock. Of several runs at once, none loses another's change.
    pub fn lock(&self, options: &LockOptions) -> Result<Locked> {
        // Working out the new lock may wait for the network, so others are only kept out while it is compared and written.
        loop {
            let old = self.read_lock()?;
            let new = self.updated_lock(&old, options)?;
            if new.lock == old || self.write_unless_changed(&old, &new.lock)? {
                return Ok(new);
            }
        }
    }

    /// Fails unless the lock serves the selection, and all of its own sets, as it is.
    pub fn check_lock(&self, options: &LockOptions) -> Result<()> {
        let old = self.read_lock()?;
        let new = self.updated_lock(&old, &LockOptions { part_pins: false, ..options.clone() })?.lock;
        let Some(difference) = lock::difference(&old, &new) else {
            if old.sets.iter().map(|set| &set.plan).ne(new.sets.iter().map(|set| &set.plan)) {
                report::note(format!(
                    "the lock works as it is, and {} would add some corrections to it",
                    hint::command("lock")
                ));
            }
            return Ok(());
        };
        let request = &self.requests()?[0];
        let command = if options.upgrade.is_empty() {
            request.lock_command(&Vec::from_iter(options.replace.then(|| Setting::switch("--replace"))))
        } else {
            let products =
                Setting::new("--upgrade", report::join(options.upgrade.iter().map(|product| product.key()), ","));
            Hint::Command("lock".into(), request.lock_settings.iter().cloned().chain([products]).collect())
        };
        Err(Error::lock(format!("{} is out of date: {difference}", self.settings.lock_path().display()))
            .with_hint(format!("run {command}")))
    }

    /// False if another process has written the lock since `old` was read.
    fn write_unless_changed(&self, old: &Lock, new: &Lock) -> Result<bool> {
        // If the lock is a symbolic link, the link stays and its target is replaced.
        let path = self.settings.lock_path();
        let path = std::fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        fs_err::create_dir_all(folder)?;
        let _exclusive = Exclusive::take(&folder.join(".cudapin-writing-lock"), &path)?;
        if self.read_lock()? != *old {
            return Ok(false);
        }
        let earlier = if path.exists() { fs_err::read_to_string(&path)? } else { String::new() };
        let mode = path.metadata().map_or(0o644, |file| file.permissions().mode());
        write_atomic(lock::to_text(new, &earlier)?.as_bytes(), &path, mode)?;
        Ok(true)
    }

    pub(super) fn read_lock(&self) -> Result<Lock> {
        let path = self.settings.lock_path();
        if path.exists() { lock::read(&path) } else { Ok(Lock::default()) }
    }

    /// A selection is planned and added, and the other sets stay as they are. With none, every set is planned anew.
    fn updated_lock(&self, old: &Lock, options: &LockOptions) -> Result<Locked> {
        let (store, selected) = (self.settings.store()?, self.requests()?);
        let mut locker = Locker::new(old, PinIndex::new(old.pins.clone())?, &store);
        let mut sets = if options.replace { Vec::new() } else { old.sets.clone() };
        let moved = self.upgrade(&mut sets, &options.upgrade, old, &store)?;
        // With nothing selected and nothing locked, the empty request fails with "no version is set".
        if (!selected[0].has_no_version() && options.upgrade.is_empty()) || sets.is_empty() {
            selected.iter().try_for_each(|request| locker.add(request))?;
            sets.iter().try_for_each(|set| locker.keep(set))?;
        } else {
            self.give_flags(&mut sets)?;
            give_overrides(&mut sets, &selected[0])?;
            sets.iter()
                .flat_map(|set| set.requests(&selected[0].lock_settings))
                .try_for_each(|request| locker.add(&request))?;
        }
        Ok(Locked { lock: locker.finish(options.part_pins)?, moved })
    }

    /// With no version, `--platform` adds to every set. Any other choice would make a new set, so it needs versions.
    fn give_flags(&self, sets: &mut [LockedSet]) -> Result<()> {
        let (selection, given) = (&self.settings.selection, &self.settings.given);
        let is_flag = |key: &Key| given.get(key).is_some_and(|given| given.origin.starts_with("--"));
        let has_shape = self.settings.project_file().is_none()
            && (!selection.components.is_empty() || selection.parts.is_some() || selection.no_deps);
        if has_shape || [Key::Gcc, Key::Glibc, Key::From, Key::Capabilities].iter().any(is_flag) {
            return Err(Error::request("these flags describe a new set, but no version is set").with_hint(format!(
                "give them together with the set's versions, such as {}",
                Hint::Settings(
                    Selection { versions: sets[0].selection.versions.clone(), ..Selection::default() }.settings()
                )
            )));
        }
        for set in sets.iter_mut().filter(|_| is_flag(&Key::Platform)) {
            set.selection.platforms.extend(&selection.platforms);
            set.hosts.insert(Platform::host());
        }
        Ok(())
    }

    fn upgrade(&self, sets: &mut [LockedSet], products: &[Product], old: &Lock, store: &Store) -> Result<Vec<String>> {
        if products.is_empty() {
            return Ok(Vec::new());
        }
        let versions = Product::all().filter_map(|product| self.settings.given.get(&Key::Version(product)));
        let origins: BTreeSet<_> = versions.map(|given| &given.origin).collect();
        if let Some(flag) = origins.iter().find(|origin| origin.starts_with("--")) {
            return Err(Error::request(format!("--upgrade moves the sets that the lock holds, so it takes no {flag}"))
                .with_hint(format!("lock those versions first, then run {}", hint::command("lock --upgrade"))));
        }
        let learner = Learner::new(store, PinIndex::new(old.pins.clone())?);
        let mut moved = Vec::new();
        for set in sets.iter_mut().map(|set| &mut set.selection) {
            for product in products {
                let Some(newer) = upgrade::newer_version(set, *product, &learner) else { continue };
                let major = set.versions[&Product::CUDA].major();
                let build = if *product == Product::CUDA { String::new() } else { format!(" (for CUDA {major})") };
                let line = format!("{product} {} -> {newer}{build}", set.versions[product]);
                if !moved.contains(&line) {
                    moved.push(line);
                }
                set.versions.insert(*product, newer);
            }
        }
        if let Some(file) = self
            .settings
            .project_file()
            .filter(|file| !moved.is_empty() && origins.contains(&file.display().to_string()))
        {
            report::warn(format!("{} still names the earlier versions; change them there too", file.display()));
        }
        Ok(moved)
    }
}

/// An override that comes with no version goes to the sets that have its component, if they agree in their versions.
fn give_overrides(sets: &mut [LockedSet], request: &Request) -> Result<()> {
    for replacement in &request.overrides {
        let has_component = |set: &LockedSet| set.plan.contains_key(&replacement.component);
        let is_known = sets.iter().any(has_component);
        let mut chosen: Vec<_> = sets.iter_mut().filter(|set| !is_known || has_component(set)).collect();
        if is_known && chosen.iter().any(|set| set.selection.versions != chosen[0].selection.versions) {
            return Err(Error::request(format!(
                "the override of {} could belong to sets of different versions",
                replacement.component
            ))
            .with_hint("give it together with the versions of its set"));
        }
        chosen.iter_mut().for_each(|set| set.selection.add_override(replacement.clone()));
    }
    Ok(())
}
