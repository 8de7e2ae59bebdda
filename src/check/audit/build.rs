//! The version of each component that a wheel was built with, and what follows from it.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::Findings;
use super::wheel::{BuiltWheel, Role};
use crate::catalog::requirement::{Requirement, TOOLKIT_PROJECT, split_cuda_suffix};
use crate::catalog::{Component, Platform, SharedLibrary, Version};
use crate::check::builds;
use crate::emit::manifest::Manifest;
use crate::fetch::exports::Cpu;
use crate::machine::loader::NvidiaLibraries;

pub struct Build<'a> {
    manifest: Option<&'a Manifest>,
    pub platform: Platform,
    cuda: Option<Version>,
    pub libraries: NvidiaLibraries,
    built: BTreeMap<String, Built>,
}

/// One component as the manifest has it. One that the manifest lacks is taken from its CUDA release.
pub struct Built {
    /// `None` if a local installation does not state it.
    pub version: Option<Version>,
    /// The first version that may not serve the wheel.
    pub ceiling: Option<Version>,
    /// What the wheel should require. `None` if the component has no wheel.
    pub requirement: Option<Requirement>,
    /// The folder of its libraries below `site-packages`.
    pub folder: Option<String>,
    /// What follows `.so.` in their names, or nothing if that is not known.
    pub suffix: String,
}

impl<'a> Build<'a> {
    pub fn of_manifest(manifest: &'a Manifest) -> Self {
        let libraries = NvidiaLibraries::new(manifest.cuda());
        let named = |component: &Component| Some((component.name.clone(), Built::of(component, manifest)?));
        let (built, cuda) = (libraries.components().filter_map(named).collect(), manifest.cuda().cloned());
        Self { manifest: Some(manifest), platform: manifest.platform, cuda, libraries, built }
    }

    /// For someone else's wheel. Its files and requirements tell the CUDA major, and any release of that may have built it.
    pub fn as_told_by(wheel: &BuiltWheel, nvidia: &NvidiaLibraries) -> Self {
        let judged = || wheel.binaries.iter().filter(|binary| binary.role == Role::Judged);
        let of_code = wheel.code.values().filter_map(|code| code.cuda_major());
        let of_files: BTreeSet<_> = judged().filter_map(|binary| binary.cuda_major).chain(of_code).collect();
        let requirements = wheel.requirements.iter().filter_map(|line| Requirement::parse(line));
        let required: BTreeSet<_> = requirements.filter_map(|each| cuda_major_of_requirement(&each, nvidia)).collect();
        let of_strings = || judged().filter_map(|binary| builds::cuda_major_of(binary.named.as_ref()?, nvidia)).max();
        let major = of_files.intersection(&required).last().or(of_files.last()).or(required.last()).copied();
        let major = major.or_else(of_strings);

        let release = major.and_then(builds::newest_release_of);
        let libraries = NvidiaLibraries::new(release);
        let named = |component: &Component| Some((component.name.clone(), Built::in_major(component, major?, release)));
        let built = libraries.components().filter_map(named).collect();
        let is_arm = judged().next().is_some_and(|binary| binary.object.cpu == Cpu::Aarch64);
        let platform = if is_arm { Platform::Sbsa } else { Platform::X86_64 };
        Self { manifest: None, platform, cuda: major.map(whole), libraries, built }
    }

    /// Whether the versions are those of the build, and not only the first of a CUDA major.
    pub fn is_known(&self) -> bool {
        self.manifest.is_some()
    }

    pub fn cuda(&self) -> Option<&Version> {
        self.cuda.as_ref()
    }

    pub fn cpu(&self) -> Cpu {
        Cpu::of(self.platform)
    }

    /// Why the wheel cannot have got a component from this build, in words that follow "but".
    pub fn why_it_lacks(&self, component: &Component) -> Option<String> {
        match self.manifest {
            Some(manifest) => {
                manifest.component(&component.name).is_none().then(|| format!("the manifest has no {}", component.name))
            }
            None => self.cuda.is_none().then(|| "nothing in the wheel tells its CUDA major".into()),
        }
    }

    pub fn describe_itself(&self, findings: &mut Findings) {
        findings.cuda = self.cuda.clone();
        findings.is_cuda_from_wheel = !self.is_known();
        if let Some(cuda) = self.cuda().filter(|_| !self.is_known()) {
            findings.not_checked(format!(
                "whether the requirements allow older versions than it was built with, since only CUDA {cuda} is known; \
                 --manifest or --cuda names the build"
            ));
        }
    }

    pub fn of(&self, component: &Component) -> Option<&Built> {
        self.built.get(&component.name)
    }

    pub fn folder_of(&self, component: &Component) -> Option<String> {
        self.of(component).map_or_else(|| component.wheel_library_folder(), |built| built.folder.clone())
    }

    /// What the tables say of one of NVIDIA's libraries, with the full name of each library that it needs or opens.
    pub fn describe(&self, component: &Component, library: &str, version: &Version) -> SharedLibrary {
        let in_full = |name: String| {
            if name.contains(".so") {
                return Some(name);
            }
            let suffix = &self.of(self.libraries.component_of(&format!("{name}.so.0"))?)?.suffix;
            (!suffix.is_empty()).then(|| format!("{name}.so.{suffix}"))
        };
        let mut described = SharedLibrary::describe(&component.wheel.libraries, library, version);
        for names in [&mut described.needs, &mut described.opens, &mut described.may_open] {
            *names = names.drain(..).filter_map(in_full).collect();
        }
        described
    }

    /// The libraries of other components that the loader loads with `library`, one for each component.
    pub fn needs_of(&self, library: &str) -> Vec<(String, &Component)> {
        let mut all: Vec<_> =
            self.libraries.component_of(library).map(|own| (library.to_owned(), own)).into_iter().collect();
        let mut next = 0;
        while let Some((name, component)) = all.get(next).cloned() {
            next += 1;
            let Some(version) = self.of(component).and_then(|built| built.version.as_ref()) else { continue };
            for needed in self.describe(component, &name, version).needs {
                let owner =
                    self.libraries.component_of(&needed).filter(|_| all.iter().all(|(name, _)| *name != needed));
                all.extend(owner.map(|owner| (needed, owner)));
            }
        }
        let mut seen = BTreeSet::new();
        all.into_iter().filter(|(_, component)| seen.insert(&component.name)).skip(1).collect()
    }
}

impl Built {
    fn of(component: &Component, manifest: &Manifest) -> Option<Self> {
        let entry = manifest.component(&component.name);
        let recorded = entry.and_then(|entry| Requirement::parse(entry.requirement.as_ref()?));
        let version = match (entry, &recorded) {
            (_, Some(recorded)) => recorded.lowest(),
            (Some(entry), None) => entry.version.clone(),
            (None, None) => Some(builds::version_in_release(component, manifest.cuda()?)?.clone()),
        };
        let row = version.as_ref().map_or_else(|| component.clone(), |version| component.at_version(version));
        // An older manifest may lack the ceiling, so the table has the last word.
        let from_table = || Requirement::parse(&row.requirement(version.as_ref()?, manifest.cuda()?.major())?);
        let requirement = if entry.is_some() && recorded.is_none() { None } else { from_table().or(recorded) };
        let suffix = entry.map(|entry| entry.library_suffix.clone());
        Some(Self {
            ceiling: requirement
                .as_ref()
                .and_then(Requirement::ceiling)
                .or_else(|| Some(next_major(version.as_ref()?))),
            folder: entry.map_or_else(|| row.wheel_library_folder(), |entry| entry.rpath.clone()),
            suffix: suffix.or_else(|| Some(row.library_suffix(version.as_ref()?))).unwrap_or_default(),
            requirement,
            version,
        })
    }

    /// Any version that a CUDA major has had. `release` is one of that major, which shows how its libraries are named.
    fn in_major(component: &Component, major: u32, release: Option<&Version>) -> Self {
        let newest = release.and_then(|release| builds::version_in_release(component, release));
        let version = newest.map(|newest| whole(newest.major()));
        let bounded = version.as_ref().and_then(|version| component.requirement(version, major));
        let requirement = bounded.or_else(|| component.wheel_project(major)).and_then(|text| Requirement::parse(&text));
        let has_one_suffix = |_: &&Version| !component.suffix.contains("{minor}");
        Self {
            ceiling: version.as_ref().map(next_major),
            folder: component.wheel_library_folder(),
            suffix: newest.filter(has_one_suffix).map(|newest| component.library_suffix(newest)).unwrap_or_default(),
            requirement,
            version,
        }
    }
}

fn cuda_major_of_requirement(requirement: &Requirement, nvidia: &NvidiaLibraries) -> Option<u32> {
    let (base, suffix) = split_cuda_suffix(&requirement.project);
    let component = nvidia.components().find(|component| component.wheel.project.as_deref() == Some(base));
    match component {
        _ if base == TOOLKIT_PROJECT => Some(requirement.lowest()?.major()),
        // Only the toolkit's wheels have dropped the suffix, so a bare name tells the first major that did.
        Some(component) => {
            suffix.or_else(|| (11..100).find(|major| component.wheel_project(*major).as_deref() == Some(base)))
        }
        None => suffix.filter(|_| base.starts_with("nvidia-")),
    }
}

fn whole(number: u32) -> Version {
    number.to_string().parse().expect("a number is a version")
}

pub fn next_major(version: &Version) -> Version {
    whole(version.major().saturating_add(1))
}
