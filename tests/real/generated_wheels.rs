//! Wheels on NVIDIA's real libraries: audited, installed by pip with only what they require, and called.

use crate::support::archives::file;
use crate::support::kit::{CUDA_13_SET, kit};
use crate::support::sandbox::{Outcome, Sandbox};

const COMPILES_A_KERNEL: &str = "void *program; nvrtcCreateProgram(&program, \"__global__ void k() {}\", 0, 0, 0, 0); \
    v = nvrtcCompileProgram(program, 0, 0) == 0";

/// A component, code that sets `v` by a call, and the value. Neighbours share wheels, so that each is installed once.
const CALLS: [(&str, &str, &str); 13] = [
    ("cudart", "cudaRuntimeGetVersion(&v)", "13000"),
    ("cupti", "cuptiGetVersion(&v); v /= 10000", "13"),
    ("curand", "curandGetProperty(0, &v)", "10"),
    ("nccl", "ncclGetVersion(&v)", "22809"),
    ("nvshmem", "char name[256]; nvshmem_info_get_name(name); v = name[0]", "78"),
    ("nvrtc", COMPILES_A_KERNEL, "1"),
    ("cudnn", "v = cudnnGetVersion()", "91300"),
    ("cublas", "cublasGetProperty(0, &v)", "13"),
    ("cutensor", "v = cutensorGetVersion()", "20301"),
    ("cusolver", "cusolverGetProperty(0, &v)", "12"),
    ("cusparse", "cusparseGetProperty(0, &v)", "12"),
    ("nvjitlink", "int minor; nvJitLinkVersion(&v, &minor)", "13"),
    ("cufft", "cufftGetProperty(0, &v)", "12"),
];

/// Prints the installed projects that the wheel `a` does not require, even through others.
const UNREQUIRED: &str = r#"
import importlib.metadata as metadata, re
required = ["a"]
for project in required:
    required += [re.match(r"[\w-]+", line)[0] for line in metadata.requires(project) or [] if "extra ==" not in line]
print(*{found.name.replace("_", "-") for found in metadata.distributions()} - set(required))
"#;

fn source(code: &str) -> String {
    format!("int call(void) {{ int v = -1; {code}; return v; }}")
}

/// Installs the wheel `a`, and leaves nothing else in the environment than it requires.
fn install_alone(sandbox: &Sandbox, wheel: &str, constraints: &str) {
    sandbox.write("unrequired.py", UNREQUIRED);
    sandbox.write("constraints.txt", constraints);
    let script = format!(
        "rm -rf venv/lib/*/site-packages/a{{,-1.dist-info}}
        pip --python venv/bin/python install --no-compile --constraint constraints.txt {wheel}
        others=$(venv/bin/python -I unrequired.py); [ -z \"$others\" ] || pip --python venv/bin/python uninstall --yes $others"
    );
    sandbox.with_pip(&script).succeeds();
}

#[test]
fn a_wheel_with_our_rpaths_and_requirements_calls_each_library() {
    let sandbox = Sandbox::new();
    // This cuTENSOR has the RUNPATH of CUDA 12.
    let selection = format!("{CUDA_13_SET} --cutensor 2.3.1 --source {}", kit("wheels").display());
    let components = CALLS.map(|(name, ..)| name).join(",");
    sandbox.run(&format!("lock {selection} --component {components} --parts stubs --no-part-pins")).succeeds();
    let manifest =
        sandbox.run(&format!("fetch {selection} --component {components} --parts stubs --out cuda --json")).json();
    let pin =
        |entry: &serde_json::Value| Some(entry["requirement"].as_str()?.split(',').next()?.replace(">=", "==") + "\n");
    let lowest: String = manifest["components"].as_array().unwrap().iter().filter_map(pin).collect();

    let mut project = "cmake_minimum_required(VERSION 3.25)\nproject(a C)\nfind_package(cudapin REQUIRED)\n".to_owned();
    for (name, code, _) in CALLS {
        sandbox.write(&format!("{name}.c"), source(code));
        project += &format!(
            "add_library({name} MODULE {name}.c)\ntarget_link_libraries({name} CUDA::{name})\n\
             cudapin_add_wheel_rpaths({name} a)\ninstall(TARGETS {name} DESTINATION a)\n"
        );
    }
    sandbox.write("CMakeLists.txt", project);
    let build = format!(
        "export PATH={:?}:$PATH CFLAGS='-O2 -w -Wl,--as-needed'
        cmake -G Ninja -B build -DCMAKE_PREFIX_PATH=$PWD/cuda; cmake --build build; cmake --install build --prefix stage",
        kit("python/bin")
    );
    sandbox.shell(&build).succeeds();
    sandbox.new_venv();

    let attempt = |library: Vec<u8>, requirements: &[&str]| -> (Outcome, Outcome) {
        let wheel = sandbox.publish_wheel("a-1", &[file("a/_a.so", library)], requirements);
        install_alone(&sandbox, &wheel, &lowest);
        (sandbox.run(&format!("audit {wheel} --manifest cuda")), sandbox.call("a/_a.so"))
    };
    let by_hand = |code: &str, library: &str| {
        let rpaths = "-Wl,--enable-new-dtags,-rpath,'$ORIGIN/../nvidia/cu13/lib:$ORIGIN/../cutensor/lib'";
        sandbox.compile("_a.so", &source(code), &format!("-shared -L../cuda/lib -l{library} {rpaths}"))
    };
    for (name, code, value) in CALLS {
        let own = sandbox.run(&format!("resolve {selection} --component {name} --json")).json();
        let linked = own["components"].as_array().unwrap().iter().filter(|entry| entry["rpath"].is_string());
        let requirements: Vec<_> = linked.map(|entry| entry["requirement"].as_str().unwrap()).collect();
        let library = std::fs::read(sandbox.path(&format!("stage/a/lib{name}.so"))).unwrap();
        // cuDNN is also given cuBLAS, which the whole tree has.
        let cublas = (name == "cudnn").then_some("nvidia-cublas>=13.1.0.3,<14");
        let (verdict, called) =
            attempt(library.clone(), &requirements.iter().copied().chain(cublas).collect::<Vec<_>>());
        verdict.succeeds().never_says("warning:");
        assert_eq!(called.succeeds().stdout.trim(), value, "{name}");

        if name == "nvrtc" {
            let (verdict, called) = attempt(by_hand(code, name), &requirements);
            verdict.fails().says("cannot find libnvrtc-builtins.so.13.0").says("-Wl,--disable-new-dtags");
            assert_eq!(called.stdout.trim(), "0");
        } else if name == "cutensor" {
            let (verdict, called) = attempt(by_hand(code, name), &requirements);
            verdict.fails().says("its RUNPATH does not reach nvidia/cu13/lib; link that library too");
            called.fails().says("libcublasLt.so.13: cannot open");
        } else if name == "nccl" {
            let (verdict, called) = attempt(by_hand(CALLS[8].1, "cutensor"), &["cutensor-cu13>=2.3.1,<3"]);
            verdict
                .fails()
                .says("and with it libcublasLt.so.13")
                .says("add `Requires-Dist: nvidia-cublas>=13.1.0.3,<14`");
            called.fails().says("libcublasLt.so.13: cannot open");
        }
    }
}

#[test]
fn cusparse_needs_the_nvjitlink_of_its_own_release() {
    let sandbox = Sandbox::new();
    sandbox.compile_library("libcusparse.so.12", "int cusparseGetProperty() {}", "");
    let flags = "-shared libcusparse.so.12 -Wl,-rpath,'$ORIGIN/../nvidia/cusparse/lib'";
    let members = [file("a/_a.so", sandbox.compile("_a.so", &source("cusparseGetProperty(0, &v)"), flags))];
    let (cusparse, nvjitlink) = ("nvidia-cusparse-cu12>=12.3.1.170,<13", "nvidia-nvjitlink-cu12>=12.4.127,<13");
    let audit = |requirements: &[&str]| {
        sandbox.run(&format!("audit {} --cuda 12.4.1", sandbox.publish_wheel("a-1", &members, requirements)))
    };
    audit(&[cusparse, nvjitlink]).succeeds();
    audit(&[cusparse, "nvidia-nvjitlink-cu12<13"]).fails().says("allows a lower version");
    audit(&["cuda-toolkit[cusparse]==12.4.1"]).fails().says(nvjitlink);
    audit(&[cusparse]).fails().says(&format!("add `Requires-Dist: {nvjitlink}`"));

    sandbox.new_venv();
    sandbox.pip_install("a nvidia-nvjitlink-cu12==12.1.105").succeeds();
    sandbox.call("a/_a.so").fails().says("undefined symbol: __nvJitLink");
    sandbox
        .run("locate cusparse --python venv")
        .succeeds()
        .says("warning: libcusparse.so.12 cannot be loaded")
        .says("_12_4");
    let diagnosis = sandbox.run("doctor --python venv").fails().says("__nvJitLink").says(nvjitlink);
    sandbox.with_pip(&crate::doctor::only_cure(&diagnosis)).succeeds();
    sandbox.call("a/_a.so").succeeds().says("12");
    sandbox.run("doctor --python venv").succeeds();
    sandbox.run("locate cusparse --python venv").succeeds().never_says("warning");
}
