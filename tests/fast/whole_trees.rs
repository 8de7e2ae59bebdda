//! A tree has all that its files need, and nothing that would hide the system's libraries.

use serde_json::json;

use crate::support::archives::{file, link};
use crate::support::sandbox::{Sandbox, component};

#[test]
fn static_libraries_bring_the_static_libraries_that_they_call() {
    let sandbox = Sandbox::new();
    let archive = |name: &str, source: &str| {
        sandbox.write("a.c", source);
        sandbox.shell("rm -f a.a; cc -c a.c; ar rc a.a a.o").succeeds();
        file(&format!("lib/lib{name}.a"), std::fs::read(sandbox.path("a.a")).unwrap())
    };
    let header = |name: &str| file(&format!("include/{name}.h"), "");
    let archives = [
        (
            "libnvjitlink",
            vec![header("nvJitLink"), archive("nvJitLink_static", "int ptx(); int jit() { return ptx(); }")],
        ),
        ("libnvptxcompiler", vec![header("nvPTXCompiler"), archive("nvptxcompiler_static", "int ptx() { return 0; }")]),
        (
            "libcurand",
            vec![header("curand"), archive("curand_static", "int os(), rt(); int draw() { return os() + rt(); }")],
        ),
        ("cuda_culibos", vec![archive("culibos", "int os() { return 0; }")]),
        ("cuda_cudart", vec![header("cuda_runtime"), archive("cudart_static", "int rt() { return 0; }")]),
        ("cuda_crt", vec![header("crt/host_config")]),
        ("cccl", vec![header("nv/target")]),
    ];
    sandbox.publish_archives("13.99.0", &archives.map(|(key, members)| (key, "linux-x86_64", members)));
    let selection = "--cuda 13.99.0 --component nvjitlink,curand --parts headers,static";
    sandbox.write("main.c", "int jit(), draw(); int main() { return jit() + draw(); }");
    let build = "cc main.c -Wl,--start-group out/lib/*.a -Wl,--end-group; ./a.out";
    sandbox.shell(&format!("$CUDAPIN lock {selection}; $CUDAPIN fetch {selection} --out out; {build}")).succeeds();

    for name in ["cublas", "cufft", "cusolver", "cusparse", "npp", "nvjpeg"] {
        let manifest = sandbox.run(&format!("resolve --json --cuda 13.0.2 --component {name}:static")).json();
        assert_eq!(component(&manifest, "culibos")["parts"], json!(["static"]), "{name}");
    }
}

#[test]
fn the_drivers_archive_hides_no_loader_of_the_system() {
    let sandbox = Sandbox::new();
    let names =
        ["libcuda.so.600.1", "libGL.so.1.7.0", "libEGL.so.1.1.0", "libEGL_nvidia.so.600.1", "libOpenCL.so.1.0.0"];
    let mut driver: Vec<_> = names.iter().map(|name| file(&format!("lib/{name}"), "driver")).collect();
    driver.push(link("lib/libcuda.so.1", names[0]));
    let runtime = vec![file("lib/libcudart.so.13", ""), file("lib/libOpenCL.so.1.0.0", "runtime")];
    sandbox.publish_archives(
        "13.1.99",
        &[("nvidia_driver", "linux-x86_64", driver), ("cuda_cudart", "linux-x86_64", runtime)],
    );
    let selection = "--cuda 13.1.99 --component driver,cudart --parts libs --no-deps";
    sandbox.shell(&format!("$CUDAPIN lock {selection}; $CUDAPIN fetch {selection} --out out")).succeeds();
    let libraries = sandbox.shell("cd out/lib; echo lib*GL*").succeeds().stdout;
    assert_eq!(libraries, "libEGL_nvidia.so libEGL_nvidia.so.600.1\n");
    assert_eq!(sandbox.read("out/lib/libOpenCL.so.1.0.0"), "runtime");
}

#[test]
fn every_requirement_ends_below_the_next_soname() {
    let sandbox = Sandbox::new();
    let resolve = |selection: &str| sandbox.run(&format!("resolve --json {selection}")).json();
    let old = resolve("--cuda 12.1.1 --cudnn 8.9.7 --nccl 2.27.7");
    assert_eq!(component(&old, "cudnn")["requirement"], "nvidia-cudnn-cu12>=8.9.7.29,<9");
    // The SONAME of CUDA 11's CUPTI has the minor version too.
    let oldest = resolve("--cuda 11.8.0 --component cupti");
    assert_eq!(component(&oldest, "cupti")["requirement"], "nvidia-cuda-cupti-cu11>=11.8.87,<11.9");
    let new = resolve("--cuda 13.0.2 --cudnn 9.13.0 --nccl 2.28.9 --nvshmem 3.3.24");
    for entry in [old, new].iter().flat_map(|manifest| manifest["components"].as_array().unwrap()) {
        assert!(entry["requirement"].as_str().is_none_or(|requirement| requirement.contains(",<")), "{entry}");
    }
}

#[test]
fn the_sbom_gives_nvtx_the_licence_of_its_own_file() {
    let sandbox = Sandbox::new();
    let sbom =
        sandbox.shell("$CUDAPIN resolve --json --cuda 13.0.2 --component nvtx >manifest.json; $CUDAPIN sbom .").json();
    assert_eq!(component(&sbom, "nvtx")["licenses"][0]["expression"], "Apache-2.0 WITH LLVM-exception");
}
