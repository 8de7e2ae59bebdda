//! The pinned clang, on a machine whose own compilers are hidden.

use super::cxx_runtime::check_against_the_machines_compiler;
use super::with_tree;
use crate::support::bazel::MODULE;
use crate::support::kit::wheel;
use crate::support::sandbox::Sandbox;
use crate::support::shared;

const TREE: &str = "a b/moved";
const SELECTION: &str = "--clang auto --component nvcc --parts headers,tools,stubs --link-mode hardlink";

/// One test, because the compilers take many seconds to unpack.
#[test]
fn a_moved_tree_with_clang_builds_cpp_and_kernels() {
    let sandbox = Sandbox::new();
    let fetch = |arguments: &str| {
        sandbox
            .shell_with_real_sources(&format!("$CUDAPIN fetch {arguments} --cache-dir {:?}", shared::cache()))
            .succeeds()
    };
    fetch(&format!("--cuda 13.0.2 {SELECTION} --out first")).never_says("warning");
    fetch("--gcc 12 --component gcc --link-mode hardlink --out twelve");
    let cuobjdump = format!("unzip -qj {:?} '*/bin/cuobjdump'; chmod +x cuobjdump", wheel("nvidia_cuda_cuobjdump"));
    sandbox.shell(&format!("mkdir 'a b'; mv first '{TREE}'; $CUDAPIN verify '{TREE}'; {cuobjdump}")).succeeds();
    sandbox.shell(&format!("cp {MODULE:?}/tests/e2e/pinned_clang/* .")).succeeds();

    let (gcc, clang) = (format!("'../{TREE}/gcc/bin/g++'"), format!("'../{TREE}/clang/bin/clang++'"));
    check_against_the_machines_compiler(
        &sandbox,
        &[("gcc12", "../twelve/gcc/bin/g++"), ("gcc14", &gcc), ("clang", &clang)],
    );
    kernels_compile_by_hand(&sandbox, TREE, "nvcc -arch=sm_80");
    kernels_compile_by_hand(&sandbox, TREE, "clang++ -O2 -Wall -Werror --offload-arch=sm_80 -lcudart_static");
    relocatable_code_is_never_lost(&sandbox);
    cmake_compiles_kernels_with_clang(&sandbox);
    only_clang_has_sanitizers(&sandbox);

    // This release's math headers need a macro that clang does not define.
    fetch(&format!("--cuda 13.5.1 {SELECTION} --out newest"));
    kernels_compile_by_hand(&sandbox, "newest", "clang++ --offload-arch=sm_80 -lcudart_static");
    sandbox.write("later/cuda.h", "#define CUDA_VERSION 99000\n");
    let later = "! clang++ -Ilater --offload-arch=sm_80 --cuda-host-only -E twice.cu -o /dev/null";
    with_tree(&sandbox, "newest", later).says("not known to compile kernels for this CUDA release");
}

fn kernels_compile_by_hand(sandbox: &Sandbox, tree: &str, compiler: &str) {
    let inspect = "./a.out; ./cuobjdump --list-text a.out; readelf -p .comment a.out";
    let outcome = with_tree(sandbox, tree, &format!("{compiler} reduce.cu; {inspect}"));
    outcome.says("compiled by clang 22").says("Reduce").says("Linker: LLD").never_says("warning");
}

fn relocatable_code_is_never_lost(sandbox: &Sandbox) {
    let compile = "clang++ --offload-arch=sm_80 -fgpu-rdc -c twice.cu calls.cu";
    let plain_link = "! clang++ twice.o calls.o -lcudart_static";
    let device_link = "nvcc -arch=sm_80 twice.o calls.o; ./a.out; ./cuobjdump --list-text a.out";
    let outcome = with_tree(sandbox, TREE, &format!("{compile}; {plain_link} || exit; {device_link}"));
    outcome.says("__cudaRegisterLinkedBinary").says("Calls");
}

fn cmake_compiles_kernels_with_clang(sandbox: &Sandbox) {
    let clang =
        "-DCMAKE_CUDA_COMPILER=clang++ -DCMAKE_CUDA_ARCHITECTURES=80-real -DCMAKE_CUDA_FLAGS=--offload-new-driver";
    let build = format!("cmake -G Ninja -B build {clang}; cmake --build build");
    let outcome = with_tree(sandbox, TREE, &format!("{build}; build/calls; ./cuobjdump --list-text build/calls"));
    outcome
        .says("CUDA compiler identification is Clang 22")
        .says("CXX compiler identification is Clang 22")
        .says("Calls");
}

fn only_clang_has_sanitizers(sandbox: &Sandbox) {
    let address = "$CXX -g -fsanitize=address overflow.cc; ! ./a.out";
    with_tree(sandbox, TREE, address).says("heap-buffer-overflow").says("overflow.cc:");
    let undefined =
        "$CXX -O1 -flto=thin -fsanitize=undefined -c overflow.cc; $AR rc a.a overflow.o; $CXX -fsanitize=undefined a.a";
    with_tree(sandbox, TREE, &format!("{undefined}; ./a.out")).says("signed integer overflow");
    for sanitizer in ["address", "thread", "undefined", "leak"] {
        with_tree(sandbox, TREE, &format!("! g++ -c -fsanitize={sanitizer} overflow.cc")).says("has no sanitizers");
    }
    with_tree(sandbox, TREE, "! $CXX -fopenmp overflow.cc").says("-lomp");
}
