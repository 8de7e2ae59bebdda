//! Matches the selection to a Python environment.

use std::path::PathBuf;
use std::sync::Arc;

use super::Operations;
use crate::base::error::{Error, Result};
use crate::base::{hint, report};
use crate::catalog::{Platform, Product};
use crate::machine::discover::{PythonEnvironment, python};
use crate::plan::provider::{PinIndex, own};
use crate::plan::resolve::Plan;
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
        let has_toolkits = settings.toolkit.is_some() || settings.toolkits().next().is_some();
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

    /// The environment that a command of `run` works in. A lock gives its versions without one, but a result for
    /// another CUDA major would not load in the environment that is in use.
    pub(super) fn environment_for_run(&self, plan: &Plan) -> Result<Option<Arc<PythonEnvironment>>> {
        let (matched, stated) = (&self.matched()?.environment, &self.settings.selection);
        let Some(cuda) = plan.versions.get(&Product::CUDA).filter(|_| matched.is_none() && self.settings.is_locked())
        else {
            return Ok(matched.clone());
        };
        let python = if stated.python.is_some() { Some(python::active()) } else { python::environment_in_use() };
        let Some(environment) = python.and_then(|python| PythonEnvironment::open(&python, None).ok()) else {
            return Ok(None);
        };
        let is_meant = stated.python.is_some() || stated.has_no_version();
        let Some(other) = environment.cuda_series().filter(|series| series.major() != cuda.major()) else {
            return Ok(is_meant.then(|| environment.into()));
        };
        let cause =
            format!("the lock is for CUDA {cuda}, but {} has CUDA {other}", environment.interpreter.prefix.display());
        if !is_meant {
            report::warn(format!("{cause}, so the result may not load there"));
            return Ok(None);
        }
        Err(Error::request(cause).with_hint(format!(
            "use an environment for CUDA {}, or lock this one's versions with {}",
            cuda.major(),
            hint::command("lock --python ENV")
        )))
    }

    fn match_to(&self, python: PathBuf, selection: Selection) -> Result<Matched> {
        let mut environment = PythonEnvironment::open(&python, selection.versions.get(&Product::CUDA))?;
        let index = PinIndex::new(self.read_lock()?.pins)?;
        keep_known_conda_packages(&mut environment, &index);
        let releases = own::releases_for(&environment, &index);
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

/// conda's packages bring no headers, so those must be pinned. conda also adds a number to some versions, as in NCCL 2.27.7.1.
fn keep_known_conda_packages(environment: &mut PythonEnvironment, index: &PinIndex) {
    let build = environment.cuda_series().map(|series| (series.major(), Platform::host()));
    environment.libraries.retain(|_, package| {
        if package.is_wheel() || package.product == Product::CUDA {
            return true;
        }
        let known =
            index.versions(package.product, build).into_iter().rfind(|known| known.agrees_with(&package.version));
        match &known {
            Some(known) => package.version = known.clone(),
            None => report::warn(format!(
                "leaving out conda's {} {}, since no headers are pinned for it; {} pins a later version",
                package.project,
                package.version,
                hint::command("lock")
            )),
        }
        known.is_some()
    });
}
