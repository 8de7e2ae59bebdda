//! The lock: each set's selection and plan, and the pins of their files.

mod check;
mod comments;
mod formats;
mod locker;
#[cfg(test)]
mod round_trip;
pub mod upgrade;

pub use check::difference;
#[cfg(fuzzing)]
pub use formats::parse;
pub use formats::{read, to_text};
pub use locker::Locker;
use serde::{Deserialize, Serialize};

use crate::catalog::Pins;
use crate::plan::resolve::LockedSet;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    #[serde(rename = "set", skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<LockedSet>,
    #[serde(flatten)]
    pub pins: Pins,
    /// Whether the file has an older format, which recorded only versions, platforms, components and overrides.
    #[serde(skip)]
    pub is_converted: bool,
}
