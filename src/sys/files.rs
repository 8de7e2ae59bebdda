//! File operations that leave no half-done state behind.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// More than a finished download or an emptied staging folder has.
const MAX_DEFERRED_ENTRIES: usize = 16;

/// Writes a file that appears complete or not at all.
pub fn write_atomic(content: impl io::Read, path: &Path, mode: u32) -> io::Result<()> {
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

/// Removes a folder without waiting for the kernel to free what it held, which happens when the last handle closes.
/// Even an empty folder can take seconds, where freeing a block waits for a busy disk.
///
/// Files leave by way of `trash`, since NFS cannot remove a folder in which a deleted file is open.
pub fn discard_folder(folder: &Path, trash: &Path) -> io::Result<()> {
    let hold = |entry: walkdir::DirEntry| {
        let (path, kind) = (entry.path(), entry.file_type());
        let handle = (kind.is_dir() || kind.is_file()).then(|| File::open(path).ok())??;
        if kind.is_file() {
            std::fs::rename(path, trash).and_then(|()| std::fs::remove_file(trash)).ok()?;
        }
        Some(handle)
    };
    let entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
    let last_handles: Vec<_> = entries.take(MAX_DEFERRED_ENTRIES).filter_map(hold).collect();
    remove_folder(folder)?;
    // Where no thread can start, the handle closes here.
    last_handles.into_iter().for_each(|handle| drop(std::thread::Builder::new().spawn(|| drop(handle))));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discarding_takes_a_folder_of_any_size_and_nothing_that_it_links_to() {
        for count in [1, 3 * MAX_DEFERRED_ENTRIES] {
            let root = tempfile::tempdir().unwrap();
            let [folder, kept, trash] = ["folder", "kept", "trash"].map(|name| root.path().join(name));
            let files = (0..count).map(|number| folder.join(format!("{number}/file")));
            files.chain([kept.join("file")]).for_each(|path| write_atomic(&b"a"[..], &path, 0o444).unwrap());
            std::os::unix::fs::symlink(&kept, folder.join("link")).unwrap();
            discard_folder(&folder, &trash).unwrap();
            assert!(!folder.exists() && !trash.exists() && kept.join("file").exists());
            discard_folder(&folder, &trash).unwrap();
        }
    }
}
