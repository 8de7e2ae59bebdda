//! Pinned, verified CUDA, cuDNN, NCCL and NVSHMEM for Bazel, wheel builds and clusters.
//!
//! cudapin is mainly a command. The library offers [`locate`], which finds an installed library such as NCCL,
//! and [`run`], which is the command itself.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each layer uses only those above it; see docs/architecture.md.
mod base;

mod catalog;

mod fetch;

mod machine;

mod plan;

mod emit;

mod check;

mod commands;

#[cfg(fuzzing)]
pub mod fuzzing;

pub use base::error::{Error, ErrorKind};
pub use commands::cli::run;
pub use machine::discover::locate::{Library, Located, locate};

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2028), failure_persistence: None, ..Config::default() }
}
