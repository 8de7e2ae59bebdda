//! The lock: each set's selection and plan, and the pins of their files.

pub mod changes;
mod comments;
mod files;
mod formats;
mod locker;
mod lookup;
#[cfg(test)]
mod round_trip;
mod set;
pub mod upgrade;

#[cfg(fuzzing)]
pub use formats::parse;
pub use formats::{read, to_text};
pub use locker::Locker;
pub use lookup::{Build, Takes, look_up, narrow};
use serde::{Deserialize, Serialize};
pub use set::{LockedSet, complete};

use crate::catalog::Pins;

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
