//! A property test: the catalog does not count. Whatever becomes of it, a locked build takes the same files.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::formats::{parse, to_text};
use super::{Build, Lock, LockedSet, Locker, Takes};
use crate::base::error::Result;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Dependencies, Part, Pins, Platform, Product};
use crate::fetch::source::Sources;
use crate::fetch::store::Store;
use crate::plan::planner::Planner;
use crate::plan::provider::PinIndex;
use crate::plan::resolve::{Earlier, Supply};
use crate::plan::selection::{Override, Request, Selection, Variables};

const COMPONENTS: [&str; 7] = ["nvcc", "cublas", "cufft:headers", "cusolver:headers+stubs", "cccl", "nccl", "nvrtc"];

fn requests() -> impl Strategy<Value = Request> {
    let versions = (select(&["12.8.1", "12.9.1", "13.0.0", "13.0.2"]), select(&["2.27.7", "2.28.9"]));
    let parts = prop::option::of(subsequence(&[Part::Headers, Part::Tools, Part::Libs, Part::Stubs], 1..4));
    let from = prop::option::weighted(0.4, select(&["redist", "wheels,conda", "conda,wheels"]));
    let platform = select(&[Platform::X86_64, Platform::X86_64, Platform::Sbsa]);
    let rarely = || prop::bool::weighted(0.25);
    (versions, subsequence(&COMPONENTS, 0..3), parts, from, platform, rarely(), rarely(), rarely()).prop_map(
        |((cuda, nccl), components, parts, from, platform, no_deps, has_override, has_gcc)| {
            let mut selection = Selection {
                versions: [("cuda", cuda), ("nccl", nccl)]
                    .map(|(product, version)| {
                        (crate::plan::selection::choice(product).unwrap(), version.parse().unwrap())
                    })
                    .into(),
                parts: parts.map(|parts| parts.into_iter().collect()),
                from: from.map(|names| names.split(',').map(String::from).collect()),
                platforms: [platform].into(),
                no_deps: no_deps && !components.is_empty(),
                gcc: has_gcc.then(|| "auto".parse().unwrap()),
                ..Selection::default()
            };
            components.iter().for_each(|typed| selection.add_component(typed).unwrap());
            if has_override {
                let typed = format!("nccl=https://example.com/mine.tar#sha256={}", "1".repeat(64));
                selection.add_override(Override::parse(&typed, "".as_ref()).unwrap());
            }
            Request::each_of(&selection, &[]).remove(0)
        },
    )
}

/// Everything of a plan that decides a tree's files.
fn files_of(mut planner: Planner, build: &Build) -> Result<Value> {
    let plan = planner.settle(build, |resolver| resolver.plan(), |_| Ok(None))?;
    let supply = |supply: &Supply| {
        json!([supply.name(), supply.artifact().map(|file| file.sha256), supply.parts, supply.only, supply.platform])
    };
    let components = plan.all().map(|planned| {
        json!([planned.component.name, planned.version, planned.supplies.iter().map(supply).collect::<Vec<_>>()])
    });
    Ok(components.collect())
}

/// An earlier catalog, in which one component had other dependencies than it has now.
#[derive(Clone)]
struct EarlierDependencies(&'static str, Dependencies);

impl Earlier for EarlierDependencies {
    fn dependencies(&self, component: &str) -> Option<&Dependencies> {
        (component == self.0).then_some(&self.1)
    }
}

/// The lock that such a catalog gave for these toolkits, read back from its text.
fn lock_of(requests: &[Request], earlier: &EarlierDependencies, store: &Store) -> Lock {
    let old = Lock::default();
    let mut locker = Locker::new(&old, PinIndex::default(), store);
    for request in requests {
        let (toolkit, selection, hosts) = (request.toolkit.clone(), request.selection.clone(), [request.host].into());
        let also = earlier.1.needs.iter().cloned().collect();
        locker.add(&LockedSet { toolkit, selection, hosts, also, ..LockedSet::default() }, request).unwrap();
    }
    let mut lock = locker.finish(false).unwrap();
    for locked in lock.sets.iter_mut().filter_map(|set| set.plan.get_mut(earlier.0)) {
        locked.deps = earlier.1.clone();
    }
    parse(&to_text(&lock, "").unwrap()).unwrap()
}

/// A later catalog, in which one component of each release has another version, and one project has lost its wheels.
fn corrected_catalog(component: &str, project: &str) -> &'static Pins {
    let mut catalog = CATALOG.clone();
    let other = |version: &crate::catalog::Version| format!("{}.999.1", version.major()).parse().unwrap();
    for row in catalog.releases.iter_mut().filter(|row| row.component == component) {
        row.version = other(&row.version);
    }
    for row in catalog.archives.iter_mut().filter(|row| row.product == Product::CUDA && row.name.ends_with(component)) {
        (row.version, row.path) = (other(&row.version), row.path.replace("-archive", "-corrected-archive"));
    }
    catalog.wheels.retain(|row| !row.filename.project.contains(project));
    Box::leak(catalog.into())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 0, ..crate::seeded() })]

    #[test]
    fn a_locked_build_takes_the_same_files_from_any_later_catalog(
        requests in prop::collection::vec(requests(), 1..4),
        dependent in select(&["nvcc", "cublas", "cusolver", "cudart", "nccl"]),
        needs in subsequence(&["curand", "nvtx"], 0..2),
        component in select(&["cublas", "cudart", "cccl", "nvcc", "cufft"]),
        project in select(&["cublas", "runtime", "nccl", "nvcc"]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let only_source = [folder.path().display().to_string()];
        let sources = Sources::new(&only_source, true, &Variables::default(), folder.path()).unwrap();
        let store = Store { root: folder.path().into(), read_only: Vec::new(), sources };
        let needs = needs.into_iter().map(String::from).collect();
        let earlier = EarlierDependencies(dependent, Dependencies { needs, ..Dependencies::default() });
        let unlocked = |(number, request): (usize, Request)| {
            let request = Request { toolkit: Some(format!("number{number}")), ..request };
            let build = Build { request, earlier: Box::new(earlier.clone()) };
            Some((files_of(Planner::default(), &build).ok()?, build.request))
        };
        let (expected, requests): (Vec<_>, Vec<_>) = requests.into_iter().enumerate().filter_map(unlocked).unzip();
        prop_assume!(!requests.is_empty());

        let lock = lock_of(&requests, &earlier, &store);
        for catalog in [&*CATALOG, corrected_catalog(component, project)] {
            for (request, files) in requests.iter().zip(&expected) {
                let index = PinIndex::over(catalog, lock.pins.clone());
                let planner = Planner { index, sets: lock.sets.clone(), is_locked: true };
                // Only the toolkit's name and the platform are given, so all else must come from the set.
                let build = planner.look_up(&request.with(Selection::default()), Takes::Everything).unwrap();
                prop_assert_eq!(&files_of(planner, &build).unwrap(), files, "{:?}", request.selection);
            }
        }
    }
}
