//! The symbols that an object defines and needs, and the loader's rule for matching their versions.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use object::elf::{self, FileHeader64, GnuHashHeader, HashHeader, Rela64, Sym64, Verdaux, Verdef, Vernaux, Verneed};
use object::read::elf::{GnuHashTable, Sym};
use object::{LittleEndian as Le, ReadRef};

use super::image::{Image, OUTSIDE, Result};

/// Version indexes have 15 bits, so a version table has at most this many entries, and they fit into these bytes.
const MAX_VERSIONS: usize = 1 << 15;
const MAX_VERSION_BYTES: u64 = 2 << 20;
/// Room for the last chain of a GNU hash table, whose length is not stated.
const MAX_CHAIN_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Symbols {
    /// What its relocations refer to. Weak references are left out, since they may stay unresolved.
    pub imports: Vec<Import>,
    /// The versions that it needs of other libraries.
    pub needed_versions: Vec<NeededVersion>,
    /// For each name, its entries in the table of symbol versions.
    exports: HashMap<String, Vec<elf::VersymIndex>>,
    /// By index. The first names the library itself.
    defined_versions: HashMap<u16, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub name: String,
    pub version: Option<NeededVersion>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NeededVersion {
    pub name: String,
    /// The library that had it when the object was linked.
    pub library: String,
    pub is_weak: bool,
}

impl Import {
    /// The interpreter defines these, and the wheel's tag chooses the interpreter.
    pub fn is_pythons(&self) -> bool {
        self.version.is_none() && self.name.trim_start_matches('_').starts_with("Py")
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Symbols {
    pub fn defines(&self, import: &Import) -> bool {
        let Some(entries) = self.exports.get(&import.name) else { return false };
        let index = |entry: &elf::VersymIndex| entry.index().0;
        match &import.version {
            // A definition with no version serves every version.
            Some(version) => entries.iter().any(|entry| match self.defined_versions.get(&index(entry)) {
                Some(name) if index(entry) > 1 => *name == version.name,
                _ => !entry.is_hidden(),
            }),
            // A reference with no version gets the oldest version, or else the only one that is visible.
            None => {
                entries.iter().any(|entry| index(entry) <= 2)
                    || entries.iter().filter(|entry| !entry.is_hidden()).count() == 1
            }
        }
    }

    pub fn exported_names(&self) -> impl Iterator<Item = &str> {
        self.exports.keys().map(String::as_str)
    }

    /// A library with no versions at all satisfies any need.
    pub fn has_version(&self, name: &str) -> bool {
        self.defined_versions.is_empty() || self.defined_versions.values().any(|defined| defined == name)
    }

    pub(super) fn read<'a>(image: &mut Image<'a, impl ReadRef<'a>>) -> Result<Self> {
        let Some(address) = image.value(elf::DT_SYMTAB) else { return Ok(Self::default()) };
        let (referenced, hashed) = (relocated_symbols(image)?, hashed_symbol_count(image)?);
        let count = referenced.last().map_or(0, |last| u64::from(*last) + 1).max(hashed.into());
        let table: &[Sym64<Le>] = image.array(address, count)?;
        let versions = image.value(elf::DT_VERSYM).map(|address| image.array::<elf::Versym<Le>>(address, count));
        let versions = versions.transpose()?.unwrap_or_default();
        let version_of = |index: usize| versions.get(index).map_or(elf::VersymIndex(1), |version| version.0.get(Le));

        let needed = needed_versions(image)?;
        let mut symbols = Self { defined_versions: defined_versions(image)?, ..Self::default() };
        symbols.exports.reserve(hashed as usize);
        for (index, symbol) in table.iter().enumerate().skip(1).filter(|(_, symbol)| !symbol.is_local()) {
            let version = version_of(index);
            // A program's copy of a library's variable counts as defined, but has the version that it needs.
            let needed_version = needed.get(&version.index().0);
            if symbol.is_undefined(Le) || needed_version.is_some() {
                if !symbol.is_weak() && referenced.contains(&(index as u32)) {
                    let name = image.name(symbol.st_name(Le))?;
                    symbols.imports.push(Import { name, version: needed_version.cloned() });
                }
            } else if [elf::STV_DEFAULT, elf::STV_PROTECTED].contains(&symbol.st_visibility()) {
                symbols.exports.entry(image.name(symbol.st_name(Le))?).or_default().push(version);
            }
        }
        symbols.needed_versions = needed.into_values().collect();
        symbols.needed_versions.sort();
        Ok(symbols)
    }
}

/// The indexes of the symbols that relocations refer to. The loader looks up no others.
fn relocated_symbols<'a>(image: &Image<'a, impl ReadRef<'a>>) -> Result<BTreeSet<u32>> {
    let entry_size = size_of::<Rela64<Le>>() as u64;
    // Most relocations are relative ones, which come first and have no symbol.
    let relative = image.value(elf::DT_RELACOUNT).unwrap_or(0);
    let mut indexes = BTreeSet::new();
    for (table, size, skipped) in [(elf::DT_RELA, elf::DT_RELASZ, relative), (elf::DT_JMPREL, elf::DT_PLTRELSZ, 0)] {
        let Some((address, size)) = image.value(table).zip(image.value(size)) else { continue };
        let count = (size / entry_size).saturating_sub(skipped);
        let entries: &[Rela64<Le>] = image.array(address.saturating_add(skipped.saturating_mul(entry_size)), count)?;
        indexes.extend(entries.iter().map(|entry| entry.r_sym(Le, false)));
    }
    Ok(indexes)
}

/// Only a hash table tells how many symbols there are.
fn hashed_symbol_count<'a>(image: &Image<'a, impl ReadRef<'a>>) -> Result<u32> {
    let Some(address) = image.value(elf::DT_GNU_HASH) else {
        let Some(address) = image.value(elf::DT_HASH) else { return Ok(0) };
        return Ok(image.array::<HashHeader<Le>>(address, 1)?[0].chain_count.get(Le));
    };
    let header = image.array::<GnuHashHeader<Le>>(address, 1)?[0];
    let buckets_offset = size_of_val(&header) as u64 + 8 * u64::from(header.bloom_count.get(Le));
    let bucket_count = u64::from(header.bucket_count.get(Le));
    let buckets: &[object::U32<Le>] = image.array(address.saturating_add(buckets_offset), bucket_count)?;
    let last_chain = buckets.iter().map(|bucket| bucket.get(Le)).max().unwrap_or(0);
    let size = buckets_offset + 4 * (bucket_count + u64::from(last_chain)) + MAX_CHAIN_BYTES;
    let table = GnuHashTable::<FileHeader64<Le>>::parse(Le, image.bytes_from(address, size)?).map_err(|_| OUTSIDE)?;
    Ok(table.symbol_table_length(Le).unwrap_or(0))
}

/// The entries of a linked list in `table`, each with its offset. `step` gives the distance to the next, or 0.
fn linked<T: object::Pod>(table: &[u8], first: u64, step: impl Fn(&T) -> u32) -> Result<Vec<(u64, &T)>> {
    let (mut entries, mut offset) = (Vec::new(), first);
    while entries.len() < MAX_VERSIONS {
        let entry: &T = table.read_at(offset).map_err(|()| OUTSIDE)?;
        entries.push((offset, entry));
        match step(entry) {
            0 => return Ok(entries),
            distance => offset += u64::from(distance),
        }
    }
    Err(OUTSIDE)
}

fn defined_versions<'a>(image: &mut Image<'a, impl ReadRef<'a>>) -> Result<HashMap<u16, String>> {
    let Some(address) = image.value(elf::DT_VERDEF) else { return Ok(HashMap::new()) };
    let table = image.bytes_from(address, MAX_VERSION_BYTES)?;
    let mut versions = HashMap::new();
    for (offset, entry) in linked(table, 0, |entry: &Verdef<Le>| entry.vd_next.get(Le))? {
        let first: &Verdaux<Le> = table.read_at(offset + u64::from(entry.vd_aux.get(Le))).map_err(|()| OUTSIDE)?;
        versions.insert(entry.vd_ndx.get(Le).0, image.name(first.vda_name.get(Le))?);
    }
    Ok(versions)
}

fn needed_versions<'a>(image: &mut Image<'a, impl ReadRef<'a>>) -> Result<HashMap<u16, NeededVersion>> {
    let Some(address) = image.value(elf::DT_VERNEED) else { return Ok(HashMap::new()) };
    let table = image.bytes_from(address, MAX_VERSION_BYTES)?;
    let mut versions = HashMap::new();
    for (offset, file) in linked(table, 0, |entry: &Verneed<Le>| entry.vn_next.get(Le))? {
        let first = offset + u64::from(file.vn_aux.get(Le));
        for (_, entry) in linked(table, first, |entry: &Vernaux<Le>| entry.vna_next.get(Le))? {
            let version = NeededVersion {
                name: image.name(entry.vna_name.get(Le))?,
                library: image.name(file.vn_file.get(Le))?,
                is_weak: entry.vna_flags.get(Le).contains(elf::VER_FLG_WEAK),
            };
            if versions.insert(entry.vna_other.get(Le).0, version).is_some() {
                return Err(super::Unreadable::Damaged("two of its symbol versions have one index"));
            }
        }
    }
    Ok(versions)
}
