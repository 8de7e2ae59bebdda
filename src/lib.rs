//! Pinned, verified CUDA, cuDNN, NCCL and NVSHMEM for Bazel, wheel builds and clusters.
//!
//! cudapin is mainly a command. The library offers [`locate`], which finds an installed library such as NCCL,
//! and [`run`], which is the command itself.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each group of modules uses only those above it; see docs/architecture.md.
mod error;

mod digest;
mod hint;
mod report;
mod versioned;

mod sys;

mod catalog;

mod requirement;

mod loader;
mod stub;

mod archive;

mod discover;
mod host_compiler;

mod selection;

mod source;

mod store;

mod provider;

mod resolve;

mod lock;

mod tree;

mod bazel;
mod outputs;

mod audit;
mod doctor;

mod operations;

mod cli;

#[cfg(fuzzing)]
pub mod fuzzing;

pub use cli::run;
pub use discover::locate::{Library, Located, locate};
pub use error::{Error, ErrorKind};

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2028), failure_persistence: None, ..Config::default() }
}
