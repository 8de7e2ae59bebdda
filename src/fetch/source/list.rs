//! The list of sources, and which of them are asked for a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use tempfile::TempDir;
use url::Url;

use super::configured::Tools;
use super::fault::Fault;
use super::http::Http;
use super::kinds::{Source, link_to_path};
use super::redacted_url::RedactedUrl;
use super::{index, pip};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::locks::Locks;
use crate::base::variables::Variables;
use crate::catalog::conda::channel_url;
use crate::catalog::{Home, Remote, WheelName};

/// A server that is silent is left after this time, and one that is only too slow within twice that.
const DEFAULT_STALL: Duration = Duration::from_secs(6);

/// Where one source has one file.
pub(super) enum SourceKind {
    Url(RedactedUrl),
    File(PathBuf),
    /// A file that pip or conda has downloaded, and its folder, which is removed when this is dropped.
    Downloaded(PathBuf, TempDir),
}

pub struct Sources {
    list: Vec<Source>,
    offline: bool,
    /// A folder of links to the files that have been saved for Bazel.
    saved: Option<PathBuf>,
    /// By file name, the source that first gave each file.
    pub(super) origins: Mutex<HashMap<String, String>>,
    pub(super) tools: Tools,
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
        let list = match named {
            // What the machine's tools are set to use, and then for each publisher its own host and the tool.
            [] => {
                let conda_forge = Source::Channel(RedactedUrl::new(&channel_url()));
                vec![Source::Configured, Source::Home, Source::Pip, conda_forge, Source::Conda]
            }
            texts => texts.iter().map(|text| Source::parse(text)).collect::<Result<_>>()?,
        };
        Ok(Self::of(list, offline, stall, variables, cache))
    }

    fn of(list: Vec<Source>, offline: bool, stall: Duration, variables: &Variables, cache: &Path) -> Self {
        let tools = Tools::new(variables);
        let mut http = Http::new(stall, Locks::of_cache(cache), tools.pip.clone());
        http.follows_pips_proxy = list.contains(&Source::Configured);
        Self { list, offline, saved: None, origins: Mutex::default(), tools, http }
    }

    /// False if the first source for the file is a program, which gives only whole files. It starts no program.
    pub fn may_serve_ranges(&self, remote: &Remote) -> bool {
        self.is_configured() || self.serving(remote).first() != Some(&Source::Pip)
    }

    pub fn is_offline(&self) -> bool {
        self.offline || self.is_offline_for_uv()
    }

    pub(super) fn is_offline_for_uv(&self) -> bool {
        !self.offline && self.is_configured() && self.tools.uv().is_offline()
    }

    /// Whether the settings of pip and uv apply.
    fn is_configured(&self) -> bool {
        self.list.contains(&Source::Configured)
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
        Ok(Self::of(vec![Source::Flat(link_to_path(folder)?)], true, DEFAULT_STALL, &Variables::default(), cache))
    }

    /// Takes a file from `folder` if that has a symbolic link to it. Receipts still name the source that it came from.
    pub fn prefer_folder(&mut self, folder: &Path) -> Result<()> {
        self.saved = Some(std::path::absolute(folder)?);
        Ok(())
    }

    fn saved_copy(&self, remote: &Remote) -> Option<Source> {
        let file = std::fs::read_link(self.saved.as_ref()?.join(&remote.filename)).ok()?;
        let origin = self.origins.lock().unwrap().get(&remote.filename).cloned();
        let origin = origin.or_else(|| Some(file.parent()?.display().to_string()))?;
        Some(Source::Saved { file: link_to_path(&file).ok()?, origin })
    }

    /// The sources that could have a file of this kind, in order.
    pub(super) fn serving(&self, remote: &Remote) -> Vec<Source> {
        let is_wheel = matches!(remote.home, Home::Wheel { .. });
        let serves = |source: &Source| match source {
            Source::Flat(_) | Source::Saved { .. } => true,
            Source::Mirror(_) => remote.home_url().is_some_and(|url| url.has_host()),
            Source::Index(_) | Source::Links(_) => is_wheel,
            // pip knows nothing of uv's `no-index`, and would ask its own index.
            Source::Pip => is_wheel && !(self.is_configured() && self.tools.uv().has_no_index()),
            Source::Channel(_) | Source::Conda => matches!(remote.home, Home::Conda { .. }),
            Source::Home => match remote.home {
                Home::Wheel { .. } => !(self.is_configured() && self.tools.avoid_indexes()),
                Home::Redist { .. } => true,
                Home::Conda { .. } | Home::Elsewhere(_) => false,
            },
            Source::Configured => false,
        };
        let expand = |source: &Source| match source {
            Source::Configured => self.tools.sources(&remote.home),
            _ => vec![source.clone()],
        };
        let mut sources = Vec::from_iter(self.saved_copy(remote));
        for source in self.list.iter().flat_map(expand).filter(serves) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        if matches!(remote.home, Home::Elsewhere(Some(_))) {
            // After the folders, which cost nothing to ask, and before servers that probably lack it.
            sources.insert(sources.iter().take_while(|source| source.is_local(remote)).count(), Source::Home);
        }
        sources
    }

    /// `scratch` is where pip and conda may write.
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
            (Source::Conda, Home::Conda { subdir }) => {
                let (file, folder) =
                    self.tools.conda()?.download(&remote.filename.clone().try_into()?, subdir, scratch)?;
                return Ok(SourceKind::Downloaded(file, folder));
            }
            (Source::Index(base), Home::Wheel { project }) => {
                self.link_on(&base.below(&format!("{project}/")), remote)?
            }
            (Source::Links(page), _) => self.link_on(page, remote)?,
            _ => source.link(remote).ok_or(Fault::Refused("has no such file".into()))?,
        };
        match link.local_path() {
            Some(path) if path.is_file() => Ok(SourceKind::File(path)),
            Some(_) => Err(Fault::Refused("has no such file".into())),
            None => self.check_allowed(&Source::Flat(link.clone()), remote).map(|()| SourceKind::Url(link)),
        }
    }

    fn link_on(&self, page: &RedactedUrl, remote: &Remote) -> Result<RedactedUrl, Fault> {
        let listed = index::files(&self.http, page)?.into_iter().find(|file| file.name.text == remote.filename);
        Ok(listed.ok_or(Fault::Refused("the index does not list it".into()))?.link)
    }

    pub(super) fn check_allowed(&self, source: &Source, remote: &Remote) -> Result<(), Fault> {
        if self.is_offline() && !source.is_local(remote) {
            let who = if self.offline { "cudapin" } else { "uv" };
            return Err(Fault::Refused(format!("not asked, since {who} is offline")));
        }
        Ok(())
    }

    /// The URLs, without credentials, at which another downloader would find the file.
    pub fn urls(&self, remote: &Remote) -> Vec<Url> {
        let link = |source: Source| {
            let listed = matches!(source, Source::Index(_) | Source::Links(_))
                .then(|| self.place(&source, remote, None, Path::new("")).ok())
                .flatten();
            match listed {
                Some(SourceKind::Url(link)) => Some(link),
                _ => source.link(remote),
            }
        };
        let sources = self.serving(remote).into_iter().filter(|source| !matches!(source, Source::Saved { .. }));
        sources.filter_map(link).map(|link| link.shareable()).collect()
    }
}
