//! Gets pinned files from sources, unpacks them, and keeps their parts in the cache.

pub mod archive;
pub mod exports;
pub mod source;
pub mod store;
