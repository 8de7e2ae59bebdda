//! What the user chose, merged from all its origins, and the cache and the lock that follow from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::hint::{self, Setting};
use crate::base::ownership::Ownership;
use crate::base::report;
use crate::base::secrets::without_secrets;
use crate::base::variables::read;
use crate::catalog::{Parts, Product};
use crate::fetch::source::Sources;
use crate::fetch::store::Store;
use crate::plan::provider;
use crate::plan::selection::flags::{
    self, Flag, Key, LOCAL_CCCL_VARIABLE, NO_PROJECT_VARIABLE, SOURCES_VARIABLE, TRUST_VARIABLE,
};
use crate::plan::selection::{
    DEFAULT_TOOLKIT, Declared, Given, GivenBy, Layer, LinkMode, NO_CUDA, Options, Project, Selection, Variables,
    bazelrc,
};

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
    /// The toolkit that is meant. There is none if other versions than the project file's are given.
    pub toolkit: Option<String>,
    /// What the project file selects, if it selects anything.
    pub declared: Option<Arc<Declared>>,
    /// The parts to take if neither an origin nor the lock's set names any, in place of the usual ones.
    pub default_parts: Option<Parts>,
    /// The Python environment to match if no origin gives a version.
    pub default_python: Option<PathBuf>,
    project: Option<Project>,
    /// They are set, but the project file rules them out.
    ignored_variables: Vec<&'static String>,
    has_no_project_flag: bool,
}

impl Settings {
    /// Flags beat a `.bazelrc`, which beats the variables, which beat the project file.
    pub fn read(arguments: Arguments) -> Result<Self> {
        let mut variables = Variables::from_environment();
        let ignores_project = arguments.no_project || arguments.is_for_bazel || variables.is_on(NO_PROJECT_VARIABLE)?;
        let project = if ignores_project { None } else { find_project(&variables)? };
        let mut layer = arguments.flags;
        layer.fill(&variables.environment, |flag| Some(&flag.variable).filter(|_| flag.key == Key::Toolkit))?;
        let name = layer.options.toolkit.clone();
        let of_project = project.as_ref().map(|project| project.toolkit(name.as_deref()).cloned()).transpose()?;
        // The Bazel module passes on only the variables that hold for its toolkit.
        let is_default = arguments.is_for_bazel || name.as_deref().is_none_or(|name| name == DEFAULT_TOOLKIT);

        let own_bazelrc =
            project.as_ref().filter(|_| is_default).and_then(|one| Some((one.bazelrc.clone()?, one.configs.clone())));
        if let Some((file, configs)) = arguments.bazelrc.or(own_bazelrc) {
            variables.add_bazelrc(bazelrc::repo_env(&file, &configs)?, |key| layer.given.contains_key(key));
        }
        layer.fill(&variables.bazelrc, |flag| Some(&flag.variable))?;
        let named = layer.selection.clone();
        // As in Bazel, variables choose versions only for the default toolkit.
        let is_admitted = |flag: &Flag| match &of_project {
            _ if !is_default => {
                !flag.key.is_version()
                    || read(&variables.environment, &flag.variable).is_some_and(|given| is_none(&given))
            }
            Some(toolkit) => toolkit.selection.admits(&flag.key, &named),
            None => true,
        };
        let takes_older = |flag: &Flag| project.is_none() && is_admitted(flag);
        layer.fill(&variables.environment, |flag| Some(&flag.variable).filter(|_| is_admitted(flag)))?;
        layer.fill(&variables.bazelrc, |flag| flag.older_variable.as_ref())?;
        layer.fill(&variables.environment, |flag| flag.older_variable.as_ref().filter(|_| takes_older(flag)))?;
        let ignored_variables = note_ignored_variables(&variables, &layer, name.as_deref().filter(|_| !is_default));

        let stated = of_project.as_ref().map(|toolkit| toolkit.selection.clone()).unwrap_or_default();
        let Layer { selection, options, given } = layer.or(of_project.unwrap_or_default());
        let toolkit = match stated.has_no_version() && stated.python.is_none() {
            true => name.filter(|_| !project.as_ref().is_some_and(Project::selects)),
            false => {
                let is_as_stated = selection.only_versions() == stated.only_versions()
                    && selection.python.is_some() == stated.python.is_some();
                is_as_stated.then(|| name.unwrap_or(DEFAULT_TOOLKIT.into()))
            }
        };
        let declared = project
            .as_ref()
            .filter(|project| project.selects())
            .map(|project| Declared { file: project.file.clone(), selection: stated }.into());
        if let Some(from) = given.get(&Key::From) {
            provider::of(&selection).map_err(|error| error.context(&from.origin))?;
        }
        if variables.value(LOCAL_CCCL_VARIABLE).is_some() {
            report::warn("LOCAL_CCCL_PATH is not read; give cccl an override instead");
        }
        Ok(Self {
            selection,
            options,
            given,
            variables,
            toolkit,
            declared,
            default_parts: None,
            default_python: None,
            project,
            ignored_variables,
            has_no_project_flag: arguments.no_project,
        })
    }

    pub fn project_file(&self) -> Option<&Path> {
        Some(&self.project.as_ref()?.file)
    }

    /// Those that the project file declares, by name.
    pub(super) fn toolkits(&self) -> impl Iterator<Item = (&String, &Selection)> {
        self.project.iter().flat_map(Project::declared)
    }

    /// What sets the CUDA version to `none`, if something does.
    pub fn cuda_switched_off_by(&self) -> Option<&GivenBy> {
        self.given.get(&Key::Version(Product::CUDA)).filter(|given| is_none(given)).map(|given| &given.origin)
    }

    /// The settings of the selection, by their keywords.
    pub fn given_selection(&self) -> BTreeMap<&'static str, &Given> {
        let set = flags::all().iter().filter(|flag| self.selection.value_of(&flag.key).is_some());
        set.filter_map(|flag| Some((flag.keyword.as_str(), self.given.get(&flag.key)?))).collect()
    }

    /// Whether a setting was given otherwise than by its variable in the environment, which a child inherits.
    fn is_not_inherited(&self, key: &Key) -> bool {
        self.given.get(key).is_some_and(|given| !matches!(given.origin, GivenBy::Variable(_)))
    }

    pub(super) fn is_from_project(&self, key: &Key) -> bool {
        self.given.get(key).is_some_and(|given| matches!(given.origin, GivenBy::Project(_)))
    }

    /// The flags that a hinted `cudapin lock` must repeat. It may be run in another shell, or with no `--bazelrc`.
    pub(super) fn lock_settings(&self) -> Vec<Setting> {
        let is_given = |key: &Key| self.is_not_inherited(key) && !self.is_from_project(key);
        let mut settings = Vec::from_iter(self.has_no_project_flag.then(|| Setting::switch("--no-project")));
        settings.extend(
            self.options.toolkit.iter().filter(|_| is_given(&Key::Toolkit)).map(|name| Setting::new("--toolkit", name)),
        );
        let lock = self.options.lock.iter().filter(|_| !self.is_from_project(&Key::Lock));
        settings.extend(lock.map(|lock| Setting::new("--lock", lock.display())));
        let cache = self.options.cache_dir.iter().filter(|_| is_given(&Key::CacheDir));
        settings.extend(cache.map(|cache| Setting::new("--cache-dir", cache.display())));
        let sources = self.options.sources.iter().flatten().filter(|_| is_given(&Key::Sources));
        settings.extend(sources.map(|source| Setting::new("--source", source_without_secrets(source.trim()))));
        let stays_locked = |given: &Given| matches!(given.origin, GivenBy::Variable(_) | GivenBy::Project(_));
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
    pub fn lock_path(&self) -> Result<PathBuf> {
        if let Some(named) = &self.options.lock {
            return Ok(named.clone());
        }
        let path = self.project_file().map_or(DEFAULT_LOCK.into(), |file| file.with_file_name(DEFAULT_LOCK));
        let name_it = |lock: &Path| hint::setting("--lock", lock.display());
        if let Some(file) = self.project_file() {
            let working = std::env::current_dir()?;
            let between = working.ancestors().take_while(|folder| Some(*folder) != file.parent());
            if let Some(nearer) = between.map(|folder| folder.join(DEFAULT_LOCK)).find(|lock| lock.exists()) {
                let (nearer_name, file) = (nearer.display(), file.display());
                return Err(Error::lock(format!(
                    "{nearer_name} is nearer than the project file {file}, whose lock lies beside it"
                ))
                .with_hint(format!(
                    "run again with {} to take it alone, or with {}; or delete it",
                    hint::name("--no-project"),
                    name_it(&path)
                )));
            }
        } else if path.exists() && Ownership::of(&path)? == Ownership::Planted {
            return Err(Error::lock(format!("{DEFAULT_LOCK} in this folder belongs to another user"))
                .with_hint(format!("if you trust it, run again with {}", name_it(&path))));
        }
        Ok(path)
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
        // Bazel would read these from the environment, unless they are made empty.
        let mut assignments: Vec<_> = self.ignored_variables.iter().map(|name| format!("{name}=")).collect();
        for flag in flags::all() {
            let given = self.given.get(&flag.key);
            // Bazel runs repository rules in another folder, so paths are absolute.
            let value = match &flag.key {
                Key::Lock if given.is_some() || (self.project.is_some() && self.lock_path()?.exists()) => {
                    Some(absolute(&self.lock_path()?)?)
                }
                Key::Toolkit => self.toolkit.clone().filter(|_| self.lock_path().is_ok_and(|lock| lock.exists())),
                // Of a project's several platforms, Bazel's target platform chooses.
                Key::Platform if self.selection.platforms.len() > 1 => None,
                Key::ProductPlatform(_)
                    if self.selection.platforms.len() > 1 && self.selection.product_platforms.is_empty() =>
                {
                    None
                }
                Key::Version(Product::CUDA) if self.cuda_switched_off_by().is_some() => Some(NO_CUDA.into()),
                // Bazel reads an older name by itself. Passed on under the newer one, it would beat a config.
                _ if given.is_some_and(|given| {
                    flag.older_variable.clone().map(GivenBy::Variable).as_ref() == Some(&given.origin)
                }) =>
                {
                    None
                }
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

fn is_none(version: &Given) -> bool {
    version.value.eq_ignore_ascii_case(NO_CUDA)
}

fn find_project(variables: &Variables) -> Result<Option<Project>> {
    let Ok(working) = std::env::current_dir() else { return Ok(None) };
    let trusted =
        variables.get(&[TRUST_VARIABLE]).map(|given| std::env::split_paths(given.as_os_str()).collect::<Vec<_>>());
    let trusted: Vec<_> = trusted.into_iter().flatten().filter_map(|folder| folder.canonicalize().ok()).collect();
    let project = Project::find(&working, &trusted)?;
    if let Some(project) = &project {
        report::note(format!("using the project file {}", project.file.display()));
    }
    Ok(project)
}

/// Names the variables of the environment that are set and that `layer` has not taken, though nothing beats them.
fn note_ignored_variables(variables: &Variables, layer: &Layer, toolkit: Option<&str>) -> Vec<&'static String> {
    let open = flags::all()
        .iter()
        .filter(|flag| !layer.given.contains_key(&flag.key) && layer.selection.value_of(&flag.key).is_none());
    let names = open
        .filter(|flag| flag.key != Key::Other)
        .flat_map(|flag| [&flag.variable].into_iter().chain(&flag.older_variable));
    let ignored: Vec<_> = names.filter(|name| read(&variables.environment, name).is_some()).collect();
    if !ignored.is_empty() {
        let reason = match toolkit {
            Some(name) => format!("the toolkit {name} has only its own versions"),
            None => "a variable adds no product to a project file, and TF_ variables do not apply there".into(),
        };
        report::note(format!("ignoring {}: {reason}", report::list(&ignored)));
    }
    ignored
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
