//! The ways in which an archive can be wrong, and the limits that it must keep.

use std::io;

use crate::base::error::Error;
use crate::base::report;

/// NVIDIA's largest archives have a few thousand members and unpack to a few gigabytes.
pub const MAX_MEMBERS: usize = 100_000;
pub const MAX_UNPACKED_BYTES: u64 = 32_000_000_000;
pub const MAX_PATH_BYTES: usize = 1024;
const MAX_FOLDERS_SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("its name does not end in .whl, .zip, .tar, .tar.gz, .tar.xz or .conda")]
    UnknownKind,
    #[error("the member {0:?} escapes the tree")]
    Escapes(String),
    #[error("the link {path:?} to {target:?} escapes the tree")]
    LinkEscapes { path: String, target: String },
    #[error("the member {path:?} lies below {parent:?}, which is a link or a file, and could escape the tree")]
    BelowLink { path: String, parent: String },
    #[error("the member {0:?} is a device, a pipe or another special file")]
    Special(String),
    #[error("the member name {0:?} holds control characters or is longer than the limit of {MAX_PATH_BYTES} bytes")]
    BadName(String),
    #[error("two members become {0:?}")]
    Duplicate(String),
    #[error("it has more members than the limit of {MAX_MEMBERS}")]
    TooManyMembers,
    #[error("it unpacks to more than the limit of {}", report::bytes(MAX_UNPACKED_BYTES))]
    TooLarge,
    #[error("the member {path:?} claims {claimed} bytes and holds another number")]
    WrongSize { path: String, claimed: u64 },
    #[error("the member {0:?} is a sparse file in the pax format, which cudapin cannot read")]
    PaxSparse(String),
    #[error("the member name {0:?} is not UTF-8")]
    NotUtf8(String),
    #[error("it holds nothing for include/, lib/ or bin/{}; {}", below(.strip_prefix), describe_top(.top_folders))]
    NothingUsable { strip_prefix: Option<String>, top_folders: Vec<String> },
    #[error("the member {0:?} holds a prefix placeholder, so it works only in a folder that conda has installed it in")]
    PrefixPlaceholder(String),
    #[error("it cannot be read: {0}")]
    Corrupt(String),
    /// A fault of the local disk, not of the archive.
    #[error(transparent)]
    Write(io::Error),
}

impl ArchiveError {
    pub(super) fn corrupt(cause: impl std::fmt::Display) -> Self {
        Self::Corrupt(cause.to_string())
    }

    pub fn about(self, filename: &str) -> Error {
        let hint = match self {
            Self::Write(error) => return error.into(),
            Self::NothingUsable { .. } => {
                "set the override's strip_prefix to the folder that holds include/ or lib/, or name each folder of headers with include_root"
            }
            Self::PaxSparse(_) => "repack it without `tar --sparse`, and pin the result as an override",
            _ => "pin another archive, or repack this one and pin the result as an override",
        };
        Error::archive(format!("{filename} is refused: {self}")).with_hint(hint)
    }
}

fn below(strip_prefix: &Option<String>) -> String {
    strip_prefix.as_ref().map(|prefix| format!(" below the strip_prefix {prefix:?}")).unwrap_or_default()
}

fn describe_top(folders: &[String]) -> String {
    let shown = report::list(folders.iter().take(MAX_FOLDERS_SHOWN).map(|folder| format!("{folder}/")));
    match folders.len() {
        0 => "it has no folders".into(),
        1 => format!("its top folder is {shown}"),
        2..=MAX_FOLDERS_SHOWN => format!("its top folders are {shown}"),
        count => format!("its top folders are {shown} and {} more", count - MAX_FOLDERS_SHOWN),
    }
}
