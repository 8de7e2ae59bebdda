//! Finds the newest versions that a version set can move to.

use std::collections::BTreeSet;

use crate::catalog::tables::CATALOG;
use crate::catalog::{Component, Platform, Product, Version, WheelName};
use crate::report;
use crate::requirement::TOOLKIT_PROJECT;
use crate::resolve::{PinIndex, VersionSet};
use crate::store::Store;

/// The newest final version of `product` for the set's CUDA major and for all of its platforms, if that is a newer one.
///
/// The candidates are the versions of the catalog, of the lock, and of the first source that can list wheels.
pub fn newer_version(set: &VersionSet, product: Product, index: &PinIndex, store: &Store) -> Option<Version> {
    let current = set.version(product)?;
    let component = Component::main_of(product);
    if product != Product::CUDA && index.lock.overrides.iter().any(|row| row.component == component.name) {
        return None;
    }
    let major = set.version(Product::CUDA)?.major();
    let project = if product == Product::CUDA { Some(TOOLKIT_PROJECT.into()) } else { component.wheel_project(major) };
    let candidates_on = |platform: &Platform| {
        let platform = set.nvshmem_platform.filter(|_| product.has_own_platform).unwrap_or(*platform);
        let mut versions = index.versions(product, Some((major, platform)));
        if let Some(project) = &project {
            let listed = listed_wheels(project, platform, store);
            versions.extend(listed.iter().map(|(name, _)| name.version.clone()));
            let pinned = CATALOG.wheels.iter().chain(&index.lock.pins.wheels).map(|row| (&row.filename, row.yanked));
            let wheels = listed.iter().map(|(name, yanked)| (name, *yanked)).chain(pinned);
            for (name, _) in wheels.filter(|(name, yanked)| *yanked && name.project == *project) {
                versions.remove(&name.version);
            }
        }
        versions
    };
    let on_all =
        set.platforms.iter().map(candidates_on).reduce(|one, other| &one & &other).unwrap_or_else(BTreeSet::new);
    let newest = on_all
        .into_iter()
        .rfind(|version| version.is_final() && (product != Product::CUDA || version.major() == major))?;
    let newest = if product == Product::CUDA { newest.release() } else { newest };
    (newest > *current).then_some(newest)
}

fn listed_wheels(project: &str, platform: Platform, store: &Store) -> Vec<(WheelName, bool)> {
    let listed = store.sources.listed_wheels(project, platform.cpu());
    if listed.is_empty() {
        report::note(format!("no source lists {project} for {platform}, so only the known versions are considered"));
    }
    listed
}
