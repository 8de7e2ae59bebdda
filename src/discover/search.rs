//! The folders that `locate` searches, in order.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::layout::{Layouts, Prefix};
use super::python::Portions;
use super::wanted::Wanted;
use crate::catalog::{Platform, Product};

const SYSTEM_ROOTS: [&str; 3] = ["/usr/local/cuda", "/usr/local", "/usr"];

pub struct Place {
    pub folder: PathBuf,
    /// Why it is searched, in words that can follow "found".
    pub reason: String,
}

/// `python` is `None` if no interpreter could be asked.
pub fn places(wanted: &Wanted, python: Option<&Portions>) -> Vec<Place> {
    let layouts = Layouts { component: &wanted.component, platform: Platform::host() };
    let folders_of = |prefixes: Vec<Prefix>| -> Vec<PathBuf> {
        prefixes.iter().flat_map(|prefix| prefix.places(wanted.top_folder()).cloned()).collect()
    };
    let below = |roots: Vec<PathBuf>| folders_of(roots.iter().flat_map(|root| layouts.below(root)).collect());
    let under = |name: String| (below(paths_in(&name)), format!("under {name}"));
    let root_variables = |product: Product| {
        product.root_variables.iter().map(|suffix| format!("{}_{suffix}", product.upper())).collect::<Vec<_>>()
    };

    let mut groups = Vec::new();
    if let Some(python) = python {
        let importable = python.importable.iter().map(|nvidia| (nvidia, "in the Python environment"));
        for (nvidia, reason) in importable.chain(python.hidden.iter().map(|nvidia| (nvidia, "on Python's search path")))
        {
            let folders = folders_of(layouts.in_site(nvidia.parent().unwrap_or(nvidia)));
            // A folder that holds no wheel still belongs in the list of places searched.
            groups.push((if folders.is_empty() { vec![nvidia.clone()] } else { folders }, reason.to_owned()));
        }
    }
    groups.extend(root_variables(wanted.component.product).into_iter().chain(["CONDA_PREFIX".into()]).map(under));
    groups.extend(default_lookup(wanted));
    // Other products are often installed into the toolkit's folder.
    groups.extend(root_variables(Product::CUDA).into_iter().map(under));
    groups.push((below(SYSTEM_ROOTS.map(PathBuf::from).into()), "a system folder".into()));
    flatten(groups)
}

/// The folders in which the dynamic loader looks for a library, or the shell for a program, that is asked for by name.
pub fn default_places(wanted: &Wanted) -> Vec<Place> {
    flatten(default_lookup(wanted))
}

fn default_lookup(wanted: &Wanted) -> Vec<(Vec<PathBuf>, String)> {
    let on = |name: &str| (paths_in(name), format!("on {name}"));
    match wanted.top_folder() {
        "lib" => vec![on("LD_LIBRARY_PATH"), (loader_cache(wanted.file_name()), "in the loader's cache".into())],
        "bin" => vec![on("PATH")],
        _ => Vec::new(),
    }
}

/// Makes the folders absolute, and keeps only the first mention of each.
fn flatten(groups: Vec<(Vec<PathBuf>, String)>) -> Vec<Place> {
    let mut places: Vec<Place> = Vec::new();
    for (folders, reason) in groups {
        for folder in folders.into_iter().filter_map(|folder| std::path::absolute(folder).ok()) {
            if !places.iter().any(|place| place.folder == folder) {
                places.push(Place { folder, reason: reason.clone() });
            }
        }
    }
    places
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|path| !path.as_os_str().is_empty()).collect()
}

fn loader_cache(library: &str) -> Vec<PathBuf> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let lines = listing.lines().filter(|line| line.trim_start().starts_with(library));
    lines.filter_map(|line| Some(Path::new(line.split_once(" => ")?.1).parent()?.to_owned())).collect()
}
