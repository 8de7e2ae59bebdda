//! Decides which files a build takes: selections, providers, the resolver and the lock.

pub mod lock;
pub mod planner;
pub mod provider;
pub mod resolve;
pub mod selection;
