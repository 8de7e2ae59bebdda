//! The library's entry point: settings and a reporter go in, and `fetch`, `lock` and `prewarm` do the work.

mod fetch;
mod lock;
mod prewarm;
mod settings;

pub use fetch::{FetchOptions, describe_supply};
pub use lock::LockOptions;
pub use settings::Settings;

use crate::error::Result;
use crate::report::{self, Reporter};
use crate::request::Request;
use crate::resolve::Plan;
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
        let request = self.settings.request()?;
        let plan = self.settings.pin_index()?.plan(&request, store)?;
        plan.warn();
        Ok((request, plan))
    }
}
