//! The options that several commands share.

use std::path::PathBuf;

use super::versions::VersionFlags;
use crate::catalog::{Part, Platform};
use crate::error::{Error, Result};
use crate::lock;
use crate::request::{self, Override, Packaging, Request, Variables, bazelrc, choice};
use crate::resolve::PinIndex;
use crate::source::Sources;
use crate::store::Store;
use crate::tree::LinkMode;

pub const LOCK_VARIABLE: &str = "CUDAPIN_LOCK";
pub const LOCKED_VARIABLE: &str = "CUDAPIN_LOCKED";
pub const CACHE_VARIABLE: &str = "CUDAPIN_CACHE_DIR";
pub const READ_ONLY_CACHES_VARIABLE: &str = "CUDAPIN_READ_ONLY_CACHES";
pub const OFFLINE_VARIABLE: &str = "CUDAPIN_OFFLINE";
const DEFAULT_LOCK: &str = "cudapin.lock";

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
    pub platform: Vec<Platform>,
    /// Only these, what they need to run, and the headers that they include
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub component: Vec<String>,
    /// Of headers, tools, libs, static and stubs [default: headers,tools,libs]
    #[arg(long, value_delimiter = ',', value_parser = choice::<Part>, value_name = "A,B")]
    pub parts: Vec<Part>,
    /// Take wheels or NVIDIA's archives [env: CUDAPIN_FROM]
    #[arg(long, ignore_case = true)]
    from: Option<Packaging>,
    /// Your own archive: COMPONENT=URL#sha256=HEX, then perhaps &strip_prefix=DIR and &include_root=DIR
    #[arg(long = "override", value_name = "SPEC")]
    pub overrides: Vec<String>,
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
    pub access: Access,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sources and cache")]
pub struct Access {
    /// A folder, a URL, index+URL, mirror+URL, nvidia or pip; repeatable, tried in order [env: CUDAPIN_SOURCES]
    #[arg(long = "source", value_name = "S")]
    pub sources: Vec<String>,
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
    pub fn variables(&self) -> Result<Variables> {
        let mut variables = self.access.variables()?;
        if let Some(file) = &self.bazelrc {
            variables.bazelrc = bazelrc::repo_env(file, &self.config)?;
        }
        for (product, version) in &self.versions.0 {
            variables.set_flag(&format!("--{}", product.key()), &product.version_variable(), Some(version));
        }
        variables.set_flag("--cuda-umd", request::UMD_VARIABLE, self.cuda_umd.as_ref());
        variables.set_flag(
            "--compute-capabilities",
            request::CAPABILITIES_VARIABLE,
            self.compute_capabilities.as_ref(),
        );
        for variable in [request::PLATFORM_VARIABLE, request::NVSHMEM_PLATFORM_VARIABLE] {
            variables.set_flag("--platform", variable, self.platform.first().map(|platform| platform.variable_value()));
        }
        variables.set_flag("--from", request::FROM_VARIABLE, self.from);
        variables.set_flag("--lock", LOCK_VARIABLE, self.lock.as_ref().map(|lock| lock.display()));
        variables.set_flag("--locked", LOCKED_VARIABLE, self.locked.then_some(1));
        Ok(variables)
    }

    /// One request for each platform.
    pub fn requests(&self, variables: &Variables) -> Result<Vec<Request>> {
        let request = Request {
            components: self
                .component
                .iter()
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .collect(),
            parts: (!self.parts.is_empty()).then(|| self.parts.iter().copied().collect()),
            overrides: self.overrides.iter().map(|text| Override::parse(text)).collect::<Result<_>>()?,
            ..Request::read(variables)?
        };
        let on = |platform: &Platform| Request { platform: *platform, nvshmem_platform: None, ..request.clone() };
        Ok(if self.platform.is_empty() { vec![request.clone()] } else { self.platform.iter().map(on).collect() })
    }

    pub fn request(&self, variables: &Variables) -> Result<Request> {
        match <[Request; 1]>::try_from(self.requests(variables)?) {
            Ok([request]) => Ok(request),
            Err(_) => Err(Error::request("this command takes one platform").with_hint("run it once for each")),
        }
    }
}

impl Access {
    pub fn variables(&self) -> Result<Variables> {
        let mut variables = Variables::from_environment();
        let absolute = |path: &PathBuf| Ok::<_, Error>(std::path::absolute(path)?.display().to_string());
        let read_only = self.read_only_cache.iter().map(absolute).collect::<Result<Vec<_>>>()?;
        variables.set_flag("--cache-dir", CACHE_VARIABLE, self.cache_dir.as_ref().map(absolute).transpose()?);
        variables.set_flag(
            "--read-only-cache",
            READ_ONLY_CACHES_VARIABLE,
            (!read_only.is_empty()).then(|| read_only.join(":")),
        );
        variables.set_flag("--offline", OFFLINE_VARIABLE, self.offline.then_some(1));
        Ok(variables)
    }

    pub fn store(&self, variables: &Variables) -> Result<Store> {
        let xdg = variables.value("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let default = || Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("cudapin"));
        let root = variables.value(CACHE_VARIABLE).map(|folder| with_home(&folder)).or_else(default);
        let root = root.ok_or_else(|| {
            Error::request("there is no home folder to keep the cache in").with_hint("run again with --cache-dir")
        })?;
        let read_only = variables.value(READ_ONLY_CACHES_VARIABLE).unwrap_or_default();
        let read_only =
            read_only.split(':').map(str::trim).filter(|folder| !folder.is_empty()).map(with_home).collect();
        let root = std::path::absolute(root)?;
        let sources = Sources::new(&self.sources, switch(variables, OFFLINE_VARIABLE)?, variables, &root)?;
        Ok(Store { root, read_only, sources })
    }
}

/// No shell expands the `~` in a `.bazelrc` or in a CI system's variables.
fn with_home(folder: &str) -> PathBuf {
    folder.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| folder.into())
}

pub fn switch(variables: &Variables, name: &str) -> Result<bool> {
    match variables.value(name).map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("0" | "false" | "no" | "off") => Ok(false),
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some(other) => Err(Error::request(format!("{name}: {other:?} is neither 1 nor 0"))),
    }
}

pub fn lock_path(variables: &Variables) -> PathBuf {
    variables.value(LOCK_VARIABLE).unwrap_or(DEFAULT_LOCK.into()).into()
}

pub fn pin_index(variables: &Variables) -> Result<PinIndex> {
    let (path, locked) = (lock_path(variables), switch(variables, LOCKED_VARIABLE)?);
    if path.exists() {
        return PinIndex::new(lock::read(&path)?, locked);
    }
    if locked || variables.value(LOCK_VARIABLE).is_some() {
        return Err(Error::lock(format!("there is no lock at {}", path.display()))
            .with_hint("run `cudapin lock` with the same versions to write it"));
    }
    Ok(PinIndex::default())
}

pub fn link_mode(flag: Option<LinkMode>, variables: &Variables) -> Result<Option<LinkMode>> {
    let from_variable = variables
        .get(&["CUDAPIN_LINK_MODE"])
        .map(|setting| choice(&setting.value).map_err(|error| error.context(setting.origin)));
    flag.map(Ok).or(from_variable).transpose()
}
