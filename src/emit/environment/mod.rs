//! The environment variables that make a fetched tree usable: for a command, for a shell or as a module file.

mod architectures;
mod gcc;
mod inherited;
mod module_file;
mod shell;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

pub use architectures::{CMAKE_GPUS, gpu_variables};
pub use inherited::TREE_VARIABLE;
use module_file::ModuleFile;
use serde_json::json;
use variables::Root;
pub use variables::is_plain;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::Version;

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
    /// For appending to $GITHUB_PATH, which a job in a container needs too
    GithubPath,
}

#[derive(Default)]
pub struct Environment {
    description: String,
    root: Root,
    components: Vec<String>,
    /// The CUDA release that the tree is for.
    cuda: Option<Version>,
    /// What takes the place of an inherited value, before anything is put in front of it. An empty one unsets.
    corrected: BTreeMap<String, String>,
    set: BTreeMap<String, String>,
    /// Set only where the user has no value. See [`marker_of`].
    defaults: BTreeMap<&'static str, String>,
    /// Folders to put before those of a search path.
    prepend: BTreeMap<&'static str, Vec<String>>,
    /// Options to put before the user's. Each is quoted as its variable's readers expect.
    options: BTreeMap<&'static str, Vec<String>>,
}

/// What happens to one variable, for a format to spell.
enum Change<'a> {
    Set(&'a str),
    Default(&'a str),
    Prepend(&'a [String]),
    Options(&'a [String]),
}

impl Environment {
    /// Gives `command` the variables, on top of those of this process.
    pub fn apply(&self, command: &mut Command) {
        for (name, value) in self.values() {
            match value.is_empty() {
                true => command.env_remove(name),
                false => command.env(name, value),
            };
        }
    }

    fn has_nvcc(&self) -> bool {
        self.set.contains_key("CUDACXX")
    }

    /// The release of the tree's nvcc, if that will run a host compiler of the machine's.
    pub fn nvcc_without_host_compiler(&self) -> Option<&Version> {
        self.cuda.as_ref().filter(|_| self.has_nvcc() && !self.set.contains_key("NVCC_CCBIN"))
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
            Format::GithubPath => Ok(shell::github_path(self)),
            Format::Json => {
                let mut set = self.text_values()?;
                set.retain(|name, _| !self.prepend.contains_key(name.as_str()));
                // A corrected search path is set first, and then gets the tree's folders like any other.
                let search_paths = self.corrected.iter().filter(|(name, _)| self.prepend.contains_key(name.as_str()));
                set.extend(search_paths.map(|(name, value)| (name.clone(), value.clone())));
                report::json(&json!({"set": set, "prepend": self.prepend}))
            }
        }
    }

    fn changes(&self) -> impl Iterator<Item = (&str, Change<'_>)> {
        let set = self.corrected.iter().chain(&self.set).map(|(name, value)| (name.as_str(), Change::Set(value)));
        set.chain(self.defaults.iter().map(|(name, value)| (*name, Change::Default(value))))
            .chain(self.prepend.iter().map(|(name, folders)| (*name, Change::Prepend(folders))))
            .chain(self.options.iter().map(|(name, options)| (*name, Change::Options(options))))
    }

    fn lines(&self, spell: impl Fn(&str, Change) -> String) -> String {
        self.changes().map(|(name, change)| spell(name, change) + "\n").collect()
    }

    /// The value that each variable gets in this process's environment.
    fn values(&self) -> BTreeMap<String, OsString> {
        let before_present = |name: &str, items: &[String], separator: &str| {
            let mut value = OsString::from(items.join(separator));
            value.extend(self.inherited(name).iter().flat_map(|rest| [separator.as_ref(), rest.as_os_str()]));
            value
        };
        let mut values = BTreeMap::new();
        for (name, change) in self.changes() {
            let value = match change {
                Change::Set(value) => value.into(),
                Change::Default(_) if is_set_by_user(name) && !self.corrected.contains_key(name) => continue,
                Change::Default(value) => {
                    values.insert(marker_of(name), value.into());
                    value.into()
                }
                Change::Prepend(folders) => before_present(name, folders, ":"),
                Change::Options(options) => before_present(name, options, " "),
            };
            values.insert(name.to_owned(), value);
        }
        values
    }

    fn inherited(&self, name: &str) -> Option<OsString> {
        self.corrected.get(name).map_or_else(|| present(name), |value| (!value.is_empty()).then(|| value.into()))
    }

    fn text_values(&self) -> Result<BTreeMap<String, String>> {
        let as_text = |(name, value): (String, OsString)| match value.into_string() {
            Ok(text) => Ok((name, text)),
            Err(_) => Err(Error::request(format!("{name} is not UTF-8")).with_hint(format!("correct {name}"))),
        };
        self.values().into_iter().map(as_text).collect()
    }
}

fn present(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Whether a variable has a value that is not the default of an earlier tree.
pub fn is_set_by_user(name: &str) -> bool {
    present(name).is_some() && present(name) != present(&marker_of(name))
}

/// The variable that repeats a default. While the two agree, the value is an earlier tree's, and not the user's.
fn marker_of(name: &str) -> String {
    format!("CUDAPIN_DEFAULT_{name}")
}

/// Puts `text` between two `quote` characters, with a backslash before each character of `special`.
fn quoted(text: &str, quote: char, special: &str) -> String {
    let escape = |c: char| special.contains(c).then_some('\\').into_iter().chain([c]);
    format!("{quote}{}{quote}", text.chars().flat_map(escape).collect::<String>())
}
