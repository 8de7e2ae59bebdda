//! The packages of a Python environment: their libraries, and what they require.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::base::report;
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::{MarkerValues, Requirement, TOOLKIT_PROJECT, metadata_values};
use crate::catalog::{Platform, Version};
use crate::check::record::{self, Recorded};
use crate::machine::device_code::DeviceCode;
use crate::machine::discover::python::Interpreter;
use crate::machine::discover::site::{DistInfo, Distribution, dist_infos};
use crate::machine::loader::{NvidiaLibraries, Object};

/// What Python code holds if it opens libraries by their paths. torch's `load_library` is for a package's own.
const LOADING_SIGNS: [&str; 4] = ["CDLL", "LoadLibrary", "dlopen", "pathfinder"];

#[derive(Default)]
pub struct Packages {
    pub interpreter: Option<Interpreter>,
    pub all: Vec<Package>,
    /// The package of each shared library, by its real path.
    owners: HashMap<PathBuf, usize>,
}

pub struct Package {
    pub project: String,
    pub version: String,
    pub dist_info: PathBuf,
    /// Set for the wheel of one of NVIDIA's components.
    pub nvidia: Option<Distribution>,
    /// The shared libraries that its RECORD lists.
    pub libraries: Vec<Recorded>,
    /// Those that can be loaded, if it uses CUDA or a framework. One that another needs comes after those that none needs.
    pub to_load: Vec<PathBuf>,
    /// Those that have device code.
    pub with_kernels: Vec<PathBuf>,
    /// The other project, such as torch, whose libraries they link.
    pub framework: Option<&'static str>,
    /// The names of NVIDIA's libraries that they link.
    pub linked: BTreeSet<String>,
    /// Its requirements that are in force.
    pub requirements: Vec<Requirement>,
    sources: Vec<PathBuf>,
    habits: OnceCell<Habits>,
}

/// What a package's Python code seems to do.
#[derive(Default)]
struct Habits {
    loads_libraries: bool,
    /// A file that opens libraries also names the folder of NVIDIA's wheels, or their finder.
    looks_for_wheels: bool,
    loads_globally: bool,
    imported_frameworks: BTreeSet<&'static str>,
}

impl Packages {
    pub fn read(interpreter: Interpreter, nvidia: &NvidiaLibraries) -> Self {
        let mut installed: Vec<_> = interpreter.search_path.iter().flat_map(|site| dist_infos(site)).collect();
        // Of two installations of one project, Python finds the first.
        let mut seen = BTreeSet::new();
        installed.retain(|found| seen.insert(found.project.clone()));
        let wheels = Distribution::among(&installed);
        let read = |found: DistInfo| {
            let wheel = wheels.iter().find(|wheel| wheel.project == found.project).cloned();
            Package::read(found, wheel, nvidia)
        };
        let mut all: Vec<_> = installed.into_iter().map(read).collect();
        let minor = interpreter.version.split_once('.').and_then(|(_, minor)| minor.parse().ok()).unwrap_or(0);
        keep_requirements_in_force(&mut all, &MarkerValues::new(Platform::host(), minor));
        let is_for_gpus = |requirement: &Requirement| {
            let project = &requirement.project;
            project == TOOLKIT_PROJECT
                || PROJECTS.frameworks.contains_key(project)
                || wheels.iter().any(|wheel| wheel.project == *project)
        };
        let mut owners = HashMap::new();
        for (index, package) in all.iter_mut().enumerate() {
            if !(package.uses_cuda()
                || package.is_framework()
                || package.framework.is_some()
                || package.requirements.iter().any(is_for_gpus))
            {
                package.to_load.clear();
                continue;
            }
            owners.extend(
                package.libraries.iter().filter_map(|library| Some((library.path.canonicalize().ok()?, index))),
            );
        }
        Self { interpreter: Some(interpreter), all, owners }
    }

    pub fn use_cuda(&self) -> bool {
        self.all.iter().any(Package::uses_cuda)
    }

    pub fn named(&self, project: &str) -> Option<&Package> {
        self.all.iter().find(|package| package.project == project)
    }

    pub fn owner_of(&self, path: &Path) -> Option<&Package> {
        Some(&self.all[*self.owners.get(&path.canonicalize().ok()?)?])
    }

    pub fn wheels(&self) -> impl Iterator<Item = (&Package, &Distribution)> {
        self.all.iter().filter_map(|package| Some((package, package.nvidia.as_ref()?)))
    }

    /// The copy of a library that one of NVIDIA's wheels has installed, or should have.
    pub fn wheel_with(&self, library: &str) -> Option<(&Package, &Path)> {
        self.wheels().find_map(|(package, _)| {
            Some((package, package.libraries.iter().find(|own| own.path.ends_with(library))?.path.as_path()))
        })
    }

    /// The requirements on a project, each with the package that has it.
    pub fn demands_on<'a>(&'a self, project: &'a str) -> impl Iterator<Item = (&'a Package, &'a Requirement)> {
        let all = self.all.iter().flat_map(|package| package.requirements.iter().map(move |each| (package, each)));
        all.filter(move |(_, requirement)| requirement.project == project)
    }

    /// The requirements on a project that allow only later versions than this one.
    pub fn demands_above<'a>(&'a self, project: &'a str, version: &Version) -> Vec<(&'a Package, &'a Requirement)> {
        let is_above =
            |each: &Requirement| !each.allowed.has(version) && !each.allowed.has_between(None, Some(version));
        self.demands_on(project).filter(|(_, requirement)| is_above(requirement)).collect()
    }

    /// Such as `a 1 requires b>=2`. The toolkit's wheel only passes on the pins of the package that requires it.
    pub fn describe(&self, demands: &[(&Package, &Requirement)]) -> String {
        let describe = |(package, requirement): &(&Package, &Requirement)| {
            let users = self.demands_on(&package.project).filter(|_| package.project == TOOLKIT_PROJECT);
            let user = users
                .max_by_key(|(_, each)| each.lowest())
                .map(|(user, _)| format!(", for {},", user.title()))
                .unwrap_or_default();
            format!("{}{user} requires {}", package.title(), requirement.text)
        };
        report::list(demands.iter().map(describe))
    }

    /// The version of the newest CUDA runtime that is installed.
    pub fn runtime(&self) -> Option<&Version> {
        let main = &crate::catalog::Product::CUDA.main_component;
        self.wheels().filter(|(_, wheel)| wheel.component == *main).map(|(_, wheel)| &wheel.version).max()
    }
}

impl Package {
    fn read(found: DistInfo, wheel: Option<Distribution>, nvidia: &NvidiaLibraries) -> Self {
        let (libraries, sources) = record::libraries_and_sources(&found.folder);
        let paths = libraries.iter().map(|library| &library.path).filter(|_| wheel.is_none());
        let objects = paths.filter_map(|path| Some((path, Object::links_of(path)?)));
        let objects: Vec<_> = objects.collect();
        let needed: BTreeSet<_> = objects.iter().flat_map(|(_, object)| &object.needed).map(String::as_str).collect();
        let linked: BTreeSet<_> =
            needed.iter().filter(|name| nvidia.owner(name).is_some()).map(|name| (*name).to_owned()).collect();
        let frameworks = needed.iter().filter_map(|name| PROJECTS.framework_with(name));
        let framework = frameworks.into_iter().find(|project| *project != found.project);
        let mut to_load: Vec<_> = objects.iter().map(|(path, _)| (*path).clone()).collect();
        let with_kernels = to_load.iter().filter(|path| DeviceCode::is_in(path)).cloned().collect();
        to_load.sort_by_key(|path| {
            path.file_name().and_then(|name| name.to_str()).is_some_and(|name| needed.contains(name))
        });

        let metadata = std::fs::read(found.folder.join("METADATA")).unwrap_or_default();
        let lines = metadata_values(&String::from_utf8_lossy(&metadata), "Requires-Dist");
        Self {
            requirements: lines.iter().filter_map(|line| Requirement::parse(line)).collect(),
            project: found.project,
            version: found.version,
            dist_info: found.folder,
            nvidia: wheel,
            libraries,
            to_load,
            with_kernels,
            framework,
            linked,
            sources,
            habits: OnceCell::new(),
        }
    }

    pub fn uses_cuda(&self) -> bool {
        self.nvidia.is_some() || !self.linked.is_empty() || !self.with_kernels.is_empty()
    }

    pub fn is_nvidias(&self) -> bool {
        self.nvidia.is_some() || self.project == TOOLKIT_PROJECT
    }

    pub fn is_framework(&self) -> bool {
        PROJECTS.frameworks.contains_key(&self.project)
    }

    /// Whether pip or uv has unpacked it from a wheel.
    pub fn is_from_wheel(&self) -> bool {
        std::fs::read_to_string(self.dist_info.join("INSTALLER")).is_ok_and(|name| ["pip", "uv"].contains(&name.trim()))
            && !self.dist_info.starts_with("/nix/store")
    }

    /// Whether it imports `other` before it loads its own files.
    pub fn builds_on(&self, other: &Self) -> bool {
        let project = other.project.as_str();
        self.project != project
            && (self.requirements.iter().any(|each| each.project == project)
                || self.framework == Some(project)
                || (other.is_framework() && self.habits().imported_frameworks.contains(project)))
    }

    /// Whether Python code may load the libraries of NVIDIA's wheels by their paths before this package's own.
    pub fn may_preload(&self) -> bool {
        self.nvidia.is_some() || self.habits().loads_libraries
    }

    /// Whether a cure can count on that.
    pub fn looks_for_wheels(&self) -> bool {
        self.nvidia.is_some() || self.habits().looks_for_wheels
    }

    /// Whether it may also offer their symbols to its own.
    pub fn loads_globally(&self) -> bool {
        self.habits().loads_globally
    }

    fn habits(&self) -> &Habits {
        self.habits.get_or_init(|| {
            let mut habits = Habits::default();
            for source in self.sources.iter().filter(|path| path.is_file()).filter_map(|path| std::fs::read(path).ok())
            {
                let has = |sign: &str| memchr::memmem::find(&source, sign.as_bytes()).is_some();
                let loads = LOADING_SIGNS.into_iter().any(has);
                habits.loads_libraries |= loads;
                habits.looks_for_wheels |= loads && (has("nvidia") || has("pathfinder"));
                habits.loads_globally |= record::mentions_global_loading(&source);
                // An indented import is one that the package can do without.
                let imports = |project: &&str| {
                    let starts = [format!("import {project}"), format!("from {project}")];
                    starts.iter().any(|start| source.starts_with(start.as_bytes()) || has(&format!("\n{start}")))
                };
                habits.imported_frameworks.extend(PROJECTS.frameworks.keys().map(String::as_str).filter(imports));
            }
            habits
        })
    }

    /// Its version without a label such as `+cu128`.
    pub fn release(&self) -> Option<Version> {
        self.version.split('+').next()?.parse().ok()
    }

    /// True also for a version that cannot be compared.
    pub fn satisfies(&self, requirement: &Requirement) -> bool {
        self.release().is_none_or(|release| requirement.allowed.has(&release))
    }

    pub fn site(&self) -> &Path {
        self.dist_info.parent().unwrap_or(&self.dist_info)
    }

    /// A file's path as its wheel has it, so that the name of the environment plays no part.
    pub fn path_in_wheel<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        path.strip_prefix(self.site()).unwrap_or(path).to_string_lossy()
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.project, self.version)
    }
}

/// pip does not record which extras were asked for. One counts if another package asks for it, or if all that it requires
/// is installed. The toolkit's extras are too small for that second sign.
fn keep_requirements_in_force(all: &mut [Package], values: &MarkerValues) {
    let installed: BTreeSet<_> = all.iter().map(|package| package.project.clone()).collect();
    let plain = all.iter().flat_map(|package| &package.requirements).filter(|each| each.applies(values, None));
    let asked: BTreeSet<_> =
        plain.flat_map(|each| each.extras.iter().map(|extra| (each.project.clone(), extra.clone()))).collect();
    for Package { project, requirements, .. } in all {
        let mut extras: BTreeSet<_> = requirements.iter().flat_map(Requirement::conditional_extras).collect();
        extras.retain(|extra| {
            let mut required = requirements.iter().filter(|each| each.applies(values, Some(extra)));
            asked.contains(&(project.clone(), extra.clone()))
                || (project != TOOLKIT_PROJECT && required.all(|each| installed.contains(&each.project)))
        });
        requirements
            .retain(|each| each.applies(values, None) || extras.iter().any(|extra| each.applies(values, Some(extra))));
    }
}
