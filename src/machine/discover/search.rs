//! The folders that `locate` searches, in order.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::layout::{Layouts, Prefix};
use super::python::Portions;
use super::sought::Sought;
use crate::catalog::{Platform, Product};
use crate::machine::loader::SearchPath;

const SYSTEM_ROOTS: [&str; 3] = ["/usr/local/cuda", "/usr/local", "/usr"];

pub struct SearchedFolder {
    pub path: PathBuf,
    /// Why it is searched, in words that can follow "found".
    pub reason: String,
}

/// `python` is `None` if no interpreter could be asked.
pub fn places(sought: &Sought, python: Option<&Portions>, loader: &SearchPath) -> Vec<SearchedFolder> {
    let layouts = Layouts { component: &sought.component, platform: Platform::host() };
    let folders_of = |prefixes: Vec<Prefix>| -> Vec<PathBuf> {
        prefixes.iter().flat_map(|prefix| prefix.places(sought.top_folder()).cloned()).collect()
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
    groups.extend(root_variables(sought.component.product).into_iter().chain(["CONDA_PREFIX".into()]).map(under));
    groups.extend(default_lookup(sought, loader));
    // Other products are often installed into the toolkit's folder.
    groups.extend(root_variables(Product::CUDA).into_iter().chain(["NVHPC_ROOT".into()]).map(under));
    groups.push((below(SYSTEM_ROOTS.map(PathBuf::from).into()), "a system folder".into()));
    flatten(groups)
}

/// The folders in which the dynamic loader looks for a library, or the shell for a program, that is asked for by name.
fn default_lookup(sought: &Sought, loader: &SearchPath) -> Vec<(Vec<PathBuf>, String)> {
    let on = |name: &str| (paths_in(name), format!("on {name}"));
    let cached = || {
        let names: BTreeMap<_, _> =
            loader.cache.iter().filter(|(name, _)| name.starts_with(sought.file_name())).collect();
        names.into_values().rev().flatten().filter_map(|path| Some(path.parent()?.to_owned())).collect()
    };
    match sought.top_folder() {
        "lib" => vec![on("LD_LIBRARY_PATH"), (cached(), "in the loader's cache".into())],
        "bin" => vec![on("PATH")],
        _ => Vec::new(),
    }
}

/// Makes the folders absolute, and keeps only the first mention of each.
fn flatten(groups: Vec<(Vec<PathBuf>, String)>) -> Vec<SearchedFolder> {
    let mut places: Vec<SearchedFolder> = Vec::new();
    for (folders, reason) in groups {
        for folder in folders.into_iter().filter_map(|folder| std::path::absolute(folder).ok()) {
            if !places.iter().any(|place| place.path == folder) {
                places.push(SearchedFolder { path: folder, reason: reason.clone() });
            }
        }
    }
    places
}

pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|path| !path.as_os_str().is_empty()).collect()
}
