//! Format 1, of cudapin 0.1.0. It held versions and pins, and its release chose among the pins at each use.
//!
//! This module makes those choices once more, so that the lock still names the files that its cache holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::catalog::{Component, Dependencies, Pins, Platform, Product, Remote, Version};
use crate::plan::lock::Lock;
use crate::plan::lock::set::{LockedComponent, LockedSet};
use crate::plan::provider::redist::{self, Listing};
use crate::plan::provider::{PinIndex, Query, wheels};
use crate::plan::selection::{Override, Request, Selection};

/// The components that 0.1.0 knew, each with what it needs, loads, includes, and needs for static linking.
const DEPENDENCIES: [(&str, [&str; 4]); 33] = [
    ("cccl", ["", "", "", ""]),
    ("crt", ["", "", "", ""]),
    ("cublas", ["", "", "cudart", ""]),
    ("cudart", ["", "", "crt cccl", "culibos"]),
    ("cudnn", ["nvrtc", "cublas", "cudart", ""]),
    ("cudss", ["cublas nvrtc", "", "cudart", ""]),
    ("cufft", ["", "nvjitlink", "cudart", ""]),
    ("cufile", ["", "", "cudart", ""]),
    ("culibos", ["", "", "", ""]),
    ("cuobjdump", ["", "", "", ""]),
    ("cupti", ["", "", "cudart", ""]),
    ("curand", ["", "", "cudart", ""]),
    ("cusolver", ["nvjitlink cusparse cublas", "", "cudart cublas cusparse", ""]),
    ("cusparse", ["nvjitlink", "", "cudart", ""]),
    ("cusparselt", ["", "", "cudart cusparse", ""]),
    ("cutensor", ["cublas", "", "cudart", ""]),
    ("driver", ["", "", "", ""]),
    ("nccl", ["", "", "cudart", ""]),
    ("npp", ["", "", "cudart", ""]),
    ("nvcc", ["nvvm cudart", "", "crt", "nvptxcompiler"]),
    ("nvcomp", ["", "", "cudart", ""]),
    ("nvdisasm", ["", "", "", ""]),
    ("nvfatbin", ["", "", "", ""]),
    ("nvjitlink", ["", "", "", ""]),
    ("nvjpeg", ["", "", "cudart", ""]),
    ("nvml", ["", "", "", ""]),
    ("nvprune", ["", "", "", ""]),
    ("nvptxcompiler", ["", "", "", ""]),
    ("nvrtc", ["", "", "", "nvptxcompiler nvfatbin"]),
    ("nvshmem", ["", "", "cudart", ""]),
    ("nvtx", ["", "", "", ""]),
    ("nvvm", ["", "", "", ""]),
    ("profiler_api", ["", "", "cudart", ""]),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Format1 {
    set: Vec<Set>,
    /// These applied to every set.
    r#override: Vec<Override>,
    #[serde(flatten)]
    pins: Pins,
}

#[derive(Deserialize)]
struct Set {
    cuda: Version,
    #[serde(flatten)]
    others: BTreeMap<Product, Version>,
    cuda_umd: Option<Version>,
    nvshmem_platform: Option<Platform>,
    platforms: BTreeSet<Platform>,
    #[serde(default)]
    hosts: BTreeSet<Platform>,
    #[serde(default)]
    components: BTreeSet<String>,
}

pub fn convert(old: Format1) -> Lock {
    let index = PinIndex::of_only(old.pins);
    let sets = old.set.into_iter().map(|set| convert_set(set, &old.r#override, &index)).collect();
    Lock { sets, pins: index.lock, is_converted: true }
}

fn convert_set(old: Set, overrides: &[Override], index: &PinIndex) -> LockedSet {
    let nvshmem = Product::try_from("nvshmem".to_owned()).ok();
    let mut selection = Selection {
        versions: old.others.into_iter().chain([(Product::CUDA, old.cuda.clone())]).collect(),
        component_releases: old.cuda_umd.map(|release| ("driver".to_owned(), release)).into_iter().collect(),
        product_platforms: nvshmem.zip(old.nvshmem_platform).into_iter().collect(),
        platforms: old.platforms,
        components: old.components.iter().map(|name| Component::name_of(name)).collect(),
        ..Selection::default()
    };
    let mut table = Component::table(Some(&old.cuda));
    table.retain(|row| row.exists_in(&old.cuda) && selection.has(row.product) && dependencies_row(row).is_some());
    let named = selection.components.iter().filter(|name| Component::find(name, None).is_none());
    table.extend(named.map(|name| Component::undescribed(Product::CUDA, name)));
    for replacement in overrides.iter().filter(|each| table.iter().any(|row| row.name == each.component)) {
        selection.add_override(replacement.clone());
    }
    let mut set = LockedSet { selection, hosts: old.hosts, ..LockedSet::default() };
    for request in Request::each_of(&set.selection, &[]) {
        let hosts = set.hosts.iter().chain(&set.selection.platforms);
        for request in hosts.map(|host| Request { host: *host, ..request.clone() }) {
            for component in &table {
                record_files(set.plan.entry(component.name.clone()).or_default(), component, &request, index);
            }
        }
    }
    // It went on without a library that is only loaded, and without nvfatbin, if the lock had no pin for it.
    let is_pinned = |name: &String| {
        set.selection.override_of(name).is_some() || set.plan.get(name).is_some_and(|record| !record.files.is_empty())
    };
    let mut all: BTreeMap<_, _> = table.iter().map(|row| (&row.name, dependencies(row, &set.selection))).collect();
    for deps in all.values_mut() {
        deps.loads.retain(is_pinned);
        deps.static_needs.retain(|name| name != "nvfatbin" || is_pinned(name));
    }
    let covered = covered_by(&set.selection, &table, &all);
    set.plan.retain(|name, _| covered.contains(name));
    set.plan.iter_mut().for_each(|(name, record)| record.deps = all[name].clone());
    set
}

/// The named components and all that they bring. With none named, all but the further libraries of the toolkit.
fn covered_by(selection: &Selection, table: &[Component], all: &BTreeMap<&String, Dependencies>) -> BTreeSet<String> {
    let is_root = |row: &&Component| match selection.components.is_empty() {
        true => {
            !["cufile", "npp", "nvfatbin", "nvjpeg"].contains(&row.name.as_str())
                || selection.override_of(&row.name).is_some()
        }
        false => selection.components.contains(&row.name),
    };
    let mut pending: Vec<_> = table.iter().filter(is_root).map(|row| &row.name).collect();
    let mut covered = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let Some(deps) = all.get(name).filter(|_| covered.insert(name.clone())) {
            pending.extend([&deps.needs, &deps.loads, &deps.includes, &deps.static_needs].into_iter().flatten());
        }
    }
    covered
}

fn dependencies_row(component: &Component) -> Option<[&'static str; 4]> {
    DEPENDENCIES.iter().find(|(name, _)| *name == component.name).map(|(_, row)| *row)
}

fn dependencies(component: &Component, selection: &Selection) -> Dependencies {
    let Some(row) = dependencies_row(component) else { return component.deps.clone() };
    let is_before = |product: Product, major: u32| selection.versions[&product].major() < major;
    let [needs, loads, includes, static_needs] = match component.name.as_str() {
        "cudart" if is_before(Product::CUDA, 13) => ["", "", "nvcc cccl", "culibos"],
        "nvrtc" if is_before(Product::CUDA, 13) => ["", "", "", "nvcc"],
        "cudss" if is_before(component.product, 1) => ["cublas", "", "cudart", ""],
        _ => row,
    }
    .map(|names| names.split_whitespace().map(str::to_owned).collect());
    Dependencies { needs, loads, includes, static_needs }
}

fn record_files(record: &mut LockedComponent, component: &Component, request: &Request, index: &PinIndex) {
    let release = request.component_releases.get(&component.name).or(request.versions.get(&component.product));
    let version = release.and_then(|release| match component.product {
        Product::CUDA => index.toolkit_version(component, release),
        _ => Some(release),
    });
    (record.release, record.version) = (release.cloned(), version.cloned());
    for part in component.parts.iter().copied().filter(|_| request.override_of(&component.name).is_none()) {
        let query = Query {
            request,
            component,
            part,
            platform: if component.runs_on_host(part) { request.host } else { request.platform_of(component.product) },
            cuda: request.versions.get(&Product::CUDA).cloned(),
            release: release.cloned(),
            version: version.cloned(),
            only: &[],
            installation: None,
        };
        let (file, mending) = choice(&query, index);
        for (table, name) in [(&mut record.files, file), (&mut record.mended_by, mending)] {
            if let Some(name) = name {
                table.entry(query.platform).or_default().insert(part, vec![name]);
            }
        }
    }
}

/// The file for a part, and the archive that makes up for what that file lacks.
fn choice(query: &Query, index: &PinIndex) -> (Option<String>, Option<String>) {
    let component = query.component;
    let (archive, is_listed) = match redist::listing(query, index, true) {
        Listing::Found(row, _) => (Some(Remote::redist(row.product, &row.path).filename), true),
        // Where the catalog lists the archives of a release list, the lock would have copied the one for this component.
        Listing::Unread(pin) if !redist::has_read(&PinIndex::default(), pin) => (Some(pin.remote().filename), false),
        _ => (None, false),
    };
    let has_archives = !component.redist.keys.is_empty();
    let suits = (query.platform != Platform::Tegra || !has_archives) && !component.wheel.lacks.contains(&query.part);
    let Some(&(wheel, _)) = wheels::files(query, index).first().filter(|_| suits) else { return (archive, None) };
    let quirks =
        |version: &Version| Vec::from_iter(component.wheel.quirks.iter().filter(|quirk| quirk.applies_to(version)));
    let is_complete = |version: &Version| !quirks(version).iter().any(|quirk| quirk.is_incomplete);
    // An incomplete wheel gave way to the archive, unless a corrected wheel was known.
    let has_complete =
        |index: &PinIndex| wheels::files(query, index).iter().any(|(row, _)| is_complete(&row.filename.version));
    if archive.is_some() && !has_complete(index) && !has_complete(&PinIndex::default()) {
        return (archive, None);
    }
    let lacks_files = quirks(&wheel.filename.version).iter().any(|quirk| query.is_short_of_files(quirk));
    (Some(wheel.filename.text.clone()), archive.filter(|_| is_listed && lacks_files))
}
