//! The folders that the loader searches, besides those that objects name.

use std::collections::HashMap;
use std::ffi::OsString;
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
    pub machine: LoaderFacts,
}

/// What depends on the build of glibc and on the processor. The loader states it from glibc 2.33 on.
#[derive(Clone, Default)]
pub struct LoaderFacts {
    /// What `$LIB` stands for.
    lib: Option<String>,
    /// What `$PLATFORM` stands for.
    platform: Option<String>,
    /// The folders below `glibc-hwcaps` that are searched before each folder itself, best first.
    pub hwcaps: Vec<String>,
}

impl LoaderFacts {
    fn here() -> Self {
        let is_x86 = Platform::host() == Platform::X86_64;
        let loader = if is_x86 { "/lib64/ld-linux-x86-64.so.2" } else { "/lib/ld-linux-aarch64.so.1" };
        let listing = output_of(loader, "--list-diagnostics");
        let value = |key: &str| {
            listing
                .lines()
                .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim_matches('"').to_owned()))
        };
        let active = value("dl_hwcaps_subdirs_active").and_then(|mask| u32::from_str_radix(mask.get(2..)?, 16).ok());
        let all = value("dl_hwcaps_subdirs").unwrap_or_default();
        let hwcaps = (0..32).zip(all.split(':')).filter(|(bit, _)| active.unwrap_or(0) >> bit & 1 == 1);
        Self {
            lib: value("dl_dst_lib"),
            platform: value("dl_platform"),
            hwcaps: hwcaps.map(|(_, name)| name.to_owned()).collect(),
        }
    }

    /// The path that an entry of a search path stands for, in an object whose folder is `origin`.
    ///
    /// `None` if it holds `$LIB` or `$PLATFORM`, and their values are not known.
    pub fn expand(&self, entry: &str, origin: &Path) -> Option<PathBuf> {
        let (mut path, mut rest) = (OsString::new(), if entry.is_empty() { "." } else { entry });
        while let Some((before, after)) = rest.split_once('$') {
            path.push(before);
            let (value, after) = match token_at(after) {
                Some(("ORIGIN", after)) => (origin.as_os_str(), after),
                Some(("LIB", after)) => (self.lib.as_ref()?.as_ref(), after),
                Some((_, after)) => (self.platform.as_ref()?.as_ref(), after),
                None => ("$".as_ref(), after),
            };
            path.push(value);
            rest = after;
        }
        path.push(rest);
        Some(path.into())
    }

    /// Whether it is known where an entry leads.
    pub fn can_expand(&self, entry: &str) -> bool {
        self.expand(entry, Path::new("")).is_some()
    }
}

/// The token that `text`, which follows a `$`, starts with, and the text after it.
fn token_at(text: &str) -> Option<(&'static str, &str)> {
    ["ORIGIN", "LIB", "PLATFORM"].into_iter().find_map(|token| {
        let goes_on = |rest: &&str| rest.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
        let bare = text.strip_prefix(token).filter(|rest| !goes_on(rest));
        Some((token, bare.or_else(|| text.strip_prefix('{')?.strip_prefix(token)?.strip_prefix('}'))?))
    })
}

impl SearchPath {
    /// That of a program which this process would start.
    pub fn here() -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let multiarch = format!("lib/{}-linux-gnu", Platform::host().cpu());
        let folders = [&multiarch, "lib64", "lib"].map(|lib| ["/", "/usr"].map(|root| Path::new(root).join(lib)));
        let machine = LoaderFacts::here();
        Self {
            preload: variable("LD_PRELOAD").split([':', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect(),
            library_path: Self::split_library_path(&variable("LD_LIBRARY_PATH")),
            cache: read_cache(&machine.hwcaps),
            system_folders: folders.into_iter().flatten().collect(),
            machine,
        }
    }

    /// An empty entry means the working folder, but an empty variable has no entry.
    pub fn split_library_path(value: &str) -> Vec<String> {
        if value.is_empty() { Vec::new() } else { value.split([':', ';']).map(Into::into).collect() }
    }
}

fn read_cache(hwcaps: &[String]) -> HashMap<String, Vec<PathBuf>> {
    let listing = output_of("/sbin/ldconfig", "-p");
    // The cache also lists builds for processors that this one is not.
    let rank = |line: &str| match line.split_once("hwcap: \"") {
        Some((_, rest)) => hwcaps.iter().position(|name| rest.split('"').next() == Some(name)),
        None => Some(hwcaps.len()),
    };
    let mut lines: Vec<_> = listing.lines().filter_map(|line| Some((rank(line)?, line))).collect();
    lines.sort_by_key(|(rank, _)| *rank);
    let mut cache: HashMap<_, Vec<_>> = HashMap::new();
    for (_, line) in lines {
        if let Some((name, (_, path))) = line.split_whitespace().next().zip(line.split_once(" => ")) {
            cache.entry(name.to_owned()).or_default().push(path.into());
        }
    }
    cache
}

fn output_of(program: &str, option: &str) -> String {
    let output = Command::new(program).arg(option).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).into_owned()
}

/// What follows `$ORIGIN`, if the entry starts with that.
pub fn after_origin(entry: &str) -> Option<&str> {
    let bare = entry.strip_prefix("$ORIGIN").filter(|rest| rest.is_empty() || rest.starts_with('/'));
    bare.or_else(|| entry.strip_prefix("${ORIGIN}"))
}
