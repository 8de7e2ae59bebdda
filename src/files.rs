//! File operations that leave no half-done state behind.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Writes a file that appears complete or not at all.
pub fn write_at_once(content: impl io::Read, path: &Path, mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(".cudapin-").tempfile_in(folder)?;
    io::copy(&mut io::BufReader::with_capacity(crate::digest::BUFFER, content), &mut file)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A folder that is not there is no failure.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs_err::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
