//! A request and the providers become a plan, which nothing changes afterwards.

mod host_compiler;
mod matching;
mod plan;
mod planner;
mod record;
mod resolver;
mod supplies;
pub mod versions;
mod wanted;

pub use crate::plan::provider::Origin;
pub use matching::Inherit;
pub use plan::{Plan, Planned, Supply};
pub use planner::{Follow, Planner};
pub use record::{ComponentRecord, FilesByPart, LockedSet};
pub use resolver::Resolver;
pub use wanted::Wanted;
