//! Sorts what a folder holds into what cudapin wrote and what it did not.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use super::verify::{INVENTORY, difference};
use crate::fetch::archive::Inventory;

/// Paths relative to the folder, parents before their children. The inventory file itself is in no list.
#[derive(Default)]
pub struct FolderSurvey {
    /// Files and links.
    pub our_files: Vec<String>,
    pub our_folders: Vec<String>,
    /// Everything else. A folder or a mount is listed once, without its contents.
    pub foreign: Vec<PathBuf>,
}

impl FolderSurvey {
    /// `recorded` is what cudapin wrote there, and `wanted` what it is about to write.
    ///
    /// This walks the disk and never the inventory, so that no link and no edited inventory can lead outside `root`.
    pub fn of(root: &Path, recorded: &Inventory, wanted: &Inventory) -> io::Result<Self> {
        let mut contents = Self::default();
        let mut walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
        while let Some(found) = walk.next().transpose()? {
            let relative = found.path().strip_prefix(root).unwrap_or(found.path());
            let is_folder = found.file_type().is_dir();
            // A file that already is what cudapin would write counts as its own, since replacing it loses nothing.
            let is_as_wanted =
                |path: &str| wanted.files.get(path).is_some_and(|entry| difference(entry, found.path()).is_none());
            match relative.to_str().filter(|_| !is_mount_point(found.path())) {
                Some(INVENTORY) if !is_folder => {}
                Some(path) if is_folder && has_folder(recorded, path) => contents.our_folders.push(path.to_owned()),
                // The user's folder, to which cudapin will add files.
                Some(path) if is_folder && has_folder(wanted, path) => {}
                Some(path) if !is_folder && (recorded.files.contains_key(path) || is_as_wanted(path)) => {
                    contents.our_files.push(path.to_owned());
                }
                _ => {
                    contents.foreign.push(relative.to_owned());
                    if is_folder {
                        walk.skip_current_dir();
                    }
                }
            }
        }
        Ok(contents)
    }

    /// The foreign entries that stand where `wanted` needs a file or a folder.
    pub fn obstacles<'a>(&'a self, wanted: &'a Inventory) -> impl Iterator<Item = &'a PathBuf> {
        self.foreign.iter().filter(|path| {
            path.to_str().is_some_and(|path| has_folder(wanted, path))
                || path.ancestors().filter_map(Path::to_str).any(|path| wanted.files.contains_key(path))
        })
    }

    /// Deletes those of our folders that `wanted` lacks and that are empty by now.
    pub fn remove_emptied_folders(&self, root: &Path, wanted: &Inventory) -> io::Result<()> {
        for path in self.our_folders.iter().rev().filter(|path| !has_folder(wanted, path)) {
            match fs_err::remove_dir(root.join(path)) {
                Err(error) if error.kind() != io::ErrorKind::DirectoryNotEmpty => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

fn has_folder(inventory: &Inventory, folder: &str) -> bool {
    let prefix = format!("{folder}/");
    inventory.files.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
}

pub fn is_mount_point(path: &Path) -> bool {
    let is_mount_root = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
    // Linux reports mount roots from 5.8 on. Before that, only a folder on another device gives one away.
    let device = |folder: &Path| folder.symlink_metadata().ok().filter(|found| found.is_dir()).map(|found| found.dev());
    is_mount_root
        || device(path).is_some_and(|ours| path.parent().and_then(device).is_some_and(|parent| parent != ours))
}
