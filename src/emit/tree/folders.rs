//! The owners and modes of a tree's folders.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const OWNER_ACCESS: u32 = 0o700;

/// Creates a folder that everyone can read, whatever the umask. A set-group-ID bit is inherited as usual.
pub fn create_readable(folder: &Path) -> io::Result<()> {
    fs_err::create_dir(folder)?;
    fs_err::set_permissions(folder, Permissions::from_mode(fs_err::metadata(folder)?.mode() | 0o755))
}

/// Creates the folders below `root` that these paths need and that do not exist yet.
pub fn create_parents<'a>(root: &Path, paths: impl IntoIterator<Item = &'a String>) -> io::Result<()> {
    let parents = |path: &'a String| path.match_indices('/').map(|(end, _)| &path[..end]);
    let folders: BTreeSet<&str> = paths.into_iter().flat_map(parents).collect();
    let missing = folders.into_iter().map(|folder| root.join(folder)).filter(|folder| !folder.exists());
    missing.into_iter().try_for_each(|folder| create_readable(&folder))
}

/// Whether two folders have the same owner, group and mode, and neither has an access list that the other lacks.
pub fn look_alike(one: &Path, other: &Path) -> bool {
    let traits = |folder: &Path| {
        let attribute_names = rustix::fs::listxattr(folder, &mut [0u8; 0]).unwrap_or(0);
        folder.metadata().ok().map(|found| (found.uid(), found.gid(), found.mode(), attribute_names))
    };
    traits(one).is_some_and(|ours| traits(other) == Some(ours))
}

/// Folders that their owner made read-only. They are writable until this is dropped.
#[derive(Default)]
pub struct Unlocked(Vec<(PathBuf, Permissions)>);

impl Unlocked {
    /// Does nothing to another user's folder, so that writing to it fails with its own error.
    pub fn add(&mut self, folder: &Path) {
        if let Ok(found) = folder.symlink_metadata()
            && found.is_dir()
            && found.mode() & OWNER_ACCESS != OWNER_ACCESS
            && fs_err::set_permissions(folder, Permissions::from_mode(found.mode() | OWNER_ACCESS)).is_ok()
        {
            self.0.push((folder.to_owned(), found.permissions()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (folder, permissions) in self.0.drain(..).rev() {
            // The folder may have been removed meanwhile, or have made way for a file.
            if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                fs_err::set_permissions(folder, permissions).ok();
            }
        }
    }
}
