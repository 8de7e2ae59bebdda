//! Finds the newest versions that a set can move to.

use std::collections::BTreeSet;

use crate::catalog::{Platform, Product, Version};
use crate::plan::provider::{Learner, wheels};
use crate::plan::selection::Selection;

/// The newest final version of `product` for the set's CUDA major and for all of its platforms, if that is a newer one.
///
/// The candidates are the versions of the catalog, of the lock, and those that the sources list.
pub fn newer_version(set: &Selection, product: Product, learner: &Learner) -> Option<Version> {
    let current = set.versions.get(&product)?;
    if product != Product::CUDA && set.override_of(&product.main_component).is_some() {
        return None;
    }
    let major = set.versions.get(&Product::CUDA)?.major();
    let candidates_on = |platform: &Platform| {
        let build = (major, *set.product_platforms.get(&product).unwrap_or(platform));
        let listed = wheels::listed_versions(product, build, learner);
        let mut versions = learner.index.versions(product, Some(build));
        versions.extend(listed.iter().map(|(version, _)| version.clone()));
        versions.retain(|version| !listed.contains(&(version.clone(), true)));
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
