//! What the user chose, merged from all its origins, and the cache and the lock that follow from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::hint::{self, Setting};
use crate::base::report;
use crate::base::secrets::without_secrets;
use crate::catalog::Parts;
use crate::fetch::source::Sources;
use crate::fetch::store::Store;
use crate::plan::provider;
use crate::plan::selection::flags::{
    self, Key, LOCAL_CCCL_VARIABLE, LOCKED_VARIABLE, NO_PROJECT_VARIABLE, SOURCES_VARIABLE,
};
use crate::plan::selection::{Basis, Given, Layer, LinkMode, Options, Project, Selection, Variables, bazelrc};

const DEFAULT_LOCK: &str = "cudapin.lock";

/// What a front end was given. The other origins are read from the machine.
#[derive(Default)]
pub struct Arguments {
    pub flags: Layer,
    /// A file, and its configs.
    pub bazelrc: Option<(PathBuf, Vec<String>)>,
    pub no_project: bool,
    /// Bazel is told its versions by the module alone, so no project file applies.
    pub is_for_bazel: bool,
}

#[derive(Clone)]
pub struct Settings {
    pub selection: Selection,
    pub options: Options,
    /// Each setting as it was typed, and where.
    pub given: BTreeMap<Key, Given>,
    pub variables: Variables,
    pub basis: Basis,
    /// The parts to take if neither an origin nor the lock's set names any, in place of the usual ones.
    pub default_parts: Option<Parts>,
    /// The Python environment to match if no origin gives a version.
    pub default_python: Option<PathBuf>,
    project_file: Option<PathBuf>,
    has_no_project_flag: bool,
}

impl Settings {
    /// Flags beat a `.bazelrc`, which beats the variables, which beat the project file.
    pub fn read(arguments: Arguments) -> Result<Self> {
        let mut variables = Variables::from_environment();
        let ignores_project = arguments.no_project || arguments.is_for_bazel || variables.is_on(NO_PROJECT_VARIABLE)?;
        let working = std::env::current_dir().ok().filter(|_| !ignores_project);
        let project = working.map(|folder| Project::find(&folder)).transpose()?.flatten();
        let of_project =
            || project.as_ref().and_then(|project| Some((project.bazelrc.clone()?, project.configs.clone())));
        if let Some((file, configs)) = arguments.bazelrc.or_else(of_project) {
            let read = bazelrc::repo_env(&file, &configs)?;
            variables.add_bazelrc(read, |key| arguments.flags.given.contains_key(key));
        }
        let mut layer = arguments.flags;
        layer.fill(&variables.bazelrc, |flag| Some(&flag.variable))?;
        let named = layer.selection.clone();
        let is_admitted = |key: &Key| project.as_ref().is_none_or(|project| project.admits(key, &named));
        layer.fill(&variables.environment, |flag| Some(&flag.variable).filter(|_| is_admitted(&flag.key)))?;
        layer.fill(&variables.bazelrc, |flag| flag.older_variable.as_ref())?;
        layer.fill(&variables.environment, |flag| flag.older_variable.as_ref().filter(|_| project.is_none()))?;
        let project_file = project.as_ref().map(|project| project.file.clone());
        let of_project = project.map(|project| project.layer).unwrap_or_default();
        let Layer { selection, options, given } = layer.or(of_project.clone());
        let basis = match of_project.selection {
            own if own.has_no_version() && own.python.is_none() => Basis::Other,
            own if own == selection => Basis::ProjectAlone,
            _ => Basis::Project,
        };
        if let Some(from) = given.get(&Key::From) {
            provider::listed(selection.listed_providers()).map_err(|error| error.context(&from.origin))?;
        }
        if variables.value(LOCAL_CCCL_VARIABLE).is_some() {
            report::warn("LOCAL_CCCL_PATH is not read; give cccl an override instead");
        }
        Ok(Self {
            selection,
            options,
            given,
            variables,
            basis,
            default_parts: None,
            default_python: None,
            project_file,
            has_no_project_flag: arguments.no_project,
        })
    }

    pub fn project_file(&self) -> Option<&Path> {
        self.project_file.as_deref()
    }

    pub(super) fn has_platforms_of_project(&self) -> bool {
        self.is_from_project(&Key::Platform)
    }

    /// The settings of the selection, by their keywords.
    pub fn given_selection(&self) -> BTreeMap<&'static str, &Given> {
        let set = flags::all().iter().filter(|flag| self.selection.value_of(&flag.key).is_some());
        set.filter_map(|flag| Some((flag.keyword.as_str(), self.given.get(&flag.key)?))).collect()
    }

    /// Whether a setting was given otherwise than by its variable in the environment, which a child inherits.
    fn is_not_inherited(&self, key: &Key) -> bool {
        let is_variable = |origin: &String| flags::variables().any(|name| name == origin);
        self.given.get(key).is_some_and(|given| !is_variable(&given.origin))
    }

    fn is_from_project(&self, key: &Key) -> bool {
        self.given.get(key).is_some_and(|given| Some(Path::new(&given.origin)) == self.project_file())
    }

    /// The flags that a hinted `cudapin lock` must repeat. It may be run in another shell, or with no `--bazelrc`.
    pub(super) fn lock_settings(&self) -> Vec<Setting> {
        let is_given = |key: &Key| self.is_not_inherited(key) && !self.is_from_project(key);
        let mut settings = Vec::from_iter(self.has_no_project_flag.then(|| Setting::switch("--no-project")));
        let lock = self.options.lock.iter().filter(|_| !self.is_from_project(&Key::Lock));
        settings.extend(lock.map(|lock| Setting::new("--lock", lock.display())));
        let cache = self.options.cache_dir.iter().filter(|_| is_given(&Key::CacheDir));
        settings.extend(cache.map(|cache| Setting::new("--cache-dir", cache.display())));
        let sources = self.options.sources.iter().flatten().filter(|_| is_given(&Key::Sources));
        settings.extend(sources.map(|source| Setting::new("--source", source_without_secrets(source.trim()))));
        let stays_locked = |given: &Given| given.origin == LOCKED_VARIABLE || self.is_from_project(&Key::Locked);
        let is_locked = self.is_locked() && self.given.get(&Key::Locked).is_some_and(stays_locked);
        settings.extend(is_locked.then(|| Setting::switch("--write")));
        settings
    }

    pub fn store(&self) -> Result<Store> {
        let xdg = self.variables.get(&["XDG_CACHE_HOME"]).map(|given| PathBuf::from(given.as_os_str()));
        let base = || xdg.filter(|folder| folder.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = self.options.cache_dir.clone().or_else(|| Some(base()?.join("cudapin"))).ok_or_else(|| {
            Error::request("there is no home folder to keep the cache in")
                .with_hint(format!("run again with {}", hint::setting("--cache-dir", "DIR")))
        })?;
        let root = std::path::absolute(root)?;
        let read_only =
            self.options.read_only_caches.iter().flatten().map(std::path::absolute).collect::<Result<_, _>>()?;
        let named = self.options.sources.as_deref().unwrap_or_default();
        let sources = Sources::new(named, self.options.offline.unwrap_or_default(), &self.variables, &root)?;
        Ok(Store { root, read_only, sources })
    }

    /// A project's lock lies beside its project file.
    pub fn lock_path(&self) -> PathBuf {
        let beside_project = || Some(self.project_file()?.with_file_name(DEFAULT_LOCK));
        self.options.lock.clone().or_else(beside_project).unwrap_or(DEFAULT_LOCK.into())
    }

    pub fn is_locked(&self) -> bool {
        self.options.locked.unwrap_or_default()
    }

    pub fn link_mode(&self) -> Option<LinkMode> {
        self.options.link_mode
    }

    /// `NAME=value` for each `--repo_env` option that gives Bazel the same selection.
    ///
    /// Bazel passes its own environment to repository rules, so `CUDAPIN_` variables are repeated only if they are not in it.
    pub fn variables_for_bazel(&self) -> Result<Vec<String>> {
        let absolute = |path: &PathBuf| Ok::<_, Error>(std::path::absolute(path)?.display().to_string());
        let mut assignments = Vec::new();
        for flag in flags::all() {
            let given = self.given.get(&flag.key);
            // Bazel runs repository rules in another folder, so paths are absolute.
            let value = match &flag.key {
                Key::Lock if given.is_some() || (self.project_file.is_some() && self.lock_path().exists()) => {
                    Some(absolute(&self.lock_path())?)
                }
                // Bazel reads an older name by itself. Passed on under the newer one, it would beat a config.
                _ if given.is_some_and(|given| Some(&given.origin) == flag.older_variable.as_ref()) => None,
                key if let Some(value) = self.selection.value_of(key) => Some(value),
                key if !self.is_not_inherited(key) => None,
                Key::Sources => None,
                Key::CacheDir => self.options.cache_dir.as_ref().map(absolute).transpose()?,
                Key::ReadOnlyCaches => {
                    let folders = self.options.read_only_caches.iter().flatten().map(absolute);
                    Some(folders.collect::<Result<Vec<_>>>()?.join(":"))
                }
                _ => given.map(|given| given.value.clone()),
            };
            assignments.extend(value.map(|value| format!("{}={value}", flag.variable)));
        }
        Ok(assignments)
    }

    /// The variable that gives a child process the sources, unless it inherits them.
    pub fn sources_for_child(&self) -> Result<Option<(&'static str, String)>> {
        let sources = self.options.sources.as_ref().filter(|_| self.is_not_inherited(&Key::Sources));
        sources.map(|sources| Ok((SOURCES_VARIABLE, Sources::variable_value(sources)?))).transpose()
    }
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
