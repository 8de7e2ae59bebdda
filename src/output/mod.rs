//! A plan becomes a tree, BUILD files, the manifest, module files and Bazel's caches.

pub mod audit;
pub mod bazel_caches;
mod build_file;
pub mod environment;
pub mod manifest;
mod place;
mod replace;
pub mod repository;
mod starlark;
pub mod toolkit;
mod tree;
pub mod verify;

pub use place::LinkMode;
pub use replace::Destination;
