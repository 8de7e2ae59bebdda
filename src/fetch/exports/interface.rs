//! All that a linker takes from a shared library.
//!
//! A stub pin holds the digest of this as JSON, so the fields, their names and their order must never change.
//! A new field is left out where it is empty, and [`Interface::as_pinned`] drops it for a pin that has not covered it.

use serde::{Deserialize, Serialize};

use super::LibraryError;
use crate::base::digest::Sha256;
use crate::catalog::Platform;

/// The largest page size of both CPUs, and the largest alignment that a stub gives to data.
pub const PAGE: u64 = 0x1_0000;
/// Each data symbol gets this much room, whatever its size. A linker needs only an address of the symbol's own, from
/// which it also takes the alignment.
pub const SLOT: u64 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub cpu: Cpu,
    pub soname: String,
    /// In the library's order. The first names the library itself.
    pub versions: Vec<VersionDefinition>,
    /// Sorted.
    pub symbols: Vec<Symbol>,
    /// Sorted. A program exports its own definition of a name only if a library that it links refers to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callbacks: Vec<Callback>,
}

/// An undefined symbol with no version, which the program may be meant to define.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Callback {
    pub name: String,
    /// False if it is weak, or if another library that this one needs may define it.
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cpu {
    X86_64,
    Aarch64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionDefinition {
    pub index: u16,
    pub flags: u16,
    pub name: String,
    pub parents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// Its entry in `.gnu.version`: the index of a definition, and a bit that is set unless it is the default.
    pub version: u16,
    /// ELF's `st_info`, which holds its type and binding.
    pub info: u8,
    /// ELF's `st_other`, which holds its visibility.
    pub other: u8,
    pub place: Place,
    /// Zero for code, since only data is ever copied into a program.
    pub size: u64,
    /// For data that has several names, a number that they share. A program must copy such data only once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias_group: Option<u64>,
    /// For data whose address is aligned to more than [`SLOT`]. A program's copy must be aligned as much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Code,
    Constants,
    Data,
    Zeroes,
    ThreadLocal,
    Absolute(u64),
}

impl Interface {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it holds only text and numbers")
    }

    /// Itself, unless it is built for another CPU.
    pub fn for_cpu(self, wanted: Cpu) -> Result<Self, LibraryError> {
        if self.cpu == wanted { Ok(self) } else { Err(LibraryError::OtherCpu { found: self.cpu, wanted }) }
    }

    /// Without callbacks, aliases and alignments if that is what a pin describes, so that the pin still fixes the stub.
    pub fn as_pinned(&self, pinned: Sha256) -> Self {
        let plain = |symbol: &Symbol| Symbol { alias_group: None, alignment: None, ..symbol.clone() };
        let reduced = Self { symbols: self.symbols.iter().map(plain).collect(), callbacks: Vec::new(), ..self.clone() };
        if reduced != *self && reduced.digest() == pinned { reduced } else { self.clone() }
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(self.to_json())
    }
}

impl Cpu {
    pub fn of(platform: Platform) -> Self {
        if platform == Platform::X86_64 { Self::X86_64 } else { Self::Aarch64 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "Arm",
        }
    }
}
