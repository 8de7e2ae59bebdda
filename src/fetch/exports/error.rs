//! Why a library gives no stub.

use std::io;

use super::Cpu;
use crate::base::error::Error;
use crate::base::hint;
use crate::base::report;

/// For each table, and for all names together. The tables of NVIDIA's libraries have a few megabytes at most.
pub const MAX_TABLE_BYTES: u64 = 64_000_000;

#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error("it is not a 64-bit, little-endian ELF shared library")]
    NotALibrary,
    #[error("it is built for another CPU than x86-64 or Arm (ELF machine {0})")]
    UnknownCpu(u16),
    #[error("it is built for another CPU: {}, and not {}", .found.name(), .wanted.name())]
    OtherCpu { found: Cpu, wanted: Cpu },
    #[error("its symbol tables are damaged: {0}")]
    Damaged(String),
    #[error("its symbol tables are larger than the limit of {}", report::bytes(MAX_TABLE_BYTES))]
    TooLarge,
    #[error("some of its data is aligned to more than 64 KiB")]
    Overaligned,
    #[error(transparent)]
    Io(io::Error),
}

pub fn damaged(cause: impl std::fmt::Display) -> LibraryError {
    LibraryError::Damaged(cause.to_string())
}

impl From<io::Error> for LibraryError {
    fn from(error: io::Error) -> Self {
        let is_cut_short = error.kind() == io::ErrorKind::UnexpectedEof;
        if is_cut_short { damaged("a table lies beyond the end of the file") } else { Self::Io(error) }
    }
}

impl LibraryError {
    /// `source` names the archive or the installation that holds the library.
    pub fn about(self, path: &str, source: &str) -> Error {
        let hint = match self {
            Self::Io(error) => return error.into(),
            Self::UnknownCpu(_) | Self::OtherCpu { .. } => {
                &format!("give a library that is built for {}, or change that", hint::name("--platform"))
            }
            _ => "replace that library, or take the part libs in place of stubs",
        };
        Error::archive(format!("cannot make a link stub of {path} from {source}: {self}")).with_hint(hint)
    }
}
