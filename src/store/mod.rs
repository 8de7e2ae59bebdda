//! The cache of unpacked parts, keyed by digest and shared between processes.

mod entry;
mod fill;
mod find;
mod lease;
mod pins;
mod stubs;
pub mod upkeep;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use entry::StoredPart;
pub use lease::Leases;

use crate::catalog::{Artifact, Layout, Part, Parts, RedistribPin, Remote, StubPin};
use crate::digest::Sha256;
use crate::error::{Error, ErrorKind, Result};
use crate::hint;
use crate::report;
use crate::source::{Sources, Transfer};
use crate::sys::files::{create_shared_folder, remove_folder, write_atomic};
use crate::sys::locks::{FileLock, Locks};
use crate::sys::parallel;
use lease::CacheLease;

/// Each folder's name carries its format, so that releases of cudapin can share a cache.
const PARTS: &str = "parts-v1";
const DOWNLOADS: &str = "downloads-v1";
const REDISTRIBS: &str = "manifests-v1";
const STAGING: &str = "staging-v1";

/// Downloads at once. The fewest is more than a small machine has cores, because the network often sets the pace.
const MIN_JOBS: usize = 4;
const MAX_JOBS: usize = 8;

type StoredParts = BTreeMap<Part, StoredPart>;

/// What a job needs of one archive.
#[derive(Clone, Default)]
pub struct Need {
    pub parts: Parts,
    /// Set if it also needs the symbols of the shared libraries. With no pins, the libraries themselves are taken.
    pub stubs: Option<Vec<StubPin>>,
}

impl Need {
    pub fn of(parts: Parts) -> Self {
        Self { parts, stubs: None }
    }

    fn add(&mut self, other: &Self) {
        self.parts.extend(&other.parts);
        if let Some(pins) = &other.stubs {
            self.stubs.get_or_insert_default().extend(pins.iter().cloned());
        }
    }
}

pub struct Store {
    pub root: PathBuf,
    /// Searched after `root`, and never written.
    pub read_only: Vec<PathBuf>,
    pub sources: Sources,
}

impl Store {
    /// Largest first, several at once. An archive that is named twice is fetched once.
    pub fn obtain_all(&self, wanted: &[(&Artifact, Need)]) -> Result<Leases> {
        let mut by_key = BTreeMap::new();
        for (artifact, need) in wanted {
            by_key.entry(key(artifact)).or_insert((*artifact, Need::default())).1.add(need);
        }
        let mut order: Vec<_> = by_key.into_values().collect();
        order.sort_by_key(|(artifact, _)| std::cmp::Reverse(artifact.size_hint));
        let threads = parallel::cores().clamp(MIN_JOBS, MAX_JOBS);

        // The caches come first, so that a file that no source serves is reported before anything is downloaded.
        let cached = parallel::map(&order, threads, |(artifact, need)| self.lease_cached(artifact, need))?;
        let (mut leases, mut incomplete) = (Leases::default(), Vec::new());
        for (request @ (artifact, _), (lease, is_complete)) in order.iter().zip(cached) {
            leases.0.insert(key(artifact), lease);
            incomplete.extend((!is_complete).then_some(request));
        }
        let fetch =
            |(artifact, need): &&(&Artifact, Need)| Ok::<_, Error>((key(artifact), self.fetch(artifact, need)?));
        leases.merge(Leases(parallel::map(&incomplete, threads, fetch)?.into_iter().collect()));

        // A read-only cache that has no lock files cannot be kept from pruning, so it may have lost parts meanwhile.
        for request @ (artifact, _) in &order {
            if leases.0[&key(artifact)].parts.values().any(|part| !part.folder.exists()) {
                leases.merge(Leases([fetch(&request)?].into()));
            }
        }
        Ok(leases)
    }

    /// What the caches hold of `need`, and whether that leaves nothing to fetch.
    fn lease_cached(&self, artifact: &Artifact, need: &Need) -> Result<(CacheLease, bool)> {
        let key = key(artifact);
        let in_use = self.lock_in_use(&key);
        self.check_part_pins(artifact, &key)?;
        let found = self.find(artifact, need);
        if found.lacks_something() {
            self.sources.check_may_serve(&artifact.remote).map_err(|error| self.suggest_archive(artifact, error))?;
        }
        entry::mark_used(&self.root.join(PARTS).join(&key));
        let is_complete = !found.lacks_something() && found.unconfirmed.is_empty();
        Ok((CacheLease { in_use, ..found.into_lease(artifact, need)? }, is_complete))
    }

    /// The caller keeps the entry in use.
    fn fetch(&self, artifact: &Artifact, need: &Need) -> Result<CacheLease> {
        let key = key(artifact);
        let filling = self.lock_for_filling(&key, &artifact.remote);
        // Another job may have filled the entry while this one waited for the lock.
        let mut found = self.find(artifact, need);
        let (wanted, mut receipt) = (&found.missing | &found.unconfirmed, None);
        let is_complete = wanted.is_empty() && found.missing_stubs.is_empty();
        if !is_complete {
            found.damage.iter().for_each(|damage| report::warn(format!("{damage}; fetching it again")));
            if wanted.contains(&Part::Libs) && !need.parts.contains(&Part::Libs) && artifact.wheel_name().is_some() {
                report::note(format!(
                    "taking the libraries of {}, since their stubs have no pins ({} records them)",
                    artifact.remote.filename,
                    hint::command("lock")
                ));
            }
            match filling.and_then(|_filling| self.fill(artifact, &key, &wanted, &found.missing_stubs)) {
                Ok(filled) => {
                    // A whole archive also replaces the parts that were found.
                    found.parts.extend(filled.parts);
                    found.interfaces.extend(filled.interfaces);
                    receipt = Some(filled.receipt);
                }
                // The cache has all that the pins promise, and must serve it also with no network or no write access.
                Err(error)
                    if !found.lacks_something() && matches!(error.kind(), ErrorKind::Download | ErrorKind::Io) => {}
                Err(error) => return Err(self.suggest_archive(artifact, error)),
            }
        }
        if receipt.is_some() || is_complete {
            self.check_part_pins(artifact, &key)?;
        }
        entry::mark_used(&self.root.join(PARTS).join(&key));
        Ok(CacheLease { receipt, ..found.into_lease(artifact, need)? })
    }

    /// Adds a second way out to the error of a wheel that no source gave, if NVIDIA has an archive of that version.
    fn suggest_archive(&self, artifact: &Artifact, error: Error) -> Error {
        let could_help = error.kind() == ErrorKind::Download && artifact.has_archive && !self.sources.is_offline();
        match error.hint().filter(|_| could_help) {
            Some(hint) => {
                let hint = format!(
                    "{hint}; if a source has NVIDIA's archive instead, add {}",
                    hint::setting("--from", "redist")
                );
                error.with_hint(hint)
            }
            None => error,
        }
    }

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
        if let Some(manifest) = self.cached_redistrib(sha256) {
            return Ok(write_atomic(&manifest[..], path, 0o644).map(|()| 0)?);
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
    fn lock_in_use(&self, key: &str) -> Vec<FileLock> {
        let stacked = self.read_only.iter().filter_map(|root| Locks::of_cache(root).in_use_without_writing(key));
        let own = self.locks().in_use(key, note_pruning).ok().or_else(|| self.locks().in_use_without_writing(key));
        stacked.chain(own).collect()
    }

    fn lock_for_filling(&self, key: &str, remote: &Remote) -> Result<FileLock> {
        let waiting = || report::note(format!("waiting for another job that is fetching {}", remote.filename));
        self.locks().filling(key, waiting).map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: std::io::Error) -> Error {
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

    fn roots(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.root).chain(&self.read_only).map(PathBuf::as_path)
    }

    fn locks(&self) -> Locks {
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

/// The name of an archive's entry. One archive that is laid out in two ways has two entries.
fn key(artifact: &Artifact) -> String {
    if artifact.layout == Layout::default() {
        return artifact.sha256.to_string();
    }
    let Layout { strip_prefix, include_roots, only } = &artifact.layout;
    let layout = Sha256::of(serde_json::json!([strip_prefix, include_roots, only]).to_string());
    format!("{}-{}", artifact.sha256, &layout.to_string()[..16])
}
