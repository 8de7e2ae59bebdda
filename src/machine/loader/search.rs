//! The folders that the loader searches, besides those that objects name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::ObjectId;
use crate::catalog::Platform;

/// Why the loader took a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It was asked for by its path.
    Path,
    /// `LD_PRELOAD` names it.
    Preload,
    /// The `DT_RPATH` of this object.
    Rpath(ObjectId),
    LibraryPath,
    /// The `DT_RUNPATH` of this object.
    Runpath(ObjectId),
    Cache,
    SystemFolder,
}

impl Reason {
    /// In words that can follow "taken". `name` gives the name of the object that has an rpath.
    pub fn describe(self, name: impl Fn(ObjectId) -> String) -> String {
        match self {
            Self::Path => "by its path".into(),
            Self::Preload => "by LD_PRELOAD".into(),
            Self::Rpath(owner) => format!("by the RPATH of {}", name(owner)),
            Self::LibraryPath => "by LD_LIBRARY_PATH".into(),
            Self::Runpath(owner) => format!("by the RUNPATH of {}", name(owner)),
            Self::Cache => "by the loader's cache".into(),
            Self::SystemFolder => "from a system folder".into(),
        }
    }
}

/// What a machine and the variables of a process add to the search. The default adds nothing.
#[derive(Clone, Default)]
pub struct SearchPath {
    /// The entries of `LD_PRELOAD`.
    pub preload: Vec<String>,
    /// The entries of `LD_LIBRARY_PATH`.
    pub library_path: Vec<String>,
    /// The files that `/etc/ld.so.cache` has for each name, best first.
    pub cache: HashMap<String, Vec<PathBuf>>,
    pub system_folders: Vec<PathBuf>,
}

impl SearchPath {
    /// That of a program which this process would start.
    pub fn here() -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let multiarch = format!("lib/{}-linux-gnu", Platform::host().cpu());
        let folders = [&multiarch, "lib64", "lib"].map(|lib| ["/", "/usr"].map(|root| Path::new(root).join(lib)));
        Self {
            preload: variable("LD_PRELOAD").split([':', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect(),
            library_path: Self::split_library_path(&variable("LD_LIBRARY_PATH")),
            cache: read_cache(),
            system_folders: folders.into_iter().flatten().collect(),
        }
    }

    /// An empty entry means the working folder, but an empty variable has no entry.
    pub fn split_library_path(value: &str) -> Vec<String> {
        if value.is_empty() { Vec::new() } else { value.split([':', ';']).map(Into::into).collect() }
    }
}

fn read_cache() -> HashMap<String, Vec<PathBuf>> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
    let mut cache: HashMap<_, Vec<_>> = HashMap::new();
    for line in String::from_utf8_lossy(&listing).lines() {
        if let Some((name, (_, path))) = line.split_whitespace().next().zip(line.split_once(" => ")) {
            cache.entry(name.to_owned()).or_default().push(path.into());
        }
    }
    cache
}

/// What follows `$ORIGIN`, if the entry starts with that.
pub fn after_origin(entry: &str) -> Option<&str> {
    let bare = entry.strip_prefix("$ORIGIN").filter(|rest| rest.is_empty() || rest.starts_with('/'));
    bare.or_else(|| entry.strip_prefix("${ORIGIN}"))
}

/// The path that an entry of a search path stands for, in an object whose folder is `origin`.
pub fn expand(entry: &str, origin: &Path) -> PathBuf {
    let Some(rest) = after_origin(entry) else { return if entry.is_empty() { ".".into() } else { entry.into() } };
    let mut path = origin.as_os_str().to_owned();
    path.push(rest);
    path.into()
}
