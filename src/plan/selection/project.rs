//! The project file: `cudapin.toml`, or the table `[tool.cudapin]` of a `pyproject.toml`.

use std::path::{Path, PathBuf};

use toml::Value;

use super::flags::{self, Key};
use super::layer::expand_home;
use super::{Given, Layer, Override, Selection, choice};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::base::variables::is_on;
use crate::catalog::{Component, Platform, Product};

/// The keys that no variable stands for.
const OWN_KEYS: [&str; 7] = ["bazelrc", "components", "configs", "no_deps", "overrides", "parts", "python"];

pub struct Project {
    pub file: PathBuf,
    folder: PathBuf,
    pub layer: Layer,
    pub bazelrc: Option<PathBuf>,
    pub configs: Vec<String>,
}

impl Project {
    /// The nearest one, from `folder` up.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        for folder in folder.ancestors() {
            for (name, keys) in [("cudapin.toml", &[][..]), ("pyproject.toml", &["tool", "cudapin"])] {
                let path = folder.join(name);
                if let Some(project) = Self::read(&path, keys).map_err(|error| error.context(path.display()))? {
                    return Ok(Some(project));
                }
            }
        }
        Ok(None)
    }

    /// `keys` lead from the top of the file to the table.
    fn read(path: &Path, keys: &[&str]) -> Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        let way_out = || format!("correct the file, or ignore it with {}", hint::name("--no-project"));
        let damaged = |cause: &dyn ToString| Error::request(cause.to_string().trim_end()).with_hint(way_out());
        let bytes = fs_err::read(path)?;
        // A project that does not use cudapin is none of its business, even if its file is damaged.
        if !keys.is_empty() && memchr::memmem::find(&bytes, b"cudapin").is_none() {
            return Ok(None);
        }
        let top = Value::Table(toml::from_slice(&bytes).map_err(|error: toml::de::Error| {
            // The parser's own text quotes the line, which may hold a password.
            let start = error.span().map_or(0, |span| span.start);
            let line = bytes.iter().take(start).filter(|byte| **byte == b'\n').count() + 1;
            damaged(&format_args!("line {line}: {}", error.message()))
        })?);
        let Some(table) = keys.iter().try_fold(&top, |table, key| table.get(key)) else { return Ok(None) };
        let folder = path.parent().unwrap_or(path).to_owned();
        let mut project =
            Self { file: path.to_owned(), folder, layer: Layer::default(), bazelrc: None, configs: Vec::new() };
        let table = table.as_table().ok_or_else(|| damaged(&"tool.cudapin is not a table"))?;
        let origin = path.display().to_string();
        // Components come last, so that a version among them is compared with the product's.
        let (last, first): (Vec<_>, Vec<_>) = table.iter().partition(|(key, _)| *key == "components");
        for (key, value) in first.into_iter().chain(last) {
            let keyword = key.to_ascii_lowercase().replace('-', "_");
            project.set(keyword.trim_end_matches('_'), value, &origin).map_err(|error| error.context(key))?;
        }
        Ok(Some(project))
    }

    fn set(&mut self, keyword: &str, value: &Value, origin: &str) -> Result<()> {
        if keyword == "tool" {
            return Err(
                Error::request("only a pyproject.toml has this table").with_hint("delete the line [tool.cudapin]")
            );
        }
        let texts = texts(value)?;
        let items = || texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty());
        let path = |text: &String| self.folder.join(expand_home(text));
        let only = || match &texts[..] {
            [text] => Ok(text),
            _ => Err(Error::request("this takes one value, not a list")),
        };
        let (layer, flag) = (&mut self.layer, flags::all().iter().find(|flag| flag.keyword == keyword));
        match (keyword, flag.filter(|flag| flag.name.is_some()).map(|flag| &flag.key)) {
            ("components" | "parts", _) if items().next().is_none() => {
                return Err(Error::request("the list is empty").with_hint("name at least one, or leave the key out"));
            }
            ("components", _) => items().try_for_each(|item| layer.selection.add_component(item))?,
            ("parts", _) => layer.selection.parts = Some(items().map(choice).collect::<Result<_>>()?),
            ("no_deps", _) => layer.selection.no_deps = is_on(only()?)?,
            ("overrides", _) => {
                for text in &texts {
                    layer.selection.add_override(Override::parse(text, &self.folder)?);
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
                layer.set_platforms(&items().map(str::parse).collect::<Result<Vec<Platform>>>()?, origin);
            }
            (_, Some(Key::Sources)) => {
                layer.options.sources = Some(texts.iter().map(|text| source_from(&self.folder, text)).collect());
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

    /// Whether a variable may set this. The file says which products the project uses, and a variable adds none.
    /// `named` is what the flags ask for besides.
    pub fn admits(&self, key: &Key, named: &Selection) -> bool {
        let selection = &self.layer.selection;
        let names_nothing = selection.versions.is_empty() && selection.components.is_empty();
        let uses = |product: Product| {
            let is_its_own = |name: &String| Component::find(name, None).is_some_and(|row| row.product == product);
            product == Product::CUDA
                || selection.has(product)
                || selection.components.iter().chain(&named.components).any(is_its_own)
        };
        match key {
            Key::Version(product) | Key::Local(product) => names_nothing || uses(*product),
            _ => true,
        }
    }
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
    let is_named = ["conda", "nvidia", "pip"].iter().any(|name| source.trim().eq_ignore_ascii_case(name));
    if is_named || source.contains("://") {
        return source.to_owned();
    }
    format!("{kind}{}", project.join(expand_home(place)).display())
}

fn unknown_key(keyword: &str) -> Error {
    let of_flags = flags::all().iter().filter(|flag| flag.name.is_some()).map(|flag| flag.keyword.as_str());
    let known: Vec<_> = of_flags.chain(OWN_KEYS).collect();
    let keyword = keyword.trim_end_matches("_version");
    let closest = known.iter().min_by_key(|other| strsim::damerau_levenshtein(keyword, other)).unwrap_or(&"");
    Error::request(format!("there is no such key; the closest is {closest}"))
        .with_hint(format!("the keys are {}", report::list(&known)))
}
