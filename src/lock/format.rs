//! `cudapin.lock` as text.

use std::path::Path;

use crate::catalog::{Part, PartPins, Product, StubPin};
use crate::error::{Error, Result};
use crate::report;
use crate::resolve::Lock;

const SCHEMA: i64 = 1;
const PREAMBLE: &str = "# Written by `cudapin lock`. Review a change here as you would one to code.\n# `from_server` marks a digest that was a server's word.\n";

pub fn read(path: &Path) -> Result<Lock> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|error| damaged(&error).with_source(error));
    text.and_then(|text| parse(&text)).map_err(|error| error.context(path.display()))
}

pub fn parse(text: &str) -> Result<Lock> {
    if let Some(index) =
        text.lines().position(|line| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)))
    {
        return Err(Error::lock(format!("line {} has a merge conflict mark", index + 1))
            .with_hint("take either side of the conflict, then run `cudapin lock` for the other side's versions"));
    }
    let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| damaged(&error).with_source(error))?;
    match table.remove("schema").and_then(|schema| schema.as_integer()) {
        Some(SCHEMA) => {}
        Some(newer) if newer > SCHEMA => {
            return Err(Error::lock(format!(
                "this lock has the newer format version {newer}, and this cudapin reads {SCHEMA}"
            ))
            .with_hint("upgrade cudapin"));
        }
        _ => return Err(damaged(&format_args!("it lacks the line `schema = {SCHEMA}`"))),
    }
    if let Some(key) = table.keys().find(|key| {
        !["set", "override", "release", "manifest", "wheel", "parts", "stubs", "archive"].contains(&key.as_str())
    }) {
        return Err(damaged(&format_args!("unknown key `{key}`")));
    }
    table.try_into().map_err(|error: toml::de::Error| damaged(&error).with_source(error))
}

fn damaged(cause: &dyn std::fmt::Display) -> Error {
    Error::lock(format!("this is not a valid lock: {}", cause.to_string().trim_end()))
        .with_hint("restore it from version control, or delete it and run `cudapin lock`")
}

pub fn to_text(lock: &Lock) -> Result<String> {
    let body = toml::to_string(lock).map_err(|error| Error::lock(error.to_string()))?;
    Ok(format!("{PREAMBLE}schema = {SCHEMA}\n\n{body}"))
}

/// The first thing that `wanted` has and `lock` lacks, or the reverse. Part and stub pins only save bytes, so
/// only a wrong one counts.
pub fn difference(lock: &Lock, wanted: &Lock) -> Option<String> {
    let (ours, theirs) = (facts(lock), facts(wanted));
    let lacking = theirs.iter().find(|fact| !ours.contains(fact)).map(|fact| format!("it lacks {fact}"));
    lacking
        .or_else(|| ours.iter().find(|fact| !theirs.contains(fact)).map(|fact| format!("nothing needs {fact}")))
        .or_else(|| wrong_part_pins(lock, wanted))
        .or_else(|| wrong_stub_pin(lock, wanted))
}

/// A lock may lack a wheel's part pins, since they only save bytes. Those that it has must be right.
fn wrong_part_pins(lock: &Lock, wanted: &Lock) -> Option<String> {
    let contents = |row: &PartPins| (row.size, Part::ALL.map(|part| row.digest(part)));
    let is_wrong = |row: &&PartPins| {
        wanted.pins.parts.iter().any(|right| right.wheel == row.wheel && contents(right) != contents(row))
    };
    lock.pins.parts.iter().find(is_wrong).map(|row| format!("the part pins of {} contradict the wheel", row.wheel.text))
}

fn wrong_stub_pin(lock: &Lock, wanted: &Lock) -> Option<String> {
    let right = &wanted.pins.stubs;
    let is_wrong = |row: &&StubPin| right.iter().any(|right| right.wheel == row.wheel) && !right.contains(row);
    let row = lock.pins.stubs.iter().find(is_wrong)?;
    Some(format!("the stub pin of {} contradicts {}", row.path, row.wheel.text))
}

fn facts(lock: &Lock) -> Vec<String> {
    let sets = lock.sets.iter().flat_map(|set| {
        let versions = Product::all().filter_map(|product| Some(format!("{product} {}", set.version(product)?)));
        let others =
            set.cuda_umd.iter().map(|umd| format!("the driver of {umd}")).chain(set.components.iter().cloned());
        let contents = report::list(versions.chain(others));
        set.platforms.iter().map(move |platform| format!("{contents} for {platform}"))
    });
    let overrides = lock.overrides.iter().map(|row| format!("the override {}", serde_json::json!(row)));
    sets.chain(overrides).chain(lock.pins.digests().map(|(file, sha256)| format!("{file} ({sha256})"))).collect()
}
