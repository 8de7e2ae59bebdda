//! What lets a link stub be made from a few ranges of a library, without the rest of its wheel.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::WheelName;
use super::tables::CATALOG;
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::report;

/// A library whose tables end before this is simply read from its start.
const FARTHEST_WITHOUT_RESTART: u64 = 1 << 20;
const ELF_HEADER: Extent = Extent { offset: 0, size: 64 };

/// One library of a wheel. The row is flat, so that it fits a table.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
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
    /// A hint that saves bytes, and says nothing about the library. It does not count when pins are compared.
    pub restart_points: Option<RestartPoints>,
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

/// A place in a wheel from which some of a library's tables can be read, written as `bit+length@offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestartPoint {
    /// Where a deflate block starts, counted in bits from the start of the wheel.
    pub bit: u64,
    /// How many bytes of the wheel are to be read, from the one that holds that bit.
    pub length: u64,
    /// Where the block's content lies in the library.
    pub offset: u64,
}

/// In the order of their offsets, and separated by spaces. The first is the start of the library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RestartPoints(pub Vec<RestartPoint>);

impl PartialEq for StubPin {
    fn eq(&self, other: &Self) -> bool {
        (self.wheel_sha256, self.symbols_sha256, self.libraries, &self.wheel, &self.path)
            == (other.wheel_sha256, other.symbols_sha256, other.libraries, &other.wheel, &other.path)
            && self.tables() == other.tables()
    }
}

impl StubPin {
    pub fn new(
        (wheel, wheel_sha256): (WheelName, Sha256),
        libraries: usize,
        path: String,
        symbols_sha256: Sha256,
        SymbolTables { soname, sections, dynsym, dynstr, versym, verdef }: SymbolTables,
    ) -> Self {
        Self {
            wheel,
            wheel_sha256,
            libraries,
            path,
            symbols_sha256,
            soname,
            sections,
            dynsym,
            dynstr,
            versym,
            verdef,
            restart_points: None,
        }
    }

    pub fn tables(&self) -> SymbolTables {
        let Self { soname, sections, dynsym, dynstr, versym, verdef, .. } = self.clone();
        SymbolTables { soname, sections, dynsym, dynstr, versym, verdef }
    }

    /// The catalog's come first, so that a lock that was written without any is read as cheaply.
    pub fn known_restart_points(&self) -> Option<&RestartPoints> {
        let shipped = CATALOG.stubs.iter().find(|row| *row == self).and_then(|row| row.restart_points.as_ref());
        shipped.or(self.restart_points.as_ref())
    }

    pub fn lacks_restart_points(&self) -> bool {
        self.restart_points.is_none() && self.tables().end_late()
    }

    /// About how many bytes of the wheel its stub costs.
    pub fn download_size(&self) -> u64 {
        match self.known_restart_points() {
            Some(points) => points.0.iter().fold(0, |sum, point| sum.saturating_add(point.length)),
            // Compressed kernels hardly shrink in a zip file.
            None => self.tables().end() / 4 * 3,
        }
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

    /// Whether restart points are worth having.
    pub fn end_late(&self) -> bool {
        self.end() > FARTHEST_WITHOUT_RESTART
    }

    /// All that is read of the library: its header, `.dynsym`, `.dynstr`, `.gnu.version` and `.gnu.version_d`.
    pub fn extents(&self) -> [Option<Extent>; 5] {
        [Some(ELF_HEADER), Some(self.dynsym), Some(self.dynstr), self.versym, self.verdef]
    }
}

impl RestartPoint {
    /// The bytes of the wheel that are to be read.
    pub fn bytes(&self) -> Range<u64> {
        self.bit / 8..(self.bit / 8).saturating_add(self.length)
    }
}

impl TryFrom<String> for RestartPoints {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let parse = |word: &str| {
            let (bit, rest) = word.split_once('+')?;
            let (length, offset) = rest.split_once('@')?;
            Some(RestartPoint { bit: bit.parse().ok()?, length: length.parse().ok()?, offset: offset.parse().ok()? })
        };
        let point = |word| parse(word).ok_or_else(|| Error::lock(format!("{word:?} is not BIT+LENGTH@OFFSET")));
        text.split(' ').map(point).collect::<Result<_>>().map(Self)
    }
}

impl From<RestartPoints> for String {
    fn from(points: RestartPoints) -> Self {
        report::join(points.0.iter().map(|point| format!("{}+{}@{}", point.bit, point.length, point.offset)), " ")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stub_of_the_catalog_costs_much() {
        for pin in &CATALOG.stubs {
            assert!(!pin.lacks_restart_points() && pin.download_size() < 2_000_000, "{pin:?}");
        }
    }
}
