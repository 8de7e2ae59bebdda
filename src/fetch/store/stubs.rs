//! The symbols that link stubs are made from. `<key>/symbols/` holds one file for each library, named by its digest.

use std::io::{self, Read, Seek};
use std::path::Path;

use super::cache::Store;
use super::entry::{self, RestartPointsByPath, StoredPart};
use super::names::{PARTS, key};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::files::{create_shared_folder, write_atomic};
use crate::base::hint;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Artifact, Part, StubPin};
use crate::fetch::archive::{self, Entry, Inventory, Staging};
use crate::fetch::exports::{self, Interface};

pub(super) const SYMBOLS: &str = "symbols";

impl Store {
    pub(super) fn cached_interface(&self, artifact: &Artifact, pin: &StubPin) -> Option<Interface> {
        let read = |root: &Path| {
            std::fs::read(root.join(PARTS).join(key(artifact)).join(SYMBOLS).join(pin.symbols_sha256.to_string())).ok()
        };
        let json = self.roots().filter_map(read).find(|json| Sha256::of(json) == pin.symbols_sha256)?;
        serde_json::from_slice(&json).ok()
    }

    /// `None` unless the entry was filled in order to derive pins.
    pub(super) fn cached_restart_points(&self, key: &str) -> Option<RestartPointsByPath> {
        self.roots().find_map(|root| entry::read_restart_points(&root.join(PARTS).join(key)))
    }
}

pub(super) fn save(entry: &Path, interface: &Interface) -> Result<()> {
    let (folder, json) = (entry.join(SYMBOLS), interface.to_json());
    create_shared_folder(&folder)?;
    Ok(write_atomic(&json[..], &folder.join(Sha256::of(&json).to_string()), 0o444)?)
}

/// Fails if a lock's pins describe other libraries than the verified ones.
pub(super) fn check(artifact: &Artifact, pins: &[StubPin], libraries: &StoredPart) -> Result<()> {
    if are_in_catalog(pins) {
        return Ok(());
    }
    let own = pins_of(artifact, libraries, pins)?;
    match pins.iter().find(|pin| !own.contains(pin)) {
        Some(pin) => Err(Error::integrity(format!(
            "the stub pin of {} contradicts the verified {}",
            pin.path, artifact.remote.filename
        ))
        .with_hint(format!("run {}, which corrects it", hint::command("lock")))),
        None => Ok(()),
    }
}

/// The catalog's pins are part of cudapin. Any others come from a lock, which people can edit.
pub(super) fn are_in_catalog(pins: &[StubPin]) -> bool {
    pins.iter().all(|pin| CATALOG.stubs.contains(pin))
}

/// Where one of `existing` is right but covers less than a new pin would, it is returned as it is.
pub(super) fn pins_of(artifact: &Artifact, libraries: &StoredPart, existing: &[StubPin]) -> Result<Vec<StubPin>> {
    let Some(wheel) = &artifact.name_in_pins else { return Ok(Vec::new()) };
    let paths = library_paths(&libraries.inventory);
    let pin = |path: &&String| {
        let (interface, tables) =
            exports::read_library(&libraries.folder.join(path)).map_err(|error| error.about(path, &wheel.text))?;
        let old = existing.iter().find(|old| old.path == **path);
        let digest = old.map_or_else(|| interface.digest(), |old| interface.as_pinned(old.symbols_sha256).digest());
        Ok(StubPin::new((wheel.clone(), artifact.sha256), paths.len(), (*path).clone(), digest, tables))
    };
    paths.iter().map(pin).collect()
}

/// `wheel` has been verified, and unpacked whole into `staging`. A library that gives no stub is passed over.
pub(super) fn find_restart_points(
    wheel: impl Read + Seek + Clone,
    staging: &Staging,
    libraries: &Inventory,
) -> io::Result<RestartPointsByPath> {
    let late_tables = |path: &String| {
        let (_, tables) = exports::read_library(&staging.folder_of(Part::Libs).join(path)).ok()?;
        tables.end_late().then(|| Ok((path.clone(), archive::restart_points(wheel.clone(), staging, path, &tables)?)))
    };
    library_paths(libraries).into_iter().filter_map(late_tables).collect()
}

fn library_paths(libraries: &Inventory) -> Vec<&String> {
    let is_library =
        |(path, entry): &(&String, &Entry)| matches!(entry, Entry::File(_)) && exports::library_stem(path).is_some();
    libraries.files.iter().filter(is_library).map(|(path, _)| path).collect()
}
