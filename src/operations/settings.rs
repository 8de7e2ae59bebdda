//! What the user chose, and the request, pins and cache that follow from it.

use std::path::PathBuf;

use crate::catalog::{Part, Platform};
use crate::error::{Error, Result};
use crate::lock;
use crate::request::flags::{
    self, CACHE_VARIABLE, LINK_MODE_VARIABLE, LOCK_VARIABLE, LOCKED_VARIABLE, OFFLINE_VARIABLE,
    READ_ONLY_CACHES_VARIABLE,
};
use crate::request::{Override, Request, Variables, choice};
use crate::resolve::PinIndex;
use crate::source::Sources;
use crate::store::Store;
use crate::tree::LinkMode;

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
            return Err(Error::lock(format!("there is no lock at {}", path.display()))
                .with_hint("run `cudapin lock` with the same versions to write it"));
        }
        Ok(PinIndex::default())
    }

    /// `NAME=value` for each `--repo_env` option that gives Bazel the same selection.
    ///
    /// Bazel passes its own environment to repository rules, so `CUDAPIN_` variables are repeated only if a flag set them.
    pub fn variables_for_bazel(&self) -> Result<Vec<String>> {
        let request = self.request()?;
        let mut assignments = Vec::new();
        for variable in flags::all().iter().map(|flag| flag.variable.as_str()) {
            let value = match variable {
                // Bazel runs repository rules in another folder.
                LOCK_VARIABLE if self.variables.value(variable).is_some() => {
                    Some(std::path::absolute(self.lock_path())?.display().to_string())
                }
                _ => request.value_of(variable).or_else(|| Some(self.variables.flags.get(variable)?.value.clone())),
            };
            assignments.extend(value.map(|value| format!("{variable}={value}")));
        }
        Ok(assignments)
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
