//! The libraries that are installed as wheels in the Python environment that `--python` names.

use super::{Offer, Origin, PinIndex, Provider, Query};
use crate::base::error::Result;
use crate::catalog::quirk::relocator;
use crate::catalog::{Component, Product, Version};
use crate::fetch::archive::LICENSES;
use crate::machine::discover::{LocalFile, PythonEnvironment, python};
use crate::plan::selection::{Releases, Selection};

pub struct Installed;

impl Provider for Installed {
    fn name(&self) -> &'static str {
        "installed"
    }

    fn noun(&self) -> &'static str {
        "installed wheel"
    }

    fn offers(&self, query: &Query, _: &PinIndex) -> Result<Vec<Offer>> {
        let component = query.component;
        let is_wanted = |installed: &Version| query.version.as_ref().is_some_and(|wanted| wanted.may_mean(installed));
        let wheel = query.request.installed(&component.name).filter(|wheel| is_wanted(&wheel.version));
        let Some(wheel) = wheel.filter(|_| !component.wheel.lacks.contains(&query.part)) else { return Ok(Vec::new()) };
        let quirks: Vec<_> =
            component.wheel.quirks.iter().filter(|quirk| quirk.applies_to(&wheel.version)).cloned().collect();
        let (files, digests) = {
            let relocate = relocator(&quirks);
            let in_tree = |path: &str| match path.strip_prefix(LICENSES) {
                Some(name) => Some(format!("{LICENSES}{}/{name}", component.name)),
                None => relocate(path),
            };
            let recorded = wheel.files(component)?.into_iter().filter_map(|(path, file)| Some((in_tree(&path)?, file)));
            recorded.map(|(path, file)| ((path.clone(), LocalFile::File(file.path)), (path, file.sha256))).unzip()
        };
        let origin = Origin::Local { root: wheel.site().to_owned(), files, digests };
        Ok(vec![Offer { quirks, ..Offer::new(origin, wheel.how_to_repair()) }])
    }
}

/// The known releases that the environment's libraries may belong to.
pub fn releases_for(environment: &PythonEnvironment, index: &PinIndex) -> Releases {
    let mut table = Component::table(None);
    table.retain(|row| row.product == Product::CUDA && environment.libraries.contains_key(&row.name));
    let is_near = |release: &Version| {
        let runtime = environment.runtime().map(|runtime| &runtime.version);
        runtime.is_none_or(|runtime| (runtime.major(), runtime.minor()) == (release.major(), release.minor()))
    };
    let with_versions = |release: Version| {
        let version = |row: &Component| Some((row.name.clone(), index.toolkit_version(row, &release)?.clone()));
        let versions = table.iter().filter_map(version).collect();
        (release, versions)
    };
    index.versions(Product::CUDA, None).into_iter().filter(is_near).map(with_versions).collect()
}

/// What `--python` would select in the active environment, for a hint. This starts Python.
pub fn active_selection(index: &PinIndex) -> Option<Selection> {
    let environment = PythonEnvironment::open(&python::active(), None).ok()?;
    let interpreter = &environment.interpreter;
    let python = if interpreter.is_virtual { &interpreter.prefix } else { &interpreter.executable };
    let selection = Selection { python: Some(python.clone()), ..Selection::default() };
    selection.or_installed(&environment, &releases_for(&environment, index)).ok()
}
