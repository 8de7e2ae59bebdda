//! What a lock holds, and whether that covers a plan.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Necessity, Plan, Resolver, Supply};
use crate::catalog::{Artifact, Component, PinnedBy, Pins, Platform, Product, Version};
use crate::error::{Error, Result};
use crate::request::{Override, Request};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    #[serde(rename = "set", skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<VersionSet>,
    #[serde(rename = "override", skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    #[serde(flatten)]
    pub pins: Pins,
}

/// Versions that are built together, and the platforms that they are built for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionSet {
    pub cuda: Version,
    /// The versions of the other products. Any unknown key fails as an unknown product.
    #[serde(flatten)]
    pub others: BTreeMap<Product, Version>,
    pub cuda_umd: Option<Version>,
    /// NVSHMEM's platform, if it differs from that of the other products.
    pub nvshmem_platform: Option<Platform>,
    pub platforms: BTreeSet<Platform>,
    /// Other machines that run the compiler, in a cross build.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Platform>,
    /// If there are none, the set covers all components.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub components: BTreeSet<String>,
}

impl VersionSet {
    pub fn version(&self, product: Product) -> Option<&Version> {
        if product == Product::CUDA { Some(&self.cuda) } else { self.others.get(&product) }
    }

    /// Every build that the set covers, whatever this machine is.
    pub fn requests(&self) -> Vec<Request> {
        let from_each_host = |platform: &Platform| {
            let hosts = if self.hosts.is_empty() { vec![*platform] } else { self.hosts.iter().copied().collect() };
            let request = self.request(*platform);
            hosts.into_iter().map(move |host| Request { host, ..request.clone() })
        };
        self.platforms.iter().flat_map(from_each_host).collect()
    }

    /// What a build on this machine for `platform` asks for.
    pub fn request(&self, platform: Platform) -> Request {
        let versions = Product::all().filter_map(|product| Some((product, self.version(product)?.clone())));
        Request {
            versions: versions.collect(),
            umd: self.cuda_umd.clone(),
            nvshmem_platform: self.nvshmem_platform,
            platform,
            components: self.components.iter().cloned().collect(),
            ..Request::empty()
        }
    }
}

impl Lock {
    /// For `--locked`: fails unless the lock itself pins everything in the plan. What may be left out is dropped instead.
    pub(super) fn confine(&self, resolver: &Resolver, plan: &mut Plan) -> Result<()> {
        let stale = |what: String| {
            Err(Error::lock(format!("the lock is out of date: it does not pin {what}"))
                .with_hint(format!("run `{}`", resolver.request.lock_command())))
        };
        if let Some((product, _)) = resolver.request.locals.first_key_value() {
            return Err(Error::lock(format!(
                "--locked refuses {}, since local files are not pinned",
                product.local_variable()
            ))
            .with_hint("unset it, or leave out --locked"));
        }
        for (product, version) in &plan.versions {
            let platform = resolver.request.platform;
            if !self.sets.iter().any(|set| {
                set.version(*product) == Some(version)
                    && Some(&set.cuda) == resolver.cuda()
                    && set.platforms.contains(&platform)
            }) {
                return stale(format!("{product} {version} for {platform}"));
            }
        }
        let is_pinned = |component: &Component, supply: &Supply| self.pins(resolver, component, supply.artifact());
        for (planned, supply) in plan.supplies().filter(|(_, supply)| supply.necessity == Necessity::Always) {
            if !is_pinned(&planned.component, supply) {
                return stale(
                    supply.artifact().map_or(&planned.component.name, |artifact| &artifact.remote.filename).clone(),
                );
            }
        }
        let mut warnings = Vec::new();
        plan.retain(|component, supply| {
            supply.earlier_choice.take_if(|earlier| !self.pins(resolver, component, Some(earlier)));
            let is_kept = is_pinned(component, supply);
            if !is_kept {
                let (what, command) = (supply.describe(component), resolver.request.lock_command());
                warnings.push(format!("going on without {what}, which the lock does not pin; `{command}` adds that"));
            }
            is_kept
        });
        plan.warnings.extend(warnings);
        Ok(())
    }

    /// `artifact` is `None` while only an unread manifest lists it.
    fn pins(&self, resolver: &Resolver, component: &Component, artifact: Option<&Artifact>) -> bool {
        match artifact.map(|artifact| artifact.pinned_by) {
            Some(PinnedBy::Lock) => true,
            Some(PinnedBy::Override) => {
                resolver.override_of(component).is_some_and(|used| self.overrides.contains(&used.shareable()))
            }
            Some(PinnedBy::Manifest) | None => {
                let covers_it = |set: &VersionSet| {
                    set.components.is_empty() || set.components.iter().any(|name| component.is_called(name))
                };
                let release = resolver.release_of(component);
                let manifest = release.and_then(|release| resolver.index.manifest(component.product, release));
                self.sets.iter().any(covers_it)
                    && manifest
                        .is_some_and(|(pin, _)| self.pins.redistribs.iter().any(|locked| locked.sha256 == pin.sha256))
            }
            Some(_) => false,
        }
    }
}
