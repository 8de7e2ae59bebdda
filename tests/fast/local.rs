//! `LOCAL_*_PATH` and `locate`, on installations of each shape.

use serde_json::json;

use crate::support::sandbox::{Outcome, Run, Sandbox, component};

fn nccl_header(minor: u32) -> String {
    format!("#define NCCL_MAJOR 2\r\n# define NCCL_MINOR {minor}\r\n#define NCCL_PATCH 3\r\n")
}

fn fetch(sandbox: &Sandbox, variable: &str, arguments: &str) -> Outcome {
    sandbox.command(&format!("fetch --platform amd64 --out out {arguments}")).env(variable, "local").outcome()
}

#[test]
fn nccl_is_found_in_every_layout_and_nothing_else_is_taken() {
    for (include, lib) in [
        ("include", "lib"),
        ("include", "lib64"),
        ("include", "lib/x86_64-linux-gnu"),
        ("usr/include", "usr/lib/x86_64-linux-gnu"),
        ("build/include", "build/lib"),
        ("targets/x86_64-linux/include", "targets/x86_64-linux/lib"),
        ("lib/python3.12/site-packages/nvidia/nccl/include", "lib/python3.12/site-packages/nvidia/nccl/lib"),
        ("nvidia/nccl/include", "nvidia/nccl/lib"),
    ] {
        let sandbox = Sandbox::new();
        for (path, content) in
            [(include, "nccl.h"), (include, "zlib.h"), (lib, "libnccl.so.2.26.3"), (lib, "libz.so.1")]
                .map(|(folder, name)| (format!("local/{folder}/{name}"), name))
        {
            sandbox.write(&path, if content == "nccl.h" { nccl_header(26) } else { content.into() });
        }
        sandbox
            .shell(&format!(
                "ln -s $PWD/local/{lib}/libnccl.so.2.26.3 alternative; ln -s $PWD/alternative local/{lib}/libnccl.so.2"
            ))
            .succeeds();
        fetch(&sandbox, "LOCAL_NCCL_PATH", "").succeeds();
        sandbox.shell("rm -r local").succeeds();
        assert_eq!(sandbox.names_in("out/include"), ["nccl.h"], "{include}");
        assert_eq!(
            sandbox.names_in("out/lib"),
            ["libnccl.so", "libnccl.so.2", "libnccl.so.2.26.3", "pkgconfig"],
            "{lib}"
        );
        sandbox.run("verify out").succeeds();
        let nccl = component(&sandbox.json("out/manifest.json"), "nccl").clone();
        assert_eq!(
            (&nccl["version"], &nccl["pinned_by"], &nccl["local"]),
            (&json!("2.26.3"), &json!("unpinned"), &json!(sandbox.path("local")))
        );
    }
}

#[test]
fn a_contradicting_version_and_locked_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("local/include/nccl.h", nccl_header(26));
    sandbox.write("local/lib/libnccl.so.2", "");
    fetch(&sandbox, "LOCAL_NCCL_PATH", "--nccl 2.28.9").fails().says("LOCAL_NCCL_PATH holds 2.26.3");
    fetch(&sandbox, "LOCAL_NCCL_PATH", "--nccl 2.26").succeeds();
    sandbox.run("lock --cuda 13.0.2 --component crt").succeeds();
    fetch(&sandbox, "LOCAL_NCCL_PATH", "--cuda 13.0.2 --locked").fails().says("--locked refuses LOCAL_NCCL_PATH");
}

#[test]
fn cudnn_without_its_header_or_library_lists_the_folders_searched() {
    let sandbox = Sandbox::new();
    let searched = |folder: &str| format!("\n  {}\n", sandbox.path(folder).display());
    fetch(&sandbox, "LOCAL_CUDNN_PATH", "").fails().says("is not a folder");
    sandbox.write(
        "local/include/cudnn_version.h",
        "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 8\n#define CUDNN_PATCHLEVEL 0\n",
    );
    fetch(&sandbox, "LOCAL_CUDNN_PATH", "")
        .fails()
        .says("has no cudnn.h")
        .says(&searched("local/include/x86_64-linux-gnu"));
    sandbox.write("local/include/cudnn.h", "");
    fetch(&sandbox, "LOCAL_CUDNN_PATH", "").fails().says("has no libcudnn.so*").says(&searched("local/lib64"));
    assert!(!sandbox.path("out").exists());
    sandbox.write("local/lib64/libcudnn.so.9", "");
    fetch(&sandbox, "LOCAL_CUDNN_PATH", "--cudnn 9.8.0.87").succeeds();
}

#[test]
fn cupti_is_found_under_extras() {
    let sandbox = Sandbox::new();
    sandbox.write("local/version.json", "{\"cuda\": {\"version\": \"12.9.1\"}}");
    sandbox.write("local/targets/x86_64-linux/include/cuda.h", "#define CUDA_VERSION 12090\n");
    sandbox.write("local/extras/CUPTI/include/cupti.h", "cupti");
    sandbox.write("local/extras/CUPTI/lib64/libcupti.so.12", "library");
    fetch(&sandbox, "LOCAL_CUDA_PATH", "").succeeds().says("cublas is incomplete or left out").never_says("searched");
    assert_eq!(
        (sandbox.read("out/include/cupti.h"), sandbox.read("out/lib/libcupti.so")),
        ("cupti".into(), "library".into())
    );
    assert_eq!(sandbox.json("out/manifest.json")["cuda"], "12.9.1");
    fetch(&sandbox, "LOCAL_CUDA_PATH", "--cuda 12.9.0").fails().says("holds 12.9.1");
    fetch(&sandbox, "LOCAL_CUDA_PATH", "--component nvrtc").fails().says("has no nvrtc.h");
}

/// A stand-in for Python that reports these `nvidia` folders.
fn locate(sandbox: &Sandbox, importable: &[&str], arguments: &str) -> std::process::Command {
    let folders: Vec<_> = importable.iter().map(|folder| sandbox.path(folder)).collect();
    sandbox.script("python", &format!("echo '{}'", json!({"importable": folders, "hidden": []})));
    sandbox.command(&format!("locate --python ./python {arguments}"))
}

#[test]
fn locate_searches_in_a_fixed_order_and_reports_what_is_shadowed() {
    let sandbox = Sandbox::new();
    for (prefix, minor) in [("second/nvidia/nccl", 28), ("home", 27), ("conda", 26), ("loader", 21)] {
        sandbox.write(&format!("{prefix}/include/nccl.h"), nccl_header(minor));
        sandbox.write(&format!("{prefix}/lib/libnccl.so.2"), "");
    }
    sandbox.shell("mkdir -p first/nvidia/cublas/lib; ln -s libnccl.so.2 home/lib/libnccl.so").succeeds();
    let places =
        [("NCCL_HOME", "home"), ("NCCL_ROOT", "home"), ("CONDA_PREFIX", "conda"), ("LD_LIBRARY_PATH", ":loader/lib")];
    let found = locate(&sandbox, &["first/nvidia", "second/nvidia"], "--json").envs(places).outcome().json();
    assert_eq!(
        (&found["path"], &found["version"]),
        (&json!(sandbox.path("second/nvidia/nccl/lib/libnccl.so.2")), &json!("2.28.3"))
    );
    assert_eq!(
        (0..3).map(|index| &found["shadowed"][index]["version"]).collect::<Vec<_>>(),
        ["2.27.3", "2.26.3", "2.21.3"]
    );
    assert_eq!(
        locate(&sandbox, &[], "").envs(places).outcome().stdout,
        format!("{}\n", sandbox.path("home/lib/libnccl.so.2").display())
    );
    locate(&sandbox, &[], "--min-version 2.27.3").envs(places).outcome().succeeds();
    locate(&sandbox, &[], "--min-version 2.28").envs(places).outcome().fails().says("has version 2.27.3");
}

#[test]
fn locate_lists_every_place_when_it_finds_nothing() {
    let sandbox = Sandbox::new();
    let outcome = locate(&sandbox, &["site/nvidia"], "nvshmem").env("NVSHMEM_HOME", "home").outcome().fails();
    outcome
        .says("site/nvidia (in the Python environment)")
        .says("home/lib64 (under NVSHMEM_HOME)")
        .says("/usr/local/lib (a system folder)");
    sandbox.run("locate --python ./absent").fails().says("cannot ask ./absent");
}
