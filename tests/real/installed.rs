//! `locate` and `LOCAL_*_PATH` on real Python environments and conda prefixes.

use serde_json::{Value, json};

use crate::support::bazel::NCCL_PROGRAM;
use crate::support::kit::{kit, python, wheel};
use crate::support::sandbox::{Run, Sandbox};

fn install(sandbox: &Sandbox, wheels: &[&str]) {
    sandbox.shell(&format!("{:?} -m venv --without-pip venv", python())).succeeds();
    for name in wheels {
        sandbox
            .shell(&format!(
                "{:?} --python venv/bin/python install --quiet --no-index --no-deps {:?}",
                kit("python/bin/pip"),
                wheel(name)
            ))
            .succeeds();
    }
}

#[track_caller]
fn assert_ctypes_agrees(sandbox: &Sandbox, found: &Value, version: &str, cuda_major: u32) {
    assert_eq!((&found["version"], &found["cuda_major"]), (&json!(version), &json!(cuda_major)));
    let script = "import ctypes, sys; v = ctypes.c_int(); ctypes.CDLL(sys.argv[1]).ncclGetVersion(ctypes.byref(v)); v = v.value; print(v // 10000, v // 100 % 100, v % 100, sep='.')";
    let loaded = sandbox.program(python()).args(["-c", script, found["path"].as_str().unwrap()]).outcome().succeeds();
    assert_eq!(loaded.stdout.trim(), version);
    assert!(std::path::Path::new(found["headers"].as_str().unwrap()).join("nccl.h").is_file());
}

#[test]
fn a_regular_package_is_found_in_the_active_environment() {
    let sandbox = Sandbox::new();
    install(&sandbox, &["nvidia_nccl_cu12-2.26.2"]);
    let found = sandbox.command("locate --json").env("VIRTUAL_ENV", sandbox.path("venv")).outcome().json();
    assert_ctypes_agrees(&sandbox, &found, "2.26.2", 12);
}

#[test]
fn a_namespace_package_shadows_an_older_copy_even_from_a_later_portion() {
    let sandbox = Sandbox::new();
    install(&sandbox, &["nvidia_nccl_cu13-2.28.9", "nvidia_cuda_runtime-13.0.96"]);
    sandbox.shell("mkdir -p earlier/nvidia/other").succeeds();
    let locate = |arguments: &str| {
        let mut command = sandbox.command(&format!("locate --python venv/bin/python {arguments}"));
        command.env("PYTHONPATH", sandbox.path("earlier")).env("LD_LIBRARY_PATH", kit("conda-nccl/lib")).outcome()
    };
    let found = locate("--json").json();
    assert_ctypes_agrees(&sandbox, &found, "2.28.9", 13);
    assert_eq!(found["shadowed"][0]["version"], "2.27.3");
    let warnings = found["warnings"].as_array().unwrap();
    assert!(matches!(&warnings[..], [only] if only.to_string().contains("the loader would take another copy")));
    locate("--all").succeeds().says("shadowed: ").says("version: 2.27.3");
    let runtime = locate("cudart --json").json();
    assert_eq!((&runtime["version"], &runtime["cuda_major"]), (&json!("13.0.96"), &json!(13)));
}

#[test]
fn wheels_that_have_overwritten_each_other_are_reported_with_the_one_that_won() {
    let sandbox = Sandbox::new();
    install(&sandbox, &["nvidia_nccl_cu13-2.28.9", "nvidia_nccl_cu12-2.26.2"]);
    let outcome = sandbox
        .run("locate --json --python venv")
        .says("warning: nvidia-nccl-cu12 and nvidia-nccl-cu13 have overwritten each other");
    assert_ctypes_agrees(&sandbox, &outcome.json(), "2.26.2", 12);
}

#[test]
fn a_conda_prefix_is_found() {
    let sandbox = Sandbox::new();
    install(&sandbox, &[]);
    let found = sandbox.command("locate --json --python venv").env("CONDA_PREFIX", kit("conda-nccl")).outcome().json();
    assert_ctypes_agrees(
        &sandbox,
        &found,
        "2.27.3",
        found["cuda_major"].as_u64().filter(|major| (11..=12).contains(major)).unwrap() as u32,
    );
}

#[test]
fn conda_prefixes_and_a_python_environment_serve_as_local_installations() {
    let sandbox = Sandbox::new();
    install(&sandbox, &["nvidia_nccl_cu12-2.26.2"]);
    sandbox.write("prog.cc", NCCL_PROGRAM);
    sandbox.write("kernel.cu", crate::tree::KERNEL);
    // These packages hold no prefix placeholder, so unpacking them is all that installing does.
    let unpack = "unzip -p $package 'pkg-*' | zstd -dq | tar -xC prefix";
    sandbox
        .shell(&format!("mkdir prefix; for package in {:?}/cuda-*-12.9.*; do {unpack}; done", kit("packages")))
        .succeeds();
    for (nccl, code) in [(kit("conda-nccl"), 22703), (sandbox.path("venv"), 22602)] {
        let mut fetch = sandbox.command("fetch --component nccl,nvcc --out tree");
        fetch.env("LOCAL_CUDA_PATH", "prefix").env("LOCAL_NCCL_PATH", nccl).outcome().succeeds();
        sandbox.shell(&format!("eval \"$($CUDAPIN env tree)\"; g++ prog.cc -lnccl -o prog; ./prog {code}")).succeeds();
    }
    sandbox.shell("tree/bin/nvcc -arch=sm_80 kernel.cu -o kernel").succeeds();
}

#[test]
fn a_local_nccl_for_another_cuda_major_is_refused() {
    let sandbox = Sandbox::new();
    let mut resolve = sandbox.command("resolve --cuda 13.0.2 --component nccl");
    resolve.env("LOCAL_NCCL_PATH", kit("conda-nccl")).outcome().fails().says("LOCAL_NCCL_PATH holds NCCL for CUDA 1");
}

#[test]
fn the_newest_cuda_and_a_recent_nvshmem_give_the_same_files_when_they_are_local() {
    let sandbox = Sandbox::new();
    let selection = "--component nvcc,nvtx,nvshmem:headers+libs";
    crate::tree::fetch_real(&sandbox, &format!("--cuda 13.5.1 --nvshmem 3.9.1 {selection} --out downloaded"));
    let mut local = sandbox.command(&format!("fetch --nvshmem 3.9.1 {selection} --out local"));
    local.envs([("LOCAL_CUDA_PATH", "downloaded"), ("LOCAL_NVSHMEM_PATH", "downloaded")]).outcome().succeeds();
    sandbox.shell("test -f local/include/cuda_tile.h -a -d local/include/nvtxw3").succeeds();
    sandbox.shell("for folder in include bin nvvm; do diff -r downloaded/$folder local/$folder; done").succeeds();
}
