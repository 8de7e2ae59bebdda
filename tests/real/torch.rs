//! The README's one command, on the real PyTorch and with no GPU.

use crate::support::bazel::MODULE;
use crate::support::kit::{kit, python, wheel};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{Outcome, Sandbox};

/// Calls the extension in the three ways that need no GPU.
const CALLS: &str = "import scaled, torch
print(scaled.runtime_version()[0])
for factor in (0, 2):
    try:
        scaled.scale(torch.ones(3), factor)
    except RuntimeError as error:
        print(error)";

/// Calls cuBLAS, and opens NVRTC as DeepEP and CuPy do.
const PROGRAM: &str = r#"#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
  int major;
  char nvrtc[4096];
  cublasGetProperty(MAJOR_VERSION, &major);
  snprintf(nvrtc, sizeof nvrtc, "%s/lib64/libnvrtc.so", getenv("CUDA_HOME"));
  printf("%d %d\n", major, dlopen(nvrtc, RTLD_NOW) != NULL);
}"#;

const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.25)\nproject(scaled CXX)\nfind_package(Torch REQUIRED)
add_library(scaled SHARED kernel.cu)\ntarget_link_libraries(scaled torch)\n";

/// The extension's source, and an environment that sees the kit's torch but installs into the sandbox.
fn with_extension() -> Sandbox {
    let sandbox = Sandbox::new();
    let share = format!("echo {:?}/lib/*/site-packages >\"$(echo venv/lib/*/site-packages)/torch.pth\"", kit("torch"));
    let copy =
        format!("cp -R {MODULE:?}/tests/e2e/torch_extension project; ln -s {:?} venv/bin", kit("torch/bin/ninja"));
    sandbox.shell(&format!("{:?} -m venv venv; {share}; {copy}", python())).succeeds();
    sandbox.write("calls.py", CALLS);
    sandbox
}

fn script(commands: &str) -> String {
    format!(". venv/bin/activate; export PIP_NO_INDEX=1 PIP_QUIET=1 CUDA_VISIBLE_DEVICES=; cd project; {commands}")
}

#[track_caller]
fn assert_works(outcome: Outcome) {
    let printed = outcome.succeeds().stdout;
    assert!(
        printed.ends_with("13000\nscaling 3 values by 0 would lose them\nthe 3 values are not on a GPU\n"),
        "{printed}"
    );
}

#[test]
fn one_command_builds_an_extension_from_the_compiler_alone() {
    let (sandbox, nginx) = (with_extension(), Nginx::serve(&kit("wheels")));
    let run = |commands: &str| sandbox.shell(&format!("export CUDAPIN_SOURCES={}; {}", nginx.url, script(commands)));
    let install = run("$CUDAPIN run -- pip install --no-build-isolation .");
    install.succeeds().says("matching the active Python environment").says("CUDA 13.0.2").says("there is no GPU here");
    let downloaded = total(&nginx.take_log());
    assert!((50_000_000..=120_000_000).contains(&downloaded), "{downloaded}");
    assert_works(run("cd ..; python calls.py"));

    run("$CUDAPIN run -- pip wheel --no-build-isolation --no-deps --wheel-dir dist .").succeeds();
    assert_eq!(total(&nginx.take_log()), 0);
    run("$CUDAPIN audit dist/*.whl --python ../venv --provided-by torch").succeeds().says("0 warnings");
    let unpack = format!("unzip -qj {:?} '*/bin/cuobjdump'; chmod +x cuobjdump", wheel("nvidia_cuda_cuobjdump"));
    let kernels = run(&format!("{unpack}; ./cuobjdump --list-elf ../venv/lib/*/site-packages/_scaled*"));
    kernels.succeeds().says("sm_75").says("sm_120");

    // setuptools' build folder is newer than the sources. torch itself knows no `10.0f`.
    run("$CUDAPIN run --compute-capabilities sm_100f -- pip install --no-build-isolation .").succeeds();
    let kernels = run("./cuobjdump --list-elf ../venv/lib/*/site-packages/_scaled*");
    kernels.succeeds().says("sm_100a").says("sm_103a").never_says("sm_75");
}

#[test]
fn a_program_starts_on_the_environments_libraries_and_another_torch_is_refused() {
    let sandbox = with_extension();
    sandbox.write("project/main.c", PROGRAM);
    sandbox.write("other/torch/version.h", "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 12\n");
    let run = |command: &str| sandbox.shell_with_real_sources(&script(&format!("$CUDAPIN run -- {command}")));
    let libraries = "-Wl,--no-as-needed -lcublas -lcudart -lcufile -lcudnn_graph";
    assert_eq!(run(&format!("sh -c 'cc main.c {libraries} -o main && ./main'")).succeeds().stdout, "13 1\n");
    run("nvcc -I../other -E kernel.cu").fails().says("matched torch 2.11.0, but this build has another");
}

#[test]
fn with_the_pinned_gcc_an_error_thrown_in_cpp_arrives_in_python() {
    let sandbox = with_extension();
    let build = "$CUDAPIN run --gcc auto --compute-capabilities sm_90 -- pip";
    let commands = format!(
        "{build} wheel --no-build-isolation --no-deps --wheel-dir dist .; {build} install --no-build-isolation .
         $CUDAPIN audit dist/*.whl --python ../venv --provided-by torch; cd ..; python calls.py"
    );
    assert_works(sandbox.shell_without_compilers(&script(&commands)));
}

#[test]
fn with_the_pinned_gcc_cmake_finds_torch() {
    let sandbox = with_extension();
    sandbox.write("project/CMakeLists.txt", CMAKE_LISTS);
    // No environment is matched, so torch's probe starts only if the tree brings the real runtime itself.
    let run = format!(
        "$CUDAPIN run --cuda 13.0.2 --component nvcc,cublas,nvrtc,nvtx --gcc auto --compute-capabilities sm_90 -- {:?}",
        kit("python/bin/cmake")
    );
    let configure =
        format!("-GNinja -B build -DCMAKE_PREFIX_PATH=$(echo {:?}/lib/*/site-packages/torch)", kit("torch"));
    let commands = format!("{run} {configure}; {run} --build build --verbose");
    sandbox.shell_with_real_sources(&script(&commands)).succeeds().says("Header version is: 13.0").says("code=sm_90");
}
