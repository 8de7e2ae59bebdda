//! Advice as data. Each front end spells it in its own way: as flags, as `--repo_env` options or as keywords.

use std::fmt;

use crate::base::report;

/// Something to give or to run. Formatting it spells it for the front end that is in use.
#[derive(Clone, Debug)]
pub enum Hint {
    /// A setting that a sentence only mentions, such as `--source`.
    Name(&'static str),
    Settings(Vec<Setting>),
    /// One of cudapin's commands, such as `cache prune`, with its settings.
    Command(String, Vec<Setting>),
}

/// A setting is known by its flag, such as `--from`. A switch has no value.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub flag: String,
    pub value: Option<String>,
}

impl Setting {
    pub fn new(flag: impl Into<String>, value: impl ToString) -> Self {
        Self { flag: flag.into(), value: Some(value.to_string()) }
    }

    pub fn switch(flag: &str) -> Self {
        Self { flag: flag.to_owned(), value: None }
    }

    /// As arguments of the command line.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        [&self.flag].into_iter().chain(&self.value).map(String::as_str)
    }
}

pub fn name(flag: &'static str) -> Hint {
    Hint::Name(flag)
}

pub fn setting(flag: impl Into<String>, value: impl ToString) -> Hint {
    Hint::Settings(vec![Setting::new(flag, value)])
}

pub fn command(name: impl Into<String>) -> Hint {
    Hint::Command(name.into(), Vec::new())
}

impl Hint {
    pub fn for_shell(&self) -> String {
        match self {
            Self::Name(flag) => (*flag).to_owned(),
            Self::Settings(settings) => {
                format!("`{}`", report::shell_command(settings.iter().flat_map(Setting::words)))
            }
            Self::Command(name, settings) => {
                let words = name.split(' ').chain(settings.iter().flat_map(Setting::words));
                format!("`cudapin {}`", report::shell_command(words))
            }
        }
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&report::spell(self))
    }
}
