//! Finds an installed library, in a fixed order, without loading it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;

use super::{elf, entries, file_name, header, python};
use crate::catalog::{Component, Platform, Product, Version};
use crate::error::{Error, Result};
use crate::report;

/// The result of [`locate`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Located {
    /// The copy that won.
    #[serde(flatten)]
    pub library: Library,
    /// The other copies, in the order of the search.
    pub shadowed: Vec<Library>,
    /// Trouble with the installation, such as two wheels that have overwritten each other.
    pub warnings: Vec<String>,
}

/// One installed copy of a library.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Library {
    /// The file to give to `dlopen`.
    pub path: PathBuf,
    /// The full version, such as `2.28.9`, if the library or its packaging states it.
    pub version: Option<String>,
    /// The CUDA that it was built for, if stated.
    pub cuda_major: Option<u32>,
    /// The folder of its headers, if they are installed.
    pub headers: Option<PathBuf>,
    /// Why this place was searched. Earlier places win.
    pub reason: String,
}

struct Place {
    folder: PathBuf,
    reason: String,
}

/// Finds the shared library of `component` (`"nccl"`, `"cudnn"`, `"cublas"` and so on).
///
/// Searches the environment of `python` (else the active one), variables such as `NCCL_HOME`, the conda prefix,
/// the loader's paths and the system, in that order. The interpreter is run; the library is not loaded.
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
    let found = Component::find(&component.trim().to_ascii_lowercase(), None);
    let Some((component, stem)) = found.as_ref().and_then(|component| Some((component, component.main_library()?)))
    else {
        let names = Component::table(None).into_iter().filter(|row| row.main_library().is_some()).map(|row| row.name);
        return Err(Error::not_found(format!("{component:?} is not a library that cudapin knows"))
            .with_hint(format!("use one of {}", report::list(names))));
    };
    let mut warnings = Vec::new();
    let mut places = match python_places(&python.map_or_else(python::active, Path::to_owned)) {
        Err(error) if python.is_some() => return Err(error),
        Err(error) => {
            warnings.push(error.to_string());
            Vec::new()
        }
        Ok(places) => places,
    };
    places.extend(other_places(component.product, stem));

    let mut seen = Vec::new();
    let mut copies = Vec::new();
    for place in &places {
        for path in libraries_in(&place.folder, stem) {
            let real = fs_err::canonicalize(&path)?;
            if !seen.contains(&real) {
                copies.push(describe(component, path, &real, &place.reason, &mut warnings));
                seen.push(real);
            }
        }
    }
    if copies.is_empty() {
        let searched =
            report::lines(places.iter().map(|place| format!("{} ({})", place.folder.display(), place.reason)));
        let hint = format!(
            "install its wheel, or run `cudapin fetch` and set {}_HOME to the folder",
            component.product.upper()
        );
        return Err(Error::not_found(format!(
            "no {stem}.so was found; searched:{searched}{}",
            report::lines(warnings)
        ))
        .with_hint(hint));
    }
    Ok(Located { library: copies.remove(0), shadowed: copies, warnings })
}

fn python_places(python: &Path) -> Result<Vec<Place>> {
    let portions = python::portions(python)?;
    let importable = portions.importable.iter().map(|nvidia| (nvidia, "in the Python environment"));
    let hidden = portions.hidden.iter().map(|nvidia| (nvidia, "on Python's search path"));
    let places = importable.chain(hidden).flat_map(|(nvidia, reason)| {
        let packages = entries(nvidia, |name| !name.starts_with('_'));
        // A folder that is not there still belongs in the list of places searched.
        let folders = if packages.is_empty() {
            vec![nvidia.clone()]
        } else {
            packages.iter().map(|package| package.join("lib")).collect()
        };
        folders.into_iter().map(move |folder| Place { folder, reason: reason.to_owned() })
    });
    Ok(places.collect())
}

fn other_places(product: Product, stem: &str) -> Vec<Place> {
    let host = Platform::host();
    let multiarch = format!("lib/{}-linux-gnu", host.cpu());
    let under = |prefix: PathBuf| ["lib", "lib64", &multiarch].map(|folder| prefix.join(folder));
    let variable = |name: &str| {
        std::env::split_paths(&std::env::var_os(name).unwrap_or_default())
            .filter(|path| !path.as_os_str().is_empty())
            .collect::<Vec<_>>()
    };
    let mut places: Vec<Place> = Vec::new();
    let mut add = |folders: Vec<PathBuf>, reason: &str| {
        for folder in folders.into_iter().filter_map(|folder| std::path::absolute(folder).ok()) {
            if !places.iter().any(|place| place.folder == folder) {
                places.push(Place { folder, reason: reason.to_owned() });
            }
        }
    };
    for name in [format!("{}_HOME", product.upper()), format!("{}_ROOT", product.upper()), "CONDA_PREFIX".into()] {
        add(variable(&name).into_iter().flat_map(under).collect(), &format!("under {name}"));
    }
    add(variable("LD_LIBRARY_PATH"), "on LD_LIBRARY_PATH");
    add(loader_cache(stem), "in the loader's cache");
    add(
        ["/usr/local/cuda", "/usr/local", "/usr"].map(PathBuf::from).into_iter().flat_map(under).collect(),
        "a system folder",
    );
    places
}

fn loader_cache(stem: &str) -> Vec<PathBuf> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let lines = listing.lines().filter(|line| line.trim_start().starts_with(&format!("{stem}.so")));
    lines.filter_map(|line| Some(Path::new(line.split_once(" => ")?.1).parent()?.to_owned())).collect()
}

/// SONAMEs first, then full versions, each newest first; then the bare `.so`.
fn libraries_in(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let mut paths = entries(folder, |name| name.starts_with(&format!("{stem}.so")));
    paths.retain(|path| path.is_file());
    paths.sort_by_key(|path| {
        let suffix = suffix_of(path);
        (suffix.as_ref().map_or(2, |suffix| usize::from(suffix.numbers().len() > 1)), std::cmp::Reverse(suffix))
    });
    paths
}

fn suffix_of(path: &Path) -> Option<Version> {
    file_name(path).split_once(".so.")?.1.parse().ok()
}

fn describe(component: &Component, path: PathBuf, real: &Path, reason: &str, warnings: &mut Vec<String>) -> Library {
    let prefixes = path.ancestors().skip(2).take_while(|folder| folder.parent().is_some());
    let depth = if path.parent().is_some_and(|folder| file_name(folder).ends_with("-linux-gnu")) { 1 } else { 0 };
    let marker = component.marker.trim_start_matches("include/");
    let headers = prefixes
        .clone()
        .nth(depth)
        .map(|prefix| prefix.join("include"))
        .filter(|include| include.join(marker).is_file());
    let site = path.ancestors().nth(3).filter(|folder| file_name(folder) == "nvidia").and_then(Path::parent);
    let wheels = site.map(|site| python::distributions(site, component)).unwrap_or_default();

    let stamped = component.product.version_stamp.as_ref().and_then(|prefix| stamp(real, prefix));
    // The toolkit's CUDA 12 and 13 wheels use different folders; those of the other products share one.
    let is_shared_folder = component.product != Product::CUDA;
    let in_own_folder = |wheel: &&python::Distribution| {
        is_shared_folder
            || wheel.cuda_major.is_none()
                == prefixes.clone().next().is_some_and(|package| folder_major(package).is_some())
    };
    let wheels: Vec<_> = wheels.iter().filter(in_own_folder).collect();
    if wheels.len() > 1 {
        let projects = report::join(wheels.iter().map(|wheel| &wheel.project), " and ");
        warnings.push(format!(
            "{projects} have overwritten each other in {}; uninstall both, then install one",
            path.display()
        ));
    }
    let wheel = wheels.first().filter(|_| wheels.len() == 1);
    let in_header = || {
        header::version(component.product, headers.as_ref().filter(|_| is_shared_folder)?).map(|(version, _)| version)
    };
    let version = (stamped.as_ref().map(|(version, _)| version.clone()))
        .or_else(|| suffix_of(real).filter(|suffix| suffix.numbers().len() > 2))
        .or_else(|| wheel.map(|wheel| wheel.version.clone()))
        .or_else(in_header);
    let cuda_major = stamped
        .map(|(_, major)| major)
        .or_else(|| wheel?.cuda_major)
        .or_else(|| folder_major(prefixes.clone().next()?));
    Library { version: version.map(String::from), cuda_major, headers, reason: reason.to_owned(), path: path.clone() }
}

/// 13 for `nvidia/cu13`.
fn folder_major(package: &Path) -> Option<u32> {
    file_name(package).strip_prefix("cu")?.parse().ok()
}

/// NCCL holds the text `NCCL version 2.28.9+cuda13.0`, which stays true whatever was installed over what.
fn stamp(library: &Path, prefix: &str) -> Option<(Version, u32)> {
    elf::strings_after(library, prefix)?.iter().find_map(|rest| {
        let (version, cuda) = rest.split_once("+cuda")?;
        Some((version.parse().ok()?, cuda.split('.').next()?.parse().ok()?))
    })
}
