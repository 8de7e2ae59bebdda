//! Replaces the tree in `--out`, and keeps everything there that cudapin did not write.
//!
//! The new tree is first written to a staging folder. If `--out` holds nothing but the old tree, the two folders are
//! then exchanged in one step. Otherwise the files are replaced one by one, so that the user's own never move.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, CWD, RenameFlags, renameat_with};

use super::contents::{FolderSurvey, is_mount_point};
use super::place::open_to_all;
use super::verify::{INVENTORY, inventory_text, read_inventory};
use super::{LinkMode, Tree};
use crate::archive::Inventory;
use crate::error::{Error, Result};
use crate::report;
use crate::sys::exclusive::Exclusive;
use crate::sys::files::remove_folder;

// The working names are fixed, so that the next run can clear what a killed one left.
const STAGING: &str = ".cudapin-new";
const REPLACED: &str = ".cudapin-old";
const LOCK: &str = ".cudapin-lock";

pub struct Destination {
    folder: PathBuf,
    /// False for a mount point and for a folder in a read-only one. The working names then go inside the folder.
    can_work_beside: bool,
    /// False also if this process was started inside the folder: an exchange would leave its shell in a deleted one.
    can_exchange: bool,
}

impl Destination {
    /// Fails now, before any download, if the folder cannot be written or is someone else's.
    pub fn claim(out: &Path) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::from(error)
                .context(format!("cannot write to {}", out.display()))
                .with_hint("run again with an --out folder that you can write")
        };
        let folder = real_path(out).map_err(unusable)?;
        let check_writable = |folder: &Path| rustix::fs::access(folder, Access::WRITE_OK).map_err(io::Error::from);
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        if !nearest.is_dir() {
            return Err(unusable(io::Error::other(format!("{} is not a folder", nearest.display()))));
        }
        check_writable(nearest).map_err(unusable)?;
        let is_in_use =
            |entry: io::Result<fs_err::DirEntry>| !entry.is_ok_and(|entry| is_working_name(entry.file_name()));
        if folder.exists() && fs_err::read_dir(&folder)?.any(is_in_use) && !folder.join(INVENTORY).is_file() {
            return Err(Error::tree(format!("{} is not empty, and cudapin did not write it", folder.display()))
                .with_hint("run again with a new or empty --out folder"));
        }
        let has_writable_parent = folder.parent().is_some_and(|parent| check_writable(parent).is_ok());
        let can_work_beside = !folder.exists() || (has_writable_parent && !is_mount_point(&folder));
        let can_exchange =
            can_work_beside && !std::env::current_dir().is_ok_and(|working| working.starts_with(&folder));
        Ok(Self { folder, can_work_beside, can_exchange })
    }

    /// Writes the tree with its inventory. Returns the entries of the folder that cudapin did not write, and so kept.
    pub fn replace(&self, tree: &Tree, mode: LinkMode) -> Result<Vec<PathBuf>> {
        let lock = if self.can_work_beside { self.beside(LOCK) } else { self.folder.join(LOCK) };
        lock.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let _exclusive = Exclusive::take(&lock, &self.folder)?;
        self.clear_working_folders()?;
        let outcome = self.stage_and_move(tree, mode);
        let cleared = self.clear_working_folders();
        outcome.and_then(|kept| cleared.map(|()| kept))
    }

    fn stage_and_move(&self, tree: &Tree, mode: LinkMode) -> Result<Vec<PathBuf>> {
        let staging = if self.can_exchange { self.beside(STAGING) } else { self.folder.join(STAGING) };
        let wanted = tree.inventory();
        fs_err::create_dir(&staging)?;
        open_to_all(&staging)?;
        tree.write(&staging, mode)?;
        write_inventory(&staging.join(INVENTORY), wanted.clone())?;
        // A rename succeeds only if the folder is absent or empty.
        if self.can_exchange && fs_err::rename(&staging, &self.folder).is_ok() {
            return Ok(Vec::new());
        }

        // Without a readable inventory, only files that equal the new ones count as cudapin's.
        let recorded = read_inventory(&self.folder).unwrap_or_default();
        let mut contents = FolderSurvey::of(&self.folder, &recorded, &wanted)?;
        contents.foreign.retain(|path| !is_working_name(path));
        self.check_for_obstacles(&contents, &wanted)?;
        let is_only_old_tree =
            contents.foreign.is_empty() && contents.our_files.iter().all(|path| recorded.files.contains_key(path));
        let is_exchanged = self.can_exchange && is_only_old_tree && self.exchange(&staging)?;
        if !is_exchanged {
            self.move_files(&staging, &contents, recorded, &wanted)?;
        }
        Ok(contents.foreign)
    }

    fn check_for_obstacles(&self, contents: &FolderSurvey, wanted: &Inventory) -> Result<()> {
        let obstacles: Vec<_> = contents.obstacles(wanted).map(|path| self.folder.join(path)).collect();
        if obstacles.is_empty() {
            return Ok(());
        }
        let paths = report::first_few(obstacles.iter().map(|path| path.display()));
        Err(Error::tree(format!("the new tree needs the place of {paths}, which cudapin did not write"))
            .with_hint("move or unmount what is there, or run again with another --out folder"))
    }

    /// False if the file system cannot move the folder, as with a lower layer of a container image.
    fn exchange(&self, staging: &Path) -> io::Result<bool> {
        if renameat_with(CWD, staging, CWD, &self.folder, RenameFlags::EXCHANGE).is_ok() {
            return Ok(true);
        }
        // NFS cannot exchange. There the folder is absent for an instant, but never partial.
        let replaced = self.beside(REPLACED);
        if fs_err::rename(&self.folder, &replaced).is_err() {
            return Ok(false);
        }
        if let Err(error) = fs_err::rename(staging, &self.folder) {
            fs_err::rename(&replaced, &self.folder)?;
            return Err(error);
        }
        Ok(true)
    }

    fn move_files(
        &self,
        staging: &Path,
        contents: &FolderSurvey,
        mut both: Inventory,
        wanted: &Inventory,
    ) -> Result<()> {
        // Until the end, the inventory lists both trees. After a kill, `verify` then fails, and the next fetch still
        // knows every file that is cudapin's.
        both.files.extend(wanted.files.clone());
        let (inventory, staged_inventory) = (self.folder.join(INVENTORY), staging.join(INVENTORY));
        write_inventory(&staged_inventory, both)?;
        fs_err::rename(&staged_inventory, &inventory)?;

        contents.remove_unwanted(&self.folder, wanted)?;
        for path in wanted.files.keys() {
            for folder in path.match_indices('/').map(|(end, _)| self.folder.join(&path[..end])) {
                if !folder.exists() {
                    fs_err::create_dir(&folder)?;
                    open_to_all(&folder)?;
                }
            }
            fs_err::rename(staging.join(path), self.folder.join(path))?;
        }
        write_inventory(&staged_inventory, wanted.clone())?;
        Ok(fs_err::rename(&staged_inventory, &inventory)?)
    }

    fn clear_working_folders(&self) -> Result<()> {
        let beside = [STAGING, REPLACED].map(|name| self.can_work_beside.then(|| self.beside(name)));
        let inside = [STAGING, REPLACED].map(|name| self.folder.join(name));
        for working in beside.into_iter().flatten().chain(inside).filter(|working| working.exists()) {
            // One with an inventory may be the old tree, in which someone saved a file just before the exchange.
            if let Ok(recorded) = read_inventory(&working) {
                for path in FolderSurvey::of(&working, &recorded, &Inventory::default())?.foreign {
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
    fn beside(&self, working_name: &str) -> PathBuf {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        self.folder.with_file_name(format!(".{name}{working_name}"))
    }
}

fn is_working_name(name: impl AsRef<Path>) -> bool {
    [STAGING, REPLACED, LOCK].map(Path::new).contains(&name.as_ref())
}

fn write_inventory(path: &Path, inventory: Inventory) -> Result<()> {
    fs_err::write(path, inventory_text(inventory)?)?;
    Ok(fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o644))?)
}

/// The path with no link and no `..` in it, even if its end does not exist yet. Every spelling of a folder gives the same.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for step in std::path::absolute(path)?.components() {
        if step == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(step);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}
