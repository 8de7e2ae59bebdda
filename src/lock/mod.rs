//! The lock's file format, learning new releases from servers, and refreshing the catalog.

mod format;
mod learn;
mod locker;
mod record;
pub mod refresh;
mod split;
pub mod upgrade;

#[cfg(fuzzing)]
pub use format::parse;
pub use format::{difference, read, to_text};
pub use locker::Locker;
