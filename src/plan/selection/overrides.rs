//! A user's own archive in place of NVIDIA's.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::secrets::{has_unencoded_password, without_secrets};
use crate::catalog::{Component, Home, Remote};

const SHAPE: &str = "write COMPONENT=URL#sha256=HEX, then perhaps &strip_prefix=DIR and &include_root=DIR";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub component: String,
    pub filename: String,
    /// If there is no URL, the sources are asked for `filename`.
    pub url: Option<Url>,
    /// Only `cudapin lock` takes an override without one.
    pub sha256: Option<Sha256>,
    pub strip_prefix: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include_roots: Vec<String>,
}

impl Override {
    /// A relative path starts at `folder`.
    pub fn parse(text: &str, folder: &std::path::Path) -> Result<Self> {
        // The text may hold a password, so no message repeats it.
        let bad = |cause: &str| Error::request(format!("an override {cause}")).with_hint(SHAPE);
        let (name, rest) =
            text.split_once('=').filter(|(name, _)| !name.contains('/')).ok_or_else(|| bad("names no component"))?;
        let (place, options) = rest.trim().split_once('#').unwrap_or((rest.trim(), ""));
        if has_unencoded_password(place) {
            return Err(Error::request("an override's URL has an @ after its host")
                .with_hint("percent-encode / # ? @ in a password, and @ in a path"));
        }
        let url = if place.contains("://") {
            Url::parse(place).ok()
        } else {
            std::path::absolute(folder.join(place)).ok().and_then(|path| Url::from_file_path(path).ok())
        };
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https" | "file"))
            .ok_or_else(|| bad("has no valid URL or path"))?;
        let filename =
            percent_decode_str(url.path()).decode_utf8_lossy().rsplit('/').next().unwrap_or_default().to_owned();
        let component = Component::name_of(name);
        let mut parsed =
            Self { component, filename, url: Some(url), sha256: None, strip_prefix: None, include_roots: Vec::new() };
        for (key, value) in options
            .split('&')
            .filter(|option| !option.is_empty())
            .map(|option| option.split_once('=').unwrap_or((option, "")))
        {
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "sha256" => parsed.sha256 = Some(value.parse()?),
                "strip_prefix" => parsed.strip_prefix = Some(value),
                "include_root" => parsed.include_roots.push(value),
                _ => return Err(bad("has an unknown option")),
            }
        }
        Ok(parsed)
    }

    /// As `--override` takes it, but with no credentials.
    pub fn flag_value(&self) -> String {
        const SEPARATORS: &AsciiSet = &CONTROLS.add(b'&').add(b'%');
        let option = |key: &str, value: &str| format!("{key}={}", utf8_percent_encode(value, SEPARATORS));
        let options = (self.sha256.iter().map(|sha256| format!("sha256={sha256}")))
            .chain(self.strip_prefix.iter().map(|folder| option("strip_prefix", folder)))
            .chain(self.include_roots.iter().map(|folder| option("include_root", folder)));
        let place = self.url.as_ref().map_or_else(|| self.filename.clone(), |url| without_secrets(url).to_string());
        format!("{}={place}#{}", self.component, crate::base::report::join(options, "&"))
    }

    /// A query may choose the file, and no lock holds it.
    pub fn has_query(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.query().is_some())
    }

    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        self.url.as_ref().filter(|url| url.scheme() == "file")?.to_file_path().ok()
    }

    pub fn remote(&self) -> Remote {
        Remote { filename: self.filename.clone(), home: Home::Elsewhere(self.url.clone()) }
    }

    /// As a lock may hold it: with no credentials and no path of this machine.
    pub fn shareable(&self) -> Self {
        let url = self.url.as_ref().filter(|url| url.scheme() != "file").map(without_secrets);
        Self { url, ..self.clone() }
    }
}
