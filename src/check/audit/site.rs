//! The environment as it will be once pip has installed the wheel and NVIDIA's wheels, made up for the loader's model.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Component as Step, Path, PathBuf};
use std::rc::Rc;

use super::build::Build;
use super::findings::{Findings, Trouble};
use super::installs::Installs;
use super::wheel::{Binary, BuiltWheel};
use crate::base::report;
use crate::catalog::{Component, SharedLibrary, Version};
use crate::fetch::exports::Cpu;
use crate::machine::loader::{Files, Lookup, Object, after_origin};

const PREFIX: &str = "/environment";

pub struct Site<'a> {
    build: &'a Build<'a>,
    site_packages: PathBuf,
    /// The version of each component whose version is known.
    versions: BTreeMap<&'a str, Version>,
    folders: HashSet<PathBuf>,
    /// The wheel's binaries, and those of NVIDIA's libraries that have been asked for.
    objects: RefCell<HashMap<PathBuf, Rc<Object>>>,
}

impl<'a> Site<'a> {
    /// The installations in which the wheel may load differently, from the lowest versions to the highest.
    pub fn every_way(build: &'a Build, wheel: &BuiltWheel, installs: &Installs, findings: &mut Findings) -> Vec<Self> {
        let stages: Vec<_> =
            build.libraries.components().map(|component| (component, stages(component, build, installs))).collect();
        let count = stages.iter().map(|(_, versions)| versions.len()).max().unwrap_or(0).max(1);
        let mut sites = Vec::new();
        for python in python_folders(wheel, findings) {
            for stage in 0..count {
                let at_stage = |(component, versions): &(&'a Component, Vec<Version>)| {
                    Some((component.name.as_str(), versions.get(stage).or(versions.last())?.clone()))
                };
                sites.push(Self::new(build, wheel, &python, stages.iter().filter_map(at_stage).collect()));
            }
        }
        sites
    }

    fn new(build: &'a Build, wheel: &BuiltWheel, python: &str, versions: BTreeMap<&'a str, Version>) -> Self {
        let site_packages = Path::new(PREFIX).join("lib").join(python).join("site-packages");
        let mut site = Self { build, site_packages, versions, folders: HashSet::new(), objects: RefCell::default() };
        let of_nvidia = build.libraries.components().filter_map(|component| site.folder_of(component));
        let of_wheel = wheel.paths.iter().filter_map(|path| Some(site.installed(path).parent()?.to_owned()));
        for folder in of_nvidia.chain(of_wheel).collect::<HashSet<_>>() {
            site.folders.extend(folder.ancestors().map(Path::to_owned));
        }
        let installed = |binary: &Binary| (site.installed(&binary.path), Rc::clone(&binary.object));
        site.objects.replace(wheel.binaries.iter().map(installed).collect());
        site
    }

    /// Where pip puts a file of the wheel.
    pub fn installed(&self, path: &str) -> PathBuf {
        let in_data =
            path.split_once('/').filter(|(top, _)| top.ends_with(".data")).and_then(|(_, rest)| rest.split_once('/'));
        match in_data {
            Some(("scripts", rest)) => Path::new(PREFIX).join("bin").join(rest),
            Some(("data", rest)) => Path::new(PREFIX).join(rest),
            Some(("headers", rest)) => Path::new(PREFIX).join("include/site/python/project").join(rest),
            Some((_, rest)) => self.site_packages.join(rest),
            None => self.site_packages.join(path),
        }
    }

    /// Whether one of the binary's own rpaths leads to a folder below `site-packages`.
    pub fn reaches(&self, binary: &Binary, folder: &str) -> bool {
        let (origin, wanted) = (self.origin(binary), self.site_packages.join(folder));
        let mut relative = binary.object.search_entries().filter_map(after_origin);
        relative.any(|rest| self.resolve(&origin.join(rest.trim_start_matches('/'))).as_ref() == Some(&wanted))
    }

    /// The rpath that leads from a binary to a folder, which is given in full or below `site-packages`.
    pub fn rpath_to(&self, binary: &Binary, folder: impl AsRef<Path>) -> String {
        let (origin, wanted) = (self.origin(binary), self.site_packages.join(folder));
        let common = origin.iter().zip(&wanted).take_while(|(ours, theirs)| ours == theirs).count();
        let steps = origin
            .iter()
            .skip(common)
            .map(|_| "..".into())
            .chain(wanted.iter().skip(common).map(|step| step.to_string_lossy()));
        report::join(["$ORIGIN".into()].into_iter().chain(steps), "/")
    }

    /// What the tables say of one of NVIDIA's libraries, at the version that this installation has.
    pub fn describe(&self, component: &Component, library: &str) -> SharedLibrary {
        let version = self.versions.get(component.name.as_str());
        version.map(|version| self.build.describe(component, library, version)).unwrap_or_default()
    }

    pub fn cpu(&self) -> Cpu {
        self.build.cpu()
    }

    pub fn origin(&self, binary: &Binary) -> PathBuf {
        self.installed(&binary.path).parent().unwrap_or(&self.site_packages).to_owned()
    }

    fn folder_of(&self, component: &Component) -> Option<PathBuf> {
        Some(self.site_packages.join(self.build.folder_of(component)?))
    }

    /// Removes each `..` as the kernel does, which needs the folder before it to exist.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for step in path.components() {
            if step == Step::ParentDir {
                (self.folders.contains(&resolved) && resolved.pop()).then_some(())?;
            } else {
                resolved.push(step);
            }
        }
        Some(resolved)
    }

    /// Any name of a component's is there. Whether the SONAME and the requirement are right is checked apart.
    fn nvidia_library(&self, path: &Path) -> Option<Rc<Object>> {
        let name = path.file_name()?.to_str()?;
        let component = self.build.libraries.component_of(name)?;
        (self.folder_of(component)? == path.parent()?).then(|| {
            let SharedLibrary { needs, rpath, runpath, .. } = self.describe(component, name);
            Rc::new(Object { needed: needs, rpath, runpath, ..Object::named(name, self.cpu()) })
        })
    }
}

impl Files for Site<'_> {
    fn open(&self, path: &Path) -> Lookup {
        let (path, mut objects) = (self.resolve(path)?, self.objects.borrow_mut());
        if !objects.contains_key(&path) {
            objects.insert(path.clone(), self.nvidia_library(&path)?);
        }
        Some(Ok(Rc::clone(&objects[&path])))
    }
}

/// One version for each stretch in which the component's libraries load alike and which pip may install from.
fn stages(component: &Component, build: &Build, installs: &Installs) -> Vec<Version> {
    let Some(built) = build.of(component).and_then(|built| built.version.as_ref()) else { return Vec::new() };
    let ceiling = build.of(component).and_then(|built| built.ceiling.as_ref());
    let changes = component.wheel.libraries.iter().flat_map(|library| library.since.iter().chain(&library.before));
    let is_ahead =
        |change: &&Version| !built.is_at_least(change) && ceiling.is_none_or(|ceiling| !change.is_at_least(ceiling));
    let starts: Vec<_> = [built].into_iter().chain(changes.filter(is_ahead).collect::<BTreeSet<_>>()).collect();
    let is_allowed = |index: &usize| installs.may_install(component, starts[*index], starts.get(index + 1).copied());
    let allowed: Vec<_> = (0..starts.len()).filter(is_allowed).map(|index| starts[index].clone()).collect();
    if allowed.is_empty() { vec![built.clone()] } else { allowed }
}

/// The names that the folder above `site-packages` may have. A program in `bin` must name it in its rpath.
fn python_folders(wheel: &BuiltWheel, findings: &mut Findings) -> Vec<String> {
    let threading = if wheel.is_free_threaded { "t" } else { "" };
    let all: Vec<_> = wheel.pythons.iter().map(|minor| format!("python3.{minor}{threading}")).collect();
    let entries = wheel.binaries.iter().flat_map(|binary| binary.object.search_entries());
    let steps: HashSet<_> =
        entries.filter(|entry| after_origin(entry).is_some()).flat_map(|entry| entry.split('/')).collect();
    let named: Vec<_> = all.iter().filter(|folder| steps.contains(folder.as_str())).cloned().collect();
    if named.is_empty() {
        return if all.len() == 1 { all } else { vec!["python3.X".into()] };
    }
    if named.len() < all.len() {
        findings.add(Trouble::Warning(format!(
            "rpaths lead through {}, but pip installs the wheel for other Pythons too; give it the tag of one Python",
            report::list(&named)
        )));
    }
    named
}
