//! The one error type: a cause, kept apart from the advice.

use std::{fmt, io};

use serde::Serialize;

use crate::base::hint;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, and what to do about it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    /// Follows the cause, but can be left out where it would be too long.
    details: String,
    hint: Option<String>,
}

/// What went wrong, for programs that react to some failures and not to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, a variable or a version is not valid, or what it asks for does not exist.
    Request,
    /// The lock is absent, damaged or out of date.
    Lock,
    /// No source gave a file.
    Download,
    /// Bytes are not those that were pinned or recorded.
    Integrity,
    /// An archive is damaged or unsafe.
    Archive,
    /// A tree would be incomplete, or cannot be written or read.
    Tree,
    /// An installed library or a local installation was not found.
    NotFound,
    /// A wheel fails the audit.
    Audit,
    /// The operating system refused, for example because a disk is full.
    Io,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), details: String::new(), hint: None }
    }

    pub(crate) fn archive(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Archive, cause)
    }

    pub(crate) fn audit(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Audit, cause)
    }

    pub(crate) fn request(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Request, cause)
    }

    pub(crate) fn not_found(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, cause)
    }

    pub(crate) fn lock(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Lock, cause)
    }

    pub(crate) fn download(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Download, cause)
    }

    pub(crate) fn io(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Io, cause)
    }

    pub(crate) fn tree(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Tree, cause)
    }

    pub(crate) fn integrity(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Integrity, cause)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn with_details(self, details: impl fmt::Display) -> Self {
        Self { details: format!("; {details}"), ..self }
    }

    pub(crate) fn without_details(&self) -> &str {
        &self.cause
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Puts what was being done, or read, before the cause.
    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }

    /// The way out, where one is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// The cause and the hint as one text, for places that hold a single string.
    pub(crate) fn in_full(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{self}\nhint: {hint}"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.cause, self.details)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let kind = error.kind();
        let plain = Self::io(error.to_string());
        match kind {
            StorageFull | QuotaExceeded => plain.with_hint(format!(
                "free some space ({} empties the cache) or choose another {} or {}, then run again",
                hint::command("cache prune --all"),
                hint::name("--cache-dir"),
                hint::name("--out")
            )),
            PermissionDenied | ReadOnlyFilesystem => plain.with_hint(format!(
                "check that path's permissions, or run again with a {} and {} that you can write",
                hint::name("--cache-dir"),
                hint::name("--out")
            )),
            _ => plain,
        }
    }
}

impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        io::Error::from(error).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::request(error.to_string())
    }
}
