//! Brings all of a plan's files into the cache, or fails.

use std::path::PathBuf;

use crate::base::digest::Sha256;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint;
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Artifact, Component, Part, PinnedBy};
use crate::fetch::store::{Leases, Need, Store};
use crate::machine::discover::{LocalFile, header};
use crate::plan::resolve::{Origin, Plan, Planned, Supply};

/// Also returns the plan less the optional parts that its files do not have, so that a manifest made from it is true.
pub fn gather(plan: &Plan, store: &Store) -> Result<(Plan, Leases)> {
    check_installed_files(plan)?;
    let needs: Vec<_> = plan.supplies().filter_map(|(planned, supply)| need(&planned.component, supply)).collect();
    let leases = store.obtain_all(&needs).map_err(|error| name_missing_parts(error, &needs, store))?;
    let mut had = plan.clone();
    for planned in &mut had.components {
        check_version_of_override(plan, planned, &leases)?;
        for Supply { parts, offer, .. } in &mut planned.supplies {
            let is_empty =
                |artifact, part| leases.part(artifact, part).is_none_or(|stored| stored.inventory.files.is_empty());
            let is_optional = |part| planned.component.optional_parts.contains_key(&part);
            parts.retain(|part| !(is_optional(*part) && offer.artifact().is_some_and(|file| is_empty(file, *part))));
        }
        planned.supplies.retain(|supply| !supply.parts.is_empty());
    }
    had.components.retain(|planned| !planned.parts().is_empty());
    Ok((had, leases))
}

/// Hashes the installed files that the tree is made from, where their installation has a RECORD of them.
fn check_installed_files(plan: &Plan) -> Result<()> {
    let mut jobs = Vec::new();
    for (Planned { component, .. }, supply) in plan.supplies().filter(|(_, supply)| supply.only.is_empty()) {
        let Origin::Local { files, digests, .. } = &supply.origin else { continue };
        let makes_stubs = supply.parts.contains(&Part::Stubs);
        let is_used = |path: &str| match Part::of(path) {
            part if supply.parts.contains(&part) => true,
            Part::Headers => makes_stubs,
            Part::Libs => makes_stubs && component.is_linked(path),
            _ => false,
        };
        for (path, sha256) in digests.iter().filter(|(path, _)| is_used(path)) {
            if let Some(LocalFile::File(file)) = files.get(path) {
                jobs.push((&component.name, supply, file, *sha256));
            }
        }
    }
    let check = |(name, supply, file, sha256): &(&String, &Supply, &PathBuf, Sha256)| {
        if Sha256::of_file(file)? == *sha256 {
            return Ok(());
        }
        let cause =
            format!("the installed {name} is damaged: {} has another digest than its RECORD gives", file.display());
        Err(Error::integrity(cause).with_hint(supply.if_incomplete.to_string()))
    };
    parallel::map(&jobs, parallel::cores(), check).map(drop)
}

fn need<'a>(component: &Component, supply: &'a Supply) -> Option<(&'a Artifact, Need)> {
    let artifact = supply.artifact()?;
    let mut need = supply.need(component, artifact);
    need.parts.extend(states_version(component, artifact).then_some(Part::Headers));
    Some((artifact, need))
}

/// Whether the file is the user's own, and its headers tell which version of the product it really is.
fn states_version(component: &Component, artifact: &Artifact) -> bool {
    artifact.pinned_by == PinnedBy::Override && component.product.main_component == component.name
}

/// The manifest, the SBOM and the requirements name the version that was asked for, so an override must be that one.
fn check_version_of_override(plan: &Plan, planned: &Planned, leases: &Leases) -> Result<()> {
    let (component, product) = (&planned.component, planned.component.product);
    let artifact = planned.supplies[0].artifact().filter(|artifact| states_version(component, artifact));
    let headers = artifact.and_then(|artifact| leases.part(artifact, Part::Headers));
    let stated = headers.and_then(|headers| header::version(product, &headers.folder.join("include")));
    match (artifact, stated, plan.versions.get(&product)) {
        (Some(artifact), Some((real, _)), Some(asked)) if !real.agrees_with(asked) => Err(Error::request(format!(
            "{product} {asked} is asked for, but the headers of the override {} are those of {real}",
            artifact.remote.filename
        ))
        .with_hint(format!(
            "run again with {}, or correct the override",
            hint::setting(format!("--{}", product.key()), real)
        ))),
        _ => Ok(()),
    }
}

/// Offline, the error of one file becomes one that names all that the cache lacks.
fn name_missing_parts(error: Error, needs: &[(&Artifact, Need)], store: &Store) -> Error {
    if error.kind() != ErrorKind::Download || !store.sources.is_offline() {
        return error;
    }
    let missing = needs.iter().map(|(artifact, need)| (store.missing(artifact, need), &artifact.remote.filename));
    let lines = missing
        .filter(|(parts, _)| !parts.is_empty())
        .map(|(parts, file)| format!("the {} of {file}", report::list(parts)));
    let hint =
        format!("{}; a cache that an earlier cudapin filled may need that too", error.hint().unwrap_or_default());
    Error::download(format!("{error}\nthe cache lacks:{}", report::lines(lines))).with_hint(hint)
}
