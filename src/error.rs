//! The one error type: a cause, kept apart from the advice.

use std::{fmt, io};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}{details}")]
pub struct Error {
    cause: String,
    /// Follows the cause, but can be left out where it would be too long.
    details: String,
    hint: Option<String>,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), details: String::new(), hint: None }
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

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let plain = Self::new(error.to_string());
        match error.kind() {
            StorageFull | QuotaExceeded => plain.with_hint(
                "free some space (`cudapin cache prune --all` empties the cache) or choose another --cache-dir or --out, then run again",
            ),
            PermissionDenied | ReadOnlyFilesystem => {
                plain.with_hint("check that path's permissions, or run again with a --cache-dir and --out that you can write")
            }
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
        Self::new(error.to_string())
    }
}
