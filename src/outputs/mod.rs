//! What is written from a plan or a tree.

pub mod environment;
pub mod manifest;
pub mod sbom;
pub mod toolkit;
