//! Programs that use each library, and the compiler, in Bazel's sandbox.

use crate::support::archives::file;
use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;

fn workspace() -> Workspace {
    Workspace::case("libraries", Flavor::Bzlmod7, kit("wheels").to_str().unwrap())
}

#[test]
fn a_program_for_each_library_runs_with_both_include_spellings() {
    let workspace = workspace();
    workspace.run("test //... --spawn_strategy=sandboxed").succeeds().says("24 tests pass");

    workspace.dynamic_section("cublas").says("$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../nvidia/cu13/lib");
    workspace
        .dynamic_section("cudnn")
        .says("$ORIGIN/../nvidia/cudnn/lib")
        .never_says("[libcudnn_")
        .never_says("[libcublas");
    workspace.dynamic_section("nvshmem").says("[libnvshmem_host.so.3]").never_says("[nvshmem_");
    workspace.dynamic_section("nvrtc").says("[libnvrtc.so.13]").never_says("[libnvrtc-builtins");
    workspace.dynamic_section("nvcomp").says("[libnvcomp.so.6]").says("$ORIGIN/../nvidia/libnvcomp/lib64");
    workspace.dynamic_section("nvjpeg").says("[libnvjpeg.so.13]");
    workspace.dynamic_section("shared/libshared.so").says("[libnccl.so.2]");
    workspace
        .sandbox
        .shell("find ws/bazel-bin/{nvrtc,cudnn,nvshmem}.runfiles/")
        .says("libnvrtc-builtins.so.13.0")
        .says("libcudnn_engines_precompiled.so.9")
        .says("nvshmem_transport_ibrc.so");

    let compiler = workspace.repository("cudapin_nvcc_root");
    assert!(workspace.sandbox.read(&format!("{compiler}/include/cuda.h")).contains("#define CUDA_VERSION 13000"));
    workspace.sandbox.shell(&format!("clang++ -v --cuda-path={compiler}")).says("Found CUDA installation");
    workspace.run("cquery --output=files @cuda_nvcc//:bin").succeeds().says("cudapin_nvcc_root/nvvm/bin/cicc");
    workspace.run("build @nvidia_nvshmem//:libnvshmem_device @cuda_nvvm//:nvvm @cuda_nvcc//:ptxas").succeeds();
    let in_runfiles_layout =
        "ls -L *nvidia_nvshmem/lib/libnvshmem_device.bc *cuda_nvvm/nvvm/libdevice/libdevice.10.bc *cuda_nvcc/bin/ptxas";
    workspace.sandbox.shell(&format!("cd ws/bazel-bin/external; {in_runfiles_layout}")).succeeds();

    workspace.run("test //:cudart --@cudapin//bazel:link_cuda_static_libs --no@cudapin//bazel:cuda_rpath").succeeds();
    workspace.dynamic_section("cudart").never_says("libcudart").never_says("nvidia/");

    // This wheel has bitcode only for single GPUs.
    workspace.run("build @nvidia_nvshmem//:libnvshmem_device --repo_env=HERMETIC_NVSHMEM_VERSION=3.7.2").succeeds();

    workspace.fill_in(&[("13.0.2", "12.9.1")]);
    workspace.run("test //:nvrtc").succeeds();
    workspace.dynamic_section("nvrtc").says("nvidia/cuda_nvrtc/lib").never_says("[libnvrtc-builtins");
}

/// No wheel holds these, so the archives are made up, with small real libraries in them.
#[test]
fn the_user_mode_driver_and_static_libraries_link_when_their_flags_are_set() {
    let workspace = Workspace::case("archives", Flavor::Bzlmod7, "../files");
    let built = |function: &str, command: &str| {
        workspace
            .sandbox
            .shell(&format!(
                "echo 'int {function}(void) {{ return 7; }}' >f.c; rm -f f.out; gcc -fPIC -c f.c; {command}"
            ))
            .succeeds();
        std::fs::read(workspace.sandbox.path("f.out")).unwrap()
    };
    let shared = |path: &str, soname: &str, function: &str| {
        file(path, built(function, &format!("gcc -shared f.o -Wl,-soname,{soname} -o f.out")))
    };
    let archive = |path: &str, function: &str| file(path, built(function, "ar rc f.out f.o"));
    let archives = [
        (
            "cuda_cudart",
            vec![
                file("include/cuda.h", ""),
                shared("lib/libcudart.so.13", "libcudart.so.13", "runtime"),
                archive("lib/libcudart_static.a", "runtime"),
            ],
        ),
        ("cuda_crt", vec![file("include/crt/host_config.h", "")]),
        ("cuda_cccl", vec![file("include/nv/target", "")]),
        ("cuda_culibos", vec![archive("lib/libculibos.a", "os")]),
        (
            "libcublas",
            vec![
                file("include/cublas_v2.h", ""),
                archive("lib/libcublas_static.a", "blas"),
                archive("lib/libcublasLt_static.a", "light"),
            ],
        ),
        (
            "cuda_nvrtc",
            vec![
                file("include/nvrtc.h", ""),
                archive("lib/libnvrtc_static.a", "rtc"),
                archive("lib/libnvrtc-builtins_static.a", "builtins"),
            ],
        ),
        (
            "libnvptxcompiler",
            vec![file("include/nvPTXCompiler.h", ""), archive("lib/libnvptxcompiler_static.a", "ptx")],
        ),
        ("libnvfatbin", vec![file("include/nvFatbin.h", ""), archive("lib/libnvfatbin_static.a", "fatbin")]),
        (
            "nvidia_driver",
            vec![
                shared("lib/libcuda.so.580.65.06", "libcuda.so.1", "driver"),
                shared("lib/libnvidia-ptxjitcompiler.so.580.65.06", "libnvidia-ptxjitcompiler.so.1", "jit"),
            ],
        ),
    ];
    workspace.sandbox.publish_archives("13.99.0", &archives.map(|(key, members)| (key, "linux-x86_64", members)));
    workspace.sandbox.run("lock --cuda 13.99.0 --lock ws/cudapin.lock").succeeds();

    workspace.run("build //umd").fails().says("undefined");
    workspace.run("test //umd --@cuda_driver//:include_cuda_umd_libs").succeeds();
    workspace
        .dynamic_section("umd/umd")
        .says("[libcuda.so.1]")
        .says("[libcuda.so]")
        .says("[libnvidia-ptxjitcompiler.so.1]");

    workspace.run("test //archives --@cudapin//bazel:link_cuda_static_libs").succeeds();
    workspace.run("test //archives:nvrtc --@cudapin//bazel:link_nvrtc_static_libs").succeeds();
}
