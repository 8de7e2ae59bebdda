//! The kinds of source, how each is written, and where it keeps a file.

use std::fmt;
use std::path::Path;

use url::Url;

use super::SOURCES_VARIABLE;
use super::redacted_url::RedactedUrl;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::secrets::{has_unencoded_password, without_secrets};
use crate::catalog::{Home, Remote};

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// Files by their base name.
    Flat(RedactedUrl),
    /// One page with links to wheels, as `find-links` may name.
    Links(RedactedUrl),
    Index(RedactedUrl),
    Mirror(RedactedUrl),
    /// The file's own publisher: NVIDIA, or an override's URL.
    Home,
    Pip,
    /// conda-forge, or a copy of it.
    Channel(RedactedUrl),
    /// conda, mamba or micromamba.
    Conda,
    /// Stands for the places that pip, uv and conda are set to use.
    Configured,
    /// A file that has been saved for Bazel, and the name of the source that it came from.
    Saved {
        file: RedactedUrl,
        origin: String,
    },
}

impl Source {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        match text.split_once('+') {
            _ if text.eq_ignore_ascii_case("nvidia") => Ok(Self::Home),
            _ if text.eq_ignore_ascii_case("pip") => Ok(Self::Pip),
            _ if text.eq_ignore_ascii_case("conda") => Ok(Self::Conda),
            _ if text.eq_ignore_ascii_case("configured") => Ok(Self::Configured),
            Some((kind, place)) if kind.eq_ignore_ascii_case("conda") => parse_place(place).map(Self::Channel),
            Some((kind, place)) if kind.eq_ignore_ascii_case("index") => parse_place(place).map(Self::Index),
            Some((kind, place)) if kind.eq_ignore_ascii_case("mirror") => parse_place(place).map(Self::Mirror),
            _ => parse_place(text).map(Self::Flat),
        }
    }

    /// Where the file is, as far as that can be told without asking.
    pub(super) fn link(&self, remote: &Remote) -> Option<RedactedUrl> {
        match (self, &remote.home) {
            (Self::Flat(base), _) => Some(base.below(&remote.filename)),
            (Self::Index(base), Home::Wheel { project }) => Some(base.below(&format!("{project}/{}", remote.filename))),
            (Self::Channel(base), Home::Conda { subdir }) => Some(base.below(&format!("{subdir}/{}", remote.filename))),
            (Self::Mirror(base), _) => remote.home_url().map(|url| mirrored(base, &url)),
            (Self::Home, _) => remote.home_url().as_ref().map(RedactedUrl::new),
            (Self::Saved { file, .. }, _) => Some(file.clone()),
            _ => None,
        }
    }

    pub(super) fn is_local(&self, remote: &Remote) -> bool {
        let link = if let Self::Links(page) = self { Some(page.clone()) } else { self.link(remote) };
        link.is_some_and(|link| link.url.scheme() == "file")
    }

    /// Its name in messages.
    pub(super) fn describe(&self, remote: &Remote) -> String {
        match (self, &remote.home) {
            (Self::Home, Home::Elsewhere(Some(url))) => RedactedUrl::new(url).to_string(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flat(link) => match link.local_path() {
                Some(path) => path.display().fmt(f),
                None => link.fmt(f),
            },
            Self::Links(link) => write!(f, "the links of {link}"),
            Self::Index(link) => write!(f, "index+{link}"),
            Self::Mirror(link) => write!(f, "mirror+{link}"),
            Self::Home => f.write_str("nvidia"),
            Self::Pip => f.write_str("pip"),
            Self::Channel(link) => write!(f, "conda+{link}"),
            Self::Conda => f.write_str("conda"),
            Self::Configured => f.write_str("configured"),
            Self::Saved { origin, .. } => f.write_str(origin),
        }
    }
}

pub(super) fn mirrored(base: &RedactedUrl, url: &Url) -> RedactedUrl {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    base.below(&format!("{}{path}", without_secrets(url).authority()))
}

pub(super) fn parse_place(text: &str) -> Result<RedactedUrl> {
    // The text may hold a password, so no message repeats it.
    let bad = |cause: &dyn fmt::Display| {
        Error::request(format!("a source is not valid: {cause}"))
            .with_hint("a source is a folder, a file: or http(s): URL, index+URL, mirror+URL, conda+URL, configured, nvidia, pip or conda; percent-encode / # ? , @ in a password, and @ in a path")
    };
    if !text.contains("://") && !text.starts_with("file:") {
        let is_url_like = text.contains('@') && text.contains(':') && !Path::new(text).exists();
        return if text.is_empty() || is_url_like {
            Err(bad(&"it is neither a folder nor a URL"))
        } else {
            link_to_path(Path::new(text))
        };
    }
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    let before_another = after_scheme.rsplit_once("://").map_or("", |(before, _)| before);
    if before_another.contains(|c: char| c == ',' || c == ';' || c.is_whitespace()) {
        return Err(bad(&"it holds two URLs").with_hint(format!(
            "give {} once for each source, or separate them with commas in {SOURCES_VARIABLE}",
            hint::name("--source")
        )));
    }
    // What follows the host is shown in messages, and may be the `user:password@` of another URL.
    let after_host = after_scheme.split_once('/').and_then(|(_, path)| path.split('?').next()?.rsplit_once('@'));
    if has_unencoded_password(text) || after_host.is_some_and(|(before, _)| before.contains(':')) {
        return Err(bad(&"its @ comes after the host"));
    }
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https" | "file") => Ok(RedactedUrl::new(&url)),
        Ok(url) => Err(bad(&format_args!("{}: URLs are not supported", url.scheme()))),
        Err(error) => Err(bad(&error)),
    }
}

pub(super) fn link_to_path(path: &Path) -> Result<RedactedUrl> {
    let absolute = fs_err::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let url = Url::from_file_path(&absolute)
        .map_err(|()| Error::request(format!("{} cannot be a source", path.display())))?;
    Ok(RedactedUrl::new(&url))
}
