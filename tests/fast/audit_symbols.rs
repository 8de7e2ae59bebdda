//! What `audit` makes of symbols, tags, frameworks, and of the build that surrounds it.

use crate::support::archives::{Member, file, wheel};
use crate::support::sandbox::{Outcome, Run, Sandbox};

const RUNTIME: &str = "nvidia-cuda-runtime>=13.0.96,<14";
const TO_CU13: &str = "-Wl,-rpath,'$ORIGIN/../nvidia/cu13/lib'";

fn audit(sandbox: &Sandbox, members: &[Member], requirements: &[&str], options: &str) -> Outcome {
    sandbox.write("a.whl", wheel("a-1", members, requirements));
    sandbox.run(&format!("audit a.whl {options}"))
}

fn calling(sandbox: &Sandbox, function: &str, flags: &str) -> [Member; 1] {
    [file(
        "a/_a.so",
        sandbox.compile("_a.so", &format!("int call() {{ return {function}(); }}"), &format!("-shared {flags}")),
    )]
}

#[test]
fn another_library_excuses_an_unlinked_call_only_if_it_is_not_known() {
    let sandbox = Sandbox::new();
    for name in ["libz.so.1", "libunknown.so.1"] {
        sandbox.compile_library(name, "", "");
    }
    let with =
        |library: &str| audit(&sandbox, &calling(&sandbox, "cublasCreate_v2", library), &[RUNTIME], "--cuda 13.0.2");
    with("libz.so.1").fails().says("needs the symbol cublasCreate_v2, but does not link cublas");
    with("libunknown.so.1").succeeds().says("not checked: the symbols of libunknown.so.1").says("symbols: 0 of 1");
    audit(&sandbox, &calling(&sandbox, "misspelt", ""), &[RUNTIME], "")
        .fails()
        .says("no library that it links defines");
    audit(&sandbox, &calling(&sandbox, "PyErr_Occurred", ""), &[RUNTIME], "").succeeds();
}

#[test]
fn a_symbol_version_is_compared_with_the_tag() {
    let sandbox = Sandbox::new();
    sandbox.write("built/versions", "GLIBCXX_3.4.32 { _ZSt21ios_base_library_initv; };");
    sandbox.compile_library("libstdc++.so.6", "int _ZSt21ios_base_library_initv() {}", "-Wl,--version-script=versions");
    let bytes = wheel("a-1", &calling(&sandbox, "_ZSt21ios_base_library_initv", "libstdc++.so.6"), &[RUNTIME]);
    let tagged = |platform: &str| {
        let name = format!("a-1-py3-none-{platform}_x86_64.whl");
        sandbox.write(&name, &bytes);
        sandbox.run(&format!("audit {name}"))
    };
    tagged("manylinux_2_28")
        .fails()
        .says("GLIBCXX_3.4.32 of libstdc++.so.6")
        .says("the tag manylinux_2_28")
        .says("1 problem");
    tagged("manylinux_2_39_x86_64.manylinux2014").fails().says("the tag manylinux_2_17");
    tagged("manylinux_2_39").succeeds();
}

#[test]
fn a_framework_needs_a_ceiling_below_its_next_cuda_major() {
    let sandbox = Sandbox::new();
    for name in ["libcudart.so.12", "libc10.so"] {
        sandbox.compile_library(name, "", "");
    }
    let linking =
        |flags: &str| [file("a/_a.so", sandbox.compile("_a.so", "", &format!("-shared libcudart.so.12 {flags}")))];
    let on_torch = |torch: &str| audit(&sandbox, &linking(""), &[torch], "--cuda 12.4.1 --provided-by torch");
    on_torch("torch>=2.6").fails().says("`torch>=2.11`, which brings CUDA 13; give it a ceiling");
    on_torch("torch").fails().says("give it a ceiling");
    on_torch("torch>=2.6,<2.11").succeeds().says("0 warnings");
    on_torch("torch==2.11.*").succeeds().says("unless users name another index");

    let with_own_runtime = linking("libc10.so -Wl,-rpath,'$ORIGIN/../nvidia/cuda_runtime/lib'");
    audit(&sandbox, &with_own_runtime, &["torch>=2.6", "nvidia-cuda-runtime-cu12"], "")
        .fails()
        .says("1 problem")
        .says("ceiling");
}

#[test]
fn bundled_copies_make_one_sentence() {
    let sandbox = Sandbox::new();
    let copy = |name: &str| file(&format!("a.libs/{name}"), sandbox.compile_library(name, "", ""));
    let copies = ["libcudart.faf08d9a.so.13", "libnvjpeg.36e11081.so.13"].map(copy);
    audit(&sandbox, &copies, &[], "")
        .fails()
        .says("so.13 are bundled copies of NVIDIA's cudart, nvjpeg, which a wheel must");
}

#[test]
fn an_rpath_into_the_cache_or_through_a_token_is_named() {
    let sandbox = Sandbox::new();
    let with_rpath = |rpath: &str| {
        let members = [file("a/_a.so", sandbox.compile("_a.so", "", &format!("-shared -Wl,-rpath,'{rpath}'")))];
        audit(&sandbox, &members, &[RUNTIME], "--cuda 13.0.2")
    };
    with_rpath("/elsewhere/trees-v1/0123/cuda/lib").fails().says("leads into cudapin's cache");
    with_rpath(&sandbox.path("cache/other").display().to_string()).fails().says("leads into cudapin's cache");
    with_rpath("$ORIGIN/../nvidia/cu13/$LIB").succeeds().says("cannot tell where it leads");
    with_rpath("$ORIGIN/${PLATFORM}").succeeds().says("cannot tell where it leads");
}

#[test]
fn the_selection_is_that_of_run_or_of_the_active_environment() {
    let sandbox = Sandbox::new();
    let older = sandbox.compile_library("libcudart.so.13", "int cudaOld() {}", "");
    sandbox.compile_library("libcudart.so.13", "int cudaNew() {}", "");
    sandbox
        .write("a.whl", wheel("a-1", &calling(&sandbox, "cudaNew", &format!("libcudart.so.13 {TO_CU13}")), &[RUNTIME]));
    sandbox.run("audit a.whl").succeeds().says("not checked: the symbols of libcudart.so.13");

    sandbox.new_environment();
    sandbox.install_wheel(
        "nvidia_cuda_runtime-13.0.96",
        "cu13",
        &[file("lib/libcudart.so.13", &older), file("include/cuda_runtime.h", "")],
    );
    let in_environment = sandbox.command("audit a.whl").env("VIRTUAL_ENV", sandbox.path("env")).outcome().fails();
    in_environment
        .says("as built with CUDA 13.0")
        .says("cudaNew, which libcudart.so.13 of nvidia-cuda-runtime 13.0.96 lacks");

    // The project file is what `run` has already overruled.
    sandbox
        .write("tree/manifest.json", sandbox.run("resolve --json --cuda 13.0.2 --component cudart").succeeds().stdout);
    sandbox.write("tree/lib/stubs/libcudart.so", older);
    sandbox.write("cudapin.toml", "cuda = '13.1.0'");
    let under_run =
        |flags: &str| sandbox.command(&format!("audit a.whl {flags}")).env("CUDAPIN_TREE", "tree").outcome();
    under_run("").fails().says("as built with CUDA 13.0.2").says("cudaNew, which the tree's libcudart.so.13 lacks");
    under_run("--cuda 13.0.1").says("as built with CUDA 13.0.1");
}
