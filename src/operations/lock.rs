//! Adds a request to the lock, or checks that the lock would not change.

use super::Operations;
use crate::error::{Error, Result};
use crate::lock::{self, Locker};
use crate::request::Request;
use crate::resolve::{Lock, VersionSet};
use crate::sys::files::write_atomic;

pub struct LockOptions {
    /// Drops the sets and overrides that the lock has now.
    pub replace: bool,
    /// Downloads the wheels whose parts have no pins yet, to derive them.
    pub part_pins: bool,
}

impl Operations {
    /// Writes the lock, and returns it.
    pub fn lock(&self, options: &LockOptions) -> Result<Lock> {
        let path = self.settings.lock_path();
        let old = self.read_lock()?;
        let new = self.updated_lock(&old, options)?;
        if new != old {
            // If the lock is a symbolic link, the link stays and its target is replaced.
            let target = std::fs::canonicalize(&path).unwrap_or(path);
            write_atomic(lock::to_text(&new)?.as_bytes(), &target, 0o644)?;
        }
        Ok(new)
    }

    /// Fails if `lock` would change the lock.
    pub fn check_lock(&self, options: &LockOptions) -> Result<()> {
        let old = self.read_lock()?;
        let new = self.updated_lock(&old, &LockOptions { part_pins: false, ..*options })?;
        let Some(difference) = lock::difference(&old, &new) else { return Ok(()) };
        Err(Error::lock(format!("{} is out of date: {difference}", self.settings.lock_path().display()))
            .with_hint(format!("run `{}`", self.settings.requests()?[0].lock_command())))
    }

    fn read_lock(&self) -> Result<Lock> {
        let path = self.settings.lock_path();
        if path.exists() { lock::read(&path) } else { Ok(Lock::default()) }
    }

    fn updated_lock(&self, old: &Lock, options: &LockOptions) -> Result<Lock> {
        let (store, selected) = (self.settings.store()?, self.settings.requests()?);
        let kept = if options.replace { &Lock::default() } else { old };
        let mut locker = Locker::new(old.clone(), &store)?;
        for replacement in kept.overrides.iter().chain(&selected[0].overrides) {
            locker.add_override(replacement)?;
        }
        let mut requests: Vec<Request> = kept.sets.iter().flat_map(VersionSet::requests).collect();
        // With nothing selected and nothing locked, the empty request fails with "no version is set".
        if !selected[0].is_empty() || requests.is_empty() {
            requests.extend(selected);
        }
        locker.add_all(&requests)?;
        locker.finish(options.part_pins)
    }
}
