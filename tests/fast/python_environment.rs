//! `--python`: the versions and the libraries of an environment.

use serde_json::{Value, json};

use crate::support::archives::file;
use crate::support::sandbox::{Run, Sandbox, component};

const HEADERS: &str = "fetch --python env --component cublas --no-deps --parts headers --out out";

/// As torch 2.12.1 leaves it: CUDA 13.0.2 with a later cuBLAS, and a compiler and CCCL that pip chose freely.
fn with_torch() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.new_environment();
    sandbox.install_torch("2.12.1", "'13.0'");
    sandbox.write("env/site/cuda_toolkit-13.0.2.dist-info/METADATA", "");
    let library = |header: &str, library: &str| {
        [file(&format!("include/{header}"), "installed"), file(&format!("lib/{library}"), "library")]
    };
    sandbox.install_wheel("nvidia_cuda_runtime-13.0.96", "cu13", &library("cuda_runtime.h", "libcudart.so.13"));
    sandbox.install_wheel("nvidia_cublas-13.1.1.3", "cu13", &library("cublas_v2.h", "libcublas.so.13"));
    sandbox.install_wheel("nvidia_nccl_cu13-2.29.7", "nccl", &library("nccl.h", "libnccl.so.2"));
    sandbox.install_wheel("nvidia_cuda_nvcc-13.2.86", "cu13", &[file("bin/nvcc", "too new")]);
    sandbox.install_wheel("nvidia_cuda_cccl-13.2.86", "cu13", &[file("include/nv/target", "too new")]);
    sandbox
}

fn versions(manifest: &Value) -> Value {
    json!(["cudart", "cublas", "nccl", "nvcc", "cccl"].map(|name| &component(manifest, name)["version"]))
}

#[test]
fn libraries_are_the_installed_ones_and_the_compiler_is_that_of_their_release() {
    let sandbox = with_torch();
    let manifest = sandbox.run("resolve --json --python env").json();
    assert_eq!(manifest["cuda"], "13.0.2");
    assert_eq!(versions(&manifest), json!(["13.0.96", "13.1.1.3", "2.29.7", "13.0.88", "13.0.85"]));
    let pinned_by = ["cublas", "nvcc"].map(|name| &component(&manifest, name)["pinned_by"]);
    assert_eq!(pinned_by, ["unpinned", "catalog"]);
    sandbox.run(&format!("{HEADERS} --offline --source nowhere")).succeeds();
    assert_eq!(sandbox.read("out/include/cublas_v2.h"), "installed");
}

#[test]
fn a_lock_pins_the_same_versions_for_a_machine_without_the_environment() {
    let sandbox = with_torch();
    let expected = versions(&sandbox.run("resolve --json --python env").json());
    sandbox.run("lock --python env --no-part-pins").succeeds();
    assert!(!sandbox.read("cudapin.lock").contains(sandbox.root().to_str().unwrap()));
    assert_eq!(versions(&sandbox.run("resolve --json --locked --python env").json()), expected);
    sandbox.shell("rm -r env").succeeds();
    let manifest = sandbox.run("resolve --json --locked").json();
    assert_eq!((versions(&manifest), &component(&manifest, "cublas")["pinned_by"]), (expected, &json!("lock")));
}

#[test]
fn a_project_that_matches_the_active_environment_is_served_by_its_lock_without_that() {
    let sandbox = with_torch();
    sandbox.write("cudapin.toml", "python = true");
    let active = |arguments| sandbox.command(arguments).env("VIRTUAL_ENV", sandbox.path("env")).outcome();
    let expected = versions(&active("resolve --json").json());
    active("lock --no-part-pins").succeeds();
    sandbox.shell("rm -r env/site/*").succeeds();
    assert_eq!(versions(&active("resolve --json --locked").json()), expected);
    active("resolve").fails().says("has no NVIDIA wheels");
}

#[test]
fn the_lock_of_a_matched_environment_pins_the_files_that_it_takes_with_no_lock() {
    let sandbox = Sandbox::new();
    sandbox.new_environment();
    sandbox.install_torch("2.7.0", "'12.6'");
    sandbox.install_wheel("nvidia_cuda_runtime_cu12-12.6.77", "cuda_runtime", &[file("include/cuda_runtime.h", "")]);
    sandbox.write("cudapin.toml", "python = true\ncomponents = ['nvcc']");
    let active = |arguments| sandbox.command(arguments).env("VIRTUAL_ENV", sandbox.path("env")).outcome();
    let compiler = |arguments| component(&active(arguments).json(), "nvcc")["archive"]["filename"].clone();
    let unlocked = compiler("resolve --json");
    assert!(unlocked.as_str().unwrap().ends_with(".conda"), "{unlocked}");
    active("lock --no-part-pins").succeeds();
    assert_eq!(compiler("resolve --json --locked"), unlocked);
    active("lock --no-part-pins --no-project").succeeds();
    assert_eq!(compiler("resolve --json --locked --no-project"), unlocked);
}

#[test]
fn a_file_that_differs_from_its_record_is_refused() {
    for damage in ["echo -n Installed >", "echo more >>", "rm"] {
        let sandbox = with_torch();
        sandbox.shell(&format!("{damage} env/site/nvidia/cu13/include/cublas_v2.h")).succeeds();
        let outcome = sandbox.run(HEADERS).fails().says("cublas_v2.h");
        outcome.says("pip install --force-reinstall --no-deps nvidia-cublas==13.1.1.3");
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn an_environment_that_gives_no_release_is_refused_with_the_way_out() {
    let sandbox = Sandbox::new();
    let resolve = || sandbox.run("resolve --python env").fails();
    resolve().says("cannot ask env for its packages");
    sandbox.new_environment();
    resolve().says("has no NVIDIA wheels").says("`--cuda 13.0.2`");
    sandbox.install_torch("2.11.0+cpu", "None");
    resolve().says("CPU-only").says("install a CUDA build of torch");

    let sandbox = with_torch();
    sandbox.install_wheel("nvidia_cuda_runtime_cu12-12.8.90", "cuda_runtime", &[file("include/cuda_runtime.h", "")]);
    sandbox.run("resolve --python env").fails().says("more than one CUDA major").says("`--cuda 13`");
    assert_eq!(sandbox.run("resolve --json --python env --cuda 13").json()["cuda"], "13.0.2");
}

#[test]
fn hints_name_what_the_active_environment_has() {
    let sandbox = with_torch();
    let in_environment = |arguments| sandbox.command(arguments).env("VIRTUAL_ENV", sandbox.path("env")).outcome();
    let flag = format!("`--python {}`", sandbox.path("env").display());
    in_environment("resolve").fails().says("no version is set").says(&flag);
    in_environment("resolve --cuda 13.0").fails().says("`--cuda 13.0.2`");
}

#[test]
fn a_local_toolkit_of_wheels_gives_each_component_its_own_version() {
    let sandbox = Sandbox::new();
    let install = |name: &str, paths: &[&str]| {
        let members: Vec<_> = paths.iter().map(|path| file(path, "#define CUDA_VERSION 13000\n")).collect();
        sandbox.install_wheel(name, "cu13", &members);
    };
    install("nvidia_cuda_runtime-13.0.96", &["include/cuda.h"]);
    install("nvidia_cublas-13.1.1.3", &["include/cublas_v2.h", "lib/libcublas.so.13"]);
    sandbox.shell("mkdir -p env/lib/python3.12; ln -s ../../site env/lib/python3.12/site-packages").succeeds();
    let resolve = |component: &str| {
        let arguments = format!("resolve --json --no-deps --parts headers,tools --component {component}");
        sandbox.command(&arguments).env("LOCAL_CUDA_PATH", sandbox.path("env")).outcome()
    };
    let cublas = component(&resolve("cublas").json(), "cublas").clone();
    assert_eq!([&cublas["version"], &cublas["requirement"]], ["13.1.1.3", "nvidia-cublas>=13.1.1.3,<14"]);
    install("nvidia_cuda_nvcc-13.2.86", &["bin/nvcc"]);
    resolve("nvcc").fails().says("13.2.86").says("13.0.96");
}

#[test]
fn every_version_that_a_torch_pins_resolves_with_no_lock() {
    let sandbox = Sandbox::new();
    for (cuda, cudnn, nccl, more) in [
        ("12.4.1", "9.1.0.70", "2.21.5", "--cusparselt 0.6.2"),
        ("12.6.3", "9.5.1.17", "2.26.2", "--cusparselt 0.6.3 --component nvrtc==12.6.77,cudnn,nccl,cusparselt"),
        ("12.8.1", "9.10.2.21", "2.27.3", "--cusparselt 0.7.1"),
        ("12.8.1", "9.10.2.21", "2.27.5", "--nvshmem 3.3.20"),
        ("12.8.1", "9.10.2.21", "2.27.5", "--nvshmem 3.4.5"),
        ("13.0.2", "9.19.0.56", "2.28.9", "--nvshmem 3.4.5 --cusparselt 0.8.0"),
        ("13.0.2", "9.20.0.48", "2.29.7", "--cusparselt 0.8.1 --component cublas==13.1.1.3,cudnn,nccl,cusparselt"),
        ("13.0.3", "9.24.0.43", "2.30.7", "--nvshmem 3.4.5 --cusparselt 0.8.1"),
        ("13.2.2", "9.26.0.51", "2.30.7", "--nvshmem 3.7.2"),
        ("13.2.2", "9.28.1.4", "2.32.3", "--nvshmem 3.8.0 --cusparselt 0.8.1.post1"),
        ("13.2.2", "9.28.1.4", "2.32.3", "--component cublas==13.4.3.11,cusolver==12.2.0.11"),
    ] {
        let selection = format!("--cuda {cuda} --cudnn {cudnn} --nccl {nccl} {more} --platform amd64 --parts libs");
        let manifest = sandbox.run(&format!("resolve --json {selection}")).json();
        let mut entries = manifest["components"].as_array().unwrap().iter();
        assert!(entries.all(|entry| entry["pinned_by"] == "catalog"), "{selection}");
    }
}
