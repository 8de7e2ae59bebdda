//! Hints that need more than the resolver knows: what the active Python environment has.

use crate::base::error::Error;
use crate::base::hint;
use crate::catalog::Product;
use crate::machine::discover::{PythonEnvironment, python};
use crate::plan::lock::Build;
use crate::plan::planner::Planner;
use crate::plan::provider::{PinIndex, own};
use crate::plan::resolve::Resolver;
use crate::plan::selection::Selection;

/// For a version that is missing, or that could mean several.
pub(super) fn with_better_hint(error: Error, build: &Build, planner: &Planner) -> Error {
    let (request, usual) = (&build.request, error.hint().unwrap_or_default().to_owned());
    if planner.resolver(build).is_ok() {
        return error;
    }
    let Some(active) = active_selection(&planner.index) else { return error };
    if let Some((python, cuda)) =
        active.python.as_ref().zip(active.versions.get(&Product::CUDA)).filter(|_| request.has_no_version())
    {
        let python = hint::setting("--python", python.display());
        return error.with_hint(format!("run again with {python} to match that environment's CUDA {cuda}, or {usual}"));
    }
    let mut versions = active.versions;
    versions.retain(|product, full| {
        request.versions.get(product).is_some_and(|typed| typed != full && typed.may_mean(full))
    });
    let in_full = Selection { versions, ..Selection::default() };
    match Resolver::new(&request.with(in_full.clone().or(request.selection.clone())), &planner.index, &()) {
        Ok(_) => error.with_hint(format!(
            "the active Python environment has {}; {usual}",
            hint::Hint::Settings(in_full.settings())
        )),
        Err(_) => error,
    }
}

/// What `--python` would select in the active environment. This starts Python.
fn active_selection(index: &PinIndex) -> Option<Selection> {
    let environment = PythonEnvironment::open(&python::active(), None).ok()?;
    let interpreter = &environment.interpreter;
    let python = if interpreter.is_virtual { &interpreter.prefix } else { &interpreter.executable };
    let selection = Selection { python: Some(python.clone()), ..Selection::default() };
    selection.or_installed(&environment, &own::releases_for(&environment, index)).ok()
}
