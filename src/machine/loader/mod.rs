//! A model of glibc's dynamic loader. It reads files, and never loads one.
//!
//! A [`Process`] follows the loader's rules over any [`Files`]: the disk for `doctor` and `locate`, and a wheel's future
//! installation for `audit`.

mod blame;
mod disk;
mod image;
mod nvidia;
mod object;
#[cfg(test)]
mod oracle;
mod process;
mod search;
mod symbols;

pub use blame::{Blame, Lack, lacks};
pub use disk::Disk;
pub use nvidia::{NvidiaLibraries, Owner, original_stem};
pub use object::{Object, Unreadable};
pub use process::{Fault, Files, Found, Lookup, ObjectId, Process, Scope};
pub use search::{LoaderFacts, Reason, SearchPath, after_origin};
pub use symbols::Import;
