//! A `LOCAL_*_PATH`: NVIDIA's installer, a distribution, conda, a Python environment or a source build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::{entries, file_name, header};
use crate::catalog::{Component, Part, Platform, Product, Version, glob};
use crate::error::{Error, Result};
use crate::report;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum LocalFile {
    File(PathBuf),
    /// To a file in the same folder.
    Link(String),
}

#[derive(Debug)]
pub struct Installation {
    pub root: PathBuf,
    product: Product,
    /// Folders of a toolkit-shaped tree, each with a place where its files may be, best first.
    folders: Vec<(&'static str, PathBuf)>,
}

impl Installation {
    pub fn open(product: Product, root: &Path, platform: Platform) -> Result<Self> {
        if !root.is_dir() {
            return Err(Error::not_found(format!(
                "{} is {}, which is not a folder",
                product.local_variable(),
                root.display()
            ))
            .with_hint(Self::hint(product)));
        }
        let target = if platform == Platform::Sbsa { "sbsa" } else { platform.cpu() };
        let mut prefixes = vec![root.to_owned()];
        prefixes.extend([&format!("targets/{target}-linux"), "extras/CUPTI", "build"].map(|folder| root.join(folder)));
        prefixes.extend(Some(root.join("usr")).filter(|usr| usr.is_dir()));
        let pythons = entries(&root.join("lib"), |name| name.starts_with("python"));
        let sites = pythons
            .iter()
            .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)))
            .chain([root.to_owned()]);
        prefixes.extend(sites.flat_map(|site| entries(&site.join("nvidia"), |name| !name.starts_with('_'))));

        let multiarch = format!("{}-linux-gnu", platform.cpu());
        let (include_multiarch, lib_multiarch) = (format!("include/{multiarch}"), format!("lib/{multiarch}"));
        let places = [
            ("include", "include"),
            ("include", &include_multiarch),
            ("lib", &lib_multiarch),
            ("lib", "lib64"),
            ("lib", "lib"),
            ("bin", "bin"),
            ("nvvm", "nvvm"),
        ];
        let folders =
            prefixes.iter().flat_map(|prefix| places.map(|(folder, place)| (folder, prefix.join(place)))).collect();
        Ok(Self { root: root.to_owned(), product, folders })
    }

    /// The product's real version, and the files that state it.
    pub fn version(&self) -> Result<(Version, Vec<PathBuf>)> {
        let found = self.places("include").find_map(|include| header::version(self.product, include));
        let what =
            || format!("{} with its version", Component::main_of(self.product).marker.trim_start_matches("include/"));
        let (version, header) = found.ok_or_else(|| self.lacks(&what(), "include"))?;
        // CUDA's headers stop at the minor version; NVIDIA's installer records the rest.
        let record = self.root.join("version.json");
        let recorded = || {
            serde_json::from_slice::<serde_json::Value>(&std::fs::read(&record).ok()?).ok()?["cuda"]["version"]
                .as_str()?
                .parse::<Version>()
                .ok()
        };
        let is_release = |full: &Version| {
            self.product == Product::CUDA && version.may_mean(full) && full.numbers().get(2) < Some(&100)
        };
        Ok(match recorded().filter(is_release) {
            Some(full) => (full, vec![header, record]),
            None => (version, vec![header]),
        })
    }

    /// The component's files, and no other's, by their path in a toolkit-shaped tree.
    pub fn files(&self, component: &Component) -> Result<BTreeMap<String, LocalFile>> {
        if component.files.is_empty() {
            return Err(Error::not_found(format!(
                "cudapin does not know which files of {} belong to {}",
                self.root.display(),
                component.name
            ))
            .with_hint(Self::hint(self.product)));
        }
        let patterns = glob(&component.files);
        let mut files = BTreeMap::new();
        let mut supplier = BTreeMap::new();
        for (folder, place) in &self.folders {
            for (path, source) in matches(folder, place, &patterns) {
                // All of one kind come from one place, so that two versions never mix.
                if *supplier.entry((folder, Part::of(&path))).or_insert(place) == place {
                    add(&mut files, path, &source, &patterns)?;
                }
            }
        }
        let library = component.main_library().map(|stem| format!("lib/{stem}.so*"));
        for required in [&component.marker].into_iter().chain(&library) {
            let wanted = glob(&[required]);
            if !files.keys().any(|path| wanted.is_match(path)) {
                let (folder, name) = required.split_once('/').unwrap_or_default();
                return Err(self.lacks(name, folder));
            }
        }
        Ok(files)
    }

    /// The folders that exist, in which a new file would change the result.
    pub fn existing_folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|(_, place)| place.as_path()).filter(|place| place.is_dir())
    }

    fn places(&self, wanted: &str) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().filter(move |(folder, _)| *folder == wanted).map(|(_, place)| place)
    }

    fn lacks(&self, what: &str, folder: &str) -> Error {
        let searched = report::lines(self.places(folder).map(|place| place.display()));
        Error::not_found(format!("{} has no {what}", self.product.local_variable()))
            .with_details(format!("searched:{searched}"))
            .with_hint(Self::hint(self.product))
    }

    fn hint(product: Product) -> String {
        format!(
            "point {} at the folder above include/ and lib/, or unset it to fetch the pinned files",
            product.local_variable()
        )
    }
}

/// Enters only the folders that a pattern reaches, since `place` may be all of `/usr/include`.
fn matches(folder: &str, place: &Path, patterns: &GlobSet) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    let mut pending = vec![(folder.to_owned(), place.to_owned())];
    while let Some((folder, place)) = pending.pop() {
        let is_reached = |path: &str| path == "lib/stubs" || patterns.is_match(format!("{path}/any"));
        for source in entries(&place, |name| {
            patterns.is_match(format!("{folder}/{name}")) || is_reached(&format!("{folder}/{name}"))
        }) {
            let path = format!("{folder}/{}", file_name(&source));
            let loops_back =
                || source.canonicalize().and_then(|real| Ok(place.canonicalize()?.starts_with(real))).unwrap_or(true);
            if source.is_file() && patterns.is_match(&path) && !path.ends_with("__init__.py") {
                found.push((path, source));
            } else if source.is_dir() && is_reached(&path) && !loops_back() {
                pending.push((path, source));
            }
        }
    }
    found
}

/// A library's chain of links, wherever it passes, becomes links to one copy.
fn add(files: &mut BTreeMap<String, LocalFile>, path: String, source: &Path, patterns: &GlobSet) -> Result<()> {
    let real = fs_err::canonicalize(source)?;
    let real_path = format!("{}/{}", path.rsplit_once('/').unwrap_or_default().0, file_name(&real));
    if Part::of(&path) == Part::Libs && real_path != path && patterns.is_match(&real_path) {
        files.insert(path, LocalFile::Link(file_name(&real).to_owned()));
        files.insert(real_path, LocalFile::File(real));
    } else {
        files.insert(path, LocalFile::File(source.to_owned()));
    }
    Ok(())
}
