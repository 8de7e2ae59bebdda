//! The value of `--gcc` or `--clang`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{AUTO, Selection};
use crate::base::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ToolchainVersion {
    /// The newest that the CUDA release accepts.
    Auto,
    Major(u32),
}

impl Selection {
    /// The host toolchains that are asked for, by name. A C library asks for gcc, and so does `--component gcc`.
    pub fn toolchains(&self) -> Vec<(&'static str, ToolchainVersion)> {
        let gcc = self.gcc.or(self.glibc.is_some().then_some(ToolchainVersion::Auto));
        let chosen = |(name, version): (&'static str, Option<ToolchainVersion>)| {
            Some((name, version.or(self.names(name).then_some(ToolchainVersion::Auto))?))
        };
        [("gcc", gcc), ("clang", self.clang)].into_iter().filter_map(chosen).collect()
    }
}

impl FromStr for ToolchainVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().parse() {
            Ok(major) => Ok(Self::Major(major)),
            Err(_) if text.trim().eq_ignore_ascii_case(AUTO) => Ok(Self::Auto),
            Err(_) => Err(Error::request(format!("{text:?} is neither auto nor a major version"))
                .with_hint("write auto, or only the first number of the version")),
        }
    }
}

impl fmt::Display for ToolchainVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str(AUTO),
            Self::Major(major) => major.fmt(f),
        }
    }
}

impl TryFrom<String> for ToolchainVersion {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<ToolchainVersion> for String {
    fn from(version: ToolchainVersion) -> Self {
        version.to_string()
    }
}
