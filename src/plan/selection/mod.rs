//! What the user asks for, as one typed value. Each origin yields one, and they are merged.

mod add_up;
pub mod bazelrc;
pub mod capabilities;
pub mod flags;
mod layer;
mod options;
mod overrides;
mod precedence;
mod project;
mod python;
mod request;
mod toolchain_version;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use crate::base::variables::{Given, GivenBy, Variables};
pub use layer::{Layer, NO_CUDA, choice};
pub use options::{LinkMode, Options};
pub use overrides::Override;
pub use project::{DEFAULT_TOOLKIT, Project};
pub use python::Releases;
pub use request::{Declared, Request};
pub use toolchain_version::ToolchainVersion;

use crate::base::error::{Error, Result};
use crate::base::hint::Setting;
use crate::base::report;
use crate::catalog::{Component, Parts, Platform, Product, Version};

/// The value of `--from`, `--gcc` or `--clang` that leaves the choice to cudapin.
pub const AUTO: &str = "auto";

/// Every field is optional. Components have the names of the table, whichever alias was typed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// As they were typed, so perhaps short, such as `9.8`. In a lock, any unknown key fails as an unknown product.
    #[serde(flatten)]
    pub versions: BTreeMap<Product, Version>,
    /// Components that come from another release of their product, as the user-mode driver may.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub component_releases: BTreeMap<String, Version>,
    /// Components with a version of their own, in place of the one that their release has.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub component_versions: BTreeMap<String, Version>,
    pub gcc: Option<ToolchainVersion>,
    pub clang: Option<ToolchainVersion>,
    pub glibc: Option<Version>,
    /// If there are none, that of this machine.
    pub platforms: BTreeSet<Platform>,
    /// Products that are for another platform than the rest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub product_platforms: BTreeMap<Product, Platform>,
    /// If there are none, every product that has a version is taken.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub components: BTreeSet<String>,
    /// Components that are taken as well.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub with: BTreeSet<String>,
    /// Replaces `parts` for the components that it names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub component_parts: BTreeMap<String, Parts>,
    /// Takes only the named components, without what they need or include.
    #[serde(skip_serializing_if = "Not::not")]
    pub no_deps: bool,
    pub parts: Option<Parts>,
    /// The names of providers, in order.
    pub from: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compute_capabilities: Vec<String>,
    /// At most one for each component, in the order of their names.
    #[serde(rename = "override", skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// Installations that are used in place of a download. They belong to one machine, so no lock holds them.
    #[serde(skip)]
    pub locals: BTreeMap<Product, PathBuf>,
    /// The Python environment whose versions and libraries are used. No lock holds it either.
    /// An empty path stands for the active one.
    #[serde(skip)]
    pub python: Option<PathBuf>,
}

impl Selection {
    /// Fills in from a weaker origin what this one leaves open.
    pub fn or(mut self, weaker: Self) -> Self {
        fn fill<K: Ord, V>(strong: &mut BTreeMap<K, V>, weak: BTreeMap<K, V>) {
            *strong = weak.into_iter().chain(std::mem::take(strong)).collect();
        }
        fill(&mut self.versions, weaker.versions);
        fill(&mut self.component_releases, weaker.component_releases);
        fill(&mut self.component_versions, weaker.component_versions);
        fill(&mut self.product_platforms, weaker.product_platforms);
        fill(&mut self.locals, weaker.locals);
        if self.platforms.is_empty() {
            self.platforms = weaker.platforms;
        }
        if self.components.is_empty() {
            self.components = weaker.components;
            self.with.extend(weaker.with);
            fill(&mut self.component_parts, weaker.component_parts);
            self.no_deps |= weaker.no_deps;
        }
        if self.compute_capabilities.is_empty() {
            self.compute_capabilities = weaker.compute_capabilities;
        }
        for replacement in std::mem::replace(&mut self.overrides, weaker.overrides) {
            self.add_override(replacement);
        }
        Self {
            gcc: self.gcc.or(weaker.gcc),
            clang: self.clang.or(weaker.clang),
            glibc: self.glibc.or(weaker.glibc),
            parts: self.parts.or(weaker.parts),
            from: self.from.or(weaker.from),
            python: self.python.or(weaker.python),
            ..self
        }
    }

    pub fn has(&self, product: Product) -> bool {
        self.versions.contains_key(&product) || self.locals.contains_key(&product)
    }

    pub fn has_no_version(&self) -> bool {
        self.versions.is_empty() && self.locals.is_empty()
    }

    /// The components that `--component` or `--with` names.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        self.components.union(&self.with)
    }

    pub fn names(&self, component: &str) -> bool {
        self.components.contains(component) || self.with.contains(component)
    }

    /// Only the versions. They identify a set that was locked by flags.
    pub fn only_versions(&self) -> Self {
        Self {
            versions: self.versions.clone(),
            component_releases: self.component_releases.clone(),
            component_versions: self.component_versions.clone(),
            ..Self::default()
        }
    }

    /// Only what chooses among the files of given versions: the compilers, the providers and the overrides.
    pub fn only_choices(&self) -> Self {
        let Self { gcc, clang, glibc, from, overrides, .. } = self.shareable();
        Self { gcc, clang, glibc, from, overrides, ..Self::default() }
    }

    /// Only what says how much is taken: the components and the parts.
    pub fn only_extent(&self) -> Self {
        let Self { components, with, component_parts, no_deps, parts, .. } = self.clone();
        Self { components, with, component_parts, no_deps, parts, ..Self::default() }
    }

    /// The providers that the user listed, unless the choice is cudapin's.
    pub fn listed_providers(&self) -> Option<&[String]> {
        self.from.as_deref().filter(|names| *names != [AUTO])
    }

    pub fn override_of(&self, component: &str) -> Option<&Override> {
        self.overrides.iter().find(|replacement| replacement.component == component)
    }

    /// A later override of a component replaces an earlier one.
    pub fn add_override(&mut self, replacement: Override) {
        self.overrides.retain(|other| other.component != replacement.component);
        self.overrides.push(replacement);
        self.overrides.sort();
    }

    pub fn add_component(&mut self, typed: &str) -> Result<()> {
        let name = self.read_component(typed)?;
        self.components.insert(name);
        Ok(())
    }

    pub fn add_with(&mut self, typed: &str) -> Result<()> {
        let name = self.read_component(typed)?;
        self.with.insert(name);
        Ok(())
    }

    /// Takes the version and the parts from text such as `cublas==13.4.3.11:headers+stubs`, and returns the name.
    fn read_component(&mut self, typed: &str) -> Result<String> {
        let (rest, parts) = typed.split_once(':').map_or((typed, None), |(rest, parts)| (rest, Some(parts)));
        let (name, version) = rest.split_once("==").map_or((rest, None), |(name, version)| (name, Some(version)));
        let example = || {
            format!(
                "write, for example, {}",
                crate::base::hint::setting("--component", "cublas==13.1.0.3:headers+stubs")
            )
        };
        if typed.contains('/') {
            return Err(Error::request(format!("{typed:?} is not the name of a component")).with_hint(example()));
        }
        if name.contains(['=', '<', '>', '~']) {
            return Err(Error::request(format!("{typed:?}: a component's version follows ==")).with_hint(example()));
        }
        let name = Component::name_of(name);
        if let Some(parts) = parts {
            let parts = parts.split('+').map(choice).collect::<Result<Parts>>();
            let parts = parts.map_err(|error| error.context(format!("the parts of {name}")).with_hint(example()))?;
            self.component_parts.entry(name.clone()).or_default().extend(parts);
        }
        if let Some(version) = version {
            let version: Version = version.parse().map_err(|error: Error| error.context(&name))?;
            let other = match Product::all().find(|product| *product != Product::CUDA && product.main_component == name)
            {
                Some(product) => self.versions.insert(product, version.clone()),
                None => self.component_versions.insert(name.clone(), version.clone()),
            };
            if let Some(other) = other.filter(|other| !other.agrees_with(&version)) {
                return Err(Error::request(format!("{name} is given two versions, {other} and {version}"))
                    .with_hint("keep one"));
            }
        }
        Ok(name)
    }

    /// As a lock may hold it: with no credentials, no path of this machine, and no value that only spells a default.
    pub fn shareable(&self) -> Self {
        Self {
            overrides: self.overrides.iter().map(Override::shareable).collect(),
            from: self.listed_providers().map(<[String]>::to_vec),
            locals: BTreeMap::new(),
            python: None,
            ..self.clone()
        }
    }

    /// The flags that give this selection, for a hint. The platforms are left to the caller.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        for flag in flags::all().iter().filter(|flag| flag.key != flags::Key::Platform) {
            let value = flag.name.as_ref().zip(self.value_of(&flag.key));
            settings.extend(value.map(|(name, value)| Setting::new(name, value)));
        }
        let component = |name: &String| {
            let version = self.component_versions.get(name).map(|version| format!("=={version}"));
            let parts = self.component_parts.get(name).map(|parts| format!(":{}", report::join(parts, "+")));
            format!("{name}{}{}", version.unwrap_or_default(), parts.unwrap_or_default())
        };
        // A component that has a version of its own need not be named, but only these flags can give that version.
        let only_versioned = self.component_versions.keys().filter(|name| !self.names(name));
        let with = self.with.iter().chain(only_versioned).cloned().collect();
        for (flag, names) in [("--component", &self.components), ("--with", &with)] {
            settings.extend(
                (!names.is_empty()).then(|| Setting::new(flag, report::join(names.iter().map(component), ","))),
            );
        }
        settings.extend(self.no_deps.then(|| Setting::switch("--no-deps")));
        settings.extend(self.parts.iter().map(|parts| Setting::new("--parts", report::join(parts, ","))));
        settings.extend(self.overrides.iter().map(|replacement| Setting::new("--override", replacement.flag_value())));
        let python = self.python.iter().filter(|python| !python.as_os_str().is_empty());
        settings.extend(python.map(|python| Setting::new("--python", python.display())));
        settings
    }

    /// The value of a setting, in its normal spelling. `None` if it is not set or is no part of a selection.
    pub fn value_of(&self, key: &flags::Key) -> Option<String> {
        use flags::Key;
        let unless_empty = |text: String| (!text.is_empty()).then_some(text);
        match key {
            Key::Version(product) => self.versions.get(product).map(Version::to_string),
            Key::Local(product) => self.locals.get(product).map(|path| path.display().to_string()),
            Key::Release(component) => self.component_releases.get(component).map(Version::to_string),
            Key::Gcc => self.gcc.map(String::from),
            Key::Clang => self.clang.map(String::from),
            Key::Glibc => self.glibc.clone().map(String::from),
            Key::Platform => unless_empty(report::join(self.platforms.iter().map(|each| each.variable_value()), ",")),
            Key::ProductPlatform(product) => Some(self.product_platforms.get(product)?.variable_value().to_owned()),
            Key::Capabilities => unless_empty(self.compute_capabilities.join(",")),
            Key::From => Some(self.from.as_ref()?.join(",")),
            _ => None,
        }
    }
}
