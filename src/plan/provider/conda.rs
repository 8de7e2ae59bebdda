//! conda-forge's packages: NVIDIA's toolkit in small pieces.

use std::collections::{BTreeMap, BTreeSet};

use super::{Learner, NeededPins, Offer, Origin, PinIndex, Provider, Query, Remedy};
use crate::base::error::{ErrorKind, Result};
use crate::base::hint::Setting;
use crate::base::report;
use crate::catalog::conda::table::PACKAGES;
use crate::catalog::conda::{Package, PackagePin, cuda};
use crate::catalog::{Artifact, Component, PinnedBy, Pins, Platform};

pub struct Conda;

impl Provider for Conda {
    fn name(&self) -> &'static str {
        "conda"
    }

    fn noun(&self) -> &'static str {
        "conda package"
    }

    fn is_choice_for(&self, component: &Component) -> bool {
        cuda::has(&component.name)
    }

    fn offers(&self, query: &Query, index: &PinIndex) -> Vec<Offer> {
        let offer_of = |package: Package| Some(offer(pin_of(&package, index)?, package));
        packages(query).into_iter().map(offer_of).collect::<Option<_>>().unwrap_or_default()
    }

    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer> {
        let pin = index.lock.packages.iter().find(|pin| pin.filename.text == filename)?;
        let package = packages(query).into_iter().find(|package| package.name == pin.filename.name);
        Some(offer((pin, PinnedBy::Lock), package.or_else(|| cuda::no_longer_listed(query.component, pin))?))
    }

    fn way_to_offer(&self, query: &Query, index: &PinIndex) -> Option<String> {
        let unpinned = packages(query).into_iter().find(|package| pin_of(package, index).is_none())?;
        let lock = query.request.way_to_lock(&[Setting::new("--from", super::adding(&Conda, query.request))]);
        Some(format!(
            "if conda-forge has {} {} for {}, {lock} to pin it",
            unpinned.name, unpinned.version, unpinned.subdir
        ))
    }

    fn pins(&self, query: &Query, index: &PinIndex) -> NeededPins {
        NeededPins { pins: pins_of(&used_packages(query), index), splittable: Vec::new() }
    }

    fn learn_files(&self, queries: &[Query], learner: &mut Learner) -> Result<()> {
        learn_packages(queries.iter().flat_map(used_packages).collect(), learner)
    }
}

pub fn pins_of(packages: &[Package], index: &PinIndex) -> Pins {
    let packages = packages.iter().filter_map(|package| Some(pin_of(package, index)?.0.clone())).collect();
    Pins { packages, ..Pins::default() }
}

/// It asks again for what an earlier lock took from a server, so that a changed digest shows.
pub fn learn_packages(packages: Vec<Package>, learner: &mut Learner) -> Result<()> {
    let mut by_subdir: BTreeMap<_, Vec<Package>> = BTreeMap::new();
    for package in packages {
        let question = format!("{} {} {}", package.name, package.version, package.subdir);
        if pin_of(&package, &learner.catalog).is_none() && learner.is_first_to_ask(question) {
            by_subdir.entry(package.subdir).or_default().push(package);
        }
    }
    by_subdir.into_iter().try_for_each(|(subdir, packages)| learn(&packages, subdir, learner))
}

/// None unless the request may take packages, so that no other lock waits for conda-forge.
fn used_packages(query: &Query) -> Vec<Package> {
    let is_used = super::of(query.request).is_ok_and(|providers| providers.contains(&(&Conda as &dyn Provider)));
    if is_used { packages(query) } else { Vec::new() }
}

fn packages(query: &Query) -> Vec<Package> {
    // The packages for Arm are built for servers.
    let suits = query.only.is_empty() && (query.platform != Platform::Tegra || query.is_arm_unified());
    let version = query.version.as_ref().filter(|_| suits);
    version
        .map(|version| cuda::packages(&query.component.name, version, query.platform, query.part))
        .unwrap_or_default()
}

pub fn pin_of<'a>(package: &Package, index: &'a PinIndex) -> Option<(&'a PackagePin, PinnedBy)> {
    let locked = index.lock.packages.iter().map(|pin| (pin, PinnedBy::Lock));
    locked.chain(PACKAGES.iter().map(|pin| (pin, PinnedBy::Catalog))).find(|(pin, _)| package.is(pin))
}

pub fn offer((pin, pinned_by): (&PackagePin, PinnedBy), package: Package) -> Offer {
    let artifact = Artifact {
        size_hint: pin.size,
        is_size_exact: true,
        layout: package.layout,
        ..Artifact::new(pin.remote(), pin.sha256, pinned_by)
    };
    Offer {
        only: package.only,
        quirks: Vec::from_iter(package.quirk),
        ..Offer::new(Origin::Pinned(artifact.into()), Remedy::From(super::names(super::USUAL)))
    }
}

/// A package that no source lists is no failure here, since the selection may not need its part.
fn learn(packages: &[Package], subdir: &str, learner: &mut Learner) -> Result<()> {
    let wanted: BTreeSet<_> =
        packages.iter().map(|package| (package.name.clone(), Some(package.version.clone()))).collect();
    let scratch = learner.store.scratch()?;
    let listed = match learner.store.sources.survey_packages(&Vec::from_iter(wanted), subdir, scratch.folder.path()) {
        Err(error) if error.kind() == ErrorKind::Download => {
            report::note(format!("the lock gains no conda package: {}", error.without_details()));
            return Ok(());
        }
        listed => listed?,
    };
    for (pin, source) in listed {
        let earlier =
            packages.iter().filter(|package| package.is(&pin)).find_map(|package| pin_of(package, &learner.index));
        // A newer build does not replace the one that the lock has.
        if earlier.is_none_or(|(earlier, _)| earlier.filename == pin.filename) {
            learner.accept(Pins { packages: vec![pin], ..Pins::default() }, &source)?;
        }
    }
    Ok(())
}
