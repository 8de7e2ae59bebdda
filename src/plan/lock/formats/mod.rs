//! `cudapin.lock` as text. An older format is converted as it is read, and only the current one is written.

pub mod twins;
mod v1;

use std::path::Path;

use super::{Lock, comments};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::catalog::Pins;
use crate::plan::selection::DEFAULT_TOOLKIT;

const SCHEMA: i64 = 2;
const PREAMBLE: &str = "# Written by `cudapin lock`. Review a change here as you would one to code.\n# `from_server` marks a digest that was a server's word.\n";

pub fn read(path: &Path) -> Result<Lock> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|error| damaged(&error));
    text.and_then(|text| parse(&text)).map_err(|error| error.context(path.display()))
}

pub fn parse(text: &str) -> Result<Lock> {
    if let Some(index) =
        text.lines().position(|line| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)))
    {
        return Err(Error::lock(format!("line {} has a merge conflict mark", index + 1)).with_hint(format!(
            "take either side of the conflict, then run {} for the other side's versions",
            hint::command("lock")
        )));
    }
    let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| damaged(&error))?;
    match table.remove("schema").and_then(|schema| schema.as_integer()) {
        Some(1) => deserialize(table, &["set", "override"]).map(v1::convert),
        Some(SCHEMA) => deserialize(table, &["set"]).map(name_projects_set),
        Some(newer) if newer > SCHEMA => {
            Err(Error::lock(format!("this lock has the newer format version {newer}, and this cudapin reads {SCHEMA}"))
                .with_hint("upgrade cudapin"))
        }
        _ => Err(damaged(&format_args!("it lacks the line `schema = {SCHEMA}`"))),
    }
}

fn name_projects_set(mut lock: Lock) -> Lock {
    for set in lock.sets.iter_mut().filter(|set| set.of_project) {
        set.toolkit = Some(DEFAULT_TOOLKIT.into());
    }
    lock
}

/// `own_tables` are those that the format has besides the pins.
fn deserialize<T: serde::de::DeserializeOwned>(table: toml::Table, own_tables: &[&str]) -> Result<T> {
    if let Some(key) = table.keys().find(|key| !own_tables.iter().chain(Pins::TABLES).any(|known| known == key)) {
        return Err(damaged(&format_args!("unknown key `{key}`")));
    }
    table.try_into().map_err(|error: toml::de::Error| damaged(&error))
}

fn damaged(cause: &dyn std::fmt::Display) -> Error {
    Error::lock(format!("this is not a valid lock: {}", cause.to_string().trim_end()))
        .with_hint(format!("restore it from version control, or delete it and run {}", hint::command("lock")))
}

/// The comments of `earlier`, which is the text that this one replaces, carry over.
pub fn to_text(lock: &Lock, earlier: &str) -> Result<String> {
    let body = toml::to_string(lock).map_err(|error| Error::lock(error.to_string()))?;
    let is_ours = |comment: &str| PREAMBLE.lines().any(|line| line == comment);
    Ok(format!("{PREAMBLE}{}", comments::carry_over(earlier, &format!("schema = {SCHEMA}\n\n{body}"), is_ours)))
}
