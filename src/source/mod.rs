//! Bytes from a folder, a URL, an index or pip. A source supplies bytes, never trust.

mod failover;
mod fault;
mod http;
pub mod index;
mod link;
mod list;
mod pip;
mod ranges;
mod spool;
mod survey;
mod transfer;

pub use failover::Receipt;
pub use fault::Fault;
pub use list::{SOURCES_VARIABLE, Sources};
pub use transfer::Transfer;
