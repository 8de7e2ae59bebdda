//! Matches the selection to a Python environment.

use std::path::PathBuf;
use std::sync::Arc;

use super::Operations;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::Product;
use crate::machine::discover::{PythonEnvironment, python};
use crate::plan::provider::{PinIndex, own};
use crate::plan::selection::Selection;

/// The selection of all origins, and the environment that was the last of them.
pub(super) struct Matched {
    pub selection: Selection,
    pub environment: Option<Arc<PythonEnvironment>>,
}

impl Operations {
    /// The answer is remembered, so that Python starts once.
    pub(super) fn matched(&self) -> Result<&Matched> {
        self.matched
            .get_or_init(|| self.match_environment(self.settings.selection.clone()))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(super) fn match_environment(&self, selection: Selection) -> Result<Matched> {
        let settings = &self.settings;
        // The versions come from a toolkit if there is one to choose, and under `--locked` from the lock's set.
        let has_toolkits =
            settings.toolkit.is_some() || settings.project.iter().any(|one| one.declared().next().is_some());
        let is_open = selection.has_no_version() && !settings.is_locked() && !has_toolkits;
        let fallback = settings.default_python.clone().filter(|_| is_open);
        let python = match &selection.python {
            Some(python) if python.as_os_str().is_empty() => {
                let active = settings.default_python.clone().unwrap_or_else(python::active);
                // The lock is what serves a machine that lacks the environment.
                let without = Matched { selection: Selection { python: None, ..selection.clone() }, environment: None };
                return self
                    .match_to(active, selection)
                    .or_else(|error| settings.is_locked().then_some(without).ok_or(error));
            }
            Some(python) => python.clone(),
            None if let Some(python) = fallback => return self.fall_back_to(python, selection),
            None => return Ok(Matched { selection, environment: None }),
        };
        self.match_to(python, selection)
    }

    fn match_to(&self, python: PathBuf, selection: Selection) -> Result<Matched> {
        let environment = PythonEnvironment::open(&python, selection.versions.get(&Product::CUDA))?;
        let releases = own::releases_for(&environment, &PinIndex::new(self.read_lock()?.pins)?);
        let selection = Selection { python: Some(python), ..selection }.or_installed(&environment, &releases)?;
        Ok(Matched { selection, environment: Some(environment.into()) })
    }

    fn fall_back_to(&self, python: PathBuf, selection: Selection) -> Result<Matched> {
        let explain = |error: Error| error.context("no version is set, so the active Python environment was asked");
        let matched = self.match_to(python, selection).map_err(explain)?;
        let versions = matched.selection.versions.iter().map(|(product, version)| format!("{product} {version}"));
        if let Some(environment) = &matched.environment {
            let prefix = environment.interpreter.prefix.display();
            report::note(format!("matching the active Python environment, {prefix}: {}", report::list(versions)));
        }
        Ok(matched)
    }
}
