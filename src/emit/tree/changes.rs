//! Compares the files that cudapin wrote to a folder with the tree that should be there now.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::LinkMode;
use super::verify::InventoryFile;
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::parallel;
use crate::fetch::archive::{Entry, FileFacts, Inventory};

#[derive(Default)]
pub struct Changes {
    /// Paths that are new, missing or different.
    pub written: BTreeSet<String>,
    /// Those of `written` that are right, but are hard links. They get a copy, which keeps their time.
    pub unshared: Vec<String>,
    pub removed: Vec<String>,
    /// Files that hold something which cudapin did not put there.
    pub edited: Vec<String>,
    /// What the folder holds now at the paths that will be written or removed.
    pub outgoing: Inventory,
}

impl Changes {
    /// Every file is hashed, since an edit may keep a file's size and time.
    pub fn of(
        root: &Path,
        present: &[String],
        stored: &InventoryFile,
        wanted: &Inventory,
        mode: LinkMode,
    ) -> Result<Self> {
        let found = parallel::map(present, parallel::cores(), |path| {
            Ok::<_, crate::base::error::Error>(read(&root.join(path)))
        })?;
        let mut changes = Self { written: wanted.files.keys().cloned().collect(), ..Self::default() };
        for (path, found) in present.iter().zip(found) {
            let is_in = |inventory: &Inventory| {
                found
                    .as_ref()
                    .zip(inventory.files.get(path))
                    .is_some_and(|((found, _), entry)| has_content(found, entry))
            };
            if !wanted.files.contains_key(path) {
                changes.removed.push(path.clone());
            }
            if ![wanted, &stored.inventory, &stored.outgoing].into_iter().any(is_in) {
                changes.edited.push(path.clone());
                continue;
            }
            let is_right = is_in(wanted);
            let Some((found, names)) = found else { continue };
            if !is_right || (is_executable(&wanted.files[path]) && !is_executable(&found)) {
                changes.outgoing.files.insert(path.clone(), found);
            } else if names > 1 && mode != LinkMode::Hardlink && matches!(found, Entry::File(_)) {
                changes.unshared.push(path.clone());
            } else {
                changes.written.remove(path);
            }
        }
        Ok(changes)
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty() && self.removed.is_empty()
    }
}

/// The file or link, and its number of hard links. `None` for anything else, and for what cannot be read.
fn read(path: &Path) -> Option<(Entry, u64)> {
    let found = path.symlink_metadata().ok()?;
    let entry = if found.is_file() {
        let executable = found.mode() & 0o100 != 0;
        Entry::File(FileFacts { sha256: Sha256::of_file(path).ok()?, size: found.len(), executable })
    } else {
        Entry::Link { link: path.read_link().ok()?.into_os_string().into_string().ok()? }
    };
    Some((entry, found.nlink()))
}

/// Another mode is no edit: nothing is lost with it.
fn has_content(found: &Entry, entry: &Entry) -> bool {
    match (found, entry) {
        (Entry::File(found), Entry::File(facts)) => found.sha256 == facts.sha256,
        _ => found == entry,
    }
}

fn is_executable(entry: &Entry) -> bool {
    matches!(entry, Entry::File(facts) if facts.executable)
}
