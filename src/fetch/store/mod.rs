//! The cache of unpacked parts, keyed by digest and shared between processes.
//!
//! Each file uses only those before it in this order: `names`, `entry`, `lease`, `cache`, `pins`, `stubs`, `find`,
//! `fill`, `obtain`, `derive`, `trees`, `upkeep`.

mod cache;
mod derive;
mod entry;
mod fill;
mod find;
mod lease;
mod names;
mod obtain;
mod pins;
mod stubs;
mod trees;
pub mod upkeep;

pub use cache::Store;
pub use find::Need;
pub use lease::Leases;
pub use names::TREES;
pub use trees::{CachedTree, Condition};
