//! What a selection comes to, by the real catalog.

use serde_json::{Value, json};

use crate::support::sandbox::{Run, Sandbox, component};

fn resolve(arguments: &str) -> Value {
    Sandbox::new().run(&format!("resolve --json {arguments}")).json()
}

fn names(manifest: &Value) -> Vec<&str> {
    manifest["components"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

fn filename<'a>(manifest: &'a Value, name: &str) -> &'a str {
    component(manifest, name)["archive"]["filename"].as_str().unwrap()
}

#[test]
fn nccl_brings_only_the_headers_that_it_includes() {
    let manifest = resolve("--cuda 13.0.2 --nccl 2.28.9 --component nccl --platform x86_64");
    assert_eq!(names(&manifest), ["cccl", "crt", "cudart", "nccl"]);
    assert_eq!(component(&manifest, "cudart")["parts"], json!(["headers"]));
    let nccl = component(&manifest, "nccl");
    assert_eq!(nccl["parts"], json!(["headers", "libs"]));
    assert_eq!((&nccl["requirement"], &nccl["pinned_by"]), (&json!("nvidia-nccl-cu13>=2.28.9,<3"), &json!("catalog")));
    assert!(nccl["archive"]["sha256"].as_str().unwrap().starts_with("e4553a30"));

    let manifest = resolve("--cuda 12.9.1 --nccl 2.27.7 --component nccl");
    assert_eq!(names(&manifest), ["cccl", "cudart", "nccl", "nvcc"]);
    assert!(filename(&manifest, "nvcc").ends_with(".whl"));
}

#[test]
fn a_library_brings_what_it_needs_to_run() {
    let manifest = resolve("--cuda 13.0.2 --component cusolver --parts libs");
    assert_eq!(names(&manifest), ["cublas", "cusolver", "cusparse", "nvjitlink"]);
}

#[test]
fn cuda_13_needs_only_wheels_and_the_cuda_12_compiler_an_archive() {
    for cuda in ["13.0.2", "13.3.0"] {
        let manifest = resolve(&format!("--cuda {cuda} --cudnn 9.13.0 --nccl 2.28.9 --nvshmem 3.3.24"));
        assert!(names(&manifest).iter().all(|name| filename(&manifest, name).ends_with(".whl")
            && component(&manifest, name)["other_archives"].is_null()));
        assert!(!names(&manifest).contains(&"nvdisasm"));
    }
    assert!(filename(&resolve("--cuda 12.9.1 --component nvcc"), "nvcc").ends_with("12.9.86-archive.tar.xz"));
    assert!(filename(&resolve("--cuda 13.0.2 --component cudart --parts stubs"), "cudart").ends_with(".whl"));
    Sandbox::new().run("resolve --cuda 12.9.1 --component nvcc --from wheels").fails().says("--from auto");
}

#[test]
fn rpaths_follow_the_cuda_major_for_the_toolkit_only() {
    for (cuda, cublas) in [("13.0.2", "nvidia/cu13/lib"), ("12.9.1", "nvidia/cublas/lib")] {
        let manifest = resolve(&format!("--cuda {cuda} --nccl 2.28.9"));
        assert_eq!(component(&manifest, "cublas")["rpath"], cublas);
        assert_eq!(component(&manifest, "nccl")["rpath"], "nvidia/nccl/lib");
    }
}

#[test]
fn library_suffixes_are_known_without_a_download() {
    let names = ["cudart", "cufft", "curand", "cusolver", "cusparse", "cupti", "nvrtc", "cudnn", "nccl", "nvcc"];
    for (selection, expected) in [
        ("--cuda 13.0.2 --cudnn 9.13.0 --nccl 2.28.9", ["13", "12", "10", "12", "12", "13", "13", "9", "2", ""]),
        ("--cuda 12.9.1 --cudnn 9.8.0 --nccl 2.28.9", ["12", "11", "10", "11", "12", "12", "12", "9", "2", ""]),
        ("--cuda 11.8 --cudnn 8.9.6 --nccl 2.21.5", ["11.0", "10", "10", "11", "11", "11.8", "11.2", "8", "2", ""]),
    ] {
        let manifest = resolve(&format!("{selection} --platform amd64"));
        assert_eq!(names.map(|name| component(&manifest, name)["library_suffix"].as_str().unwrap()), expected);
    }
}

#[test]
fn a_short_cuda_version_needs_one_match_or_a_lock() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("resolve --json --cuda 11.8").json()["cuda"], "11.8.0");
    sandbox.run("resolve --cuda 12.5").fails().says("12.5.0 or 12.5.1");
    sandbox.run("lock --cuda 12.5.0 --no-part-pins").succeeds();
    assert_eq!(
        sandbox.command("resolve --json").env("HERMETIC_CUDA_VERSION", "12.5").outcome().json()["cuda"],
        "12.5.0"
    );
}

#[test]
fn the_manifest_corrects_the_toolkit_metadata_of_12_5_1() {
    assert!(
        filename(&resolve("--cuda 12.5.1 --component cublas"), "cublas").starts_with("nvidia_cublas_cu12-12.5.3.2-")
    );
}

#[test]
fn versions_may_be_typed_in_many_ways() {
    let sandbox = Sandbox::new();
    for typed in ["\"2.28.9\"", " 2.28.9 ", "v2.28.9", "2.28.9-1", "'V2.28.9'\r"] {
        assert_eq!(
            sandbox.command("resolve --json --cuda 13.0.2").env("HERMETIC_NCCL_VERSION", typed).outcome().json()["nccl"],
            "2.28.9"
        );
    }
    let mut empty = sandbox.command("resolve --json");
    let manifest = empty
        .envs([("HERMETIC_NCCL_VERSION", ""), ("HERMETIC_CUDA_VERSION", " "), ("TF_CUDA_VERSION", "13.0.1")])
        .outcome()
        .json();
    assert_eq!((&manifest["nccl"], &manifest["cuda"]), (&Value::Null, &json!("13.0.1")));
    for (typed, full) in [("9.8.0", "9.8.0.87"), ("9.1.0", "9.1.0.70"), ("9.26.0", "9.26.0.51")] {
        assert_eq!(
            resolve(&format!("--cuda_version=12.9.1 --cudnn_version={typed} --component CUDNN --parts Headers"))["cudnn"],
            full
        );
    }
}

#[test]
fn an_unknown_version_says_where_it_does_exist() {
    let sandbox = Sandbox::new();
    sandbox.run("resolve --cuda 13.0.2 --nccl 2.26.2").fails().says("it exists for CUDA 12").says("2.27.7");
    sandbox.run("resolve --cuda 12.9.1 --nccl 2.19.3 --platform aarch64").fails().says("CUDA 12 on linux-x86_64");
    sandbox.run("resolve --nccl 2.28.9").fails().says("the CUDA major picks the NCCL build");
    sandbox.run("resolve --cuda 13.0.2 --component cublass").fails().says("the closest is cublas");
    sandbox.run("resolve --cuda 13.0.2 --component nccl").fails().says("HERMETIC_NCCL_VERSION");
}

#[test]
fn a_renamed_gpu_is_warned_of_before_any_download() {
    let sandbox = Sandbox::new();
    let with = |command: &str, capabilities: &str| {
        sandbox.command(command).env("HERMETIC_CUDA_COMPUTE_CAPABILITIES", capabilities).outcome()
    };
    let fetch = with("fetch --cuda 13.0.2 --out out", "sm_90,sm_101").fails();
    assert!(
        fetch.stderr.starts_with("warning: CUDA 13.0.2 has no sm_101: since CUDA 13 that GPU is called sm_110"),
        "{}",
        fetch.stderr
    );
    with("resolve --cuda 12.9.1", "sm_101").succeeds().never_says("warning");
    with("resolve --cuda 13.0.2", "sm_100f, sm_90a").succeeds().never_says("warning");
    assert_eq!(
        with("resolve --json --cuda 13.0.2", "8.0,12.0").json()["compute_capabilities"],
        json!(["sm_80", "compute_120"])
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cross_build_takes_executables_for_the_host() {
    let sandbox = Sandbox::new();
    let manifest = sandbox
        .command("resolve --json --cuda 13.0.2 --component nvcc,nvdisasm")
        .env("CUDA_REDIST_TARGET_PLATFORM", "aarch64")
        .outcome()
        .json();
    for name in ["nvcc", "nvvm", "nvdisasm"] {
        assert!(filename(&manifest, name).contains("x86_64"), "{name}");
    }
    assert!(filename(&manifest, "cudart").contains("aarch64"));
    // The host's nvlink loads libnvvm, so no part of nvvm comes from a file for Arm.
    assert!(component(&manifest, "nvvm")["other_archives"].is_null());
}

#[test]
fn tegra_takes_the_files_of_arm_servers_from_cuda_13_on_and_before_only_when_asked() {
    let sandbox = Sandbox::new();
    let twelve = "--cuda 12.9.1 --nccl 2.28.9 --platform tegra-aarch64";
    assert!(filename(&resolve(&format!("{twelve} --component cublas")), "cublas").contains("linux-aarch64"));
    sandbox.run(&format!("resolve {twelve} --component nccl")).fails().says("Arm servers").says("`--from wheels`");
    sandbox.run(&format!("resolve {twelve} --component driver")).fails().says("`--platform aarch64`");
    for selection in [format!("{twelve} --from wheels"), "--cuda 13.0.2 --nccl 2.28.9 --platform tegra-aarch64".into()]
    {
        let manifest = resolve(&format!("{selection} --component nccl,cufft --no-deps"));
        assert!(["nccl", "cufft"].iter().all(|name| filename(&manifest, name).contains("_aarch64")), "{selection}");
    }
}

#[test]
fn any_component_of_a_manifest_can_be_named() {
    let manifest = resolve("--cuda 13.0.2 --component gdb,libcufile,cuobjdump --from redist");
    assert_eq!(
        ["gdb", "cufile", "cuobjdump"].map(|name| filename(&manifest, name).split('-').next().unwrap()),
        ["cuda_gdb", "libcufile", "cuda_cuobjdump"]
    );
}

#[test]
fn a_flag_beats_the_bazelrc_which_beats_a_variable() {
    let sandbox = Sandbox::new();
    sandbox.write(".bazelrc", "build:gpu --repo_env=HERMETIC_CUDA_VERSION=12.9.1 --repo_env=HERMETIC_NCCL_VERSION=2.27.7\nbuild:gpu --repo_env=HERMETIC_CUDNN_VERSION=9.8.0\n");
    let mut command = sandbox.command("resolve --bazelrc .bazelrc --config gpu --nccl 2.29.7");
    command.envs([("HERMETIC_NCCL_VERSION", "2.28.9"), ("HERMETIC_CUDA_VERSION", "12.8.1")]);
    let outcome = command.env("HERMETIC_NVSHMEM_VERSION", "3.3.9").outcome().succeeds();
    outcome
        .says("nccl = 2.29.7 (from --nccl)")
        .says("cuda = 12.9.1 (from .bazelrc:1)")
        .says("nvshmem = 3.3.9 (from HERMETIC_NVSHMEM_VERSION)")
        .says("cudnn = 9.8.0 (from .bazelrc:2)");
}

#[test]
fn a_bazelrc_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("sub dir/more.rc", "common:gpu --repo_env HERMETIC_NCCL_VERSION='2.28.9'\r\n");
    sandbox.write(".bazelrc", "\u{feff}try-import %workspace%/absent.rc\r\nimport \"%workspace%/sub dir/more.rc\"\r\n# caf\u{e9}\r\n\tbuild:gpu \\\r\n  --repo_env=\"HERMETIC_CUDA_VERSION=13.0.2\" # pinned\r\n");
    let manifest = sandbox.run("resolve --json --bazelrc .bazelrc --config gpu").json();
    assert_eq!((&manifest["cuda"], &manifest["nccl"]), (&json!("13.0.2"), &json!("2.28.9")));
}

#[test]
fn list_narrows_to_one_cuda_major() {
    let sandbox = Sandbox::new();
    sandbox.run("list").succeeds().says("13.5.1").says("9.8.0.87").says("2.21.5").says("3.3.24");
    sandbox.run("list nccl --cuda 13").succeeds().says("2.28.9").never_says("2.26.2");
    let listed = sandbox.run("list nccl --json").json();
    assert_eq!(listed["nccl"][0], json!({"version": "2.13.4", "builds": {"11": ["linux-x86_64"]}}));
}

#[test]
fn columns_are_aligned_and_in_words() {
    let sandbox = Sandbox::new();
    sandbox.run("list cutensor").succeeds().says("cutensor 2.9.0 ");
    let plan = sandbox.run("resolve --cuda 13.2.2 --component cccl,nvcc").succeeds().never_says("*").stdout;
    let columns: Vec<_> = plan.lines().filter_map(|line| line.find(" nvidia_")).collect();
    assert!(columns.len() > 3 && columns.iter().all(|column| *column == columns[0]), "{plan}");
}

#[test]
fn it_says_how_much_a_fetch_would_download_and_which_wheels_come_whole() {
    let selection = "--cuda 13.0.2 --component nccl --no-deps --platform amd64";
    let bytes = |more: &str| resolve(&format!("{selection} --nccl 2.28.9 {more}"))["download_bytes"].as_u64().unwrap();
    assert_eq!(bytes("--parts headers,libs") / 1_000_000, 196);
    assert!((1..1_000_000).contains(&bytes("--parts headers,stubs")));
    // This library keeps a table at its end, which a restart point reaches.
    let late_table = resolve("--cuda 13.2.2 --component cusolver --no-deps --platform amd64 --parts headers,stubs");
    assert!((1..1_000_000).contains(&late_table["download_bytes"].as_u64().unwrap()));
    let sandbox = Sandbox::new();
    let whole = sandbox.run(&format!("resolve {selection} --nccl 2.28.9 --parts headers --source pip")).succeeds();
    whole.says("whole since its source serves only whole files").says("a fetch would download 196");
    let unpinned = sandbox.run("resolve --cuda 12.5.1 --component cufft --no-deps --parts headers").succeeds();
    unpinned.says("whole since its parts have no pins");

    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run("prewarm").succeeds();
    assert_eq!(sandbox.run("resolve --json --locked").json()["download_bytes"], 0);
}
