//! The layouts that `locate` and `LOCAL_*_PATH` share, and what `locate` says of each copy.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox};

/// Runs `locate` with a stand-in for Python whose only package folder is `site`.
fn locate(sandbox: &Sandbox, arguments: &str) -> Command {
    sandbox.script("python", &format!("echo '{}'", json!({"importable": [], "hidden": [sandbox.path("site/nvidia")]})));
    sandbox.command(&format!("locate --python ./python {arguments}"))
}

fn found(sandbox: &Sandbox, name: &str, variable: &str, value: &str) -> Value {
    locate(sandbox, &format!("{name} --json")).env(variable, value).outcome().json()
}

fn nvshmem_header(minor: u32) -> String {
    let numbers = [("MAJOR", 3), ("MINOR", minor), ("PATCH", 1)];
    numbers.map(|(name, number)| format!("#define NVSHMEM_VENDOR_{name}_VERSION {number}\n")).concat()
}

#[test]
fn nvidias_debs_and_rpms_give_the_build_for_the_cuda_major() {
    for lib in ["lib/x86_64-linux-gnu", "lib64"].map(|lib| lib.replace("x86_64", std::env::consts::ARCH)) {
        let sandbox = Sandbox::new();
        for (major, minor) in [(12, 8), (13, 9)] {
            sandbox.write(&format!("usr/include/nvshmem_{major}/nvshmem.h"), "");
            sandbox.write(&format!("usr/include/nvshmem_{major}/c_api/nvshmem_version.h"), nvshmem_header(minor));
            sandbox.write(&format!("usr/{lib}/nvshmem/{major}/libnvshmem_host.so.3"), format!("for {major}"));
        }
        let newest = found(&sandbox, "nvshmem", "NVSHMEM_HOME", "usr");
        assert_eq!(
            (&newest["version"], &newest["cuda_major"], &newest["headers"]),
            (&json!("3.9.1"), &json!(13), &json!(sandbox.path("usr/include/nvshmem_13")))
        );
        assert_eq!(newest["shadowed"][0]["version"], "3.8.1");

        let fetch = |cuda: &str| {
            let arguments = format!("fetch --cuda {cuda} --component nvshmem --parts libs --out out");
            sandbox.command(&arguments).env("LOCAL_NVSHMEM_PATH", "usr").outcome()
        };
        for (cuda, library) in [("12.9.1", "for 12"), ("13.0.2", "for 13")] {
            fetch(cuda).succeeds();
            assert_eq!(sandbox.read("out/lib/libnvshmem_host.so.3"), library);
        }
        sandbox.shell("rm -r usr/include/nvshmem_13").succeeds();
        fetch("13.0.2").fails().says("LOCAL_NVSHMEM_PATH holds NVSHMEM for CUDA 12");
    }
}

#[test]
fn nvidias_installer_and_conda_are_searched_below_cuda_path() {
    let sandbox = Sandbox::new();
    let target = format!("cuda/targets/{}-linux", if cfg!(target_arch = "aarch64") { "sbsa" } else { "x86_64" });
    let record = json!({"cuda": {"version": "12.9.1"}, "cuda_nvcc": {"version": "12.9.86"}});
    sandbox.write("cuda/version.json", record.to_string());
    for path in ["extras/CUPTI/include/cupti.h", "extras/CUPTI/lib64/libcupti.so.12", "bin/nvcc"] {
        sandbox.write(&format!("cuda/{path}"), "");
    }
    sandbox.write("cuda/nvvm/libdevice/libdevice.10.bc", "");
    sandbox.write("cuda/lib/libcudnn.so.9", "");
    sandbox.write(&format!("{target}/include/cuda_runtime.h"), "");
    sandbox.write(&format!("{target}/lib/libcudart.so.12.9.79"), "");
    sandbox.shell(&format!("ln -s ../../{target}/lib/libcudart.so.12.9.79 cuda/lib/libcudart.so.12")).succeeds();

    let facts = |name: &str, variable: &str| {
        let found = found(&sandbox, name, variable, "cuda");
        json!([found["path"], found["version"], found["headers"]])
    };
    let at = |path: &str| sandbox.path(&format!("cuda/{path}"));
    let headers = sandbox.path(&format!("{target}/include"));
    assert_eq!(facts("cudart", "CONDA_PREFIX"), json!([at("lib/libcudart.so.12"), "12.9.79", headers]));
    let cupti = json!([at("extras/CUPTI/lib64/libcupti.so.12"), null, at("extras/CUPTI/include")]);
    assert_eq!(facts("cupti", "CUDA_PATH"), cupti);
    assert_eq!(facts("nvcc", "CUDA_PATH"), json!([at("bin/nvcc"), "12.9.86", null]));
    assert_eq!(facts("libdevice", "CUDA_HOME"), json!([at("nvvm/libdevice/libdevice.10.bc"), "12.9.86", null]));
    assert_eq!(facts("cudnn", "CUDNN_PATH"), json!([at("lib/libcudnn.so.9"), null, null]));
    sandbox.run("locate gcc").fails().says("libdevice, ").says("nccl, ").says("nvcc, ");
}

#[test]
fn a_tool_in_a_wheel_has_the_version_of_the_wheel_that_holds_it() {
    for (package, wheels, version) in [
        ("cuda_nvcc", ["nvidia_cuda_nvcc_cu12-12.9.86", "nvidia_nvvm-13.0.88"], "12.9.86"),
        ("cu13", ["nvidia_cuda_nvcc-13.0.48", "nvidia_nvvm-13.0.88"], "13.0.88"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("site/nvidia/{package}/nvvm/libdevice/libdevice.10.bc"), "");
        for wheel in wheels {
            sandbox.write(&format!("site/{wheel}.dist-info/METADATA"), "");
        }
        let found = locate(&sandbox, "libdevice --json").outcome().json();
        assert_eq!((&found["version"], &found["warnings"]), (&json!(version), &json!([])));
    }
}

#[test]
fn a_fetched_tree_has_the_versions_of_its_manifest() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&format!("fetch {SELECTION} --out tree")).succeeds();
    // A wheel's libraries have no full version in their names.
    sandbox.shell("rm tree/lib/libcudart.so*; touch tree/lib/libcudart.so.13").succeeds();
    let cudart = found(&sandbox, "cudart --min-version 13.99", "CUDA_HOME", "tree");
    assert_eq!(
        (&cudart["path"], &cudart["version"], &cudart["cuda_major"]),
        (&json!(sandbox.path("tree/lib/libcudart.so.13")), &json!("13.99.1"), &json!(13))
    );
}

#[test]
fn it_warns_when_the_loader_would_take_another_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("site/nvidia/nccl/lib/libnccl.so.2", "");
    sandbox.write("old/libnccl.so.2", "");
    let warnings = |folders: &str| found(&sandbox, "nccl", "LD_LIBRARY_PATH", folders)["warnings"].to_string();
    let expected = format!("the loader would take another copy: {}", sandbox.path("old/libnccl.so.2").display());
    assert!(warnings("old:site/nvidia/nccl/lib").contains(&expected));
    assert_eq!(warnings("site/nvidia/nccl/lib:old"), "[]");
}

#[test]
fn a_library_in_a_stubs_folder_is_never_found() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/stubs/libnvshmem_host.so", "");
    sandbox.shell("ln -s stubs/libnvshmem_host.so tree/lib/libnvshmem_host.so.3").succeeds();
    let places = [("NVSHMEM_HOME", "tree"), ("LD_LIBRARY_PATH", "tree/lib/stubs")];
    locate(&sandbox, "nvshmem").envs(places).outcome().fails().says("no libnvshmem_host.so was found");
}

#[test]
fn the_hpc_sdk_gives_the_libraries_of_one_cuda_release() {
    let sandbox = Sandbox::new();
    for (release, packed) in [("12.9", 12090), ("13.0", 13000)] {
        sandbox.write(&format!("sdk/cuda/{release}/include/cuda.h"), format!("#define CUDA_VERSION {packed}\n"));
        sandbox.write(&format!("sdk/cuda/{release}/bin/nvcc"), "");
        for (folder, name) in
            [(format!("math_libs/{release}"), "curand"), (format!("comm_libs/{release}/nccl"), "nccl")]
        {
            let header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 28\n#define NCCL_PATCH 9\n";
            sandbox.write(&format!("sdk/{folder}/include/{name}.h"), header);
            sandbox.write(&format!("sdk/{folder}/lib64/lib{name}.so.2"), release);
        }
    }
    sandbox.shell("cd sdk; ln -s 12.9/{bin,include} cuda; ln -s 12.9/{include,lib64} math_libs").succeeds();
    for (variable, root, release) in
        [("CUDA_HOME", "sdk/cuda/13.0", "13.0"), ("CUDA_HOME", "sdk/cuda", "12.9"), ("NVHPC_ROOT", "sdk", "12.9")]
    {
        for name in ["curand", "nccl"] {
            let path = found(&sandbox, name, variable, root)["path"].clone();
            assert_eq!(sandbox.read(path.as_str().unwrap()), release, "{name} below {root}");
        }
        let mut fetch = sandbox.command("fetch --component curand,nccl --no-deps --parts libs --out out");
        fetch.envs([("LOCAL_CUDA_PATH", root), ("LOCAL_NCCL_PATH", root)]).outcome().succeeds();
        assert_eq!([sandbox.read("out/lib/libcurand.so.2"), sandbox.read("out/lib/libnccl.so.2")], [release; 2]);
    }
}

#[test]
fn a_linker_script_is_never_found() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/libnvshmem_host.so", "/* A linker script */\nINPUT(stubs/libnvshmem_host.so)\n");
    locate(&sandbox, "nvshmem").env("NVSHMEM_HOME", "tree").outcome().fails();
}
