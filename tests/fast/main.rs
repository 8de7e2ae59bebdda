//! The real binary on small generated archives. These need only Rust.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod bazel_command;
mod cache;
mod catalog;
mod compatibility;
mod faults;
mod fetch;
mod local;
mod lock;
mod messages;
mod prewarm;
mod ranges;
mod resolve;
mod sources;
