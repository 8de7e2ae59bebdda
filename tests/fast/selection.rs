//! The origins of a selection: flags, a `.bazelrc`, variables and the project file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox};

fn resolve_in(sandbox: &Sandbox, folder: &str, variables: &[(&str, &str)]) -> Value {
    std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    sandbox.command("resolve --json").current_dir(sandbox.path(folder)).envs(variables.iter().copied()).outcome().json()
}

#[test]
fn every_command_reads_the_nearest_project_file_and_its_lock_lies_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("cudapin.toml", "cuda = '12.9.1'");
    sandbox.write("a/pyproject.toml", "[tool.cudapin]\ncuda = '13.0.2'\nnccl = '2.28.9'\ncomponents = ['nccl']");
    sandbox.write("a/b/pyproject.toml", "[project]\nname = 'unrelated'");
    sandbox.shell("cd a/b; $CUDAPIN lock; $CUDAPIN lock --check; $CUDAPIN resolve --locked").succeeds().says("2.28.9");
    assert!(sandbox.path("a/cudapin.lock").is_file());
    assert_eq!(resolve_in(&sandbox, "c", &[])["cuda"], "12.9.1");
    sandbox.run("resolve --no-project").fails().says("no version is set");
}

#[test]
fn a_variable_changes_a_version_of_the_project_but_adds_no_product() {
    let sandbox = Sandbox::new();
    sandbox.write("cudapin.toml", "cuda = '13.0.2'\nnccl = '2.28.9'");
    let variables = [
        ("HERMETIC_CUDA_VERSION", "12.9.1"),
        ("HERMETIC_NVSHMEM_VERSION", "3.3.9"),
        ("TF_CUDNN_VERSION", "9.8.0"),
        ("TF_CUDA_COMPUTE_CAPABILITIES", "8.0"),
    ];
    let manifest = resolve_in(&sandbox, "", &variables);
    assert_eq!(
        json!(["cuda", "nccl", "nvshmem", "cudnn", "compute_capabilities"].map(|key| &manifest[key])),
        json!(["12.9.1", "2.28.9", null, null, []])
    );
}

#[test]
fn a_project_file_reads_the_same_however_it_was_typed() {
    let sandbox = Sandbox::new();
    let plan = |text: &str| {
        sandbox.write("cudapin.toml", text);
        let manifest = resolve_in(&sandbox, "", &[]);
        json!([manifest["components"], manifest["compute_capabilities"]])
    };
    let clean = "cuda = '13.0.2'\ncomponents = ['cublas', 'nvcc']\nno_deps = true\nlink_mode = 'copy'\ncompute_capabilities = ['sm_80', 'sm_90']\n";
    let expected = plan(clean);
    assert_eq!(expected[1], json!(["sm_80", "sm_90"]));
    for typed in [
        format!("\u{feff}{}", clean.replace('\n', " # why\r\n")),
        clean.replace("no_deps", "no-deps").replace("compute_c", "Compute-C"),
        clean.replace("', '", ", ").replace("cublas", " cuBLAS").replace("'13", "'v13"),
    ] {
        assert_eq!(plan(&typed), expected, "{typed}");
    }
    for (typed, cause) in [
        ("cuda = 12.10", "in quotes"),
        ("cdua = '13.0.2'", "the closest is cuda"),
        ("cuda = '13.0.2'\ncomponents = []", "the list is empty"),
        ("cuda = '13.0.2'\nsources = 'http://u:SECRET@h", "line 2"),
    ] {
        sandbox.write("cudapin.toml", typed);
        sandbox.run("resolve").fails().says("cudapin.toml").says(cause).never_says("SECRET");
    }
}

#[test]
fn compute_capabilities_add_up_and_must_exist() {
    let sandbox = Sandbox::new();
    let resolve = "resolve --json --cuda 13.0.2 --compute-capabilities sm_80 --compute-capabilities";
    assert_eq!(sandbox.run(&format!("{resolve} sm_90")).json()["compute_capabilities"], json!(["sm_80", "sm_90"]));
    sandbox.run(&format!("{resolve} sm_80a")).fails().says("there is no sm_80a").says("write sm_80");
    sandbox.run(&format!("{resolve} sm_90f")).fails().says("there is no sm_90f");
}

#[test]
fn the_folder_of_a_cache_is_taken_as_given() {
    let (sandbox, library) = Sandbox::with_release(100);
    let fetch = format!("fetch {SELECTION} --component nccl --out out");
    let name = OsStr::from_bytes(b"caf\xe9");
    sandbox.command(&format!("{fetch} --cache-dir")).arg(name).outcome().succeeds();
    std::fs::rename(sandbox.root().join(name), sandbox.path("c:1")).unwrap();
    sandbox.run(&format!("{fetch} --read-only-cache c:1 --source nowhere")).succeeds();
    sandbox.assert_has_library("out", &library);
}

#[test]
fn prewarm_takes_the_bazelrc_over_the_shell_as_bazel_does() {
    let (sandbox, _) = Sandbox::with_release(100);
    let settings = "HERMETIC_CUDA_VERSION=13.99.0 HERMETIC_NCCL_VERSION=2.28.9 CUDA_REDIST_TARGET_PLATFORM=amd64";
    sandbox.write("rc", format!("build --repo_env={}", settings.replace(' ', " --repo_env=")));
    sandbox.run("prewarm").succeeds();
    let mut check = sandbox.command("prewarm --bazelrc rc --check --component nccl");
    check.envs([("HERMETIC_NCCL_VERSION", "2.99.0"), ("CUDA_REDIST_TARGET_PLATFORM", "aarch64")]);
    check.outcome().fails().says("nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_18_x86_64.whl");
}

#[test]
fn a_misnamed_component_leads_to_the_right_one() {
    for (typed, meant) in [("thrust", "cccl"), ("cuda-nvcc", "nvcc"), ("nvidia-cuda-runtime", "cudart")] {
        let outcome = Sandbox::new().run(&format!("resolve --cuda 13.0.2 --component {typed}"));
        outcome.fails().says(&format!("the closest is {meant}\n"));
    }
}

#[test]
fn a_usage_error_repeats_no_password() {
    let sandbox = Sandbox::new();
    for stray in ["http://u:SECRET@h/b", "--parts http://u:SECRET@h/b", "--platform=a,http://u:SECRET@h/b"] {
        let outcome = sandbox.run(&format!("resolve --cuda 13.0.2 {stray}")).never_says("SECRET");
        assert_eq!(outcome.status, Some(2));
    }
    for flag in ["--from", "--json --component", "--nccl"] {
        sandbox.run(&format!("resolve --cuda 13.0.2 {flag} index+http://u:77777@h/b")).says("hint").never_says("77777");
    }
}
