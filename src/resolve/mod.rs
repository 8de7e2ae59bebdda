//! A request, the lock and the catalog become a plan of pinned artifacts. Also writes the lock.

mod known;
mod learn;
mod lockfile;
pub mod locking;
mod plan;
pub mod refresh;
mod resolver;
mod selection;
mod versions;

pub use known::Known;
pub use lockfile::{Lock, VersionSet};
pub use plan::{Origin, Plan, Planned, Supply};
pub use resolver::Resolver;
pub use selection::Wanted;
