//! Variables in layers: flags beat the environment, which beats a `.bazelrc`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::flags;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub value: String,
    /// The flag, the variable, or the file and line.
    pub origin: String,
}

#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub flags: BTreeMap<String, Setting>,
    pub environment: BTreeMap<String, Setting>,
    pub bazelrc: BTreeMap<String, Setting>,
}

impl Variables {
    pub fn from_environment() -> Self {
        let settings = std::env::vars_os().map(|(name, value)| {
            let name = name.to_string_lossy().into_owned();
            (name.clone(), Setting { value: value.to_string_lossy().into_owned(), origin: name })
        });
        Self { environment: settings.collect(), ..Self::default() }
    }

    /// The first of `names` in the strongest layer that has one, without spaces and quotes around it. Empty is unset.
    pub fn get(&self, names: &[impl AsRef<str>]) -> Option<Setting> {
        let layers = [&self.flags, &self.environment, &self.bazelrc];
        let candidates = layers.into_iter().flat_map(|layer| names.iter().filter_map(|name| layer.get(name.as_ref())));
        candidates
            .map(|setting| Setting { value: unquote(&setting.value).to_owned(), origin: setting.origin.clone() })
            .find(|setting| !setting.value.is_empty())
    }

    /// The variable under its present name or its older one.
    pub fn setting(&self, name: &str) -> Option<Setting> {
        self.get(&[name].into_iter().chain(flags::older_name(name)).collect::<Vec<_>>())
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.setting(name).map(|setting| setting.value)
    }

    /// Reads a variable that switches something on or off.
    pub fn is_on(&self, name: &str) -> Result<bool> {
        match self.value(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None | Some("0" | "false" | "no" | "off") => Ok(false),
            Some("1" | "true" | "yes" | "on") => Ok(true),
            Some(other) => Err(Error::request(format!("{name}: {other:?} is neither 1 nor 0"))),
        }
    }
}

fn unquote(value: &str) -> &str {
    let value = value.trim();
    ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote)).map_or(value, str::trim)
}
