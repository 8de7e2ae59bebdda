//! Files, file locks and threads: everything that knows the operating system.

pub mod exclusive;
pub mod files;
pub mod locks;
pub mod parallel;
