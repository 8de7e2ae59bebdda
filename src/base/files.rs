//! File operations that leave no half-done state behind, and that let a group of users share a cache.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

const GROUP_WRITE: u32 = 0o020;
const STICKY: u32 = 0o1000;

/// Writes a file that appears complete or not at all.
pub fn write_atomic(content: impl io::Read, path: &Path, mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(".cudapin-").tempfile_in(folder)?;
    io::copy(&mut io::BufReader::with_capacity(crate::base::digest::BUFFER, content), &mut file)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Removes a folder and all that it holds. It is no error if the folder does not exist.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs_err::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Creates a folder in the cache, with its parents. See [`share_like_parent`].
pub fn create_shared_folder(folder: &Path) -> io::Result<()> {
    let mut outcome = fs_err::create_dir(folder);
    if let (Err(error), Some(parent)) = (&outcome, folder.parent())
        && error.kind() == io::ErrorKind::NotFound
    {
        create_shared_folder(parent)?;
        outcome = fs_err::create_dir(folder);
    }
    match outcome {
        Err(_) if folder.is_dir() => Ok(()),
        outcome => outcome.inspect(|()| share_like_parent(folder, 0o077)),
    }
}

/// Opens a file in the cache, and creates it and its folder if need be. See [`share_like_parent`].
pub fn open_shared(path: &Path, options: &fs_err::OpenOptions) -> io::Result<fs_err::File> {
    options.open(path).or_else(|_| {
        path.parent().map_or(Ok(()), create_shared_folder)?;
        options.clone().create(true).open(path).inspect(|_| share_like_parent(path, 0o066))
    })
}

/// In a folder that a group can write, gives a new entry that group and those of `bits` that the folder has.
/// Otherwise a umask of 022 would let the first user of a shared cache lock the others out.
pub fn share_like_parent(path: &Path, bits: u32) {
    let Some(parent) = path.parent().and_then(|parent| parent.metadata().ok()) else { return };
    // A sticky folder, such as /tmp, is open to all, but what is in it is private.
    if parent.mode() & (GROUP_WRITE | STICKY) == GROUP_WRITE
        && std::os::unix::fs::chown(path, None, Some(parent.gid())).is_ok()
        && let Ok(own) = path.metadata()
    {
        std::fs::set_permissions(path, PermissionsExt::from_mode(own.mode() | parent.mode() & bits)).ok();
    }
}
