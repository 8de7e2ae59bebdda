//! Everything that knows Bazel: the protocol with the module, BUILD text, and Bazel's own caches.

pub mod build_file;
pub mod caches;
pub mod repository;
pub mod starlark;
pub mod tables;
pub mod version_file;
