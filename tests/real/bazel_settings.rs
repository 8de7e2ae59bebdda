//! The module's tags and arguments.

use crate::support::archives::{below, file, gzip, tar};
use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;
use crate::support::nginx::Nginx;
use crate::support::sandbox::{Run, sha256};

fn real(case: &str, flavor: Flavor) -> Workspace {
    Workspace::case(case, flavor, kit("wheels").to_str().unwrap())
}

#[test]
fn a_source_release_replaces_cccl_and_a_patch_changes_only_this_workspace() {
    for flavor in [Flavor::Bzlmod7, Flavor::Workspace7] {
        let workspace = real("override", flavor).with_own_caches();
        let members = [
            file("thrust/thrust/version.h", "#define MINE 1\n"),
            file("libcudacxx/include/nv/target", "#define TARGET 2\n"),
        ];
        let archive = gzip(&tar(&below("cccl-3.2.0", &members)));
        workspace.sandbox.write("files/v3.2.0.tar.gz", &archive);
        let nginx = Nginx::serve(&workspace.sandbox.path("files"));
        workspace.fill_in(&[("<server>", &nginx.url), ("<sha256>", &sha256(&archive))]);
        let patch = workspace.sandbox.read("ws/mine.patch");
        for mine in [3, 4] {
            workspace.write("mine.patch", &patch.replace("MINE 3", &format!("MINE {mine}")));
            let test = format!("test //cccl @cuda_nvcc//:toolkit --test_arg={}", mine + 2);
            workspace.run(&test).succeeds().never_says("headers of cccl");
            assert_eq!(
                workspace
                    .sandbox
                    .read(&format!("{}/include/thrust/version.h", workspace.repository("cudapin_nvcc_root"))),
                format!("#define MINE {mine}\n")
            );
        }
        workspace.sandbox.run("cache verify").succeeds();
    }
}

#[test]
fn a_new_release_works_once_the_lock_pins_it() {
    let workspace = Workspace::case("nccl", Flavor::Bzlmod7, "../files");
    workspace.sandbox.publish(b"library");
    let build = "build @cuda_nccl//:header_list --repo_env=HERMETIC_CUDA_VERSION=13.99.0 --repo_env=HERMETIC_NCCL_VERSION=2.99.0";
    let refusal = workspace.run(build).fails().says("cudapin lock --cuda 13.99.0 --nccl 2.99.0").stderr;
    assert_eq!(refusal.matches("is not known").count(), 1, "{refusal}");
    let command = refusal.split('`').find(|span| span.starts_with("bazel run @cudapin//bazel:lock")).unwrap();
    workspace.run(command.trim_start_matches("bazel ")).succeeds();
    workspace.run(build).succeeds();

    workspace.sandbox.shell("mv ws/cudapin.lock ws/pins.lock").succeeds();
    workspace.configure("cudapin.configure(lock = '//:pins.lock', locked = True)");
    workspace.run(build).succeeds();
    workspace
        .run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_VERSION=13.0.2")
        .fails()
        .says("the lock is out of date");

    // Prewarming sees the tags too: the second toolkit, the override and the lock's name.
    let archive = gzip(&tar(&[file("include/nccl.h", "my own header")]));
    let url = format!("file://{}", workspace.sandbox.write("own/nccl.tar.gz", &archive).display());
    workspace.configure(&format!(
        "cudapin.configure(lock = '//:pins.lock', locked = True)\n\
         cudapin.toolkit(name = 'next', cuda = '13.99.0', nccl = '2.99.0')\n\
         cudapin.override(component = 'nccl', url = '{url}', sha256 = '{}')",
        sha256(&archive)
    ));
    workspace.run("run @cudapin//bazel:lock").succeeds();
    workspace.sandbox.empty_cache();
    workspace.run("run @cudapin//bazel:prewarm -- --parts headers").succeeds();
    workspace.sandbox.shell("rm -r files own").succeeds();
    workspace.run("build @cuda_nccl//:headers --@cudapin//bazel:toolkit=next --repo_env=CUDAPIN_OFFLINE=1").succeeds();
    assert_eq!(
        workspace.sandbox.read(&format!("{}/include/nccl.h", workspace.repository("cudapin_nccl_headers.next"))),
        "my own header"
    );
    workspace
        .run("build @cuda_nccl//:nccl --@cudapin//bazel:toolkit=next --repo_env=CUDAPIN_OFFLINE=1")
        .fails()
        .says("the libs of nccl from nccl.tar.gz lack lib/libnccl.so");
    workspace
        .run("build @cuda_cudnn//:headers --@cudapin//bazel:toolkit=next")
        .fails()
        .says("add `cudnn = \"VERSION\"` to the toolkit next");
}

#[test]
fn a_product_with_no_version_fails_only_when_used() {
    let workspace = real("nccl", Flavor::Bzlmod7);
    workspace.configure("cudapin.configure(cuda = '13.0.2')");
    workspace
        .run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_101")
        .succeeds()
        .says("sm_110");
    let refusal =
        workspace.run("build @cuda_cudnn//:cudnn").fails().says("HERMETIC_CUDNN_VERSION").never_says("--cudnn");
    assert_eq!(refusal.stderr.matches("no cuDNN version is set").count(), 1, "{}", refusal.stderr);
    let hinted = |start: &str| refusal.stderr.split('`').find_map(|span| span.strip_prefix(start)).unwrap();
    workspace.run(hinted("bazel ")).succeeds().says("9.13.0");
    let option = hinted("--repo_env=").replace("=VERSION", "=9.13.0");
    workspace.run(&format!("build @cuda_cudnn//:headers --repo_env={option}")).succeeds();

    let refusal = workspace.run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_VERSION=12.5").fails().stderr;
    let option = refusal.split('`').find(|span| span.starts_with("--repo_env=")).unwrap_or_else(|| panic!("{refusal}"));
    workspace.run(&format!("build @cuda_manifest//:manifest.json {option}")).succeeds();
    workspace.sandbox.shell("cat ws/bazel-bin/external/*cuda_manifest/manifest.json").says("\"cuda\": \"12.5.1\"");

    let compiler = "build @cuda_nvcc//:bin/nvcc --repo_env=HERMETIC_CUDA_VERSION=12.9.1 --repo_env=CUDAPIN_FROM=wheels";
    workspace.run(compiler).fails().says("`--repo_env=CUDAPIN_FROM=auto`");
    let mut hostile = workspace.command();
    hostile
        .args(["build", "@cuda_crt//:headers", "--repo_env=HERMETIC_CUDA_VERSION=13\"); fail(\"x"])
        .outcome()
        .fails()
        .says("is not a version");
}

#[test]
fn it_can_select_on_the_flags_of_rules_ml_toolchain() {
    let workspace = real("rules_ml_toolchain", Flavor::Workspace7);
    let dynamic_section = |options: &str| {
        workspace.run(&format!("build //both @cuda_nvcc//:feature {options}")).succeeds();
        workspace.dynamic_section("both/both")
    };
    dynamic_section("").never_says("nvidia/nccl/lib");
    dynamic_section("--define=enable_cuda_rpath=1").says("$ORIGIN/../../nvidia/nccl/lib:$ORIGIN/../nvidia/nccl/lib");
    let root = workspace.repository("cudapin_nvcc_root");
    assert_eq!(workspace.sandbox.names_in(&format!("{root}/include")), ["cuda.h"]);
    let feature = workspace.sandbox.read("ws/bazel-bin/external/cudapin_plan/rules_ml_toolchain/feature");
    assert_eq!(feature, "13.0.2 external/cudapin_nvcc_root/bin/nvcc");

    // Its older toolchain runs the compiler by this path.
    workspace.run("build @cuda_nvcc//:bin --repo_env=USE_HERMETIC_CC_TOOLCHAIN=0").succeeds();
    workspace.sandbox.shell("base/external/cuda_nvcc/bin/nvcc --version").succeeds().says("release 13.0");
}

#[test]
fn local_installations_link_and_changes_to_them_are_seen() {
    let workspace = real("nccl", Flavor::Bzlmod7);
    let options = |variable: &str, path: &str| {
        format!(
            "--repo_env=HERMETIC_CUDA_VERSION=13.0.2 --repo_env={variable}={}",
            workspace.sandbox.path(path).display()
        )
    };
    for (version, code) in [("2.28.9", 22809), ("2.27.7", 22707)] {
        crate::tree::fetch_real(
            &workspace.sandbox,
            &format!("--cuda 13.0.2 --nccl {version} --component nccl --out local"),
        );
        workspace.run(&format!("test //nccl --test_arg={code} {}", options("LOCAL_NCCL_PATH", "local"))).succeeds();
    }
    workspace
        .run(&format!("build @cuda_cudnn//:cudnn {}", options("LOCAL_CUDNN_PATH", "local")))
        .fails()
        .says("has no cudnn.h")
        .says("local/include");

    crate::tree::fetch_real(&workspace.sandbox, "--cuda 13.0.2 --component cudart,cupti --out toolkit");
    workspace.sandbox.shell("cd toolkit; mkdir -p extras/CUPTI/{include,lib64}; mv include/{cupti*,nvperf*,generated*,cuda_stdint.h,Open*} extras/CUPTI/include; mv lib/lib{cupti,nvperf,pcs,check}* extras/CUPTI/lib64").succeeds();
    workspace.run(&format!("test //cupti {}", options("LOCAL_CUDA_PATH", "toolkit"))).succeeds();
    workspace.configure("");
    workspace
        .run(&format!("build @cuda_cublas//:headers {}", options("LOCAL_CUDA_PATH", "toolkit")))
        .fails()
        .says("LOCAL_CUDA_PATH has no cublas_v2.h");
}

#[test]
fn the_versions_of_a_dependency_are_the_default_and_those_of_the_root_win() {
    let workspace = real("nccl", Flavor::Bzlmod7);
    let dependency = |name: &str, versions: &str| {
        let extension = "cudapin = use_extension('@cudapin//bazel:extensions.bzl', 'cudapin')";
        let tags =
            format!("cudapin.configure({versions})\ncudapin.toolkit(name = 'old', cuda = '12.9.1', nccl = '2.26.2')");
        workspace.sandbox.write(
            &format!("{name}/MODULE.bazel"),
            format!("module(name = '{name}')\nbazel_dep(name = 'cudapin')\n{extension}\n{tags}\n"),
        );
        format!("bazel_dep(name = '{name}')\nlocal_path_override(module_name = '{name}', path = '../{name}')\n")
    };
    let first = dependency("first", "cuda = '13.0.2', nccl = '2.28.9'");
    workspace.configure(&first);
    workspace.run("test //nccl --test_arg=22809").succeeds();
    workspace.run("test //nccl --test_arg=22602 --@cudapin//bazel:toolkit=old").succeeds();

    let both = first + &dependency("second", "nccl = '2.27.7'");
    workspace.configure(&both);
    workspace.run("build //nccl").fails().says("first configures nccl 2.28.9, and second configures nccl 2.27.7");
    workspace.run("test //nccl --test_arg=22707 --repo_env=HERMETIC_NCCL_VERSION=2.27.7").succeeds();
    workspace.configure(&format!("{both}cudapin.configure(nccl = '2.27.7')"));
    workspace.run("test //nccl --test_arg=22707").succeeds();
}
