//! Variables in layers: flags beat the environment, which beats a `.bazelrc`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::flags;
use crate::error::{Error, Result};
use crate::report;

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

    /// The first of `names` in the strongest layer that has one.
    pub fn get(&self, names: &[impl AsRef<str>]) -> Option<Setting> {
        let layers = [&self.flags, &self.environment, &self.bazelrc];
        layers.into_iter().find_map(|layer| names.iter().find_map(|name| read(layer, name.as_ref())))
    }

    /// The variable, else its older name. For the older name the `.bazelrc` beats the environment, as it does in Bazel.
    pub fn setting(&self, name: &str) -> Option<Setting> {
        self.get(&[name]).or_else(|| {
            let older = flags::older_name(name)?;
            read(&self.bazelrc, older).or_else(|| read(&self.environment, older))
        })
    }

    /// Bazel by itself would take the file's value, so a variable that was left in a shell is a likely mistake.
    pub fn warn_where_environment_beats_bazelrc(&self) {
        let names = flags::all().iter().map(|flag| &flag.variable).filter(|name| name.starts_with("HERMETIC_"));
        for name in names.filter(|name| !self.flags.contains_key(*name)) {
            if let (Some(ours), Some(file)) = (read(&self.environment, name), read(&self.bazelrc, name))
                && ours.value != file.value
            {
                report::warn(format!(
                    "{name}={} in the environment overrides {} in {}; unset it to take the file's value, as Bazel would",
                    ours.value, file.value, file.origin
                ));
            }
        }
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

/// The value without the spaces and quotes around it. An empty one counts as not set.
fn read(layer: &BTreeMap<String, Setting>, name: &str) -> Option<Setting> {
    let setting = layer.get(name)?;
    let value = unquote(&setting.value);
    (!value.is_empty()).then(|| Setting { value: value.to_owned(), origin: setting.origin.clone() })
}

fn unquote(value: &str) -> &str {
    let value = value.trim();
    ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote)).map_or(value, str::trim)
}
