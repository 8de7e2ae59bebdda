//! Tells which CUDA a file was built for, and which files of a package are builds of one thing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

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
///
/// `major` and `release` are what the file's contents show of its CUDA. A number counts only if it agrees with them, so
/// `attn_128.so` and `attn_192.so` are two modules.
pub fn without_build_number(path: &str, major: Option<u32>, release: Option<(u32, u32)>) -> String {
    static GPU: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(^|[^a-z])sm_?[0-9]{2,3}[af]?").expect("the pattern is valid"));
    // Such as 12, 128, 12_8 or 12.8.1, and then any further digits.
    static CUDA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(cuda_?|cu|[_/.-]|^)(1[1-9])(?:[_.]?([0-9])(?:[_.][0-9])?)?([0-9]*)").expect("the pattern is valid")
    });
    let without_release = |found: &Captures| {
        let number = |index| found.get(index).and_then(|digits| digits.as_str().parse::<u32>().ok());
        let is_major = match major {
            Some(_) => number(2) == major,
            None => number(2).is_some_and(|major| NEWEST_RELEASES.contains_key(&major)),
        };
        // After `cuda`, a name may give the release that the file is meant for, and not the one that compiled it.
        let is_minor = found[1].starts_with("cu")
            || (found[4].is_empty() && number(3).zip(release).is_none_or(|(minor, release)| minor == release.1));
        found[usize::from(is_major && is_minor)].to_owned()
    };
    CUDA.replace_all(&GPU.replace_all(path, "${1}sm"), without_release).into_owned()
}

#[cfg(test)]
mod tests {
    use super::without_build_number;

    #[test]
    fn a_number_names_a_build_only_if_it_is_the_files_own_cuda_or_a_gpu() {
        let key = |path: &str, cuda: u32| without_build_number(path, Some(cuda / 10), Some((cuda / 10, cuda % 10)));
        for (older, newer) in [
            ("a/liba_cuda118.so", "a/liba_cuda130.so"),
            ("a/cu11/a.so", "a/cu13/a.so"),
            ("a/a_64_118.so", "a/a_64_130.so"),
            ("a/11.8/a.so", "a/13.0/a.so"),
            ("a/a_sm80.so", "a/a_sm_100a.so"),
        ] {
            assert_eq!(key(older, 118), key(newer, 130));
        }
        for stem in ["attn_", "attn_cuda_", "prism_"] {
            let keys = [16, 64, 112, 128, 160, 192, 256].map(|size| format!("a/{stem}{size}.so"));
            let keys = std::collections::BTreeSet::from_iter(keys.iter().map(|path| key(path, 128)));
            assert_eq!(keys.len(), 7, "{keys:?}");
        }
        assert_ne!(key("attn_120.so", 128), key("attn_128.so", 128));
    }
}
