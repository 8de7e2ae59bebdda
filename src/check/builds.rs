//! Tells which CUDA a file was built for, and which files of a package are builds of one thing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::catalog::tables::CATALOG;
use crate::catalog::{Component, Product, Version};
use crate::machine::loader::NvidiaLibraries;

/// The newest release of each CUDA major that the catalog has.
static NEWEST_RELEASES: LazyLock<BTreeMap<u32, &Version>> = LazyLock::new(|| {
    let archived = CATALOG.archives.iter().filter(|pin| pin.product == Product::CUDA).map(|pin| &pin.release);
    let mut newest = BTreeMap::new();
    for release in CATALOG.releases.iter().map(|pin| &pin.cuda).chain(archived) {
        newest.entry(release.major()).and_modify(|known: &mut &Version| *known = release.max(known)).or_insert(release);
    }
    newest
});

/// The CUDA majors in which a component's libraries have a suffix.
static MAJORS_BY_SUFFIX: LazyLock<BTreeMap<(String, String), BTreeSet<u32>>> = LazyLock::new(|| {
    let mut majors: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (major, release) in NEWEST_RELEASES.iter() {
        for component in Component::table(Some(release)).into_iter().filter(|row| row.wheel.library_folder.is_some()) {
            if let Some(suffix) =
                version_in_release(&component, release).map(|version| component.library_suffix(version))
            {
                majors.entry((component.name, suffix)).or_default().insert(*major);
            }
        }
    }
    majors
});

pub fn newest_release_of(major: u32) -> Option<&'static Version> {
    NEWEST_RELEASES.get(&major).copied()
}

/// The version that a component of the toolkit has in a CUDA release.
pub fn version_in_release(component: &Component, cuda: &Version) -> Option<&'static Version> {
    let is_wanted = |pin: &&crate::catalog::ReleasePin| pin.cuda == *cuda && pin.component == component.name;
    let in_redistrib = || {
        let archives = CATALOG.archives.iter().filter(|pin| pin.product == Product::CUDA && pin.release == *cuda);
        archives.filter(|pin| component.redist.keys.contains(&pin.name)).map(|pin| &pin.version).next()
    };
    CATALOG.releases.iter().find(is_wanted).map(|pin| &pin.version).or_else(in_redistrib)
}

/// The one CUDA major that has all of NVIDIA's libraries among these names, if there is exactly one.
pub fn cuda_major_of<'a>(libraries: impl IntoIterator<Item = &'a String>, nvidia: &NvidiaLibraries) -> Option<u32> {
    let with_suffix = |name: &'a String| Some((nvidia.component_of(name)?, name.split_once(".so.")?.1));
    let libraries: Vec<_> = libraries.into_iter().filter_map(with_suffix).collect();
    // The runtime's suffix is the major itself, also in a release that the catalog lacks.
    let runtimes = libraries.iter().filter(|(component, _)| component.name == Product::CUDA.main_component);
    let mut majors: BTreeSet<u32> = runtimes.filter_map(|(_, suffix)| suffix.split('.').next()?.parse().ok()).collect();
    if majors.is_empty() {
        let known = |(component, suffix): &(&Component, &str)| {
            MAJORS_BY_SUFFIX.get(&(component.name.clone(), (*suffix).to_owned())).cloned()
        };
        majors = libraries.iter().filter_map(known).reduce(|all, more| &all & &more)?;
    }
    majors.first().copied().filter(|_| majors.len() == 1)
}

/// What the paths of alternative builds have in common, such as `libbitsandbytes_cuda128.so` and `…_cuda130.so`.
///
/// A package loads only one of them, which it chooses by the CUDA release or the GPU that it finds.
pub fn without_build_number(path: &str) -> String {
    // A bare number counts only if it looks like a CUDA release, as 12 and 128 do. In `attn_64.so` it is no such thing.
    const PATTERN: &str = "(cuda|cu|sm)_?[0-9][0-9_.]*[0-9][af]?|([_/.-])1[1-9][0-9]?([_/.-])";
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is valid"));
    NUMBER.replace_all(path, "$1$2$3").into_owned()
}
