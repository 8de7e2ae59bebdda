//! Checks a written tree against the digests recorded in it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::archive::{Entry, Inventory};
use crate::error::{Error, Result};
use crate::report;
use crate::sys::parallel;
use crate::versioned::read_versioned;

/// Lists every other file of the tree, and marks the tree as cudapin's.
pub const INVENTORY: &str = ".cudapin-inventory.json";
const SCHEMA: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Recorded {
    schema: u64,
    #[serde(flatten)]
    inventory: Inventory,
}

pub fn inventory_text(inventory: Inventory) -> Result<String> {
    report::json(&Recorded { schema: SCHEMA, inventory })
}

pub(super) fn recorded_top_level(root: &Path) -> Result<Vec<String>> {
    let Recorded { inventory, .. } = read_versioned(&root.join(INVENTORY), SCHEMA)?;
    Ok(inventory.files.keys().filter_map(|path| path.split('/').next()).map(str::to_owned).collect())
}

/// The count of entries checked, and a line for each that differs.
pub fn differences(root: &Path) -> Result<(usize, Vec<String>)> {
    let Recorded { inventory, .. } = read_versioned(&root.join(INVENTORY), SCHEMA)?;
    if !inventory.stays_inside() {
        return Err(Error::tree(format!("{} names paths outside the tree", root.join(INVENTORY).display()))
            .with_hint("run `cudapin fetch` again"));
    }
    let check = |(path, entry): &(&String, &Entry)| {
        let difference = match entry {
            Entry::File(facts) => facts.difference(&root.join(path)),
            Entry::Link { link } => (std::fs::read_link(root.join(path)).ok().as_deref() != Some(Path::new(link)))
                .then_some("not the recorded link"),
        };
        Ok::<_, Error>(difference.map(|difference| format!("{path} is {difference}")))
    };
    let mut lines: Vec<_> = parallel::map(&inventory.files.iter().collect::<Vec<_>>(), parallel::cores(), check)?
        .into_iter()
        .flatten()
        .collect();
    for found in walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name() {
        let found = found?;
        let path = found.path().strip_prefix(root).unwrap_or(found.path()).to_string_lossy();
        if !found.file_type().is_dir() && path != INVENTORY && !inventory.files.contains_key(&*path) {
            lines.push(format!("{path} was added"));
        }
    }
    Ok((inventory.files.len(), lines))
}
