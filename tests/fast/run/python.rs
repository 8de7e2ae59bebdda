//! `run` in a Python environment: which one it takes, and what the command gets of it.

use serde_json::json;

use super::{CUDA, command};
use crate::support::archives::file;
use crate::support::sandbox::{Run, Sandbox, component};

const MATCHED: &str = "--component nvcc --parts headers,tools";

fn with_runtime() -> Sandbox {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.new_environment();
    let members = [file("include/cuda.h", "installed"), file("lib/libcudart.so.13", "installed runtime")];
    sandbox.install_wheel("nvidia_cuda_runtime-13.99.1", "cu13", &members);
    sandbox
}

/// Makes `env` say that it is no virtual environment.
fn make_system_wide(sandbox: &Sandbox) {
    sandbox.shell("sed -i 's/\"is_virtual\":true/\"is_virtual\":false/' env/bin/python").succeeds();
}

#[test]
fn a_projects_venv_is_used_unless_another_environment_is_active() {
    let sandbox = with_runtime();
    sandbox.shell("touch env/pyvenv.cfg; ln -s env .venv; mkdir below").succeeds();
    sandbox.script("conda/bin/python", "echo 'the conda environment' >&2");
    let run = |variables: &[(&str, &str)]| {
        let mut command = command(&sandbox, MATCHED, "cat $CUDA_HOME/include/cuda.h");
        command.current_dir(sandbox.path("below")).env("CUDAPIN_LOCK", "../cudapin.lock");
        command.envs(variables.iter().copied()).outcome()
    };
    assert_eq!(run(&[]).succeeds().stdout, "installed");
    run(&[("CONDA_PREFIX", "../conda"), ("CONDA_DEFAULT_ENV", "base")]).succeeds();
    run(&[("CONDA_PREFIX", "../conda"), ("CONDA_DEFAULT_ENV", "conda")]).fails().says("the conda environment");
}

#[test]
fn a_named_python_beats_the_active_environment() {
    let sandbox = with_runtime();
    make_system_wide(&sandbox);
    sandbox.script("active/bin/python", "echo active");
    let script = format!(
        "export VIRTUAL_ENV=$PWD/active PATH=$PWD/active/bin:$PATH
         $CUDAPIN run {CUDA} --python env/bin/python -- sh -c 'python; echo ${{VIRTUAL_ENV-unset}}'"
    );
    sandbox.shell(&script).succeeds().says("\"executable\"").says("unset").never_says("active\n");
}

#[test]
fn the_tree_leads_to_installed_libraries_also_where_it_has_no_use_for_them_otherwise() {
    let sandbox = with_runtime();
    sandbox.install_wheel(
        "nvidia_cufile-1.99.0",
        "cu13",
        &[file("include/cufile.h", ""), file("lib/libcufile.so.0", "")],
    );
    let script = "cd $CUDAPIN_TREE; realpath lib64/libcudart.so lib/libcufile.so; echo $LD_LIBRARY_PATH | sed s,$PWD,,";
    let printed = command(&sandbox, "--python env --parts headers,libs", script).outcome().succeeds().stdout;
    let site = sandbox.path("env/site/nvidia/cu13/lib").display().to_string();
    assert_eq!(printed, format!("{site}/libcudart.so.13\n{site}/libcufile.so.0\n/lib\n"));
    sandbox.run("cache verify").succeeds();
}

#[test]
fn a_version_that_the_environment_does_not_have_is_a_warning_and_another_major_an_error() {
    let sandbox = with_runtime();
    sandbox.install_wheel("nvidia_nccl_cu13-2.28.9", "nccl", &[file("include/nccl.h", "")]);
    let mut other_nccl = command(&sandbox, "--python env --component nvcc,nccl --parts headers,tools", "true");
    other_nccl
        .env("HERMETIC_NCCL_VERSION", "2.99.0")
        .outcome()
        .succeeds()
        .says("taking NCCL 2.99.0 as asked")
        .says("2.28.9");

    sandbox.shell("rm -r env/site/*").succeeds();
    sandbox.install_wheel("nvidia_cuda_runtime_cu12-12.8.90", "cuda_runtime", &[file("include/cuda.h", "")]);
    let locked =
        || command(&sandbox, &format!("--locked {MATCHED}"), "true").env("VIRTUAL_ENV", sandbox.path("env")).outcome();
    locked().fails().says("the lock is for CUDA 13.99.0, but").says("has CUDA 12.8");
}

#[test]
fn condas_torch_gives_the_versions_and_the_libraries_of_its_packages() {
    let sandbox = Sandbox::new();
    sandbox.new_environment();
    make_system_wide(&sandbox);
    sandbox.install_torch("2.10.0", "'12.9'");
    for package in ["pytorch-2.10.0", "cuda-cudart-12.9.79", "libcublas-12.9.1.4", "nccl-2.27.7.1", "libcudss-0.1.2.3"]
    {
        sandbox.write(&format!("env/conda-meta/{package}-h0_0.json"), json!({"files": []}).to_string());
    }
    let outcome = sandbox.run("resolve --json --python env --platform amd64").says("libcudss 0.1.2.3");
    let manifest = outcome.json();
    assert_eq!([&manifest["cuda"], &manifest["nccl"]], ["12.9.1", "2.27.7"]);
    assert_eq!(component(&manifest, "cublas")["pinned_by"], "catalog");

    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.new_environment();
    sandbox.write("env/lib/libcudart.so.13", "conda's runtime");
    sandbox
        .write("env/conda-meta/cuda-cudart-13.99.1-h0_0.json", json!({"files": ["lib/libcudart.so.13"]}).to_string());
    let mut linked = command(
        &sandbox,
        "--python env --component nvcc --parts headers,tools,libs",
        "cat $CUDA_HOME/lib/libcudart.so",
    );
    assert_eq!(linked.outcome().succeeds().stdout, "conda's runtime");
}

#[test]
fn a_torch_without_nvidias_packages_gives_its_own_release_or_the_true_cause() {
    let sandbox = Sandbox::new();
    sandbox.new_environment();
    sandbox.install_torch("2.8.0a0+5228986c39.nv25.6", "'12.9'");
    assert_eq!(sandbox.run("resolve --json --python env --platform amd64").json()["cuda"], "12.9.1");
    sandbox.install_torch("2.8.0a0+5228986c39.nv25.6", "None\nhip: Optional[str] = '6.4.43482'");
    sandbox.run("resolve --python env").fails().says("AMD's ROCm").never_says("CPU-only");
}

#[test]
fn only_the_headers_of_another_torch_stop_the_compiler() {
    let sandbox = with_runtime();
    sandbox.install_torch("2.11.0", "'13.99'");
    let version = |minor: u32| {
        format!("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n#define TORCH_VERSION_PATCH 0\n")
    };
    let guarded = "#ifdef TORCH_TARGET_VERSION\n#error not stable\n#endif\n#include <torch/headeronly/version.h>\n";
    for (folder, minor) in [("matched", 11), ("newer", 12)] {
        sandbox.write(&format!("{folder}/torch/version.h"), guarded);
        sandbox.write(&format!("{folder}/torch/headeronly/version.h"), version(minor));
    }
    sandbox.write("older/torch/version.h", version(6));
    sandbox.write("unrelated/torch/version.h", "");
    let compile = |options: &str| {
        let script = format!("set -- $NVCC_APPEND_FLAGS; cc -include ${{1#--pre-include=}} {options} -E - </dev/null");
        command(&sandbox, &format!("--python env {MATCHED}"), &script).outcome()
    };
    for options in ["", "-Imatched", "-Imatched -DTORCH_TARGET_VERSION=1", "-Iunrelated"] {
        compile(options).succeeds();
    }
    for options in ["-Iolder", "-Inewer", "-Inewer -DTORCH_TARGET_VERSION=1"] {
        compile(options).fails().says("matched torch 2.11.0, but this build has another").never_says("not stable");
    }
}
