//! Replaces `--out` all at once, and only if cudapin wrote it.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, CWD, RenameFlags, renameat_with};

use super::place::open_to_all;
use super::verify::{INVENTORY, recorded_top_level};
use crate::error::{Error, Result};
use crate::report;
use crate::sys::files::remove_folder;

/// Our working names start with this when they have to lie inside the folder.
const INSIDE: &str = ".cudapin";
/// A swap that was killed may leave these beside an inventory that does not list them.
const USUAL_FOLDERS: [&str; 7] = ["bazel", "bin", "include", "lib", "lib64", "licenses", "nvvm"];

pub struct Destination {
    folder: PathBuf,
    /// A mount point, the working folder, or a folder in a read-only one cannot be swapped, so its entries are.
    in_place: bool,
}

impl Destination {
    /// Fails now, before any download, if the folder cannot be written or is someone else's.
    pub fn claim(out: &Path) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::from(error)
                .context(format!("cannot write to {}", out.display()))
                .with_hint("run again with an --out folder that you can write")
        };
        let folder = fs_err::canonicalize(out).or_else(|_| std::path::absolute(out)).map_err(unusable)?;
        let is_writable = |folder: &Path| rustix::fs::access(folder, Access::WRITE_OK).map_err(io::Error::from);
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        if !nearest.is_dir() {
            return Err(unusable(io::Error::other(format!("{} is not a folder", nearest.display()))));
        }
        is_writable(nearest).map_err(unusable)?;
        let in_place = folder.exists() && {
            let parent = folder.parent().unwrap_or(&folder);
            is_mount_point(&folder)
                || is_writable(parent).is_err()
                || std::env::current_dir().is_ok_and(|working| working == folder)
        };
        let destination = Self { folder, in_place };
        destination.check_is_ours()?;
        Ok(destination)
    }

    /// `write` fills an empty folder, which then takes the place of the old tree.
    pub fn replace(&self, write: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let (new, old, lock) = (self.working("new"), self.working("old"), self.working("lock"));
        new.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let _lock = take_lock(&lock)?;
        let attempt = || {
            remove_folder(&new)?;
            remove_folder(&old)?;
            fs_err::create_dir(&new)?;
            open_to_all(&new)?;
            write(&new)?;
            self.check_is_ours()?;
            Ok(if self.in_place { self.swap_entries(&new, &old) } else { self.swap_folders(&new, &old) }?)
        };
        let outcome: Result<()> = attempt();
        remove_folder(&new)?;
        if outcome.is_ok() {
            remove_folder(&old)?;
        }
        fs_err::remove_file(lock)?;
        outcome
    }

    fn swap_folders(&self, new: &Path, old: &Path) -> io::Result<()> {
        if !self.folder.exists() {
            return fs_err::rename(new, &self.folder);
        }
        // NFS cannot exchange. There the folder is absent for an instant, but never partial.
        renameat_with(CWD, new, CWD, &self.folder, RenameFlags::EXCHANGE).or_else(|_| {
            fs_err::rename(&self.folder, old)?;
            fs_err::rename(new, &self.folder).inspect_err(|_| drop(fs_err::rename(old, &self.folder)))
        })
    }

    /// The new inventory comes first, so that after a kill the folder is still ours and `verify` fails on it.
    fn swap_entries(&self, new: &Path, old: &Path) -> io::Result<()> {
        fs_err::create_dir(old)?;
        fs_err::rename(new.join(INVENTORY), self.folder.join(INVENTORY))?;
        for name in names_in(&self.folder)? {
            fs_err::rename(self.folder.join(&name), old.join(&name))?;
        }
        names_in(new)?.iter().try_for_each(|name| fs_err::rename(new.join(name), self.folder.join(name)))
    }

    fn check_is_ours(&self) -> Result<()> {
        let mut names = if self.folder.exists() { names_in(&self.folder)? } else { Vec::new() };
        let cause = if self.folder.join(INVENTORY).is_file() {
            // People keep working in such a folder: a checkout or a lock may have joined the tree.
            let recorded = if self.in_place { recorded_top_level(&self.folder)? } else { return Ok(()) };
            names.retain(|name| !recorded.iter().map(String::as_str).chain(USUAL_FOLDERS).any(|ours| name == ours));
            format!("also holds {}, which cudapin did not write", report::list(names.iter().map(|name| name.display())))
        } else {
            "is not empty, and cudapin did not write it".into()
        };
        if names.is_empty() {
            return Ok(());
        }
        Err(Error::tree(format!("{} {cause}", self.folder.display()))
            .with_hint("run again with a new or empty --out folder"))
    }

    /// Fixed names, so that the next run clears what a killed one left.
    fn working(&self, role: &str) -> PathBuf {
        if self.in_place {
            return self.folder.join(format!("{INSIDE}-{role}"));
        }
        self.folder.with_file_name(format!(
            ".{}{INSIDE}-{role}",
            self.folder.file_name().unwrap_or_default().to_string_lossy()
        ))
    }
}

fn is_mount_point(folder: &Path) -> bool {
    use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
    statx(CWD, folder, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// The entries other than our own bookkeeping.
fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| {
        name != INVENTORY && !["new", "old", "lock"].iter().any(|role| *name == *format!("{INSIDE}-{role}"))
    });
    Ok(names)
}

/// The holder deletes the file when done, so a waiter checks that it has locked the one that is there now.
fn take_lock(path: &Path) -> io::Result<std::fs::File> {
    loop {
        let file: std::fs::File = fs_err::File::create(path)?.into();
        file.lock()?;
        if path.metadata().is_ok_and(|now| file.metadata().is_ok_and(|ours| ours.ino() == now.ino())) {
            return Ok(file);
        }
    }
}
