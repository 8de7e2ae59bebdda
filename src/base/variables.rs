//! The variables of the environment, and those of a `.bazelrc`, which win as they do in Bazel.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;

use serde::Serialize;

use crate::base::error::{Error, Result};

/// A value as it was typed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Given {
    pub value: String,
    pub origin: GivenBy,
    /// The value itself if it is not UTF-8, as a path may be.
    #[serde(skip)]
    bytes: Option<OsString>,
}

/// Where a value was typed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum GivenBy {
    Flag(String),
    Variable(String),
    /// The file and the line.
    Bazelrc(String),
    Project(String),
}

impl fmt::Display for GivenBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Given {
    pub fn flag(name: &str, value: impl AsRef<OsStr>) -> Self {
        Self::new(value, GivenBy::Flag(name.into()))
    }

    pub fn variable(name: &str, value: impl AsRef<OsStr>) -> Self {
        Self::new(value, GivenBy::Variable(name.into()))
    }

    pub fn is_flag(&self) -> bool {
        matches!(self.origin, GivenBy::Flag(_))
    }

    pub fn new(value: impl AsRef<OsStr>, origin: GivenBy) -> Self {
        let value = value.as_ref();
        let bytes = value.to_str().is_none().then(|| value.to_owned());
        Self { value: value.to_string_lossy().into_owned(), origin, bytes }
    }

    pub fn as_os_str(&self) -> &OsStr {
        self.bytes.as_deref().unwrap_or(self.value.as_ref())
    }

    /// Without the spaces and quotes around it. An empty value counts as not set.
    pub fn trimmed(&self) -> Option<Self> {
        let value = self.value.trim();
        let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        let value = unquoted.map_or(value, str::trim);
        (!value.is_empty()).then(|| Self { value: value.to_owned(), ..self.clone() })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub environment: BTreeMap<String, Given>,
    pub bazelrc: BTreeMap<String, Given>,
}

impl Variables {
    pub fn from_environment() -> Self {
        let all = std::env::vars_os().map(|(name, value)| {
            let name = name.to_string_lossy().into_owned();
            (name.clone(), Given::variable(&name, value))
        });
        Self { environment: all.collect(), ..Self::default() }
    }

    /// The first of `names` in the stronger origin that has one.
    pub fn get(&self, names: &[impl AsRef<str>]) -> Option<Given> {
        let origins = [&self.bazelrc, &self.environment];
        origins.into_iter().find_map(|origin| names.iter().find_map(|name| read(origin, name.as_ref())))
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.get(&[name]).map(|given| given.value)
    }

    /// Reads a variable that switches something on or off.
    pub fn is_on(&self, name: &str) -> Result<bool> {
        self.value(name).map_or(Ok(false), |text| is_on(&text).map_err(|error| error.context(name)))
    }
}

pub fn read(variables: &BTreeMap<String, Given>, name: &str) -> Option<Given> {
    variables.get(name)?.trimmed()
}

/// Parses the value of a switch.
pub fn is_on(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "0" | "false" | "no" | "off" => Ok(false),
        "1" | "true" | "yes" | "on" => Ok(true),
        other => Err(Error::request(format!("{other:?} is neither 1 nor 0"))),
    }
}
