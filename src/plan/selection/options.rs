//! The settings that are no part of a selection, and so are never written into a lock.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub toolkit: Option<String>,
    pub lock: Option<PathBuf>,
    pub locked: Option<bool>,
    /// As `--source` takes them.
    pub sources: Option<Vec<String>>,
    pub cache_dir: Option<PathBuf>,
    pub read_only_caches: Option<Vec<PathBuf>>,
    pub offline: Option<bool>,
    pub link_mode: Option<LinkMode>,
}

impl Options {
    /// Fills in from a weaker origin what this one leaves open.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            toolkit: self.toolkit.or(weaker.toolkit),
            lock: self.lock.or(weaker.lock),
            locked: self.locked.or(weaker.locked),
            sources: self.sources.or(weaker.sources),
            cache_dir: self.cache_dir.or(weaker.cache_dir),
            read_only_caches: self.read_only_caches.or(weaker.read_only_caches),
            offline: self.offline.or(weaker.offline),
            link_mode: self.link_mode.or(weaker.link_mode),
        }
    }
}

/// How files get from the cache into a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum LinkMode {
    /// A reflink, else a copy
    #[default]
    Auto,
    /// A reflink, else a copy and a warning
    Reflink,
    /// For a new tree, hard links that share the cache's files and times; else a copy and a warning
    Hardlink,
    /// Files of its own
    Copy,
}
