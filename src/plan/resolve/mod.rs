//! A pure function from a request and the pins to a plan. It starts no program and asks no source.

mod choice;
mod plan;
mod resolver;
mod supplies;
mod toolchains;
pub mod versions;
mod wanted;

pub use crate::plan::provider::Origin;
pub use choice::{Choice, Earlier};
pub use plan::{Plan, Planned, Supply};
pub use resolver::Resolver;
pub use wanted::Wanted;
