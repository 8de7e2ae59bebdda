//! CUDA from conda-forge's real packages.

use crate::support::bazel::{Flavor, MODULE, Workspace};
use crate::support::kit::kit;
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{CUDAPIN, Outcome, Run, Sandbox};
use crate::support::toolkit::real_sources;

/// With this machine's settings for pip and micromamba.
fn with_real_clients(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let mut command = std::process::Command::new(CUDAPIN);
    command.args(arguments.split(' ')).args(["--no-project", "--source", "pip", "--source", "conda"]);
    command.current_dir(sandbox.root()).env("CUDAPIN_CACHE_DIR", sandbox.path("cache")).outcome()
}

#[test]
fn cuda_12_builds_on_cub_and_cublas_by_nvcc_cmake_and_bazel_from_75_mb() {
    let (workspace, nginx) = (Workspace::new(Flavor::Bzlmod7), Nginx::serve(&kit("packages")));
    let sandbox = &workspace.sandbox;
    sandbox.shell(&format!("cp {MODULE:?}/tests/e2e/host_toolchain/* ws")).succeeds();
    let selection = "--cuda 12.8.1 --from conda,wheels --component nvcc,cublas --parts headers,tools,stubs";
    sandbox.run(&format!("fetch {selection} --out cuda --source {}", nginx.url)).succeeds().never_says("warning");
    let downloaded = total(&nginx.take_log());
    assert!((50_000_000..=75_000_000).contains(&downloaded), "{downloaded}");

    let settings = format!("PATH=$PATH:{:?}; eval \"$($CUDAPIN env cuda)\"", kit("python/bin"));
    let builds = "nvcc -arch=sm_80 ws/sum.cu -o sum -lcublas; CUDAARCHS=80 cmake -S ws -B cmake; cmake --build cmake";
    sandbox.shell(&format!("{settings}; nvcc --version; {builds}")).succeeds().says("V12.8.93");

    workspace.configure("cudapin.configure(cuda = '12.8.1')");
    workspace.write(
        "BUILD.bazel",
        "load('@cudapin//bazel:defs.bzl', 'cuda_library')
cuda_library(name = 'kernel', srcs = ['sum.cu'], deps = ['@cuda_cublas//:cublas'], archs = ['sm_80'], alwayslink = True)
cc_binary(name = 'sum', deps = [':kernel'])",
    );
    let settings = format!("--repo_env=CUDAPIN_FROM=conda,wheels --repo_env=CUDAPIN_SOURCES={}", nginx.url);
    workspace.run(&format!("build //:sum --@cudapin//bazel:link=stubs {settings}")).succeeds();
    assert!(downloaded + total(&nginx.take_log()) <= 75_000_000);

    // The kit has only a later cuBLAS of CUDA 12, which has the same SONAME.
    let libraries = "--cuda 12.9.1 --component cudart,cublas --parts libs --out run";
    sandbox.shell_with_real_sources(&format!("$CUDAPIN fetch {libraries}")).succeeds();
    for program in ["./sum", "cmake/sum", "ws/bazel-bin/sum"] {
        sandbox.shell(&format!("readelf -S {program}")).says(".nv_fatbin");
        assert_eq!(sandbox.shell(&format!("LD_LIBRARY_PATH=run/lib {program}")).succeeds().stdout, "cuBLAS 12\n");
    }
}

#[test]
fn pip_and_micromamba_supply_a_tree_and_leave_nothing_behind() {
    let sandbox = Sandbox::new();
    let selection = "fetch --cuda 12.8.1 --from wheels,conda --component cudart --no-deps --parts headers,tools";
    with_real_clients(&sandbox, &format!("{selection} --out cuda"))
        .succeeds()
        .says("asking pip")
        .says("asking micromamba");
    sandbox.shell("nm cuda/lib/libcudart_static.a; cat cuda/include/cuda.h").says("T cudaMalloc").says("VERSION 12080");
    assert_eq!(sandbox.names_in("cache/downloads-v1"), [""; 0]);
    let environments = std::process::Command::new("micromamba").args(["env", "list"]).outcome().succeeds();
    environments.never_says(sandbox.root().to_str().unwrap());
}

#[test]
fn a_real_package_gives_what_zstd_and_tar_give() {
    let sandbox = Sandbox::new();
    let fetch = format!("fetch --cuda 12.8.1 --from conda --component cccl --out ours --source {}", real_sources());
    sandbox.run(&fetch.replace(',', " --source ")).succeeds();
    let unpack = format!("unzip -p {:?}/cuda-cccl_linux-64-12.8.90-* 'pkg-*' | zstd -dq | tar -x", kit("packages"));
    sandbox.shell(&format!("{unpack}; diff -r targets/x86_64-linux/include ours/include")).succeeds();
}
