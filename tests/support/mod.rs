//! What the fast tests, the real tests and the benchmark share.

// Each of those uses only some of this.
#![allow(dead_code)]

pub mod archives;
pub mod bazel;
pub mod bazel_servers;
pub mod conda;
pub mod elf;
pub mod gpu;
pub mod guide;
pub mod kit;
pub mod nginx;
pub mod python;
pub mod release;
pub mod remote;
pub mod sandbox;
pub mod server;
pub mod shared;
pub mod toolkit;
pub mod venv;
