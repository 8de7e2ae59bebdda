//! `doctor` on made-up drivers and GPUs.

use crate::doctor::{doctor_after, install};
use crate::support::gpu::{Code, container};
use crate::support::sandbox::Sandbox;

const H100: &str = "NVIDIA H100 80GB HBM3, 9.0";

fn with_runtime() -> Sandbox {
    let sandbox = Sandbox::new();
    let runtime = sandbox.compile_library("libcudart.so.13", "", "");
    install(&sandbox, "nvidia_cuda_runtime-13.0.96", &[("nvidia/cu13/lib/libcudart.so.13", &runtime)], &[]);
    sandbox
}

fn install_kernels(sandbox: &Sandbox, files: &[(&str, &[Code])]) {
    let built: Vec<_> =
        files.iter().map(|(name, code)| (*name, sandbox.with_device_code(&container(code), ""))).collect();
    install(sandbox, "a-1", &built.iter().map(|(name, bytes)| (*name, &bytes[..])).collect::<Vec<_>>(), &[]);
}

#[test]
fn a_driver_that_is_too_old_is_named_with_its_path_and_what_is_needed() {
    let sandbox = with_runtime();
    for old in ["550.54.15", "575.57.08"] {
        let diagnosis =
            doctor_after(&sandbox, sandbox.mock_machine(H100, old)).fails().says("driver 580 or later is needed");
        diagnosis
            .says(&format!("driver {old} ({})", sandbox.path("driver/libcuda.so.1").display()))
            .says("cure: # install driver 580");
    }
    let machine = sandbox.mock_machine(H100, "580.65.06");
    doctor_after(&sandbox, machine)
        .succeeds()
        .says("1 x NVIDIA H100 80GB HBM3 (sm_90)")
        .says("the driver's version")
        .never_says("the code for each GPU");

    // On WSL, the library's name has no version.
    sandbox.shell("mkdir wsl; cp driver/libcuda.so.1 wsl").succeeds();
    doctor_after(&sandbox, "export LD_LIBRARY_PATH=wsl").succeeds().says("not checked: whether this is driver 580");
    sandbox.mock_nvidia_smi(&[H100], "566.36");
    doctor_after(&sandbox, &format!("{machine} LD_LIBRARY_PATH=wsl")).fails().says("driver 566.36");
}

#[test]
fn a_compatibility_folder_must_be_newer_than_the_machines_driver() {
    let sandbox = with_runtime();
    let machine = sandbox.mock_machine(H100, "595.45.04");
    for old in ["575.57.08", "580.65.06"] {
        sandbox.mock_driver("cuda/compat", old);
        for variables in [machine, "export"] {
            let diagnosis = doctor_after(&sandbox, &format!("{variables} LD_LIBRARY_PATH=cuda/compat:driver")).fails();
            diagnosis
                .says("older than the machine's driver 595.45.04")
                .says("cure: export LD_LIBRARY_PATH=driver\n")
                .says("1 problem");
        }
    }
    let forward = format!("{} LD_LIBRARY_PATH=cuda/compat:driver", sandbox.mock_machine(H100, "535.104.05"));
    doctor_after(&sandbox, &forward).succeeds().says("only data-centre GPUs allow");
    sandbox.mock_nvidia_smi(&["NVIDIA GeForce RTX 4090, 8.9"], "535.104.05");
    doctor_after(&sandbox, &forward).fails().says("does not work on the NVIDIA GeForce RTX 4090");
}

#[test]
fn a_driver_that_cannot_run_is_a_problem_under_either_name() {
    let sandbox = with_runtime();
    let machine = sandbox.mock_machine(H100, "580.65.06");
    sandbox.write("empty/libcuda.so.1", "");
    sandbox.shell("mkdir stubs; cp driver/libcuda.so.1 stubs/libcuda.so").succeeds();
    for (folder, cause) in [("empty", "it is not an ELF file"), ("stubs", "stubs/libcuda.so, a link stub")] {
        let diagnosis = doctor_after(&sandbox, &format!("{machine} LD_LIBRARY_PATH={folder}:driver")).fails();
        diagnosis.says(cause).says("cure: export LD_LIBRARY_PATH=driver\n");
    }
}

#[test]
fn what_the_machine_does_not_tell_is_not_checked() {
    let sandbox = with_runtime();
    // The machine that runs this test may have a driver of its own.
    let bare = doctor_after(&sandbox, "");
    assert_eq!(
        bare.stdout.contains("not checked: the driver and the GPUs"),
        !bare.stdout.contains("The machine has driver")
    );

    let machine = sandbox.mock_machine(H100, "580.65.06");
    sandbox.script("smi/nvidia-smi", "echo 'No devices were found'; exit 6");
    doctor_after(&sandbox, machine).succeeds().says("not checked: the GPUs, since nvidia-smi fails: No devices");
    sandbox.script("smi/nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18");
    doctor_after(&sandbox, machine).fails().says("restart the machine");

    sandbox.mock_driver("driver", "470.82.01");
    let refusal =
        r#"case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2; esac"#;
    sandbox.script("smi/nvidia-smi", &format!("{refusal}; echo 'Tesla T4, 470.82.01'"));
    doctor_after(&sandbox, machine).fails().says("1 x Tesla T4").says("does not tell their compute capability");
}

#[test]
fn each_package_needs_code_that_the_gpu_and_the_driver_can_run() {
    let sandbox = Sandbox::new();
    let on = |gpu: &str, driver: &str| doctor_after(&sandbox, sandbox.mock_machine(gpu, driver));
    install_kernels(&sandbox, &[("a/_a.so", &[Code::ptx("80", (8, 5))])]);
    on(H100, "550.54.15").fails().says("driver 555 or later").says("1 problem");
    on(H100, "560.28.03").succeeds();

    let general = [Code::machine("75", 128), Code::machine("80", 128), Code::ptx("80", (8, 7))];
    install_kernels(&sandbox, &[("a/_a.so", &general), ("a/_hopper.so", &[Code::machine("90a", 128)])]);
    on("NVIDIA A100, 8.0", "535.104.05")
        .succeeds()
        .says("note: the kernels in _hopper.so of a 1 cannot run on the NVIDIA A100");
    on(H100, "535.104.05").fails().says("has only PTX for the NVIDIA H100 80GB HBM3 (sm_90), which needs driver 570");
    on(H100, "570.86.10").succeeds();
    on("Tesla V100, 7.0", "570.86.10")
        .fails()
        .says("a 1 has no code for the Tesla V100 (sm_70): _a.so has machine code for sm_75");

    let machine = sandbox.mock_machine(H100, "570.86.10");
    sandbox.mock_nvidia_smi(&[H100, "Quadro P400, 6.1"], "570.86.10");
    doctor_after(&sandbox, machine).fails().says("Quadro P400");
    doctor_after(&sandbox, &format!("{machine} CUDA_VISIBLE_DEVICES=0")).succeeds().says("note: a 1 has no code");

    // A package with a build for each release takes the one that suits.
    install_kernels(
        &sandbox,
        &[("a/a_cuda124.so", &[Code::machine("90", 124)]), ("a/a_cuda130.so", &[Code::machine("120", 130)])],
    );
    on(H100, "550.54.15").succeeds();

    // These are two modules, and not two builds of one.
    for other in ["attn_64.so", "attn_192.so"] {
        let (older, newer) = ([Code::machine("75", 128)], [Code::machine("90", 128)]);
        install_kernels(&sandbox, &[(&format!("a/{other}"), &older), ("a/attn_128.so", &newer)]);
        on(H100, "550.54.15").fails().says(&format!("{other} has machine code for sm_75"));
    }

    let sandbox = with_runtime();
    doctor_after(&sandbox, sandbox.mock_machine("Tesla V100, 7.0", "580.65.06"))
        .fails()
        .says("CUDA 13 dropped the Tesla V100");
}

#[test]
fn nvidias_own_libraries_need_code_for_the_gpu_too() {
    let sandbox = Sandbox::new();
    let on = |gpu: &str| doctor_after(&sandbox, sandbox.mock_machine(gpu, "570.86.10"));
    let library = |name: &str, gpus: &[&str]| {
        let modules: Vec<_> = gpus.iter().flat_map(|gpu| container(&[Code::machine(gpu, 128)])).collect();
        sandbox.with_device_code(&modules, &format!("-Wl,-soname,{name}"))
    };
    let install_library = |wheel: &str, folder: &str, name: &str, gpus: &[&str]| {
        install(&sandbox, wheel, &[(&format!("nvidia/{folder}/lib/{name}"), &library(name, gpus))], &[]);
    };
    install_library("nvidia_nccl_cu12-2.27.7", "nccl", "libnccl.so.2", &["75", "80", "90"]);
    install_library("nvidia_cusparselt_cu12-0.7.1", "cusparselt", "libcusparseLt.so.0", &["80", "90"]);
    on(H100).succeeds().says("the code for each GPU in NVIDIA's cusparselt, nccl").never_says("note:");
    on("Tesla T4, 7.5").succeeds().says("note: nvidia-cusparselt-cu12 0.7.1 has no code for the Tesla T4");
    on("Tesla V100, 7.0")
        .fails()
        .says("problem: nvidia-nccl-cu12 2.27.7 has no code for the Tesla V100 (sm_70)")
        .says("cure: # install a version of nvidia-nccl-cu12 with machine code for sm_70, which is an earlier one");
    on("NVIDIA B200, 10.0").fails().says("which is a later one");

    // Kernels that are left in one file do not make up for the others.
    let (front, back) = (library("libcublas.so.12", &["80", "90"]), library("libcublasLt.so.12", &["75", "80", "90"]));
    let files = [("nvidia/cublas/lib/libcublas.so.12", &front[..]), ("nvidia/cublas/lib/libcublasLt.so.12", &back[..])];
    install(&sandbox, "nvidia_cublas_cu12-12.9.1.4", &files, &[]);
    on("Tesla T4, 7.5").fails().says("problem: nvidia-cublas-cu12 12.9.1.4 has no code for the Tesla T4");

    install_library("nvidia_cufft_cu12-11.4.1.4", "cufft", "libcufft.so.11", &[]);
    on(H100).succeeds().says("not checked: the code for each GPU in cufft");
}
