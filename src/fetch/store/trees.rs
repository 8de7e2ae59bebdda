//! The trees that `cudapin run` keeps: `<key>/cuda/` is the tree, and `<key>/seal.json` says how it was left.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cache::Store;
use super::entry;
use super::names::TREES;
use crate::base::digest::{Hasher, Sha256};
use crate::base::error::Result;
use crate::base::files::{create_shared_folder, share_like_parent, write_atomic};
use crate::base::locks::FileLock;
use crate::base::report;

pub(super) const TREE: &str = "cuda";
const SEAL: &str = "seal.json";

/// The place of a tree, which pruning leaves alone while this exists.
pub struct CachedTree<'a> {
    store: &'a Store,
    key: String,
    pub folder: PathBuf,
    /// The fingerprint of the installed files that the tree is made from.
    inputs: Sha256,
    pub in_use: Vec<FileLock>,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    inputs: Sha256,
    tree: Sha256,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    /// Neither the tree nor its inputs have been touched.
    Sealed,
    /// Its files have other times or modes, which does not yet mean other contents.
    Touched,
    /// It is absent or unfinished, or its inputs have changed.
    Outdated,
}

impl Store {
    /// `inputs` are the files outside the cache that the tree is made from.
    pub fn lease_tree<'a>(&self, digest: Sha256, inputs: impl Iterator<Item = &'a Path>) -> CachedTree<'_> {
        // Half of the digest keeps compilers' command lines short, and is still far too long to collide.
        let key = format!("{:.32}", digest.to_string());
        let (in_use, entry) = (self.lock_in_use(&key), self.root.join(TREES).join(&key));
        entry::mark_used(&entry);
        let inputs = fingerprint(inputs.map(|path| (path.to_owned(), path.metadata().ok())));
        CachedTree { store: self, key, folder: entry.join(TREE), inputs, in_use }
    }
}

impl CachedTree<'_> {
    pub fn is_sealed(&self) -> bool {
        self.condition() == Condition::Sealed
    }

    pub fn condition(&self) -> Condition {
        let seal = std::fs::read(self.folder.with_file_name(SEAL)).ok();
        match seal.and_then(|json| serde_json::from_slice::<Seal>(&json).ok()) {
            Some(seal) if seal.inputs != self.inputs || !self.folder.exists() => Condition::Outdated,
            Some(seal) if seal.tree == self.fingerprint() => Condition::Sealed,
            Some(_) => Condition::Touched,
            None => Condition::Outdated,
        }
    }

    pub fn lock_for_writing(&self) -> Result<FileLock> {
        let waiting = || report::note("waiting for another job that is writing the same tree");
        let lock = self.store.locks().filling(&self.key, waiting);
        let entry = self.store.root.join(TREES).join(&self.key);
        lock.and_then(|lock| create_shared_folder(&entry).map(|()| lock)).map_err(|error| self.store.unwritable(error))
    }

    /// Moves the tree to an entry of its own, where it stays until it is pruned. Returns its new place.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let name = |number| self.store.root.join(TREES).join(format!("{}-edited-{number}", self.key));
        let place = (1..).map(name).find(|place| !place.exists()).unwrap_or_default();
        fs_err::rename(&self.folder, &place)?;
        entry::mark_used(&place);
        Ok(place)
    }

    /// Records the tree as it is now.
    pub fn seal(&self) -> Result<()> {
        // In a cache that a group shares, any member may have to prune it.
        for folder in walk(&self.folder).filter(|found| found.file_type().is_dir()) {
            share_like_parent(folder.path(), 0o077);
        }
        let seal = serde_json::to_vec(&Seal { inputs: self.inputs, tree: self.fingerprint() })?;
        Ok(write_atomic(&seal[..], &self.folder.with_file_name(SEAL), 0o444)?)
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
