//! Everything that knows Bazel: the protocol with the module, BUILD text, and Bazel's own caches.

pub mod caches;
pub mod fetched_tree;
pub mod gcc_plan;
pub mod hints;
mod imports;
mod labels;
mod link;
pub mod part_repository;
pub mod plan_repository;
pub mod protocol;
mod starlark;
pub mod tables;
mod version_file;
mod wheel_files;
