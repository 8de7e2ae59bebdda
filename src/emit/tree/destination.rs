//! The folder that a tree is written to: checking it, taking turns on it, and clearing what a killed run left.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::contents::{FolderSurvey, is_mount_point};
use super::folders::Unlocked;
use super::verify::{INVENTORY, InventoryFile};
use super::{LinkMode, Tree};
use crate::base::error::{Error, Result};
use crate::base::exclusive::Exclusive;
use crate::base::files::remove_folder;
use crate::base::hint;
use crate::fetch::archive::Inventory;

// The working names are fixed, so that the next run can clear what a killed one left.
pub(super) const STAGING: &str = ".cudapin-new";
pub(super) const REPLACED: &str = ".cudapin-old";
const LOCK: &str = ".cudapin-lock";

pub struct Destination {
    pub(super) folder: PathBuf,
    /// False for a mount point and for a folder in a read-only one. The working names then go inside the folder.
    can_work_beside: bool,
    /// False also if this process was started inside the folder: an exchange would leave its shell in a deleted one.
    pub(super) can_exchange: bool,
    pub(super) discards_edits: bool,
}

impl Destination {
    /// Fails now, before any download, if the folder cannot be written or is someone else's.
    pub fn claim(out: &Path) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::from(error)
                .context(format!("cannot write to {}", out.display()))
                .with_hint(format!("run again with an {} folder that you can write", hint::name("--out")))
        };
        let folder = real_path(out).map_err(unusable)?;
        let check_writable = |folder: &Path| rustix::fs::access(folder, Access::WRITE_OK).map_err(io::Error::from);
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        if !nearest.is_dir() {
            return Err(unusable(io::Error::other(format!("{} is not a folder", nearest.display()))));
        }
        let is_tree = folder.join(INVENTORY).is_file();
        let is_own_tree = is_tree && fs_err::metadata(&folder)?.uid() == rustix::process::geteuid().as_raw();
        match check_writable(nearest) {
            Err(error) if !is_own_tree || error.kind() != io::ErrorKind::PermissionDenied => {
                return Err(unusable(error));
            }
            _ => {}
        }
        let is_in_use =
            |entry: io::Result<fs_err::DirEntry>| !entry.is_ok_and(|entry| is_working_name(entry.file_name()));
        if !is_tree && folder.exists() && fs_err::read_dir(&folder)?.any(is_in_use) {
            return Err(Error::tree(format!("{} is not empty, and cudapin did not write it", folder.display()))
                .with_hint(format!("run again with a new or empty {} folder", hint::name("--out"))));
        }
        let has_writable_parent = folder.parent().is_some_and(|parent| check_writable(parent).is_ok());
        let can_work_beside = !folder.exists() || (has_writable_parent && !is_mount_point(&folder));
        let can_exchange =
            can_work_beside && !std::env::current_dir().is_ok_and(|working| working.starts_with(&folder));
        Ok(Self { folder, can_work_beside, can_exchange, discards_edits: false })
    }

    /// If `discards_edits`, edited files of the old tree are replaced. Otherwise they stop [`Self::replace`].
    pub fn discarding_edits(self, discards_edits: bool) -> Self {
        Self { discards_edits, ..self }
    }

    /// The absolute path, with no link in it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes what differs from `tree`. Returns the entries of the folder that cudapin did not write, and so kept.
    pub fn replace(&self, tree: &Tree, mode: LinkMode) -> Result<Vec<PathBuf>> {
        let mut unlocked = Unlocked::default();
        let lock = if self.can_work_beside {
            self.beside(LOCK)
        } else {
            unlocked.add(&self.folder);
            self.folder.join(LOCK)
        };
        lock.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let exclusive = Exclusive::take(&lock, &self.folder)?;
        unlocked.add(&self.folder);
        self.clear_working_folders()?;
        let outcome = self.update(tree, mode, &mut unlocked);
        let cleared = self.clear_working_folders();
        // The lock's file may be inside the folder, so it goes while that is still writable.
        drop(exclusive);
        outcome.and_then(|kept| cleared.map(|()| kept))
    }

    fn clear_working_folders(&self) -> Result<()> {
        let beside = [STAGING, REPLACED].map(|name| self.can_work_beside.then(|| self.beside(name)));
        let inside = [STAGING, REPLACED].map(|name| self.folder.join(name));
        for working in beside.into_iter().flatten().chain(inside).filter(|working| working.exists()) {
            let mut unlocked = Unlocked::default();
            for found in walkdir::WalkDir::new(&working).same_file_system(true).into_iter().flatten() {
                unlocked.add(found.path());
            }
            // One with an inventory may be the old tree, in which someone saved a file just before the exchange.
            if let Ok(stored) = InventoryFile::read(&working) {
                for path in FolderSurvey::of(&working, &stored.inventory, &Inventory::default())?.foreign {
                    self.take_back(&working.join(&path), &self.folder.join(&path))?;
                }
            }
            remove_folder(&working)?;
        }
        Ok(())
    }

    fn take_back(&self, from: &Path, to: &Path) -> Result<()> {
        if to.symlink_metadata().is_ok() {
            return Err(Error::tree(format!("{} is not cudapin's, and {} exists too", from.display(), to.display()))
                .with_hint("move one of them away, then run again"));
        }
        fs_err::create_dir_all(to.parent().unwrap_or(&self.folder))?;
        Ok(fs_err::rename(from, to)?)
    }

    /// `.cuda.cudapin-new` for the folder `cuda`.
    pub(super) fn beside(&self, working_name: &str) -> PathBuf {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        self.folder.with_file_name(format!(".{name}{working_name}"))
    }
}

pub(super) fn is_working_name(name: impl AsRef<Path>) -> bool {
    [STAGING, REPLACED, LOCK].map(Path::new).contains(&name.as_ref())
}

/// The path with no link and no `..` in it, even if its end does not exist yet. Every spelling of a folder gives the same.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for step in std::path::absolute(path)?.components() {
        if step == std::path::Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(step);
        match (real.canonicalize(), real.read_link()) {
            (Ok(resolved), _) => real = resolved,
            (Err(error), Ok(target)) => {
                let (link, target) = (real.display(), target.display());
                return Err(io::Error::other(format!("{link} is a link to {target}, which leads nowhere: {error}")));
            }
            (Err(_), Err(_)) => {}
        }
    }
    Ok(real)
}
