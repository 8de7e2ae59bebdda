//! Programs that use each library, and the compiler, in Bazel's sandbox.

use crate::support::archives::file;
use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::kit;
use crate::support::sandbox::Outcome;
use crate::tree::KERNEL;

const CUDA_13: &str = "--repo_env=HERMETIC_CUDA_VERSION=13.0.2 --repo_env=HERMETIC_CUDNN_VERSION=9.13.0 --repo_env=HERMETIC_NVSHMEM_VERSION=3.3.24";
const PREFIX: &str = "third_party/gpus/cuda/include";
const NVRTC_CALL: &str = r#"nvrtcProgram p; nvrtcCreateProgram(&p, "__global__ void k() {}", "k.cu", 0, 0, 0); return nvrtcCompileProgram(p, 0, 0)"#;

/// Copies its declared inputs first, so that nvcc cannot find an undeclared file beside its real self.
pub const COMPILE_KERNEL: &str = "genrule(
    name = 'kernel', srcs = ['kernel.cu', '@cuda_nvcc//:bin/nvcc', '@cuda_nvcc//:toolkit'], outs = ['program'],
    cmd = 'cp -RL $$(dirname $(location @cuda_nvcc//:bin/nvcc))/.. root && root/bin/nvcc -arch=sm_80 $(location kernel.cu) -o $@',
)";

fn workspace() -> Workspace {
    Workspace::with_cudapin(Flavor::Bzlmod7, kit("wheels").to_str().unwrap())
}

fn dynamic_section(workspace: &Workspace, name: &str) -> Outcome {
    workspace.sandbox.shell(&format!("readelf -d ws/bazel-bin/{name}/{name}")).succeeds()
}

#[test]
fn a_program_for_each_library_runs_with_both_include_spellings() {
    let workspace = workspace();
    let version = |function: &str| format!("int v = -1; return {function}(MAJOR_VERSION, &v) || v < 10");
    for (name, prefix, header, body) in [
        ("cudart", PREFIX, "cuda_runtime.h", "return cudaGetErrorName(cudaErrorInvalidValue)[9] != 'I'".into()),
        ("cublas", PREFIX, "cublas_v2.h", version("cublasGetProperty")),
        ("cufft", PREFIX, "cufft.h", version("cufftGetProperty")),
        ("cusolver", PREFIX, "cusolverDn.h", version("cusolverGetProperty")),
        ("cusparse", PREFIX, "cusparse.h", version("cusparseGetProperty")),
        ("curand", PREFIX, "curand.h", version("curandGetProperty")),
        ("nvrtc", PREFIX, "nvrtc.h", NVRTC_CALL.into()),
        (
            "cupti",
            "third_party/gpus/cuda/extras/CUPTI/include",
            "cupti.h",
            "uint32_t v; return cuptiGetVersion(&v) || v != CUPTI_API_VERSION".into(),
        ),
        ("cudnn", "third_party/gpus/cudnn", "cudnn.h", "return cudnnGetVersion() != 91300".into()),
    ] {
        for (package, path) in
            [(name.to_owned(), header.to_owned()), (format!("{name}_prefixed"), format!("{prefix}/{header}"))]
        {
            workspace.add_test(
                &package,
                &format!("#include \"{path}\"\nint main() {{ {body}; }}\n"),
                &format!("deps = ['@cuda_{name}//:{name}']"),
            );
        }
    }
    workspace.add_test("nvshmem", "#include \"third_party/nvshmem/nvshmem_host.h\"\nint main() { int major, minor; nvshmem_info_get_version(&major, &minor); }", "deps = ['@nvidia_nvshmem//:nvshmem']");
    workspace.write("kernel.cu", KERNEL);
    workspace.write("BUILD.bazel", COMPILE_KERNEL);
    workspace.run(&format!("test //... --spawn_strategy=sandboxed {CUDA_13}")).succeeds().says("19 tests pass");

    dynamic_section(&workspace, "cublas").says("$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../nvidia/cu13/lib");
    dynamic_section(&workspace, "cudnn").says("$ORIGIN/../nvidia/cudnn/lib");
    dynamic_section(&workspace, "nvrtc").says("[libnvrtc.so.13]").never_says("[libnvrtc-builtins");
    workspace.sandbox.shell("find ws/bazel-bin/nvrtc/nvrtc.runfiles/").says("libnvrtc-builtins.so.13.0");

    let compiler = workspace.repository("cuda_nvcc");
    assert!(workspace.sandbox.read(&format!("{compiler}/include/cuda.h")).contains("#define CUDA_VERSION 13000"));
    workspace.sandbox.shell(&format!("clang++ -v --cuda-path={compiler}")).says("Found CUDA installation");
    let declared = workspace.run(&format!("cquery --output=files @cuda_nvcc//:bin {CUDA_13}")).succeeds();
    declared.says("cuda_nvcc/nvvm/bin/cicc");
    workspace.run(&format!("build @nvidia_nvshmem//:libnvshmem_device @cuda_nvvm//:nvvm {CUDA_13}")).succeeds();
    workspace.sandbox.shell("ls -L ws/bazel-bin/external/*nvidia_nvshmem/lib/libnvshmem_device.bc ws/bazel-bin/external/*cuda_nvvm/nvvm/libdevice/libdevice.10.bc").succeeds();

    workspace
        .run(&format!("test //cudart --@cudapin//bazel:link_cuda_static_libs --no@cudapin//bazel:cuda_rpath {CUDA_13}"))
        .succeeds();
    dynamic_section(&workspace, "cudart").never_says("libcudart").never_says("nvidia/");
}

#[test]
fn nvrtc_12_finds_its_builtins_too() {
    let workspace = workspace();
    workspace.add_test(
        "nvrtc",
        &format!("#include <nvrtc.h>\nint main() {{ {NVRTC_CALL}; }}"),
        "deps = ['@cuda_nvrtc//:nvrtc']",
    );
    workspace.run("test //nvrtc --repo_env=HERMETIC_CUDA_VERSION=12.9.1").succeeds();
    dynamic_section(&workspace, "nvrtc").says("nvidia/cuda_nvrtc/lib").never_says("[libnvrtc-builtins");
}

/// No wheel holds these, so the archives are made up, with small real libraries in them.
#[test]
fn the_user_mode_driver_and_static_libraries_link_when_their_flags_are_set() {
    let workspace = Workspace::with_cudapin(Flavor::Bzlmod7, "../files");
    let built = |function: &str, command: &str| {
        workspace
            .sandbox
            .shell(&format!(
                "echo 'int {function}(void) {{ return 7; }}' >f.c; rm -f f.out; gcc -fPIC -c f.c; {command}"
            ))
            .succeeds();
        std::fs::read(workspace.sandbox.path("f.out")).unwrap()
    };
    let shared = |path: &str, soname: &str, function: &str| {
        file(path, built(function, &format!("gcc -shared f.o -Wl,-soname,{soname} -o f.out")))
    };
    let archive = |path: &str, function: &str| file(path, built(function, "ar rc f.out f.o"));
    let archives = [
        (
            "cuda_cudart",
            vec![
                file("include/cuda.h", ""),
                shared("lib/libcudart.so.13", "libcudart.so.13", "runtime"),
                archive("lib/libcudart_static.a", "runtime"),
            ],
        ),
        ("cuda_crt", vec![file("include/crt/host_config.h", "")]),
        ("cuda_cccl", vec![file("include/nv/target", "")]),
        ("cuda_culibos", vec![archive("lib/libculibos.a", "os")]),
        (
            "libcublas",
            vec![
                file("include/cublas_v2.h", ""),
                archive("lib/libcublas_static.a", "blas"),
                archive("lib/libcublasLt_static.a", "light"),
            ],
        ),
        (
            "nvidia_driver",
            vec![
                shared("lib/libcuda.so.580.65.06", "libcuda.so.1", "driver"),
                shared("lib/libnvidia-ptxjitcompiler.so.580.65.06", "libnvidia-ptxjitcompiler.so.1", "jit"),
            ],
        ),
    ];
    workspace.sandbox.publish_archives("13.99.0", &archives.map(|(key, members)| (key, "linux-x86_64", members)));
    workspace.sandbox.run("lock --cuda 13.99.0 --lock ws/cudapin.lock").succeeds();
    workspace.configure("cudapin.configure(cuda = '13.99.0')");

    let source = "#include <dlfcn.h>\nextern \"C\" int driver();\nint main() { return driver() != 7 || !dlsym(dlopen(\"libcuda.so\", RTLD_NOW | RTLD_NOLOAD), \"driver\"); }";
    workspace.add_test("umd", source, "deps = ['@cuda_cudart//:cudart']");
    workspace.run("build //umd").fails().says("undefined reference");
    workspace.run("test //umd --@cuda_driver//:include_cuda_umd_libs").succeeds();
    dynamic_section(&workspace, "umd")
        .says("[libcuda.so.1]")
        .says("[libcuda.so]")
        .says("[libnvidia-ptxjitcompiler.so.1]");

    let source = "extern \"C\" int blas(), light(), runtime(), os();\nint main() { return blas() + light() + runtime() + os() != 28; }";
    workspace.add_test("archives", source, "deps = ['@cuda_cublas//:cublas', '@cuda_cudart//:cudart']");
    workspace.run("test //archives --@cudapin//bazel:link_cuda_static_libs").succeeds();
}
