//! Brings the catalog's tables up to date.

use std::collections::BTreeSet;

use super::learn::{Learner, announce};
use crate::catalog::{Component, Pins, Platform, Product, Version, redist};
use crate::error::Result;
use crate::report;
use crate::requirement::TOOLKIT_PROJECT;
use crate::store::Store;

/// Adds the releases and wheels that an index lists, and updates what is yanked.
pub fn add_wheels(catalog: &mut Pins, store: &Store) -> Result<()> {
    let learner = Learner(store);
    for toolkit in learner.wheels(TOOLKIT_PROJECT, None, Platform::X86_64)?.0 {
        // Known releases are read again, since the table may have gained a component.
        catalog.merge(Pins { releases: learner.release(&toolkit)?, ..Pins::default() })?;
    }
    let releases: BTreeSet<&Version> = catalog.releases.iter().map(|row| &row.cuda).collect();
    let projects_of = |cuda: &Version| {
        Component::table(Some(cuda))
            .iter()
            .filter(|row| row.exists_in(cuda))
            .filter_map(|row| row.wheel_project(cuda.major()))
            .collect::<Vec<_>>()
    };
    for project in releases.into_iter().flat_map(projects_of).collect::<BTreeSet<_>>() {
        for platform in [Platform::X86_64, Platform::Sbsa] {
            match learner.wheels(&project, None, platform) {
                Ok((wheels, source)) => {
                    let fresh =
                        wheels.iter().filter(|wheel| !catalog.wheels.iter().any(|old| old.filename == wheel.filename));
                    fresh.for_each(|wheel| announce(&wheel.filename.text, wheel.sha256, &source));
                    catalog.merge(Pins { wheels, ..Pins::default() })?;
                }
                Err(error) => report::warn(error),
            }
        }
    }
    Ok(())
}

/// Pins one of NVIDIA's manifests, unless it is pinned, and adds its archives.
pub fn add_manifest(catalog: &mut Pins, store: &Store, product: Product, release: &Version) -> Result<()> {
    let pins = match catalog.manifests.iter().find(|row| row.product == product && row.release == *release) {
        Some(pin) => Pins { archives: redist::parse(pin, &store.manifest(pin)?)?, ..Pins::default() },
        None => {
            let (pins, source) = Learner(store).manifest(product, release)?;
            pins.manifests.iter().for_each(|pin| announce(&pin.remote().filename, pin.sha256, &source));
            pins
        }
    };
    catalog.merge(pins)
}
