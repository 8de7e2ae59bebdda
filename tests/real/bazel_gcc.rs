//! The pinned gcc as Bazel's C++ toolchain.

use crate::support::bazel::{Flavor, MODULE, Workspace};
use crate::support::kit::kit;
use crate::support::nginx::Nginx;
use crate::support::toolkit::real_sources;

/// Adds tests/e2e/gcc as the package `gcc`.
fn add_package(workspace: &Workspace) {
    workspace.sandbox.shell(&format!("cp -RL {MODULE:?}/tests/e2e/gcc ws")).succeeds();
}

/// Options that give each action copies of its inputs, as on a remote worker, and of the machine only the shell and glibc.
/// The example packs its wheels with the machine's Python, in a genrule.
fn bare_worker() -> String {
    let libraries = ["c.so.6", "dl.so.2", "m.so.6", "pthread.so.0", "rt.so.1", "tinfo.so.6"];
    let libraries = libraries.map(|name| format!("/lib/x86_64-linux-gnu/lib{name}"));
    let paths = ["/bin/bash", "/bin/sh", "/lib64/ld-linux-x86-64.so.2", "/proc"].map(String::from);
    let mounts: String =
        paths.iter().chain(&libraries).map(|path| format!(" --sandbox_add_mount_pair={path}")).collect();
    format!("--experimental_use_hermetic_linux_sandbox --spawn_strategy=linux-sandbox --strategy=Genrule=local{mounts}")
}

#[test]
fn wheels_and_an_arm_library_build_with_nothing_of_the_machine_and_come_from_the_disk_cache() {
    let mut workspace = Workspace::copy_of("examples/wheel", Flavor::Bzlmod7, &real_sources());
    workspace.environment.insert("CUDAPIN_FROM", "wheels,conda".into());
    workspace.fill_in(&[
        ("configure(", "configure(gcc = 'auto',"),
        ("use_repo(", "bazel_dep(name = 'platforms', version = '0.0.9')\nuse_repo("),
    ]);
    add_package(&workspace);
    let sandbox = &workspace.sandbox;
    let disk_cache = sandbox.path("disk-cache");
    let options = format!("-c opt --disk_cache={}", disk_cache.display());
    let builds = ["//:wheel //:wheel_cuda12 --@cudapin//bazel:link=stubs", "//gcc:caller --platforms=//gcc:arm"];

    // A server sees the mounts of the shell that started it, so this one is not shared.
    let script = format!(
        r#"export USER=tester CUDAPIN_TOOL=$CUDAPIN CUDAPIN_FROM=wheels,conda; cd ws
           bazel() {{ ../bazel --output_base="$HOME/bare" "$@"; }}
           trap 'bazel shutdown' EXIT
           bazel build {0} {options} {bare}
           bazel test //:audit //:audit_cuda12 --@cudapin//bazel:link=stubs {options}
           cp bazel-bin/*.whl ../cuda13.whl; cp bazel-bin/wheel_cuda12/*.whl ../cuda12.whl
           bazel build {1} {options} {bare}
           sysroot=$(echo ../bare/external/*gcc_tools_aarch64_cross/gcc/*/sysroot)
           qemu-aarch64 -L "$sysroot" bazel-bin/gcc/caller"#,
        builds[0],
        builds[1],
        bare = bare_worker(),
    );
    sandbox.shell_without_compilers(&script).succeeds().says("2 tests pass").says("\"b\" 1.5 1 thrown\n");
    workspace.cuobjdump("-symbols", "gcc/libdescribe.so").says("TheKernel");
    for major in [12, 13] {
        let library = "nccl_example/libnative.so";
        let facts = format!("unzip -qo cuda{major}.whl {library}; readelf -dSV -p .comment {library}");
        let facts = sandbox.shell(&facts).succeeds().says(".nv_fatbin").says("conda-forge gcc 14");
        let facts = facts.says(&format!("[libcublas.so.{major}]")).never_says("Debian").stdout;
        let minors =
            facts.split("Name: GLIBC_2.").skip(1).filter_map(|rest| rest.split(['.', ' ']).next()?.parse().ok());
        assert!(minors.max().is_some_and(|minor: u32| minor <= 28), "{facts}");
    }

    // This server has another output base, and sees the machine's compilers.
    for targets in builds {
        let summary = workspace.run(&format!("build {targets} {options}")).succeeds().stderr;
        let processes = summary.lines().find(|line| line.contains(" processes: ")).unwrap();
        assert!(
            processes.contains("disk cache hit") && !processes.contains("sandbox") && !processes.contains("local"),
            "{processes}"
        );
    }
}

#[test]
fn gcc_is_registered_only_when_asked_for_and_fetched_only_when_used() {
    let (mut workspace, nginx) = (Workspace::new(Flavor::Bzlmod7), Nginx::serve(&kit("packages")));
    workspace.environment.insert("CUDAPIN_SOURCES", format!("{},{}", kit("wheels").display(), nginx.url));
    add_package(&workspace);
    let configure =
        |tags: &str| workspace.configure(&format!("bazel_dep(name = 'platforms', version = '0.0.9')\n{tags}"));
    let compiler_of_test = |options: &str| {
        workspace.run(&format!("test //gcc:cpu_test --test_output=all {options}")).succeeds().says("1.5 1 thrown");
        workspace.sandbox.shell("readelf -dV -p .comment ws/bazel-bin/gcc/cpu_test").succeeds()
    };

    // Only the root module can ask.
    let extension = "use_extension('@cudapin//bazel:extensions.bzl', 'cudapin').configure(gcc = 'auto')";
    workspace
        .sandbox
        .write("other/MODULE.bazel", format!("module(name = 'other')\nbazel_dep(name = 'cudapin')\n{extension}"));
    configure("bazel_dep(name = 'other')\nlocal_path_override(module_name = 'other', path = '../other')");
    // Bazel takes the machine's lld if there is one, which cannot read gcc's objects for LTO.
    compiler_of_test("--copt=-ffat-lto-objects").never_says("conda-forge");

    configure("cudapin.configure(nccl = '2.28.9', gcc = 'auto', glibc = '2.17')");
    workspace.run("build @cuda_manifest//:manifest.json --repo_env=HERMETIC_CUDA_VERSION=13.0.2").succeeds();
    workspace.sandbox.shell("cat ws/bazel-bin/external/*cuda_manifest/manifest.json").says("sysroot_linux-64-2.17");
    assert_eq!(nginx.take_projects(), [""; 0]);

    // It needs no CUDA version. With one, `auto` is the newest gcc that its nvcc accepts.
    let for_cuda_12_4 = "--repo_env=HERMETIC_CUDA_VERSION=12.4.1 --repo_env=HERMETIC_NCCL_VERSION=2.27.7";
    let facts = compiler_of_test("--repo_env=HERMETIC_GCC_VERSION=12 --repo_env=HERMETIC_GLIBC_VERSION=2.28");
    facts.says("conda-forge gcc 12").says("[libstdc++.so.6]").never_says("GLIBCXX_3.4.26");
    let loaded = workspace.sandbox.shell("ldd ws/bazel-bin/gcc/cpu_test | grep 'libstdc++\\|libgcc_s'").succeeds();
    assert_eq!(loaded.stdout.matches("/_solib_").count(), 2, "{}", loaded.stdout);
    assert!(!nginx.take_projects().iter().any(|name| name.contains("aarch64")));
    compiler_of_test(&format!("{for_cuda_12_4} --features=shared_libstdcxx")).says("gcc 12").says("GLIBCXX_3.4.26");

    let refusal = |options: &str| workspace.run(&format!("build //gcc:library {options}")).fails();
    refusal("--repo_env=HERMETIC_GCC_VERSION=13").says("gcc 13 is not pinned").says("12 and 14");
    refusal(&format!("{for_cuda_12_4} --repo_env=HERMETIC_GCC_VERSION=14"))
        .says("`--repo_env=HERMETIC_GCC_VERSION=auto`");
    refusal("--repo_env=HERMETIC_GCC_VERSION=12 --platforms=//gcc:arm").says("bazel run @cudapin//bazel:lock");

    // The real rules_cc does this, if it is listed above cudapin.
    let detected = "use_extension('@bazel_tools//tools/cpp:cc_configure.bzl', 'cc_configure_extension')";
    configure(&format!(
        "cudapin.configure(cuda = '13.0.2', gcc = 'auto')\nuse_repo({detected}, 'local_config_cc_toolchains')\n\
         register_toolchains('@local_config_cc_toolchains//:all')"
    ));
    workspace
        .run("build //gcc:kernel")
        .fails()
        .says("move bazel_dep(name = \"cudapin\") above rules_cc")
        .says("`bazel shutdown`");
}

#[test]
fn a_locked_workspace_file_takes_the_pinned_gcc_too() {
    let workspace = Workspace::case("nccl", Flavor::Workspace7, &real_sources());
    workspace.configure("cuda = '13.0.2', nccl = '2.28.9', gcc = 'auto', locked = True");
    workspace.run("run @cudapin//bazel:lock").succeeds();
    assert!(workspace.sandbox.read("ws/cudapin.lock").contains("gcc_impl_linux-64-14"));
    workspace.run("test //nccl --test_arg=22809").succeeds();
    workspace.sandbox.shell("readelf -p .comment ws/bazel-bin/nccl/nccl").says("conda-forge gcc 14");
}

#[test]
fn a_library_from_either_pinned_compiler_shares_the_machines_cxx_runtime() {
    let workspace = crate::bazel_kernels::actions::workspace();
    let sandbox = &workspace.sandbox;
    sandbox.shell(&format!("cp -R {MODULE:?}/tests/e2e/cxx_runtime ws")).succeeds();
    workspace.write(
        "cxx_runtime/BUILD.bazel",
        "[cc_binary(name = name, srcs = ['library.cc', 'library.h'], linkshared = True, linkstatic = name == 'static.so')
          for name in ['static.so', 'dynamic.so']]",
    );
    let oracle = "cd ws/cxx_runtime; g++ -std=c++17 -shared -fPIC library.cc -o ../../oracle.so &
                  g++ -std=c++17 -DLOAD_AT_RUN_TIME caller.cc -o ../../caller -pthread -ldl; wait $!";
    sandbox.shell(oracle).succeeds();
    let expected = sandbox.shell("./caller ./oracle.so").succeeds().says("caught 1 0 1\n").stdout;
    for compiler in ["GCC", "CLANG"] {
        workspace
            .run(&format!("build //cxx_runtime:all -c opt --repo_env=HERMETIC_{compiler}_VERSION=auto"))
            .succeeds();
        for name in ["static.so", "dynamic.so"] {
            let printed = sandbox.shell(&format!("install ws/bazel-bin/cxx_runtime/{name} .; ./caller ./{name}"));
            assert_eq!(printed.succeeds().stdout, expected, "{name} from {compiler}");
            assert!(crate::host_toolchain::manylinux_of(sandbox, name) <= 28, "{name} from {compiler}");
            let on_gcc_8 = format!("LD_LIBRARY_PATH={:?} ldd -r {name}", kit("libstdcxx-8/lib"));
            sandbox.shell(&on_gcc_8).succeeds().says("libstdcxx-8/lib").never_says("not found").never_says("undefined");
        }
    }
}
