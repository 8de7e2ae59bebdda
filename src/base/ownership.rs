//! Whether a file that cudapin found by itself may be obeyed. Such a file can name programs to run and files to take.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::base::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    /// The file is this user's, or root's.
    Own,
    /// Another user has put it into a folder that is not theirs, such as `/tmp`.
    Planted,
    /// It lies in another user's checkout, as when a container mounts one.
    Foreign,
}

impl Ownership {
    pub fn of(file: &Path) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let behind_sudo = std::env::var("SUDO_UID").ok().filter(|_| user == 0).and_then(|id| id.parse().ok());
        let is_own = |owner: u32| [Some(0), Some(user), behind_sudo].contains(&Some(owner));
        // Whoever owns a link decides where it leads.
        let owner = fs_err::symlink_metadata(file)?.uid();
        let folder = fs_err::metadata(std::path::absolute(file)?.parent().unwrap_or(file))?;
        let is_open_to_all = folder.mode() & 0o002 != 0;
        Ok(match is_own(owner) {
            true => Self::Own,
            false if folder.uid() != owner && (is_open_to_all || folder.uid() == user) => Self::Planted,
            false => Self::Foreign,
        })
    }
}
