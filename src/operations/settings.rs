//! What the user chose, and the request, pins and cache that follow from it.

use std::path::PathBuf;

use crate::catalog::{Part, Platform};
use crate::error::{Error, Result};
use crate::request::flags::{
    self, CACHE_VARIABLE, FROM_VARIABLE, Flag, LINK_MODE_VARIABLE, LOCK_VARIABLE, LOCKED_VARIABLE, OFFLINE_VARIABLE,
    READ_ONLY_CACHES_VARIABLE, SOURCES_VARIABLE,
};
use crate::request::{Override, Request, Variables, choice, without_secrets};
use crate::resolve::PinIndex;
use crate::source::Sources;
use crate::store::Store;
use crate::tree::LinkMode;
use crate::{lock, report};

const DEFAULT_LOCK: &str = "cudapin.lock";

#[derive(Clone, Default)]
pub struct Settings {
    /// Every choice that a variable can give, whether it came as a flag, as a variable or from a `.bazelrc`.
    pub variables: Variables,
    /// Empty for the platform in `variables`.
    pub platforms: Vec<Platform>,
    /// As `--component` takes them.
    pub components: Vec<String>,
    pub no_deps: bool,
    /// Empty for the default parts.
    pub parts: Vec<Part>,
    /// As `--override` takes them.
    pub overrides: Vec<String>,
    /// Empty for the sources in `variables`.
    pub sources: Vec<String>,
}

impl Settings {
    /// One request for each platform, and so at least one.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut request = Request {
            no_deps: self.no_deps,
            lock_flags: self.lock_flags(),
            parts: (!self.parts.is_empty()).then(|| self.parts.iter().copied().collect()),
            overrides: self.overrides.iter().map(|text| Override::parse(text)).collect::<Result<_>>()?,
            ..Request::read(&self.variables)?
        };
        for typed in self.components.iter().filter(|typed| !typed.trim().is_empty()) {
            request.add_component(typed)?;
        }
        if self.platforms.is_empty() {
            return Ok(vec![request]);
        }
        let on = |platform: &Platform| Request { platform: *platform, nvshmem_platform: None, ..request.clone() };
        Ok(self.platforms.iter().map(on).collect())
    }

    /// The flags that a hinted `cudapin lock` must repeat. It may be run in another shell, or with no `--bazelrc`.
    fn lock_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let mut add = |flag: &str, value: &str| flags.extend([flag.to_owned(), value.to_owned()]);
        if self.platforms.len() > 1 {
            add("--platform", &report::join(self.platforms.iter().map(|platform| platform.variable_value()), ","));
        }
        if let Some(lock) = self.variables.value(LOCK_VARIABLE) {
            add("--lock", &lock);
        }
        let unless_inherited = |variable| self.variables.setting(variable).filter(|setting| setting.origin != variable);
        for (flag, variable) in [("--from", FROM_VARIABLE), ("--cache-dir", CACHE_VARIABLE)] {
            if let Some(setting) = unless_inherited(variable) {
                add(flag, &setting.value);
            }
        }
        let in_bazelrc =
            unless_inherited(SOURCES_VARIABLE).filter(|_| self.sources.is_empty()).map(|setting| setting.value);
        for source in self.sources.iter().map(String::as_str).chain(in_bazelrc.iter().flat_map(|list| list.split(',')))
        {
            add("--source", &source_without_secrets(source.trim()));
        }
        let is_locked_by_environment =
            self.is_locked().unwrap_or_default() && unless_inherited(LOCKED_VARIABLE).is_none();
        flags.extend(is_locked_by_environment.then(|| "--write".to_owned()));
        flags
    }

    pub fn request(&self) -> Result<Request> {
        match <[Request; 1]>::try_from(self.requests()?) {
            Ok([request]) => Ok(request),
            Err(_) => Err(Error::request("this command takes one platform").with_hint("run it once for each")),
        }
    }

    pub fn store(&self) -> Result<Store> {
        let variables = &self.variables;
        let xdg = variables.value("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let default = || Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("cudapin"));
        let root = variables.value(CACHE_VARIABLE).map(|folder| expand_home(&folder)).or_else(default);
        let root = root.ok_or_else(|| {
            Error::request("there is no home folder to keep the cache in").with_hint("run again with `--cache-dir DIR`")
        })?;
        let read_only = variables.value(READ_ONLY_CACHES_VARIABLE).unwrap_or_default();
        let read_only =
            read_only.split(':').map(str::trim).filter(|folder| !folder.is_empty()).map(expand_home).collect();
        let root = std::path::absolute(root)?;
        let sources = Sources::new(&self.sources, variables.is_on(OFFLINE_VARIABLE)?, variables, &root)?;
        Ok(Store { root, read_only, sources })
    }

    pub fn lock_path(&self) -> PathBuf {
        self.variables.value(LOCK_VARIABLE).unwrap_or(DEFAULT_LOCK.into()).into()
    }

    pub fn is_locked(&self) -> Result<bool> {
        self.variables.is_on(LOCKED_VARIABLE)
    }

    /// The pins of the catalog and, if there is one, of the lock.
    pub fn pin_index(&self) -> Result<PinIndex> {
        let (path, locked) = (self.lock_path(), self.is_locked()?);
        if path.exists() {
            return PinIndex::new(lock::read(&path)?, locked);
        }
        if locked || self.variables.value(LOCK_VARIABLE).is_some() {
            let request = &self.requests()?[0];
            let versions = if request.is_empty() { " with your versions, such as `--cuda 13.0.2`," } else { "" };
            return Err(Error::lock(format!("there is no lock at {}", path.display()))
                .with_hint(format!("run `{}`{versions} to write it", request.lock_command())));
        }
        Ok(PinIndex::default())
    }

    /// `NAME=value` for each `--repo_env` option that gives Bazel the same selection.
    ///
    /// Bazel passes its own environment to repository rules, so `CUDAPIN_` variables are repeated only if a flag set them.
    pub fn variables_for_bazel(&self) -> Result<Vec<String>> {
        let request = self.request()?;
        let mut assignments = Vec::new();
        for flag in flags::all() {
            let variable = flag.variable.as_str();
            let value = match variable {
                // Bazel runs repository rules in another folder.
                LOCK_VARIABLE if self.variables.value(variable).is_some() => {
                    Some(std::path::absolute(self.lock_path())?.display().to_string())
                }
                // Bazel reads an older name by itself. Passed on under the newer one, it would beat a config.
                _ if self.is_inherited_under_older_name(flag) => None,
                _ => request.value_of(variable).or_else(|| Some(self.variables.flags.get(variable)?.value.clone())),
            };
            assignments.extend(value.map(|value| format!("{variable}={value}")));
        }
        Ok(assignments)
    }

    fn is_inherited_under_older_name(&self, flag: &Flag) -> bool {
        self.variables.setting(&flag.variable).is_some_and(|setting| Some(setting.origin) == flag.older_variable)
    }

    pub fn link_mode(&self) -> Result<Option<LinkMode>> {
        let setting = self.variables.setting(LINK_MODE_VARIABLE);
        setting.map(|setting| choice(&setting.value).map_err(|error| error.context(setting.origin))).transpose()
    }
}

/// No shell expands the `~` in a `.bazelrc` or in a CI system's variables, so it is expanded here.
fn expand_home(folder: &str) -> PathBuf {
    folder.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| folder.into())
}

/// A value of `--source` that is safe to print. `index+https://…` parses as a URL too.
fn source_without_secrets(source: &str) -> String {
    if !source.contains("://") {
        return source.to_owned();
    }
    // A password with an unencoded `/` is not recognised as one, and leaves its `@` behind.
    let url = source.parse().ok().map(|url| without_secrets(&url).to_string());
    url.filter(|url| !url.contains('@')).unwrap_or_else(|| "URL".into())
}
