//! A request and the pins of the lock and the catalog become a plan of pinned files.

mod locked;
mod pin_index;
mod plan;
mod resolver;
mod selection;
mod supplies;
pub mod versions;

pub use locked::{Lock, VersionSet};
pub use pin_index::{Listing, PinIndex};
pub use plan::{Necessity, Origin, Plan, Planned, Supply};
pub use resolver::Resolver;
pub use selection::Wanted;
