//! `doctor` on a machine with no Python environment, and on imitated environments.

use serde_json::json;

use crate::support::sandbox::{Outcome, Run, Sandbox};

/// A CUDA 12.4 whose cuSPARSE needs its nvJitLink, and an older nvJitLink in `old`.
fn toolkit() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("built/versions", "libnvJitLink.so.12 { *; };");
    for (folder, symbol) in [("old", "__nvJitLinkComplete_12_1"), ("cuda/lib", "__nvJitLinkComplete_12_4")] {
        let library = sandbox.compile_library(
            "libnvJitLink.so.12",
            &format!("int {symbol}() {{}}"),
            "-Wl,--version-script=versions",
        );
        sandbox.write(&format!("{folder}/libnvJitLink.so.12"), library);
    }
    let flags = "libnvJitLink.so.12 -Wl,--enable-new-dtags,-rpath,'$ORIGIN'";
    let cusparse =
        sandbox.compile_library("libcusparse.so.12", "int f() { return __nvJitLinkComplete_12_4(); }", flags);
    sandbox.write("cuda/lib/libcusparse.so.12", cusparse);
    sandbox
}

fn on_machine(sandbox: &Sandbox, arguments: &str, library_path: &str) -> Outcome {
    sandbox.command(arguments).env("CUDA_HOME", "cuda").env("LD_LIBRARY_PATH", library_path).outcome()
}

/// Runs `doctor` after a shell's commands, on a stand-in for a Python whose only folder of packages is `site`.
///
/// The commands may set `FLAGS` for `doctor`, and `EXECUTABLE` for the program that the stand-in claims to be.
pub fn doctor_after(sandbox: &Sandbox, commands: &str) -> Outcome {
    let answer = json!({
        "executable": "'${EXECUTABLE:-/bin/sh}'", "version": "3.12", "prefix": sandbox.root(), "is_virtual": true, "search_path": [sandbox.path("site")],
    });
    sandbox.script("python", &format!("echo '{answer}'"));
    sandbox.shell(&format!("{commands}\n$CUDAPIN doctor --python ./python $FLAGS"))
}

fn in_environment(sandbox: &Sandbox) -> Outcome {
    doctor_after(sandbox, "")
}

pub fn install(sandbox: &Sandbox, name: &str, files: &[(&str, &[u8])], requirements: &[&str]) {
    let row = |(path, bytes): &(&str, &[u8])| {
        sandbox.write(&format!("site/{path}"), bytes);
        format!("{path},,{}\n", bytes.len())
    };
    sandbox.write(&format!("site/{name}.dist-info/RECORD"), files.iter().map(row).collect::<String>());
    let lines: String = requirements.iter().map(|line| format!("Requires-Dist: {line}\r\n")).collect();
    sandbox.write(&format!("site/{name}.dist-info/METADATA"), lines);
}

#[test]
fn an_old_library_on_the_search_path_is_named_by_doctor_and_by_locate() {
    let sandbox = toolkit();
    let sound = on_machine(&sandbox, "doctor --json", "cuda/lib").json();
    let cusparse =
        sound["libraries"].as_array().unwrap().iter().find(|library| library["component"] == "cusparse").unwrap();
    assert_eq!((&cusparse["reason"], &sound["findings"]), (&json!("by LD_LIBRARY_PATH"), &json!([])));
    on_machine(&sandbox, "locate cusparse", "").succeeds().never_says("cannot be loaded");

    let diagnosis = on_machine(&sandbox, "doctor", "old:cuda/lib").fails();
    diagnosis.says("needs the symbol __nvJitLinkComplete_12_4").says("cure: export LD_LIBRARY_PATH=cuda/lib\n");
    on_machine(&sandbox, "locate cusparse", "old")
        .succeeds()
        .says("warning: ")
        .says("old/libnvJitLink.so.12 (by LD_LIBRARY_PATH)");

    sandbox.shell("mkdir -p old/libcusparse.so.12 stubs; cp old/libnvJitLink.so.12 stubs/libcuda.so.1").succeeds();
    on_machine(&sandbox, "doctor", "old").fails().says("it is not a regular file").says("cure: unset LD_LIBRARY_PATH");
    on_machine(&sandbox, "doctor", "stubs").fails().says("a link stub that cannot run");
}

#[test]
fn a_failed_compilation_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("cuda/include/cuda.h", "#define CUDA_VERSION 12040\n");
    for (output, meaning, cure) in [
        (
            "#error -- unsupported GNU version! gcc versions later than 13 are not supported!",
            "gcc is too new",
            "--gcc auto",
        ),
        ("nvcc fatal   : Failed to preprocess host compiler properties.", "no working C++ compiler", "--gcc auto"),
        (
            "error: exception specification is incompatible with that of rsqrt",
            "this glibc",
            "--cuda 12.4.1 --component nvcc",
        ),
        ("something new", "kernel: something new", "cudapin fetch --cuda 12.4.1"),
    ] {
        let banner = "[ $1 = --version ] && exec echo 'Cuda compilation tools, release 12.4, V12.4.131'";
        sandbox.script("cuda/bin/nvcc", &format!("{banner}\necho '{output}' >&2; exit 1"));
        on_machine(&sandbox, "doctor", "").fails().says(meaning).says(cure).never_says("does not match");
    }
    sandbox.script("cuda/bin/nvcc", "echo 'Cuda compilation tools, release 12.8, V12.8.93'");
    on_machine(&sandbox, "doctor", "").fails().says("does not match the headers of CUDA 12.4");
}

#[test]
fn what_a_package_loads_itself_or_can_do_without_is_no_fault() {
    let sandbox = Sandbox::new();
    let [runtime, ..] =
        ["libcudart.so.13", "libcudart.so.12", "libnccl.so.2"].map(|name| sandbox.compile_library(name, "", ""));
    let [for_13, for_12] =
        [13, 12].map(|major| sandbox.compile("_a.so", "", &format!("-shared libcudart.so.{major} libnccl.so.2")));
    install(&sandbox, "nvidia_cuda_runtime-13.0.96", &[("nvidia/cu13/lib/libcudart.so.13", &runtime)], &[]);
    let loader = ("a/__init__.py", &b"ctypes.CDLL(path)"[..]);
    install(&sandbox, "a-1", &[("a/_13.so", &for_13), ("a/_12.so", &for_12), loader], &[]);
    in_environment(&sandbox).succeeds().says("cudart 13.0.96");
    install(&sandbox, "a-1", &[("a/_12.so", &for_12), loader], &[]);
    in_environment(&sandbox).fails().says("a 1 needs libcudart.so.12").says("install 'nvidia-cuda-runtime-cu12>=12.9");

    // An extra counts once all that it requires is installed.
    let floor = "nvidia-cuda-runtime>=13.1; extra == 'cuda'";
    install(&sandbox, "a-1", &[], &[floor, "absent; extra == 'cuda'"]);
    in_environment(&sandbox).succeeds();
    install(&sandbox, "a-1", &[], &[floor, "not a requirement"]);
    sandbox.write("site/broken-1.dist-info/RECORD", b"\xff,\"\n");
    in_environment(&sandbox).fails().says("is too old: a 1 requires nvidia-cuda-runtime>=13.1");
    sandbox.run("doctor --python absent").fails().says("cannot ask absent");
}

#[test]
fn an_extension_cannot_count_on_what_its_framework_loads_on_demand() {
    for (torch, is_loaded) in [("torch-2.6.0", false), ("torch-2.11.0", true)] {
        let sandbox = Sandbox::new();
        let library = sandbox.compile_library("libcusolver.so.11", "", "");
        install(&sandbox, "nvidia_cusolver_cu12-11.6.1.9", &[("nvidia/cusolver/lib/libcusolver.so.11", &library)], &[]);
        let linalg =
            sandbox.compile("_l.so", "", "-shared libcusolver.so.11 '-Wl,-rpath,$ORIGIN/../nvidia/cusolver/lib'");
        install(&sandbox, torch, &[("torch/linalg.so", &linalg)], &[]);
        in_environment(&sandbox).succeeds();
        install(
            &sandbox,
            "a-1",
            &[("a/_a.so", &sandbox.compile("_a.so", "", "-shared libcusolver.so.11"))],
            &["torch"],
        );
        match is_loaded {
            true => in_environment(&sandbox).succeeds(),
            false => in_environment(&sandbox).fails().says("a 1 needs libcusolver.so.11"),
        };
    }
}

#[test]
fn another_product_whose_names_start_like_nccls_is_not_held_against_nccl() {
    let sandbox = Sandbox::new();
    let nccl = sandbox.compile_library("libnccl.so.2", "", "");
    install(&sandbox, "nvidia_nccl_cu13-2.32.3", &[("nvidia/nccl/lib/libnccl.so.2", &nccl)], &[]);
    sandbox.compile_library("libnccl_ep.so.0", "void ncclEpCreateHandle(void) {}", "");
    let source = "void ncclEpCreateHandle(void); void call(void) { ncclEpCreateHandle(); }";
    let options = "-shared libnccl.so.2 libnccl_ep.so.0 '-Wl,-rpath,$ORIGIN/../nvidia/nccl/lib'";
    install(
        &sandbox,
        "a-1",
        &[("a/_ep.so", &sandbox.compile("_ep.so", source, options))],
        &["nvidia-nccl-cu13==2.32.3"],
    );
    in_environment(&sandbox).succeeds().says("nccl 2.32.3");
}
