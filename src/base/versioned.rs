//! cudapin's own JSON files, which state their format version.

use std::path::Path;

use crate::base::error::{Error, Result};

/// Reads one of our JSON files, unless it is of a later format than `schema`.
pub fn read_versioned<T: serde::de::DeserializeOwned>(path: &Path, schema: u64) -> Result<T> {
    let foreign = |error: Error| error.with_hint("give a folder that `cudapin fetch` wrote, or its manifest.json");
    let damaged = |error: serde_json::Error| foreign(Error::tree(format!("{}: {error}", path.display())));
    let json: serde_json::Value =
        serde_json::from_slice(&fs_err::read(path).map_err(|error| foreign(error.into()))?).map_err(damaged)?;
    if let Some(newer) = json["schema"].as_u64().filter(|found| *found > schema) {
        return Err(Error::tree(format!(
            "{} has the newer format version {newer}, and this cudapin reads {schema}",
            path.display()
        ))
        .with_hint("upgrade cudapin"));
    }
    serde_json::from_value(json).map_err(damaged)
}
