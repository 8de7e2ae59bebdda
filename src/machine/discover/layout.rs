//! The folders in which an installation may keep a component, from `third_party/nvidia/layouts.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::{entries, file_name};
use crate::catalog::{Component, Platform, Version, glob};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    prefixes: Vec<String>,
    hpc_sdk: Vec<String>,
    site_packages: Vec<String>,
    layout: Vec<BTreeMap<String, Vec<String>>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../third_party/nvidia/layouts.toml")).expect("the table parses")
});

/// The Python package below which most of NVIDIA's wheels install.
pub const NAMESPACE: &str = "nvidia";

/// Folders that belong together, such as the `include` and `lib` of one wheel.
#[derive(Clone, Debug)]
pub struct Prefix {
    /// Each top folder of a fetched tree, such as `lib`, with a place where its files may be. The best come first.
    pub folders: Vec<(&'static str, PathBuf)>,
    /// The CUDA major that the folders' names state.
    pub cuda_major: Option<u32>,
    /// For a wheel, the `site-packages` folder that it is installed in.
    pub site: Option<PathBuf>,
}

impl Prefix {
    /// The places for one top folder of a fetched tree.
    pub fn places<'a>(&'a self, top_folder: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.folders.iter().filter(move |(folder, _)| *folder == top_folder).map(|(_, place)| place)
    }

    fn without_absent_folders(mut self) -> Self {
        self.folders.retain(|(_, place)| place.is_dir());
        self
    }
}

pub struct Layouts<'a> {
    pub component: &'a Component,
    pub platform: Platform,
}

impl Layouts<'_> {
    /// Every prefix of the installation at `root`, best first.
    ///
    /// The root's own folders are listed even if they are absent, so that an error can say what was searched.
    pub fn below(&self, root: &Path) -> Vec<Prefix> {
        let mut prefixes = self.at(root);
        let nested =
            |root: &Path| -> Vec<_> { TABLE.prefixes.iter().map(|folder| root.join(self.fill(folder))).collect() };
        let in_sdk =
            self.hpc_sdk_folders(root).into_iter().flat_map(|folder| [vec![folder.clone()], nested(&folder)].concat());
        let others = nested(root).into_iter().chain(in_sdk).flat_map(|folder| self.at(&folder));
        prefixes.extend(others.map(Prefix::without_absent_folders));
        let sites = TABLE.site_packages.iter().flat_map(|pattern| expand(root, pattern)).chain([root.to_owned()]);
        prefixes.extend(sites.flat_map(|site| self.in_site(&site)));
        prefixes
    }

    /// The folders of NVIDIA's HPC SDK for one CUDA release, if `root` is the SDK, its `cuda` or a release in that.
    fn hpc_sdk_folders(&self, root: &Path) -> Vec<PathBuf> {
        let Ok(root) = root.canonicalize() else { return Vec::new() };
        let is_sdk = |folder: &&Path| folder.join("math_libs").is_dir() || folder.join("comm_libs").is_dir();
        let is_above_root = |folder: &&Path| *folder == root || root.starts_with(folder.join("cuda"));
        let Some(sdk) = root.ancestors().take(3).filter(is_above_root).find(is_sdk) else { return Vec::new() };
        let release_of = |path: &Path| -> Option<Version> {
            path.strip_prefix(sdk.join("cuda")).ok()?.iter().next()?.to_str()?.parse().ok()
        };
        // `cuda/bin` is a link into the release that is the SDK's default.
        let default = || release_of(&sdk.join("cuda/bin").canonicalize().ok()?);
        let newest = || entries(&sdk.join("cuda"), |_| true).iter().filter_map(|folder| release_of(folder)).max();
        let release = release_of(&root).or_else(default).or_else(newest).map(String::from).unwrap_or_default();
        let place = |pattern: &String| {
            let pattern = self.fill(pattern);
            // The folders with no release lead to the default one, so they serve only where there is no choice.
            let top = sdk.join(pattern.split('/').next().unwrap_or_default());
            let has_releases = !entries(&top, |name| name.parse::<Version>().is_ok()).is_empty();
            sdk.join(pattern.replace("{release}", if has_releases { &release } else { "" }))
        };
        TABLE.hpc_sdk.iter().map(place).collect()
    }

    /// The prefixes of the wheels in a `site-packages` folder.
    pub fn in_site(&self, site: &Path) -> Vec<Prefix> {
        let mut packages = entries(&site.join(NAMESPACE), |name| !name.starts_with('_'));
        let own_package =
            self.component.wheel_library_folder().and_then(|lib| Some(site.join(lib).parent()?.to_owned()));
        packages.extend(own_package.filter(|package| !packages.contains(package)));
        let in_package = |package: &PathBuf| {
            // Several wheels for CUDA 13 share `nvidia/cu13`.
            let cuda_major = file_name(package).strip_prefix("cu").and_then(|major| major.parse().ok());
            let site = Some(site.to_owned());
            self.at(package).into_iter().map(move |prefix| Prefix { cuda_major, site: site.clone(), ..prefix })
        };
        packages.iter().flat_map(in_package).map(Prefix::without_absent_folders).collect()
    }

    /// Each layout directly below `folder`. One that names the CUDA major appears once for each that is installed.
    fn at(&self, folder: &Path) -> Vec<Prefix> {
        let mut prefixes = Vec::new();
        for layout in &TABLE.layout {
            let versioned: Vec<_> = layout["lib"].iter().filter(|place| place.ends_with("/{cuda}")).collect();
            let installed = versioned.iter().flat_map(|place| expand(folder, &self.fill(place).replace("{cuda}", "*")));
            let mut majors: BTreeSet<_> = installed.filter_map(|lib| file_name(&lib).parse().ok()).map(Some).collect();
            if versioned.is_empty() {
                majors.insert(None);
            }
            for cuda_major in majors.into_iter().rev() {
                let major = cuda_major.map_or_else(String::new, |major: u32| major.to_string());
                let places = layout.iter().flat_map(|(top, places)| places.iter().map(move |place| (top, place)));
                let mut folders: Vec<_> = places
                    .map(|(top, place)| (top.as_str(), folder.join(self.fill(place).replace("{cuda}", &major))))
                    .collect();
                // Where `lib64` is a link to `lib`, report the files under their own names.
                folders.sort_by_key(|(_, place)| place.is_symlink());
                prefixes.push(Prefix { folders, cuda_major, site: None });
            }
        }
        prefixes
    }

    fn fill(&self, pattern: &str) -> String {
        let cpu = self.platform.cpu();
        pattern
            .replace("{cpu}", cpu)
            .replace("{target}", if self.platform == Platform::Sbsa { "sbsa" } else { cpu })
            .replace("{component}", &self.component.name)
            .replace("{library}", self.component.main_library().unwrap_or(&self.component.name))
    }
}

/// The folders below `root` that match `pattern`, in which a step may hold `*`.
fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |folders, step| {
        let children = |folder: &PathBuf| {
            if step.contains('*') {
                let names = glob(&[step]);
                entries(folder, |name| names.is_match(name))
            } else {
                vec![folder.join(step)]
            }
        };
        folders.iter().flat_map(children).filter(|child| child.is_dir()).collect()
    })
}
