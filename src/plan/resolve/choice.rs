//! Chooses the files of one part: the user's own, those that were chosen earlier, or those of the first provider.
//!
//! The choice never depends on what else is asked for, so a prewarmed cache serves any smaller request.

use super::Resolver;
use crate::base::error::{Error, Result};
use crate::base::{hint, report};
use crate::catalog::conda::Package;
use crate::catalog::quirk::Quirk;
use crate::catalog::{Component, Dependencies, OtherWay, Version};
use crate::plan::provider::{self, Conda, Offer, PinIndex, Provider, Query, Wheels, own};

pub struct Choice {
    /// `None` for the user's own files.
    pub provider: Option<&'static dyn Provider>,
    pub offers: Vec<Offer>,
    /// These supply the few files that a quirk says the others lack.
    pub mending: Vec<Offer>,
}

/// Choices that were made earlier, which the resolver takes as they are. By default there are none.
pub trait Earlier {
    /// That of a component or a toolchain.
    fn version(&self, _name: &str) -> Option<&Version> {
        None
    }

    fn dependencies(&self, _component: &str) -> Option<&Dependencies> {
        None
    }

    fn files(&self, _query: &Query, _index: &PinIndex) -> Result<Option<Choice>> {
        Ok(None)
    }

    /// A toolchain's files. `packages` says how each is laid out.
    fn packages(&self, _toolchain: &str, _packages: &[Package], _index: &PinIndex) -> Result<Option<Vec<Offer>>> {
        Ok(None)
    }

    /// Whether the release had no such part when the choices were made.
    fn leaves_out(&self, _query: &Query) -> bool {
        false
    }

    /// Fails if the file may not be chosen besides. A toolchain has no query.
    fn admit(&self, _offer: &Offer, _query: Option<&Query>, _index: &PinIndex) -> Result<()> {
        Ok(())
    }
}

impl Earlier for () {}

impl Choice {
    /// The quirks that leave the part without files that it needs, each with its file.
    pub(super) fn gaps<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = (&'a Offer, &'a Quirk)> {
        let quirks = self.offers.iter().flat_map(|offer| offer.quirks.iter().map(move |quirk| (offer, quirk)));
        quirks.filter(|(_, quirk)| quirk.is_incomplete || (query.is_short_of_files(quirk) && self.mending.is_empty()))
    }
}

impl Resolver<'_> {
    pub fn choose(&self, query: &Query) -> Result<Choice> {
        if let Some(offer) = own::offer(query)? {
            return self.made_whole(query, Choice { provider: None, offers: vec![offer], mending: Vec::new() });
        }
        if let Some(choice) = self.earlier.files(query, self.index)? {
            return Ok(choice);
        }
        let mut first_gap = None;
        for provider in self.providers_for(query.component) {
            let offers = provider.offers(query, self.index);
            if offers.is_empty() {
                continue;
            }
            match self.made_whole(query, Choice { provider: Some(provider), offers, mending: Vec::new() }) {
                Ok(choice) => return self.earlier.admit(&choice.offers[0], Some(query), self.index).map(|()| choice),
                Err(gap) => first_gap = first_gap.or(Some(gap)),
            }
        }
        Err(first_gap.unwrap_or_else(|| self.unavailable(query)))
    }

    /// Adds the files that a quirk says are missing, and fails if no provider has them.
    fn made_whole(&self, query: &Query, mut choice: Choice) -> Result<Choice> {
        let Some((offer, quirk)) = choice.gaps(query).next() else { return Ok(choice) };
        let lacking = Query { only: &quirk.lacks, ..query.clone() };
        let offers = self.providers.iter().filter(|_| !quirk.is_incomplete).map(|one| one.offers(&lacking, self.index));
        let Some(mending) = offers.into_iter().find(|offers| !offers.is_empty()) else {
            return Err(Error::request(describe_gap(offer, quirk)).with_hint(self.way_to_get(&lacking)));
        };
        choice.mending = mending.into_iter().map(|offer| Offer { only: quirk.lacks.clone(), ..offer }).collect();
        Ok(choice)
    }

    fn providers_for(&self, component: &Component) -> Vec<&'static dyn Provider> {
        let suits = |provider: &&dyn Provider| provider.is_choice_for(component);
        let listed: Vec<_> = self.providers.iter().copied().filter(suits).collect();
        if listed.is_empty() { provider::ALL.into_iter().filter(suits).collect() } else { listed }
    }

    /// What to try if no source gives the chosen file: each later provider that has the part too, or may have it.
    pub(super) fn other_ways(&self, query: &Query, chosen: &'static dyn Provider) -> Vec<OtherWay> {
        let earlier: Vec<_> = self.providers.iter().copied().take_while(|provider| *provider != chosen).collect();
        let way = |other: &'static dyn Provider| {
            let is_conda = other == &Conda as &dyn Provider;
            // Nearly every mirror has wheels, so for those it is not worth reading the table of packages.
            if other == chosen || earlier.contains(&other) || (is_conda && chosen == &Wheels as &dyn Provider) {
                return None;
            }
            let is_pinned = !other.offers(query, self.index).is_empty();
            let from = provider::names(&[&earlier[..], &[other]].concat());
            (is_pinned || (is_conda && other.way_to_offer(query, self.index).is_some())).then(|| OtherWay {
                noun: other.noun().into(),
                from,
                is_pinned,
            })
        };
        provider::ALL.into_iter().filter_map(way).collect()
    }

    /// It names only what can help.
    fn way_to_get(&self, query: &Query) -> String {
        let listed = self.providers_for(query.component);
        let has_it =
            |other: &&'static dyn Provider| !listed.contains(other) && !other.offers(query, self.index).is_empty();
        let elsewhere = provider::ALL.into_iter().find(has_it).map(|other| {
            let from = hint::setting("--from", provider::adding(other, self.request));
            format!("the {} has it, so run again with {from}", other.noun())
        });
        let unpinned =
            |providers: &[&dyn Provider]| providers.iter().find_map(|one| one.way_to_offer(query, self.index));
        let ways = match elsewhere {
            Some(elsewhere) => unpinned(&listed).into_iter().chain([elsewhere]).collect(),
            None => Vec::from_iter(unpinned(&listed).or_else(|| unpinned(&provider::ALL))),
        };
        match ways.is_empty() {
            true => "leave it out, choose another version, or give an archive of your own as an override".into(),
            false => ways.join("; or, "),
        }
    }

    fn unavailable(&self, query: &Query) -> Error {
        let (component, part, platform) = (query.component, query.part, query.platform);
        let kinds = report::join(self.providers_for(component).iter().map(|provider| provider.noun()), " or ");
        let release = query.release.as_ref().map(|release| format!(" of {} {release}", component.product));
        let release = release.unwrap_or_default();
        Error::request(format!("no known {kinds}{release} holds the {part} of {} for {platform}", component.name))
            .with_hint(self.way_to_get(query))
    }
}

pub(super) fn describe_gap(offer: &Offer, quirk: &Quirk) -> String {
    let what =
        if quirk.is_incomplete { "is incomplete".into() } else { format!("lacks {}", report::list(&quirk.lacks)) };
    format!("{} {what} ({})", offer.name(), quirk.consequence)
}
