//! The parts of a component, and which files belong to each.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Headers,
    Tools,
    Libs,
    Static,
    Stubs,
}

pub type Parts = BTreeSet<Part>;

/// nvcc links these unless told otherwise, so they travel with the compiler.
const LINKED_BY_NVCC: [&str; 2] = ["libcudart_static.a", "libcudadevrt.a"];

impl Part {
    pub const ALL: [Self; 5] = [Self::Headers, Self::Tools, Self::Libs, Self::Static, Self::Stubs];
    pub const DEFAULT: [Self; 3] = [Self::Headers, Self::Tools, Self::Libs];

    /// The part of a path in a toolkit-shaped tree.
    ///
    /// Part pins and cache entries are built on these rules: a change needs a new cache format.
    pub fn of(path: &str) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let below = |wanted: &str| folder.split('/').any(|each| each == wanted);
        let in_lib = below("lib") || below("lib64");
        if path.starts_with("gcc/") || path.starts_with("clang/") {
            // A host compiler is of no use without its own headers and libraries.
            Self::Tools
        } else if below("include") || path.starts_with("lib/cmake/") {
            Self::Headers
        } else if in_lib && below("stubs") {
            Self::Stubs
        } else if in_lib && (name.ends_with(".so") || name.contains(".so.")) {
            Self::Libs
        } else if in_lib && name.ends_with(".a") && !LINKED_BY_NVCC.contains(&name) {
            Self::Static
        } else {
            Self::Tools
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
