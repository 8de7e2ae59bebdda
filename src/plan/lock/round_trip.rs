//! A property test: `--locked` gives each set the plan that it has with no lock, whatever happens around it.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

use super::formats::{parse, to_text};
use super::{Lock, Locker};
use crate::base::error::Result;
use crate::catalog::tables::CATALOG;
use crate::catalog::{Part, Pins, Platform, Product};
use crate::fetch::source::Sources;
use crate::fetch::store::Store;
use crate::plan::provider::PinIndex;
use crate::plan::resolve::{Follow, Inherit, Planner, Supply};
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
fn files_of(mut planner: Planner, request: &Request) -> Result<Value> {
    let request = planner.complete(request, Inherit::Everything)?;
    let plan = planner.settle(&request, |resolver| resolver.plan(), |_| Ok(None))?;
    let supply = |supply: &Supply| {
        json!([supply.name(), supply.artifact().map(|file| file.sha256), supply.parts, supply.only, supply.platform])
    };
    let components = plan.components.iter().map(|planned| {
        json!([planned.component.name, planned.version, planned.supplies.iter().map(supply).collect::<Vec<_>>()])
    });
    Ok(components.collect())
}

/// As `cudapin lock` does it, and through the text of the file.
fn with_set(old: &Lock, request: &Request, store: &Store) -> Lock {
    let mut locker = Locker::new(old, PinIndex::new(old.pins.clone()).unwrap(), store);
    locker.add(request).unwrap();
    old.sets.iter().for_each(|set| locker.keep(set).unwrap());
    parse(&to_text(&locker.finish(false).unwrap(), "").unwrap()).unwrap()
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
    fn each_set_keeps_the_plan_that_it_has_without_a_lock(
        requests in prop::collection::vec(requests(), 2..5),
        dropped in any::<Index>(),
        component in select(&["cublas", "cudart", "cccl", "nvcc", "cufft"]),
        project in select(&["cublas", "runtime", "nccl", "nvcc"]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let only_source = [folder.path().display().to_string()];
        let sources = Sources::new(&only_source, true, &Variables::default(), folder.path()).unwrap();
        let store = Store { root: folder.path().into(), read_only: Vec::new(), sources };
        let unlocked = |request| Some((request, files_of(Planner::default(), request).ok()?));
        let expected: Vec<_> = requests.iter().filter_map(unlocked).collect();
        prop_assume!(expected.len() > 1);

        let locked = |lock: &Lock, catalog, request| {
            let index = PinIndex::over(catalog, lock.pins.clone());
            files_of(Planner { index, sets: lock.sets.clone(), follow: Follow::Strictly }, request)
        };
        let mut lock = Lock::default();
        for count in 1..=expected.len() {
            lock = with_set(&lock, expected[count - 1].0, &store);
            for (request, files) in &expected[..count] {
                prop_assert_eq!(&locked(&lock, &CATALOG, request).unwrap(), files, "{:?}", request.selection);
            }
        }
        let (gone, corrected) = (lock.sets.remove(dropped.index(lock.sets.len())), corrected_catalog(component, project));
        let identity = |request: &Request| Selection { platforms: Default::default(), ..request.shareable() };
        for (request, files) in expected.iter().filter(|(request, _)| identity(request) != gone.identity()) {
            prop_assert_eq!(&locked(&lock, corrected, request).unwrap(), files, "{:?}", request.selection);
        }
    }
}
