//! Compares a wheel's requirements on NVIDIA's wheels with the manifest.

use super::libraries::Libraries;
use crate::catalog::{Component, Product, Version};
use crate::outputs::manifest::Manifest;
use crate::requirement::{Requirement, TOOLKIT_PROJECT, split_cuda_suffix};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Agrees,
    /// It allows what the wheel was built with, but also older versions.
    AllowsLower,
    OnlyLower,
    OnlyLaterMajor,
    OtherCudaMajor,
    /// It is for another CUDA major, but only under a marker, and the wheel has the right one as well.
    Alternative,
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
    /// The components that it installs.
    components: Vec<String>,
    /// The requirement that the manifest calls for.
    right: String,
}

/// Judges the requirements on NVIDIA's wheels, and drops the others.
pub fn judge(requirements: Vec<Requirement>, manifest: &Manifest, libraries: &Libraries) -> Vec<Judged> {
    let mut all: Vec<_> = requirements.into_iter().filter_map(|each| Judged::new(each, manifest, libraries)).collect();
    let base = |judged: &Judged| split_cuda_suffix(&judged.requirement.project).0.to_owned();
    let for_this_major: Vec<_> = all.iter().filter(|each| each.verdict != Verdict::OtherCudaMajor).map(base).collect();
    for each in &mut all {
        if each.verdict == Verdict::OtherCudaMajor
            && each.requirement.has_marker
            && for_this_major.contains(&base(each))
        {
            each.verdict = Verdict::Alternative;
        }
    }
    all
}

impl Judged {
    fn new(requirement: Requirement, manifest: &Manifest, libraries: &Libraries) -> Option<Self> {
        if requirement.project == TOOLKIT_PROJECT {
            return Some(Self::of_toolkit(requirement, manifest.cuda(), libraries));
        }
        let (base, _) = split_cuda_suffix(&requirement.project);
        let component = libraries.components().find(|component| component.wheel.project.as_deref() == Some(base));
        (component.is_some() || base.starts_with("nvidia-"))
            .then(|| Self::of_wheel(requirement.clone(), component, manifest))
    }

    fn of_toolkit(requirement: Requirement, cuda: Option<&Version>, libraries: &Libraries) -> Self {
        let is_extra = |component: &&Component| {
            component.product == Product::CUDA
                && requirement.extras.iter().any(|extra| extra == "all" || component.is_called(extra))
        };
        let extras =
            if requirement.extras.is_empty() { String::new() } else { format!("[{}]", requirement.extras.join(",")) };
        let right = |cuda: &Version| format!("{TOOLKIT_PROJECT}{extras}>={cuda},<{}", u64::from(cuda.major()) + 1);
        Self {
            verdict: cuda.map_or(Verdict::Unchecked, |cuda| compare(&requirement, cuda, true)),
            components: libraries.components().filter(is_extra).map(|component| component.name.clone()).collect(),
            right: cuda.map(right).unwrap_or_default(),
            requirement,
        }
    }

    /// `component` is `None` for a wheel that cudapin does not fetch. Then only its name can be checked.
    fn of_wheel(requirement: Requirement, component: Option<&Component>, manifest: &Manifest) -> Self {
        let in_manifest = component.and_then(|component| manifest.component(&component.name)?.requirement.as_deref());
        let in_manifest = in_manifest.and_then(Requirement::parse);
        let right_project = manifest.cuda().map(Version::major).and_then(|major| {
            let (base, suffix) = split_cuda_suffix(&requirement.project);
            component.map_or_else(|| suffix.map(|_| format!("{base}-cu{major}")), |known| known.wheel_project(major))
        });
        let is_toolkit_component = component.is_some_and(|component| component.product == Product::CUDA);
        let verdict = if right_project.as_ref().is_some_and(|right| *right != requirement.project) {
            Verdict::OtherCudaMajor
        } else {
            match in_manifest.as_ref().map(Requirement::lowest) {
                Some(Some(built)) => compare(&requirement, &built, is_toolkit_component),
                // A local toolkit does not state the versions of its components, so the name is all there is to check.
                Some(None) => Verdict::Agrees,
                None => Verdict::Unchecked,
            }
        };
        Self {
            verdict,
            components: component.map(|component| component.name.clone()).into_iter().collect(),
            right: in_manifest.map(|right| right.text).or(right_project).unwrap_or_default(),
            requirement,
        }
    }

    pub fn installs(&self, component: &Component) -> bool {
        self.verdict != Verdict::Alternative && self.components.contains(&component.name)
    }

    /// Whether it keeps older versions out even if another requirement on the same component allows them.
    pub fn settles_the_version(&self) -> bool {
        self.verdict == Verdict::Agrees && (!self.requirement.has_marker || self.requirement.project == TOOLKIT_PROJECT)
    }

    /// The verdict as a sentence, with the correction if one is needed.
    pub fn explanation(&self) -> String {
        let (text, right) = (&self.requirement.text, &self.right);
        match self.verdict {
            Verdict::Agrees => format!("`{text}` agrees with the manifest"),
            Verdict::AllowsLower => {
                format!("`{text}` allows a lower version than it was built with; require `{right}`")
            }
            Verdict::OnlyLower => {
                format!("`{text}` allows a lower version, and not the one it was built with; require `{right}`")
            }
            Verdict::OnlyLaterMajor => format!("`{text}` allows only a later major version; require `{right}`"),
            Verdict::OtherCudaMajor => format!("`{text}` is for another CUDA major; require `{right}`"),
            Verdict::Alternative => format!("`{text}` is an alternative for another CUDA major"),
            Verdict::Unchecked => {
                format!("the version in `{text}` was not checked, because the manifest does not have it")
            }
        }
    }
}

/// `follows_cuda` says that the project's major version changes with CUDA's.
fn compare(requirement: &Requirement, built: &Version, follows_cuda: bool) -> Verdict {
    let lowest = requirement.lowest();
    if requirement.allows_compatible_with(built) {
        return if lowest.is_some_and(|lowest| lowest.is_at_least(built)) {
            Verdict::Agrees
        } else {
            Verdict::AllowsLower
        };
    }
    match lowest.map(|lowest| lowest.major()) {
        major if follows_cuda && major != Some(built.major()) => Verdict::OtherCudaMajor,
        major if major > Some(built.major()) => Verdict::OnlyLaterMajor,
        _ => Verdict::OnlyLower,
    }
}
