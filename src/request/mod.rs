//! Flags, variables and a `.bazelrc` become one typed request.

pub mod bazelrc;
pub mod capabilities;
pub mod flags;
mod overrides;
mod variables;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use overrides::{Override, has_unencoded_password, without_secrets};
pub use variables::{Setting, Variables};

use self::flags::{
    CAPABILITIES_VARIABLE, FROM_VARIABLE, LOCAL_CCCL_VARIABLE, NVSHMEM_PLATFORM_VARIABLE, PLATFORM_VARIABLE,
    UMD_VARIABLE,
};
use crate::catalog::{Parts, Platform, Product, Version};
use crate::error::{Error, Result};
use crate::report;

/// Which of NVIDIA's two kinds of file to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Packaging {
    /// The wheel where it holds the part, else the archive
    #[default]
    Auto,
    /// Wheels only
    Wheels,
    /// NVIDIA's .tar.xz archives; NCCL is always a wheel
    Redist,
}

impl fmt::Display for Packaging {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The versions as they were typed, so perhaps short, such as `9.8`.
    pub versions: BTreeMap<Product, Version>,
    /// The CUDA release whose user-mode driver is taken.
    pub umd: Option<Version>,
    pub locals: BTreeMap<Product, PathBuf>,
    pub platform: Platform,
    pub nvshmem_platform: Option<Platform>,
    pub host: Platform,
    /// If there are none, every product that has a version is taken.
    pub components: Vec<String>,
    /// `None` for the default parts.
    pub parts: Option<Parts>,
    /// Replaces `parts` for the components that it names. Its keys are spelled as in `components`.
    pub component_parts: BTreeMap<String, Parts>,
    /// Takes only the named components, without what they need or include.
    pub no_deps: bool,
    pub packaging: Packaging,
    pub overrides: Vec<Override>,
    pub capabilities: Vec<String>,
    /// The values above, each with where it came from.
    #[serde(skip)]
    pub settings: BTreeMap<String, Setting>,
    /// What `cudapin lock` needs besides the versions, such as `--lock FILE`, to act on the same lock and sources.
    #[serde(skip)]
    pub lock_flags: Vec<String>,
}

impl Request {
    pub fn read(variables: &Variables) -> Result<Self> {
        let mut reader = Reader { variables, settings: BTreeMap::new() };
        let mut request = Self::empty();
        for product in Product::all() {
            let version = reader.read(product.key(), &product.version_variable(), str::parse)?;
            request.versions.extend(version.map(|version| (product, version)));
            let local = reader.read(&format!("local_{}", product.key()), &product.local_variable(), |path| {
                Ok(std::path::absolute(path)?)
            })?;
            request.locals.extend(local.map(|path| (product, path)));
        }
        request.umd = reader.read("cuda_umd", UMD_VARIABLE, str::parse)?;
        request.platform = reader.read("platform", PLATFORM_VARIABLE, str::parse)?.unwrap_or(request.host);
        request.nvshmem_platform = reader.read("nvshmem_platform", NVSHMEM_PLATFORM_VARIABLE, str::parse)?;
        request.packaging = reader.read("from", FROM_VARIABLE, choice)?.unwrap_or_default();
        request.capabilities =
            reader.read("compute_capabilities", CAPABILITIES_VARIABLE, capabilities::parse)?.unwrap_or_default();
        if variables.value(LOCAL_CCCL_VARIABLE).is_some() {
            report::warn("LOCAL_CCCL_PATH is not read; give cccl an override instead");
        }
        Ok(Self { settings: reader.settings, ..request })
    }

    /// A request with no versions, for this machine's platform.
    pub fn empty() -> Self {
        let host = Platform::host();
        Self {
            versions: BTreeMap::new(),
            umd: None,
            locals: BTreeMap::new(),
            platform: host,
            nvshmem_platform: None,
            host,
            components: Vec::new(),
            parts: None,
            component_parts: BTreeMap::new(),
            no_deps: false,
            packaging: Packaging::Auto,
            overrides: Vec::new(),
            capabilities: Vec::new(),
            settings: BTreeMap::new(),
            lock_flags: Vec::new(),
        }
    }

    pub fn has(&self, product: Product) -> bool {
        self.versions.contains_key(&product) || self.locals.contains_key(&product)
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty() && self.locals.is_empty()
    }

    pub fn platform_of(&self, product: Product) -> Platform {
        self.nvshmem_platform.filter(|_| product.has_own_platform).unwrap_or(self.platform)
    }

    /// Adds a component as `--component` spells it: `nccl`, or with parts of its own `nccl:headers+stubs`.
    pub fn add_component(&mut self, typed: &str) -> Result<()> {
        let (name, parts) = typed.split_once(':').map_or((typed, None), |(name, parts)| (name, Some(parts)));
        let name = name.trim().to_owned();
        if let Some(parts) = parts {
            let parts = parts.split('+').map(choice).collect::<Result<Parts>>().map_err(|error| {
                error
                    .context(format!("the parts of {name}"))
                    .with_hint("write, for example, `--component nccl:headers+stubs`")
            })?;
            self.component_parts.entry(name.clone()).or_default().extend(parts);
        }
        self.components.push(name);
        Ok(())
    }

    /// The value that a variable had, in its normal spelling. `None` if it was not set or is no part of a request.
    pub fn value_of(&self, variable: &str) -> Option<String> {
        let version = self.versions.iter().find(|(product, _)| product.version_variable() == variable);
        let local = self.locals.iter().find(|(product, _)| product.local_variable() == variable);
        match variable {
            UMD_VARIABLE => self.umd.as_ref().map(ToString::to_string),
            PLATFORM_VARIABLE => self.settings.get("platform").map(|_| self.platform.variable_value().to_owned()),
            NVSHMEM_PLATFORM_VARIABLE => self.nvshmem_platform.map(|platform| platform.variable_value().to_owned()),
            CAPABILITIES_VARIABLE => (!self.capabilities.is_empty()).then(|| self.capabilities.join(",")),
            FROM_VARIABLE => self.settings.get("from").map(|_| self.packaging.to_string()),
            _ => version.map(|(_, version)| version.to_string()).or(local.map(|(_, path)| path.display().to_string())),
        }
    }

    /// The command that makes a lock cover this request.
    pub fn lock_command(&self) -> String {
        let mut words = vec!["cudapin".to_owned(), "lock".to_owned()];
        for (product, version) in &self.versions {
            words.extend([format!("--{}", product.key()), version.to_string()]);
        }
        if let Some(umd) = &self.umd {
            words.extend(["--cuda-umd".into(), umd.to_string()]);
        }
        if self.platform != self.host && !self.lock_flags.iter().any(|flag| flag == "--platform") {
            words.extend(["--platform".into(), self.platform.variable_value().into()]);
        }
        if !self.components.is_empty() {
            words.extend(["--component".into(), self.components.join(",")]);
        }
        for replacement in &self.overrides {
            words.extend(["--override".into(), replacement.flag_value()]);
        }
        report::shell_command(words.iter().chain(&self.lock_flags))
    }
}

/// Parses one of an enum's names, in any letter case.
pub fn choice<T: clap::ValueEnum>(text: &str) -> Result<T> {
    T::from_str(text.trim(), true).map_err(|_| {
        let names =
            T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().to_owned());
        Error::request(format!("{text:?} is not one of {}", report::list(names)))
    })
}

struct Reader<'a> {
    variables: &'a Variables,
    settings: BTreeMap<String, Setting>,
}

impl Reader<'_> {
    fn read<T>(&mut self, key: &str, variable: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(setting) = self.variables.setting(variable) else { return Ok(None) };
        let value = parse(&setting.value).map_err(|error| error.context(&setting.origin))?;
        self.settings.insert(key.to_owned(), setting);
        Ok(Some(value))
    }
}
