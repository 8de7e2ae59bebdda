//! What one origin gives: the flags, a `.bazelrc`, the variables or the project file.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::flags::{self, Flag, Key};
use super::options::Options;
use super::{Selection, capabilities};
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::base::variables::{Given, GivenBy, is_on, read};
use crate::catalog::{Platform, Product};

/// The CUDA version that switches CUDA off, whatever a weaker origin says.
pub const NO_CUDA: &str = "none";

#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub selection: Selection,
    pub options: Options,
    /// Each setting as it was typed, and where.
    pub given: BTreeMap<Key, Given>,
}

impl Layer {
    /// Fills in from a weaker origin what this one leaves open.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            selection: self.selection.or(weaker.selection),
            options: self.options.or(weaker.options),
            given: weaker.given.into_iter().chain(self.given).collect(),
        }
    }

    /// Takes from `variables` each setting that is still open, under the name that `variable` gives for it.
    /// A value that a stronger origin hides is not parsed, so a flag gets past a wrong variable.
    pub fn fill(
        &mut self,
        variables: &BTreeMap<String, Given>,
        variable: impl Fn(&Flag) -> Option<&String>,
    ) -> Result<()> {
        for flag in flags::all().iter().filter(|flag| flag.key != Key::Other) {
            let given = variable(flag).and_then(|name| read(variables, name));
            if let Some(given) =
                given.filter(|_| !self.given.contains_key(&flag.key) && self.selection.value_of(&flag.key).is_none())
            {
                self.set(&flag.key, given)?;
            }
        }
        Ok(())
    }

    /// Parses a value as a person typed it.
    pub fn set(&mut self, key: &Key, given: Given) -> Result<()> {
        self.parse(key, &given).map_err(|error| error.context(&given.origin))?;
        self.given.insert(key.clone(), given);
        Ok(())
    }

    /// Sets the platform of every product, also of those that a weaker origin gives one of their own.
    pub fn set_platforms(&mut self, platforms: &[Platform], origin: &GivenBy) {
        let value = report::join(platforms.iter().map(|platform| platform.variable_value()), ",");
        let own = Product::all().filter(|product| product.platform_variable.is_some()).map(Key::ProductPlatform);
        for key in own.chain([Key::Platform]).filter(|_| !platforms.is_empty()) {
            self.given.insert(key, Given::new(&value, origin.clone()));
        }
        self.selection.platforms.extend(platforms);
    }

    fn parse(&mut self, key: &Key, given: &Given) -> Result<()> {
        let (selection, options, text) = (&mut self.selection, &mut self.options, given.value.as_str());
        let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
        match key {
            Key::Version(Product::CUDA) if text.eq_ignore_ascii_case(NO_CUDA) => {}
            Key::Version(product) => selection.versions.extend([(*product, text.parse()?)]),
            Key::Local(product) => selection.locals.extend([(*product, std::path::absolute(given.as_os_str())?)]),
            Key::Release(component) => selection.component_releases.extend([(component.clone(), text.parse()?)]),
            Key::Gcc => selection.gcc = Some(text.parse()?),
            Key::Clang => selection.clang = Some(text.parse()?),
            Key::Glibc => selection.glibc = Some(text.parse()?),
            Key::Platform => selection.platforms = [text.parse()?].into(),
            Key::ProductPlatform(product) => selection.product_platforms.extend([(*product, text.parse()?)]),
            Key::Capabilities => selection.compute_capabilities = capabilities::parse(text)?,
            Key::From => selection.from = items().next().map(|_| items().map(str::to_ascii_lowercase).collect()),
            Key::Toolkit => options.toolkit = Some(text.to_lowercase()),
            Key::Lock => options.lock = Some(expand_home(given.as_os_str())),
            Key::Locked => options.locked = Some(is_on(text)?),
            Key::Sources => options.sources = Some(items().map(str::to_owned).collect()),
            Key::CacheDir => options.cache_dir = Some(expand_home(given.as_os_str())),
            Key::ReadOnlyCaches => {
                let trimmed =
                    |folder: PathBuf| folder.to_str().map_or_else(|| folder.clone(), |text| text.trim().into());
                let folders = std::env::split_paths(given.as_os_str()).map(trimmed);
                let named = folders.filter(|folder| !folder.as_os_str().is_empty());
                options.read_only_caches = Some(named.map(expand_home).collect());
            }
            Key::Offline => options.offline = Some(is_on(text)?),
            Key::LinkMode => options.link_mode = Some(choice(text)?),
            Key::Other => {}
        }
        Ok(())
    }
}

/// No shell expands the `~` in a file or in a CI system's variables, so it is expanded here.
pub(super) fn expand_home(path: impl AsRef<OsStr>) -> PathBuf {
    let path = Path::new(&path);
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| path.into())
}

/// Parses one of an enum's names, in any letter case.
pub fn choice<T: clap::ValueEnum>(text: &str) -> Result<T> {
    T::from_str(text.trim(), true).map_err(|_| {
        let names =
            T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().to_owned());
        Error::request(format!("{text:?} is not one of {}", report::list(names)))
    })
}
