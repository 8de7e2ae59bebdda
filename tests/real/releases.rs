//! One small real case for each kind of quirk. `tools/sweep` tries every release.

use crate::support::kit::kit;
use crate::support::sandbox::{Outcome, Sandbox};

fn fetch(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.run(&format!("fetch {arguments} --out cuda --source {}", kit("wheels").display()))
}

fn with_environment(sandbox: &Sandbox, script: &str) -> Outcome {
    sandbox.shell(&format!("eval \"$($CUDAPIN env cuda)\"; {script}"))
}

#[test]
fn the_release_that_jax_pins_compiles_and_links_from_a_mirror_that_pip_has_filled() {
    let (sandbox, selection) = (Sandbox::new(), "--cuda 13.0.0 --component nvcc");
    let pip = format!("PATH={:?}:$PATH PIP_NO_INDEX=1 PIP_FIND_LINKS={:?}", kit("python/bin"), kit("wheels"));
    let prewarm = format!("{pip} $CUDAPIN prewarm {selection} --source pip --distdir mirror --cache-dir first");
    sandbox.shell(&prewarm).succeeds().never_says("warning");
    sandbox.run(&format!("fetch {selection} --source mirror --out cuda")).succeeds().never_says("warning");
    sandbox.write("kernel.cu", "__global__ void k(float* x) { *x = sinf(*x); }\nint main() {}\n");
    with_environment(&sandbox, "nvcc -rdc=true kernel.cu; ./a.out; readelf -S a.out").succeeds().says(".nv_fatbin");
}

#[test]
fn the_yanked_cccl_of_cuda_12_4_is_replaced_and_never_taken() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "--cuda 12.4.1 --component cccl").succeeds().never_says("warning");
    with_environment(&sandbox, "echo '#include <nv/target>' | g++ -x c++ -fsyntax-only -").succeeds();

    sandbox.shell(&format!("cp {:?}/nvidia_cuda_cccl_cu12-12.4.127-* files", kit("wheels"))).succeeds();
    let with_only_the_old_wheel = "fetch --cuda 12.4.1 --component cccl --cache-dir old --out cuda";
    sandbox.run(with_only_the_old_wheel).fails().says("post1");
    sandbox.run(&format!("{with_only_the_old_wheel} --offline")).fails().says("post1").says("`cudapin prewarm`");
    assert!(sandbox.read("cuda/manifest.json").contains("post1"));
}

#[test]
fn the_newest_cuda_has_cmake_files_for_cccl_and_no_python() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "--cuda 13.5.1 --component nvcc").succeeds().never_says("warning");
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(a CXX)\nfind_package(CCCL CONFIG REQUIRED)\n",
    );
    with_environment(&sandbox, &format!("{:?} -S . -B build", kit("python/bin/cmake"))).succeeds();
    assert_eq!(sandbox.shell("find cuda -name '*.py'").succeeds().stdout, "");
}

#[test]
fn nvshmem_has_its_bitcode_by_the_plain_name_and_device_code_links_on_a_default_tree() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "--cuda 13.0.2 --nvshmem 3.7.2 --component nvcc,nvshmem").succeeds().never_says("warning");
    sandbox.shell("cmp cuda/lib/libnvshmem_device{,_sm_90}.bc").succeeds();
    let source = "#include <nvshmem.h>\n__global__ void k(int* pe) { *pe = nvshmem_my_pe(); }\nint main() {}\n";
    sandbox.write("kernel.cu", source);
    with_environment(&sandbox, "nvcc -arch=sm_80 -rdc=true kernel.cu -lnvshmem_device -lnvshmem_host").succeeds();
}

#[test]
fn clang_compiles_a_kernel_with_the_manuals_command() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, "--cuda 13.0.2 --component nvcc,curand:headers").succeeds();
    assert!(!sandbox.path("cuda/lib/libcurand.so").exists());
    let kernel = "__global__ void k(float* x) { *x = sinf(*x); }";
    let main = "int main() { int version; cudaRuntimeGetVersion(&version); printf(\"%d\", version); }";
    sandbox.write("kernel.cu", format!("#include <cstdio>\n{kernel}\n{main}\n"));
    let clang = format!("{:?} -O2 --cuda-path=cuda --cuda-gpu-arch=sm_80", kit("clang/bin/clang++-22"));
    let script = format!("{clang} -c kernel.cu; g++ kernel.o -Lcuda/lib -lcudart_static; readelf -S a.out; ./a.out");
    sandbox.shell(&script).succeeds().says(".nv_fatbin").says("13000");
}
