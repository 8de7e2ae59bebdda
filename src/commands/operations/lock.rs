//! Adds a request to the lock, or checks that the lock would not change.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Operations;
use crate::base::error::{Error, Result};
use crate::base::exclusive::Exclusive;
use crate::base::files::write_atomic;
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::catalog::Product;
use crate::plan::lock::{self, Lock, Locker, changes};
use crate::plan::provider::PinIndex;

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
    /// All that was added, changed or dropped.
    pub changes: Vec<String>,
}

impl Operations {
    /// Writes the lock. Of several runs at once, none loses another's change.
    pub fn lock(&self, options: &LockOptions) -> Result<Locked> {
        // Working out the new lock may wait for the network, so others are only kept out while it is compared and written.
        loop {
            let old = self.read_lock()?;
            let new = self.updated_lock(&old, options)?;
            let is_unchanged = !old.is_converted && lock::to_text(&new.lock, "")? == lock::to_text(&old, "")?;
            if is_unchanged || self.write_unless_changed(&old, &new.lock)? {
                return Ok(new);
            }
        }
    }

    /// Fails unless the lock serves the selection, and all of its own sets, as it is.
    pub fn check_lock(&self, options: &LockOptions) -> Result<()> {
        let old = self.read_lock()?;
        let new = self.updated_lock(&old, &LockOptions { part_pins: false, ..options.clone() })?.lock;
        let Some(difference) = changes::first_fault(&old, &new) else {
            if !changes::describe(&old, &new).is_empty() {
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
        Err(Error::lock(format!("{} is out of date: {difference}", self.settings.lock_path()?.display()))
            .with_hint(format!("run {command}")))
    }

    /// False if another process has written the lock since `old` was read.
    fn write_unless_changed(&self, old: &Lock, new: &Lock) -> Result<bool> {
        // If the lock is a symbolic link, the link stays and its target is replaced.
        let path = self.settings.lock_path()?;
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
        let path = self.settings.lock_path()?;
        if path.exists() { lock::read(&path) } else { Ok(Lock::default()) }
    }

    fn updated_lock(&self, old: &Lock, options: &LockOptions) -> Result<Locked> {
        let store = self.settings.store()?;
        let sets = self.sets_to_lock(old, options, &store)?;
        let mut locker = Locker::new(old, PinIndex::new(old.pins.clone())?, &store);
        for (draft, asking) in &sets.drafts {
            let named = |error: Error| if sets.drafts.len() > 1 { error.context(draft.title()) } else { error };
            locker.add(draft, asking).map_err(named)?;
        }
        sets.kept.into_iter().for_each(|set| locker.keep(set));
        let lock = locker.finish(options.part_pins)?;
        Ok(Locked { changes: changes::describe(old, &lock), lock, moved: sets.moved })
    }
}
