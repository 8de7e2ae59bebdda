//! What can go wrong at one source, sorted by what is done about it.

use std::io;
use std::time::Duration;

use crate::digest::Sha256;
use crate::error::Error;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// Worth asking again at once.
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("stalled: next to nothing arrived for {} s", .0.as_secs_f32())]
    Stalled(Duration),
    #[error("{status}{}", .wait.map(|wait| format!(", and asks to wait {} s", wait.as_secs())).unwrap_or_default())]
    Busy { status: String, wait: Option<Duration> },
    #[error("its answer to a Range request does not fit")]
    WrongRange,
    #[error("the ranges that it sent are not the pinned files ({0})")]
    WrongParts(String),
    #[error("wrong digest: expected sha256 {expected}, got {found}")]
    WrongBytes { expected: Sha256, found: Sha256 },
    /// No source can help: the disk is full, or the pinned archive itself is bad.
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| Self::Fatal(error.into()))
    }
}
