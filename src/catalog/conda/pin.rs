//! The pins of conda-forge's packages.

use std::ops::Not;
use std::path::PathBuf;

use rattler_conda_types::{Channel, ChannelConfig};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::catalog::{Home, Remote, Version};

pub const CHANNEL: &str = "conda-forge";

/// The channel's public address, with a slash at its end.
pub fn channel_url() -> Url {
    Channel::from_name(CHANNEL, &ChannelConfig::default_with_root_dir(PathBuf::new())).base_url.into()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackagePin {
    pub filename: PackageFile,
    /// The channel's folder that holds it, such as `linux-64` or `noarch`.
    pub subdir: String,
    pub size: u64,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub from_server: bool,
}

impl PackagePin {
    pub fn remote(&self) -> Remote {
        Remote { filename: self.filename.text.clone(), home: Home::Conda { subdir: self.subdir.clone() } }
    }
}

/// A package's file name, which gives its name, version and build.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PackageFile {
    pub name: String,
    pub version: Version,
    pub build: String,
    pub text: String,
}

impl TryFrom<String> for PackageFile {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // Only plain characters are allowed, since the name becomes a path, a URL and an argument of micromamba.
        let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        match text.strip_suffix(".conda").unwrap_or_default().rsplitn(3, '-').collect::<Vec<_>>()[..] {
            [build, version, name] if is_plain => {
                Ok(Self { name: name.to_owned(), version: version.parse()?, build: build.to_owned(), text })
            }
            _ => Err(Error::request(format!("{text:?} is not the file name of a conda package"))),
        }
    }
}

impl From<PackageFile> for String {
    fn from(file: PackageFile) -> Self {
        file.text
    }
}
