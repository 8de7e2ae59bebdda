//! Every command's work: settings and a reporter go in, and results come out.

mod bazel;
mod build_folder;
mod cached_tree;
mod fetch;
mod hints;
mod implied_folders;
mod lock;
mod lock_sets;
mod prewarm;
mod python;
mod python_build;
mod python_command;
mod run;
mod settings;
mod summary;

use std::sync::{Arc, OnceLock};

pub use bazel::{BazelPlan, Repository};
pub use fetch::FetchOptions;
pub use lock::{LockOptions, Locked};
pub use settings::{Arguments, Settings};
pub use summary::{Download, describe_supplies};

use crate::base::error::{Error, Result};
use crate::base::report::{self, Reporter};
use crate::base::{hint, parallel};
use crate::fetch::store::Store;
use crate::machine::host_compiler::HostCompilers;
use crate::plan::lock::{Build, Takes};
use crate::plan::planner::Planner;
use crate::plan::provider::PinIndex;
use crate::plan::resolve::Plan;
use crate::plan::selection::flags::Key;
use crate::plan::selection::{Declared, Request};

pub struct Operations {
    pub settings: Settings,
    matched: OnceLock<Result<python::Matched>>,
}

impl Operations {
    /// `reporter` receives the progress and warnings of the whole process, since they come from many threads.
    pub fn new(settings: Settings, reporter: &'static dyn Reporter) -> Self {
        report::install(reporter);
        Self { settings, matched: OnceLock::new() }
    }

    /// Decides what a fetch would take, and downloads no archive.
    pub fn resolve(&self) -> Result<(Request, Plan)> {
        self.resolve_with(&self.settings.store()?)
    }

    fn resolve_with(&self, store: &Store) -> Result<(Request, Plan)> {
        self.plan(self.request()?, self.planner()?, store)
    }

    /// Decides what `run` would take. That is the same, but for a pinned gcc if the machine's compiler will not do.
    pub fn resolve_for_run(&self, store: &Store) -> Result<(Request, Plan)> {
        // Each of the two takes a good part of a warm run.
        let (inputs, compilers) =
            parallel::both(|| Ok::<_, Error>((self.request()?, self.planner()?)), HostCompilers::probe);
        let (request, planner) = inputs?;
        self.plan(Request { compilers: Some(compilers.into()), ..request }, planner, store)
    }

    fn plan(&self, request: Request, mut planner: Planner, store: &Store) -> Result<(Request, Plan)> {
        let build = self.with_default_parts(self.look_up(&request, &planner)?);
        let plan = planner.plan(&build, store).map_err(|error| hints::with_better_hint(error, &build, &planner))?;
        plan.warn();
        Ok((build.request, plan))
    }

    /// A project that has toolkits, but no default one, leaves the choice to the user and never to the lock.
    fn look_up(&self, request: &Request, planner: &Planner) -> Result<Build> {
        let toolkits: Vec<_> = self.settings.toolkits().map(|(name, _)| hint::setting("--toolkit", name)).collect();
        if request.has_no_version() && request.toolkit.is_none() && !toolkits.is_empty() {
            return Err(Error::request("the project file has no default toolkit")
                .with_hint(format!("run again with {}", report::join(toolkits, " or "))));
        }
        planner.look_up(request, Takes::Everything)
    }

    fn with_default_parts(&self, mut build: Build) -> Build {
        build.request.has_real_runtime = self.settings.default_parts.is_some();
        let parts = &mut build.request.selection.parts;
        *parts = parts.take().or(self.settings.default_parts.clone());
        build
    }

    /// One request for each platform, and so at least one.
    pub fn requests(&self) -> Result<Vec<Request>> {
        if let Some(origin) = self.settings.cuda_switched_off_by() {
            return Err(Error::request(format!("{origin} switches CUDA off, so there is no toolkit"))
                .with_hint(format!("unset it, or give a version with {}", hint::name("--cuda"))));
        }
        Ok(self.requests_for(self.matched()?, self.settings.toolkit.clone(), self.settings.declared.clone()))
    }

    fn requests_for(
        &self,
        matched: &python::Matched,
        toolkit: Option<String>,
        declared: Option<Arc<Declared>>,
    ) -> Vec<Request> {
        // No lock pins installed files, so under `--locked` the environment gives only its versions.
        let environment = matched.environment.as_ref().filter(|_| !self.settings.is_locked());
        let complete = |request| Request {
            environment: environment.cloned(),
            toolkit: toolkit.clone(),
            declared: declared.clone(),
            ..request
        };
        Request::each_of(&matched.selection, &self.settings.lock_settings()).into_iter().map(complete).collect()
    }

    pub fn request(&self) -> Result<Request> {
        let mut requests = self.requests()?;
        // A project may name several platforms for its lock, and is built for this machine's.
        if requests.len() > 1 && self.settings.is_from_project(&Key::Platform) {
            requests.retain(|request| request.platform == request.host);
        }
        match <[Request; 1]>::try_from(requests) {
            Ok([request]) => Ok(request),
            Err(_) => Err(Error::request("this command takes one platform")
                .with_hint(format!("run it once for each, with {}", hint::name("--platform")))),
        }
    }

    /// The pins of the catalog and, if there is one, the lock.
    pub fn planner(&self) -> Result<Planner> {
        let (path, is_locked) = (self.settings.lock_path()?, self.settings.is_locked());
        if path.exists() {
            let lock = crate::plan::lock::read(&path)?;
            return Ok(Planner { index: PinIndex::new(lock.pins)?, sets: lock.sets, is_locked });
        }
        if is_locked || self.settings.options.lock.is_some() {
            let request = &self.requests()?[0];
            let example = format!(" with your versions, such as {},", hint::setting("--cuda", "13.0.2"));
            let versions = if request.has_no_version() && request.toolkit.is_none() { &example } else { "" };
            return Err(Error::lock(format!("there is no lock at {}", path.display()))
                .with_hint(format!("{}{versions} to write it", request.way_to_lock(&[]))));
        }
        Ok(Planner::default())
    }
}
