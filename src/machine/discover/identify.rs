//! Works out the version, the CUDA major and the headers of one installed copy.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::layout::{Layouts, Prefix};
use super::sought::{Sought, version_suffix};
use super::{elf, header, python, read_json};
use crate::base::report;
use crate::catalog::{Platform, Product, Version};

/// How far above a library's folder the root of its installation can be, as in `usr/lib/<triple>/nvshmem/13`.
const MAX_DEPTH: usize = 5;

pub struct Identity {
    pub version: Option<Version>,
    pub cuda_major: Option<u32>,
    pub headers: Option<PathBuf>,
    pub warning: Option<String>,
}

/// A version and a CUDA major, as one source of information, such as a header, states them.
#[derive(Default)]
struct Statement {
    version: Option<Version>,
    cuda_major: Option<u32>,
}

/// The installation around a folder.
struct Surroundings {
    /// The folders above it that have it in one of their layouts, nearest first.
    roots: Vec<PathBuf>,
    /// The prefix that holds the folder, then the others that may belong to the same build.
    prefixes: Vec<Prefix>,
}

/// `path` is a copy of `sought` that was found in `place`.
pub fn identify(sought: &Sought, place: &Path, path: &Path, platform: Platform) -> Identity {
    let component = &sought.component;
    let layouts = Layouts { component, platform };
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // A distribution may link a library into its usual folder from one that names the CUDA major.
    let around = [Surroundings::of(place, &layouts), Surroundings::of(real.parent().unwrap_or(place), &layouts)];
    let roots = || around.iter().flat_map(|around| &around.roots);
    let own_prefix = around[0].prefixes.first();

    let includes = around.iter().flat_map(|around| &around.prefixes).flat_map(|prefix| prefix.places("include"));
    let headers = component.files.marker.strip_prefix("include/").and_then(|marker| {
        includes.cloned().chain([place.with_file_name("include")]).find(|include| include.join(marker).is_file())
    });
    let mut wheels = own_prefix.map(|prefix| wheels_of(sought, prefix)).unwrap_or_default();
    let warning = (wheels.len() > 1).then(|| {
        let projects = report::join(wheels.drain(..).map(|wheel| wheel.project), " and ");
        format!("{projects} have overwritten each other in {}; uninstall both, then install one", path.display())
    });

    let only_version = |version| Some(Statement { version, cuda_major: None });
    // The toolkit's headers state the CUDA release, which is not the version of any one component.
    let own_headers = headers.as_ref().filter(|_| component.product != Product::CUDA);
    let by_trust = [
        component.product.version_stamp.as_ref().and_then(|text| stamp(&real, text)),
        roots().find_map(|root| in_manifest(sought, root)),
        only_version(version_suffix(&real).filter(|suffix| suffix.numbers().len() > 2)),
        wheels.pop().map(|wheel| Statement { version: Some(wheel.version), cuda_major: wheel.cuda_major }),
        roots().find_map(|root| in_installer_record(sought, root)),
        only_version(own_headers.and_then(|include| Some(header::version(component.product, include)?.0))),
    ];
    let statements = || by_trust.iter().flatten();
    let in_folder_name = || around.iter().find_map(|around| around.prefixes.first()?.cuda_major);
    Identity {
        version: statements().find_map(|statement| statement.version.clone()),
        cuda_major: statements().find_map(|statement| statement.cuda_major).or_else(in_folder_name),
        headers,
        warning,
    }
}

impl Surroundings {
    fn of(folder: &Path, layouts: &Layouts) -> Self {
        let holds_folder = |prefix: &Prefix| prefix.folders.iter().any(|(_, place)| place == folder);
        let ancestors = folder.ancestors().skip(1).take(MAX_DEPTH).map(|root| (root.to_owned(), layouts.below(root)));
        let (roots, prefixes): (Vec<_>, Vec<_>) = ancestors.filter(|(_, below)| below.iter().any(holds_folder)).unzip();
        let (own, others): (Vec<_>, Vec<_>) = prefixes.into_iter().flatten().partition(holds_folder);
        let Some(own) = own.iter().find(|prefix| prefix.site.is_some()).or(own.first()) else {
            return Self { roots, prefixes: Vec::new() };
        };
        // A wheel is complete in itself, and no part of the installation around it.
        let related = others
            .into_iter()
            .filter(|other| own.site.is_none() && other.site.is_none() && other.cuda_major == own.cuda_major);
        Self { roots, prefixes: [own.clone()].into_iter().chain(related).collect() }
    }
}

/// The installed wheels that put `sought` into this prefix. More than one means that they have overwritten each other.
fn wheels_of(sought: &Sought, prefix: &Prefix) -> Vec<python::Distribution> {
    let installs_here = |wheel: &python::Distribution| {
        let Some(major) = prefix.cuda_major.or(wheel.cuda_major) else { return false };
        let component = sought.component_in(major.to_string().parse().ok().as_ref());
        component.and_then(|component| component.wheel_project(major)).as_ref() == Some(&wheel.project)
    };
    let mut wheels = prefix.site.as_deref().map(python::distributions).unwrap_or_default();
    wheels.retain(installs_here);
    wheels
}

/// NCCL holds text such as `NCCL version 2.28.9+cuda13.0`, which stays true whatever was installed over what.
fn stamp(library: &Path, text: &str) -> Option<Statement> {
    elf::strings_after(library, text)?.iter().find_map(|rest| {
        let (version, cuda) = rest.split_once("+cuda")?;
        Some(Statement { version: Some(version.parse().ok()?), cuda_major: cuda.split('.').next()?.parse().ok() })
    })
}

/// What the manifest of a fetched tree says. It is not asked about files that were copied from a local installation.
fn in_manifest(sought: &Sought, root: &Path) -> Option<Statement> {
    let manifest = read_json(&root.join("manifest.json"))?;
    let cuda = version_at(&manifest[Product::CUDA.key()]);
    let name = sought.component_in(cuda.as_ref())?.name;
    let entry = manifest["components"].as_array()?.iter().find(|entry| entry["name"] == name.as_str())?;
    let statement = Statement { version: version_at(&entry["version"]), cuda_major: cuda.map(|cuda| cuda.major()) };
    entry["local"].is_null().then_some(statement)
}

/// What the `version.json` of NVIDIA's installer says.
fn in_installer_record(sought: &Sought, root: &Path) -> Option<Statement> {
    let record = read_json(&root.join("version.json"))?;
    let cuda = version_at(&record[Product::CUDA.key()]["version"])?;
    let version =
        sought.component_in(Some(&cuda))?.redist.keys.iter().find_map(|key| version_at(&record[key]["version"]))?;
    Some(Statement { version: Some(version), cuda_major: Some(cuda.major()) })
}

fn version_at(value: &Value) -> Option<Version> {
    value.as_str()?.parse().ok()
}
