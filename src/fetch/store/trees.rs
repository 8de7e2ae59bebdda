//! The trees that `cudapin run` keeps: `<key>/cuda/` is the tree, and `<key>/seal.json` says how it was left.
//!
//! Build folders remember paths, so a project's tree keeps its path and is written again in place when the selection
//! changes. That never happens under a running command: a job that needs other contents then takes a spare place.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cache::Store;
use super::entry;
use super::names::TREES;
use super::upkeep::children;
use crate::base::digest::{Hasher, Sha256};
use crate::base::error::Result;
use crate::base::files::{create_shared_folder, share_like_parent, write_atomic};
use crate::base::locks::FileLock;
use crate::base::report;

pub(super) const TREE: &str = "cuda";
const SEAL: &str = "seal.json";
const SPARE: &str = "-spare-";

/// The place of a tree, which pruning leaves alone while this exists.
pub struct CachedTree<'a> {
    store: &'a Store,
    key: String,
    pub folder: PathBuf,
    /// Stands for all that the tree should be made from.
    contents: Sha256,
    pub locks: Vec<FileLock>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Seal {
    contents: Sha256,
    tree: Sha256,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    /// It was written for these contents, and has not been touched.
    Sealed,
    /// Its files have other times or modes, which does not yet mean other contents.
    Touched,
    /// It was written for other contents, and has not been touched.
    Outdated,
    /// It is absent or unfinished, or both outdated and touched.
    Unknown,
}

impl Store {
    /// `owner` stands for the project and toolkit. Their own place has the number 0, and the others are spare ones.
    pub fn lease_tree(&self, owner: Sha256, number: usize, contents: Sha256) -> CachedTree<'_> {
        // Half of the digest keeps compilers' command lines short, and is still far too long to collide.
        let own = format!("{:.32}", owner.to_string());
        let key = if number == 0 { own } else { format!("{own}{SPARE}{number}") };
        let (locks, entry) = (self.lock_in_use(&key), self.trees_folder().join(&key));
        entry::mark_used(&entry);
        CachedTree { store: self, key, folder: entry.join(TREE), contents, locks }
    }

    pub fn trees_folder(&self) -> PathBuf {
        self.root.join(TREES)
    }
}

impl CachedTree<'_> {
    /// Stands for the present state of files outside the cache that a tree is made from.
    pub fn fingerprint_of<'a>(files: impl Iterator<Item = &'a Path>) -> Sha256 {
        fingerprint(files.map(|path| (path.to_owned(), path.metadata().ok())))
    }

    /// If the tree is sealed, keeps others from changing it for as long as its locks are held.
    pub fn hold_if_sealed(&mut self) -> bool {
        let seal = self.read_seal().filter(|seal| seal.contents == self.contents && seal.tree == self.fingerprint());
        let running = seal.iter().flat_map(|_| self.store.lock_in_use(&self.running_key())).collect::<Vec<_>>();
        // A job that changes the tree first removes the seal, and may have done so just before the lock was taken.
        let is_held = seal.is_some() && self.read_seal() == seal;
        self.locks.extend(running.into_iter().filter(|_| is_held));
        is_held
    }

    /// Like that, for the job that holds [`Self::lock_for_writing`] and has just found or made the tree right.
    pub fn hold(&mut self) {
        self.locks.extend(self.store.lock_in_use(&self.running_key()));
    }

    pub fn condition(&self) -> Condition {
        let seal = self.read_seal().filter(|_| self.folder.exists());
        match seal.map(|seal| (seal.contents == self.contents, seal.tree == self.fingerprint())) {
            Some((true, true)) => Condition::Sealed,
            Some((true, false)) => Condition::Touched,
            Some((false, true)) => Condition::Outdated,
            _ => Condition::Unknown,
        }
    }

    pub fn lock_for_writing(&self) -> Result<FileLock> {
        let waiting = || report::note("waiting for another job that is writing the same tree");
        let lock = self.store.locks().filling(&self.key, waiting);
        let created = lock.and_then(|lock| create_shared_folder(self.entry()).map(|()| lock));
        created.map_err(|error| self.store.unwritable(error))
    }

    /// Keeps commands from starting with the tree. Gives `None` if one is running with it.
    pub fn exclude_commands(&self) -> Result<Option<FileLock>> {
        self.store.locks().unless_in_use(&self.running_key()).map_err(|error| self.store.unwritable(error))
    }

    pub fn unseal(&self) -> Result<()> {
        let seal = self.entry().join(SEAL);
        if seal.exists() { Ok(fs_err::remove_file(seal)?) } else { Ok(()) }
    }

    /// Closes the tree to other users, before it gets copies of files that they may not be allowed to read.
    pub fn make_private(&self) -> Result<()> {
        Ok(fs_err::set_permissions(self.entry(), PermissionsExt::from_mode(0o700))?)
    }

    /// Moves the tree to an entry of its own, where it stays until it is pruned. Returns its new place.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let name = |number| self.store.trees_folder().join(format!("{}-edited-{number}", self.key));
        let entry = (1..).map(name).find(|entry| !entry.exists()).unwrap_or_default();
        create_shared_folder(&entry)?;
        fs_err::set_permissions(&entry, fs_err::metadata(self.entry())?.permissions())?;
        fs_err::rename(&self.folder, entry.join("edited"))?;
        Ok(entry.join("edited"))
    }

    /// Records the tree as it is now.
    pub fn seal(&self) -> Result<()> {
        // In a cache that a group shares, any member may have to prune it.
        for folder in walk(&self.folder).filter(|found| found.file_type().is_dir()) {
            share_like_parent(folder.path(), 0o077);
        }
        let seal = serde_json::to_vec(&Seal { contents: self.contents, tree: self.fingerprint() })?;
        Ok(write_atomic(&seal[..], &self.entry().join(SEAL), 0o444)?)
    }

    /// Removes the spare trees with other contents, unless they are in use or touched. A build folder that remembers
    /// one then fails or builds again, and does not go on with an earlier selection.
    pub fn remove_outdated_spares(&self) -> Result<()> {
        let start = format!("{}{SPARE}", self.key);
        for (key, entry) in children(&self.store.trees_folder()).filter(|(key, _)| key.starts_with(&start)) {
            let spare = CachedTree { key, folder: entry.join(TREE), locks: Vec::new(), ..*self };
            if spare.condition() == Condition::Outdated {
                self.store.remove_unless_in_use(&spare.key, &entry)?;
            }
        }
        Ok(())
    }

    fn entry(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    fn running_key(&self) -> String {
        format!("{}-running", self.key)
    }

    fn read_seal(&self) -> Option<Seal> {
        serde_json::from_slice(&std::fs::read(self.entry().join(SEAL)).ok()?).ok()
    }

    fn fingerprint(&self) -> Sha256 {
        let files = walk(&self.folder).filter(|found| !found.file_type().is_dir());
        fingerprint(files.map(|found| (found.path().to_owned(), found.path().symlink_metadata().ok())))
    }
}

fn walk(folder: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    walkdir::WalkDir::new(folder).into_iter().flatten()
}

/// Changes when a file is added, removed, replaced or written to. No file is read.
fn fingerprint(files: impl Iterator<Item = (PathBuf, Option<std::fs::Metadata>)>) -> Sha256 {
    let mut hasher = Hasher::default();
    for (path, found) in files {
        hasher.update(path.as_os_str().as_bytes());
        let facts = found.map(|it| [it.len(), it.mtime() as u64, it.mtime_nsec() as u64, it.ino(), it.mode().into()]);
        hasher.update(facts.unwrap_or_default().map(u64::to_le_bytes).as_flattened());
    }
    hasher.finish()
}
