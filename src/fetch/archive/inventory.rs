//! What a folder should hold. Cache entries and written trees both carry one.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::digest::Sha256;

/// The folder of licences. Every part that has any file carries them too.
pub const LICENSES: &str = "licenses/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub files: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Entry {
    File(FileFacts),
    Link { link: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileFacts {
    pub sha256: Sha256,
    pub size: u64,
    pub executable: bool,
}

impl Inventory {
    /// The digest that a part pin holds. It covers every path, with its mode and content.
    pub fn digest(&self) -> Sha256 {
        let line = |(path, entry): (&String, &Entry)| match entry {
            Entry::File(file) => format!("{}\t{}\t{path}\n", if file.executable { "755" } else { "644" }, file.sha256),
            Entry::Link { link } => format!("link\t{link}\t{path}\n"),
        };
        Sha256::of(self.files.iter().map(line).collect::<String>())
    }

    /// The digest, or `None` for a part with no files, which has no pin.
    pub fn pin(&self) -> Option<Sha256> {
        (!self.files.is_empty()).then(|| self.digest())
    }

    /// Whether it could have come from a checked archive: no path or link leaves the tree.
    pub fn stays_inside(&self) -> bool {
        self.files.iter().all(|(path, entry)| {
            let is_plain = super::layout::normalize(path).is_ok_and(|normal| normal == *path);
            is_plain && !matches!(entry, Entry::Link { link } if !super::layout::link_stays_inside(path, link))
        })
    }
}

impl FileFacts {
    pub fn sealed_mode(&self) -> u32 {
        if self.executable { 0o555 } else { 0o444 }
    }

    /// Makes the file read-only, and sets its modification time, in seconds.
    pub fn seal(&self, file: &fs_err::File, sealed_at: u64) -> std::io::Result<()> {
        file.set_permissions(PermissionsExt::from_mode(self.sealed_mode()))?;
        let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(sealed_at));
        time.map_or(Ok(()), |time| file.set_modified(time))
    }

    /// How the file at `path` differs, judged by its whole content.
    pub fn difference(&self, path: &Path) -> Option<&'static str> {
        match path.symlink_metadata() {
            Err(_) => Some("missing"),
            Ok(found) if !found.is_file() => Some("not a regular file"),
            Ok(found) if found.len() != self.size || Sha256::of_file(path).ok() != Some(self.sha256) => Some("changed"),
            Ok(found) if self.executable && found.permissions().mode() & 0o100 == 0 => Some("not executable"),
            Ok(_) => None,
        }
    }
}
