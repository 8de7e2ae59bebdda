//! The library's entry point: settings and a reporter go in, and `fetch`, `lock` and `prewarm` do the work.

mod fetch;
mod lock;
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
            request = match &index.lock.sets[..] {
                [] => request,
                [only] => with_versions_of(only, request),
                several => return Err(several_sets(several)),
            };
        }
        let plan = index.plan(&request, store)?;
        plan.warn();
        Ok((request, plan))
    }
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

fn several_sets(sets: &[VersionSet]) -> Error {
    let flags = |set: &VersionSet| {
        let versions =
            Product::all().filter_map(|product| Some(format!("--{} {}", product.key(), set.version(product)?)));
        format!("`{}`", report::join(versions, " "))
    };
    Error::request(format!("no version is set, and the lock holds {} version sets", sets.len()))
        .with_hint(format!("run again with {}", report::join(sets.iter().map(flags), " or ")))
}
