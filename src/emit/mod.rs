//! What is written from a plan: trees, the manifest, shell settings, and files for CMake and Bazel.

pub mod bazel;
pub mod environment;
pub mod manifest;
pub mod sbom;
pub mod toolkit;
pub mod tree;
