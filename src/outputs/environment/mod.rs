//! The environment variables that make a fetched tree usable, as shell settings or as a module file.

mod module_file;
mod shell;

use std::collections::BTreeMap;
use std::path::Path;

use module_file::ModuleFile;
use serde::Serialize;

use crate::catalog::Product;
use crate::error::{Error, Result};
use crate::outputs::manifest::Manifest;
use crate::report;

/// Each search path, with the folders that go on it if they exist. Stubs cannot run, so only the linker sees them.
const SEARCH_PATHS: [(&str, &[&str]); 6] = [
    ("PATH", &["bin"]),
    ("CPATH", &["include", "include/cccl"]),
    ("LIBRARY_PATH", &["lib", "lib/stubs"]),
    ("LD_LIBRARY_PATH", &["lib", "nvvm/lib64"]),
    ("PKG_CONFIG_PATH", &["lib/pkgconfig"]),
    ("CMAKE_PREFIX_PATH", &[""]),
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For `eval` in a POSIX shell
    Sh,
    /// For `source` in fish
    Fish,
    /// A module file for Environment Modules or Lmod
    Tcl,
    /// A module file for Lmod
    Lua,
    /// What to set, and what to prepend
    Json,
    /// For appending to $GITHUB_ENV
    Github,
}

#[derive(Serialize)]
pub struct Environment {
    #[serde(skip)]
    description: String,
    #[serde(skip)]
    cuda_major: Option<u32>,
    set: BTreeMap<String, String>,
    prepend: BTreeMap<&'static str, Vec<String>>,
}

impl Environment {
    pub fn of_tree(tree: &Path, easybuild: bool) -> Result<Self> {
        let manifest = Manifest::read(&tree.join(crate::outputs::manifest::MANIFEST))?;
        let root = root_of(tree)?;
        let mut set = BTreeMap::new();
        let mut contents = Vec::new();
        for product in Product::all() {
            // Every tree has some CUDA headers, but build systems expect a compiler under CUDA_HOME.
            let is_here = if product == Product::CUDA {
                tree.join("bin/nvcc").exists()
            } else {
                manifest.component(product.key()).is_some()
            };
            let Some(version) = manifest.version(product).filter(|_| is_here) else { continue };
            let name = product.upper();
            set.extend(product.root_variables.iter().map(|suffix| (format!("{name}_{suffix}"), root.clone())));
            if easybuild {
                set.extend([
                    (format!("EBROOT{name}"), root.clone()),
                    (format!("EBVERSION{name}"), version.to_string()),
                ]);
            }
            contents.push(format!("{product} {version}"));
        }
        if contents.is_empty() {
            contents.extend(manifest.components.iter().map(|entry| entry.name.clone()));
        }
        let existing = |folders: &[&str]| -> Vec<String> {
            folders
                .iter()
                .filter(|folder| tree.join(folder).is_dir())
                .map(|folder| format!("{root}/{folder}").trim_end_matches('/').to_owned())
                .collect()
        };
        let prepend = SEARCH_PATHS
            .into_iter()
            .map(|(name, folders)| (name, existing(folders)))
            .filter(|(_, folders)| !folders.is_empty())
            .collect();
        let cuda_major = manifest.cuda().map(|cuda| cuda.major());
        let cuda = cuda_major.map(|major| format!(" for CUDA {major}")).unwrap_or_default();
        let description = format!("{}{cuda} on {}", report::list(contents), manifest.platform);
        Ok(Self { description, cuda_major, set, prepend })
    }

    /// `depends_on` names the modules that a module file loads first.
    pub fn render(&self, format: Format, depends_on: &[String]) -> Result<String> {
        match format {
            Format::Lua => Ok(ModuleFile::new(self, depends_on)?.lua()),
            Format::Tcl => Ok(ModuleFile::new(self, depends_on)?.tcl()),
            _ if !depends_on.is_empty() => Err(Error::request("only a module file can depend on another module")
                .with_hint("run again with `--format lua` or `--format tcl`")),
            Format::Sh => Ok(shell::posix(self)),
            Format::Fish => Ok(shell::fish(self)),
            Format::Github => shell::github(self),
            Format::Json => report::json(self),
        }
    }

    /// One line for each variable: first those that are set, then the search paths.
    fn lines(&self, set: impl Fn(&str, &str) -> String, prepend: impl Fn(&str, &[String]) -> String) -> String {
        let set = self.set.iter().map(|(name, value)| set(name, value));
        let prepended = self.prepend.iter().map(|(name, folders)| prepend(name, folders));
        set.chain(prepended).map(|line| line + "\n").collect()
    }
}

/// The tree's absolute path, as text that can go on a search path.
fn root_of(tree: &Path) -> Result<String> {
    // Links stay unresolved where possible, because a site may publish a stable link to a tree that it replaces later.
    let has_parent_step = tree.components().any(|step| step == std::path::Component::ParentDir);
    let absolute = if has_parent_step { fs_err::canonicalize(tree)? } else { std::path::absolute(tree)? };
    let root = absolute.to_str().filter(|root| !root.contains(':') && !root.contains(char::is_control));
    root.map(|root| root.trim_end_matches('/').to_owned()).ok_or_else(|| {
        let cause = "it holds a colon, a control character or bytes that are not UTF-8";
        Error::request(format!("{absolute:?} cannot go on a search path: {cause}")).with_hint("move the tree")
    })
}

/// Puts `text` between two `quote` characters, with a backslash before each character of `special`.
fn quoted(text: &str, quote: char, special: &str) -> String {
    let escape = |c: char| special.contains(c).then_some('\\').into_iter().chain([c]);
    format!("{quote}{}{quote}", text.chars().flat_map(escape).collect::<String>())
}
