//! Loads some files in the loader's model, as Python would.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Patient;
use super::packages::Package;
use crate::catalog::projects::PROJECTS;
use crate::catalog::{Component, Platform, SharedLibrary, Version};
use crate::check::builds::{cuda_major_of, without_build_number};
use crate::fetch::exports::Cpu;
use crate::machine::discover::locate;
use crate::machine::loader::{Fault, Files, ObjectId, Owner, Process, Reason, Scope, original_stem};

/// One process after its loading, with all that went wrong.
pub struct Trial<'a> {
    pub process: Process<'a>,
    /// The objects that were asked for, and all that they need.
    pub objects: BTreeSet<ObjectId>,
    pub faults: Vec<Fault>,
    /// The package whose files were loaded, or `None` for the machine's.
    pub package: Option<&'a Package>,
    /// The package's own files, without the alternative builds that it would not choose here.
    pub own: BTreeSet<ObjectId>,
    /// The libraries that no search finds, and that the package's Python code is assumed to open first.
    pub assumed: Vec<String>,
}

/// The interpreter as it starts. Its rpath counts: conda's Python has one that leads to the prefix.
pub fn start(patient: &Patient) -> Process<'_> {
    let disk = &patient.disk;
    let program = patient.packages.interpreter.as_ref().and_then(|found| found.executable.canonicalize().ok());
    match program.and_then(|path| Some((disk.open(&path)?.ok()?, path))) {
        Some((object, path)) => Process::start(disk, &patient.search, &path, object).0,
        None => Process::empty(disk, &patient.search, Cpu::of(Platform::host())),
    }
}

impl<'a> Trial<'a> {
    pub fn new(before: &Process<'a>, package: Option<&'a Package>) -> Self {
        Self {
            process: before.clone(),
            objects: BTreeSet::new(),
            faults: Vec::new(),
            package,
            own: BTreeSet::new(),
            assumed: Vec::new(),
        }
    }

    /// A library of NVIDIA's wheels that no search finds is loaded first if Python code may do so.
    pub fn run(patient: &Patient, before: &Process<'a>, paths: &[PathBuf], package: &'a Package) -> Self {
        let global = PROJECTS.frameworks.get(&package.project).map(|framework| &framework.global_library);
        let global = paths.iter().find(|path| global.is_some_and(|name| path.ends_with(name)));
        let mut preloaded: Vec<&Path> = Vec::new();
        loop {
            let mut trial = Self::new(before, Some(package));
            for path in preloaded.iter().rev() {
                trial.open(patient, &path.to_string_lossy(), Scope::Local);
            }
            if let Some(path) = global {
                trial.open(patient, &path.to_string_lossy(), Scope::Global);
            }
            for path in paths {
                let opened = trial.open(patient, &path.to_string_lossy(), Scope::Local);
                trial.own.extend(opened);
            }
            let count = preloaded.len();
            for fault in &trial.faults {
                if let Fault::NotFound { user, name } = fault
                    && let Some((_, path)) = patient.packages.wheel_with(name)
                    && !preloaded.contains(&path)
                    && !trial.is_bundled_copy(patient, *user)
                    && package.may_preload()
                {
                    preloaded.push(path);
                }
            }
            if preloaded.len() == count {
                trial.assumed = preloaded.iter().map(|path| file_name(path).to_owned()).collect();
                trial.drop_unchosen_builds(patient, package);
                return trial;
            }
        }
    }

    /// Opens a library, and then what NVIDIA's libraries open by themselves.
    pub fn open(&mut self, patient: &Patient, name: &str, scope: Scope) -> Option<ObjectId> {
        let (mut pending, mut first) = (vec![(Process::PROGRAM, name.to_owned(), scope)], None);
        while let Some((caller, name, scope)) = pending.pop() {
            let outcome = self.process.dlopen(caller, &name, scope);
            first = first.or(outcome.objects.first().copied());
            self.faults.extend(outcome.faults);
            for id in outcome.objects.into_iter().filter(|id| self.objects.insert(*id)) {
                let loaded = self.process.get(id);
                let Some(component) = patient.nvidia.component_of(loaded.name()) else { continue };
                let in_soname = || loaded.name().split_once(".so.")?.1.parse().ok();
                let Some(version) = patient.version_of(component, &loaded.path).or_else(in_soname) else { continue };
                let described =
                    SharedLibrary::describe(&component.wheel.libraries, original_stem(loaded.name()), &version);
                // A bare SONAME does not tell the minor version that some names hold.
                let is_known = |name: &String| version.numbers().len() > 1 || name.matches('.').count() == 2;
                pending.extend(described.opens.into_iter().filter(is_known).map(|name| (id, name, Scope::Local)));
            }
        }
        first
    }

    /// Of alternative builds, a package takes one that loads. If none does, only the likeliest is held against it.
    fn drop_unchosen_builds(&mut self, patient: &Patient, package: &Package) {
        let mut groups: HashMap<_, Vec<_>> = HashMap::new();
        for &id in &self.own {
            let loaded = self.process.get(id);
            let major = cuda_major_of(&loaded.object.needed, &patient.nvidia);
            groups.entry(without_build_number(&package.path_in_wheel(&loaded.path), major, None)).or_default().push(id);
        }
        let runtime = patient.packages.runtime().map(Version::major);
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let is_sound = |id: &ObjectId| !self.faults.iter().any(|fault| hinders(fault, *id, patient));
            let major = |id: &ObjectId| cuda_major_of(&self.process.get(*id).object.needed, &patient.nvidia);
            let mut chosen: Vec<_> = group.iter().copied().filter(is_sound).collect();
            if chosen.is_empty() {
                chosen.extend(group.iter().max_by_key(|id| (major(id) == runtime, major(id))));
            }
            let is_dropped = |id: &ObjectId| group.contains(id) && !chosen.contains(id);
            self.own.retain(|id| !is_dropped(id));
            self.faults.retain(|fault| !fault.user().as_ref().is_some_and(is_dropped));
        }
    }

    /// Whether all the libraries that an object needs were found, but for the driver's.
    pub fn finds_libraries_of(&self, patient: &Patient, id: ObjectId) -> bool {
        !self.faults.iter().any(|fault| matches!(fault, Fault::NotFound { .. }) && hinders(fault, id, patient))
    }

    /// Whether an object is one of NVIDIA's libraries that another project ships.
    pub fn is_bundled_copy(&self, patient: &Patient, id: ObjectId) -> bool {
        let loaded = self.process.get(id);
        patient.nvidia.component_of(loaded.name()).is_some()
            && patient.packages.owner_of(&loaded.path).is_some_and(|package| package.nvidia.is_none())
    }

    /// Why the loader took an object, in words.
    pub fn reason(&self, patient: &Patient, id: ObjectId) -> String {
        self.process.get(id).reason.describe(|owner| {
            let loaded = self.process.get(owner);
            let package = patient.packages.owner_of(&loaded.path).filter(|package| package.nvidia.is_none());
            package.map_or(loaded.name(), |package| &package.project).to_owned()
        })
    }

    pub fn is_from_variable(&self, id: ObjectId) -> bool {
        is_variable(self.process.get(id).reason)
    }
}

/// Whether a fault keeps this object from loading on a machine that has a driver.
fn hinders(fault: &Fault, id: ObjectId, patient: &Patient) -> bool {
    let is_driver = |name: &String| matches!(patient.nvidia.owner(name), Some(Owner::Driver));
    fault.user() == Some(id)
        && match fault {
            Fault::NotFound { name, .. } => !is_driver(name),
            Fault::UndefinedSymbol { import, absent, .. } => {
                !import.is_pythons() && (import.version.is_some() || absent.is_empty())
            }
            Fault::MissingVersion { .. } | Fault::Unreadable { .. } => true,
        }
}

pub fn is_variable(reason: Reason) -> bool {
    matches!(reason, Reason::LibraryPath | Reason::Preload)
}

impl Patient {
    pub fn version_of(&self, component: &Component, path: &Path) -> Option<Version> {
        if let Some(wheel) = self.packages.owner_of(path).and_then(|package| package.nvidia.as_ref()) {
            return Some(wheel.version.clone());
        }
        let mut versions = self.versions.borrow_mut();
        versions.entry(tidy(path)).or_insert_with_key(|path| locate::version_of(component, path)).clone()
    }
}

/// The path with its folder resolved, but the file under the name by which it was found.
pub fn tidy(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
