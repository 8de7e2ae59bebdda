//! Each verdict of `audit` beside what pip and the loader then do, with small stand-ins for NVIDIA's wheels.

use crate::support::archives::{Member, file};
use crate::support::kit::{kit, python};
use crate::support::sandbox::{Outcome, Sandbox};

const RUNTIME: &str = "nvidia-cuda-runtime>=13.0.96,<14";
const TO_CU13: &str = "-Wl,-rpath,'$ORIGIN/../nvidia/cu13/lib'";
const CALLS_RUNTIME: &str = "int call(void) { int version; cudaRuntimeGetVersion(&version); return version / 1000; }";

/// With a library to link in place of the runtime. pip installs the real one.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile_library("libcudart.so.13", "int cudaRuntimeGetVersion() {}", "");
    sandbox
}

fn extension(sandbox: &Sandbox, flags: &str) -> [Member; 1] {
    [file("a/_a.so", sandbox.compile("_a.so", CALLS_RUNTIME, &format!("-shared libcudart.so.13 {flags}")))]
}

/// Audits the wheel `a`, and installs it into a new environment.
fn audit_and_install(sandbox: &Sandbox, members: &[Member], requirements: &[&str], options: &str) -> Outcome {
    let wheel = sandbox.publish_wheel("a-1", members, requirements);
    sandbox.new_venv();
    sandbox.pip_install(&wheel).succeeds();
    let selection = if options.contains("--cuda") { "" } else { "--cuda 13.0.2 --nccl 2.28.9" };
    sandbox.run(&format!("audit {wheel} {selection} {options}"))
}

#[test]
fn a_requirement_counts_only_where_its_marker_is_true() {
    let sandbox = project();
    let members = extension(&sandbox, TO_CU13);
    let with_marker = |marker: &str| audit_and_install(&sandbox, &members, &[&format!("{RUNTIME}; {marker}")], "");
    for marker in ["sys_platform == 'win32'", "platform_system == 'linux'", "platform_machine == 'aarch64'"] {
        with_marker(marker).fails().says("does not require it on linux-x86_64, by its marker");
        sandbox.call("a/_a.so").fails().says("libcudart.so.13: cannot open");
    }
    with_marker("python_version >= '3.15'").fails().says("with Python 3.10");
    sandbox.call("a/_a.so").fails();
    with_marker("platform_system == 'Linux' and platform_machine == 'x86_64'").succeeds().never_says("warning:");
    sandbox.call("a/_a.so").succeeds().says("13");

    with_marker("extra == 'gpu'").succeeds().says("it is required under the extra `gpu`");
    sandbox.call("a/_a.so").fails();
    sandbox.pip_install("'a[gpu]'").succeeds();
    sandbox.call("a/_a.so").succeeds();

    let both = ["nvidia-cuda-runtime-cu12", &format!("{RUNTIME}; extra == 'cu13'")];
    audit_and_install(&sandbox, &members, &both, "")
        .fails()
        .says("`nvidia-cuda-runtime-cu12` is for another CUDA major");
    sandbox.call("a/_a.so").fails().says("libcudart.so.13: cannot open");
}

#[test]
fn a_linked_library_needs_a_ceiling_below_its_next_soname() {
    let sandbox = project();
    let stand_in = |wheel: &str, folder: &str, soname: &str| {
        let library = sandbox.compile_library(soname, "int version() { return 7; }", "");
        sandbox.publish_wheel(wheel, &[file(&format!("nvidia/{folder}/lib/{soname}"), library)], &[]);
    };
    let user = |soname: &str, folder: &str| {
        let flags = format!("-shared {soname} -Wl,-rpath,'$ORIGIN/../nvidia/{folder}/lib'");
        [file("a/_a.so", sandbox.compile("_a.so", "int call() { return version(); }", &flags))]
    };
    stand_in("nvidia_cuda_runtime-14.0.1", "cu14", "libcudart.so.14");
    stand_in("nvidia_cudnn_cu12-8.9.7.29", "cudnn", "libcudnn.so.8");
    stand_in("nvidia_cudnn_cu12-9.1.0.70", "cudnn", "libcudnn.so.9");
    for (members, open, ceiling, options) in [
        (extension(&sandbox, TO_CU13), "nvidia-cuda-runtime>=13.0.96", "14", ""),
        (user("libcudnn.so.8", "cudnn"), "nvidia-cudnn-cu12>=8.9.7.29", "9", "--cuda 12.4.1 --cudnn 8.9.7.29"),
    ] {
        let closed = format!("{open},<{ceiling}");
        audit_and_install(&sandbox, &members, &[open], options).fails().says("has no ceiling").says(&closed);
        sandbox.call("a/_a.so").fails().says("cannot open shared object file");
        audit_and_install(&sandbox, &members, &[&closed], options).succeeds();
        sandbox.call("a/_a.so").succeeds();
    }
    stand_in("nvidia_nccl_cu13-2.99.0", "nccl", "libnccl.so.2");
    let on_nccl = audit_and_install(&sandbox, &user("libnccl.so.2", "nccl"), &["nvidia-nccl-cu13>=2.28.9"], "");
    on_nccl.succeeds().says("warning: a/_a.so needs libnccl.so.2, but `nvidia-nccl-cu13>=2.28.9` has no ceiling");
    sandbox.call("a/_a.so").succeeds();
}

#[test]
fn a_program_is_judged_where_pip_puts_it() {
    let sandbox = project();
    let folder = sandbox.shell(&format!("{:?} -c 'import sys; print(\"python3.%d\" % sys.version_info[1])'", python()));
    let audit = |rpath: &str| {
        let source = format!("{CALLS_RUNTIME} int main(void) {{ return call() != 13; }}");
        let program = sandbox.compile("tool", &source, &format!("libcudart.so.13 -Wl,-rpath,'{rpath}'"));
        let members = [Member { mode: 0o755, ..file("a-1.data/scripts/tool", program) }];
        audit_and_install(&sandbox, &members, &[RUNTIME], "--preloaded cudart")
    };
    audit("$ORIGIN/../../nvidia/cu13/lib").fails().says("add $ORIGIN/../lib/python3.X/site-packages/nvidia/cu13/lib");
    sandbox.shell("venv/bin/tool").says("libcudart.so.13: cannot open");
    let right = format!("$ORIGIN/../lib/{}/site-packages/nvidia/cu13/lib", folder.stdout.trim());
    audit(&right).succeeds().says("give it the tag of one Python");
    sandbox.shell("venv/bin/tool").succeeds();
}

#[test]
fn a_relative_or_empty_rpath_lets_the_working_folder_supply_the_library() {
    let sandbox = project();
    let impostor = sandbox.compile_library("libcudart.so.13", "int cudaRuntimeGetVersion(int *v) { *v = 99000; }", "");
    sandbox.write("libcudart.so.13", &impostor);
    for first in ["built", ""] {
        let members = extension(&sandbox, &format!("-Wl,-rpath,'{first}:$ORIGIN/../nvidia/cu13/lib'"));
        audit_and_install(&sandbox, &members, &[RUNTIME], "").fails().says("follows the working folder");
        assert_eq!(sandbox.call("a/_a.so").stdout, "99\n");
    }
}

#[test]
fn a_library_inherits_an_rpath_but_no_runpath_and_must_link_what_it_calls() {
    let sandbox = project();
    let inner = file("a/libinner.so", sandbox.compile_library("libinner.so", CALLS_RUNTIME, "libcudart.so.13"));
    let outer = |flags: &str| {
        [file("a/_a.so", sandbox.compile("_a.so", "", &format!("-shared libinner.so {flags}"))), inner.clone()]
    };
    let underlinked = [file("a/_a.so", sandbox.compile("_a.so", CALLS_RUNTIME, "-shared"))];
    for (members, fault) in [
        (&outer(&format!("-Wl,--disable-new-dtags,-rpath,'$ORIGIN' {TO_CU13}"))[..], None),
        (
            &outer(&format!("-Wl,--enable-new-dtags,-rpath,'$ORIGIN' {TO_CU13}")),
            Some("a/libinner.so needs libcudart.so.13"),
        ),
        (&outer(&format!("-Wl,--disable-new-dtags {TO_CU13}")), Some("which the wheel holds where no rpath reaches")),
        (&extension(&sandbox, "-Wl,-rpath,'$ORIGIN/absent/../../nvidia/cu13/lib'"), Some("no rpath reaches")),
        (&underlinked, Some("needs the symbol cudaRuntimeGetVersion, but does not link cudart")),
    ] {
        let (verdict, loaded) = (audit_and_install(&sandbox, members, &[RUNTIME], ""), sandbox.call("a/_a.so"));
        assert_eq!(
            (verdict.status, loaded.status),
            (Some(fault.is_some().into()), verdict.status),
            "{}",
            verdict.stderr
        );
        verdict.says(fault.unwrap_or("0 problems"));
    }
}

#[test]
fn torch_brings_and_loads_the_libraries_of_an_extension() {
    let sandbox = project();
    let members = extension(&sandbox, "");
    let audit = |members: &[Member], requirements: &[&str], options: &str| {
        let wheel = sandbox.publish_wheel("a-1", members, requirements);
        sandbox.run(&format!("audit {wheel} --cuda 13.0.2 {options}"))
    };
    let after_torch = |library: &str| {
        let program = format!("import ctypes, torch; print(ctypes.CDLL('built/{library}').call())");
        sandbox.shell(&format!("{:?} -BI -c \"{program}\"", kit("torch/bin/python")))
    };
    audit(&members, &["torch"], "").fails().says("add `--provided-by torch`");
    audit(&members, &["torch"], "--provided-by torch").succeeds().says("warning: any torch would do");
    audit(&members, &["torch==2.11.*"], "--provided-by Torch").succeeds().never_says("warning:");
    audit(&members, &["torch; os_name == 'nt'"], "--provided-by torch").fails().says("does not require it");
    audit(&members, &["torch==2.6.0"], "--provided-by torch").succeeds().says("a torch that is not for CUDA 13");
    after_torch("_a.so").succeeds().says("13");

    // Later versions of torch no longer install cuRAND.
    sandbox.compile_library("libcurand.so.10", "", "");
    let on_curand =
        [file("a/_curand.so", sandbox.compile("_curand.so", "int call() { return 1; }", "-shared libcurand.so.10"))];
    audit(&on_curand, &["torch==2.11.*"], "--provided-by torch").succeeds();
    after_torch("_curand.so").succeeds();
    audit(&on_curand, &["torch>=2.11"], "--provided-by torch").fails().says("Requires-Dist: nvidia-curand");

    sandbox.compile_library("libnppc.so.13", "", "");
    let on_npp = [file("a/_npp.so", sandbox.compile("_npp.so", "", "-shared libnppc.so.13"))];
    audit(&on_npp, &["torch==2.11.*"], "--provided-by torch --component npp").fails().says("Requires-Dist: nvidia-npp");
    after_torch("_npp.so").fails().says("libnppc.so.13: cannot open");
}

#[test]
fn auditwheel_leaves_out_exactly_nvidias_libraries() {
    let sandbox = project();
    let nvidia = ["libnvrtc.so.13", "libnvJitLink.so.13", "libcudnn_ops.so.9", "libcuda.so.1"];
    let others = ["libcurl.so.4", "libcups.so.2", "libcudnn_glue.so"];
    for name in nvidia.iter().chain(&others) {
        sandbox.compile_library(name, "", "");
    }
    let members =
        extension(&sandbox, &format!("{} {} -Wl,--disable-new-dtags {TO_CU13}", nvidia.join(" "), others.join(" ")));
    let requirements = ["cuda-toolkit[cudart,nvrtc,nvjitlink]==13.0.2", "nvidia-cudnn-cu13>=9.13.0.50,<10"];
    let wheel = sandbox.publish_wheel("a-1", &members, &requirements);
    let repair = format!(
        "mv {wheel} a-1-py3-none-linux_x86_64.whl; export PATH={:?}:{:?}:$PATH LD_LIBRARY_PATH=$PWD/built
        auditwheel repair $($CUDAPIN audit --exclusions) -w fixed a-1-*.whl >&2
        unzip -Z1 fixed/*.whl 'a.libs/lib*' | sed 's/^a.libs.//; s/-.*//' | sort | xargs",
        kit("python/bin"),
        kit("patchelf/bin")
    );
    assert_eq!(sandbox.shell(&repair).succeeds().stdout, "libcudnn_glue libcups libcurl\n");
    let verdict = sandbox.shell("$CUDAPIN audit fixed/*.whl --cuda 13.0.2 --cudnn 9.13.0").fails();
    verdict.says("libnvrtc.so.13: its rpath reaches it").says("1 problem").says("no rpath reaches nvidia/cudnn/lib");
}

#[test]
fn a_symbol_fails_the_audit_and_doctor_exactly_when_it_fails_the_loader() {
    let sandbox = Sandbox::new();
    // The torch of the kit, seen through an environment that the test may install into.
    sandbox.new_venv();
    let site = "$(echo venv/lib/*/site-packages)";
    sandbox.shell(&format!("echo {}/lib/*/site-packages >{site}/torch.pth", kit("torch").display())).succeeds();
    let cases = [
        (
            "libc10.so",
            "",
            "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
            true,
        ),
        ("libc10.so", "", "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", false),
        ("libstdc++.so.6", "GLIBCXX_3.4", "_ZSt9terminatev", true),
        ("libstdc++.so.6", "GLIBCXX_3.4", "_ZSt11from_futurev", false),
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "_ZSt9terminatev", false),
        ("libcudart.so.13", "libcudart.so.13", "cudaMalloc", true),
        // CUDA 13.1 added this function.
        ("libcudart.so.13", "libcudart.so.13", "cudaGreenCtxCreate", false),
        // torch offers the runtime's symbols to every extension, but not those of cuBLAS.
        ("libunlinked.so", "", "cudaMalloc", true),
        ("libunlinked.so", "", "cublasCreate_v2", false),
    ];
    let mut members = Vec::new();
    for (index, (library, version, symbol, _)) in cases.iter().enumerate() {
        sandbox.write("built/versions", format!("{version} {{ *; }};"));
        sandbox.compile_library(library, &format!("int {symbol}() {{}}"), "-Wl,--version-script=versions");
        let linked = if library.contains("unlinked") { "libc10.so" } else { library };
        let built =
            sandbox.compile("_a.so", &format!("int call() {{ return {symbol}(); }}"), &format!("-shared {linked}"));
        members.push(file(&format!("a{index}/_a.so"), built));
        let wheel = sandbox.publish_wheel(&format!("a{index}-1"), &members[index..], &["torch==2.11.*"]);
        sandbox.shell(&format!("unzip -q {wheel} -d {site}")).succeeds();
    }
    let load = "import ctypes, sys, torch\nfor path in sys.argv[1:]:\n  try: ctypes.CDLL(path); print(True)\n  except OSError: print(False)";
    let loaded = sandbox.shell(&format!("venv/bin/python -BI -c '{load}' {site}/a?/_a.so")).succeeds().stdout;
    let audit = sandbox.shell("$CUDAPIN audit index/*.whl --python venv --provided-by torch --json").fails();
    let audit: serde_json::Value = serde_json::from_str(&audit.stdout).unwrap();
    let diagnosis = sandbox.run("doctor --python venv").fails().stdout;
    for (index, ((library, _, symbol, loads), loaded)) in cases.iter().zip(loaded.lines()).enumerate() {
        assert_eq!(loaded == "True", *loads, "{symbol}");
        let problems = audit["wheels"][index]["problems"].to_string();
        assert_eq!(
            (problems == "[]", diagnosis.contains(&format!("a{index}/_a.so"))),
            (*loads, !loads),
            "{symbol}: {problems}\n{diagnosis}"
        );
        assert!(
            *loads || (problems.contains(symbol) && (library.contains("unlinked") || problems.contains(library))),
            "{problems}"
        );
    }
}
