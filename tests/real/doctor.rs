//! `doctor` in real Python environments. The loader confirms each fault, and that each cure works.

use crate::support::archives::file;
use crate::support::kit::kit;
use crate::support::sandbox::{Outcome, Sandbox};

const DOCTOR: &str = "$CUDAPIN doctor --python venv";
const TO_NCCL: &str = "-Wl,--enable-new-dtags,-rpath,'$ORIGIN/../nvidia/nccl/lib'";

#[track_caller]
pub fn only_cure(diagnosis: &Outcome) -> String {
    let cures: Vec<_> = diagnosis.stdout.lines().filter_map(|line| line.strip_prefix("cure: ")).collect();
    assert_eq!(cures.len(), 1, "{}", diagnosis.stdout);
    cures[0].to_owned()
}

/// An environment in which the package `a` calls a function that only the newer of two NCCLs has.
fn environment(flags: &str, requirement: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (wheel, source) in [
        ("nvidia_nccl_cu12-2.90.0", "int ncclInit() {}"),
        ("nvidia_nccl_cu13-2.90.0", "int ncclInit() {}"),
        ("nvidia_nccl_cu13-2.91.0", "int ncclCommRegister() { return 7; }"),
    ] {
        let library = sandbox.compile_library("libnccl.so.2", source, "");
        sandbox.write(&format!("{wheel}/libnccl.so.2"), &library);
        sandbox.publish_wheel(wheel, &[file("nvidia/nccl/lib/libnccl.so.2", library)], &[]);
    }
    let user =
        sandbox.compile("_a.so", "int call() { return ncclCommRegister(); }", &format!("-shared libnccl.so.2 {flags}"));
    sandbox.publish_wheel("a-1", &[file("a/_a.so", user)], &[requirement]);
    sandbox.new_venv();
    sandbox.pip_install("a").succeeds();
    sandbox
}

/// After `damage`, the library does not load, `doctor` names the cause, and its cure mends both.
#[track_caller]
fn cures(sandbox: &Sandbox, damage: &str, variables: &str, cause: &str) -> String {
    let call = sandbox.call_command("a/_a.so");
    sandbox.with_pip(damage).succeeds();
    assert_ne!(sandbox.shell(&format!("{variables}\n{call}")).status, Some(0));
    let cure = only_cure(&sandbox.shell(&format!("{variables}\n{DOCTOR}")).fails().says(cause));
    sandbox.with_pip(&format!("{variables}\n{cure}\n{call}; {DOCTOR}")).succeeds().says("7\n");
    cure
}

#[test]
fn each_cure_mends_its_fault() {
    let sandbox = environment(TO_NCCL, "nvidia-nccl-cu13>=2.91");
    sandbox.shell(DOCTOR).succeeds().says("nccl 2.91.0: from ").says("nvidia/nccl/lib, by the RUNPATH of a");
    let pip = "pip --python venv/bin/python";
    let downgrade = format!("{pip} install --no-deps nvidia-nccl-cu13==2.90.0");
    assert!(cures(&sandbox, &downgrade, "", "needs the symbol ncclCommRegister").ends_with("'nvidia-nccl-cu13>=2.91'"));
    cures(&sandbox, &format!("{pip} install nvidia-nccl-cu12==2.90.0"), "", "have overwritten each other");
    cures(&sandbox, &format!("{pip} uninstall --yes nvidia-nccl-cu13"), "", "a 1 needs libnccl.so.2");
    let library = "venv/lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2";
    cures(&sandbox, &format!("rm {library}"), "", "libnccl.so.2 is missing");
    cures(&sandbox, &format!("printf junk | dd of=$(echo {library}) conv=notrunc"), "", "it is not an ELF file");

    let old = "export LD_LIBRARY_PATH=$PWD/nvidia_nccl_cu13-2.90.0";
    assert_eq!(cures(&sandbox, "", old, "taken by LD_LIBRARY_PATH"), "unset LD_LIBRARY_PATH");
    let among_others = "export LD_LIBRARY_PATH='/my own:nvidia_nccl_cu13-2.90.0/'";
    assert_eq!(cures(&sandbox, "", among_others, "ncclCommRegister"), "export LD_LIBRARY_PATH='/my own'");
    let preload = "export LD_PRELOAD=$PWD/nvidia_nccl_cu13-2.90.0/libnccl.so.2";
    assert_eq!(cures(&sandbox, "", preload, "taken by LD_PRELOAD"), "unset LD_PRELOAD");
    let harmless = format!("LD_LIBRARY_PATH=nvidia_nccl_cu13-2.91.0 {DOCTOR}");
    sandbox.shell(&harmless).succeeds().says("is taken by LD_LIBRARY_PATH, in place of nvidia-nccl-cu13 2.91.0");
}

#[test]
fn a_package_with_no_rpath_and_no_floor_is_cured_too() {
    let sandbox = environment("", "nvidia-nccl-cu13");
    let export = cures(&sandbox, "", "", "which the loader does not find");
    let downgrade = "pip --python venv/bin/python install nvidia-nccl-cu13==2.90.0";
    assert!(cures(&sandbox, downgrade, &export, "ncclCommRegister").ends_with("'nvidia-nccl-cu13>2.90.0,<3'"));
}

#[test]
fn a_fresh_torch_gets_a_few_calm_lines() {
    let sandbox = Sandbox::new();
    let command = format!("doctor --python {}", kit("torch").display());
    let diagnosis = sandbox.run(&command).succeeds().says("cusparse 12.6.3.3").says("by the RPATH of torch");
    assert!(diagnosis.stdout.lines().count() <= 12 && diagnosis.stderr.is_empty(), "{}", diagnosis.stdout);

    let on =
        |gpu: &str, driver: &str| sandbox.shell(&format!("{}; $CUDAPIN {command}", sandbox.mock_machine(gpu, driver)));
    on("NVIDIA H100, 9.0", "580.65.06").succeeds().says("the code for each GPU").never_says("note:");
    on("Tesla V100, 7.0", "550.54.15")
        .fails()
        .says("torch 2.11.0 has no code for the Tesla V100")
        .says("'torch>=2.1,<2.11'");
}

#[test]
fn a_compiler_that_does_not_match_its_headers_is_moved_to_them() {
    let sandbox = Sandbox::new();
    sandbox.new_venv();
    sandbox
        .pip_install("nvidia-{cuda-nvcc,cuda-crt}==13.0.88 nvidia-nvvm==13.5.79 nvidia-cuda-runtime==13.0.96")
        .succeeds();
    let diagnosis = sandbox.shell(DOCTOR).fails().says("does not match nvidia-nvvm 13.5.79").says("later PTX");
    sandbox.with_pip(&only_cure(&diagnosis)).succeeds();
    sandbox.shell(DOCTOR).succeeds().says("nvcc 13.0.88").says(") compiles a small kernel");
    sandbox.pip_install("nvidia-cuda-runtime==13.5.76").succeeds();
    sandbox.shell(DOCTOR).fails().says("does not match the headers of CUDA 13.5").says("'nvidia-cuda-nvcc==13.5.*'");
}
