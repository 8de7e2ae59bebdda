//! Gives the resolver the files that a set names, so that it chooses none of them again.

use std::collections::{BTreeMap, BTreeSet};

use super::LockedSet;
use super::lookup::out_of_date;
use super::set::{FilesByPart, LockedComponent, key_of_toolchain};
use crate::base::error::{Error, Result};
use crate::catalog::conda::{Package, PackagePin};
use crate::catalog::{Component, Dependencies, Part, PinnedBy, Platform, Product, Version};
use crate::plan::provider::{self, Offer, PinIndex, Provider, Query, conda};
use crate::plan::resolve::{Choice, Earlier};
use crate::plan::selection::Request;

pub struct LockedFiles {
    /// By component or toolchain. It has `None` where the request asks for another version or provider than the set.
    by_name: BTreeMap<String, Option<LockedComponent>>,
    /// The platforms for which the set has every usual component that the release had.
    complete_for: BTreeSet<Platform>,
    request: Request,
    is_locked: bool,
}

impl LockedFiles {
    pub fn new(set: &LockedSet, request: &Request, is_locked: bool) -> Self {
        let own = &set.selection;
        let cuda = request.versions.get(&Product::CUDA).filter(|_| !request.locals.contains_key(&Product::CUDA));
        let is_for_build = own.versions.get(&Product::CUDA) == cuda && own.platforms.contains(&request.platform);
        let has_providers =
            is_for_build && [own.listed_providers(), set.providers().as_deref()].contains(&request.listed_providers());
        let if_it_applies = |(name, locked): (&String, &LockedComponent)| {
            // A component that the table does not describe may belong to any product.
            let product = Component::product_of(name);
            let of_products =
                request.versions.iter().filter(|(other, _)| product.is_none_or(|product| product == **other));
            let is_release = match request.component_releases.get(name) {
                Some(release) => locked.release.as_ref() == Some(release),
                None => of_products.into_iter().any(|(_, release)| locked.release.as_ref() == Some(release)),
            };
            let is_version = own.component_versions.get(name) == request.component_versions.get(name);
            (name.clone(), (has_providers && is_release && is_version).then(|| locked.clone()))
        };
        let mut by_name: BTreeMap<_, _> = set.plan.iter().map(if_it_applies).collect();
        if is_for_build && (own.gcc, own.clang, &own.glibc) == (request.gcc, request.clang, &request.glibc) {
            // Only a toolchain belongs to no release.
            for (key, locked) in set.plan.iter().filter(|(_, locked)| locked.release.is_none()) {
                let name = key.trim_end_matches("-cross");
                if *key == key_of_toolchain(name, request) {
                    by_name.insert(name.to_owned(), Some(locked.clone()));
                }
            }
        }
        let is_complete = is_locked && has_providers && own.components.is_empty();
        let complete_for = own.platforms.union(&set.hosts).copied().filter(|_| is_complete).collect();
        Self { by_name, complete_for, request: request.clone(), is_locked }
    }

    fn get(&self, name: &str) -> Option<&LockedComponent> {
        self.by_name.get(name)?.as_ref()
    }

    fn unpinned(&self, what: &str) -> Error {
        out_of_date(&self.request, format!("it does not pin {what}"))
    }

    /// `None` if the name is that of a release list, which has been read since and does not have the component.
    fn recall(&self, query: &Query, index: &PinIndex, name: &str) -> Result<Option<(&'static dyn Provider, Offer)>> {
        let is_list = index
            .lock
            .redistribs
            .iter()
            .any(|pin| pin.product == query.component.product && pin.remote().filename == name);
        match provider::ALL.into_iter().find_map(|provider| Some((provider, provider.recall(query, index, name)?))) {
            Some((provider, offer)) if is_list || offer.pinned_by() != PinnedBy::Catalog => Ok(Some((provider, offer))),
            None if is_list => Ok(None),
            _ => {
                let version = query.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
                Err(self.unpinned(&format!("{name} as {}{version}", query.component.name)))
            }
        }
    }
}

impl Earlier for LockedFiles {
    fn version(&self, name: &str) -> Option<&Version> {
        self.get(name)?.version.as_ref()
    }

    fn dependencies(&self, component: &str) -> Option<&Dependencies> {
        Some(&self.get(component)?.deps)
    }

    fn files(&self, query: &Query, index: &PinIndex) -> Result<Option<Choice>> {
        let Some(locked) = self.get(&query.component.name) else { return Ok(None) };
        let mut choice = Choice { provider: None, offers: Vec::new(), mending: Vec::new() };
        for name in names(&locked.files, query.platform, query.part) {
            let Some((provider, offer)) = self.recall(query, index, name)? else { return Ok(None) };
            choice.provider = Some(provider);
            choice.offers.push(offer);
        }
        let quirk = choice.offers.iter().flat_map(|offer| &offer.quirks).find(|quirk| query.is_short_of_files(quirk));
        if let Some(only) = quirk.map(|quirk| quirk.lacks.clone()) {
            for name in names(&locked.mended_by, query.platform, query.part) {
                let recalled = self.recall(&Query { only: &only, ..query.clone() }, index, name)?;
                choice.mending.extend(recalled.map(|(_, offer)| Offer { only: only.clone(), ..offer }));
            }
        }
        Ok(choice.provider.is_some().then_some(choice))
    }

    fn packages(&self, toolchain: &str, packages: &[Package], index: &PinIndex) -> Result<Option<Vec<Offer>>> {
        let Some(locked) = self.get(toolchain) else { return Ok(None) };
        let recall = |name: &String| {
            let pin = index.lock.packages.iter().find(|pin| pin.filename.text == *name);
            let package = |pin: &PackagePin| packages.iter().find(|one| one.name == pin.filename.name).cloned();
            pin.and_then(|pin| Some(conda::offer((pin, PinnedBy::Lock), package(pin)?)))
                .ok_or_else(|| self.unpinned(name))
        };
        let offers = names(&locked.files, self.request.platform, Part::Tools).iter().map(recall);
        Ok(Some(offers.collect::<Result<Vec<_>>>()?).filter(|offers| !offers.is_empty()))
    }

    fn leaves_out(&self, query: &Query) -> bool {
        let lacks_part = |locked: &LockedComponent| names(&locked.files, query.platform, query.part).is_empty();
        self.complete_for.contains(&query.platform)
            && self.by_name.get(&query.component.name).is_none_or(|locked| locked.as_ref().is_some_and(lacks_part))
    }

    /// A release list that the lock pins also pins the archives of the components that are taken only when named.
    fn admit(&self, offer: &Offer, query: Option<&Query>, index: &PinIndex) -> Result<()> {
        let is_listed = |Query { component, release, .. }: &Query| {
            let mut lists = index.lock.redistribs.iter().filter(|pin| pin.product == component.product);
            offer.pinned_by() == PinnedBy::Manifest
                && component.on_demand
                && !self.by_name.contains_key(&component.name)
                && lists.any(|pin| release.as_ref().is_some_and(|release| pin.release.agrees_with(release)))
        };
        if self.is_locked && !query.is_some_and(is_listed) { Err(self.unpinned(&offer.name())) } else { Ok(()) }
    }
}

fn names(table: &BTreeMap<Platform, FilesByPart>, platform: Platform, part: Part) -> &[String] {
    table.get(&platform).and_then(|files| files.get(&part)).map_or(&[], Vec::as_slice)
}
