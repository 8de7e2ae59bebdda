//! Splits a compiler's libstdc++ into what an old system has and what it lacks, as the manylinux images do.
//!
//! A process must have one C++ runtime, since error categories, locales, streams and the state of exceptions are global
//! objects. So programs link a stub of the system's `libstdc++.so.6`, and take only newer functions from an archive.

mod archive;
mod member;

use std::collections::{BTreeMap, HashSet};

use object::elf::{VERSYM_HIDDEN, VersymIndex};
use object::read::archive::ArchiveFile;

use crate::base::error::{Error, Result};
use crate::catalog::conda::cxx_runtime::CxxRuntime;
use crate::catalog::glob;
use crate::fetch::exports::{Interface, Symbol};

pub struct SplitRuntime {
    /// A link stub, which offers only what the oldest supported system has.
    pub stub: Vec<u8>,
    /// An archive of the rest. Its code calls the system's library, and works on that library's state.
    pub nonshared: Vec<u8>,
}

/// `library` and `static_library` are the compiler's own `libstdc++.so.6` and `libstdc++.a`.
pub fn split(mut library: Interface, static_library: &[u8], limits: &CxxRuntime) -> Result<SplitRuntime> {
    let mistakes = glob(CxxRuntime::exported_by_mistake());
    library.symbols.retain(|symbol| !mistakes.is_match(&symbol.name));
    let shared = keep_old_versions_as_defaults(&mut library, &limits.newest_shared);
    let pattern = glob(&limits.refused);
    let names = library.symbols.iter().map(|symbol| symbol.name.as_str());
    let refused: Vec<_> = names.filter(|name| pattern.is_match(name) && !shared.contains(*name)).collect();

    let mut members = Vec::new();
    if !refused.is_empty() {
        members.push(member::refusing(&refused, &limits.reason, library.cpu).map_err(malformed)?);
    }
    let elsewhere: HashSet<&str> = shared.iter().map(String::as_str).chain(refused).collect();
    for entry in ArchiveFile::parse(static_library).map_err(malformed)?.members() {
        let entry = entry.map_err(malformed)?;
        let (name, bytes) = (String::from_utf8_lossy(entry.name()), entry.data(static_library).map_err(malformed)?);
        members.push(member::without(&name, bytes, &elsewhere).map_err(malformed)?);
    }
    members.retain(|member| !member.defined.is_empty());
    Ok(SplitRuntime { stub: super::write(&library).map_err(malformed)?, nonshared: archive::write(&members) })
}

/// Makes each symbol's newest version within the limits its default one, and returns the names that have one.
///
/// The other versions stay, hidden. No new code binds to those, but a library from a newer compiler can still be linked.
fn keep_old_versions_as_defaults(library: &mut Interface, newest_shared: &[String]) -> HashSet<String> {
    let series = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned();
    // A library defines the versions of a series in order.
    let limits = library.versions.iter().filter(|version| newest_shared.contains(&version.name));
    let limits: BTreeMap<_, _> = limits.map(|version| (series(&version.name), version.index)).collect();
    let old_versions: HashSet<u16> = (library.versions.iter())
        .filter(|version| limits.get(&series(&version.name)).is_some_and(|limit| version.index <= *limit))
        .map(|version| version.index)
        .collect();

    let version_of = |symbol: &Symbol| VersymIndex(symbol.version).index().0;
    let mut defaults = BTreeMap::new();
    for symbol in library.symbols.iter().filter(|symbol| old_versions.contains(&version_of(symbol))) {
        let newest = defaults.entry(symbol.name.clone()).or_default();
        *newest = version_of(symbol).max(*newest);
    }
    for symbol in &mut library.symbols {
        let version = version_of(symbol);
        symbol.version = if defaults.get(&symbol.name) == Some(&version) { version } else { version | VERSYM_HIDDEN.0 };
    }
    defaults.into_keys().collect()
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::tree(format!("cannot split the compiler's libstdc++: {error}"))
}
