//! A cache entry on disk: `<key>/<part>/` holds read-only files and `inventory.json`.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::files::{create_shared_folder, write_atomic};
use crate::catalog::{Part, PartPins, RestartPoints};
use crate::fetch::archive::{Entry, FileFacts, Inventory};
use crate::fetch::exports::Interface;

const INVENTORY: &str = "inventory.json";
const PART_PINS: &str = "part-pins.json";
const DIGESTS_BY_RECORD: &str = "digests-by-record.json";
const RESTART_POINTS: &str = "restart-points.json";

pub(super) type StoredParts = BTreeMap<Part, StoredPart>;

/// By the path of each library in a tree.
pub(super) type Interfaces = BTreeMap<String, Interface>;

/// By the path of each library whose tables end late.
pub(super) type RestartPointsByPath = BTreeMap<String, RestartPoints>;

/// The digest of each part that has files.
pub(super) type PartDigests = BTreeMap<Part, Sha256>;

/// What a wheel that was verified whole says about its parts.
pub(super) struct OwnPins {
    pub pins: PartPins,
    /// The digests if large files are taken to be what the wheel's RECORD claims. cudapin 0.1.0 derived its pins that
    /// way, so a lock may hold these. They differ from `pins` only if RECORD is stale.
    pub by_record: PartDigests,
}

#[derive(Serialize, Deserialize)]
pub struct StoredPart {
    #[serde(skip)]
    pub folder: PathBuf,
    archive: String,
    /// The modification time of every file, in seconds.
    sealed_at: u64,
    /// Whether the archive's own digest was checked. If not, it serves only a job whose part pin matches it.
    pub(super) from_whole: bool,
    pub inventory: Inventory,
}

/// How closely a cached part is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Size, mode and modification time. Only a file that differs in those is hashed.
    Metadata,
    Content,
}

impl StoredPart {
    /// `None` if the part is not there. The error describes damage.
    pub fn open(folder: &Path, depth: Depth, may_write: bool) -> Result<Option<Self>, String> {
        if !folder.exists() {
            return Ok(None);
        }
        let read = || serde_json::from_slice::<Self>(&std::fs::read(folder.join(INVENTORY)).ok()?).ok();
        let part = read().filter(|part| part.inventory.stays_inside());
        let part = Self {
            folder: folder.to_owned(),
            ..part.ok_or_else(|| format!("the inventory of {} is damaged", folder.display()))?
        };
        for (path, facts) in part.files() {
            let looks_sealed = path.symlink_metadata().is_ok_and(|found| {
                found.is_file()
                    && found.len() == facts.size
                    && found.mtime() as u64 == part.sealed_at
                    && found.mode() & 0o777 == facts.sealed_mode()
            });
            if depth == Depth::Content || !looks_sealed {
                if let Some(difference) = (FileFacts { executable: false, ..*facts }).difference(&path) {
                    return Err(format!("the cached {} is {difference}", path.display()));
                }
                // Copying a cache loses times and modes. Failing to restore them only costs the next run time.
                if may_write && !looks_sealed {
                    fs_err::File::open(&path).and_then(|file| facts.seal(&file, part.sealed_at)).ok();
                }
            }
        }
        Ok(Some(part))
    }

    /// Gives a staged part its inventory.
    pub(super) fn create(
        folder: PathBuf,
        archive: &str,
        sealed_at: u64,
        from_whole: bool,
        inventory: Inventory,
    ) -> Result<Self> {
        create_shared_folder(&folder)?;
        let part = Self { folder, archive: archive.to_owned(), sealed_at, from_whole, inventory };
        part.write_inventory().map(|()| part)
    }

    pub(super) fn move_to(self, folder: PathBuf) -> Result<Self> {
        fs_err::rename(&self.folder, &folder)?;
        Ok(Self { folder, ..self })
    }

    /// Replaces each file's digest in the inventory by that of its content.
    pub(super) fn rehash(&mut self) -> Result<()> {
        for (path, entry) in &mut self.inventory.files {
            if let Entry::File(facts) = entry {
                facts.sha256 = Sha256::of_file(&self.folder.join(path))?;
            }
        }
        Ok(())
    }

    pub(super) fn write_inventory(&self) -> Result<()> {
        write_read_only(self, &self.folder.join(INVENTORY))
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, &FileFacts)> {
        self.inventory.files.iter().filter_map(|(path, entry)| match entry {
            Entry::File(facts) => Some((self.folder.join(path), facts)),
            Entry::Link { .. } => None,
        })
    }
}

pub fn read_part_pins(entry: &Path) -> Option<PartPins> {
    serde_json::from_slice(&std::fs::read(entry.join(PART_PINS)).ok()?).ok()
}

pub(super) fn read_digests_by_record(entry: &Path) -> Option<PartDigests> {
    serde_json::from_slice(&std::fs::read(entry.join(DIGESTS_BY_RECORD)).ok()?).ok()
}

pub(super) fn write_own_pins(entry: &Path, own: &OwnPins) -> Result<()> {
    // The second file also marks the first as derived from the real bytes, so it comes last.
    write_read_only(&own.pins, &entry.join(PART_PINS))?;
    write_read_only(&own.by_record, &entry.join(DIGESTS_BY_RECORD))
}

pub(super) fn read_restart_points(entry: &Path) -> Option<RestartPointsByPath> {
    serde_json::from_slice(&std::fs::read(entry.join(RESTART_POINTS)).ok()?).ok()
}

pub(super) fn write_restart_points(entry: &Path, points: &RestartPointsByPath) -> Result<()> {
    write_read_only(points, &entry.join(RESTART_POINTS))
}

fn write_read_only(value: &impl Serialize, path: &Path) -> Result<()> {
    Ok(write_atomic(&serde_json::to_vec(value)?[..], path, 0o444)?)
}

/// Sets the time by which pruning judges age. It fails silently in a cache that this user cannot write.
pub fn mark_used(entry: &Path) {
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
    // Setting the time to "now" needs only write access, whereas setting a given time would need ownership.
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    utimensat(CWD, entry, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty()).ok();
}
