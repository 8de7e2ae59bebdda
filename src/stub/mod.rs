//! Link stubs: small shared libraries that have a real one's SONAME, symbols and symbol versions, and none of its code.

mod declared;
mod error;
mod interface;
mod read;
mod write;

pub use declared::declared_in;
pub use error::LibraryError;
pub use interface::{Cpu, Interface};
pub use read::{read_library, read_stream};
pub use write::{MARK, write};

/// For `lib/libnccl.so.2`, `libnccl`. `None` for a path that `-l` would never find.
pub fn library_stem(path: &str) -> Option<&str> {
    let name = path.strip_prefix("lib/").filter(|name| name.starts_with("lib") && !name.contains('/'))?;
    name.strip_suffix(".so").or_else(|| Some(name.split_once(".so.")?.0))
}
