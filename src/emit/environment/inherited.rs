//! Corrects the variables that the shell has for another CUDA, so that the tree wins every search.
//!
//! Putting the tree first is not enough. An `-I` in `CFLAGS` comes before `CPATH`, and once CMake names the tree with
//! `-isystem`, the compiler searches it after every other `-I` and every other entry of `CPATH`.

use std::path::{Path, PathBuf};

use super::{Environment, present};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Component, Product, Version};
use crate::emit::manifest::MANIFEST;
use crate::machine::discover::header;

/// Names the tree of the `run` that a process was started under.
pub const TREE_VARIABLE: &str = "CUDAPIN_TREE";

const NVCC_OPTIONS: [&str; 4] = ["CUDAFLAGS", "NVCCFLAGS", "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"];
const HOST_OPTIONS: [&str; 4] = ["CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS"];
/// The compiler searches these after every folder that an option or `CPATH` names.
const LAST_INCLUDE_PATHS: [&str; 2] = ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// CMake's FindCUDA and torch's build prefer these to the variables that a tree sets.
const TOOLKIT_FOLDERS: [&str; 5] =
    ["CUDA_BIN_PATH", "CUDA_INC_PATH", "CUDA_LIB_PATH", "CUDA_TOOLKIT_ROOT", "CUDA_TOOLKIT_ROOT_DIR"];
/// Each holds a command that runs nvcc, perhaps through ccache.
const NVCC_COMMANDS: [&str; 3] = ["CUDA_NVCC_EXECUTABLE", "NVCC", "PYTORCH_NVCC"];

#[derive(Clone, Copy, PartialEq)]
enum Names {
    Headers,
    Libraries,
    Rpath,
    HostCompiler,
}

/// Each option's value follows it directly, after `=`, or as the next word.
const OPTIONS: [(&str, Names); 11] = [
    ("-I", Names::Headers),
    ("-isystem", Names::Headers),
    ("--include-path", Names::Headers),
    ("--system-include", Names::Headers),
    ("-L", Names::Libraries),
    ("--library-path", Names::Libraries),
    ("-Wl,-rpath,", Names::Rpath),
    ("-Wl,-rpath=", Names::Rpath),
    ("-Wl,-rpath-link,", Names::Rpath),
    ("-ccbin", Names::HostCompiler),
    ("--compiler-bindir", Names::HostCompiler),
];

/// What becomes of a folder that the shell names.
#[derive(PartialEq)]
enum Verdict {
    Stays,
    /// It has files that the tree has too, beside others that a build may need.
    SearchedLast,
    /// It belongs to a toolkit of another release.
    Dropped,
}

/// What the tree has, to tell which other folders compete with it.
struct Contents {
    root: PathBuf,
    headers: Vec<String>,
    libraries: Vec<String>,
    /// Set if the tree has a compiler, and so replaces any other toolkit as a whole.
    toolkit: Option<Version>,
}

impl Environment {
    /// Corrects this process's variables, and says which. A module file cannot have this, since it is read later.
    pub fn outrank_other_toolkits(&mut self) -> Result<()> {
        let contents = Contents::of(self)?;
        let (mut last_headers, mut last_libraries) = (Vec::new(), Vec::new());
        for name in NVCC_OPTIONS.into_iter().chain(HOST_OPTIONS) {
            let has_pinned_compiler = self.set.contains_key("NVCC_CCBIN");
            let mut is_kept = |names: Names, value: &str, typed: &str| match (names, contents.verdict(names, value)) {
                (Names::HostCompiler, _) => !has_pinned_compiler,
                (_, Verdict::Dropped) => false,
                (Names::Headers, Verdict::SearchedLast) => {
                    last_headers.push(value.to_owned());
                    false
                }
                // The tree's own options come first in these two.
                (Names::Libraries, Verdict::SearchedLast) if !matches!(name, "LDFLAGS" | "NVCC_APPEND_FLAGS") => {
                    last_libraries.push((NVCC_OPTIONS.contains(&name), typed.to_owned()));
                    false
                }
                _ => true,
            };
            if let Some(rest) = without_options(&self.text_of(name), &mut is_kept) {
                self.corrected.insert(name.to_owned(), rest);
            }
        }
        for (name, names) in [("CPATH", Names::Headers), ("LIBRARY_PATH", Names::Libraries)] {
            let value = self.text_of(name);
            let is_kept = |folder: &&str| match contents.verdict(names, folder) {
                Verdict::SearchedLast if names == Names::Headers => {
                    last_headers.push((*folder).to_owned());
                    false
                }
                verdict => verdict != Verdict::Dropped,
            };
            let rest = report::join(value.split(':').filter(is_kept), ":");
            self.corrected.extend((rest != value).then(|| (name.to_owned(), rest)));
        }
        self.lead_to_own_nvcc();
        if !self.corrected.is_empty() {
            let names = report::list(self.corrected.keys());
            report::note(format!("correcting {names}, so that no other CUDA or compiler comes before the selection"));
        }
        // The compiler searches /usr/include anyway, and `#include_next` breaks if a variable names it.
        for folder in last_headers.iter().filter(|folder| Path::new(folder) != Path::new("/usr/include")) {
            LAST_INCLUDE_PATHS.iter().for_each(|name| self.append(name, folder, ":"));
        }
        for (is_for_nvcc, option) in last_libraries {
            self.append(if is_for_nvcc { "NVCC_APPEND_FLAGS" } else { "LDFLAGS" }, &option, " ");
        }
        Ok(())
    }

    /// A tree with the runtime's headers but no compiler meets the nvcc on `PATH`, which searches its own folders
    /// first. If the two are of one release, options put the tree before those. Otherwise they must not share a build.
    pub fn outrank_other_nvcc(&mut self) -> Result<()> {
        let is_concerned = !self.has_nvcc() && self.root.has("include/cuda_runtime.h");
        let Some(cuda) = self.cuda.clone().filter(|_| is_concerned) else { return Ok(()) };
        let path = present("PATH").unwrap_or_default();
        let nvcc = std::env::split_paths(&path).find_map(|folder| folder.join("nvcc").canonicalize().ok());
        let Some(other) = nvcc.as_deref().and_then(|nvcc| nvcc.parent()?.parent()) else { return Ok(()) };
        let release = release_of(other);
        if release.as_ref().is_some_and(|release| release.agrees_with(&cuda)) && self.root.is_plain() {
            self.put_first_for_nvcc("include");
            return Ok(());
        }
        let of_other_products = self.components.iter().filter_map(|name| Component::find(name, Some(&cuda)));
        let mut markers = of_other_products.filter(|row| row.product != Product::CUDA).map(|row| row.files.marker);
        let is_outer_run =
            present(TREE_VARIABLE).and_then(|tree| Path::new(&tree).canonicalize().ok()) == Some(other.into());
        if !is_outer_run && !markers.any(|marker| other.join(marker).exists()) {
            return Ok(());
        }
        let release = release.map_or_else(String::new, |release| format!(" (CUDA {release})"));
        Err(Error::request(format!(
            "the selection has no nvcc, and the one in {}{release} would take its own headers in place of the selection's",
            other.display()
        ))
        .with_hint(format!("add nvcc to {}", hint::name("--component"))))
    }

    fn lead_to_own_nvcc(&mut self) {
        let Some(nvcc) = self.set.get("CUDACXX").cloned() else { return };
        let is_other = |path: &str| !Path::new(path).starts_with(self.root.join(""));
        for name in TOOLKIT_FOLDERS {
            if present(name).is_some() && is_other(&self.text_of(name)) {
                self.corrected.insert(name.to_owned(), String::new());
            }
        }
        for name in NVCC_COMMANDS {
            let command = self.text_of(name);
            if let Some(other) = words(&command).into_iter().find(|word| word.ends_with("/bin/nvcc") && is_other(word))
            {
                self.corrected.insert(name.to_owned(), command.replace(other, &nvcc));
            }
        }
    }

    /// A value that is not UTF-8 reads as empty, and so stays as it is.
    fn text_of(&self, name: &str) -> String {
        self.inherited(name).and_then(|value| value.into_string().ok()).unwrap_or_default()
    }

    fn append(&mut self, name: &str, item: &str, separator: &str) {
        let value = self.text_of(name);
        if !value.split(separator).any(|other| other == item) {
            let joined = if value.is_empty() { item.to_owned() } else { format!("{value}{separator}{item}") };
            self.corrected.insert(name.to_owned(), joined);
        }
    }
}

impl Contents {
    fn of(environment: &Environment) -> Result<Self> {
        let cuda = environment.cuda.as_ref();
        // Projects bring their own CCCL on purpose, and NVIDIA supports that.
        let names = environment.components.iter().filter(|name| *name != "cccl");
        let rows: Vec<_> = names.filter_map(|name| Component::find(name, cuda)).collect();
        Ok(Self {
            root: fs_err::canonicalize(environment.root.join(""))?,
            headers: rows.iter().filter_map(|row| Some(row.files.marker.strip_prefix("include/")?.into())).collect(),
            libraries: rows.iter().filter_map(|row| Some(format!("{}.so", row.main_library()?))).collect(),
            toolkit: cuda.filter(|_| environment.has_nvcc()).cloned(),
        })
    }

    fn verdict(&self, names: Names, folder: &str) -> Verdict {
        // A relative folder is part of the project, and means something else in each of its subfolders.
        let real = Some(Path::new(folder)).filter(|path| path.is_absolute()).and_then(|path| path.canonicalize().ok());
        let Some(real) = real.filter(|real| !real.starts_with(&self.root)) else { return Verdict::Stays };
        if self.is_in_other_toolkit(&real) {
            return Verdict::Dropped;
        }
        let (place, files) = match names {
            Names::Headers if real.ends_with("include/cccl") => (real.parent().unwrap_or(&real), &self.headers),
            Names::Headers => (&*real, &self.headers),
            _ => (&*real, &self.libraries),
        };
        if files.iter().any(|file| place.join(file).exists()) { Verdict::SearchedLast } else { Verdict::Stays }
    }

    /// Whether it holds nothing but CUDA's files, as `targets/x86_64-linux` and a tree do, and of another release.
    fn is_in_other_toolkit(&self, folder: &Path) -> bool {
        let Some(ours) = &self.toolkit else { return false };
        let is_toolkit = |root: &&Path| {
            let is_target = root.parent().is_some_and(|parent| parent.ends_with("targets"));
            (is_target || root.join(MANIFEST).exists()) && root.join("include/cuda_runtime.h").exists()
        };
        // Deeper than this lie the folders of a tree's host compiler.
        let root = folder.ancestors().skip(1).take(2).find(is_toolkit);
        root.is_some_and(|root| release_of(root).is_none_or(|release| !release.agrees_with(ours)))
    }
}

fn release_of(root: &Path) -> Option<Version> {
    Some(header::version(Product::CUDA, &root.join("include"))?.0)
}

/// `text` less the options that `is_kept` rejects, or `None` if it keeps all. It gets each option's kind, its value
/// without quotes, and the option as it was typed.
fn without_options(text: &str, is_kept: &mut impl FnMut(Names, &str, &str) -> bool) -> Option<String> {
    let (mut kept, mut is_changed) = (Vec::new(), false);
    let mut words = words(text).into_iter();
    while let Some(word) = words.next() {
        let (mut typed, plain) = (word.to_owned(), unquoted(word));
        if let Some((names, rest)) =
            OPTIONS.iter().find_map(|(start, names)| Some((*names, plain.strip_prefix(start)?)))
        {
            let mut value = rest.trim_start_matches('=').to_owned();
            if let Some(next) = rest.is_empty().then(|| words.next()).flatten() {
                (value, typed) = (unquoted(next), format!("{word} {next}"));
            }
            if !is_kept(names, &value, &typed) {
                is_changed = true;
                continue;
            }
        }
        kept.push(typed);
    }
    is_changed.then(|| kept.join(" "))
}

/// Splits at the spaces that a shell would split at. The words keep their quotes, so that they can be joined again.
fn words(text: &str) -> Vec<&str> {
    let (mut quote, mut is_escaped) = (None, false);
    let is_gap = |c: char| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if quote != Some('\'') => is_escaped = true,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => return quote.is_none() && c.is_whitespace(),
        }
        false
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

fn unquoted(word: &str) -> String {
    word.replace(['"', '\'', '\\'], "")
}
