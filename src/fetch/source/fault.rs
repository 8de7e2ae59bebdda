//! What can go wrong at one source, sorted by what is done about it.

use std::io;
use std::time::Duration;

use reqwest::StatusCode;

use crate::base::digest::Sha256;
use crate::base::error::Error;
use crate::base::report;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// An HTTP status that refuses the request, and the text to show for it.
    #[error("{1}")]
    Status(u16, String),
    /// Worth asking again at once.
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("stalled: next to nothing arrived for {} s (CUDAPIN_STALL_SECONDS sets that limit)", .0.as_secs_f32())]
    Stalled(Duration),
    /// This connection got nothing while our others to the same host did.
    #[error("our other downloads use up the network link")]
    Crowded,
    #[error("HTTP {status}{}", .wait.map(|wait| format!(", and asks to wait {} s", wait.as_secs())).unwrap_or_default())]
    Busy { status: StatusCode, wait: Option<Duration> },
    #[error("it sends far more than the pinned size of {}", report::bytes(*.0))]
    TooLong(u64),
    #[error(
        "it compresses its answers (Content-Encoding: {0}), although asked not to; turn that off in the server or the proxy"
    )]
    Encoded(String),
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

impl Fault {
    /// Whether this is how a server says that it allows no more connections.
    pub fn may_limit_connections(&self) -> bool {
        matches!(self, Self::Busy { status, .. } if matches!(status.as_u16(), 429 | 503))
    }

    /// Whether bytes arrived, but not those that were asked for.
    pub fn is_wrong_content(&self) -> bool {
        matches!(self, Self::WrongBytes { .. } | Self::WrongParts(_) | Self::WrongRange | Self::TooLong(_))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| Self::Fatal(error.into()))
    }
}
