//! Tells whether Python code may load libraries by itself, which no model of the loader can follow.

use memchr::memmem;

const SIGNS: [&str; 7] = ["CDLL", "LoadLibrary", "load_library", "dlopen", "pathfinder", "import torch", "from torch"];

pub fn mentions_loading(source: &[u8]) -> bool {
    SIGNS.iter().any(|sign| memmem::find(source, sign.as_bytes()).is_some())
}
