//! The options that several commands share.

use std::path::{Path, PathBuf};

use super::terminal::TERMINAL;
use super::versions::VersionFlags;
use crate::base::error::Result;
use crate::catalog::{Part, Platform};
use crate::commands::operations::{Arguments, Operations, Settings};
use crate::plan::provider;
use crate::plan::selection::flags::Key;
use crate::plan::selection::{Given, GivenBy, Layer, Override, Selection, choice};

#[derive(clap::Args)]
#[command(next_help_heading = "Selection (flags beat --bazelrc, which beats variables, which beat the project file)")]
pub struct SelectionFlags {
    #[command(flatten)]
    versions: VersionFlags,
    /// A toolkit of the project file or the lock [env: CUDAPIN_TOOLKIT]
    #[arg(long, value_name = "NAME")]
    pub toolkit: Option<String>,
    /// The GPUs to compile for; repeatable [env: HERMETIC_CUDA_COMPUTE_CAPABILITIES]
    #[arg(long, visible_alias = "cuda_compute_capabilities", value_name = "A,B")]
    compute_capabilities: Vec<String>,
    /// amd64, aarch64 or tegra-aarch64; lock and prewarm take several [env: CUDA_REDIST_TARGET_PLATFORM]
    #[arg(long, value_delimiter = ',', value_name = "P")]
    platform: Vec<Platform>,
    /// Only these, what they need to run, and the headers that they include; A==VERSION:headers+stubs sets the version and parts of one
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    component: Vec<String>,
    /// These components as well as those that would be taken anyway; written as for --component
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    with: Vec<String>,
    /// Only the named components, without what they need or include
    #[arg(long)]
    no_deps: bool,
    /// Of headers, tools, libs, static and stubs [default: headers,tools,libs]
    #[arg(long, value_delimiter = ',', value_parser = choice::<Part>, value_name = "A,B")]
    parts: Vec<Part>,
    /// The parts to take if nothing names any
    #[arg(long, hide = true, value_delimiter = ',', value_parser = choice::<Part>)]
    default_parts: Vec<Part>,
    /// The Python environment to match if nothing gives a version
    #[arg(long, hide = true)]
    default_python: Option<PathBuf>,
    /// Providers in order, of wheels, redist and conda; or auto [env: CUDAPIN_FROM]
    #[arg(long, value_parser = providers, value_name = "A,B")]
    from: Option<String>,
    /// Your own archive: COMPONENT=URL#sha256=HEX, then perhaps &strip_prefix=DIR and &include_root=DIR
    #[arg(long = "override", value_name = "SPEC")]
    overrides: Vec<String>,
    /// Take the versions and libraries that are installed for this interpreter, or in this folder
    #[arg(long, value_name = "ENV")]
    python: Option<PathBuf>,
    /// Read the variables from this file's --repo_env options
    #[arg(long, value_name = "FILE")]
    bazelrc: Option<PathBuf>,
    /// A config of that file; repeatable
    #[arg(long, requires = "bazelrc", value_name = "NAME")]
    config: Vec<String>,
    /// The lock [env: CUDAPIN_LOCK] [default: cudapin.lock beside the project file, or else here]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Fail unless the lock pins everything [env: CUDAPIN_LOCKED]
    #[arg(long, overrides_with = "no_locked")]
    locked: bool,
    /// Undo --locked from any origin
    #[arg(long, overrides_with = "locked")]
    no_locked: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sources and cache")]
pub struct Access {
    /// A folder, a URL, index+URL, mirror+URL, conda+URL, configured, nvidia, pip or conda; repeatable, tried in order [env: CUDAPIN_SOURCES]
    #[arg(long = "source", value_name = "S")]
    sources: Vec<String>,
    /// The cache [env: CUDAPIN_CACHE_DIR] [default: the XDG cache folder]
    #[arg(long, value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
    /// Another cache to read, but never write; repeatable [env: CUDAPIN_READ_ONLY_CACHES]
    #[arg(long, value_name = "DIR", global = true)]
    read_only_cache: Vec<PathBuf>,
    /// Use only the cache and folders [env: CUDAPIN_OFFLINE]
    #[arg(long, overrides_with = "no_offline")]
    offline: bool,
    /// Undo --offline from any origin
    #[arg(long, overrides_with = "offline")]
    no_offline: bool,
    /// Ignore cudapin.toml and [tool.cudapin] in pyproject.toml [env: CUDAPIN_NO_PROJECT]
    #[arg(long, global = true)]
    no_project: bool,
}

impl SelectionFlags {
    pub fn operations(&self) -> Result<Operations> {
        Ok(Operations::new(self.settings()?, &*TERMINAL))
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::read(self.arguments()?)?;
        settings.default_parts = (!self.default_parts.is_empty()).then(|| self.default_parts.iter().copied().collect());
        settings.default_python = self.default_python.clone();
        Ok(settings)
    }

    pub fn arguments(&self) -> Result<Arguments> {
        let bazelrc = self.bazelrc.clone().map(|file| (file, self.config.clone()));
        Ok(Arguments { flags: self.layer()?, bazelrc, ..self.access.arguments() })
    }

    /// Whether a flag chooses among the components or their files.
    pub fn chooses_files(&self) -> bool {
        !(self.component.is_empty() && self.with.is_empty() && self.parts.is_empty() && self.overrides.is_empty())
    }

    fn layer(&self) -> Result<Layer> {
        let mut layer = self.access.layer();
        let others = [
            (Key::Capabilities, Given::flag("--compute-capabilities", self.compute_capabilities.join(","))),
            (Key::Toolkit, Given::flag("--toolkit", self.toolkit.as_deref().unwrap_or_default())),
            (Key::From, Given::flag("--from", self.from.as_deref().unwrap_or_default())),
        ];
        for (key, given) in self.versions.0.iter().chain(&others) {
            given.trimmed().map_or(Ok(()), |given| layer.set(key, given))?;
        }
        layer.set_platforms(&self.platform, &GivenBy::Flag("--platform".into()));
        layer.options.lock = self.lock.clone();
        layer.options.locked = (self.locked || self.no_locked).then_some(self.locked);
        layer.given.extend(self.lock.iter().map(|lock| (Key::Lock, Given::flag("--lock", lock))));
        layer.given.extend(
            layer.options.locked.map(|is_on| (Key::Locked, Given::flag("--locked", u8::from(is_on).to_string()))),
        );
        let selection = &mut layer.selection;
        self.component
            .iter()
            .filter(|typed| !typed.trim().is_empty())
            .try_for_each(|typed| selection.add_component(typed))?;
        self.with.iter().filter(|typed| !typed.trim().is_empty()).try_for_each(|typed| selection.add_with(typed))?;
        for text in &self.overrides {
            selection.add_override(Override::parse(text, Path::new(""))?);
        }
        selection.no_deps = self.no_deps;
        selection.parts = (!self.parts.is_empty()).then(|| self.parts.iter().copied().collect());
        selection.python = self.python.clone();
        Ok(layer)
    }
}

impl Access {
    pub fn settings(&self) -> Result<Settings> {
        Settings::read(self.arguments())
    }

    pub fn arguments(&self) -> Arguments {
        Arguments { flags: self.layer(), no_project: self.no_project, ..Arguments::default() }
    }

    fn layer(&self) -> Layer {
        let mut layer = Layer::default();
        let options = &mut layer.options;
        options.sources = (!self.sources.is_empty()).then(|| self.sources.clone());
        options.cache_dir = self.cache_dir.clone();
        options.read_only_caches = (!self.read_only_cache.is_empty()).then(|| self.read_only_cache.clone());
        options.offline = (self.offline || self.no_offline).then_some(self.offline);
        let given = [
            options.sources.as_ref().map(|_| (Key::Sources, Given::flag("--source", ""))),
            options.cache_dir.as_ref().map(|folder| (Key::CacheDir, Given::flag("--cache-dir", folder))),
            options.read_only_caches.as_ref().map(|_| (Key::ReadOnlyCaches, Given::flag("--read-only-cache", ""))),
            options.offline.map(|is_on| (Key::Offline, Given::flag("--offline", u8::from(is_on).to_string()))),
        ];
        layer.given.extend(given.into_iter().flatten());
        layer
    }
}

/// Checked here, so that a wrong name is wrong usage.
fn providers(text: &str) -> Result<String, String> {
    let names: Vec<_> = text.split(',').map(|name| name.trim().to_ascii_lowercase()).collect();
    provider::of(&Selection { from: Some(names), ..Selection::default() })
        .map(|_| text.to_owned())
        .map_err(|error| error.in_full())
}
