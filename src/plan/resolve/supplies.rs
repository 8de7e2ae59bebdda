//! Picks the files that supply each part: those that the lock records, or else those of the first provider.
//!
//! The choice never depends on what else is asked for, so a prewarmed cache serves any smaller request.

use std::collections::BTreeMap;

use super::{ComponentRecord, FilesByPart, Follow, Origin, Resolver, Supply, Wanted};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::catalog::quirk::Quirk;
use crate::catalog::{Component, Part, PinnedBy, Platform, Version};
use crate::fetch::archive::LICENSES;
use crate::plan::provider::{OWN, Offer, PUBLISHED, Provider, Query};
use crate::plan::selection::AUTO;

/// The files for one part.
struct Choice<'a> {
    offers: Vec<Offer>,
    /// `None` for the user's own files.
    provider: Option<&'static dyn Provider>,
    /// The record that they were taken from.
    record: Option<&'a ComponentRecord>,
}

impl<'a> Resolver<'a> {
    /// Fails unless every wanted part can be had. What a quirk declares to be missing becomes a warning.
    pub(super) fn supplies(&self, wanted: &Wanted, warnings: &mut Vec<String>) -> Result<Vec<Supply>> {
        let component = &wanted.component;
        let (mut supplies, mut additions) = (Vec::<Supply>::new(), Vec::new());
        let mut parts: Vec<_> = component.parts.iter().copied().filter(|part| wanted.parts.contains(part)).collect();
        parts.sort_by_key(|part| *part != component.essential_part);
        for part in parts {
            let query = self.query(component, part);
            let mut choice = match self.choose_files(&query) {
                Ok(choice)
                    if self.is_recorded_as_absent(wanted) && choice.record.is_none() && choice.provider.is_some() =>
                {
                    continue;
                }
                Ok(choice) => choice,
                Err(error)
                    if !wanted.required && (self.is_recorded_as_absent(wanted) || self.is_unpublished(component)) =>
                {
                    let start = format!("{} is incomplete or left out: ", component.name);
                    let is_new = !warnings.iter().any(|other| other.starts_with(&start));
                    warnings.extend(is_new.then(|| start + error.without_details()));
                    continue;
                }
                Err(error) => return Err(error),
            };
            choice.offers.retain(|offer| self.may_have(&query, offer));
            for (position, offer) in choice.offers.iter().enumerate() {
                // The few files that a part takes of another offer are stored under their own parts.
                let parts = offer.only.iter().map(|path| Part::of(path)).chain(offer.only.is_empty().then_some(part));
                let mut supply =
                    Supply { parts: parts.collect(), platform: query.platform, offer: offer.clone(), mends: None };
                if position == 0 {
                    additions.extend(files_of_other_parts(&query, &supply, wanted));
                    additions.extend(system_stub(&query, &supply, wanted));
                }
                additions.extend(self.mend(&query, &choice, offer, warnings));
                if let Some(other) = supplies.iter_mut().find(|other| {
                    other.name() == offer.name() && other.quirks == offer.quirks && other.only == offer.only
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

    /// What a lock records of a component: the files of each part that has any.
    pub fn record(&self, wanted: &Wanted) -> ComponentRecord {
        let component = &wanted.component;
        let mut record = ComponentRecord {
            release: self.release_of(component).cloned(),
            version: self.version_of(component).cloned(),
            deps: component.deps.clone(),
            ..ComponentRecord::default()
        };
        for query in wanted.parts.iter().map(|part| self.query(component, *part)) {
            let Some(choice) = self.choose_files(&query).ok().filter(|choice| choice.provider.is_some()) else {
                continue;
            };
            let quirks =
                choice.offers.iter().flat_map(|offer| &offer.quirks).filter(|quirk| lacks_files(quirk, &query));
            let mending: Vec<_> = quirks.flat_map(|quirk| self.mending(&query, &choice, quirk)).collect();
            for (table, offers) in [(&mut record.files, choice.offers), (&mut record.mended_by, mending)] {
                if !offers.is_empty() {
                    table
                        .entry(query.platform)
                        .or_default()
                        .insert(query.part, offers.iter().map(Offer::name).collect());
                }
            }
        }
        record
    }

    fn choose_files(&self, query: &Query) -> Result<Choice<'a>> {
        let (component, is_strict) = (query.component, self.follow == Follow::Strictly);
        for provider in OWN {
            let offers = provider.offers(query, self.index)?;
            let Some(first) = offers.first() else { continue };
            let replacement = self.request.override_of(&component.name).map(|replacement| replacement.shareable());
            if is_strict
                && replacement.is_some_and(|used| !self.sets.iter().any(|set| set.selection.overrides.contains(&used)))
            {
                return Err(self.out_of_date(first.name()));
            }
            return Ok(Choice { offers, provider: None, record: None });
        }
        for (_, record) in self.records_of(component) {
            let Some(names) = recorded(&record.files, query) else { continue };
            match self.recall(query, names) {
                Ok((provider, offers)) => return Ok(Choice { offers, provider, record: Some(record) }),
                // A pinned list, once it has been read, may turn out not to have the component.
                Err(error) if is_strict && !self.is_listed_by_lock(query, &names[0]) => return Err(error),
                Err(_) => {}
            }
        }
        let mut candidates = Vec::new();
        for provider in self.providers_for(component) {
            let offers = provider.offers(query, self.index)?;
            let is_complete = !offers.is_empty() && offers.iter().all(|offer| offer.flaw().is_none());
            if is_complete {
                candidates.clear();
            }
            candidates.extend((!offers.is_empty()).then_some(Choice {
                offers,
                provider: Some(provider),
                record: None,
            }));
            if is_complete {
                break;
            }
        }
        let choice = candidates.into_iter().next().ok_or_else(|| self.unavailable(query))?;
        match choice.offers.iter().find(|offer| is_strict && !self.is_pinned_by_lock(query, offer)) {
            Some(offer) => Err(self.out_of_date(offer.name())),
            None => Ok(choice),
        }
    }

    fn providers_for(&self, component: &Component) -> Vec<&'static dyn Provider> {
        let suits = |provider: &&dyn Provider| provider.is_choice_for(component);
        let listed: Vec<_> = self.providers.iter().copied().filter(suits).collect();
        if listed.is_empty() { PUBLISHED.into_iter().filter(suits).collect() } else { listed }
    }

    fn recall(&self, query: &Query, names: &[String]) -> Result<(Option<&'static dyn Provider>, Vec<Offer>)> {
        let recall = |name: &String| {
            let found =
                PUBLISHED.into_iter().find_map(|provider| Some((provider, provider.recall(query, self.index, name)?)));
            found
                .filter(|(_, offer)| offer.pinned_by() != PinnedBy::Catalog || self.is_listed_by_lock(query, name))
                .ok_or_else(|| {
                    let version = query.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
                    self.out_of_date(format!("{name} as {}{version}", query.component.name))
                })
        };
        let (providers, offers): (Vec<_>, _) = names.iter().map(recall).collect::<Result<_>>()?;
        Ok((providers.first().copied(), offers))
    }

    /// Whether the lock pins, in place of the file, the list that names it.
    fn is_listed_by_lock(&self, query: &Query, list: &str) -> bool {
        self.index
            .lock
            .redistribs
            .iter()
            .any(|pin| pin.product == query.component.product && pin.remote().filename == list)
    }

    fn is_pinned_by_lock(&self, query: &Query, offer: &Offer) -> bool {
        let is_planned = self.sets.iter().any(|set| set.plan.contains_key(&self.name_in_lock(query.component)));
        let has_list = |release: &Version| {
            self.index
                .lock
                .redistribs
                .iter()
                .any(|pin| pin.product == query.component.product && pin.release.agrees_with(release))
        };
        match offer.pinned_by() {
            PinnedBy::Lock => is_planned,
            PinnedBy::Manifest => query.release.as_ref().is_some_and(has_list),
            _ => false,
        }
    }

    /// Whether the release has no such component for this platform, from any provider.
    fn is_unpublished(&self, component: &Component) -> bool {
        let query = self.query(component, component.essential_part);
        // A local installation takes the place of the release.
        if query.installation.is_some() {
            return self.choose_files(&query).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        }
        let mut all = OWN.into_iter().chain(PUBLISHED);
        all.all(|provider| provider.offers(&query, self.index).is_ok_and(|offers| offers.is_empty()))
    }

    /// Whether the set was locked with every component that its release had, and this one was not among them.
    fn is_recorded_as_absent(&self, wanted: &Wanted) -> bool {
        let component = &wanted.component;
        let Some(set) = self.sets.first().filter(|_| self.follow == Follow::Strictly && !wanted.required) else {
            return false;
        };
        let query = self.query(component, component.essential_part);
        set.selection.components.is_empty()
            && set.selection.listed_providers() == self.request.listed_providers()
            && set.selection.override_of(&component.name).is_none()
            && set.plan.get(&component.name).is_none_or(|record| {
                record.release == query.release && record.files.values().all(|files| !files.contains_key(&query.part))
            })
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

    /// The supplies that make up for what the offer lacks, and a warning where none can.
    fn mend(&self, query: &Query, choice: &Choice, offer: &Offer, warnings: &mut Vec<String>) -> Vec<Supply> {
        let mut supplies = Vec::new();
        for quirk in offer.quirks.iter().filter(|quirk| quirk.is_incomplete || lacks_files(quirk, query)) {
            let mending = if quirk.is_incomplete { Vec::new() } else { self.mending(query, choice, quirk) };
            if mending.is_empty() {
                let what = if quirk.is_incomplete {
                    "is incomplete".into()
                } else {
                    format!("lacks {}", report::list(&quirk.lacks))
                };
                let way_out = self.way_to_complete(&Query { only: &quirk.lacks, ..query.clone() }, choice);
                let warning = format!("{} {what} ({}); {way_out}", offer.name(), quirk.consequence);
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
            supplies.extend(mending.into_iter().map(|offer| Supply {
                parts: quirk.lacks.iter().map(|path| Part::of(path)).collect(),
                platform: query.platform,
                offer: Offer { only: quirk.lacks.clone(), ..offer },
                mends: Some(quirk.consequence.clone()),
            }));
        }
        supplies
    }

    /// The files of another provider that hold what the quirk says is missing.
    fn mending(&self, query: &Query, choice: &Choice, quirk: &Quirk) -> Vec<Offer> {
        let query = &Query { only: &quirk.lacks, ..query.clone() };
        if let Some(record) = choice.record {
            let names = recorded(&record.mended_by, query).map_or(&[][..], Vec::as_slice);
            return self.recall(query, names).map(|(_, offers)| offers).unwrap_or_default();
        }
        let is_usable = |offer: &Offer| {
            offer.artifact().is_some() && (self.follow != Follow::Strictly || self.is_pinned_by_lock(query, offer))
        };
        let others =
            self.providers.iter().filter(|other| choice.provider.is_none_or(|chosen| chosen.name() != other.name()));
        let mut all = others.filter_map(|other| other.offers(query, self.index).ok());
        all.find(|offers| !offers.is_empty() && offers.iter().all(is_usable)).unwrap_or_default()
    }

    fn way_to_complete(&self, query: &Query, choice: &Choice) -> String {
        let is_complete =
            |offer: &Offer| offer.flaw().is_none() && !offer.quirks.iter().any(|quirk| lacks_files(quirk, query));
        let has_it = |provider: &&dyn Provider| {
            provider.offers(query, self.index).is_ok_and(|offers| !offers.is_empty() && offers.iter().all(is_complete))
        };
        let lock = |more: &[Setting]| self.request.lock_command(more);
        match (self.providers.iter().copied().find(has_it), PUBLISHED.into_iter().find(has_it)) {
            (Some(provider), _) if choice.record.is_some() => {
                format!("{} pins the {} that replaces it", lock(&[]), provider.noun())
            }
            (None, Some(provider)) => {
                format!(
                    "the {} is complete, so run again with {} and a source that has it",
                    provider.noun(),
                    self.setting_for(provider)
                )
            }
            _ => format!("if NVIDIA has an archive, {} pins it", lock(&[Setting::new("--source", "nvidia")])),
        }
    }

    /// What to try if no source gives the chosen file: each later provider that has the part too.
    fn other_ways(&self, query: &Query, chosen: &dyn Provider) -> Vec<String> {
        let earlier: Vec<_> =
            self.providers.iter().map(|provider| provider.name()).take_while(|name| *name != chosen.name()).collect();
        let is_other = |other: &&dyn Provider| other.name() != chosen.name() && !earlier.contains(&other.name());
        let has_it = |other: &&dyn Provider| other.offers(query, self.index).is_ok_and(|offers| !offers.is_empty());
        let way = |other: &dyn Provider| {
            let from = hint::setting("--from", report::join(earlier.iter().chain([&other.name()]), ","));
            format!("if a source has the {} instead, add {from}", other.noun())
        };
        // Nearly every mirror has the first provider's files, and then it is not worth reading another table.
        let is_worth_naming = |other: &&dyn Provider| other.is_in_auto() || !earlier.is_empty();
        PUBLISHED.into_iter().filter(is_other).filter(is_worth_naming).filter(has_it).map(way).collect()
    }

    /// The setting that lets the request take the provider's files.
    fn setting_for(&self, provider: &dyn Provider) -> Hint {
        // The last of `auto` is the one that mirrors lack, so the other provider takes its place.
        let auto = [PUBLISHED[0].name().to_owned()];
        let listed = self.request.listed_providers().unwrap_or(&auto).iter().map(String::as_str);
        let names = if provider.is_in_auto() && self.providers.iter().all(|own| own.is_in_auto()) {
            AUTO.into()
        } else {
            report::join(listed.chain([provider.name()]), ",")
        };
        hint::setting("--from", names)
    }

    /// The hint names only what can help.
    fn unavailable(&self, query: &Query) -> Error {
        let (component, listed) = (query.component, self.providers_for(query.component));
        let has_it = |other: &&dyn Provider| other.offers(query, self.index).is_ok_and(|offers| !offers.is_empty());
        let hint = (PUBLISHED.into_iter().find(has_it))
            .map(|other| format!("only the {} has it; run again with {}", other.noun(), self.setting_for(other)))
            .or_else(|| PUBLISHED.into_iter().find_map(|provider| provider.way_to_offer(query, self.index)))
            .unwrap_or_else(|| {
                "leave it out, choose another version, or give an archive of your own as an override".into()
            });
        let kinds = report::join(listed.iter().map(|provider| provider.noun()), " or ");
        let of_release = query.release.as_ref().map(|release| format!(" of {} {release}", component.product));
        Error::request(format!(
            "no known {kinds}{} holds the {} of {} for {}",
            of_release.unwrap_or_default(),
            query.part,
            component.name,
            query.platform
        ))
        .with_hint(hint)
    }
}

fn recorded<'a>(table: &'a BTreeMap<Platform, FilesByPart>, query: &Query) -> Option<&'a Vec<String>> {
    table.get(&query.platform)?.get(&query.part).filter(|names| !names.is_empty())
}

fn lacks_files(quirk: &Quirk, query: &Query) -> bool {
    quirk.lacks.iter().any(|path| [query.component.part_of(path), Part::of(path)].contains(&query.part))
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
