//! The installation that a `LOCAL_*_PATH` variable names: its version, and the files of each component.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::identify::identify;
use super::layout::{Layouts, Prefix};
use super::site::{Distribution, distributions};
use super::sought::Sought;
use super::{entries, file_name, header, read_json};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Component, Part, Platform, Product, Version, glob};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum LocalFile {
    File(PathBuf),
    /// A symbolic link to this name in the same folder.
    Link(String),
}

#[derive(Debug)]
pub struct Installation {
    pub root: PathBuf,
    product: Product,
    platform: Platform,
    /// Each top folder of a fetched tree, such as `lib`, with a place where its files may be. The best come first.
    folders: Vec<(&'static str, PathBuf)>,
    /// If it is a Python environment, the wheel of each component.
    wheels: BTreeMap<String, Distribution>,
}

impl Installation {
    /// Where the installation has builds for several CUDA majors, takes the one for `cuda`.
    pub fn open(product: Product, root: &Path, platform: Platform, cuda: Option<&Version>) -> Result<Self> {
        if !root.is_dir() {
            return Err(Error::not_found(format!(
                "{} is {}, which is not a folder",
                product.local_variable(),
                root.display()
            ))
            .with_hint(Self::hint(product)));
        }
        let mut prefixes = Layouts { component: &Component::main_of(product), platform }.below(root);
        let has_product =
            |prefix: &&Prefix| prefix.places("include").any(|include| header::version(product, include).is_some());
        let preference = |prefix: &&Prefix| match (cuda, prefix.cuda_major) {
            (Some(cuda), Some(major)) if cuda.major() == major => 0,
            (Some(_), Some(_)) => 2,
            _ => 1,
        };
        if let Some(chosen) = prefixes.iter().filter(has_product).min_by_key(preference).map(|best| best.cuda_major) {
            prefixes.retain(|prefix| prefix.cuda_major == chosen);
        }
        let mut wheels = BTreeMap::new();
        if let Some(Prefix { site: Some(site), cuda_major, .. }) = prefixes.iter().find(has_product) {
            // Only the wheels that share a folder such as `nvidia/cu13` have no CUDA major in their names.
            let is_here =
                |wheel: &Distribution| wheel.product == product && wheel.cuda_major.is_none() == cuda_major.is_some();
            wheels
                .extend(distributions(site).into_iter().filter(is_here).map(|wheel| (wheel.component.clone(), wheel)));
        }
        let folders = prefixes.into_iter().flat_map(|prefix| prefix.folders).collect();
        let installation = Self { root: root.to_owned(), product, platform, folders, wheels };
        installation.check_compiler_fits_runtime().map(|()| installation)
    }

    /// The component's own version, if the installation records one.
    pub fn version_of(&self, component: &Component) -> Option<&Version> {
        Some(&self.wheels.get(&component.name)?.version)
    }

    /// pip installs the newest compiler beside any runtime, whose headers then fail to compile or to match the program.
    fn check_compiler_fits_runtime(&self) -> Result<()> {
        let Some(runtime) = self.wheels.get(&Product::CUDA.main_component) else { return Ok(()) };
        let series = |wheel: &Distribution| format!("{}.{}", wheel.version.major(), wheel.version.minor());
        // The wheels with a CUDA major in their names hold no compiler.
        let mut compiler = Component::COMPILER
            .iter()
            .filter_map(|name| self.wheels.get(*name))
            .filter(|wheel| wheel.cuda_major.is_none());
        let Some(other) = compiler.find(|wheel| series(wheel) != series(runtime)) else { return Ok(()) };
        let variable = self.product.local_variable();
        Err(Error::request(format!(
            "{variable} mixes two CUDA releases: it has {} {} beside {} {}",
            other.component, other.version, runtime.component, runtime.version
        ))
        .with_hint(format!(
            "install `{}=={}.*` there, or unset {variable} and give {}, which takes the compiler of the runtime's release",
            other.project,
            series(runtime),
            hint::setting("--python", self.root.display())
        )))
    }

    /// Fails if the product's library is known to be built for another CUDA major than `cuda`.
    pub fn check_built_for(&self, cuda: &Version) -> Result<()> {
        let Some(wanted) = Sought::library_of(&Component::main_of(self.product)) else { return Ok(()) };
        let first = self.places("lib").find_map(|place| Some((place, wanted.copies_in(place).into_iter().next()?)));
        let Some((place, library)) = first else { return Ok(()) };
        let (product, variable) = (self.product, self.product.local_variable());
        match identify(&wanted, place, &library, self.platform).cuda_major {
            Some(major) if major != cuda.major() => Err(Error::request(format!(
                "{variable} holds {product} for CUDA {major} ({}), but this build uses CUDA {cuda}",
                library.display()
            ))
            .with_hint(format!(
                "point {variable} at a build for CUDA {}, or unset it to fetch the pinned files",
                cuda.major()
            ))),
            _ => Ok(()),
        }
    }

    /// The product's real version, and the files that state it.
    pub fn version(&self) -> Result<(Version, Vec<PathBuf>)> {
        let found = self.places("include").find_map(|include| header::version(self.product, include));
        let what = || {
            format!("{} with its version", Component::main_of(self.product).files.marker.trim_start_matches("include/"))
        };
        let (version, header) = found.ok_or_else(|| self.lacks(&what(), "include"))?;
        // CUDA's headers stop at the minor version; NVIDIA's installer records the rest.
        let record = self.root.join("version.json");
        let recorded = || read_json(&record)?[Product::CUDA.key()]["version"].as_str()?.parse::<Version>().ok();
        // Older installers put a build number, such as 20230222, where the patch number belongs.
        let is_release = |full: &Version| {
            self.product == Product::CUDA && version.may_mean(full) && full.numbers().get(2) < Some(&100)
        };
        Ok(match recorded().filter(is_release) {
            Some(full) => (full, vec![header, record]),
            None => (version, vec![header]),
        })
    }

    /// The files that belong to `component`, by the path that each has in a fetched tree.
    pub fn files(&self, component: &Component) -> Result<BTreeMap<String, LocalFile>> {
        if component.files.installed.is_empty() {
            return Err(Error::not_found(format!(
                "cudapin does not know which files of {} belong to {}",
                self.root.display(),
                component.name
            ))
            .with_hint(Self::hint(self.product)));
        }
        let patterns = glob(&component.files.installed);
        let mut files = BTreeMap::new();
        let mut supplier = BTreeMap::new();
        for (folder, place) in &self.folders {
            for (path, source) in matches(folder, place, &patterns) {
                // All files of one part come from the same place, so that two versions never mix.
                if *supplier.entry((folder, Part::of(&path))).or_insert(place) == place {
                    add(&mut files, path, &source, &patterns)?;
                }
            }
        }
        let library = component.main_library().map(|stem| format!("lib/{stem}.so*"));
        for required in [&component.files.marker].into_iter().chain(&library) {
            let wanted = glob(&[required]);
            if !files.keys().any(|path| wanted.is_match(path)) {
                let (folder, name) = required.split_once('/').unwrap_or_default();
                return Err(self.lacks(name, folder));
            }
        }
        Ok(files)
    }

    /// The folders that Bazel must watch, because a new file in one would change the result.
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

/// The files in `place` that match `patterns` when `place` stands for `folder`, each with its path in a fetched tree.
///
/// Only subfolders that a pattern can match are entered, since `place` may be all of `/usr/include`.
fn matches(folder: &str, place: &Path, patterns: &GlobSet) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    let mut pending = vec![(folder.to_owned(), place.to_owned())];
    while let Some((folder, place)) = pending.pop() {
        let is_reached =
            |path: &str| matches!(path, "lib/stubs" | "lib/cmake") || patterns.is_match(format!("{path}/any"));
        for source in entries(&place, |name| {
            patterns.is_match(format!("{folder}/{name}")) || is_reached(&format!("{folder}/{name}"))
        }) {
            let path = format!("{folder}/{}", file_name(&source));
            let loops_back =
                || source.canonicalize().and_then(|real| Ok(place.canonicalize()?.starts_with(real))).unwrap_or(true);
            // A tree of stubs has a linker script under the library's name.
            let is_stand_in = Part::of(&path) == Part::Libs && path.ends_with(".so") && super::elf::is_stub(&source);
            if source.is_file() && !is_stand_in && patterns.is_match(&path) && !path.ends_with("__init__.py") {
                found.push((path, source));
            } else if source.is_dir() && is_reached(&path) && !loops_back() {
                pending.push((path, source));
            }
        }
    }
    found
}

/// Adds one file. A link to a library, even through other folders, becomes a link to a copy of it in the same folder.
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
