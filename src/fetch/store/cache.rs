//! The cache's folders and locks, and the files that are kept as they are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::entry;
use super::names::{DOWNLOADS, REDISTRIBS, STAGING};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::files::{create_shared_folder, remove_folder, write_atomic};
use crate::base::hint;
use crate::base::locks::{FileLock, Locks};
use crate::base::report;
use crate::catalog::{RedistribPin, Remote};
use crate::fetch::source::{Sources, Transfer};

pub struct Store {
    pub root: PathBuf,
    /// Searched after `root`, and never written.
    pub read_only: Vec<PathBuf>,
    pub sources: Sources,
}

impl Store {
    pub fn cached_redistrib(&self, sha256: Sha256) -> Option<Vec<u8>> {
        let read = |root: &Path| std::fs::read(root.join(REDISTRIBS).join(sha256.to_string())).ok();
        self.roots().filter_map(read).find(|bytes| Sha256::of(bytes) == sha256)
    }

    pub fn redistrib(&self, pin: &RedistribPin) -> Result<Vec<u8>> {
        let path = self.root.join(REDISTRIBS).join(pin.sha256.to_string());
        if let Some(bytes) = self.cached_redistrib(pin.sha256) {
            entry::mark_used(&path);
            return Ok(bytes);
        }
        let _in_use = self.lock_in_use(&pin.sha256.to_string());
        create_shared_folder(&self.root.join(REDISTRIBS)).map_err(|error| self.unwritable(error))?;
        self.save(&pin.remote(), pin.sha256, &path)?;
        Ok(fs_err::read(path)?)
    }

    /// Writes the verified file itself to `path`, all at once. Returns the bytes downloaded.
    pub fn save(&self, remote: &Remote, sha256: Sha256, path: &Path) -> Result<u64> {
        if let Some(release_list) = self.cached_redistrib(sha256) {
            return Ok(write_atomic(&release_list[..], path, 0o644).map(|()| 0)?);
        }
        let key = sha256.to_string();
        let _locks = (self.lock_in_use(&key), self.lock_for_filling(&key, remote)?);
        let download = self.root.join(DOWNLOADS).join(&key);
        let copy = |transfer: &Transfer| Ok(write_atomic(transfer.verifying_reader(sha256), path, 0o644)?);
        let ((), receipt) = self.sources.download(remote, Some(sha256), &download, copy)?;
        remove_folder(&download)?;
        Ok(receipt.bytes)
    }

    /// A folder for files that have no pin yet. It goes away when dropped, or at the next prune after a kill.
    pub fn scratch(&self) -> Result<Scratch> {
        let unusable = |error: std::io::Error| self.unwritable(error);
        let (key, parent) = ("scratch", self.root.join(STAGING).join("scratch"));
        let in_use = self.locks().in_use(key, note_pruning).map_err(unusable)?;
        create_shared_folder(&parent).map_err(unusable)?;
        Ok(Scratch { folder: tempfile::tempdir_in(parent).map_err(unusable)?, _in_use: in_use })
    }

    /// Keeps the entry from being pruned, in each cache where that is possible. A cache that cannot be locked still serves.
    pub(super) fn lock_in_use(&self, key: &str) -> Vec<FileLock> {
        let stacked = self.read_only.iter().filter_map(|root| Locks::of_cache(root).in_use_without_writing(key));
        let own = self.locks().in_use(key, note_pruning).ok().or_else(|| self.locks().in_use_without_writing(key));
        stacked.chain(own).collect()
    }

    pub(super) fn lock_for_filling(&self, key: &str, remote: &Remote) -> Result<FileLock> {
        let waiting = || report::note(format!("waiting for another job that is fetching {}", remote.filename));
        self.locks().filling(key, waiting).map_err(|error| self.unwritable(error))
    }

    pub(super) fn unwritable(&self, error: std::io::Error) -> Error {
        let is_shared = self.root.metadata().is_ok_and(|root| root.mode() & 0o020 != 0);
        let is_locked_out = is_shared && error.kind() == std::io::ErrorKind::PermissionDenied;
        let error = Error::from(error).context(format!("cannot write to the cache {}", self.root.display()));
        if is_locked_out {
            return error.with_hint(format!(
                "another user has made folders in it that only they can write; have them run `find {} \\( -type d -o -path '*/locks-v1/*' \\) -exec chmod g+rwX {{}} +`, or run again with a {} of your own",
 self.root.display(), hint::name("--cache-dir")
            ));
        }
        error.with_hint(format!(
            "run again with a {} that is writable and has room; a read-only cache can go under it with {}",
            hint::name("--cache-dir"),
            hint::name("--read-only-cache")
        ))
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.root).chain(&self.read_only).map(PathBuf::as_path)
    }

    pub(super) fn locks(&self) -> Locks {
        Locks::of_cache(&self.root)
    }
}

pub struct Scratch {
    pub folder: tempfile::TempDir,
    _in_use: FileLock,
}

fn note_pruning() {
    report::note("waiting for another job that is pruning the cache");
}
