//! The options that several commands share.

use std::path::PathBuf;

use super::terminal::TERMINAL;
use super::versions::VersionFlags;
use crate::catalog::{Part, Platform};
use crate::error::Result;
use crate::operations::{Operations, Settings};
use crate::request::{Packaging, Variables, bazelrc, choice};

#[derive(clap::Args)]
#[command(next_help_heading = "Selection (a flag beats a variable, which beats --bazelrc)")]
pub struct Selection {
    #[command(flatten)]
    versions: VersionFlags,
    /// The CUDA release whose user-mode driver is taken [env: HERMETIC_CUDA_UMD_VERSION]
    #[arg(long, value_name = "V")]
    cuda_umd: Option<String>,
    /// The GPUs to compile for [env: HERMETIC_CUDA_COMPUTE_CAPABILITIES]
    #[arg(long, alias = "cuda_compute_capabilities", value_name = "A,B")]
    compute_capabilities: Option<String>,
    /// amd64, aarch64 or tegra-aarch64; lock and prewarm take several [env: CUDA_REDIST_TARGET_PLATFORM]
    #[arg(long, value_delimiter = ',', value_name = "P")]
    platform: Vec<Platform>,
    /// Only these, what they need to run, and the headers that they include; A:headers+stubs sets the parts of one
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    component: Vec<String>,
    /// Only the named components, without what they need or include
    #[arg(long, requires = "component")]
    no_deps: bool,
    /// Of headers, tools, libs, static and stubs [default: headers,tools,libs]
    #[arg(long, value_delimiter = ',', value_parser = choice::<Part>, value_name = "A,B")]
    parts: Vec<Part>,
    /// Take wheels or NVIDIA's archives [env: CUDAPIN_FROM]
    #[arg(long, ignore_case = true)]
    from: Option<Packaging>,
    /// Your own archive: COMPONENT=URL#sha256=HEX, then perhaps &strip_prefix=DIR and &include_root=DIR
    #[arg(long = "override", value_name = "SPEC")]
    overrides: Vec<String>,
    /// Read the variables from this file's --repo_env options
    #[arg(long, value_name = "FILE")]
    bazelrc: Option<PathBuf>,
    /// A config of that file; repeatable
    #[arg(long, requires = "bazelrc", value_name = "NAME")]
    config: Vec<String>,
    /// The lock [env: CUDAPIN_LOCK] [default: ./cudapin.lock, if it is there]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Fail unless the lock pins everything [env: CUDAPIN_LOCKED]
    #[arg(long)]
    locked: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sources and cache")]
pub struct Access {
    /// A folder, a URL, index+URL, mirror+URL, nvidia or pip; repeatable, tried in order [env: CUDAPIN_SOURCES]
    #[arg(long = "source", value_name = "S")]
    sources: Vec<String>,
    /// The cache [env: CUDAPIN_CACHE_DIR] [default: the XDG cache folder]
    #[arg(long, value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
    /// Another cache to read, but never write; repeatable [env: CUDAPIN_READ_ONLY_CACHES]
    #[arg(long, value_name = "DIR", global = true)]
    read_only_cache: Vec<PathBuf>,
    /// Use only the cache and folders [env: CUDAPIN_OFFLINE]
    #[arg(long)]
    offline: bool,
}

impl Selection {
    pub fn operations(&self) -> Result<Operations> {
        Ok(Operations::new(self.settings()?, &*TERMINAL))
    }

    pub fn settings(&self) -> Result<Settings> {
        let Settings { mut variables, sources, .. } = self.access.settings()?;
        if let Some(file) = &self.bazelrc {
            variables.bazelrc = bazelrc::repo_env(file, &self.config)?;
        }
        for (product, version) in &self.versions.0 {
            variables.set_flag(&format!("--{}", product.key()), Some(version));
        }
        variables.set_flag("--cuda-umd", self.cuda_umd.as_ref());
        variables.set_flag("--compute-capabilities", self.compute_capabilities.as_ref());
        variables.set_flag("--platform", self.platform.first().map(|platform| platform.variable_value()));
        variables.set_flag("--from", self.from);
        variables.set_flag("--lock", self.lock.as_ref().map(|lock| lock.display()));
        variables.set_flag("--locked", self.locked.then_some(1));
        variables.warn_where_environment_beats_bazelrc();
        Ok(Settings {
            variables,
            platforms: self.platform.clone(),
            components: self.component.clone(),
            no_deps: self.no_deps,
            parts: self.parts.clone(),
            overrides: self.overrides.clone(),
            sources,
        })
    }
}

impl Access {
    pub fn settings(&self) -> Result<Settings> {
        let mut variables = Variables::from_environment();
        let absolute = |path: &PathBuf| Ok(std::path::absolute(path)?.display().to_string());
        let read_only = self.read_only_cache.iter().map(absolute).collect::<Result<Vec<_>>>()?;
        variables.set_flag("--cache-dir", self.cache_dir.as_ref().map(absolute).transpose()?);
        variables.set_flag("--read-only-cache", (!read_only.is_empty()).then(|| read_only.join(":")));
        variables.set_flag("--offline", self.offline.then_some(1));
        Ok(Settings { variables, sources: self.sources.clone(), ..Settings::default() })
    }
}
