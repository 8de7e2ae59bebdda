//! Finds what is already installed: local toolkits, Python environments, and the ELF files in them.

mod conda;
pub mod elf;
pub mod header;
mod identify;
mod installation;
mod layout;
pub mod locate;
pub mod python;
mod python_environment;
mod python_source;
mod search;
pub mod site;
mod sought;
mod torch;

pub use installation::{Installation, LocalFile};
pub use python_environment::PythonEnvironment;
pub use python_source::mentions_loading;
pub use torch::Torch;

use std::path::{Path, PathBuf};

/// A folder's entries whose names pass `keep`, in a fixed order. A folder that cannot be read has none.
fn entries(folder: &Path, keep: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| entry.file_name().to_str().is_some_and(&keep)).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Returns `None` if the file is absent or is not JSON.
fn read_json(path: &Path) -> Option<serde_json::Value> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}
