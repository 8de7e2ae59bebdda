//! Which pins a lock holds for a request: all that any choice of parts, or of `--from`, could use.

use std::collections::BTreeSet;

use super::split::WheelToSplit;
use crate::catalog::{Component, Part, PinnedBy, Pins, Platform, Product, ReleasePin};
use crate::digest::Sha256;
use crate::error::Result;
use crate::request::Packaging;
use crate::resolve::{Listing, Resolver, Wanted};

/// The pins of one component.
#[derive(Default)]
pub struct Recorded {
    pub pins: Pins,
    /// The files that every release of cudapin locks for it. An older lock may lack any others.
    pub indispensable: BTreeSet<Sha256>,
    /// The wheels that a build may read in part.
    pub wheels: Vec<WheelToSplit>,
}

impl Recorded {
    pub fn of(wanted: &Wanted, resolver: &Resolver) -> Self {
        let (component, mut recorded) = (&wanted.component, Self::default());
        let Some(release) = resolver.release_of(component) else { return recorded };
        recorded
            .pins
            .redistribs
            .extend(resolver.index.manifest(component.product, release).map(|(pin, _)| pin.clone()));
        let is_toolkit_wheel = component.product == Product::CUDA && component.wheel_project(release.major()).is_some();
        if let Some(version) = resolver.version_of(component).filter(|_| is_toolkit_wheel) {
            let name = component.name.clone();
            recorded.pins.releases.push(ReleasePin {
                cuda: release.clone(),
                component: name,
                version: version.clone(),
            });
        }
        let platforms: BTreeSet<_> = wanted.parts.iter().map(|part| resolver.platform_for(component, *part)).collect();
        for platform in platforms {
            recorded.add_archives(component, platform, resolver);
            recorded.add_wheels(component, platform, resolver);
        }
        if wanted.parts.is_subset(&wanted.dispensable) {
            recorded.indispensable.clear();
        }
        recorded
    }

    fn add_archives(&mut self, component: &Component, platform: Platform, resolver: &Resolver) {
        // Without Tegra's row, a Tegra build would take the lock's row for Arm servers.
        for platform in [platform].into_iter().chain((platform == Platform::Sbsa).then_some(Platform::Tegra)) {
            if let Listing::Found(row, _) = resolver.listing(component, platform) {
                self.indispensable.insert(row.sha256);
                self.pins.archives.push(row.clone());
            }
        }
    }

    /// A locked wheel that has been yanked stays, so that caches keep serving, and its replacement joins it.
    fn add_wheels(&mut self, component: &Component, platform: Platform, resolver: &Resolver) {
        let wheels = resolver.wheels(component, platform);
        let Some(&(chosen, _)) = wheels.first() else { return };
        let first_with = |yanked: bool| wheels.iter().find(move |(wheel, _)| wheel.yanked == yanked);
        let withdrawn = first_with(true).filter(|(_, by)| *by == PinnedBy::Lock);
        if !component.added_later {
            self.indispensable.insert(chosen.sha256);
        }
        for &(wheel, by) in first_with(false).or(wheels.first()).into_iter().chain(withdrawn) {
            let artifact = resolver.wheel_artifact(component, wheel, by);
            self.pins.wheels.push(wheel.clone());
            self.pins.parts.extend(artifact.part_pins.clone());
            let stub_pins = resolver.index.stub_pins(wheel.sha256);
            self.pins.stubs.extend(stub_pins.iter().cloned());
            if resolver.request.packaging != Packaging::Redist || component.redist.keys.is_empty() {
                self.wheels.push(WheelToSplit::new(component, artifact, stub_pins));
            }
        }
    }
}

/// Every part of the selection; with no component named, also the tools that are fetched on demand.
pub fn everything(resolver: &Resolver) -> Result<Vec<Wanted>> {
    let request = resolver.request;
    let is_locked_unnamed = |component: &Component| !(component.added_later && component.on_demand);
    let components: Vec<Component> = match &request.components[..] {
        [] => resolver
            .table
            .iter()
            .filter(|component| request.has(component.product) && is_locked_unnamed(component))
            .cloned()
            .collect(),
        names => names.iter().map(|name| resolver.component_called(name)).collect::<Result<_>>()?,
    };
    Ok(resolver
        .with_dependencies(components.into_iter().map(|component| Wanted::new(component, Part::ALL.into())).collect()))
}
