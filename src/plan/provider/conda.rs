//! conda-forge's packages: NVIDIA's toolkit in small pieces, and the host compiler.

use std::collections::{BTreeMap, BTreeSet};

use super::{Learner, Offer, Origin, PinIndex, Provider, Query, Recorded, Software};
use crate::base::error::{ErrorKind, Result};
use crate::base::hint::{self, Setting};
use crate::base::report;
use crate::catalog::conda::table::PACKAGES;
use crate::catalog::conda::toolchain::{self, Toolchain};
use crate::catalog::conda::{CHANNEL, Package, PackageFile, PackagePin, cuda};
use crate::catalog::{Artifact, Component, PinnedBy, Pins, Platform};

pub struct Conda;

impl Provider for Conda {
    fn name(&self) -> &'static str {
        "conda"
    }

    fn noun(&self) -> &'static str {
        "conda package"
    }

    fn offers(&self, query: &Query, index: &PinIndex) -> Result<Vec<Offer>> {
        let offer_of = |package: Package| Some(offer(pin_of(&package, index)?, package));
        Ok(packages(query).into_iter().map(offer_of).collect::<Option<_>>().unwrap_or_default())
    }

    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer> {
        let pin = index.lock.packages.iter().find(|pin| pin.filename.text == filename)?;
        let package = packages(query).into_iter().find(|package| package.name == pin.filename.name);
        Some(offer((pin, PinnedBy::Lock), package.or_else(|| cuda::no_longer_listed(query.component, pin))?))
    }

    fn is_in_auto(&self) -> bool {
        false
    }

    fn is_choice_for(&self, component: &Component) -> bool {
        component.is_host_compiler() || cuda::has(&component.name)
    }

    fn way_to_offer(&self, query: &Query, index: &PinIndex) -> Option<String> {
        let unpinned =
            packages(query).into_iter().find(|package| is_used(query) && pin_of(package, index).is_none())?;
        let lock = query.request.lock_command(&[Setting::new("--source", "conda")]);
        Some(format!(
            "if conda-forge has {} {} for {}, {lock} pins it",
            unpinned.name, unpinned.version, unpinned.subdir
        ))
    }

    fn record(&self, query: &Query, index: &PinIndex) -> Recorded {
        let packages = if is_used(query) { with_stand_ins(query) } else { Vec::new() };
        let packages = packages.iter().filter_map(|package| Some(pin_of(package, index)?.0.clone())).collect();
        Recorded { pins: Pins { packages, ..Pins::default() }, splittable: Vec::new() }
    }

    /// It asks again for what an earlier lock took from a server, so that a changed digest shows.
    fn learn_files(&self, queries: &[Query], learner: &mut Learner) -> Result<()> {
        let mut by_subdir: BTreeMap<_, Vec<Package>> = BTreeMap::new();
        for package in queries.iter().filter(|query| is_used(query)).flat_map(with_stand_ins) {
            let question = format!("{} {} {}", package.name, package.version, package.subdir);
            if pin_of(&package, &learner.catalog).is_none() && learner.is_first_to_ask(question) {
                by_subdir.entry(package.subdir).or_default().push(package);
            }
        }
        by_subdir.into_iter().try_for_each(|(subdir, packages)| learn(&packages, subdir, learner))
    }

    fn package_url(&self, filename: &str) -> Option<String> {
        let PackageFile { name, version, build, .. } = filename.to_owned().try_into().ok()?;
        Some(format!("pkg:conda/{name}@{version}?build={build}&channel={CHANNEL}&type=conda"))
    }

    fn other_software(&self, filename: &str) -> Option<Software> {
        let PackageFile { name, version, .. } = filename.to_owned().try_into().ok()?;
        Some(Software { license: toolchain::license_of(&name)?, name, version })
    }
}

/// Whether the request may take packages, and not only be advised to.
fn is_used(query: &Query) -> bool {
    let listed = query.request.listed_providers().unwrap_or_default();
    query.component.is_host_compiler() || listed.iter().any(|name| name == Conda.name())
}

fn packages(query: &Query) -> Vec<Package> {
    let (component, platform) = (query.component, query.platform);
    match &query.version {
        Some(gcc) if component.is_host_compiler() => {
            let glibc = query.request.glibc.as_ref().unwrap_or(&toolchain::glibc_versions()[0]);
            Toolchain { gcc, glibc, host: query.request.host, target: platform }.packages()
        }
        // The packages for Arm are built for servers.
        Some(_) if platform == Platform::Tegra && !query.is_arm_unified() => Vec::new(),
        Some(version) if query.only.is_empty() => cuda::packages(&component.name, version, platform, query.part),
        Some(version) => {
            let mut stand_ins = cuda::stand_ins(&component.name, version, platform);
            stand_ins.retain(|package| package.only == query.only);
            stand_ins
        }
        None => Vec::new(),
    }
}

/// Also those that may have to mend another provider's file.
fn with_stand_ins(query: &Query) -> Vec<Package> {
    let stand_ins =
        query.version.iter().flat_map(|version| cuda::stand_ins(&query.component.name, version, query.platform));
    packages(query).into_iter().chain(stand_ins).collect()
}

fn pin_of<'a>(package: &Package, index: &'a PinIndex) -> Option<(&'a PackagePin, PinnedBy)> {
    let locked = index.lock.packages.iter().map(|pin| (pin, PinnedBy::Lock));
    locked.chain(PACKAGES.iter().map(|pin| (pin, PinnedBy::Catalog))).find(|(pin, _)| package.is(pin))
}

fn offer((pin, pinned_by): (&PackagePin, PinnedBy), package: Package) -> Offer {
    let artifact = Artifact {
        size_hint: pin.size,
        is_size_exact: true,
        layout: package.layout,
        ..Artifact::new(pin.remote(), pin.sha256, pinned_by)
    };
    let if_incomplete =
        format!("NVIDIA's own files may be complete, so run again with {}", hint::setting("--from", "auto"));
    Offer {
        only: package.only,
        quirks: Vec::from_iter(package.quirk),
        ..Offer::new(Origin::Pinned(artifact.into()), if_incomplete)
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
