//! The project file: `cudapin.toml`, or the table `[tool.cudapin]` of a `pyproject.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::flags::{self, Key, TRUST_VARIABLE};
use super::layer::expand_home;
use super::{Given, GivenBy, Layer, Override, Selection, choice};
use crate::base::error::{Error, Result};
use crate::base::ownership::Ownership;
use crate::base::variables::is_on;
use crate::base::{hint, report};
use crate::catalog::{Component, Platform, Product};

/// The name of the toolkit that the file's top-level keys describe.
pub const DEFAULT_TOOLKIT: &str = "default";
/// The keys that no variable stands for.
const OWN_KEYS: [&str; 9] =
    ["bazelrc", "components", "configs", "no_deps", "overrides", "parts", "python", "toolkits", "with"];
/// The keys that hold for the whole project, so that no toolkit has its own.
const PROJECT_KEYS: [&str; 10] = [
    "bazelrc",
    "cache_dir",
    "configs",
    "link_mode",
    "lock",
    "locked",
    "offline",
    "read_only_caches",
    "sources",
    "toolkits",
];

#[derive(Clone)]
pub struct Project {
    pub file: PathBuf,
    /// What each toolkit gives, by name. `default` is always there, though it may be empty.
    pub toolkits: BTreeMap<String, Layer>,
    pub bazelrc: Option<PathBuf>,
    pub configs: Vec<String>,
}

impl Project {
    /// The nearest one, from `folder` up. Below the `trusted` folders, it may be another user's.
    pub fn find(folder: &Path, trusted: &[PathBuf]) -> Result<Option<Self>> {
        for folder in folder.ancestors() {
            for (name, keys) in [("cudapin.toml", &[][..]), ("pyproject.toml", &["tool", "cudapin"])] {
                let path = folder.join(name);
                let read = || read_table(&path, keys, trusted)?.map(|table| Self::parse(&path, table)).transpose();
                if let Some(project) = read().map_err(|error| error.context(path.display()))? {
                    return Ok(Some(project));
                }
            }
        }
        Ok(None)
    }

    /// The toolkits that have versions, by name.
    pub fn declared(&self) -> impl Iterator<Item = (&String, &Selection)> {
        let all = self.toolkits.iter().map(|(name, layer)| (name, &layer.selection));
        all.filter(|(_, selection)| !selection.has_no_version() || selection.python.is_some())
    }

    /// False if the file holds only such things as sources, and so leaves the whole selection to flags and the lock.
    pub fn selects(&self) -> bool {
        let top = &self.toolkits[DEFAULT_TOOLKIT].selection;
        self.declared().next().is_some()
            || self.bazelrc.is_some()
            || top.only_choices().or(top.only_extent()) != Selection::default()
    }

    /// With no name, the default one.
    pub fn toolkit(&self, name: Option<&str>) -> Result<&Layer> {
        let name = name.filter(|_| self.selects()).unwrap_or(DEFAULT_TOOLKIT);
        self.toolkits.get(name).ok_or_else(|| {
            Error::request(format!("{} has no toolkit {name}", self.file.display()))
                .with_hint(format!("its toolkits are {}", report::list(self.toolkits.keys())))
        })
    }

    fn parse(file: &Path, table: Table) -> Result<Self> {
        let mut project = Self { file: file.into(), toolkits: BTreeMap::new(), bazelrc: None, configs: Vec::new() };
        let mut top = by_keyword(table)?;
        let named = top.remove("toolkits").map(into_table).transpose().map_err(|error| error.context("toolkits"))?;
        let mut default = Layer::default();
        project.set_all(&mut default, &top)?;
        project.toolkits.insert(DEFAULT_TOOLKIT.into(), default);
        for (name, keys) in named.unwrap_or_default() {
            let layer = project.named_toolkit(&top, keys).map_err(|error| error.context(format!("toolkits.{name}")))?;
            if project.toolkits.insert(name.trim().to_lowercase(), layer).is_some() {
                return Err(Error::request(format!("there are two toolkits called {name}"))
                    .with_hint(format!("rename one; the top-level keys are the toolkit {DEFAULT_TOOLKIT}")));
            }
        }
        Ok(project)
    }

    /// It has only the versions that it names, and takes the other keys from `top`.
    fn named_toolkit(&mut self, top: &Table, keys: Value) -> Result<Layer> {
        let (own, mut inherited, mut layer) = (by_keyword(into_table(keys)?)?, top.clone(), Layer::default());
        if let Some(key) = own.keys().find(|key| PROJECT_KEYS.contains(&key.as_str())) {
            return Err(Error::request(format!("{key} holds for the whole project")).with_hint("move it to the top"));
        }
        // A Python environment is one more way to give versions.
        inherited.retain(|key, _| key != "python" && !own.contains_key(key));
        self.set_all(&mut layer, &inherited)?;
        layer.given.retain(|key, _| !key.is_version());
        let Selection { versions, component_releases, component_versions, .. } = &mut layer.selection;
        (*versions, *component_releases, *component_versions) = Default::default();
        self.set_all(&mut layer, &own)?;
        if layer.selection.has_no_version() && layer.selection.python.is_none() {
            return Err(Error::request("this toolkit has no version, and takes none from the top")
                .with_hint("add, for example, cuda = \"13.0.2\""));
        }
        Ok(layer)
    }

    fn set_all(&mut self, layer: &mut Layer, table: &Table) -> Result<()> {
        // Components come last, so that a version among them is compared with the product's.
        let (last, first): (Vec<_>, Vec<_>) =
            table.iter().partition(|(key, _)| ["components", "with"].contains(&&key[..]));
        let mut all = first.into_iter().chain(last);
        all.try_for_each(|(key, value)| self.set(layer, key, value).map_err(|error| error.context(key)))
    }

    fn set(&mut self, layer: &mut Layer, keyword: &str, value: &Value) -> Result<()> {
        if keyword == "tool" {
            return Err(
                Error::request("only a pyproject.toml has this table").with_hint("delete the line [tool.cudapin]")
            );
        }
        let texts = texts(value)?;
        let items = || texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty());
        let (folder, origin) =
            (self.file.parent().unwrap_or(&self.file), GivenBy::Project(self.file.display().to_string()));
        let path = |text: &String| folder.join(expand_home(text));
        let only = || match &texts[..] {
            [text] => Ok(text),
            _ => Err(Error::request("this takes one value, not a list")),
        };
        match (keyword, keyed_flags().find(|flag| flag.keyword == keyword).map(|flag| &flag.key)) {
            ("components" | "parts", _) if items().next().is_none() => {
                return Err(Error::request("the list is empty").with_hint("name at least one, or leave the key out"));
            }
            ("components", _) => items().try_for_each(|item| layer.selection.add_component(item))?,
            ("with", _) => items().try_for_each(|item| layer.selection.add_with(item))?,
            ("parts", _) => layer.selection.parts = Some(items().map(choice).collect::<Result<_>>()?),
            ("no_deps", _) => layer.selection.no_deps = is_on(only()?)?,
            ("overrides", _) => {
                for text in &texts {
                    layer.selection.add_override(Override::parse(text, folder)?);
                }
            }
            ("python", _) => {
                layer.selection.python = match value {
                    Value::Boolean(is_on) => is_on.then(PathBuf::new),
                    // A bare name that is nothing in the project is a command, such as `python3`.
                    _ if !only()?.contains('/') && !path(only()?).exists() => Some(only()?.into()),
                    _ => Some(path(only()?)),
                };
            }
            ("bazelrc", _) => self.bazelrc = Some(path(only()?)),
            ("configs", _) => self.configs = texts,
            (_, Some(Key::Platform)) => {
                layer.set_platforms(&items().map(str::parse).collect::<Result<Vec<Platform>>>()?, &origin);
            }
            (_, Some(Key::Sources)) => {
                layer.options.sources = Some(texts.iter().map(|text| source_from(folder, text)).collect());
                layer.given.insert(Key::Sources, Given::new("", origin));
            }
            (_, Some(Key::ReadOnlyCaches)) => {
                layer.options.read_only_caches = Some(texts.iter().map(path).collect());
                layer.given.insert(Key::ReadOnlyCaches, Given::new("", origin));
            }
            (_, Some(key @ (Key::Lock | Key::CacheDir))) => layer.set(key, Given::new(path(only()?), origin))?,
            (_, Some(key)) => {
                let text = if matches!(key, Key::Capabilities | Key::From) { &texts.join(",") } else { only()? };
                Given::new(text, origin).trimmed().map_or(Ok(()), |given| layer.set(key, given))?;
            }
            (_, None) => return Err(unknown_key(keyword)),
        }
        Ok(())
    }
}

impl Selection {
    /// Whether a variable may set this for a project. The file says which products are used, and a variable adds none.
    /// `named` is what the flags ask for besides.
    pub fn admits(&self, key: &Key, named: &Self) -> bool {
        let names_nothing = self.versions.is_empty() && self.components.is_empty();
        let uses = |product: Product| {
            let is_its_own = |name: &String| Component::find(name, None).is_some_and(|row| row.product == product);
            product == Product::CUDA || self.has(product) || self.named().chain(named.named()).any(is_its_own)
        };
        match key {
            Key::Version(product) | Key::Local(product) => names_nothing || uses(*product),
            _ => true,
        }
    }
}

/// The table that `keys` lead to from the top of the file, if the file has one and may be obeyed.
fn read_table(path: &Path, keys: &[&str], trusted: &[PathBuf]) -> Result<Option<Table>> {
    if !path.is_file() {
        return Ok(None);
    }
    let bytes = fs_err::read(path);
    // A project that does not use cudapin is none of its business, even if its file is damaged.
    if !keys.is_empty() && bytes.as_ref().is_ok_and(|bytes| memchr::memmem::find(bytes, b"cudapin").is_none()) {
        return Ok(None);
    }
    let ignore = hint::name("--no-project");
    let trust = || {
        let folder = report::shell_command([path.parent().unwrap_or(path).to_string_lossy()]);
        format!("if you trust it, set {TRUST_VARIABLE}={folder}")
    };
    match Ownership::of(path)? {
        _ if trusted.iter().any(|folder| path.starts_with(folder)) => {}
        Ownership::Own => {}
        Ownership::Planted => {
            report::warn(format!("ignoring {}, which belongs to another user; {}", path.display(), trust()));
            return Ok(None);
        }
        Ownership::Foreign => {
            return Err(Error::request("this project file belongs to another user")
                .with_hint(format!("{}; or ignore it with {ignore}", trust())));
        }
    }
    let bytes = bytes?;
    let top = Value::Table(toml::from_slice(&bytes).map_err(|error: toml::de::Error| {
        // The parser's own text quotes the line, which may hold a password.
        let start = error.span().map_or(0, |span| span.start);
        let line = bytes.iter().take(start).filter(|byte| **byte == b'\n').count() + 1;
        Error::request(format!("line {line}: {}", error.message().trim_end()))
            .with_hint(format!("correct the file, or ignore it with {ignore}"))
    })?);
    let table = keys.iter().try_fold(&top, |table, key| table.get(key));
    table.cloned().map(into_table).transpose().map_err(|error| error.context("tool.cudapin"))
}

fn into_table(value: Value) -> Result<Table> {
    match value {
        Value::Table(table) => Ok(table),
        other => Err(Error::request(format!("this is a {}, and not a table", other.type_str()))
            .with_hint("write a heading in square brackets, with its keys below it")),
    }
}

/// The table with each key in its normal spelling.
fn by_keyword(table: Table) -> Result<Table> {
    let mut normal = Table::new();
    for (key, value) in table {
        if normal.insert(key.to_ascii_lowercase().replace('-', "_").trim_end_matches('_').into(), value).is_some() {
            return Err(Error::request(format!("{key} is given twice, in different spellings")).with_hint("keep one"));
        }
    }
    Ok(normal)
}

/// The flags that are also keys of the file.
fn keyed_flags() -> impl Iterator<Item = &'static flags::Flag> {
    flags::all().iter().filter(|flag| flag.name.is_some() && flag.key != Key::Toolkit)
}

/// A value, or each item of a list, as text.
fn texts(value: &Value) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string()),
        // As a number, 12.10 would silently become 12.1.
        Value::Float(number) => {
            Err(Error::request(format!("this is the number {number}")).with_hint("write a version as text, in quotes"))
        }
        _ => Err(Error::request(format!("a {} does not fit here", value.type_str())).with_hint("write text in quotes")),
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect()
}

/// A source that is a folder starts at the project, wherever the command is run.
fn source_from(project: &Path, source: &str) -> String {
    let (kind, place) = ["index+", "mirror+", "conda+"]
        .into_iter()
        .find_map(|kind| Some((kind, source.strip_prefix(kind)?)))
        .unwrap_or(("", source));
    let is_named = ["conda", "configured", "nvidia", "pip"].iter().any(|name| source.trim().eq_ignore_ascii_case(name));
    if is_named || source.contains("://") {
        return source.to_owned();
    }
    format!("{kind}{}", project.join(expand_home(place)).display())
}

fn unknown_key(keyword: &str) -> Error {
    let known: Vec<_> = keyed_flags().map(|flag| flag.keyword.as_str()).chain(OWN_KEYS).collect();
    let keyword = keyword.trim_end_matches("_version");
    let closest = known.iter().min_by_key(|other| strsim::damerau_levenshtein(keyword, other)).unwrap_or(&"");
    Error::request(format!("there is no such key; the closest is {closest}"))
        .with_hint(format!("the keys are {}", report::list(&known)))
}
