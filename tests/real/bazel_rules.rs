//! The CUDA rules in the builds that wheels ship from, in the workspace tests/e2e/rules.

use std::collections::BTreeSet;

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;
use crate::support::toolkit::real_sources;

const KINDS: [&str; 3] = ["plain", "rdc", "alwayslink"];

fn workspace() -> Workspace {
    Workspace::case("rules", Flavor::Bzlmod7, kit("wheels").to_str().unwrap())
}

fn programs() -> Vec<String> {
    KINDS.iter().flat_map(|kind| [format!("matrix/{kind}_binary"), format!("matrix/{kind}_test")]).collect()
}

fn shared_libraries() -> Vec<String> {
    let names = KINDS.iter().flat_map(|kind| [format!("{kind}_linkshared"), format!("{kind}_shared")]);
    names.chain(["direct_shared".into(), "host_shared".into()]).map(|name| format!("matrix/lib{name}.so")).collect()
}

fn needed(workspace: &Workspace, path: &str) -> BTreeSet<String> {
    let section = workspace.dynamic_section(path).stdout;
    section.lines().filter_map(|line| Some(line.split_once("Shared library: ")?.1.to_owned())).collect()
}

/// Puts the library where a wheel would, beside NVIDIA's wheels and away from Bazel's own rpaths, and loads it.
fn load_as_installed(workspace: &Workspace, path: &str) {
    let [cudart, nccl] = ["cudart", "nccl"].map(|name| workspace.repository(&format!("cudapin_{name}_libs")));
    let script = format!(
        "mkdir -p site/package site/nvidia/{{cu13,nccl}}
         ln -sfn $PWD/{cudart}/lib site/nvidia/cu13/lib; ln -sfn $PWD/{nccl}/lib site/nvidia/nccl/lib
         install ws/bazel-bin/{path} site/package/native.so
         python3 -c 'import ctypes, os; ctypes.CDLL(\"site/package/native.so\", os.RTLD_NOW)'"
    );
    workspace.sandbox.shell(&script).succeeds();
}

#[test]
fn every_kind_of_library_works_under_every_kind_of_link_in_every_mode() {
    // Each linker has its own rules for searching archives.
    let bfd = "-c opt --linkopt=-fuse-ld=bfd --features=-supports_start_end_lib";
    check_matrix(&workspace(), &["--linkopt=-fuse-ld=gold", bfd, "-c dbg --linkopt=-fuse-ld=lld"]);
}

#[test]
#[ignore = "takes minutes, so CI runs only the part in bazel_kernels/clang.rs"]
fn the_same_holds_with_clang_as_the_host_and_as_the_cuda_compiler() {
    let workspace = Workspace::case("rules", Flavor::Bzlmod7, &real_sources());
    workspace.fill_in(&[("configure(", "configure(clang = 'auto',")]);
    for compiler in ["nvcc", "clang"] {
        workspace.add_to_bazelrc(&format!("build --@cudapin//bazel:compiler={compiler}"));
        check_matrix(&workspace, &["-c fastbuild", "-c opt", "-c dbg"]);
    }
}

fn check_matrix(workspace: &Workspace, builds: &[&str]) {
    for options in builds {
        workspace.run(&format!("test //matrix:all {options}")).succeeds().says("4 tests pass");
        let files = [programs(), shared_libraries()].concat();
        for path in files.iter().filter(|path| !path.contains("host")) {
            workspace.cuobjdump("-symbols", path).says("TheKernel");
        }
        for path in programs() {
            workspace.sandbox.shell(&format!("ws/bazel-bin/{path}")).succeeds();
        }
        let check_libraries = || {
            for path in shared_libraries() {
                let section = workspace.dynamic_section(&path).says("$ORIGIN/../nvidia/nccl/lib");
                assert_eq!(section.stdout.contains("$ORIGIN/from_linkopts"), !path.contains("host"), "{path}");
                load_as_installed(workspace, &path);
            }
            Vec::from_iter(files.iter().map(|path| needed(workspace, path)))
        };
        let with_libraries = check_libraries();
        let targets = "//matrix:all -//matrix:dynamic_test";
        workspace.run(&format!("build {options} --@cudapin//bazel:link=stubs -- {targets}")).succeeds();
        assert_eq!(check_libraries(), with_libraries, "{options}");
    }
}

#[test]
fn attributes_and_flags_mean_what_they_mean_to_cc_library() {
    let workspace = workspace();
    let flags = "--per_file_copt=//oracle:report.cc@-DBY_LABEL=1 --per_file_copt=oracle/r.*@-DBY_PATH=2 \
                 --per_file_copt=.*,-report@-DEXCLUDED=3";
    let [oracle, ours] =
        ["cc", "cuda"].map(|name| workspace.run(&format!("run //oracle:{name}_program {flags}")).succeeds());
    assert_eq!(ours.stdout, oracle.stdout);
    ours.says("mode fastbuild, data 1").says("by label 1, by path 2, excluded EXCLUDED");
    let flags = "--@cudapin//bazel:copts=-DBY_LABEL=4 --@cudapin//bazel:copts=-DBY_PATH=5 --@cudapin//bazel:host_copts=-DEXCLUDED=6";
    workspace.run(&format!("run //oracle:cuda_program {flags}")).succeeds().says("by label 4, by path 5, excluded 6");

    workspace.run("test //oracle:on_a_worker").succeeds();
    workspace
        .run("build //oracle:parses_headers --features=parse_headers --process_headers_in_dependencies")
        .succeeds();

    let strict = "--cxxopt=-std=c++23 --copt=-Wpedantic --copt=-Werror";
    workspace.run(&format!("build //oracle:strict //oracle:many_folders {strict}")).succeeds();
    let headers = workspace.sandbox.read(&format!("{}/BUILD.bazel", workspace.repository("cudapin_cudart_headers")));
    assert!(headers.contains("\"system_include_paths\""), "{headers}");

    let names = ["dlto", "folder", "no_version", "nvlink_option", "ptx", "rdc_option", "undeclared"];
    workspace
        .run(&format!("build -k --spawn_strategy=local //refused:{}", names.join(" //refused:")))
        .fails()
        .says("set archs = [\"lto_80\"]")
        .says("refused/generated is a folder")
        .says("no wheel has shared libraries of cudnn")
        .says("move it to device_linkopts")
        .says("with -ptx, nvcc writes no object file")
        .says("set rdc = True")
        .says("undeclared inclusion(s) in rule '@@//refused:undeclared':\n  'refused/for_host.h'\n  'refused/for_device.h'\nhint");
}

#[test]
fn the_rules_and_labels_of_rules_cuda_work_and_device_code_is_linked_once() {
    let workspace = workspace();
    workspace.run("test //device:all -c opt").succeeds().says("3 tests pass").says("ptxas info").says("nvlink info");
    workspace.cuobjdump("-symbols", "device/libjoined_shared.so").says("left6Kernel").says("right6Kernel");
    workspace.sandbox.shell("ldd -r ws/bazel-bin/device/libjoined_shared.so").succeeds().never_says("undefined");
    workspace
        .run("build //device:not_joined -c opt")
        .fails()
        .says("depend_on_one_rdc_cuda_library_that_has_all_its_users");

    let fetched = workspace.sandbox.names_in("base/external");
    assert!(!fetched.iter().any(|name| name.contains("nvvm_libs")), "{fetched:?}");
    workspace.run("run //device:lto -c opt").succeeds();
    assert_eq!(workspace.architectures("device/lto"), "sm_80.cubin");
    // Only link-time optimisation can inline a function of another file.
    workspace.cuobjdump("-symbols", "device/lto").says("TheKernel").never_says("_Z5twicei");
    workspace.run("test //device:attributes --@cudapin//bazel:archs=lto_90 -c dbg").succeeds();
    assert_eq!(workspace.architectures("device/attributes"), "sm_90.cubin");

    // Only NVIDIA's archives hold these, so it is enough that the labels exist.
    workspace
        .run("query @cuda//:all")
        .succeeds()
        .says(":nvJitLink_static")
        .says(":cufftw_static")
        .says(":cufft_static_nocallback");
}

#[test]
fn wheels_with_our_rpaths_and_requirements_pass_their_audits_and_work_once_installed() {
    let workspace = workspace();
    workspace.run("test //wheels:all -c opt --@cudapin//bazel:link=stubs").succeeds().says("4 tests pass");
    let requirements = workspace.sandbox.read("ws/bazel-bin/wheels/cutensor_requirements.txt");
    assert!(requirements.contains("nvidia-cublas>=13.1.0.3"), "{requirements}");
    let careless = workspace.run("test //wheels:careless_audit -c opt --@cudapin//bazel:link=stubs");
    assert_eq!(careless.says("nvidia-cuda-nvrtc>=13.0.88").status, Some(3));

    // Each library is loaded in a process of its own, so that none finds what another has loaded.
    let script = format!(
        "{:?} install --quiet --no-index --find-links {:?} --target site ws/bazel-bin/wheels/uses_*.whl
         for library in site/uses_*/*.so; do python3 -c \"import ctypes; print(ctypes.CDLL('$library').works())\"; done",
        kit("python/bin/pip"),
        kit("wheels")
    );
    assert_eq!(workspace.sandbox.shell(&script).succeeds().stdout, "1\n1\n1\n1\n");
}
