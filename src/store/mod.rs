//! The cache of unpacked parts, keyed by digest and shared between processes.

mod entry;
mod fill;
mod lease;
pub mod upkeep;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use entry::StoredPart;
pub use lease::Leases;

use crate::catalog::{Artifact, Layout, ManifestPin, Part, PartPins, Parts, Remote};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;
use crate::source::{Sources, Transfer};
use crate::sys::files::{discard_folder, write_atomic};
use crate::sys::locks::{Lock, Locks};
use crate::sys::parallel;
use entry::Depth;
use lease::CacheLease;

/// Each folder's name carries its format, so that releases of cudapin can share a cache.
const PARTS: &str = "parts-v1";
const DOWNLOADS: &str = "downloads-v1";
const MANIFESTS: &str = "manifests-v1";
const STAGING: &str = "staging-v1";
/// After a key, names a file on its way out.
const SPENT: &str = ".spent";

/// More than the cores of a small machine, for when the network sets the pace.
const JOBS_ON_A_SLOW_NETWORK: usize = 4;
const MAX_JOBS: usize = 8;

type StoredParts = BTreeMap<Part, StoredPart>;

pub struct Store {
    pub root: PathBuf,
    /// Searched after `root`, and never written.
    pub read_only: Vec<PathBuf>,
    pub sources: Sources,
}

impl Store {
    /// Largest first, several at once. An archive that is named twice is fetched once.
    pub fn obtain_all(&self, wanted: &[(&Artifact, &Parts)]) -> Result<Leases> {
        let mut by_key = BTreeMap::new();
        for (artifact, parts) in wanted {
            by_key.entry(key(artifact)).or_insert((*artifact, Parts::new())).1.extend(*parts);
        }
        let mut order: Vec<_> = by_key.into_values().collect();
        order.sort_by_key(|(artifact, _)| std::cmp::Reverse(artifact.size_hint));
        let obtain =
            |(artifact, parts): &(&Artifact, Parts)| Ok::<_, Error>((key(artifact), self.obtain(artifact, parts)?));
        // Each job keeps its download in the page cache, and too many push the kernel into writing them to disk.
        let jobs = parallel::cores().min(MAX_JOBS);
        let leases = parallel::map_with_reserve(&order, jobs, JOBS_ON_A_SLOW_NETWORK.saturating_sub(jobs), obtain)?;
        Ok(Leases(leases.into_iter().collect()))
    }

    fn obtain(&self, artifact: &Artifact, parts: &Parts) -> Result<CacheLease> {
        let key = key(artifact);
        // A cache that we cannot write is still good for what it holds.
        let in_use = self.locks().in_use(&key).ok();
        let mut receipt = None;
        let mut found = self.find(artifact, parts);
        if !found.missing.is_empty() {
            let _filling = self.lock_for_filling(&key, &artifact.remote)?;
            found = self.find(artifact, parts);
            if !found.missing.is_empty() {
                found.damage.iter().for_each(|damage| report::warn(format!("{damage}; fetching it again")));
                let (filled, paid) = self.fill(artifact, &key, &found.missing)?;
                // A whole archive may also have replaced a part that was found.
                let is_wanted = |part: &Part| found.missing.contains(part) || found.parts.contains_key(part);
                let filled: Vec<_> = filled.into_iter().filter(|(part, _)| is_wanted(part)).collect();
                found.parts.extend(filled);
                receipt = Some(paid);
            }
        }
        entry::mark_used(&self.root.join(PARTS).join(&key));
        Ok(CacheLease { parts: found.parts, receipt, _in_use: in_use })
    }

    /// The parts that no cache holds in a sound state.
    pub fn missing(&self, artifact: &Artifact, parts: &Parts) -> Parts {
        self.find(artifact, parts).missing
    }

    fn find(&self, artifact: &Artifact, parts: &Parts) -> Found {
        let mut found = Found::default();
        let exists = |part: &&Part| artifact.part_pins.as_ref().is_none_or(|pins| pins.digest(**part).is_some());
        for part in parts.iter().filter(exists) {
            let in_root = |root: &Path| {
                let folder = root.join(PARTS).join(key(artifact)).join(part.to_string());
                let checked = StoredPart::open(&folder, Depth::Metadata, root == self.root);
                let pin = artifact.part_pins.as_ref().and_then(|pins| pins.digest(*part));
                let is_pinned = |stored: &StoredPart| stored.from_whole || pin == Some(stored.inventory.digest());
                checked.inspect_err(|damage| found.damage.push(damage.clone())).ok()?.filter(is_pinned)
            };
            match self.roots().find_map(in_root) {
                Some(stored) => drop(found.parts.insert(*part, stored)),
                None => drop(found.missing.insert(*part)),
            }
        }
        found
    }

    /// The pins of a wheel's parts, from the whole verified wheel.
    pub fn derive_part_pins(&self, artifact: &Artifact) -> Result<PartPins> {
        let whole = Artifact { part_pins: None, ..artifact.clone() };
        let key = key(&whole);
        let recorded = || self.roots().find_map(|root| entry::read_part_pins(&root.join(PARTS).join(&key)));
        if let Some(pins) = recorded() {
            return Ok(pins);
        }
        let _locks = (self.locks().in_use(&key).ok(), self.lock_for_filling(&key, &whole.remote)?);
        self.fill(&whole, &key, &Part::ALL.into())?;
        recorded().ok_or_else(|| Error::io(format!("{} is not a wheel", whole.remote.filename)))
    }

    pub fn cached_manifest(&self, sha256: Sha256) -> Option<Vec<u8>> {
        let read = |root: &Path| std::fs::read(root.join(MANIFESTS).join(sha256.to_string())).ok();
        self.roots().filter_map(read).find(|bytes| Sha256::of(bytes) == sha256)
    }

    pub fn manifest(&self, pin: &ManifestPin) -> Result<Vec<u8>> {
        let path = self.root.join(MANIFESTS).join(pin.sha256.to_string());
        if let Some(bytes) = self.cached_manifest(pin.sha256) {
            entry::mark_used(&path);
            return Ok(bytes);
        }
        let _in_use = self.locks().in_use(&pin.sha256.to_string()).ok();
        self.save(&pin.remote(), pin.sha256, &path)?;
        Ok(fs_err::read(path)?)
    }

    /// Writes the verified file itself to `path`, all at once. Returns the bytes downloaded.
    pub fn save(&self, remote: &Remote, sha256: Sha256, path: &Path) -> Result<u64> {
        if let Some(manifest) = self.cached_manifest(sha256) {
            return Ok(write_atomic(&manifest[..], path, 0o644).map(|()| 0)?);
        }
        let key = sha256.to_string();
        let _locks = (self.locks().in_use(&key).ok(), self.lock_for_filling(&key, remote)?);
        let download = self.root.join(DOWNLOADS).join(&key);
        let copy = |transfer: &Transfer| Ok(write_atomic(transfer.verifying_reader(sha256), path, 0o644)?);
        let ((), receipt) = self.sources.download(remote, Some(sha256), &download, copy)?;
        self.discard(&download, &key)?;
        Ok(receipt.bytes)
    }

    /// A folder for files that have no pin yet. It goes away when dropped, or at the next prune after a kill.
    pub fn scratch(&self) -> Result<Scratch> {
        let unusable = |error: std::io::Error| self.unwritable(error);
        fs_err::create_dir_all(self.root.join(STAGING)).map_err(unusable)?;
        let key = "scratch";
        let in_use = self.locks().in_use(key).map_err(unusable)?;
        fs_err::create_dir_all(self.root.join(STAGING).join(key)).map_err(unusable)?;
        Ok(Scratch {
            folder: tempfile::tempdir_in(self.root.join(STAGING).join(key)).map_err(unusable)?,
            _in_use: in_use,
        })
    }

    /// What a kill leaves in the staging folder goes at the next prune.
    fn discard(&self, folder: &Path, key: &str) -> Result<()> {
        let staging = self.root.join(STAGING);
        // Without it, removal only takes longer. A full disk must not keep us from making room.
        fs_err::create_dir_all(&staging).ok();
        Ok(discard_folder(folder, &staging.join(format!("{key}{SPENT}")))?)
    }

    fn lock_for_filling(&self, key: &str, remote: &Remote) -> Result<Lock> {
        let waiting = || report::note(format!("waiting for another job that is fetching {}", remote.filename));
        self.locks().filling(key, waiting).map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: std::io::Error) -> Error {
        let error = Error::from(error).context(format!("cannot write to the cache {}", self.root.display()));
        error.with_hint("run again with a --cache-dir that is writable and has room; a read-only cache can go under it with --read-only-cache")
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
    _in_use: Lock,
}

#[derive(Default)]
struct Found {
    parts: StoredParts,
    missing: Parts,
    damage: Vec<String>,
}

fn key(artifact: &Artifact) -> String {
    if artifact.layout == Layout::default() {
        return artifact.sha256.to_string();
    }
    let Layout { strip_prefix, include_roots, only } = &artifact.layout;
    let layout = Sha256::of(serde_json::json!([strip_prefix, include_roots, only]).to_string());
    format!("{}-{}", artifact.sha256, &layout.to_string()[..16])
}
