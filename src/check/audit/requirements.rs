//! Compares one requirement on NVIDIA's wheels with the build.

use std::collections::BTreeSet;

use super::build::{Build, next_major};
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::{Allowed, Requirement, TOOLKIT_PROJECT, split_cuda_suffix};
use crate::catalog::tables::CATALOG;
use crate::catalog::{Component, Product, Version};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Agrees,
    /// It allows what the wheel was built with, but also older versions.
    AllowsLower,
    OnlyLower,
    OnlyLaterMajor,
    OtherCudaMajor,
    /// It is for another CUDA major, but only under an extra, and the wheel offers the right one as well.
    Alternative,
    /// Its marker is false on the manifest's platform.
    Inapplicable,
    /// The manifest has no version to compare it with.
    Unchecked,
}

impl Verdict {
    /// Whether pip could never install what the wheel was built with, or anything compatible with it.
    pub fn is_wrong(self) -> bool {
        matches!(self, Self::OnlyLower | Self::OnlyLaterMajor | Self::OtherCudaMajor)
    }
}

/// One requirement on a wheel of NVIDIA's.
pub struct Judged {
    pub requirement: Requirement,
    pub verdict: Verdict,
    /// The components that it installs, each with the versions that it allows.
    components: Vec<(String, Allowed)>,
    /// The requirement that the build calls for.
    pub right: String,
}

impl Judged {
    /// Returns `None` if the project is not one of NVIDIA's.
    pub fn new(requirement: &Requirement, build: &Build) -> Option<Self> {
        if requirement.project == TOOLKIT_PROJECT {
            return Some(Self::of_toolkit(requirement.clone(), build));
        }
        let (base, _) = split_cuda_suffix(&requirement.project);
        let component = build.libraries.components().find(|component| component.wheel.project.as_deref() == Some(base));
        (component.is_some() || base.starts_with("nvidia-"))
            .then(|| Self::of_wheel(requirement.clone(), component, build))
    }

    fn of_toolkit(requirement: Requirement, build: &Build) -> Self {
        let Some(cuda) = build.cuda() else {
            return Self { requirement, verdict: Verdict::Unchecked, components: Vec::new(), right: String::new() };
        };
        let (allowed, next) = (&requirement.allowed, next_major(cuda));
        let mut releases: BTreeSet<_> = CATALOG.releases.iter().map(|pin| &pin.cuda).collect();
        releases.retain(|release| allowed.has(release));
        let versions_of = |component: &Component| {
            let built = build.of(component);
            let pins = CATALOG.releases.iter().filter(|pin| pin.component == component.name);
            let oldest = pins.filter(|pin| releases.contains(&pin.cuda)).map(|pin| &pin.version).min();
            // For releases that the catalog lacks, only their order is known.
            let as_built =
                built.and_then(|built| built.version.as_ref()).filter(|_| !allowed.has_between(None, Some(cuda)));
            let ceiling =
                built.and_then(|built| built.ceiling.as_ref()).filter(|_| !allowed.has_between(Some(&next), None));
            let floor = if releases.first().is_some_and(|first| first.major() < cuda.major()) {
                None
            } else {
                oldest.or(as_built)
            };
            (component.name.clone(), Allowed::between(floor, ceiling))
        };
        let extras =
            if requirement.extras.is_empty() { String::new() } else { format!("[{}]", requirement.extras.join(",")) };
        Self {
            verdict: compare(&requirement, cuda, &next, true),
            components: toolkit_components(&requirement.extras, &releases, build).map(versions_of).collect(),
            right: format!("{TOOLKIT_PROJECT}{extras}>={cuda},<{next}"),
            requirement,
        }
    }

    /// `component` is `None` for a wheel that cudapin does not fetch. Then only its name can be checked.
    fn of_wheel(requirement: Requirement, component: Option<&Component>, build: &Build) -> Self {
        let built = component.and_then(|component| build.of(component)).filter(|built| built.requirement.is_some());
        let right_project = build.cuda().map(Version::major).and_then(|major| {
            let (base, suffix) = split_cuda_suffix(&requirement.project);
            component.map_or_else(|| suffix.map(|_| format!("{base}-cu{major}")), |known| known.wheel_project(major))
        });
        let is_toolkit_component = component.is_some_and(|component| component.product == Product::CUDA);
        let verdict = if right_project.as_ref().is_some_and(|right| *right != requirement.project) {
            Verdict::OtherCudaMajor
        } else {
            match built.map(|built| built.version.as_ref().zip(built.ceiling.as_ref())) {
                Some(Some((version, ceiling))) => compare(&requirement, version, ceiling, is_toolkit_component),
                // A local toolkit may not state the versions of its components, so the name is all there is to check.
                Some(None) => Verdict::Agrees,
                None => Verdict::Unchecked,
            }
        };
        let right = built.and_then(|built| Some(built.requirement.as_ref()?.text.clone()));
        Self {
            verdict,
            components: component.iter().map(|known| (known.name.clone(), requirement.allowed.clone())).collect(),
            right: right.or(right_project).unwrap_or_default(),
            requirement,
        }
    }

    /// The versions of a component that it allows, if it installs that.
    pub fn versions_of(&self, component: &Component) -> Option<&Allowed> {
        let installed = self.components.iter().find(|(name, _)| *name == component.name);
        installed.filter(|_| self.verdict != Verdict::Alternative).map(|(_, allowed)| allowed)
    }

    /// The project's name without its CUDA major.
    pub fn base(&self) -> &str {
        split_cuda_suffix(&self.requirement.project).0
    }

    /// What is wrong with it, and the correction.
    pub fn complaint(&self, verdict: Verdict) -> String {
        let fault = match verdict {
            Verdict::OnlyLower => "allows a lower version, and not the one it was built with",
            Verdict::OnlyLaterMajor => "allows only a later major version",
            Verdict::OtherCudaMajor => "is for another CUDA major",
            _ => "allows a lower version than it was built with",
        };
        format!("`{}` {fault}; require `{}`", self.requirement.text, self.right)
    }
}

/// The components that these extras of the toolkit's wheel install in all of `releases`.
fn toolkit_components<'a>(
    extras: &[String],
    releases: &BTreeSet<&Version>,
    build: &'a Build,
) -> impl Iterator<Item = &'a Component> {
    let toolkit = || build.libraries.components().filter(|component| component.product == Product::CUDA);
    let is_extra = |component: &&Component| extras.iter().any(|extra| extra == "all" || component.is_called(extra));
    let mut names: BTreeSet<_> = toolkit().filter(is_extra).map(|component| &component.name).collect();
    let bringing: Vec<_> = PROJECTS.toolkit_extras_bring_needs.iter().filter_map(|text| Allowed::parse(text)).collect();
    if !releases.is_empty() && releases.iter().all(|release| bringing.iter().any(|allowed| allowed.has(release))) {
        names.extend(toolkit().filter(is_extra).flat_map(|component| &component.deps.needs));
    }
    toolkit().filter(move |component| names.contains(&component.name))
}

/// `follows_cuda` says that the project's major version changes with CUDA's.
fn compare(requirement: &Requirement, built: &Version, ceiling: &Version, follows_cuda: bool) -> Verdict {
    let allowed = &requirement.allowed;
    if allowed.has_between(Some(built), Some(ceiling)) {
        return if allowed.has_between(None, Some(built)) { Verdict::AllowsLower } else { Verdict::Agrees };
    }
    let [major, next] = [built.major(), built.major().saturating_add(1)].map(|major| major.to_string().parse().ok());
    if follows_cuda && !allowed.has_between(major.as_ref(), next.as_ref()) {
        Verdict::OtherCudaMajor
    } else if allowed.has_between(Some(ceiling), None) {
        Verdict::OnlyLaterMajor
    } else {
        Verdict::OnlyLower
    }
}
