//! The real libraries against which a wheel's symbols can be resolved: its own, the tree's, the environment's and the machine's.
//!
//! They are offered by name, as if one folder held them all. Whether the wheel's rpaths reach them is checked apart.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::path::{Component as Step, Path, PathBuf};
use std::rc::Rc;

use object::ReadCache;

use super::Auditor;
use super::wheel::{Binary, BuiltWheel};
use crate::catalog::Version;
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::{Requirement, split_cuda_suffix};
use crate::check::record;
use crate::machine::discover::site::dist_infos;
use crate::machine::loader::{Files, Lookup, Object, SearchPath};

const WHEEL_FOLDER: &str = "/wheel";
const BY_NAME_FOLDER: &str = "/by-name";

/// Where a library outside the wheel is from.
#[derive(Clone, PartialEq)]
pub enum Source {
    Tree,
    /// With the package's name and version.
    Package(String),
    Machine,
}

type Library = (Rc<Object>, Source);

pub struct AtHand<'a> {
    auditor: &'a Auditor<'a>,
    wheel: &'a BuiltWheel,
    own_by_path: HashMap<PathBuf, &'a Binary>,
    own_by_name: HashMap<&'a str, &'a Binary>,
    /// The libraries of the environment that the wheel may count on, by their file names.
    installed: HashMap<String, (PathBuf, Source)>,
    machine: OnceCell<SearchPath>,
    opened: RefCell<HashMap<String, Option<Library>>>,
}

impl<'a> AtHand<'a> {
    pub fn new(auditor: &'a Auditor, wheel: &'a BuiltWheel) -> Self {
        Self {
            auditor,
            wheel,
            own_by_path: wheel.binaries.iter().map(|binary| (Self::path_of(binary), binary)).collect(),
            own_by_name: wheel
                .binaries
                .iter()
                .flat_map(|binary| binary.names().map(move |name| (name, binary)))
                .collect(),
            installed: installed_libraries(auditor, wheel),
            machine: OnceCell::new(),
            opened: RefCell::default(),
        }
    }

    pub fn search_path() -> SearchPath {
        SearchPath { system_folders: vec![BY_NAME_FOLDER.into()], ..SearchPath::default() }
    }

    pub fn path_of(binary: &Binary) -> PathBuf {
        Path::new(WHEEL_FOLDER).join(&binary.path)
    }

    /// `None` for one of the wheel's own.
    pub fn source_of(&self, object: &Rc<Object>) -> Option<Source> {
        let opened = self.opened.borrow();
        opened.values().flatten().find(|(other, _)| Rc::ptr_eq(other, object)).map(|(_, source)| source.clone())
    }

    fn find(&self, name: &str) -> Option<Library> {
        let (audit, stem) = (self.auditor.audit, name.split(".so").next().unwrap_or(name));
        let in_tree = audit.tree.iter().flat_map(|tree| {
            [format!("lib/{name}"), format!("lib/stubs/{name}"), format!("lib/stubs/{stem}.so")]
                .map(|path| tree.join(path))
        });
        let of_tree = in_tree.filter_map(|path| self.read(&path)).find(|object| object.soname.as_deref() == Some(name));
        let is_nvidias = self.auditor.build.libraries.owner(name).is_some();
        let of_package = || {
            let (path, source) = self.installed.get(name)?;
            Some((self.read(path)?, source.clone()))
        };
        // The machine's copies of NVIDIA's libraries say nothing about those that the wheel will get.
        let of_machine = || {
            let machine = self.machine.get_or_init(SearchPath::here);
            let of_conda = audit.python.iter().filter(|python| python.prefix.join("conda-meta").is_dir());
            let of_conda = of_conda.map(|python| python.prefix.join("lib").join(name));
            let cached = machine.cache.get(name).into_iter().flatten().cloned();
            let mut paths = of_conda.chain(cached).chain(machine.system_folders.iter().map(|folder| folder.join(name)));
            Some((paths.find_map(|path| self.read(&path))?, Source::Machine))
        };
        let of_tree = of_tree.filter(|_| is_nvidias).map(|object| (object, Source::Tree));
        of_tree.or_else(of_package).or_else(|| (!is_nvidias).then(of_machine)?)
    }

    /// Only what it defines and which libraries it needs. Its own imports are not the wheel's business.
    fn read(&self, path: &Path) -> Option<Rc<Object>> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        let mut object = Object::parse(&ReadCache::new(file)).ok()?;
        let symbols = object.symbols.as_mut()?;
        (symbols.imports, symbols.needed_versions) = (Vec::new(), Vec::new());
        self.wheel.binaries.iter().any(|binary| binary.object.cpu == object.cpu).then(|| Rc::new(object))
    }
}

impl Files for AtHand<'_> {
    fn open(&self, path: &Path) -> Lookup {
        let mut resolved = PathBuf::new();
        for step in path.components() {
            if step == Step::ParentDir {
                resolved.pop();
            } else {
                resolved.push(step);
            }
        }
        if resolved.parent() != Some(Path::new(BY_NAME_FOLDER)) {
            return Some(Ok(Rc::clone(&self.own_by_path.get(&resolved)?.object)));
        }
        let name = resolved.file_name()?.to_str()?;
        if let Some(binary) = self.own_by_name.get(name) {
            return Some(Ok(Rc::clone(&binary.object)));
        }
        let mut opened = self.opened.borrow_mut();
        let found = opened.entry(name.to_owned()).or_insert_with(|| self.find(name));
        Some(Ok(Rc::clone(&found.as_ref()?.0)))
    }
}

/// Those of NVIDIA's wheels, of frameworks, and of the projects that the wheel requires.
fn installed_libraries(auditor: &Auditor, wheel: &BuiltWheel) -> HashMap<String, (PathBuf, Source)> {
    let Some(python) = &auditor.audit.python else { return HashMap::new() };
    let required: Vec<_> = wheel.requirements.iter().filter_map(|line| Requirement::parse(line)).collect();
    let cuda_major = auditor.build.cuda().map(Version::major);
    let counts = |project: &String| {
        let base = Some(split_cuda_suffix(project).0);
        match auditor.build.libraries.components().find(|component| component.wheel.project.as_deref() == base) {
            Some(component) => cuda_major.is_none_or(|major| component.wheel_project(major).as_ref() == Some(project)),
            None => {
                PROJECTS.frameworks.contains_key(project)
                    || auditor.provided_by.contains(project)
                    || required.iter().any(|each| each.project == *project)
            }
        }
    };
    let mut libraries = HashMap::new();
    for found in python.search_path.iter().flat_map(|site| dist_infos(site)).filter(|found| counts(&found.project)) {
        let source = Source::Package(format!("{} {}", found.project, found.version));
        for library in record::libraries_and_sources(&found.folder).0 {
            let name = library.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            libraries.entry(name).or_insert((library.path, source.clone()));
        }
    }
    libraries
}
