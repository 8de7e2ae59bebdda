//! The compiler of a tree is whole: it works with old and new versions of glibc, and links with LTO.

use crate::support::bazel::MODULE;
use crate::support::kit::kit;
use crate::support::sandbox::{Sandbox, component};
use crate::tree::fetch_real;

/// Calls each function that glibc has taken up, on the GPU and on the host.
const MATH: &str = "#include <cmath>
__global__ void k(float* x, double* y) { *x = rsqrtf(*x) + sinpif(*x) + cospif(*x); *y = rsqrt(*y) + sinpi(*y) + cospi(*y); }
int main(int n, char**) { return rsqrt(4.0 * n) != 0.5 || rsqrtf(4.f * n) != .5f || sinpi(0.5 * n) != 1 || cospif(n) != -1; }
";

/// The options that make nvcc take the headers of glibc 2.43.
fn recent_glibc() -> String {
    format!("-D__GLIBC_MINOR__=43 -Xcompiler -isysroot,{}", kit("recent-glibc").display())
}

fn compiles_with_either_glibc(sandbox: &Sandbox) {
    sandbox.write("math.cu", MATH);
    let nvcc = "cuda/bin/nvcc -O2 -arch=sm_80 -Werror all-warnings -Xcompiler -Wall,-Werror math.cu";
    sandbox.shell(&format!("{nvcc} -o math; ./math; {nvcc} -c {}", recent_glibc())).succeeds();
}

#[test]
fn the_quick_start_compiles_with_this_machines_glibc_and_a_recent_one() {
    let sandbox = Sandbox::new();
    let readme = std::fs::read_to_string(format!("{MODULE}/README.md")).unwrap();
    let is_step = |line: &&str| ["cudapin fetch ", "eval ", "nvcc "].iter().any(|start| line.starts_with(start));
    let steps: Vec<_> = readme.lines().filter(is_step).take(3).collect();
    let script = format!(
        "cudapin() {{ $CUDAPIN \"$@\"; }}; export CUDAPIN_SOURCES={:?}; ln -s {MODULE:?}/tests tests; {}; {} -c {}",
        kit("wheels"),
        steps.join("\n"),
        steps[2],
        recent_glibc()
    );
    sandbox.shell(&script).succeeds().never_says("warning");
    compiles_with_either_glibc(&sandbox);
    let manifest = sandbox.json("cuda/manifest.json");
    assert_eq!(component(&manifest, "crt")["corrections"], serde_json::json!(["glibc-2.42-rsqrt"]));

    // A tree for compiling does not grow for LTO, until it is asked to.
    assert!(!sandbox.path("cuda/nvvm/lib64").exists());
    fetch_real(&sandbox, "--cuda 13.0.2 --component nvcc,nvvm:libs --parts headers,tools,stubs --out cuda");
    sandbox.shell("cuda/bin/nvcc -dlto -rdc=true -arch=sm_80 math.cu -o lto; ./lto").succeeds();
}

#[test]
fn a_cross_build_links_with_lto() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.0.2 --component nvcc --platform aarch64 --out cuda");
    sandbox.write("math.cu", MATH);
    let nvcc = "cuda/bin/nvcc -ccbin aarch64-linux-gnu-g++ -dlto -rdc=true -arch=sm_80 math.cu -o lto";
    sandbox.shell(&format!("{nvcc}; qemu-aarch64 -L /usr/aarch64-linux-gnu ./lto")).succeeds();
}

#[test]
fn only_the_releases_that_need_it_are_corrected() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.5.1 --component nvcc --parts headers,tools --out cuda");
    compiles_with_either_glibc(&sandbox);
    assert!(!sandbox.read("cuda/manifest.json").contains("corrections"));
}

#[test]
fn env_refuses_the_host_compilers_that_nvccs_own_header_refuses() {
    let sandbox = Sandbox::new();
    for cuda in ["12.9.1", "13.0.2", "13.5.1"] {
        fetch_real(&sandbox, &format!("--cuda {cuda} --component cudart --parts headers --out cuda"));
        sandbox.write("cuda/bin/nvcc", "");
        for (compiler, name, majors) in [("g++", "__GNUC__", 14..=17), ("clang++", "__clang_major__", 19..=23)] {
            for major in majors {
                let pretend = format!("{compiler} -w -U{name} -D{name}={major}");
                let host = sandbox.script("host", &format!("exec {pretend} \"$@\""));
                let header = "-D__CUDACC__ -D__NVCC__ -D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__ cuda/include/crt/host_config.h";
                let is_refused = sandbox.shell(&format!("./host -E -xc++ {header}")).stderr.contains("unsupported");
                let warning = sandbox.shell(&format!("NVCC_CCBIN={host:?} $CUDAPIN env cuda")).succeeds().stderr;
                assert_eq!(warning.contains("--gcc auto"), is_refused, "{cuda}, {compiler} {major}: {warning}");
            }
        }
    }
}
