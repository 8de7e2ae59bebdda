//! The library's entry point: settings and a reporter go in, and `fetch`, `lock` and `prewarm` do the work.

mod fetch;
mod lock;
pub mod packages;
mod prewarm;
mod settings;

pub use fetch::{FetchOptions, describe_supplies};
pub use lock::{LockOptions, Locked};
pub use settings::Settings;

use crate::catalog::Product;
use crate::error::{Error, Result};
use crate::report::{self, Reporter};
use crate::request::Request;
use crate::resolve::{Plan, VersionSet};
use crate::store::Store;

pub struct Operations {
    pub settings: Settings,
}

impl Operations {
    /// `reporter` receives the progress and warnings of the whole process, since they come from many threads.
    pub fn new(settings: Settings, reporter: &'static dyn Reporter) -> Self {
        report::install(reporter);
        Self { settings }
    }

    /// Decides what a fetch would take, and downloads no archive.
    pub fn resolve(&self) -> Result<(Request, Plan)> {
        self.resolve_with(&self.settings.store()?)
    }

    fn resolve_with(&self, store: &Store) -> Result<(Request, Plan)> {
        let (mut request, mut index) = (self.settings.request()?, self.settings.pin_index()?);
        if request.is_empty() && index.locked {
            request = match &merged_by_versions(&index.lock.sets)[..] {
                [] => request,
                [only] => with_versions_of(only, request),
                several => return Err(several_sets(several, &request)),
            };
        }
        let plan = index.plan(&request, store)?;
        plan.warn();
        Ok((request, plan))
    }
}

/// Locking the same versions again with other components adds a set, but gives a build nothing to choose between.
fn merged_by_versions(sets: &[VersionSet]) -> Vec<VersionSet> {
    let mut merged: Vec<VersionSet> = Vec::new();
    for set in sets {
        let same_versions = |other: &&mut VersionSet| {
            (&other.cuda, &other.others, &other.cuda_umd) == (&set.cuda, &set.others, &set.cuda_umd)
                && other.nvshmem_platform == set.nvshmem_platform
        };
        match merged.iter_mut().find(same_versions) {
            // A set that names no component covers all of them.
            Some(other) if other.components.is_empty() || set.components.is_empty() => other.components.clear(),
            Some(other) => other.components.extend(set.components.iter().cloned()),
            None => merged.push(set.clone()),
        }
    }
    merged
}

/// The request with the versions of a set of the lock, and with the set's components unless it names its own.
fn with_versions_of(set: &VersionSet, request: Request) -> Request {
    let locked = set.request(request.platform);
    let components = if request.components.is_empty() { locked.components } else { request.components };
    Request {
        versions: locked.versions,
        umd: locked.umd,
        nvshmem_platform: locked.nvshmem_platform,
        components,
        ..request
    }
}

fn several_sets(sets: &[VersionSet], request: &Request) -> Error {
    let flags = |set: &VersionSet| {
        let versions =
            Product::all().filter_map(|product| Some(format!("--{} {}", product.key(), set.version(product)?)));
        let umd = set.cuda_umd.as_ref().map(|umd| format!("--cuda-umd {umd}"));
        let components = (request.components.is_empty() && !set.components.is_empty())
            .then(|| format!("--component {}", report::join(&set.components, ",")));
        format!("`{}`", report::join(versions.chain(umd).chain(components), " "))
    };
    Error::request(format!("no version is set, and the lock holds {} version sets", sets.len()))
        .with_hint(format!("run again with {}", report::join(sets.iter().map(flags), " or ")))
}
