//! File operations that leave no half-done state behind.

use std::io;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};

/// Writes a file that appears complete or not at all.
pub fn write_at_once(content: impl io::Read, path: &Path, mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(".cudapin-").tempfile_in(folder)?;
    io::copy(&mut io::BufReader::with_capacity(crate::digest::BUFFER, content), &mut file)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Allocates a range that is about to be written, which costs the kernel less than doing so page by page.
/// Only a hint: a real failure is reported by the write.
pub fn reserve(file: &fs_err::File, range: Range<u64>) {
    fallocate(file, FallocateFlags::empty(), range.start, range.end - range.start).ok();
}

/// A folder that is not there is no failure.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs_err::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
