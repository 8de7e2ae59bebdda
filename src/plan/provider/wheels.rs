//! NVIDIA's Python wheels. They can be read in part, and pip can supply them.

use super::{Build, Learner, NeededPins, Offer, Origin, PinIndex, Provider, Query, Release, Remedy, Splittable};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::requirement::{Requirement, TOOLKIT_PROJECT};
use crate::catalog::{
    Artifact, Component, Part, PinnedBy, Pins, Platform, Product, ReleasePin, StubPin, Version, WheelName, WheelPin,
};
use crate::fetch::archive::wheel;

pub struct Wheels;

impl Provider for Wheels {
    fn name(&self) -> &'static str {
        "wheels"
    }

    fn noun(&self) -> &'static str {
        "wheel"
    }

    fn offers(&self, query: &Query, index: &PinIndex) -> Vec<Offer> {
        let query = &with_version_of_files(query);
        // The wheels for Arm are built for servers.
        let is_asked_for =
            query.request.listed_providers().is_some_and(|names| names.iter().any(|name| name == self.name()));
        let suits = query.platform != Platform::Tegra || query.is_arm_unified() || is_asked_for;
        let best = files(query, index).into_iter().next().filter(|_| suits && holds_part(query));
        Vec::from_iter(best.map(|(wheel, by)| offer(query, index, wheel, by)))
    }

    fn recall(&self, query: &Query, index: &PinIndex, filename: &str) -> Option<Offer> {
        let (wheel, by) = index.rows(|pins| &pins.wheels).find(|(row, _)| row.filename.text == filename)?;
        let wanted = with_version_of_files(query).version;
        let is_version = wanted.is_none_or(|version| version.agrees_with(&wheel.filename.version));
        (is_version && Some(&wheel.filename.project) == project(query).as_ref()).then(|| offer(query, index, wheel, by))
    }

    fn is_choice_for(&self, component: &Component) -> bool {
        component.wheel.project.is_some() || !component.redist.keys.is_empty()
    }

    fn way_to_offer(&self, query: &Query, index: &PinIndex) -> Option<String> {
        (holds_part(query) && !files(query, index).is_empty()).then(|| {
            let flag = hint::setting("--from", self.name());
            format!("only the wheel for Arm servers has it; to take that, run again with {flag}")
        })
    }

    fn pins(&self, query: &Query, index: &PinIndex) -> NeededPins {
        let (component, mut needed) = (query.component, NeededPins::default());
        if let Some(cuda) =
            query.release.as_ref().filter(|_| component.product == Product::CUDA && project(query).is_some())
        {
            let pin = |version: &Version| ReleasePin {
                cuda: cuda.clone(),
                component: component.name.clone(),
                version: version.clone(),
            };
            needed.pins.releases.extend(index.toolkit_version(component, cuda).map(pin));
        }
        if let Some((wheel, by)) = files(&with_version_of_files(query), index).into_iter().next() {
            let (artifact, stub_pins) = (artifact(component, index, wheel, by), stub_pins(index, wheel));
            needed.pins.wheels.push(wheel.clone());
            needed.pins.parts.extend(artifact.part_pins.clone());
            needed.pins.stubs.extend(stub_pins.iter().cloned());
            needed.splittable.push(Splittable::new(component, artifact, stub_pins));
        }
        needed
    }

    fn learn_files(&self, queries: &[Query], learner: &mut Learner) -> Result<()> {
        let known_releases = learner.catalog.versions(Product::CUDA, None);
        // Of the components that are taken only when named, the catalog has the wheels of only some releases.
        let may_be_unknown = |query: &&Query| {
            let (name, request) = (&query.component.name, query.request);
            query.component.product == Product::CUDA
                && (query.cuda.as_ref().is_some_and(|cuda| !known_releases.contains(cuda))
                    || (query.component.on_demand && request.names(name))
                    || request.component_versions.contains_key(name))
        };
        let mut failures = Vec::new();
        for query in queries.iter().filter(may_be_unknown) {
            let Some((project, version)) = project(query).zip(query.version.as_ref()) else { continue };
            if files(query, &learner.catalog).is_empty()
                && learner.is_first_to_ask(format!("{project} {version} {}", query.platform))
            {
                match survey(learner, &project, Some(version), query.platform) {
                    Ok((wheels, source)) => learner.accept(Pins { wheels, ..Pins::default() }, &source)?,
                    Err(error) if files(query, &learner.index).is_empty() => failures.push(error),
                    Err(_) => {}
                }
            }
        }
        if !failures.is_empty() {
            report::warn(format!(
                "these components have no wheel in the lock, and will come from their archives:\n{}",
                report::join(failures, "\n")
            ));
        }
        Ok(())
    }
}

/// The versions of a product other than CUDA that have wheels.
pub fn builds<'a>(product: Product, index: &'a PinIndex) -> Vec<Build<'a>> {
    let prefix = format!("{}-cu", Component::main_of(product).wheel.project.unwrap_or_default());
    let build = |(row, _): (&'a WheelPin, _)| {
        let cuda_major = Some(row.filename.project.strip_prefix(&prefix)?.parse().ok()?);
        let platform =
            [Platform::X86_64, Platform::Sbsa].into_iter().find(|platform| row.filename.runs_on(platform.cpu()))?;
        Some(Build { version: &row.filename.version, cuda_major, platform })
    };
    index.rows(|pins| &pins.wheels).filter_map(build).collect()
}

/// The versions that a component of the toolkit may be given as its own.
pub fn component_versions<'a>(component: &Component, cuda: &Version, index: &'a PinIndex) -> Vec<&'a Version> {
    let project = component.wheel_project(cuda.major());
    let names = index.rows(|pins| &pins.wheels).map(|(row, _)| &row.filename);
    names.filter(|name| Some(&name.project) == project.as_ref()).map(|name| &name.version).collect()
}

/// Takes from the sources what makes a release known. It fails if they do not answer.
pub fn learn_release(release: &Release, learner: &mut Learner) -> Result<()> {
    let major = release.build.map(|(major, _)| major);
    let Some(project) = project_of_releases(release.product, major).filter(|_| release.is_new) else {
        return Ok(());
    };
    let platform = release.build.map_or(Platform::X86_64, |(_, platform)| platform);
    let (wheels, source) = survey(learner, &project, Some(release.version), platform)?;
    if release.product != Product::CUDA {
        return learner.accept(Pins { wheels, ..Pins::default() }, &source);
    }
    let releases = wheels.iter().map(|toolkit| components_of(learner, toolkit)).collect::<Result<Vec<_>>>()?;
    learner.accept(Pins { releases: releases.concat(), ..Pins::default() }, &source)
}

/// The versions that the sources list, each with whether it is yanked.
pub fn listed_versions(
    product: Product,
    (major, platform): (u32, Platform),
    learner: &Learner,
) -> Vec<(Version, bool)> {
    let Some(project) = project_of_releases(product, Some(major)) else { return Vec::new() };
    let listed = learner.store.sources.listed_wheels(&project, platform.cpu());
    if listed.is_empty() {
        report::note(format!("no source lists {project} for {platform}, so only the known versions are considered"));
    }
    let pinned = learner.index.rows(|pins| &pins.wheels).map(|(row, _)| row);
    let withdrawn =
        pinned.filter(|row| row.yanked && row.filename.project == project).map(|row| (row.filename.clone(), true));
    listed.into_iter().chain(withdrawn).map(|(name, yanked)| (name.version, yanked)).collect()
}

/// Files that a wheel lacks can come only from the version that its quirk names.
fn with_version_of_files<'a>(query: &Query<'a>) -> Query<'a> {
    let quirk = || query.component.wheel.quirks.iter().find(|quirk| quirk.lacks == query.only);
    let version = if query.only.is_empty() {
        query.version.clone()
    } else {
        quirk().and_then(|quirk| quirk.same_files_in.clone())
    };
    Query { version, ..query.clone() }
}

fn project(query: &Query) -> Option<String> {
    query.component.wheel_project(query.cuda.as_ref()?.major())
}

/// The project whose versions are the product's.
fn project_of_releases(product: Product, cuda_major: Option<u32>) -> Option<String> {
    if product == Product::CUDA {
        Some(TOOLKIT_PROJECT.into())
    } else {
        Component::main_of(product).wheel_project(cuda_major?)
    }
}

fn holds_part(query: &Query) -> bool {
    !query.component.wheel.lacks.contains(&query.part)
}

/// The files for the query's version, best first: one that is not yanked, then the first by name.
/// A `.post` build counts only if the version itself has no file, or only yanked ones.
pub fn files<'a>(query: &Query, index: &'a PinIndex) -> Vec<(&'a WheelPin, PinnedBy)> {
    let Some((project, version)) = project(query).zip(query.version.as_ref()) else { return Vec::new() };
    let suits = |name: &WheelName| {
        name.project == project
            && version.numbers() == name.version.numbers()
            && version.may_mean(&name.version)
            && name.runs_on(query.platform.cpu())
    };
    let mut files: Vec<_> = index.rows(|pins| &pins.wheels).filter(|(row, _)| suits(&row.filename)).collect();
    files.sort_by_key(|(row, _)| (row.yanked, row.filename.version != *version, &row.filename.text));
    files
}

fn offer(query: &Query, index: &PinIndex, wheel: &WheelPin, pinned_by: PinnedBy) -> Offer {
    let component = query.component;
    let if_incomplete = match component.redist.keys.is_empty() {
        true => Remedy::OtherVersion,
        false => Remedy::From(super::Redist.name().into()),
    };
    Offer {
        quirks: component
            .wheel
            .quirks
            .iter()
            .filter(|quirk| quirk.applies_to(&wheel.filename.version))
            .cloned()
            .collect(),
        may_have_stubs: false,
        stub_pins: if query.part == Part::Stubs { stub_pins(index, wheel) } else { Vec::new() },
        ..Offer::new(Origin::Pinned(artifact(component, index, wheel, pinned_by).into()), if_incomplete)
    }
}

pub(super) fn artifact(component: &Component, index: &PinIndex, wheel: &WheelPin, pinned_by: PinnedBy) -> Artifact {
    // The catalog's pins come first, since a lock only copies them.
    let mut rows = index.catalog.parts.iter().chain(&index.lock.parts);
    let part_pins = rows.find(|row| row.wheel_sha256 == wheel.sha256 && row.tail < row.size).cloned();
    Artifact {
        size_hint: part_pins.as_ref().map_or(component.wheel.megabytes * 1_000_000, |pins| pins.size),
        is_size_exact: part_pins.is_some(),
        part_pins,
        name_in_pins: Some(wheel.filename.clone()),
        layout: component.wheel_layout(),
        ..Artifact::new(wheel.filename.remote(), wheel.sha256, pinned_by)
    }
}

/// One for each library of the wheel, or none.
pub(super) fn stub_pins(index: &PinIndex, wheel: &WheelPin) -> Vec<StubPin> {
    let shipped = StubPin::all_of(&index.catalog.stubs, wheel.sha256);
    if shipped.is_empty() { StubPin::all_of(&index.lock.stubs, wheel.sha256) } else { shipped }
}

/// The wheels that the first source to answer lists, and that source.
pub(super) fn survey(
    learner: &Learner,
    project: &str,
    version: Option<&Version>,
    platform: Platform,
) -> Result<(Vec<WheelPin>, String)> {
    learner.store.sources.survey(project, version, platform.cpu(), learner.store.scratch()?.folder.path())
}

/// The components' versions in a CUDA release, from the requirements of its `cuda-toolkit` wheel.
pub(super) fn components_of(learner: &Learner, toolkit: &WheelPin) -> Result<Vec<ReleasePin>> {
    let (bytes, _) = learner.read_small(&toolkit.filename.remote(), Some(toolkit.sha256), Ok)?;
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(bytes))
        .map_err(|error| Error::lock(error.to_string()).context(&toolkit.filename.text))?;
    let requirements = wheel::requirements(&mut archive).map_err(|error| error.about(&toolkit.filename.text))?;
    let cuda = toolkit.filename.version.release();
    let table = Component::table(Some(&cuda));
    let pin = |requirement: Requirement| {
        let component = table.iter().find(|component| {
            component.product == Product::CUDA
                && component.wheel_project(cuda.major()).as_ref() == Some(&requirement.project)
        })?;
        // A range, such as `<14,>=13.5.79`, starts at the version that the release has.
        Some(ReleasePin { cuda: cuda.clone(), component: component.name.clone(), version: requirement.lowest()? })
    };
    Ok(requirements.iter().filter_map(|line| Requirement::parse(line)).filter_map(pin).collect())
}
