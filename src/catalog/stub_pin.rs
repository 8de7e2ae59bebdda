//! What lets a link stub be made from the start of a library, without the rest of its wheel.

use serde::{Deserialize, Serialize};

use super::WheelName;
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};

/// One library of a wheel. The row is flat, so that it fits a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StubPin {
    pub wheel: WheelName,
    /// The wheel that this was derived from.
    pub wheel_sha256: Sha256,
    /// How many libraries the wheel has. Its pins are used only if there is one for each.
    pub libraries: usize,
    /// The library's path in a tree.
    pub path: String,
    /// The digest of the library's SONAME, symbols and versions.
    pub symbols_sha256: Sha256,
    soname: String,
    sections: String,
    dynsym: Extent,
    dynstr: Extent,
    versym: Option<Extent>,
    verdef: Option<Extent>,
}

/// Where a library's symbol tables are, and the two facts about it that lie far behind them.
#[derive(Clone, Debug, PartialEq)]
pub struct SymbolTables {
    pub soname: String,
    /// For each section, the letter that `nm` gives to its symbols.
    pub sections: String,
    pub dynsym: Extent,
    pub dynstr: Extent,
    pub versym: Option<Extent>,
    pub verdef: Option<Extent>,
}

/// Bytes of a file, written as `offset+size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
}

impl StubPin {
    pub fn new(
        (wheel, wheel_sha256): (WheelName, Sha256),
        libraries: usize,
        path: String,
        symbols_sha256: Sha256,
        SymbolTables { soname, sections, dynsym, dynstr, versym, verdef }: SymbolTables,
    ) -> Self {
        Self { wheel, wheel_sha256, libraries, path, symbols_sha256, soname, sections, dynsym, dynstr, versym, verdef }
    }

    pub fn tables(&self) -> SymbolTables {
        let Self { soname, sections, dynsym, dynstr, versym, verdef, .. } = self.clone();
        SymbolTables { soname, sections, dynsym, dynstr, versym, verdef }
    }

    /// Those of `rows` that belong to a wheel, or none if one is missing.
    pub fn all_of(rows: &[Self], wheel_sha256: Sha256) -> Vec<Self> {
        let own = rows.iter().filter(|row| row.wheel_sha256 == wheel_sha256);
        let by_path: std::collections::BTreeMap<_, _> = own.map(|row| (&row.path, row)).collect();
        let is_complete = by_path.values().all(|row| row.libraries == by_path.len());
        by_path.into_values().filter(|_| is_complete).cloned().collect()
    }
}

impl SymbolTables {
    /// How much of the library has to be read.
    pub fn end(&self) -> u64 {
        let others = self.versym.iter().chain(&self.verdef).chain([&self.dynstr]);
        others.map(Extent::end).fold(self.dynsym.end(), u64::max)
    }
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

impl TryFrom<String> for Extent {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let parse =
            |(offset, size): (&str, &str)| Some(Self { offset: offset.parse().ok()?, size: size.parse().ok()? });
        text.split_once('+').and_then(parse).ok_or_else(|| Error::lock(format!("{text:?} is not OFFSET+SIZE")))
    }
}

impl From<Extent> for String {
    fn from(extent: Extent) -> Self {
        format!("{}+{}", extent.offset, extent.size)
    }
}
