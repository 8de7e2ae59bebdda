//! The list of sources, and where each one keeps a file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use url::Url;

use super::SOURCES_VARIABLE;
use super::defaults::Configured;
use super::fault::Fault;
use super::http::Http;
use super::redacted_url::RedactedUrl;
use super::{condarc, defaults, index, micromamba, pip};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::locks::Locks;
use crate::base::report;
use crate::base::secrets::{has_unencoded_password, without_secrets};
use crate::base::variables::Variables;
use crate::catalog::conda::channel_url;
use crate::catalog::{Home, Remote, WheelName};

/// A server that is silent is left after this time, and one that is only too slow within twice that.
const DEFAULT_STALL: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub(super) enum Source {
    /// Files by their base name.
    Flat(RedactedUrl),
    Index(RedactedUrl),
    Mirror(RedactedUrl),
    /// The file's own publisher: NVIDIA, or an override's URL.
    Home,
    Pip,
    /// conda-forge, or a copy of it.
    Channel(RedactedUrl),
    Micromamba,
}

/// Where one source has one file.
pub(super) enum SourceKind {
    Url(RedactedUrl),
    File(PathBuf),
    /// A file that pip or micromamba has downloaded, and its folder, which is removed when this is dropped.
    Downloaded(PathBuf, TempDir),
}

pub struct Sources {
    list: Vec<Source>,
    offline: bool,
    /// Set by pip's `no-index` for the default list. NVIDIA then serves only its archives, and not its index of wheels.
    avoids_indexes: bool,
    pub(super) http: Http,
}

impl Sources {
    /// `named` replaces the default list.
    pub fn new(named: &[String], offline: bool, variables: &Variables, cache: &Path) -> Result<Self> {
        let stall = match variables.value("CUDAPIN_STALL_SECONDS") {
            None => DEFAULT_STALL,
            Some(text) => {
                let seconds = text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds));
                Duration::from_secs_f64(seconds.ok_or_else(|| {
                    Error::request(format!("CUDAPIN_STALL_SECONDS: {text:?} is not a number from 0.1 to 3600"))
                })?)
            }
        };
        let pip = defaults::PipSettings::read(variables);
        let list = match named {
            [] => default_list(variables, &pip),
            texts => texts.iter().map(|text| Source::parse(text)).collect::<Result<_>>()?,
        };
        let mut http = Http::new(stall, Locks::of_cache(cache));
        http.extra_roots = pip.cert();
        Ok(Self { list, offline, avoids_indexes: named.is_empty() && pip.has_no_index(), http })
    }

    /// False if the first source for the file is a program, which gives only whole files.
    pub fn may_serve_ranges(&self, remote: &Remote) -> bool {
        !matches!(self.serving(remote).first(), Some(Source::Pip))
    }

    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// Whether a local folder has the file, and is asked before any server.
    pub fn has_local_copy(&self, remote: &Remote) -> bool {
        let mut local = self.serving(remote).into_iter().take_while(|source| source.is_local(remote));
        local.any(|source| matches!(self.place(&source, remote, None, Path::new("")), Ok(SourceKind::File(_))))
    }

    /// `named` as the value of the variable, for a process in another folder.
    pub fn variable_value(named: &[String]) -> Result<String> {
        let portable = |text: &String| {
            let is_path = !text.contains("://");
            Ok(match Source::parse(text)? {
                Source::Flat(link) if is_path => link.url.to_string(),
                Source::Index(link) if is_path => format!("index+{}", link.url),
                Source::Mirror(link) if is_path => format!("mirror+{}", link.url),
                Source::Channel(link) if is_path => format!("conda+{}", link.url),
                _ => text.clone(),
            }
            .replace(',', "%2C"))
        };
        Ok(named.iter().map(portable).collect::<Result<Vec<_>>>()?.join(","))
    }

    /// A list that has only this folder, and never asks a server.
    pub fn only(folder: &Path, cache: &Path) -> Result<Self> {
        let http = Http::new(DEFAULT_STALL, Locks::of_cache(cache));
        Ok(Self { list: vec![Source::Flat(link_to_path(folder)?)], offline: true, avoids_indexes: false, http })
    }

    /// Looks in `folder` before any other source.
    pub fn prefer_folder(&mut self, folder: &Path) -> Result<()> {
        self.list.insert(0, Source::Flat(link_to_path(folder)?));
        Ok(())
    }

    /// The sources that could have a file of this kind, in order.
    pub(super) fn serving(&self, remote: &Remote) -> Vec<Source> {
        let serves = |source: &&Source| match source {
            Source::Flat(_) => true,
            Source::Mirror(_) => remote.home_url().is_some_and(|url| url.has_host()),
            Source::Index(_) | Source::Pip => matches!(remote.home, Home::Wheel { .. }),
            Source::Channel(_) | Source::Micromamba => matches!(remote.home, Home::Conda { .. }),
            Source::Home => match remote.home {
                Home::Wheel { .. } => !self.avoids_indexes,
                Home::Redist { .. } => true,
                Home::Conda { .. } | Home::Elsewhere(_) => false,
            },
        };
        let mut sources: Vec<_> = self.list.iter().filter(serves).cloned().collect();
        if matches!(remote.home, Home::Elsewhere(Some(_))) {
            // After the folders, which cost nothing to ask, and before servers that probably lack it.
            sources.insert(sources.iter().take_while(|source| source.is_local(remote)).count(), Source::Home);
        }
        sources
    }

    /// `scratch` is where pip and micromamba may write.
    pub(super) fn place(
        &self,
        source: &Source,
        remote: &Remote,
        sha256: Option<Sha256>,
        scratch: &Path,
    ) -> Result<SourceKind, Fault> {
        self.check_allowed(source, remote)?;
        let link = match (source, &remote.home) {
            (Source::Pip, _) => {
                let (file, folder) =
                    pip::download_wheel(&WheelName::try_from(remote.filename.clone())?, sha256, scratch)?;
                return Ok(SourceKind::Downloaded(file, folder));
            }
            (Source::Micromamba, Home::Conda { subdir }) => {
                let (file, folder) =
                    micromamba::download(&remote.filename.clone().try_into()?, subdir, sha256, scratch)?;
                return Ok(SourceKind::Downloaded(file, folder));
            }
            (Source::Index(base), Home::Wheel { project }) => {
                let listed = index::files(&self.http, &base.below(&format!("{project}/")))?;
                listed
                    .into_iter()
                    .find(|file| file.name.text == remote.filename)
                    .ok_or(Fault::Refused("the index does not list it".into()))?
                    .link
            }
            _ => source.link(remote).ok_or(Fault::Refused("has no such file".into()))?,
        };
        match link.local_path() {
            Some(path) if path.is_file() => Ok(SourceKind::File(path)),
            Some(_) => Err(Fault::Refused("has no such file".into())),
            None => self.check_allowed(&Source::Flat(link.clone()), remote).map(|()| SourceKind::Url(link)),
        }
    }

    pub(super) fn check_allowed(&self, source: &Source, remote: &Remote) -> Result<(), Fault> {
        if self.offline && !source.is_local(remote) {
            Err(Fault::Refused("not asked, since cudapin is offline".into()))
        } else {
            Ok(())
        }
    }

    /// The URLs, without credentials, at which another downloader would find the file.
    pub fn urls(&self, remote: &Remote) -> Vec<Url> {
        let link = |source: &Source| {
            let listed = matches!(source, Source::Index(_))
                .then(|| self.place(source, remote, None, Path::new("")).ok())
                .flatten();
            match listed {
                Some(SourceKind::Url(link)) => Some(link),
                _ => source.link(remote),
            }
        };
        self.serving(remote).iter().filter_map(link).map(|link| link.shareable()).collect()
    }
}

impl Source {
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        match text.split_once('+') {
            _ if text.eq_ignore_ascii_case("nvidia") => Ok(Self::Home),
            _ if text.eq_ignore_ascii_case("pip") => Ok(Self::Pip),
            _ if text.eq_ignore_ascii_case("conda") => Ok(Self::Micromamba),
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
            _ => None,
        }
    }

    pub(super) fn is_local(&self, remote: &Remote) -> bool {
        self.link(remote).is_some_and(|link| link.url.scheme() == "file")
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
            Self::Index(link) => write!(f, "index+{link}"),
            Self::Mirror(link) => write!(f, "mirror+{link}"),
            Self::Home => f.write_str("nvidia"),
            Self::Pip => f.write_str("pip"),
            Self::Channel(link) => write!(f, "conda+{link}"),
            Self::Micromamba => f.write_str("conda"),
        }
    }
}

pub(super) fn mirrored(base: &RedactedUrl, url: &Url) -> RedactedUrl {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    base.below(&format!("{}{path}", without_secrets(url).authority()))
}

/// For each publisher: what the machine's tools are set to use, then the publisher itself, then the tool.
fn default_list(variables: &Variables, pip: &defaults::PipSettings) -> Vec<Source> {
    let parse = |setting: Configured| {
        let warn = |error: &Error| report::warn(format!("a source in {} is not used: {error}", setting.origin));
        parse_place(&setting.value).inspect_err(warn).ok()
    };
    let folder = std::env::current_dir().unwrap_or_default();
    let mut list: Vec<_> = pip.find_links().into_iter().filter_map(parse).map(Source::Flat).collect();
    list.extend(defaults::indexes(variables, pip, &folder).into_iter().filter_map(parse).map(Source::Index));
    list.extend([Source::Home, Source::Pip]);
    list.extend(condarc::configured_channel(variables).and_then(parse).map(Source::Channel));
    list.extend([Source::Channel(RedactedUrl::new(&channel_url())), Source::Micromamba]);
    list
}

fn parse_place(text: &str) -> Result<RedactedUrl> {
    // The text may hold a password, so no message repeats it.
    let bad = |cause: &dyn fmt::Display| {
        Error::request(format!("a source is not valid: {cause}"))
            .with_hint("a source is a folder, a file: or http(s): URL, index+URL, mirror+URL, conda+URL, nvidia, pip or conda; percent-encode / # ? , @ in a password, and @ in a path")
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

fn link_to_path(path: &Path) -> Result<RedactedUrl> {
    let absolute = fs_err::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let url = Url::from_file_path(&absolute)
        .map_err(|()| Error::request(format!("{} cannot be a source", path.display())))?;
    Ok(RedactedUrl::new(&url))
}
