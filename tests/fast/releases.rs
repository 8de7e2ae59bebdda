//! Releases that differ from their neighbours: quirks, the check of a tree, and the locks of earlier releases.

use serde_json::{Value, json};

use crate::support::archives::{file, tar};
use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox, component, sha256};

fn resolve(arguments: &str) -> Value {
    Sandbox::new().run(&format!("resolve --json --platform amd64 {arguments}")).json()
}

fn filename(manifest: &Value, name: &str) -> String {
    component(manifest, name)["archive"]["filename"].as_str().unwrap().to_owned()
}

/// CCCL as CUDA 13.3 packs it, with its CMake files outside `lib/`.
fn with_moved_cmake_files() -> Sandbox {
    let members =
        ["include/cccl/thrust/version.h", "include/nv/target", "cccl/lib/cmake/cccl/cccl-config.cmake", "cccl/LICENSE"];
    Sandbox::with_toolkit_wheels(
        &[("nvidia-cuda-cccl==13.99.1", members.map(|path| file(path, path)).into())],
        "--component cccl",
    )
}

#[test]
fn a_quirk_moves_files_only_in_the_versions_that_have_it() {
    for (version, cicc) in [("13.0.49", "nvvm/bin/cicc"), ("13.0.89", "bin/cicc")] {
        let members = vec![file("bin/cicc", "compiler"), file("nvvm/libdevice/libdevice.10.bc", "")];
        let sandbox =
            Sandbox::with_toolkit_wheels(&[(&format!("nvidia-nvvm=={version}"), members)], "--component nvvm");
        let outcome = sandbox.run("fetch --cuda 13.99.0 --component nvvm --out out").succeeds();
        assert_eq!(sandbox.read(&format!("out/{cicc}")), "compiler");
        assert_eq!(outcome.stderr.contains("lack nvvm/bin/cicc"), cicc == "bin/cicc", "{}", outcome.stderr);
        sandbox.run("verify out").succeeds();
    }
}

#[test]
fn a_promised_header_may_be_in_either_include_folder_and_is_missed_if_in_neither() {
    for (header, is_missed) in [("nv/target", false), ("cccl/nv/target", false), ("nv/other", true)] {
        let members = vec![file("include/thrust/version.h", ""), file(&format!("include/{header}"), "")];
        let sandbox = Sandbox::with_toolkit_wheels(&[("nvidia-cuda-cccl==13.99.1", members)], "--component cccl");
        let stderr = sandbox.run("fetch --cuda 13.99.0 --component cccl --out out").succeeds().stderr;
        assert_eq!(stderr.contains("lack include/nv/target"), is_missed, "{stderr}");
        assert!(!stderr.contains("version.h"), "{stderr}");
    }
}

#[test]
fn headers_bring_cmake_files_that_the_wheel_keeps_elsewhere() {
    let sandbox = with_moved_cmake_files();
    sandbox.run("fetch --cuda 13.99.0 --component cccl --out out").succeeds().never_says("warning");
    assert!(sandbox.path("out/lib/cmake/cccl/cccl-config.cmake").is_file() && !sandbox.path("out/cccl").exists());
    let cccl = component(&sandbox.json("out/manifest.json"), "cccl").clone();
    assert_eq!((&cccl["parts"], &cccl["other_archives"]), (&json!(["headers"]), &Value::Null));
}

#[test]
fn a_cache_that_lacks_what_a_correction_wants_gives_no_incomplete_tree() {
    let sandbox = with_moved_cmake_files();
    sandbox.run("prewarm").succeeds();
    sandbox.shell("rm -r cache/parts-v1/*/tools; mv files later").succeeds();
    sandbox.run("prewarm --check").fails().says("the cache lacks the tools");
    let fetch = "fetch --cuda 13.99.0 --component cccl --locked --offline --out out";
    sandbox.run(fetch).fails().says("cannot get nvidia_cuda_cccl").says("`cudapin prewarm");
    assert!(!sandbox.path("out").exists());

    sandbox.run("prewarm --source later").succeeds();
    sandbox.run(fetch).succeeds().never_says("warning");
}

#[test]
fn a_file_that_a_wheel_lacks_comes_from_another_or_the_fetch_fails() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    sandbox.publish_nvshmem_without_device_code();
    let selection = "--cuda 13.99.0 --nvshmem 3.1.1 --component nvshmem:headers+tools --no-deps";
    sandbox.run(&format!("lock {selection}")).succeeds();
    let fetch = |arguments: &str| sandbox.run(&format!("fetch {selection} {arguments}"));
    fetch("--out out").succeeds();
    assert_eq!(
        [sandbox.read("out/include/nvshmem.h"), sandbox.read("out/lib/libnvshmem_device.bc")],
        ["wheel", "archive"]
    );
    fetch("--out other --from wheels").fails().says("lacks lib/libnvshmem_device").says("`--from auto`");
    sandbox.shell("rm -r files/libnvshmem*.tar.xz cache").succeeds();
    fetch("--out other").fails().says("cannot get libnvshmem");
    assert!(!sandbox.path("other").exists());
}

#[test]
fn wheels_alone_give_a_whole_compiler_and_none_of_them_is_yanked() {
    let nvcc = component(&resolve("--cuda 13.0.0 --component nvcc --from wheels"), "nvcc").clone();
    assert!(nvcc["other_archives"][0]["filename"].as_str().unwrap().starts_with("nvidia_cuda_nvcc-13.0.88-"));
    assert!(filename(&resolve("--cuda 13.5.1 --component nvcc"), "nvcc").contains("13.5.79.post1"));
}

#[test]
fn a_release_that_only_conda_forge_may_have_leads_to_the_lock() {
    let (sandbox, selection) = (Sandbox::new(), "--cuda 12.3.2 --component nvcc:tools --no-deps");
    sandbox.run(&format!("fetch {selection} --out out")).fails().says("`cudapin lock --from wheels,conda`");
    let unpinned = sandbox.run(&format!("resolve {selection} --from wheels,conda")).fails();
    unpinned.says("`cudapin lock --cuda 12.3.2 --component nvcc:tools --no-deps --from wheels,conda`");
}

#[test]
fn an_override_without_the_library_is_refused_and_leaves_no_tree() {
    let (sandbox, _) = Sandbox::with_release(100);
    let archive = tar(&[file("include/nccl.h", "mine")]);
    sandbox.write("mine.tar", &archive);
    let fetch = format!("fetch {SELECTION} --override nccl=mine.tar#sha256={} --out out", sha256(&archive));
    sandbox
        .run(&format!("{fetch} --component nccl --parts libs"))
        .fails()
        .says("the libs of nccl from mine.tar lack lib/libnccl.so");
    assert!(!sandbox.path("out").exists());
    sandbox.run(&format!("{fetch} --component nccl:headers")).succeeds();
}

#[test]
fn an_incomplete_wheel_gives_way_to_its_replacement_or_to_the_archive() {
    for (cuda, expected) in [
        ("12.0.0", "archive.tar.xz"),
        ("12.4.0", "archive.tar.xz"),
        ("12.3.2", "12.3.101.post1"),
        ("12.4.1", "12.4.127.post1"),
    ] {
        assert!(filename(&resolve(&format!("--cuda {cuda} --component cccl")), "cccl").contains(expected), "{cuda}");
    }
    let sandbox = Sandbox::new();
    sandbox
        .run("resolve --cuda 12.2.0 --component cccl --from wheels")
        .fails()
        .says("nvidia_cuda_cccl_cu12-12.2.53")
        .says("nv/target")
        .says("`--from auto`");
    sandbox.run("resolve --cuda 12.4.1 --component cccl --from wheels").succeeds().never_says("warning");
}

#[test]
fn what_a_library_loads_comes_with_its_libraries_only() {
    let cudnn = "--cuda 13.0.2 --cudnn 9.13.0 --component cudnn";
    assert_eq!(component(&resolve(cudnn), "cublas")["parts"], json!(["libs"]));
    assert_eq!(component(&resolve("--cuda 13.0.2 --component cufft"), "nvjitlink")["parts"], json!(["libs"]));
    assert!(!resolve(&format!("{cudnn} --parts headers")).to_string().contains("cublas"));
    assert!(filename(&resolve("--cuda 13.0.2 --component nvrtc --parts static"), "nvfatbin").ends_with(".tar.xz"));
}

#[test]
fn a_component_may_have_parts_of_its_own_and_come_alone() {
    let manifest =
        resolve("--cuda 13.0.2 --nccl 2.28.9 --component nvcc,NCCL:headers+libs,cupti:libs --parts tools --no-deps");
    let parts = |entry: &Value| (entry["name"].clone(), entry["parts"].clone());
    let all: Vec<_> = manifest["components"].as_array().unwrap().iter().map(parts).collect();
    assert_eq!(json!(all), json!([["cupti", ["libs"]], ["nccl", ["headers", "libs"]], ["nvcc", ["tools"]]]));
    Sandbox::new().run("resolve --cuda 13.0.2 --component cccl:libs").fails().says("cccl has no libs");
}

#[test]
fn a_requirement_allows_no_version_whose_library_has_another_name_or_place() {
    let manifest =
        resolve("--cuda 13.0.2 --nccl 2.28.9 --cusparselt 0.8.0 --cudss 0.8.0 --component cufft,nccl,cusparselt,cudss");
    for (name, requirement, rpath) in [
        ("cudart", "nvidia-cuda-runtime>=13.0.96,<14", "nvidia/cu13/lib"),
        ("cufft", "nvidia-cufft>=12.0.0.61,<13", "nvidia/cu13/lib"),
        ("nccl", "nvidia-nccl-cu13>=2.28.9,<3", "nvidia/nccl/lib"),
        ("cusparselt", "nvidia-cusparselt-cu13>=0.8.0,<0.9", "nvidia/cusparselt/lib"),
        ("cudss", "nvidia-cudss-cu13>=0.8.0.10,<1", "nvidia/cu13/lib"),
    ] {
        let entry = component(&manifest, name);
        assert_eq!([&entry["requirement"], &entry["rpath"]], [requirement, rpath]);
    }
}

#[test]
fn the_further_libraries_are_taken_only_when_named_or_given_a_version() {
    let names = |arguments: &str| resolve(arguments)["components"].to_string();
    let usual = names("--cuda 13.0.2 --cudnn 9.13.0 --nccl 2.28.9");
    for name in ["cufile", "npp", "nvjpeg", "nvfatbin", "cutensor", "cusparselt", "cudss", "nvcomp"] {
        assert!(!usual.contains(name), "{name}");
    }
    assert!(names("--cuda 12.9.1 --cutensor 2.9.0").contains("cutensor_cu12-2.9.0"));
    assert!(names("--cuda 12.9.1 --component nvjpeg").contains("nvidia_nvjpeg_cu12-12.4.0.76"));
}

#[test]
fn a_gpu_that_the_release_lacks_is_warned_of() {
    let sandbox = Sandbox::new();
    let resolve = |cuda: &str, gpus: &str| {
        sandbox.run(&format!("resolve --cuda {cuda} --compute-capabilities {gpus}")).succeeds()
    };
    resolve("13.0.2", "sm_70").says("CUDA 13.0.2 has no sm_70: CUDA 13 dropped that GPU");
    resolve("12.4.1", "sm_120").says("has no sm_120: it needs CUDA 12.8 or later");
    resolve("12.9.1", "compute_35").says("has no compute_35");
    resolve("12.8.1", "sm_100f").says("it needs CUDA 12.9 or later");
    resolve("12.9.1", "sm_91").says("has no sm_91");
    resolve("12.9.1", "sm_50,sm_60,sm_70,sm_80,sm_90a,sm_100f,sm_101,compute_120").never_says("warning");
}

#[test]
fn a_hint_is_given_only_where_it_can_help() {
    let sandbox = Sandbox::new();
    let missing = |arguments: &str| sandbox.run(&format!("resolve --platform amd64 {arguments}")).fails();
    missing("--cuda 13.5.1 --component driver").says("no longer have it from 13.4 on").says("`--cuda-umd 13.3.0`");
    sandbox.run("resolve --cuda 13.5.1 --component driver --cuda-umd 13.0.2").succeeds();
    missing("--cuda 13.5.1 --component cublas --parts static").says("--source nvidia`");
    sandbox.run("lock --cuda 13.5.1 --component crt --no-part-pins").succeeds().says("the lock pins no archive");
    missing("--cuda 11.4.2 --component cublas --platform tegra-aarch64 --from wheels").never_says("cudapin lock");
}

#[test]
fn locks_of_format_1_keep_their_files_and_name_the_command_that_adds_corrections() {
    let sandbox = Sandbox::new();
    sandbox.shell(concat!("cp '", env!("CARGO_MANIFEST_DIR"), "'/tests/fixtures/format-1-catalog/* .")).succeeds();
    for (name, selection, file, warning, corrected) in [
        ("cccl", "--cuda 12.3.2", "12.3.101-py3", "to mend that, run `cudapin lock", "post1"),
        ("cudnn", "--cuda 13.0.2 --cudnn 9.13.0", "9.13.0.50", "going on without the libs of cublas", "nvidia_cublas"),
        ("npp", "--cuda 13.0.2", "archive.tar.xz", "", "nvidia_npp"),
    ] {
        let run = |command: &str| {
            let selection =
                format!("{command} {selection} --component {name} --platform amd64 --offline --lock {name}.lock");
            sandbox.command(&selection).outcome().succeeds()
        };
        run("lock --check");
        assert!(filename(&run("resolve --json --locked").says(warning).json(), name).contains(file), "{name}");
        run("lock --no-part-pins");
        run("resolve --locked").says(corrected).never_says("warning");
    }
}
