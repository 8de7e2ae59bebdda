//! Every command's work: settings and a reporter go in, and results come out.

mod bazel;
mod cached_tree;
mod fetch;
mod lock;
mod prewarm;
mod python;
mod python_command;
mod run;
mod settings;
mod summary;

use std::sync::OnceLock;

pub use bazel::{BazelPlan, Repository};
pub use fetch::FetchOptions;
pub use lock::{LockOptions, Locked};
pub use settings::{Arguments, Settings};
pub use summary::{Download, describe_supplies};

use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report::{self, Reporter};
use crate::fetch::store::Store;
use crate::plan::provider::PinIndex;
use crate::plan::resolve::{Follow, Inherit, Plan, Planner};
use crate::plan::selection::{Basis, Request};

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
        let mut planner = self.planner()?;
        let request = self.complete(&self.request()?, &planner)?;
        let plan = planner.plan(&request, store)?;
        plan.warn();
        Ok((request, plan))
    }

    /// Fills in what the origins leave open: first from the lock's set, and then from the command's defaults.
    fn complete(&self, request: &Request, planner: &Planner) -> Result<Request> {
        let mut request = planner.complete(request, Inherit::Everything)?;
        request.selection.parts = request.selection.parts.or(self.settings.default_parts.clone());
        Ok(request)
    }

    /// One request for each platform, and so at least one.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let matched = self.matched()?;
        // No lock pins installed files, so under `--locked` the environment gives only its versions.
        let environment = matched.environment.as_ref().filter(|_| !self.settings.is_locked());
        let requests = Request::each_of(&matched.selection, &self.settings.lock_settings()).into_iter();
        let lacks_environment = self.settings.selection.python.is_some() && matched.environment.is_none();
        let basis = if lacks_environment { Basis::Other } else { self.settings.basis };
        Ok(requests.map(|request| Request { environment: environment.cloned(), basis, ..request }).collect())
    }

    pub fn request(&self) -> Result<Request> {
        let mut requests = self.requests()?;
        // A project may name several platforms for its lock, and is built for this machine's.
        if requests.len() > 1 && self.settings.has_platforms_of_project() {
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
        let (path, is_locked) = (self.settings.lock_path(), self.settings.is_locked());
        if path.exists() {
            let lock = crate::plan::lock::read(&path)?;
            let follow = if is_locked { Follow::Strictly } else { Follow::WhereRecorded };
            return Ok(Planner { index: PinIndex::new(lock.pins)?, sets: lock.sets, follow });
        }
        if is_locked || self.settings.options.lock.is_some() {
            let request = &self.requests()?[0];
            let example = format!(" with your versions, such as {},", hint::setting("--cuda", "13.0.2"));
            let versions = if request.has_no_version() { &example } else { "" };
            return Err(Error::lock(format!("there is no lock at {}", path.display()))
                .with_hint(format!("run {}{versions} to write it", request.lock_command(&[]))));
        }
        Ok(Planner::default())
    }
}
