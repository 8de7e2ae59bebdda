//! The commands that findings end in.

use std::path::{Path, PathBuf};

use super::Patient;
use super::packages::Packages;
use crate::base::report;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Component, Product, Version};
use crate::machine::discover::site::is_from_uv;

/// Runs the environment's own pip, or else the installer that made it.
pub fn pip<'a>(packages: &Packages, action: &'a str, arguments: impl IntoIterator<Item = &'a str>) -> String {
    let python = packages.interpreter.as_ref().map_or("python3".into(), |found| found.executable.to_string_lossy());
    let has_pip = packages.named("pip").is_some();
    let uses_uv = !has_pip && packages.all.iter().any(|package| is_from_uv(&package.dist_info));
    let mut words = match (has_pip, uses_uv) {
        (true, _) => vec![&*python, "-m", "pip", action],
        (_, true) => vec!["uv", "pip", action, "--python", &python],
        _ => vec!["pip", "--python", &python, action],
    };
    words.extend((action == "uninstall" && !uses_uv).then_some("--yes"));
    format!("{} {}", report::shell_command(words), report::shell_command(arguments))
}

pub fn install(packages: &Packages, requirements: &[String]) -> String {
    pip(packages, "install", requirements.iter().map(String::as_str))
}

/// Sets a variable to these entries, or unsets it if there are none.
pub fn set_variable<'a>(variable: &str, entries: impl IntoIterator<Item = &'a String>) -> String {
    match report::join(entries, ":") {
        value if value.is_empty() => format!("unset {variable}"),
        value => format!("export {variable}={}", report::shell_command([value])),
    }
}

/// Puts paths before those that a variable has.
pub fn prepend<'a>(variable: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths = paths.into_iter().map(|path| path.components().as_path().display());
    format!("export {variable}={}${{{variable}:+:${variable}}}", report::shell_command([report::join(paths, ":")]))
}

/// A cure that no one command serves on every machine. It is a comment, so that every cure can be given to a shell.
pub fn by_hand(advice: &str) -> String {
    format!("# {}", advice.replace(char::is_control, " "))
}

/// Fetches the newest version of a component, or the newest that has a library of this name.
pub fn fetch(patient: &Patient, component: &Component, library: Option<&str>) -> String {
    let release = library.and_then(|name| release_for(component, name, None)).or(patient.packages.runtime());
    use_tree(release, &newest_of(component, release))
}

/// A package that conda has installed.
pub struct CondaPackage {
    prefix: PathBuf,
    name: String,
}

impl CondaPackage {
    pub fn holding(path: &Path) -> Option<Self> {
        #[derive(serde::Deserialize)]
        struct Record {
            name: String,
            files: Vec<PathBuf>,
        }
        let prefix = path.ancestors().find(|folder| folder.join("conda-meta").is_dir())?;
        let relative = path.strip_prefix(prefix).ok()?;
        let files = std::fs::read_dir(prefix.join("conda-meta")).ok()?.flatten().map(|file| file.path());
        let files =
            files.filter(|file| file.is_file() && file.extension().is_some_and(|extension| extension == "json"));
        let mut records = files.filter_map(|file| serde_json::from_slice::<Record>(&std::fs::read(file).ok()?).ok());
        let record = records.find(|record| record.files.iter().any(|file| file == relative))?;
        Some(Self { prefix: prefix.to_owned(), name: record.name })
    }

    /// To `floor` or a later version of its major, or else to the newest.
    pub fn update(&self, floor: Option<&Version>) -> String {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = |name: &&str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        let program = ["conda", "mamba", "micromamba"].into_iter().find(is_installed).unwrap_or("conda");
        let (action, spec) = match floor {
            Some(floor) => ("install", format!("{}>={floor},<{}", self.name, u64::from(floor.major()) + 1)),
            None => ("update", self.name.clone()),
        };
        report::shell_command([program, action, "--yes", "--prefix", &self.prefix.to_string_lossy(), &spec])
    }
}

/// Fetches a tree and makes the shell use it. `cuda` is the release that it should be near.
pub fn use_tree(cuda: Option<&Version>, options: &str) -> String {
    let all = || CATALOG.releases.iter().map(|pin| &pin.cuda);
    let is_near = |release: &&Version| cuda.is_some_and(|cuda| same_minor(cuda, release));
    let of_major = || all().filter(|release| cuda.is_some_and(|cuda| cuda.major() == release.major())).max();
    let release = all().filter(is_near).max().or_else(of_major).unwrap_or_else(|| newest_release());
    format!("cudapin fetch --cuda {release} {options} --out cuda && eval \"$(cudapin env cuda)\"")
}

/// The options of `fetch` for a component. A product with a version of its own gets the newest for that CUDA.
fn newest_of(component: &Component, cuda: Option<&Version>) -> String {
    let major = cuda.unwrap_or_else(|| newest_release()).major();
    let project = component.wheel_project(major).filter(|_| component.product != Product::CUDA);
    let wheels = CATALOG.wheels.iter().filter(|pin| !pin.yanked && Some(&pin.filename.project) == project.as_ref());
    let newest = wheels.map(|pin| &pin.filename.version).filter(|version| version.is_final()).max();
    let version = newest.map(|version| format!("--{} {version} ", component.product.key())).unwrap_or_default();
    format!("{version}--component {}", component.name)
}

pub fn newest_release() -> &'static Version {
    CATALOG.releases.iter().map(|pin| &pin.cuda).max().expect("the catalog has releases")
}

/// The first CUDA release that has this version of a component.
pub fn release_with(component: &str, version: &Version) -> Option<&'static Version> {
    let pins = CATALOG.releases.iter().filter(|pin| pin.component == component && pin.version.agrees_with(version));
    pins.map(|pin| &pin.cuda).min()
}

/// A requirement for a component of the toolkit, at no lower version than a CUDA release has.
pub fn requirement_in(release: &Version, component: &str) -> Option<String> {
    let pin = CATALOG.releases.iter().find(|pin| pin.cuda == *release && pin.component == component)?;
    Component::find(component, Some(release))?.requirement(&pin.version, release.major())
}

/// The CUDA release whose wheel of a component has a library of this name: `preferred` if it does, else the newest.
pub fn release_for(component: &Component, library: &str, preferred: Option<&Version>) -> Option<&'static Version> {
    let pins = CATALOG.releases.iter().filter(|pin| pin.component == component.name);
    let fitting = pins.filter(|pin| library.ends_with(&format!(".so.{}", component.library_suffix(&pin.version))));
    fitting.map(|pin| &pin.cuda).max_by_key(|release| (Some(*release) == preferred, *release))
}

pub fn same_minor(one: &Version, other: &Version) -> bool {
    (one.major(), one.minor()) == (other.major(), other.minor())
}
