//! All that a linker takes from a shared library.
//!
//! A stub pin holds the digest of this as JSON, so the fields, their names and their order must never change.

use serde::{Deserialize, Serialize};

use super::LibraryError;
use crate::catalog::Platform;
use crate::digest::Sha256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub cpu: Cpu,
    pub soname: String,
    /// In the library's order. The first names the library itself.
    pub versions: Vec<VersionDefinition>,
    /// Sorted.
    pub symbols: Vec<Symbol>,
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
