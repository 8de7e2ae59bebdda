//! Turns the files that were chosen for each part of a component into its supplies.

use super::choice::describe_gap;
use super::{Origin, Resolver, Supply, Wanted};
use crate::base::error::{ErrorKind, Result};
use crate::catalog::{Component, Part};
use crate::fetch::archive::LICENSES;
use crate::plan::provider::{self, Offer, Query, own};

impl Resolver<'_> {
    /// Fails unless every wanted part can be had. Only a component that its release does not have is left out.
    pub(super) fn supplies(&self, wanted: &Wanted, warnings: &mut Vec<String>) -> Result<Vec<Supply>> {
        let component = &wanted.component;
        let (mut supplies, mut additions) = (Vec::<Supply>::new(), Vec::new());
        let mut parts: Vec<_> = component.parts.iter().copied().filter(|part| wanted.parts.contains(part)).collect();
        parts.sort_by_key(|part| *part != component.essential_part);
        for part in parts {
            let query = self.query(component, part);
            let mut choice = match self.choose(&query) {
                Err(error) if !wanted.required && self.is_absent_from_release(component) => {
                    let start = format!("{} is incomplete or left out: ", component.name);
                    let is_new = !warnings.iter().any(|other| other.starts_with(&start));
                    warnings.extend(is_new.then(|| start + error.without_details()));
                    continue;
                }
                choice => choice?,
            };
            choice.offers.retain(|offer| self.may_have(&query, offer));
            // Only an earlier choice can have a gap, and it keeps its files.
            for (offer, quirk) in choice.gaps(&query) {
                let warning =
                    format!("{}; to mend that, {}", describe_gap(offer, quirk), self.request.way_to_lock(&[]));
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
            let supply_of = |offer: &Offer| {
                // The few files that a part takes of another offer are stored under their own parts.
                let parts = offer.only.iter().map(|path| Part::of(path)).chain(offer.only.is_empty().then_some(part));
                Supply { parts: parts.collect(), platform: query.platform, offer: offer.clone() }
            };
            if let Some(main) = choice.offers.first().map(supply_of) {
                additions.extend(files_of_other_parts(&query, &main, wanted));
                additions.extend(system_stub(&query, &main, wanted));
                additions.extend(choice.mending.iter().map(supply_of));
            }
            for mut supply in choice.offers.iter().map(supply_of) {
                if let Some(other) = supplies.iter_mut().find(|other| {
                    other.name() == supply.name() && other.quirks == supply.quirks && other.only == supply.only
                }) {
                    other.parts.extend(supply.parts);
                    other.offer.stub_pins.extend(supply.offer.stub_pins);
                } else {
                    if let (Origin::Pinned(artifact), Some(provider)) = (&mut supply.offer.origin, choice.provider) {
                        artifact.other_ways = self.other_ways(&query, provider);
                    }
                    supplies.push(supply);
                }
            }
        }
        additions.dedup_by(|one, other| one.only == other.only && one.name() == other.name());
        Ok([supplies, additions].concat())
    }

    /// Whether the release has no such component for this platform, from any provider.
    fn is_absent_from_release(&self, component: &Component) -> bool {
        let query = self.query(component, component.essential_part);
        let is_unpublished = || provider::ALL.iter().all(|provider| provider.offers(&query, self.index).is_empty());
        match own::offer(&query) {
            Ok(own) => own.is_none() && (self.earlier.leaves_out(&query) || is_unpublished()),
            // A local installation takes the place of the release.
            Err(error) => query.installation.is_some() && error.kind() == ErrorKind::NotFound,
        }
    }

    /// False if the part is one that only some versions have, and this file is known to lack it.
    fn may_have(&self, query: &Query, offer: &Offer) -> bool {
        let Some(since) = query.component.optional_parts.get(&query.part) else { return true };
        // A lock may have been edited, so only the catalog can say that the part is empty.
        let pins = offer.artifact().and_then(|artifact| artifact.part_pins.as_ref());
        match (&offer.origin, pins.filter(|pins| self.index.catalog.parts.contains(pins))) {
            (Origin::Local { files, .. }, _) => {
                files.keys().any(|path| Part::of(path) == query.part && !path.starts_with(LICENSES))
            }
            (_, Some(pins)) => pins.digest(query.part).is_some(),
            _ => query.version.as_ref().is_none_or(|version| version.is_at_least(since)),
        }
    }
}

/// What the row says that the part brings from other parts of the same file, unless those are taken anyway.
fn files_of_other_parts(query: &Query, supply: &Supply, wanted: &Wanted) -> Option<Supply> {
    let patterns = query.component.also_in.get(&query.part)?.iter();
    let only: Vec<_> = patterns.filter(|pattern| !wanted.parts.contains(&Part::of(pattern))).cloned().collect();
    let parts = only.iter().map(|pattern| Part::of(pattern)).collect();
    (!only.is_empty()).then(|| supply.narrowed(parts, only))
}

/// The stub of the driver or of NVML for a tree with real libraries. It is made from the headers, so it costs no download.
fn system_stub(query: &Query, supply: &Supply, wanted: &Wanted) -> Option<Supply> {
    let component = query.component;
    let is_for_linking = match component.parts.contains(&Part::Libs) {
        true => wanted.parts.contains(&Part::Libs),
        false => !wanted.parts_are_named,
    };
    let is_needed = query.part == Part::Headers && is_for_linking && !wanted.parts.contains(&Part::Stubs);
    let library = component.system_library.as_ref().filter(|_| is_needed)?;
    Some(supply.narrowed([Part::Stubs].into(), vec![library.stub_path()]))
}
