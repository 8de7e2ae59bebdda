//! NVIDIA's `.tar.xz` archives, which its release lists name.

use std::collections::BTreeSet;

use super::{Build, Learner, NeededPins, Offer, Origin, PinIndex, Provider, Query, Release, Remedy};
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::hint::{self, Setting};
use crate::base::report;
use crate::catalog::redist::{self, ANY_PLATFORM};
use crate::catalog::{
    ArchivePin, Artifact, Component, PinnedBy, Pins, Platform, Product, RedistribPin, Remote, Version,
};
use crate::fetch::source::Fault;

pub struct Redist;

/// What NVIDIA's release list says of one component on one platform.
pub enum Listing<'a> {
    Found(&'a ArchivePin, PinnedBy),
    Unread(&'a RedistribPin),
    Absent,
}

impl Provider for Redist {
    fn name(&self) -> &'static str {
        "redist"
    }

    fn noun(&self) -> &'static str {
        "archive"
    }

    fn offers(&self, query: &Query, index: &PinIndex) -> Vec<Offer> {
        Vec::from_iter(offer(listing(query, index, query.is_arm_unified())))
    }

    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer> {
        let mut rows = index.rows(|pins| &pins.archives).take_while(|(_, by)| *by == PinnedBy::Lock);
        if let Some((row, by)) = rows.find(|(row, _)| row.path.rsplit('/').next() == Some(filename)) {
            let is_version = query.version.as_ref().is_none_or(|version| version.agrees_with(&row.version));
            return offer(Listing::Found(row, by)).filter(|_| is_version);
        }
        // No source had the release list when the lock was written, so the lock pins that in place of its archives.
        let (pin, _) = redistrib(index, query.component.product, query.release.as_ref()?)?;
        offer(listing(query, index, query.is_arm_unified())).filter(|_| pin.remote().filename == filename)
    }

    fn is_choice_for(&self, component: &Component) -> bool {
        !component.redist.keys.is_empty()
    }

    fn way_to_offer(&self, query: &Query, index: &PinIndex) -> Option<String> {
        let (component, release) = (query.component, query.release.as_ref()?);
        if let Some(since) = component.redist.unlisted_since.as_ref().filter(|since| release.is_at_least(since)) {
            let last = releases(component.product, index).into_iter().filter(|earlier| *earlier < since).max()?;
            let flag = format!("--{}", component.release_setting.as_ref()?.replace('_', "-"));
            return Some(format!(
                "NVIDIA's release lists no longer have it from {since} on; take that of an earlier release with {}, or use the installed one",
                hint::setting(flag, last)
            ));
        }
        if matches!(listing(query, index, true), Listing::Found(..)) {
            let servers = hint::setting("--platform", Platform::Sbsa.variable_value());
            return Some(format!("only the archive for Arm servers has it; to take that, run again with {servers}"));
        }
        let lock = query.request.lock_command(&[Setting::new("--source", "nvidia")]);
        (self.is_choice_for(component) && redistrib(index, component.product, release).is_none())
            .then(|| format!("if NVIDIA has an archive, {lock} pins the release list that names it"))
    }

    fn pins(&self, query: &Query, index: &PinIndex) -> NeededPins {
        let mut pins = Pins::default();
        let pinned = query.release.as_ref().and_then(|release| redistrib(index, query.component.product, release));
        pins.redistribs.extend(pinned.map(|(pin, _)| pin.clone()));
        // Without Tegra's row, a Tegra build would take the lock's row for Arm servers.
        for platform in
            [query.platform].into_iter().chain((query.platform == Platform::Sbsa).then_some(Platform::Tegra))
        {
            if let Listing::Found(row, _) = listing(&Query { platform, ..query.clone() }, index, query.is_arm_unified())
            {
                pins.archives.push(row.clone());
            }
        }
        NeededPins { pins, splittable: Vec::new() }
    }

    /// A pinned release list that no source has stays pinned, and is read when one of its archives is needed.
    fn learn_files(&self, queries: &[Query], learner: &mut Learner) -> Result<()> {
        let unread = |query: &Query| match listing(query, &learner.index, true) {
            Listing::Unread(pin) => Some(pin.clone()),
            _ => None,
        };
        for pin in queries.iter().filter_map(unread).collect::<BTreeSet<_>>() {
            if !learner.is_first_to_ask(pin.sha256) {
                continue;
            }
            match learner.store.redistrib(&pin) {
                Ok(json) => learner.index.read_redistrib(&pin, &json)?,
                Err(_) => report::note(format!(
                    "no source has {}'s {}, so the lock pins that file but does not list its archives",
                    pin.product,
                    pin.remote().filename
                )),
            }
        }
        Ok(())
    }
}

/// The versions of a product other than CUDA that have archives.
pub fn builds<'a>(product: Product, index: &'a PinIndex) -> Vec<Build<'a>> {
    let keys = Component::main_of(product).redist.keys;
    let rows = index.rows(|pins| &pins.archives).filter(|(row, _)| row.product == product && keys.contains(&row.name));
    let build = |(row, _): (&'a ArchivePin, _)| {
        let cuda_major = row.variant.as_ref().map(Version::major);
        Some(Build { version: &row.version, cuda_major, platform: row.platform.parse().ok()? })
    };
    rows.filter_map(build).collect()
}

/// The releases whose list is pinned, whether or not it has been read.
pub fn releases(product: Product, index: &PinIndex) -> Vec<&Version> {
    let rows = index.rows(|pins| &pins.redistribs).filter(|(row, _)| row.product == product);
    rows.map(|(row, _)| &row.release).collect()
}

/// The versions that a component of the toolkit may be given as its own.
pub fn component_versions<'a>(component: &Component, cuda: &Version, index: &'a PinIndex) -> Vec<&'a Version> {
    of_major(index, component, cuda).map(|(row, _)| &row.version).collect()
}

/// The names in a CUDA release's list, each of which can be asked for as a component.
pub fn listed_names<'a>(cuda: &Version, index: &'a PinIndex) -> BTreeSet<&'a str> {
    let rows =
        index.rows(|pins| &pins.archives).filter(|(row, _)| row.product == Product::CUDA && row.release == *cuda);
    rows.map(|(row, _)| row.name.as_str()).collect()
}

/// Whether the release has, or may have, a component that the table does not describe.
pub fn may_list(query: &Query, index: &PinIndex) -> bool {
    let is_listed = |release: &Version| archives_of(index, query.component, release).next().is_some();
    query.release.as_ref().is_some_and(is_listed) || matches!(listing(query, index, true), Listing::Unread(_))
}

/// The pinned list that names the offer's file. It prefers the list that is named as the user typed the version.
pub fn list_behind<'a>(query: &Query, index: &'a PinIndex, offer: &Offer) -> Option<&'a RedistribPin> {
    let (product, release) = (query.component.product, query.release.as_ref()?);
    self::offer(listing(query, index, true)).filter(|listed| listed.name() == offer.name())?;
    let typed = query.request.versions.get(&product).filter(|typed| typed.agrees_with(release));
    let as_typed =
        index.rows(|pins| &pins.redistribs).find(|(row, _)| row.product == product && Some(&row.release) == typed);
    Some(as_typed.or_else(|| redistrib(index, product, release))?.0)
}

/// Takes from the sources what makes a release known. It fails if they do not answer.
pub fn learn_release(release: &Release, learner: &mut Learner) -> Result<()> {
    let (product, number) = (release.product, release.version.release());
    if !Redist.is_choice_for(&Component::main_of(product)) {
        return Ok(());
    }
    if let Some(pin) = redistrib(&learner.catalog, product, &number).map(|(pin, _)| pin.clone()) {
        return if release.is_new {
            learner.index.read_redistrib(&pin, &learner.store.redistrib(&pin)?)
        } else {
            Ok(())
        };
    }
    match download_redistrib(learner, product, &number) {
        Ok((pins, source)) => learner.accept(pins, &source),
        Err(_) if !release.is_new && redistrib(&learner.index, product, &number).is_none() => {
            report::note(format!(
                "no source has NVIDIA's release list of {product} {number}, so the lock pins no archive of it"
            ));
            Ok(())
        }
        Err(error) => Err(error),
    }
}

fn offer(listing: Listing) -> Option<Offer> {
    let origin = match listing {
        Listing::Found(row, by) => {
            let artifact = Artifact::new(Remote::redist(row.product, &row.path), row.sha256, by);
            Origin::Pinned(Artifact { size_hint: row.size, is_size_exact: row.size > 0, ..artifact }.into())
        }
        Listing::Unread(pin) => Origin::Unread(pin.clone()),
        Listing::Absent => return None,
    };
    Some(Offer::new(origin, Remedy::OtherVersion))
}

/// With `servers_suit_tegra`, Tegra takes the archive for Arm servers where it has none of its own.
pub fn listing<'a>(query: &Query, index: &'a PinIndex, servers_suit_tegra: bool) -> Listing<'a> {
    let component = query.component;
    let Some((release, cuda)) = query.release.as_ref().zip(query.cuda.as_ref()) else { return Listing::Absent };
    let own_version = query.version.as_ref().filter(|_| query.request.component_versions.contains_key(&component.name));
    let mut rows: Vec<_> = match own_version {
        Some(version) => of_major(index, component, cuda).filter(|(row, _)| row.version == *version).collect(),
        None => archives_of(index, component, release).collect(),
    };
    rows.retain(|(row, _)| {
        row.variant.as_ref().is_none_or(|built| built.major() == cuda.major() && cuda.is_at_least(built))
    });
    let on = |key: &str| {
        let rows = rows.iter().filter(|(row, _)| row.platform == key);
        rows.min_by_key(|(row, by)| (std::cmp::Reverse(&row.variant), *by != PinnedBy::Lock))
    };
    let servers = (servers_suit_tegra && query.platform == Platform::Tegra).then_some(Platform::Sbsa.key());
    if let Some((row, by)) = [query.platform.key()].into_iter().chain(servers).chain([ANY_PLATFORM]).find_map(on) {
        return Listing::Found(row, *by);
    }
    match redistrib(index, component.product, release) {
        Some((pin, _)) if own_version.is_none() && Redist.is_choice_for(component) && !has_read(index, pin) => {
            Listing::Unread(pin)
        }
        _ => Listing::Absent,
    }
}

/// NVIDIA names some cuDNN release lists by three numbers, some by four, and some by both; the closest name wins.
fn redistrib<'a>(index: &'a PinIndex, product: Product, version: &Version) -> Option<(&'a RedistribPin, PinnedBy)> {
    let rows = index.rows(|pins| &pins.redistribs);
    let rows = rows.filter(|(row, _)| row.product == product && row.release.agrees_with(version));
    rows.min_by_key(|(row, _)| (!has_read(index, row), row.release != *version))
}

/// A lock holds only some of a release list's rows, so it does not count.
pub fn has_read(index: &PinIndex, pin: &RedistribPin) -> bool {
    let mut rows = index.rows(|pins| &pins.archives);
    rows.any(|(row, by)| by != PinnedBy::Lock && row.product == pin.product && row.release == pin.release)
}

/// The component's archives, for any platform, at this version of its product.
pub(super) fn archives_of<'a>(
    index: &'a PinIndex,
    component: &Component,
    version: &Version,
) -> impl Iterator<Item = (&'a ArchivePin, PinnedBy)> {
    index.rows(|pins| &pins.archives).filter(move |(row, _)| {
        let is_version =
            || if row.product == Product::CUDA { row.release == *version } else { row.version.agrees_with(version) };
        row.product == component.product && component.redist.keys.contains(&row.name) && is_version()
    })
}

/// The archives of a component of the toolkit, in every release of one CUDA major.
fn of_major<'a>(
    index: &'a PinIndex,
    component: &Component,
    cuda: &Version,
) -> impl Iterator<Item = (&'a ArchivePin, PinnedBy)> {
    index.rows(|pins| &pins.archives).filter(move |(row, _)| {
        row.product == Product::CUDA && row.release.major() == cuda.major() && component.redist.keys.contains(&row.name)
    })
}

/// The release list's own pin and all of its archives, and the source that gave it.
pub(super) fn download_redistrib(learner: &Learner, product: Product, release: &Version) -> Result<(Pins, String)> {
    learner.read_small(&RedistribPin::remote_of(product, release), None, |json| {
        let pin = RedistribPin { product, release: release.clone(), sha256: Sha256::of(&json), from_server: true };
        let archives = redist::parse(&pin, &json).map_err(|error| Fault::Refused(error.to_string()))?;
        Ok(Pins { redistribs: vec![pin], archives, ..Pins::default() })
    })
}
