//! Remote workers, other clients and other target platforms, in the workspace tests/e2e/remote.

use crate::support::archives::{file, wheel};
use crate::support::bazel::{Flavor, Workspace};
use crate::support::nginx::Nginx;
use crate::support::remote::RemoteExecutor;
use crate::support::sandbox::{CUDAPIN, Outcome, sha256};
use crate::support::toolkit::real_sources;

const MANUAL: &str = include_str!("../../docs/bazel-remote.md");
const CUDA_TARGETS: [&str; 4] = ["plain", "rdc", "runtime_test", "audit"];

fn client(startup_options: &str) -> Workspace {
    Workspace::with_startup_options(Flavor::Bzlmod7, startup_options).with_files_of("tests/e2e/remote", &real_sources())
}

fn without_gcc_or_sources(flavor: Flavor) -> Workspace {
    let workspace = Workspace::case("remote", flavor, "nowhere");
    workspace.fill_in(&[("gcc = \"auto\",", "")]);
    workspace
}

#[track_caller]
fn skips(outcome: Outcome, names: &[&str]) -> Outcome {
    names.iter().fold(outcome.succeeds(), |outcome, name| outcome.says(&format!("Target //:{name} was skipped")))
}

/// The kinds of process in Bazel's summary, such as `internal` and `remote`.
fn kinds_of_process(outcome: &Outcome) -> Vec<&str> {
    let list = outcome.stderr.lines().find_map(|line| Some(line.split_once(" processes: ")?.1)).unwrap();
    let mut kinds: Vec<_> =
        list.trim_end_matches('.').split(", ").map(|each| each.split_once(' ').unwrap().1).collect();
    kinds.sort();
    kinds
}

#[test]
fn all_passes_on_a_bare_worker_and_an_arm_client_gets_it_from_the_remote_cache() {
    let binary = std::path::Path::new(CUDAPIN);
    let (executor, downloads) = (RemoteExecutor::start(), Nginx::serve(binary.parent().unwrap()));
    let flags = MANUAL.split("```").find_map(|block| block.strip_prefix("bazelrc\n")).unwrap();
    // The Arm client is only imitated, so it runs the same binary.
    let for_each_cpu = |value: &str| format!("{{'aarch64': '{value}', 'x86_64': '{value}'}}");
    let (urls, digests) = (format!("{}/cudapin", downloads.url), sha256(&std::fs::read(binary).unwrap()));
    let tool = format!("cudapin.tool(urls = {}, sha256 = {})", for_each_cpu(&urls), for_each_cpu(&digests));
    let checkout = |startup_options: &str| {
        let mut workspace = client(&format!("{} {startup_options}", executor.startup_options()));
        workspace.environment.remove("CUDAPIN_TOOL");
        workspace.fill_in(&[("use_repo(", &format!("{tool}\nuse_repo("))]);
        workspace.add_to_bazelrc(&flags.replace("grpc://remote.example:8980", &executor.url));
        workspace
    };
    let test = "test //... --config=remote --disk_cache=";

    let outcome = checkout("").run(test).succeeds().says("2 tests pass");
    assert_eq!(kinds_of_process(&outcome), ["internal", "remote"]);

    let on_arm = checkout("--host_jvm_args=-Dos.arch=aarch64").with_own_caches();
    // This glibc is pinned only for x86-64.
    let loaded = on_arm.run("query //... --repo_env=HERMETIC_GLIBC_VERSION=2.17");
    loaded.succeeds().says("//:loaded_version_13.0.2").says("//:plain");
    let outcome = on_arm.run(test).succeeds().says("2 tests pass");
    assert_eq!(kinds_of_process(&outcome), ["internal", "remote cache hit"]);

    // For itself, that client takes Arm libraries.
    on_arm.run("build @cuda_cudart//:lib/libcudart_static.a").succeeds();
    let headers = on_arm.sandbox.shell("readelf -h ws/bazel-bin/external/*cuda_cudart/lib/libcudart_static.a");
    headers.succeeds().says("AArch64").never_says("X86-64");
}

#[test]
fn a_mac_and_a_windows_client_build_without_cuda_and_without_a_binary() {
    for system in ["Mac OS X", "Windows 11"] {
        let mut workspace = client(&format!("'--host_jvm_args=-Dos.name={system}' --host_jvm_args=-Dblaze.os=Linux"));
        // Bazel looks for this program on a Mac. The PATH has no cargo.
        workspace.environment.insert("LIBTOOL", "/usr/bin/ar".into());
        workspace.environment.remove("CUDAPIN_TOOL");
        workspace.run("query //...").succeeds().says("//:loaded_version_none").says("//:plain");
        let built = skips(workspace.run("build //... --show_result=99"), &CUDA_TARGETS);
        skips(built, &["libshared.so", "wheel"]).says("Target //:library_user up-to-date");

        let linux = "--platforms=//platforms:linux_x86_64 --extra_execution_platforms=//platforms:linux_x86_64";
        for target in ["plain", "library_user"] {
            let refusal = workspace.run(&format!("build //:{target} {linux}")).fails();
            refusal.says(&format!("Bazel runs on {}", system.to_lowercase())).says("HERMETIC_CUDA_VERSION=none");
        }
        let fetched = workspace.sandbox.names_in("base/external");
        assert!(!fetched.iter().any(|name| name.contains("cudapin_tool")), "{fetched:?}");
    }
}

#[test]
fn cuda_is_absent_with_the_version_none_and_for_a_foreign_platform() {
    let workspace = without_gcc_or_sources(Flavor::Bzlmod7);
    let absent = "--repo_env=CUDAPIN_TOOL=/absent --repo_env=LOCAL_NCCL_PATH=/absent";
    for options in ["none", "None --@cudapin//bazel:toolkit=next"] {
        let build = format!("build //... --show_result=99 {absent} --repo_env=HERMETIC_CUDA_VERSION={options}");
        skips(workspace.run(&build), &CUDA_TARGETS)
            .says("Target //:library_user up-to-date")
            .says("Target //:loaded_version_none");
    }

    // There is no C++ toolchain for these, so the plain C++ library is left out.
    for platform in ["windows_x86_64", "linux_ppc64le"] {
        let build = format!("build --platforms=//platforms:{platform} --show_result=99 -- //... -libshared.so -wheel");
        skips(skips(workspace.run(&build), &CUDA_TARGETS), &["library_user"]);
        assert_eq!(workspace.sandbox.read("ws/bazel-bin/requirements.txt"), "");
    }
}

/// That Bazel chooses a test's machine in another way, by the target platform.
#[test]
fn on_bazel_9_the_audit_of_an_arm_wheel_runs_here_and_that_of_a_windows_wheel_is_skipped() {
    let workspace = without_gcc_or_sources(Flavor::Bzlmod9);
    let link = "link() { aarch64-linux-gnu-gcc -shared -nostdlib -xc /dev/null -xnone -Wl,--no-as-needed \"$@\"; }
                link -o libcudart.so.13; link -L. -l:libcudart.so.13 -Wl,-rpath,'$ORIGIN/../nvidia/cu13/lib' -o a.so";
    workspace.sandbox.shell(link).succeeds();
    let library = file("a/a.so", std::fs::read(workspace.sandbox.path("a.so")).unwrap());
    let bytes = wheel("a-1", &[library], &["nvidia-cuda-runtime>=13.0.96,<14"]);
    workspace.sandbox.write("ws/a-1-py3-none-linux_aarch64.whl", bytes);
    let audit = "cuda_audit_test(name = 'audit', wheel = 'a-1-py3-none-linux_aarch64.whl')";
    workspace.write("BUILD.bazel", &format!("load('@cudapin//bazel:defs.bzl', 'cuda_audit_test')\n{audit}"));
    workspace.run("test //:all --platforms=//platforms:linux_aarch64").succeeds().says("1 test passes");
    skips(workspace.run("build //:all --platforms=//platforms:windows_x86_64"), &["audit"]);
}
