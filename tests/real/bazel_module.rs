//! The module: what it fetches, and when.

use std::os::unix::fs::MetadataExt;

use crate::support::archives::wheel;
use crate::support::bazel::{Flavor, Workspace, labels, repositories, versions};
use crate::support::kit::kit;
use crate::support::nginx::Nginx;
use crate::support::sandbox::{CUDAPIN, Run, sha256};

/// Changes whenever Bazel fetches the repository again.
fn fetched_at(workspace: &Workspace, name: &str) -> (i64, i64) {
    let build = workspace.sandbox.path(&format!("{}/BUILD.bazel", workspace.repository(name))).metadata().unwrap();
    (build.mtime(), build.mtime_nsec())
}

fn follows_the_nccl_variable(flavor: Flavor) {
    let nginx = Nginx::serve(&kit("wheels"));
    let workspace = Workspace::case("nccl", flavor, &nginx.url);
    workspace.run(&format!("test //nccl --test_arg=22809 {}", versions("13.0.2", "2.28.9"))).succeeds();
    assert_eq!(
        nginx.take_projects(),
        ["nvidia_cuda_cccl", "nvidia_cuda_crt", "nvidia_cuda_runtime", "nvidia_nccl_cu13"]
    );
    let before = fetched_at(&workspace, "cudapin_cudart_headers");

    workspace.run(&format!("test //nccl --test_arg=22707 {}", versions("13.0.2", "2.27.7"))).succeeds();
    assert_eq!(nginx.take_projects(), ["nvidia_nccl_cu13"]);
    assert_eq!(fetched_at(&workspace, "cudapin_cudart_headers"), before);
    workspace.run(&format!("test //nccl --test_arg=22707 {}", versions("12.9.1", "2.27.7"))).succeeds();
}

#[test]
fn bzlmod_on_bazel_7_follows_the_nccl_variable() {
    follows_the_nccl_variable(Flavor::Bzlmod7);
}

#[test]
fn workspace_on_bazel_7_follows_the_nccl_variable() {
    follows_the_nccl_variable(Flavor::Workspace7);
}

#[test]
fn bazel_9_follows_the_nccl_variable() {
    follows_the_nccl_variable(Flavor::Bzlmod9);
}

/// Loads every `version.bzl` and queries every label. Returns the `VERSION`s, joined by underscores.
fn load_everything(workspace: &Workspace, options: &str) -> String {
    workspace.configure("");
    let loads: String =
        repositories().iter().map(|name| format!("load('@{name}//:version.bzl', {name} = 'VERSION')\n")).collect();
    workspace.write("BUILD.bazel", &format!("{loads}load('@cuda_manifest//:version.bzl', 'NCCL_VERSION')\nfilegroup(name = '_'.join(['v', cuda_cudart, cuda_cufft, cuda_nccl, cuda_nvcc, NCCL_VERSION]))"));
    let query = format!("set(//:all {})", labels().collect::<Vec<_>>().join(" "));
    let found =
        workspace.command().args(["query", &query]).args(options.split_whitespace()).outcome().succeeds().stdout;
    assert_eq!(found.lines().count(), labels().count() + 1);
    found.lines().find_map(|line| line.strip_prefix("//:v_")).unwrap().to_owned()
}

#[test]
fn loading_and_querying_every_label_fetches_nothing() {
    let nginx = Nginx::serve(&kit("wheels"));
    for flavor in [Flavor::Workspace7, Flavor::Bzlmod9] {
        let workspace = Workspace::case("nccl", flavor, &nginx.url);
        let options = format!(
            "{} --repo_env=HERMETIC_CUDNN_VERSION=9.13.0 --repo_env=HERMETIC_NVSHMEM_VERSION=3.3.24",
            versions("13.0.2", "2.28.9")
        );
        assert_eq!(load_everything(&workspace, &options), "13_12_2__2.28.9");
        assert_eq!(nginx.take_projects(), [""; 0]);
    }
}

#[test]
fn with_no_cuda_version_everything_loads_with_no_byte_and_no_binary() {
    let nginx = Nginx::serve(&kit("wheels"));
    for flavor in [Flavor::Bzlmod7, Flavor::Workspace7, Flavor::Bzlmod9] {
        let mut workspace = Workspace::case("nccl", flavor, &nginx.url);
        workspace.environment.insert("CUDAPIN_TOOL", "/absent".into());
        assert_eq!(
            load_everything(&workspace, "--repo_env=HERMETIC_NCCL_VERSION=2.28.9 --repo_env=HERMETIC_CUDA_VERSION="),
            "____"
        );
        workspace
            .run("test //cpu @cuda_nvvm//:nvvm @cuda_nvcc//:bin --@cuda_driver//:include_cuda_umd_libs")
            .succeeds();
        workspace.run("build @cuda_nvcc//:ptxas").fails().says("is HERMETIC_CUDA_VERSION set");
        workspace.sandbox.write("a.whl", wheel("a-1", &[], &[]));
        let manifest = format!("{}/manifest.json", workspace.repository("cuda_manifest"));
        assert_eq!(workspace.sandbox.json(&manifest)["platform"], "linux-x86_64");
        workspace.sandbox.run(&format!("audit a.whl --manifest {manifest}")).never_says("manifest.json:");
        assert!(nginx.take_log().is_empty() && !workspace.sandbox.path("cache").exists());
    }
}

#[test]
fn the_module_builds_the_binary_itself() {
    let mut workspace = Workspace::case("nccl", Flavor::Bzlmod9, kit("wheels").to_str().unwrap());
    workspace.environment.remove("CUDAPIN_TOOL");
    let test = format!("test //nccl --test_arg=22809 {}", versions("13.0.2", "2.28.9"));
    workspace.run(&test).fails().says("cargo is not on PATH");

    // A release build would take minutes, so this cargo makes a debug build, from what was compiled for the tests.
    let (cargo, target) = (env!("CARGO"), workspace.sandbox.path("target"));
    let without_release = r#"for word; do shift; [ "$word" = --release ] || set -- "$@" "$word"; done"#;
    let debug_build = format!("{without_release}\n{cargo:?} \"$@\" && ln -sfn debug {target:?}/release");
    let tools = workspace.sandbox.script("tools/cargo", &debug_build).parent().unwrap().to_owned();
    let inherited = ["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok()?)));
    workspace.environment.extend(inherited.chain([
        ("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap())),
        ("CARGO_NET_OFFLINE", "true".into()),
        ("CARGO_TARGET_DIR", target.display().to_string()),
        ("CARGO_BUILD_BUILD_DIR", format!("{}/..", env!("CARGO_TARGET_TMPDIR"))),
    ]));
    workspace.run(&test).succeeds();
    let built = fetched_at(&workspace, "cudapin_tool");
    workspace.run(&format!("test //nccl --test_arg=22707 {}", versions("13.0.2", "2.27.7"))).succeeds();
    assert_eq!(fetched_at(&workspace, "cudapin_tool"), built);
}

#[test]
fn a_pinned_binary_needs_no_cargo_and_one_of_another_release_is_refused() {
    let binary = std::path::Path::new(CUDAPIN);
    let nginx = Nginx::serve(binary.parent().unwrap());
    let mut workspace = Workspace::case("nccl", Flavor::Bzlmod7, kit("wheels").to_str().unwrap());
    workspace.environment.remove("CUDAPIN_TOOL");
    let build_with = |digest: &str| {
        workspace.configure(&format!(
            "cudapin.tool(urls = {{'x86_64': '{}/cudapin'}}, sha256 = {{'x86_64': '{digest}'}})",
            nginx.url
        ));
        workspace.run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_VERSION=13.0.2")
    };
    build_with(&sha256(b"other")).fails().says("Checksum");
    build_with(&sha256(&std::fs::read(binary).unwrap())).succeeds();

    let release = env!("CARGO_PKG_VERSION");
    for (script, name) in [
        (r#"echo '{"protocol": 1, "release": "9.9.9"}'"#, "is cudapin 9.9.9 (protocol 1)"),
        ("echo no such command >&2; exit 2", "no such command"),
    ] {
        let other = workspace.sandbox.script("other", script);
        let options = format!("--repo_env=HERMETIC_CUDA_VERSION=13.0.2 --repo_env=CUDAPIN_TOOL={}", other.display());
        workspace.run(&format!("build @cuda_crt//:headers {options}")).fails().says(name).says(release);
    }
}

#[test]
fn two_workspaces_that_share_a_cache_never_make_each_other_refetch() {
    for flavor in [Flavor::Bzlmod7, Flavor::Bzlmod9] {
        let [first, mut second] =
            [(); 2].map(|()| Workspace::case("nccl", flavor, kit("wheels").to_str().unwrap()).with_own_caches());
        second.environment.insert("CUDAPIN_CACHE_DIR", first.sandbox.path("cache").display().to_string());
        // Without the cache of repository contents, which would hide a refetch.
        let option = if flavor == Flavor::Bzlmod9 { "--repo_contents_cache=" } else { "" };
        let test = |workspace: &Workspace| {
            workspace
                .run(&format!("test //nccl --test_arg=22809 {option} {}", versions("13.0.2", "2.28.9")))
                .succeeds();
            ["cudapin_nccl_libs", "cudapin_nccl_headers"].map(|name| fetched_at(workspace, name))
        };
        let times = [&first, &second].map(test);
        assert_eq!([&first, &second].map(test), times, "{flavor:?}");
        let header = format!("{}/include/nccl.h", first.repository("cudapin_nccl_headers"));
        assert_eq!(first.sandbox.path(&header).metadata().unwrap().nlink(), 1, "{flavor:?}");
    }
}

#[test]
fn a_vendored_tree_builds_with_other_sources_and_no_cache() {
    for flavor in [Flavor::Bzlmod7, Flavor::Bzlmod9] {
        let nginx = Nginx::serve(&kit("wheels"));
        let workspace = Workspace::case("nccl", flavor, &nginx.url);
        let options = format!("--vendor_dir=vendor {}", versions("13.0.2", "2.28.9"));
        workspace.run(&format!("vendor //nccl {options}")).succeeds();
        drop(nginx);
        workspace.forget_repositories();
        workspace.sandbox.shell("chmod -R u+w repository-cache || true; rm -rf cache repository-cache").succeeds();
        let elsewhere =
            "--repo_env=CUDAPIN_SOURCES=nowhere --repo_env=CUDAPIN_CACHE_DIR=../other --repo_env=CUDAPIN_OFFLINE=1";
        workspace
            .run(&format!("test //nccl --test_arg=22809 {options} {elsewhere}"))
            .succeeds()
            .never_says("out-of-date");
        assert!(!workspace.sandbox.path("other").exists());
    }
}
