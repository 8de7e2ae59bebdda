//! Link stubs: small shared libraries that have a real one's SONAME, symbols and symbol versions, and none of its code.

pub mod cxx_runtime;
mod declared;
mod write;

pub use declared::declared_in;
pub use write::{MARK, write};
