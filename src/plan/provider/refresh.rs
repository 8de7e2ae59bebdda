//! Brings the catalog's tables up to date.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Learner, PinIndex, Splittable, announce, wheels};
use crate::base::error::{ErrorKind, Result};
use crate::base::report;
use crate::catalog::requirement::TOOLKIT_PROJECT;
use crate::catalog::{Component, PinnedBy, Pins, Platform, Product, Version, WheelPin, redist, tables};
use crate::fetch::store::Store;

/// Adds the releases and wheels that an index lists, and updates what is yanked.
pub fn add_wheels(catalog: &mut Pins, store: &Store) -> Result<()> {
    let learner = Learner::new(store, PinIndex::default());
    for toolkit in wheels::survey(&learner, TOOLKIT_PROJECT, None, Platform::X86_64)?.0 {
        // Known releases are read again, since the table may have gained a component.
        catalog.merge(Pins { releases: wheels::components_of(&learner, &toolkit)?, ..Pins::default() })?;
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
            match wheels::survey(&learner, &project, None, platform) {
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

/// Pins one of NVIDIA's release lists, unless it is pinned, and adds its archives.
pub fn add_redistrib(catalog: &mut Pins, store: &Store, product: Product, release: &Version) -> Result<()> {
    let pins = match catalog.redistribs.iter().find(|row| row.product == product && row.release == *release) {
        Some(pin) => Pins { archives: redist::parse(pin, &store.redistrib(pin)?)?, ..Pins::default() },
        None => {
            let (pins, source) =
                super::redist::download_redistrib(&Learner::new(store, PinIndex::default()), product, release)?;
            pins.redistribs.iter().for_each(|pin| announce(&pin.remote().filename, pin.sha256, &source));
            pins
        }
    };
    catalog.merge(pins)
}

/// The catalog's wheels that lack part pins or stub pins, newest first within each project.
fn wheels_to_split(catalog: &Pins) -> Vec<Splittable> {
    let (components, index) = (Component::in_every_era(), PinIndex::of_only(catalog.clone()));
    let to_split = |wheel: &WheelPin| {
        let project = &wheel.filename.project;
        let bare = project.rsplit_once("-cu").filter(|(_, major)| major.parse::<u32>().is_ok());
        let bare = bare.map_or(project.as_str(), |(bare, _)| bare);
        let component = components.iter().find(|component| component.wheel.project.as_deref() == Some(bare))?;
        let artifact = wheels::artifact(component, &index, wheel, PinnedBy::Catalog);
        Some(Splittable::new(component, artifact, wheels::stub_pins(&index, wheel)))
    };
    // A CUDA release goes on using its wheel after that is yanked.
    let is_in_release = |wheel: &WheelPin| catalog.releases.iter().any(|row| row.version == wheel.filename.version);
    let current = catalog.wheels.iter().rev().filter(|wheel| !wheel.yanked || is_in_release(wheel));
    current.filter_map(to_split).filter(Splittable::lacks_pins).collect()
}

/// Adds the pins of up to `limit` wheels. The tables are written after each, so a later run goes on where this one ends.
pub fn fill_pins(
    folder: &Path,
    mut catalog: Pins,
    store: &Store,
    is_chosen: impl Fn(&str) -> bool,
    limit: usize,
) -> Result<()> {
    let mut wheels = wheels_to_split(&catalog);
    wheels.retain(|wheel| is_chosen(&wheel.artifact.remote.filename));
    let (mut done, mut failure) = (0, None);
    for wheel in &wheels {
        if done == limit {
            break;
        }
        let was_cached = store.has_entry(&wheel.artifact);
        match wheel.derive_pins(store) {
            Ok(pins) => {
                catalog.merge(pins)?;
                tables::write(folder, catalog.clone())?;
                report::note(format!("pinned {}", wheel.artifact.remote.filename));
                done += 1;
            }
            // One wheel that no source has must not hold up the rest.
            Err(error) if error.kind() == ErrorKind::Download => report::warn(failure.insert(error)),
            Err(error) => return Err(error),
        }
        // The disk would not hold them all.
        if !was_cached {
            store.evict(&wheel.artifact)?;
        }
    }
    report::note(format!("{} left without pins", report::count(wheels.len() - done, "wheel")));
    failure.filter(|_| done == 0).map_or(Ok(()), Err)
}
