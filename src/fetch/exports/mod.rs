//! What a shared library exports, read from its file or from the few bytes of it that were downloaded.

mod error;
mod interface;
mod read;

pub use error::LibraryError;
pub use interface::{Cpu, Interface, PAGE, Place, SLOT, Symbol};
pub use read::{read_library, read_tables};

/// For `lib/libnccl.so.2`, `libnccl`. `None` for a path that `-l` would never find.
pub fn library_stem(path: &str) -> Option<&str> {
    let name = path.strip_prefix("lib/").filter(|name| name.starts_with("lib") && !name.contains('/'))?;
    name.strip_suffix(".so").or_else(|| Some(name.split_once(".so.")?.0))
}
