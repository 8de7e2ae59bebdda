//! Finds an installed library or tool, in a fixed order, without loading or running it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::identify::identify;
use super::layout::{Layouts, NAMESPACE};
use super::python::Portions;
use super::sought::Sought;
use super::{elf, file_name, header, python, search};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Component, Platform, Product, Version};
use crate::fetch::exports::Cpu;
use crate::machine::loader::{Disk, Fault, NvidiaLibraries, Process, SearchPath};

/// The result of [`locate`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Located {
    /// The first copy that was found.
    #[serde(flatten)]
    pub library: Library,
    /// The other copies, in the order of the search.
    pub shadowed: Vec<Library>,
    /// Trouble with the installation, such as two wheels that have overwritten each other.
    pub warnings: Vec<String>,
}

/// One installed copy of a library or a tool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Library {
    /// The file. For a library, it can be given to `dlopen`.
    pub path: PathBuf,
    /// The full version, such as `2.28.9`, if the file or its packaging states it.
    pub version: Option<String>,
    /// The CUDA major version that it was built for, if the file or its packaging states it.
    pub cuda_major: Option<u32>,
    /// The folder of its headers, if they are installed.
    pub headers: Option<PathBuf>,
    /// Why its folder was searched, such as `under NCCL_HOME`.
    pub reason: String,
}

/// Finds the shared library of a component, such as `"nccl"` or `"cublas"`, or a tool, such as `"nvcc"` or `"libdevice"`.
///
/// Searches the environment of `python` (by default the active one), variables such as `NCCL_HOME`, the conda prefix,
/// the loader's paths and the system, in that order. It runs the interpreter, but does not load the library.
/// A link stub is never returned.
///
/// ```no_run
/// let nccl = cudapin::locate("nccl", None)?.library;
/// println!("{} is version {:?}", nccl.path.display(), nccl.version);
/// # Ok::<(), cudapin::Error>(())
/// ```
///
/// # Errors
/// If there is no copy, in which case the message lists every place searched, or if `python` cannot be run.
pub fn locate(component: &str, python: Option<&Path>) -> Result<Located> {
    let sought = Sought::named(component)?;
    let mut warnings = Vec::new();
    let portions = match python::portions(&python.map_or_else(python::active, Path::to_owned)) {
        Ok(portions) => Some(portions),
        Err(error) if python.is_some() => return Err(error),
        Err(error) => {
            warnings.push(error.to_string());
            None
        }
    };
    let loader = SearchPath::here();
    let places = search::places(&sought, portions.as_ref(), &loader);

    let mut seen = Vec::new();
    let mut copies = Vec::new();
    for place in &places {
        for path in sought.copies_in(&place.path) {
            let real = fs_err::canonicalize(&path)?;
            if seen.contains(&real) {
                continue;
            }
            seen.push(real);
            let identity = identify(&sought, &place.path, &path, Platform::host());
            warnings.extend(identity.warning);
            copies.push(Library {
                path,
                version: identity.version.map(String::from),
                cuda_major: identity.cuda_major,
                headers: identity.headers,
                reason: place.reason.clone(),
            });
        }
    }
    if copies.is_empty() {
        let searched = places.iter().map(|place| format!("{} ({})", place.path.display(), place.reason));
        let searched = report::lines(searched.chain(warnings));
        let variable = format!("{}_HOME", sought.component.product.upper());
        return Err(Error::not_found(format!("no {} was found; searched:{searched}", sought.file_name())).with_hint(
            format!("install its wheel, or run {} and set {variable} to the folder", hint::command("fetch")),
        ));
    }
    let library = copies.remove(0);
    if sought.is_library() {
        warnings.extend(loading_warnings(&library.path, &loader));
    } else if sought.top_folder() == "bin" {
        let on_path = search::paths_in("PATH")
            .into_iter()
            .map(|folder| folder.join(sought.file_name()))
            .find(|path| path.is_file());
        warnings.extend(on_path.and_then(|other| other_copy(&library.path, &other, "the shell", "on PATH")));
    }
    Ok(Located { library, shadowed: copies, warnings })
}

/// What would go wrong for a program that loads `found`, by its name or by its path.
fn loading_warnings(found: &Path, search: &SearchPath) -> Vec<String> {
    let (disk, nvidia) = (Disk::default(), NvidiaLibraries::new(None));
    let mut process = Process::empty(&disk, search, Cpu::of(Platform::host()));
    let name = elf::soname(found).unwrap_or_else(|| file_name(found).to_owned());
    let by_name = process.search(&name, Process::PROGRAM).and_then(|(other, reason, _)| {
        other_copy(found, &other, "the loader", &reason.describe(|_| "the program".into()))
    });
    let faults = process.import(found).faults;
    let mut blamed = BTreeSet::new();
    let mut too_old = |library, lacking: String| {
        let loaded = process.get(library);
        let reason = loaded.reason.describe(|owner| process.get(owner).name().to_owned());
        let path = loaded.path.display();
        blamed.insert(library).then(|| format!("the loader would take {path} ({reason}), which lacks {lacking}"))
    };
    let cause = |fault: &Fault| match fault {
        Fault::NotFound { name, .. } => nvidia.component_of(name).map(|_| format!("the loader would not find {name}")),
        Fault::Unreadable { name, path, cause, .. } => {
            (!name.contains('/')).then(|| format!("the loader would take {}, but {cause}", path.display()))
        }
        Fault::MissingVersion { library, version, .. } => too_old(*library, format!("the symbol version {version}")),
        Fault::UndefinedSymbol { import, absent, .. } => {
            too_old(nvidia.library_for(import, absent, &process)?, format!("the symbol {import}"))
        }
    };
    let cannot_load =
        |cause| format!("{name} cannot be loaded by itself: {cause}; {} gives the cure", hint::command("doctor"));
    by_name.into_iter().chain(faults.iter().filter_map(cause).map(cannot_load)).collect()
}

/// A warning if what asks for a file by its name alone gets another copy than `found`.
fn other_copy(found: &Path, other: &Path, finder: &str, reason: &str) -> Option<String> {
    let other = std::path::absolute(other).ok()?;
    (other.canonicalize().ok()? != found.canonicalize().ok()?).then(|| {
        format!(
            "for the name {}, {finder} would take another copy: {} ({reason}); use the full path to get {}",
            file_name(&other),
            other.display(),
            found.display()
        )
    })
}

/// The copies of a component's main library outside any Python environment, in the order of the search.
pub fn copies_on_machine(component: &Component, loader: &SearchPath) -> Vec<PathBuf> {
    let Some(sought) = Sought::library_of(component) else { return Vec::new() };
    search::places(&sought, None, loader).iter().flat_map(|place| sought.copies_in(&place.path)).collect()
}

/// The copy of a tool that [`locate`] gives for a Python with this search path.
pub fn first_tool(name: &str, sites: &[PathBuf], loader: &SearchPath) -> Result<Option<PathBuf>> {
    let sought = Sought::named(name)?;
    let portions = Portions { importable: sites.iter().map(|site| site.join(NAMESPACE)).collect(), hidden: Vec::new() };
    Ok(search::places(&sought, Some(&portions), loader).iter().flat_map(|place| sought.copies_in(&place.path)).next())
}

/// The version of one of a component's libraries, if the file or its packaging states it.
pub fn version_of(component: &Component, library: &Path) -> Option<Version> {
    identify(&Sought::library_of(component)?, library.parent()?, library, Platform::host()).version
}

/// The CUDA release of the headers that an nvcc finds by itself.
pub fn headers_beside(nvcc: &Path) -> Option<Version> {
    let root = nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned();
    let prefixes = Layouts { component: &Component::main_of(Product::CUDA), platform: Platform::host() }.below(&root);
    let mut includes =
        prefixes.iter().filter(|prefix| prefix.site.is_none()).flat_map(|prefix| prefix.places("include"));
    includes.find_map(|include| Some(header::version(Product::CUDA, include)?.0))
}
