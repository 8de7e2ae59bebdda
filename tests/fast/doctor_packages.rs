//! `doctor` on imitated environments whose packages do not fit together.

use crate::doctor::{doctor_after, install};
use crate::support::archives::{file, record};
use crate::support::gpu::{Code, container};
use crate::support::sandbox::{Outcome, Sandbox};

fn doctor(sandbox: &Sandbox) -> Outcome {
    doctor_after(sandbox, "")
}

fn calling(sandbox: &Sandbox, function: &str, flags: &str) -> Vec<u8> {
    sandbox.compile("_a.so", &format!("int call() {{ return {function}(); }}"), &format!("-shared {flags}"))
}

fn defining(sandbox: &Sandbox, soname: &str, function: &str) -> Vec<u8> {
    sandbox.compile_library(soname, &format!("int {function}() {{}}"), "")
}

/// A torch for CUDA 13 whose `c10::check` takes a string of the new ABI.
fn with_torch(version: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let runtime = defining(&sandbox, "libcudart.so.13", "cudaMalloc");
    install(&sandbox, "nvidia_cuda_runtime-13.0.96", &[("nvidia/cu13/lib/libcudart.so.13", &runtime)], &[]);
    let flags = "libcudart.so.13 -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../../nvidia/cu13/lib'";
    let c10 = sandbox.compile_library("libc10.so", "int _ZN3c105checkENSt7__cxx1112basic_stringE() {}", flags);
    install(
        &sandbox,
        &format!("torch-{version}"),
        &[("torch/lib/libc10.so", &c10)],
        &["nvidia-cuda-runtime==13.0.96.*"],
    );
    sandbox
}

#[test]
fn an_extension_for_another_torch_or_a_later_cuda_is_told_what_it_lacks() {
    let sandbox = with_torch("2.11.0");
    let with = |function: &str, flags: &str| {
        install(&sandbox, "a-1", &[("a/_a.so", &calling(&sandbox, function, flags))], &[]);
        doctor(&sandbox)
    };
    with("_ZN3c105checkENSt7__cxx1112basic_stringE", "libc10.so").succeeds();
    let old_abi = with("_ZN3c105checkESs", "libc10.so").fails().says("a 1 was not built for torch 2.11.0");
    old_abi.says("the symbol _ZN3c105checkESs, which libc10.so does not have");
    with("cublasCreate_v2", "libc10.so").fails().says("cublasCreate_v2, which no library that it links defines");

    let later = with("cudaLater", "libc10.so libcudart.so.13")
        .fails()
        .says("the symbol cudaLater")
        .says("libcudart.so.13 (version 13.0.96");
    later.says("the cure breaks a requirement: torch 2.11.0 requires nvidia-cuda-runtime==13.0.96.*");
}

#[test]
fn a_companion_of_another_torch_is_replaced_and_gets_no_runtime() {
    let sandbox = with_torch("2.11.0");
    sandbox.compile_library("libcudart.so.12", "", "");
    let for_12 = sandbox.compile("_C.so", "", "-shared libc10.so libcudart.so.12");
    install(&sandbox, "torchvision-0.22.0", &[("torchvision/_C.so", &for_12)], &["torch (==2.7.0)"]);
    // This one does not even require torch.
    install(&sandbox, "torchaudio-2.7.0", &[("torchaudio/_C.so", &for_12)], &[]);
    let diagnosis = doctor(&sandbox).fails().says("1 problem").never_says("runtime-cu12").never_says("breaks");
    let diagnosis = diagnosis.says("torchvision 0.22.0 was not built for torch 2.11.0: it requires torch (==2.7.0)");
    diagnosis
        .says("it is for CUDA 12, and torch for CUDA 13")
        .says("'torchaudio==2.11.*' torch==2.11.0 'torchvision==0.26.*'");
}

#[test]
fn six_missing_libraries_make_one_command() {
    let sandbox = Sandbox::new();
    let names = ["cudart.so.13", "cublas.so.13", "cufft.so.12", "curand.so.10", "nvrtc.so.13", "nvJitLink.so.13"];
    let libraries = names.map(|name| format!("lib{name}"));
    for name in &libraries {
        sandbox.compile_library(name, "", "");
    }
    let with_flags = |flags: &str| {
        install(
            &sandbox,
            "a-1",
            &[("a/_a.so", &sandbox.compile("_a.so", "", &format!("-shared {} {flags}", libraries.join(" "))))],
            &[],
        );
        let diagnosis = doctor(&sandbox).fails().says("1 problem");
        assert_eq!(
            (diagnosis.stdout.matches("'nvidia-").count(), diagnosis.stdout.matches("pip ").count()),
            (6, 1),
            "{}",
            diagnosis.stdout
        );
        diagnosis
    };
    with_flags("-Wl,-rpath,'$ORIGIN/../nvidia/cu13/lib'").never_says("LD_LIBRARY_PATH");
    with_flags("").says("&& export LD_LIBRARY_PATH=");

    // Python code that opens a library need not look for NVIDIA's, so the cure cannot count on it.
    let library = sandbox.compile("_a.so", "", "-shared libcudart.so.13");
    install(&sandbox, "a-1", &[("a/_a.so", &library), ("a/__init__.py", b"ctypes.CDLL(own)")], &[]);
    doctor(&sandbox).fails().says("&& export LD_LIBRARY_PATH=");
    let runtime = defining(&sandbox, "libcudart.so.13", "cudaMalloc");
    install(&sandbox, "nvidia_cuda_runtime-13.0.96", &[("nvidia/cu13/lib/libcudart.so.13", &runtime)], &[]);
    doctor(&sandbox).says("not checked: whether the Python code of a 1 opens libcudart.so.13");
}

#[test]
fn the_libstdcxx_that_is_taken_is_named() {
    let sandbox = with_torch("2.11.0");
    for (folder, version) in [("old", "GLIBCXX_3.4"), ("new", "GLIBCXX_3.4.99")] {
        sandbox.write("built/versions", format!("{version} {{ *; }};"));
        let library = sandbox.compile_library("libstdc++.so.6", "int _ZSt4initv() {}", "-Wl,--version-script=versions");
        sandbox.write(&format!("{folder}/libstdc++.so.6"), library);
    }
    install(&sandbox, "a-1", &[("a/_a.so", &calling(&sandbox, "_ZSt4initv", "libstdc++.so.6"))], &["torch"]);
    let diagnosis = doctor_after(&sandbox, "export LD_LIBRARY_PATH=old:new").fails().says("_ZSt4initv@GLIBCXX_3.4.99");
    diagnosis.says("old/libstdc++.so.6 (taken by LD_LIBRARY_PATH)").says("cure: export LD_LIBRARY_PATH=new\n");
    doctor_after(&sandbox, "export LD_LIBRARY_PATH=old").fails().says("cure: # install a newer libstdc++.so.6");
    doctor_after(&sandbox, "export LD_LIBRARY_PATH=new").succeeds();
}

#[test]
fn a_library_that_pythons_own_rpath_finds_is_updated_by_conda() {
    let sandbox = Sandbox::new();
    sandbox.write("conda/lib/libnvJitLink.so.12", defining(&sandbox, "libnvJitLink.so.12", "__nvJitLinkCreate_12_1"));
    let current = defining(&sandbox, "libnvJitLink.so.12", "__nvJitLinkCreate_12_4");
    install(&sandbox, "nvidia_nvjitlink_cu12-12.4.127", &[("nvidia/nvjitlink/lib/libnvJitLink.so.12", &current)], &[]);
    install(&sandbox, "a-1", &[("a/_a.so", &calling(&sandbox, "__nvJitLinkCreate_12_4", "libnvJitLink.so.12"))], &[]);
    sandbox.write(
        "conda/bin/python",
        sandbox.compile("python", "int main() {}", "-Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'"),
    );
    let as_conda = "export EXECUTABLE=$PWD/conda/bin/python";
    doctor_after(&sandbox, as_conda).fails().says("by the RPATH of python").says("cure: export LD_PRELOAD=");
    sandbox.write(
        "conda/conda-meta/libnvjitlink-12.1.105-0.json",
        r#"{"name": "libnvjitlink", "files": ["lib/libnvJitLink.so.12"]}"#,
    );
    doctor_after(&sandbox, as_conda).fails().says("install --yes --prefix").says("'libnvjitlink>=12.4.127,<13'");
}

const CUDNN_PARTS: [&str; 7] =
    ["graph", "ops", "cnn", "adv", "engines_precompiled", "engines_runtime_compiled", "heuristic"];

#[test]
fn cudnn_needs_all_its_parts_and_no_foreign_one() {
    let sandbox = Sandbox::new();
    let front = sandbox.compile_library("libcudnn-74a4c495.so.9.1.0", "", "");
    let flags = "libcudnn-74a4c495.so.9.1.0 -Wl,-rpath,'$ORIGIN/../a.libs'";
    let user = sandbox.with_device_code(&container(&[Code::machine("80", 122)]), flags);
    let loader = ("a/__init__.py", &b"if sys.platform == 'win32': ctypes.CDLL(path)"[..]);
    install(&sandbox, "a-1", &[("a/_a.so", &user), ("a.libs/libcudnn-74a4c495.so.9.1.0", &front), loader], &[]);
    let diagnosis = doctor(&sandbox).fails().says("a 1 needs libcudnn_adv.so.9, libcudnn_cnn.so.9");
    diagnosis.says("install 'nvidia-cudnn-cu12==9.1.0.*' && export LD_LIBRARY_PATH=");

    let names = CUDNN_PARTS.iter().map(|part| format!("libcudnn_{part}.so.9")).chain(["libcudnn.so.9".into()]);
    let built = |name: String| {
        (
            format!("nvidia/cudnn/lib/{name}"),
            sandbox.compile_library(&name, "", "-Wl,--enable-new-dtags,-rpath,'$ORIGIN'"),
        )
    };
    let parts: Vec<_> = names.map(built).collect();
    install(
        &sandbox,
        "nvidia_cudnn_cu12-9.1.0.70",
        &parts.iter().map(|(path, bytes)| (&**path, &bytes[..])).collect::<Vec<_>>(),
        &[],
    );
    doctor(&sandbox).fails().says("cure: export LD_LIBRARY_PATH=");
    let cured = "export LD_LIBRARY_PATH=site/nvidia/cudnn/lib";
    doctor_after(&sandbox, cured).succeeds();

    sandbox.write(
        "other/libcudnn_engines_tensor_ir.so.9",
        sandbox.compile_library("libcudnn_engines_tensor_ir.so.9", "", ""),
    );
    doctor_after(&sandbox, &format!("{cured}:other"))
        .fails()
        .says("an engine of another cuDNN")
        .says(&format!("cure: {cured}\n"));
}

#[test]
fn a_build_without_cuda_that_overwrites_one_with_it_is_removed() {
    let sandbox = Sandbox::new();
    let provider = sandbox.with_device_code(&container(&[Code::machine("80", 130)]), "");
    let [with_cuda, without] = ["with_cuda", "without"].map(|name| defining(&sandbox, "_state.so", name));
    install(
        &sandbox,
        "onnxruntime_gpu-1.32.0",
        &[("onnxruntime/_state.so", &with_cuda), ("onnxruntime/cuda.so", &provider)],
        &[],
    );
    doctor(&sandbox).succeeds();
    install(&sandbox, "onnxruntime-1.32.0", &[("onnxruntime/_state.so", &without)], &[]);
    let diagnosis = doctor(&sandbox).fails().says("have overwritten each other");
    diagnosis.says("uninstall --yes onnxruntime && ").says("--force-reinstall --no-deps onnxruntime-gpu==1.32.0");
}

#[test]
fn a_plugin_of_nccl_that_cannot_load_and_zeroed_blocks_are_problems() {
    let sandbox = Sandbox::new();
    let nccl = sandbox.compile_library("libnccl.so.2", "const char text[9000] = \"kernels\";", "");
    let path = "nvidia/nccl/lib/libnccl.so.2";
    install(&sandbox, "nvidia_nccl_cu13-2.28.9", &[(path, &nccl)], &[]);
    let record = record("nvidia_nccl_cu13-2.28.9", &[file(path, &nccl)]);
    sandbox.write(&format!("site/{}", record.path), record.content);

    sandbox.write("fabric/libfabric-made-up.so.1", sandbox.compile_library("libfabric-made-up.so.1", "", ""));
    sandbox.write(
        "plugins/libnccl-net-ofi.so",
        sandbox.compile_library("libnccl-net-ofi.so", "", "libfabric-made-up.so.1"),
    );
    let with = |plugin: &str, folders: &str| {
        doctor_after(&sandbox, &format!("export NCCL_NET_PLUGIN={plugin} LD_LIBRARY_PATH={folders}"))
    };
    with("ofi", "plugins").fails().says("needs libfabric-made-up.so.1").says("cure: unset NCCL_NET_PLUGIN");
    with("absent", "plugins").fails().says("neither absent nor libnccl-net-absent.so");
    for fine in ["ofi", "libnccl-net-ofi.so", "absent,ofi", "none"] {
        with(fine, "plugins:fabric").succeeds();
    }

    doctor_after(&sandbox, "FLAGS=--hash").succeeds().says("the digests of 1 library file");
    let (mut zeroed, start) = (nccl.clone(), nccl.windows(7).position(|bytes| bytes == b"kernels").unwrap());
    zeroed[start..start + 4096].fill(0);
    sandbox.write(&format!("site/{path}"), zeroed);
    doctor(&sandbox).succeeds().says("not checked: the contents of the libraries; --hash");
    doctor_after(&sandbox, "FLAGS=--hash").fails().says("is not the file that it installed").says("--force-reinstall");
}

#[test]
fn a_copy_on_the_search_path_that_the_framework_never_loads_is_a_note() {
    let sandbox = Sandbox::new();
    let light = sandbox.compile_library("libcublasLt.so.13", "", "");
    let cublas =
        sandbox.compile_library("libcublas.so.13", "", "libcublasLt.so.13 -Wl,--enable-new-dtags,-rpath,'$ORIGIN'");
    let files = [("nvidia/cu13/lib/libcublas.so.13", &cublas[..]), ("nvidia/cu13/lib/libcublasLt.so.13", &light)];
    install(&sandbox, "nvidia_cublas-13.1.0.3", &files, &[]);
    sandbox.write("newer/libcublas.so.13", &cublas);
    sandbox.write("newer/libcublasLt.so.13", &light);
    let flags = "libcublas.so.13 libcublasLt.so.13 -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../../nvidia/cu13/lib'";
    let torch = sandbox.compile_library("libtorch_cuda.so", "", flags);
    install(&sandbox, "torch-2.11.0", &[("torch/lib/libtorch_cuda.so", &torch)], &["nvidia-cublas==13.1.0.3"]);
    let newer = "export LD_LIBRARY_PATH=newer";
    doctor_after(&sandbox, newer).succeeds().says("note: LD_LIBRARY_PATH has another cublas");

    // This package opens the wheel's library by its path, and so gets the other half from the variable.
    install(&sandbox, "jax-1", &[], &["nvidia-cublas"]);
    doctor_after(&sandbox, newer).fails().says("is mixed with");
}

#[test]
fn tokens_and_tuned_folders_are_searched_as_glibc_does() {
    let sandbox = Sandbox::new();
    let [old, new] = ["ncclOld", "ncclNew"].map(|function| defining(&sandbox, "libnccl.so.2", function));
    let program = sandbox.compile(
        "program",
        "int main() { ncclNew(); return 0; }",
        "libnccl.so.2 -Wl,-z,now,-rpath,'$ORIGIN/$LIB'",
    );
    let user = calling(&sandbox, "ncclNew", "libnccl.so.2 -Wl,-rpath,'$ORIGIN/$LIB'");
    install(&sandbox, "a-1", &[("a/_a.so", &user)], &[]);
    sandbox.write("site/a/program", program);
    let folders = ["lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];
    for (below, library) in [("", &new), ("/glibc-hwcaps/x86-64-v2", &old)] {
        for folder in folders {
            sandbox.write(&format!("site/a/{folder}{below}/libnccl.so.2"), library);
        }
        let (loaded, diagnosis) = (sandbox.shell("chmod +x site/a/program; site/a/program"), doctor(&sandbox));
        let cannot_tell = diagnosis.stdout.contains("does not tell what $LIB");
        assert!(cannot_tell || (loaded.status == Some(0)) == (diagnosis.status == Some(0)), "{}", diagnosis.stdout);
    }
}
