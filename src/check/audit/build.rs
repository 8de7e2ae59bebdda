//! The version of each component that a wheel was built with, and what follows from it.

use std::collections::BTreeMap;

use crate::catalog::requirement::Requirement;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Component, Product, SharedLibrary, Version};
use crate::emit::manifest::Manifest;
use crate::machine::loader::NvidiaLibraries;

pub struct Build<'a> {
    pub manifest: &'a Manifest,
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
    pub fn new(manifest: &'a Manifest) -> Self {
        let libraries = NvidiaLibraries::new(manifest.cuda());
        let named = |component: &Component| Some((component.name.clone(), Built::of(component, manifest)?));
        Self { manifest, built: libraries.components().filter_map(named).collect(), libraries }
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
        let mut seen = std::collections::BTreeSet::new();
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
            (None, None) => Some(in_release(component, manifest.cuda()?)?.clone()),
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
}

/// The version that a component of the toolkit has in a CUDA release.
fn in_release(component: &Component, cuda: &Version) -> Option<&'static Version> {
    let is_wanted = |pin: &&crate::catalog::ReleasePin| pin.cuda == *cuda && pin.component == component.name;
    let in_manifest = || {
        let archives = CATALOG.archives.iter().filter(|pin| pin.product == Product::CUDA && pin.release == *cuda);
        archives.filter(|pin| component.redist.keys.contains(&pin.name)).map(|pin| &pin.version).next()
    };
    CATALOG.releases.iter().find(is_wanted).map(|pin| &pin.version).or_else(in_manifest)
}

pub fn next_major(version: &Version) -> Version {
    version.major().saturating_add(1).to_string().parse().expect("a number is a version")
}
