//! A cache entry on disk: `<key>/<part>/` holds read-only files and `inventory.json`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::archive::{Entry, FileFacts, Inventory};
use crate::catalog::PartPins;
use crate::error::Result;
use crate::sys::files::write_atomic;

const INVENTORY: &str = "inventory.json";
const PART_PINS: &str = "part-pins.json";

#[derive(Serialize, Deserialize)]
pub struct StoredPart {
    #[serde(skip)]
    pub folder: PathBuf,
    archive: String,
    /// The modification time of every file, in seconds.
    sealed_at: u64,
    /// Whether the archive's own digest was checked. If not, it is good only for those who pin these very files.
    pub(super) from_whole: bool,
    pub inventory: Inventory,
}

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
                (may_write && !looks_sealed).then(|| facts.seal(&fs_err::File::open(&path).ok()?, part.sealed_at).ok());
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
        let part = Self { folder, archive: archive.to_owned(), sealed_at, from_whole, inventory };
        part.record().map(|()| part)
    }

    pub(super) fn move_to(self, folder: PathBuf) -> Result<Self> {
        fs_err::rename(&self.folder, &folder)?;
        Ok(Self { folder, ..self })
    }

    pub(super) fn record(&self) -> Result<()> {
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

pub fn write_part_pins(entry: &Path, pins: &PartPins) -> Result<()> {
    write_read_only(pins, &entry.join(PART_PINS))
}

fn write_read_only(value: &impl Serialize, path: &Path) -> Result<()> {
    Ok(write_atomic(&serde_json::to_vec(value)?[..], path, 0o444)?)
}

/// Pruning goes by this time. A cache that we cannot write is not ours to prune.
pub fn mark_used(entry: &Path) {
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
    // "Now" needs only write access; a stated time would need ownership.
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    utimensat(CWD, entry, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty()).ok();
}
