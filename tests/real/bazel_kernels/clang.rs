//! The pinned clang in Bazel, in the workspace tests/e2e/actions. bazel_rules.rs has the whole matrix of builds for it.

use super::actions::{COVERAGE, assert_same_bytes, two_checkouts, workspace};

const FOR_KERNELS: &str = "--@cudapin//bazel:compiler=clang";

#[test]
fn clang_is_the_host_compiler_or_compiles_the_kernels_and_brings_sanitizers_on_request() {
    let workspace = workspace();
    workspace.fill_in(&[("gcc = \"auto\"", "clang = \"auto\"")]);
    for (options, is_by_nvcc) in [("-c opt --features=thin_lto", true), (FOR_KERNELS, false)] {
        workspace.run(&format!("test //tools:test {options}")).succeeds();
        workspace.cuobjdump("-symbols", "tools/test").says("TheKernel");
        let object = "ws/bazel-bin/tools/_objs/kernel/r0/kernel.pic.o";
        let facts = workspace.sandbox.shell(&format!("readelf -sW -p .comment {object}")).says("clang version");
        assert_eq!(facts.stdout.contains("cudafe1.cpp"), is_by_nvcc, "{}", facts.stdout);
    }

    let build = |arguments: &str| workspace.run(&format!("build {arguments} {FOR_KERNELS}"));
    build("//host:layered //bytes:same_source_twice").succeeds();
    build("//host:skips_a_layer").fails().says("does not depend on a module exporting 'host/inner.h'");
    build("//bytes:liblto.so").fails().says("only nvcc writes code for lto_80");
    build("//host:overflow_with_own_feature").fails().says("add --features=compiler_rt");
    build("//host:overflow.dwp --fission=yes").succeeds();
    let fetched = workspace.sandbox.names_in("base/external");
    assert!(!fetched.iter().any(|name| name.contains("sanitizers") || name.contains("curand")), "{fetched:?}");

    for (program, options) in [("overflow_in_cuda", "asan"), ("overflow_with_own_feature", "compiler_rt")] {
        workspace.run(&format!("run //host:{program} --features={options}")).fails().says("heap-buffer-overflow");
    }
    let llvm_format = format!("{COVERAGE} --experimental_use_llvm_covmap");
    workspace.run(&llvm_format).fails().says("would describe the code that nvcc generates");
}

#[test]
fn two_checkouts_get_the_same_bytes_from_clang() {
    let options = format!("--repo_env=HERMETIC_CLANG_VERSION=auto {FOR_KERNELS} -c dbg");
    assert_same_bytes(&two_checkouts(), &["lineinfo"], &options);
}
