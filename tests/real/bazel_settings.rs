//! The module's tags and arguments.

use crate::support::archives::{below, file, gzip, tar};
use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;
use crate::support::nginx::Nginx;
use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, sha256};

fn real(flavor: Flavor) -> Workspace {
    Workspace::with_cudapin(flavor, kit("wheels").to_str().unwrap())
}

#[test]
fn a_source_release_replaces_cccl_and_a_patch_changes_only_this_workspace() {
    for flavor in [Flavor::Bzlmod7, Flavor::Workspace7] {
        let workspace = real(flavor);
        let members = [
            file("thrust/thrust/version.h", "#define MINE 1\n"),
            file("libcudacxx/include/nv/target", "#define TARGET 2\n"),
        ];
        let archive = gzip(&tar(&below("cccl-3.2.0", &members)));
        workspace.sandbox.write("files/v3.2.0.tar.gz", &archive);
        let nginx = Nginx::serve(&workspace.sandbox.path("files"));
        let replacement = format!(
            "component = 'cccl', url = '{}/v3.2.0.tar.gz', sha256 = '{}', strip_prefix = 'cccl-3.2.0', include_roots = ['thrust', 'libcudacxx/include']",
            nginx.url,
            sha256(&archive)
        );
        workspace.configure(&match flavor {
            Flavor::Workspace7 => format!("cuda = '13.0.2', overrides = [cudapin_override({replacement})], patches = {{'cccl': ['//:mine.patch']}}"),
            _ => format!("cudapin.configure(cuda = '13.0.2')\ncudapin.override({replacement})\ncudapin.patch(component = 'cccl', patches = ['//:mine.patch'])"),
        });
        let source = "#include <thrust/version.h>\n#include \"third_party/gpus/cuda/include/nv/target\"\nint main(int, char** argv) { return MINE + TARGET != argv[1][0] - '0'; }";
        workspace.add_test("cccl", source, "deps = ['@cuda_cccl//:headers']");
        for mine in [3, 4] {
            workspace.write("mine.patch", &format!("--- a/include/thrust/version.h\n+++ b/include/thrust/version.h\n@@ -1 +1 @@\n-#define MINE 1\n+#define MINE {mine}\n"));
            workspace.run(&format!("test //cccl @cuda_nvcc//:toolkit --test_arg={}", mine + 2)).succeeds();
            assert_eq!(
                workspace.sandbox.read(&format!("{}/include/thrust/version.h", workspace.repository("cuda_nvcc"))),
                format!("#define MINE {mine}\n")
            );
        }
        workspace.sandbox.run("cache verify").succeeds();
    }
}

#[test]
fn a_new_release_works_once_the_lock_pins_it() {
    let workspace = Workspace::with_cudapin(Flavor::Bzlmod7, "../files");
    workspace.sandbox.publish(b"library");
    let build = "build @cuda_nccl//:header_list --repo_env=HERMETIC_CUDA_VERSION=13.99.0 --repo_env=HERMETIC_NCCL_VERSION=2.99.0";
    workspace.run(build).fails().says("cudapin lock --cuda 13.99.0 --nccl 2.99.0");
    workspace.sandbox.run(&format!("lock {SELECTION} --lock ws/cudapin.lock")).succeeds();
    workspace.run(build).succeeds();

    workspace.sandbox.shell("mv ws/cudapin.lock ws/pins.lock").succeeds();
    workspace.configure("cudapin.configure(lock = '//:pins.lock', locked = True)");
    workspace.run(build).succeeds();
    workspace
        .run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_VERSION=13.0.2")
        .fails()
        .says("the lock is out of date");
}

#[test]
fn a_product_with_no_version_fails_only_when_used() {
    let workspace = real(Flavor::Bzlmod7);
    workspace.configure("cudapin.configure(cuda = '13.0.2')");
    workspace
        .run("build @cuda_crt//:headers --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_101")
        .succeeds()
        .says("sm_110");
    workspace.run("build @cuda_cudnn//:cudnn").fails().says("HERMETIC_CUDNN_VERSION");
    let mut hostile = workspace.command();
    hostile
        .args(["build", "@cuda_crt//:headers", "--repo_env=HERMETIC_CUDA_VERSION=13\"); fail(\"x"])
        .outcome()
        .fails()
        .says("is not a version");
}

/// What cudapin takes from rules_ml_toolchain: four settings and one rule.
#[test]
fn it_can_select_on_the_flags_of_rules_ml_toolchain() {
    let workspace = real(Flavor::Workspace7);
    workspace.configure("cuda = '13.0.2', nccl = '2.28.9', rules_ml_toolchain = True");
    let settings = [
        "enable_cuda_rpath",
        "is_cuda_static_linking_enabled",
        "is_cudnn_static_linking_enabled",
        "is_nvrtc_static_linking_enabled",
    ];
    workspace.sandbox.write("other/common/BUILD", format!("[config_setting(name = name, define_values = {{name: '1'}}, visibility = ['//visibility:public']) for name in {settings:?}]"));
    workspace.sandbox.write("other/cc/cuda/features/cuda_nvcc_feature.bzl", "def cuda_nvcc_feature(name, enabled, bin, version):\n    native.filegroup(name = name, srcs = [bin], tags = [version])\n");
    workspace.sandbox.shell("touch other/WORKSPACE other/cc/cuda/features/BUILD; echo 'local_repository(name = \"rules_ml_toolchain\", path = \"../other\")' >>ws/WORKSPACE").succeeds();
    workspace.add_test("both", "int main() {}", "deps = ['@cuda_nccl//:nccl', '@cuda_cudnn//:cudnn']");
    let dynamic_section = |options: &str| {
        workspace.run(&format!("build //both @cuda_nvcc//:feature {options}")).succeeds();
        workspace.sandbox.shell("readelf -d ws/bazel-bin/both/both").succeeds()
    };
    dynamic_section("").never_says("nvidia/nccl/lib");
    dynamic_section("--define=enable_cuda_rpath=1").says("$ORIGIN/../../nvidia/nccl/lib:$ORIGIN/../nvidia/nccl/lib");
    assert_eq!(workspace.sandbox.names_in(&format!("{}/include", workspace.repository("cuda_nvcc"))), ["cuda.h"]);
}

#[test]
fn local_installations_link_and_changes_to_them_are_seen() {
    let workspace = real(Flavor::Bzlmod7);
    workspace.add_nccl_test("@cuda_nccl//:nccl");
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
    workspace.add_test(
        "cupti",
        "#include <cupti.h>\nint main() { uint32_t version; return cuptiGetVersion(&version); }",
        "deps = ['@cuda_cupti//:cupti']",
    );
    workspace.run(&format!("test //cupti {}", options("LOCAL_CUDA_PATH", "toolkit"))).succeeds();
}
