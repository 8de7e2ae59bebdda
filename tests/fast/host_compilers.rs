//! Which of the machine's compilers are checked, and which pinned ones are chosen.

use crate::support::archives::file;
use crate::support::sandbox::{Outcome, Run, Sandbox, component};

const REPLACED: &str = "taking the pinned gcc";

/// A machine whose plain compilers are of this version, and that has others by names such as `gcc-16`.
fn with_gcc(major: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let define = |major| format!("echo '#define __GNUC__ {major}'");
    for name in ["gcc", "c++"] {
        sandbox.script(&format!("bin/{name}"), &define(major));
    }
    for other in [8, 10, 13, 14, 16] {
        sandbox.script(&format!("bin/gcc-{other}"), &define(other));
    }
    sandbox
}

/// Installs a torch for CUDA 12.8 that, as torch 2.11 does, accepts an older gcc than that nvcc.
fn add_torch(sandbox: &Sandbox, standard: &str) {
    sandbox.new_environment();
    sandbox.install_torch("2.11.0", "'12.8'");
    let runtime = [file("include/cuda_runtime.h", ""), file("lib/libcudart.so.12", "")];
    sandbox.install_wheel("nvidia_cuda_runtime_cu12-12.8.90", "cuda_runtime", &runtime);
    sandbox.write("env/site/torch/include/ATen/ATen.h", format!("#if __cplusplus < {standard}\n#error\n#endif\n"));
    let limits = "\nCUDA_GCC_VERSIONS: VersionMap = {\n    '12.8': ((6, 0, 0), (14, 0)),\n}\n";
    sandbox.write("env/site/torch/utils/cpp_extension.py", limits);
}

/// `run` says which compiler it takes before it finds that no source here has any file.
fn run(sandbox: &Sandbox, selection: &str, variables: &str) -> Outcome {
    let mut command = sandbox.command(&format!("run {selection} --from wheels,conda --component nvcc -- true"));
    command.env("PATH", sandbox.path("bin")).envs(variables.split(',').filter_map(|pair| pair.split_once('=')));
    command.outcome().fails().says("cannot get")
}

#[test]
fn a_choice_that_works_is_never_replaced() {
    let sandbox = with_gcc(16);
    run(&sandbox, "--cuda 13.0.2", "").says("gcc is gcc 16").says(REPLACED);
    for variables in [
        "CC=gcc-14,CXX=gcc-14,CUDAHOSTCXX=gcc-14",
        "CC=gcc-16,CXX=gcc-16,CUDAHOSTCXX=gcc-14",
        "CXX=gcc-14",
        "NVCC_CCBIN=gcc-14",
        "NVCC_PREPEND_FLAGS=-O2 -ccbin gcc-14",
        "NVCC_CCBIN=gcc-16,NVCC_APPEND_FLAGS=--compiler-bindir=gcc-14",
        "NVCC_APPEND_FLAGS=-allow-unsupported-compiler",
    ] {
        run(&sandbox, "--cuda 13.0.2", variables).never_says(REPLACED);
    }
}

#[test]
fn nvcc_is_given_the_users_compiler_if_it_would_refuse_its_own() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.script("bin/mine", "echo '#define __GNUC__ 12'");
    let mut command = sandbox.command("run --cuda 13.99.0 --component nvcc --parts headers,tools -- /bin/sh -c");
    command.arg("echo $NVCC_CCBIN $CC").env("PATH", sandbox.path("bin")).env("CC", "mine");
    assert_eq!(command.outcome().succeeds().stdout, "mine mine\n");

    // With no environment to match, it is not known whether the build gives `CC` to nvcc.
    command.env("NVCC_CCBIN", "mine").env("CC", "absent").outcome().succeeds().says("as PyTorch does");
}

#[test]
fn the_compiler_that_will_run_is_the_one_that_is_checked() {
    let sandbox = with_gcc(13);
    run(&sandbox, "--cuda 13.0.2", "").never_says(REPLACED);
    for variables in ["CUDAHOSTCXX=gcc-16", "NVCC_CCBIN=gcc-16", "NVCC_PREPEND_FLAGS=-ccbin=gcc-16"] {
        run(&sandbox, "--cuda 13.0.2", variables).says("gcc-16 (from").says(REPLACED);
    }
    // This nvcc ignores the variable.
    run(&sandbox, "--cuda 12.4.1", "NVCC_CCBIN=gcc-16").never_says(REPLACED);

    run(&sandbox, "--cuda 13.0.2", "CC=gcc-16").never_says(REPLACED);
    add_torch(&sandbox, "201703L");
    run(&sandbox, "--python env", "").never_says(REPLACED);
    run(&sandbox, "--python env", "CC=gcc-16,NVCC_CCBIN=gcc-13").says("gcc-16 (from CC) is gcc 16").says(REPLACED);
}

#[test]
fn the_matched_torch_has_limits_of_its_own() {
    let sandbox = with_gcc(8);
    run(&sandbox, "--cuda 12.8.1", "").never_says(REPLACED);
    add_torch(&sandbox, "201703L");
    run(&sandbox, "--python env", "").says("needs gcc 9 or later").says(REPLACED);
    run(&sandbox, "--python env", "CC=gcc-10,CXX=gcc-10").never_says(REPLACED);
    run(&sandbox, "--python env", "CC=gcc-14,CXX=gcc-14").says("accepts version 13 at most").says(REPLACED);
    run(&sandbox, "--python env", "CC=gcc-14,CXX=gcc-14,TORCH_DONT_CHECK_COMPILER_ABI=1").never_says(REPLACED);
    add_torch(&sandbox, "202002L");
    run(&sandbox, "--python env", "CC=gcc-10,CXX=gcc-10").says("needs gcc 11 or later").says(REPLACED);

    assert_eq!(version_of(&sandbox, "gcc", "--cuda 12.8.1 --gcc auto"), "14.3.0");
    assert_eq!(version_of(&sandbox, "gcc", "--python env --gcc auto"), "12.4.0");
}

fn version_of(sandbox: &Sandbox, toolchain: &str, selection: &str) -> String {
    let manifest = sandbox.run(&format!("resolve --json --component nvcc {selection}")).json();
    component(&manifest, toolchain)["version"].as_str().unwrap().to_owned()
}

#[test]
fn an_arm_machine_has_its_own_versions_of_gcc() {
    let sandbox = Sandbox::new();
    let plan = |selection: &str| sandbox.plan_toolchain_on_arm(selection);
    assert!(plan("--cuda 13.0.2 --gcc auto").contains("gcc_impl_linux-aarch64-15.2.0"));
    assert!(plan("--cuda 12.8.1 --gcc auto").contains("gcc_impl_linux-aarch64-13.4.0"));
    assert!(plan("--cuda 13.0.2 --clang auto").contains("x86-64 only"));
    sandbox.run("resolve --cuda 13.0.2 --clang auto --platform aarch64").fails().says("x86-64 only").says("--gcc auto");
}

#[test]
fn clang_is_offered_only_with_the_releases_that_it_has_compiled() {
    let sandbox = Sandbox::new();
    assert_eq!(version_of(&sandbox, "clang", "--cuda 13.0.2 --clang auto"), "22.1.0");
    assert_eq!(version_of(&sandbox, "gcc", "--cuda 12.4.1 --clang 22"), "12.4.0");
    sandbox.run("resolve --cuda 13.0.2 --clang 18").fails().says("clang 18 is not pinned");
    sandbox.run("resolve --cuda 12.5.1 --clang auto").fails().says("is not known to work").says("--gcc auto");
    sandbox.run("resolve --cuda 12.5.1 --clang auto --component cublas").succeeds();
}
