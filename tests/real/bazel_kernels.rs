//! `cuda_library`, several toolkits, cross builds and laziness, in the workspace tests/e2e/kernels.

pub mod actions;
mod clang;

use crate::support::bazel::{Flavor, MODULE, Workspace};
use crate::support::kit::kit;
use crate::support::nginx::Nginx;
use crate::support::sandbox::Run;

fn kernels(flavor: Flavor, sources: &str) -> Workspace {
    let mut workspace = Workspace::case("kernels", flavor, sources);
    workspace.environment.insert("HERMETIC_CUDA_VERSION", "13.0.2".into());
    workspace
}

#[test]
fn kernels_build_for_the_asked_gpus_and_cpus_and_come_from_the_disk_cache() {
    let sources = kit("wheels").display().to_string();
    let workspace = kernels(Flavor::Bzlmod7, &sources);
    let disk_cache = format!("--disk_cache={}", workspace.sandbox.path("disk-cache").display());
    let build =
        format!("test //:all //:static_runtime //toolkits:scale_same --@cudapin//bazel:archs=sm_80 {disk_cache}");
    workspace.run(&build).succeeds().says("4 tests pass");
    assert_eq!(workspace.architectures("thrust"), "sm_80.cubin");
    assert_eq!(workspace.architectures("device_link"), "sm_75.cubin");
    workspace.dynamic_section("static_runtime").never_says("libcudart");

    // This one has another output base and another cache folder.
    let summary = kernels(Flavor::Bzlmod7, &sources).with_own_caches().run(&build).succeeds().stderr;
    let processes = summary.lines().find(|line| line.contains(" processes: ")).unwrap();
    assert!(
        processes.contains("disk cache hit") && !processes.contains("sandbox") && !processes.contains("local"),
        "{processes}"
    );

    workspace.run("build //:scale --@cudapin//bazel:archs=sm_80,compute_90 -c opt").succeeds();
    assert_eq!(workspace.architectures("libscale.pic.a"), "sm_80.cubin sm_90.cubin sm_90.ptx");
    workspace.sandbox.shell("nm ws/bazel-bin/libscale.pic.a").says("built_without_assertions");
    workspace
        .run("build //:scale //toolkits:scale_same --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_89 -c dbg")
        .succeeds();
    assert_eq!(workspace.architectures("libscale.a"), "sm_89.cubin");
    assert_eq!(workspace.architectures("toolkits/scale_same/libscale.a"), "sm_86.cubin");
    workspace.sandbox.shell("nm ws/bazel-bin/libscale.a").succeeds().never_says("built_without_assertions");
    workspace.run("build //:scale --@cudapin//bazel:archs=80").fails().says("is not an architecture");
    workspace.run("build //:scale --@cudapin//bazel:toolkit=other").fails().says("use one of default, cuda12, same");

    workspace
        .run("build //:libscale.so //:device_link --platforms=//arm --extra_toolchains=//arm:toolchain")
        .succeeds();
    workspace.dynamic_section("libscale.so").says("[libcudart.so.13]");
    workspace.sandbox.shell("readelf -h ws/bazel-bin/{libscale.so,device_link}").says("AArch64").never_says("X86-64");
}

#[test]
fn kernels_build_with_workspace_too_and_are_skipped_with_no_cuda_version() {
    let workspace = kernels(Flavor::Workspace7, kit("wheels").to_str().unwrap()).with_own_caches();
    // The module lies in the temporary folder, which Bazel's sandbox hides.
    let copy = format!("mkdir module; cp -R {MODULE:?}/{{bazel,*.bazel,Cargo.*}} module");
    workspace
        .sandbox
        .shell(&format!("{copy}; sed -i 's|{MODULE:?}|\"../module\"|' ws/WORKSPACE; grep ../module ws/WORKSPACE"))
        .succeeds();
    workspace.run("build //... --repo_env=HERMETIC_CUDA_VERSION=").succeeds();
    assert!(!workspace.sandbox.path("cache").exists());
    workspace.run("test //:all").succeeds().says("3 tests pass");
}

#[test]
fn only_what_is_built_is_fetched_and_each_toolkit_has_its_own_libraries() {
    let nginx = Nginx::serve(&kit("wheels"));
    for flavor in [Flavor::Bzlmod7, Flavor::Bzlmod9] {
        let workspace = kernels(flavor, &nginx.url);
        // The placeholders lack some of what the C++ rules refer to, so the query ends with errors of its own.
        if flavor == Flavor::Bzlmod7 {
            let query = workspace
                .command()
                .args(["query", "--keep_going", "deps(//cpu:gpu + //:all + //toolkits:all)"])
                .outcome();
            query.says("@cuda_nccl//:nccl").says("@cuda_nvcc//:toolkit").never_says("cudapin: ");
        }
        workspace.run("cquery //cpu --repo_env=HERMETIC_CUDA_VERSION=12.9.1").succeeds();
        workspace.run("test //cpu --repo_env=HERMETIC_CUDA_VERSION=12.9.1").succeeds();
        assert_eq!(nginx.take_projects(), [""; 0]);

        workspace.run("build //toolkits:nccl //toolkits:requirements_cuda12").succeeds();
        workspace.sandbox.shell("ws/bazel-bin/toolkits/nccl").says("CUDA 13000, NCCL 22809");
        workspace.run("run //toolkits:nccl_cuda12").succeeds().says("CUDA 12090, NCCL 22707");
        let requirements = workspace.sandbox.read("ws/bazel-bin/toolkits/requirements_cuda12/requirements.txt");
        assert!(requirements.contains("nvidia-nccl-cu12>=2.27.7,<3\n"), "{requirements}");

        nginx.take_log();
        workspace.run("build @cuda_cudart//:headers --@cudapin//bazel:toolkit=same").succeeds();
        assert_eq!(nginx.take_projects(), [""; 0]);
    }
}
