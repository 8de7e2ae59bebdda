//! The packages of a Python environment: their libraries, and what they require.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::catalog::requirement::{MarkerValues, Requirement, TOOLKIT_PROJECT, metadata_values};
use crate::catalog::{Platform, Version};
use crate::machine::discover::mentions_loading;
use crate::machine::discover::python::Interpreter;
use crate::machine::discover::site::{DistInfo, Distribution, dist_infos};
use crate::machine::loader::{NvidiaLibraries, Object};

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
    /// The shared libraries that its RECORD lists, each with its size.
    pub libraries: Vec<(PathBuf, Option<u64>)>,
    /// Those to load, if any of them links one of NVIDIA's. One that another needs comes after those that none needs.
    pub cuda_users: Vec<PathBuf>,
    /// The names of NVIDIA's libraries that they link.
    pub linked: BTreeSet<String>,
    /// Its requirements that are in force.
    pub requirements: Vec<Requirement>,
    sources: Vec<PathBuf>,
    loads_libraries: OnceCell<bool>,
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
        let mut owners = HashMap::new();
        for (index, package) in all.iter().enumerate().filter(|(_, package)| package.uses_cuda()) {
            owners.extend(package.libraries.iter().filter_map(|(path, _)| Some((path.canonicalize().ok()?, index))));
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
            Some((package, package.libraries.iter().find(|(path, _)| path.ends_with(library))?.0.as_path()))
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

    /// The version of the newest CUDA runtime that is installed.
    pub fn runtime(&self) -> Option<&Version> {
        let main = &crate::catalog::Product::CUDA.main_component;
        self.wheels().filter(|(_, wheel)| wheel.component == *main).map(|(_, wheel)| &wheel.version).max()
    }
}

impl Package {
    fn read(found: DistInfo, wheel: Option<Distribution>, nvidia: &NvidiaLibraries) -> Self {
        let site = found.folder.parent().unwrap_or(&found.folder);
        let (mut libraries, mut sources) = (Vec::new(), Vec::new());
        let record = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_path(found.folder.join("RECORD"));
        for row in record.into_iter().flat_map(|reader| reader.into_records().map_while(Result::ok)) {
            let path = row.get(0).unwrap_or_default();
            let name = path.rsplit('/').next().unwrap_or(path);
            if name.ends_with(".py") {
                sources.push(site.join(path));
            } else if name.ends_with(".so") || name.contains(".so.") {
                libraries.push((site.join(path), row.get(2).and_then(|size| size.parse().ok())));
            }
        }
        let objects =
            libraries.iter().filter(|_| wheel.is_none()).filter_map(|(path, _)| Some((path, Object::links_of(path)?)));
        let objects: Vec<_> = objects.collect();
        let needed: BTreeSet<_> = objects.iter().flat_map(|(_, object)| &object.needed).map(String::as_str).collect();
        let linked: BTreeSet<_> =
            needed.iter().filter(|name| nvidia.owner(name).is_some()).map(|name| (*name).to_owned()).collect();
        let mut cuda_users: Vec<_> =
            objects.iter().filter(|_| !linked.is_empty()).map(|(path, _)| (*path).clone()).collect();
        cuda_users.sort_by_key(|path| {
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
            cuda_users,
            linked,
            sources,
            loads_libraries: OnceCell::new(),
        }
    }

    fn uses_cuda(&self) -> bool {
        self.nvidia.is_some() || !self.cuda_users.is_empty()
    }

    /// Whether Python code may load the libraries of NVIDIA's wheels by their paths before this package's own.
    pub fn may_preload(&self) -> bool {
        let mentions =
            |path: &PathBuf| path.is_file() && std::fs::read(path).is_ok_and(|source| mentions_loading(&source));
        self.nvidia.is_some() || *self.loads_libraries.get_or_init(|| self.sources.iter().any(mentions))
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
