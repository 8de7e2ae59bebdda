//! Adds a request to the lock, or checks that the lock would not change.

use std::path::Path;

use super::Operations;
use crate::catalog::Product;
use crate::error::{Error, Result};
use crate::lock::{self, Locker, upgrade};
use crate::request::Request;
use crate::resolve::{Lock, VersionSet};
use crate::store::Store;
use crate::sys::exclusive::Exclusive;
use crate::sys::files::write_atomic;

#[derive(Clone)]
pub struct LockOptions {
    /// Drops the sets and overrides that the lock has now.
    pub replace: bool,
    /// Downloads the wheels whose parts have no pins yet, to derive them.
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
            let new = self.updated_lock(&old, options, |locker| locker.finish(options.part_pins))?;
            if new.lock == old || self.write_unless_changed(&old, &new.lock)? {
                return Ok(new);
            }
        }
    }

    /// Fails if `lock` would change the lock.
    pub fn check_lock(&self, options: &LockOptions) -> Result<()> {
        let old = self.read_lock()?;
        let new = self.updated_lock(&old, options, |locker| locker.finish_for_check(&old))?;
        let Some(difference) = lock::difference(&old, &new.lock) else { return Ok(()) };
        let mut request = self.settings.requests()?.swap_remove(0);
        request.lock_flags.extend(options.replace.then(|| "--replace".into()));
        if !options.upgrade.is_empty() {
            request.versions.clear();
            request.lock_flags.push("--upgrade".into());
            request.lock_flags.extend(options.upgrade.iter().map(|product| product.key().into()));
        }
        Err(Error::lock(format!("{} is out of date: {difference}", self.settings.lock_path().display()))
            .with_hint(format!("run `{}`", request.lock_command())))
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
        write_atomic(lock::to_text(new)?.as_bytes(), &path, 0o644)?;
        Ok(true)
    }

    fn read_lock(&self) -> Result<Lock> {
        let path = self.settings.lock_path();
        if path.exists() { lock::read(&path) } else { Ok(Lock::default()) }
    }

    fn updated_lock(
        &self,
        old: &Lock,
        options: &LockOptions,
        finish: impl FnOnce(Locker) -> Result<Lock>,
    ) -> Result<Locked> {
        let (store, selected) = (self.settings.store()?, self.settings.requests()?);
        let kept = if options.replace { &Lock::default() } else { old };
        let mut locker = Locker::new(old.clone(), &store)?;
        for replacement in kept.overrides.iter().chain(&selected[0].overrides) {
            locker.add_override(replacement)?;
        }
        let mut sets = kept.sets.clone();
        let moved = self.upgrade(&mut sets, &options.upgrade, &store)?;
        let mut requests: Vec<Request> = sets.iter().flat_map(VersionSet::requests).collect();
        // With nothing selected and nothing locked, the empty request fails with "no version is set".
        if (!selected[0].is_empty() && options.upgrade.is_empty()) || requests.is_empty() {
            requests.extend(selected);
        }
        locker.add_all(&requests)?;
        Ok(Locked { lock: finish(locker)?, moved })
    }

    fn upgrade(&self, sets: &mut [VersionSet], products: &[Product], store: &Store) -> Result<Vec<String>> {
        if products.is_empty() {
            return Ok(Vec::new());
        }
        let flagged =
            Product::all().find(|product| self.settings.variables.flags.contains_key(&product.version_variable()));
        if let Some(product) = flagged {
            return Err(Error::request(format!(
                "--upgrade moves the sets that the lock holds, so it takes no --{}",
                product.key()
            ))
            .with_hint("lock those versions first, then run `cudapin lock --upgrade`"));
        }
        let index = self.settings.pin_index()?;
        let mut moved = Vec::new();
        for set in sets {
            let major = set.cuda.major();
            for product in products {
                let Some(newer) = upgrade::newer_version(set, *product, &index, store) else { continue };
                let version = set.others.get_mut(product).unwrap_or(&mut set.cuda);
                let build = if *product == Product::CUDA { String::new() } else { format!(" (for CUDA {major})") };
                let line = format!("{product} {version} -> {newer}{build}");
                if !moved.contains(&line) {
                    moved.push(line);
                }
                *version = newer;
            }
        }
        Ok(moved)
    }
}
