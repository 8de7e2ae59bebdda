//! Checks a written tree against the digests in its inventory.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::destination::STAGING;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::parallel;
use crate::base::report;
use crate::base::versioned::read_versioned;
use crate::catalog::Part;
use crate::fetch::archive::{Entry, Inventory, normalize};

/// Lists every other file of the tree, and marks the tree as cudapin's.
pub(super) const INVENTORY: &str = ".cudapin-inventory.json";
const SCHEMA: u64 = 1;

/// What the inventory file holds.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct InventoryFile {
    schema: u64,
    #[serde(flatten)]
    pub inventory: Inventory,
    /// While files are replaced one by one, what cudapin had written in their places before.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub outgoing: Inventory,
}

fn is_empty(inventory: &Inventory) -> bool {
    inventory.files.is_empty()
}

impl InventoryFile {
    pub fn of(inventory: Inventory) -> Self {
        Self { schema: SCHEMA, inventory, outgoing: Inventory::default() }
    }

    pub fn read(root: &Path) -> Result<Self> {
        read_versioned(&root.join(INVENTORY), SCHEMA)
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        let path = root.join(INVENTORY);
        fs_err::write(&path, report::json(self)?)?;
        Ok(fs_err::set_permissions(path, PermissionsExt::from_mode(0o644))?)
    }
}

/// How the file or link at `path` differs from its entry, if it does.
pub(super) fn difference(entry: &Entry, path: &Path) -> Option<&'static str> {
    match entry {
        Entry::File(facts) => facts.difference(path),
        Entry::Link { link } => {
            (std::fs::read_link(path).ok().as_deref() != Some(Path::new(link))).then_some("not the recorded link")
        }
    }
}

fn is_library_link(path: &str, inventory: &Inventory) -> bool {
    let below = format!("{path}/");
    Part::of(path) == Part::Libs
        && normalize(path).is_ok_and(|normal| normal == path)
        && !inventory.files.keys().any(|other| other.starts_with(&below))
}

/// Fails unless the tree holds exactly what was written. Returns the number of files and links that were checked.
pub fn verify(root: &Path) -> Result<usize> {
    let inventory = InventoryFile::read(root)?.inventory;
    // A tree of `run` links to installed libraries. Only the link itself is checked, so it may lead anywhere.
    let mut inside = inventory.clone();
    inside.files.retain(|path, entry| !matches!(entry, Entry::Link { link } if link.starts_with('/') && is_library_link(path, &inventory)));
    if !inside.stays_inside() {
        return Err(Error::tree(format!("{} names paths outside the tree", root.join(INVENTORY).display()))
            .with_hint(format!("run {} again", hint::command("fetch"))));
    }
    let check = |(path, entry): &(&String, &Entry)| {
        Ok::<_, Error>(difference(entry, &root.join(path)).map(|difference| format!("{path} is {difference}")))
    };
    let entries: Vec<_> = inventory.files.iter().collect();
    let mut changed: Vec<_> = parallel::map(&entries, parallel::cores(), check)?.into_iter().flatten().collect();
    let mut added = Vec::new();
    if root.join(STAGING).exists() {
        changed.push(format!("{STAGING} is left from an interrupted fetch"));
    }
    let walk = walkdir::WalkDir::new(root).min_depth(1).same_file_system(true).sort_by_file_name().into_iter();
    for found in walk.filter_entry(|found| found.path() != root.join(STAGING)) {
        let found = found?;
        let path = found.path().strip_prefix(root).unwrap_or(found.path()).to_string_lossy();
        if !found.file_type().is_dir() && path != INVENTORY && !inventory.files.contains_key(&*path) {
            added.push(format!("{path} was added"));
        }
    }
    let restore = hint::command("fetch --force");
    let hint = match (changed.is_empty(), added.is_empty()) {
        (true, true) => return Ok(entries.len()),
        (false, true) => format!("run {restore} to restore it"),
        (true, false) => "move the added files elsewhere; cudapin never deletes them".to_owned(),
        (false, false) => format!("run {restore} to restore its own files, and move the added ones elsewhere"),
    };
    let lines = report::lines(changed.iter().chain(&added));
    Err(Error::integrity(format!("{} is not as it was written:{lines}", root.display())).with_hint(hint))
}
