//! The user's own files: an override, a local installation, or a wheel of the matched Python environment.

use std::collections::BTreeMap;

use super::{Offer, Origin, PinIndex, Query, Remedy};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::catalog::quirk::relocator;
use crate::catalog::{Artifact, Component, Layout, PinnedBy, Product, Version};
use crate::fetch::archive::LICENSES;
use crate::machine::discover::python::Distribution;
use crate::machine::discover::{LocalFile, PythonEnvironment};
use crate::plan::selection::{Override, Releases};

/// These come before the files of any provider.
pub fn offer(query: &Query) -> Result<Option<Offer>> {
    let component = query.component;
    if let Some(replacement) = query.request.override_of(&component.name) {
        return of_override(component, replacement).map(Some);
    }
    if let Some(installation) = query.installation {
        let (root, files) = (installation.root.clone(), installation.files(component)?);
        let origin = Origin::Local { root, files, digests: BTreeMap::new() };
        return Ok(Some(Offer::new(origin, Remedy::CompleteInstallation(component.product))));
    }
    let is_wanted = |installed: &Version| query.version.as_ref().is_some_and(|wanted| wanted.may_mean(installed));
    let wheel = query.request.installed(&component.name).filter(|wheel| is_wanted(&wheel.version));
    let wheel = wheel.filter(|_| !component.wheel.lacks.contains(&query.part));
    wheel.map(|wheel| of_installed(component, wheel)).transpose()
}

fn of_override(component: &Component, replacement: &Override) -> Result<Offer> {
    let sha256 = replacement.sha256.ok_or_else(|| {
        Error::request(format!("the override of {} has no sha256", component.name)).with_hint(format!(
            "add #sha256=HEX to it, or give it to {}, which takes the digest from the server",
            hint::command("lock")
        ))
    })?;
    let tidy =
        |folder: &String| folder.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
    let wheel_root = component.wheel.root.as_ref().filter(|_| replacement.filename.ends_with(".whl"));
    let layout = Layout {
        strip_prefix: replacement.strip_prefix.as_ref().or(wheel_root).map(tidy),
        include_roots: replacement.include_roots.iter().map(tidy).collect(),
        only: if replacement.include_roots.len() > 1 { component.files.installed.clone() } else { Vec::new() },
        ..Layout::default()
    };
    let artifact = Artifact { layout, ..Artifact::new(replacement.remote(), sha256, PinnedBy::Override) };
    Ok(Offer::new(Origin::Pinned(artifact.into()), Remedy::CorrectOverride))
}

fn of_installed(component: &Component, wheel: &Distribution) -> Result<Offer> {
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
    Ok(Offer { quirks, ..Offer::new(origin, Remedy::Reinstall(wheel.how_to_repair())) })
}

/// The known releases that the environment's libraries may belong to.
pub fn releases_for(environment: &PythonEnvironment, index: &PinIndex) -> Releases {
    let mut table = Component::table(None);
    table.retain(|row| row.product == Product::CUDA && environment.libraries.contains_key(&row.name));
    let series = environment.cuda_series();
    let mut near = index.versions(Product::CUDA, None);
    near.retain(|release| series.as_ref().is_none_or(|series| series.agrees_with(release)));
    // If only torch tells the release, any update will do. One whose archives are pinned needs no release list.
    let is_pinned = |release: &Version| index.catalog.archives.iter().any(|archive| archive.release == *release);
    if environment.runtime().is_none() && series.is_some() && near.iter().any(is_pinned) {
        near.retain(is_pinned);
    }
    let with_versions = |release: Version| {
        let version = |row: &Component| Some((row.name.clone(), index.toolkit_version(row, &release)?.clone()));
        let versions = table.iter().filter_map(version).collect();
        (release, versions)
    };
    near.into_iter().map(with_versions).collect()
}
