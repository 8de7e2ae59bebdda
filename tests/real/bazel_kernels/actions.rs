//! The compile actions, as Bazel's caches and tools see them, in the workspace tests/e2e/actions.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;
use crate::support::toolkit::real_sources;

pub const COVERAGE: &str =
    "coverage //tools:test --coverage_output_generator=//tools:merger --coverage_report_generator=//tools:merger";

pub fn workspace() -> Workspace {
    Workspace::case("actions", Flavor::Bzlmod7, &real_sources())
}

/// Two checkouts in different folders that share no action. The second has no sandbox, older sources, and a link for one.
pub fn two_checkouts() -> [Workspace; 2] {
    let (first, second) = (workspace(), workspace());
    first.add_to_bazelrc("build --disk_cache=");
    second.add_to_bazelrc("build --disk_cache= --spawn_strategy=local");
    let source = "nothing_external.cu";
    let age = format!("touch -d 2001-02-03 ws/bytes/*; mv ws/bytes/{source} .; ln -s $PWD/{source} ws/bytes");
    second.sandbox.shell(&age).succeeds();
    [first, second]
}

#[track_caller]
pub fn assert_same_bytes(checkouts: &[Workspace; 2], libraries: &[&str], options: &str) {
    let [first, second] = checkouts.each_ref().map(|workspace| {
        let mut digests = String::new();
        let targets: String = libraries.iter().map(|name| format!(" //bytes:lib{name}.so")).collect();
        workspace.run(&format!("build{targets} {options}")).succeeds();
        for name in libraries {
            let list = format!("cd ws/bazel-bin/bytes; sha256sum lib{name}.so _objs/lib{name}.so.library/*/*.o");
            digests += &workspace.sandbox.shell(&list).succeeds().stdout;
        }
        digests
    });
    assert_eq!(first, second, "{options}");
}

#[test]
fn two_checkouts_give_the_same_bytes_in_every_mode() {
    let checkouts = two_checkouts();
    for release in ["", "--repo_env=HERMETIC_CUDA_VERSION=12.8.1 --repo_env=CUDAPIN_FROM=conda,wheels"] {
        assert_same_bytes(&checkouts, &["plain", "lineinfo", "lto"], &format!("-c opt {release}"));
        for name in ["lineinfo", "lto"] {
            checkouts[0].cuobjdump("-elf", &format!("bytes/lib{name}.so")).says("shuffle.cuh");
        }
        assert_same_bytes(&checkouts, &["lineinfo"], &format!("-c dbg {release}"));
    }
}

/// How often each line of each source ran, from gcov's reports.
fn line_counts(reports: &str) -> BTreeMap<(String, u64), u64> {
    let mut counts = BTreeMap::new();
    for report in serde_json::Deserializer::from_str(reports).into_iter::<Value>() {
        for file in report.unwrap()["files"].as_array().unwrap() {
            for line in file["lines"].as_array().unwrap() {
                let place = (file["file"].as_str().unwrap().to_owned(), line["line_number"].as_u64().unwrap());
                *counts.entry(place).or_default() += line["count"].as_u64().unwrap();
            }
        }
    }
    counts
}

#[test]
fn coverage_has_the_host_code_of_cuda_sources() {
    let workspace = workspace();
    workspace.run(COVERAGE).succeeds();
    let counts = line_counts(&workspace.sandbox.read("ws/bazel-testlogs/tools/test/coverage.dat"));
    let has_run = |file: &str, line| counts.get(&(format!("tools/{file}"), line)).map(|count| *count > 0);
    assert_eq!([has_run("host.cc", 3), has_run("objects.cc", 1), has_run("kernel.cu", 10)], [Some(true); 3]);
    assert_eq!(has_run("kernel.cu", 11), Some(false), "{counts:?}");

    // Bazel's merger keeps only the sources of this list.
    let instrumented = workspace.sandbox.read("ws/bazel-bin/tools/test.instrumented_files");
    assert!(instrumented.contains("\ntools/kernel.cu\ntools/kernel.h\ntools/objects.cc\n"), "{instrumented}");
}

#[test]
fn clangd_and_the_options_for_one_file_work_on_cuda_sources() {
    let workspace = workspace();
    workspace.run("run //tools:compile_commands").succeeds().says("Wrote 4 entries");

    // This also plants the execution root anew, without the repositories of CUDA.
    workspace.run("build --compile_one_dependency tools/host.cc").succeeds().says("Target //tools:host up-to-date");
    for source in ["kernel.cu", "objects.cc", "host.cc"] {
        let check = format!("cd ws; {:?} --check=tools/{source} --check-locations=false", kit("clangd/bin/clangd"));
        workspace.sandbox.shell(&check).succeeds().says("Compile command from CDB").says(" 0 errors");
    }
    for (file, target) in [("kernel.cu", "kernel"), ("kernel.h", "kernel"), ("objects.cc", "objects")] {
        let outcome = workspace.run(&format!("build --compile_one_dependency tools/{file}")).succeeds();
        outcome.says(&format!("Target //tools:{target} up-to-date"));
    }
}

#[test]
fn a_compilation_takes_only_the_compilers_and_is_shared_between_configurations() {
    let workspace = workspace();
    let action = workspace.run("aquery mnemonic(CudaCompile,//tools:kernel)").succeeds().says("/cc1plus").says("/cicc");
    let action = ["/lto1", "/libc.a", "/libstdc++.a", "/bin/ld", "/nvlink"]
        .into_iter()
        .fold(action, |action, file| action.never_says(file));
    assert!(action.stdout.lines().count() < 200, "{}", action.stdout);

    let options =
        format!("--experimental_output_paths=strip --disk_cache={}", workspace.sandbox.path("mapped").display());
    workspace.run(&format!("build //tools:kernel {options}")).succeeds().never_says("cache hit");
    // Two compilations and the device link.
    workspace
        .run(&format!("build //tools:kernel {options} --platform_suffix=other"))
        .succeeds()
        .says(" 3 disk cache hit");
}

#[test]
fn a_feature_of_the_pinned_gcc_works_or_is_refused() {
    let workspace = workspace();
    let refusal =
        |arguments: &str| workspace.run(&format!("build //host:{arguments}")).fails().says("clang = \"auto\"");
    refusal("overflow_with_own_feature").says("the pinned gcc lacks the feature asan");
    refusal("overflow_in_cuda --@cudapin//bazel:compiler=clang").says("needs the pinned clang");
    for name in ["asan", "thin_lto", "layering_check"] {
        refusal(&format!("overflow --features={name}")).says(&format!("the pinned gcc lacks the feature {name}"));
    }

    workspace.run("build //host:overflow --fission=yes").succeeds();
    workspace.sandbox.shell("readelf -S ws/bazel-bin/host/_objs/overflow/*.dwo").says(".debug_info.dwo");
    refusal("overflow.dwp --fission=yes").says("the pinned gcc has no dwp");

    // A package may ask for a check that gcc lacks, as Abseil's do.
    workspace.run("build //host:skips_a_layer --nobuild").succeeds();
    workspace.run("build //host:inner --features=parse_headers --process_headers_in_dependencies").succeeds();
    workspace
        .run("build //host:incomplete_header --features=parse_headers --process_headers_in_dependencies")
        .fails()
        .says("incomplete.h:1:");
}
