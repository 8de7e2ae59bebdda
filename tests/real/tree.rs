//! Trees from NVIDIA's real wheels.

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::{CUDA_13_SET, kit, wheel};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{Run, Sandbox};
use crate::support::shared;
use crate::support::toolkit::real_sources;

pub const KERNEL: &str = "#include <cub/cub.cuh>\n__global__ void k(float* x) { *x = sinf(*x); }\nint main(int n, char**) { if (n > 1) k<<<1, 1>>>(0); }\n";

/// Fetches the kit's wheels through the cache that the tests share, so the test must not change a hard link.
pub fn fetch_real(sandbox: &Sandbox, arguments: &str) {
    let mut fetch = sandbox.command(&format!("fetch {arguments} --source {}", kit("wheels").display()));
    fetch.env("CUDAPIN_CACHE_DIR", shared::cache()).outcome().succeeds();
}

#[test]
fn pip_and_nginx_give_the_same_bytes() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let mut by_pip = sandbox.command("fetch --component nccl --source pip --out first");
    by_pip.envs([("HERMETIC_CUDA_VERSION", "13.0.2"), ("HERMETIC_NCCL_VERSION", "2.28.9"), ("PIP_NO_INDEX", "1")]);
    by_pip.env("PIP_FIND_LINKS", kit("wheels")).env("PATH", kit("python/bin")).outcome().succeeds().says("from pip");
    sandbox
        .run(&format!(
            "fetch --cuda 13.0.2 --nccl 2.28.9 --component nccl --out second --cache-dir other --source {}",
            nginx.url
        ))
        .succeeds();
    sandbox.shell("diff -r --no-dereference first second; $CUDAPIN verify first; $CUDAPIN cache verify").succeeds();
}

#[test]
fn bazel_builds_against_the_tree() {
    let nginx = Nginx::serve(&kit("wheels"));
    for flavor in [Flavor::Bzlmod7, Flavor::Bzlmod9] {
        let workspace = Workspace::case("fetched_tree", flavor, &nginx.url);
        for (selection, code) in [("--cuda 13.0.2 --nccl 2.28.9", 22809), ("--cuda 12.9.1 --nccl 2.27.7", 22707)] {
            workspace
                .sandbox
                .run(&format!("fetch {selection} --component nccl --out cuda --source {}", nginx.url))
                .succeeds();
            workspace.run(&format!("test //:nccl --test_arg={code}")).succeeds();
        }
    }
}

#[test]
fn the_whole_set_loads_and_builds_in_bazel_and_every_file_matches_its_components_globs() {
    let workspace = Workspace::new(Flavor::Workspace7);
    let sandbox = &workspace.sandbox;
    fetch_real(sandbox, &format!("{CUDA_13_SET} --out cuda"));
    workspace.write("WORKSPACE", "local_repository(name = 'cuda', path = '../cuda')\n");
    workspace.run("build @cuda//:all").succeeds();

    let mut local = sandbox.command("fetch --parts headers,tools --out local");
    local
        .envs(["CUDA", "CUDNN", "NCCL", "NVSHMEM"].map(|product| (format!("LOCAL_{product}_PATH"), "cuda")))
        .outcome()
        .succeeds()
        .never_says("warning");
    sandbox
        .shell("for folder in include bin nvvm/bin nvvm/libdevice; do diff -r cuda/$folder local/$folder; done")
        .succeeds();
}

#[test]
fn cuda_13_compiles_and_links_a_kernel() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.0.2 --component nvcc --out cuda");
    sandbox.write("kernel.cu", KERNEL);
    sandbox
        .shell("cuda/bin/nvcc -arch=sm_80 kernel.cu -o kernel; ./kernel; stat -c %a cuda/bin/nvcc")
        .succeeds()
        .says("555");
}

#[test]
fn cuda_12_compiles_and_links_a_kernel_from_wheels_and_packages_and_in_bazel() {
    let mut workspace = Workspace::case("libraries", Flavor::Bzlmod7, &real_sources());
    workspace.environment.insert("CUDAPIN_FROM", "wheels,conda".into());
    let sandbox = &workspace.sandbox;
    sandbox.write("ws/kernel.cu", KERNEL);
    let selection = "--cuda 12.9.1 --from wheels,conda --component nvcc";
    let fetch = format!("$CUDAPIN fetch {selection} --out cuda --cache-dir {:?}", shared::cache());
    let build = "cuda/bin/nvcc -arch=sm_80 -dlto -rdc=true ws/kernel.cu -o kernel; ./kernel; cuda/bin/nvcc --version";
    sandbox.shell_with_real_sources(&format!("{fetch}; {build}")).succeeds().says("release 12.9");

    workspace.configure("");
    workspace
        .run("build //genrule //driver @cuda_nvvm//:cicc @cuda_crt//:headers --repo_env=HERMETIC_CUDA_VERSION=12.9.1")
        .succeeds();
    sandbox.shell("readelf -d ws/bazel-bin/driver/driver").succeeds().says("[libcuda.so.1]");
}

#[test]
fn a_cross_build_has_host_executables_and_arm_libraries() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.0.2 --component nvcc --platform aarch64 --out cuda");
    let machines = |files: &str| {
        sandbox.shell(&format!("cd cuda; readelf -h {files} | sed -n 's/ *Machine: *//p' | sort -u")).succeeds().stdout
    };
    assert_eq!(machines("$(find . -type f -perm -100)"), "Advanced Micro Devices X86-64\n");
    assert_eq!(machines("nvvm/bin/cicc nvvm/lib64/libnvvm.so"), "Advanced Micro Devices X86-64\n");
    assert_eq!(machines("lib/*.so* lib/libcudart_static.a"), "AArch64\n");
}

#[test]
fn parts_cost_a_fraction_of_the_set() {
    const WHOLE_SET: u64 = 1_918_000_000;
    let nginx = Nginx::serve(&kit("wheels"));
    for (parts, per_thousand) in [("headers,tools,stubs", 52), ("headers", 5)] {
        Sandbox::new()
            .run(&format!("fetch {CUDA_13_SET} --parts {parts} --out out --source {}", nginx.url))
            .succeeds()
            .never_says("whole");
        let log = nginx.take_log();
        assert!(total(&log) <= WHOLE_SET * per_thousand / 1000, "{parts}: {}", total(&log));
        let most_requests =
            log.iter().map(|one| log.iter().filter(|other| other.file == one.file).count()).max().unwrap();
        assert!(parts != "headers" || most_requests <= 3, "{most_requests}");
    }
}

/// A whole wheel's large files take their digests from RECORD, so `verify` is a check by NVIDIA's figures.
#[test]
fn the_longest_libraries_come_out_as_their_record_says() {
    let nginx = Nginx::serve(&kit("wheels"));
    for selection in ["--cuda 12.9.1 --nccl 2.27.7 --component nccl", CUDA_13_SET] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("fetch {selection} --out out --source {}", nginx.url)).succeeds();
        sandbox.run("verify out").succeeds();
    }
}

#[test]
fn a_changed_byte_in_a_long_library_reaches_no_output() {
    let (sandbox, genuine) = (Sandbox::new(), wheel("nvidia_cufft-12.0.0.61"));
    let mut bytes = std::fs::read(&genuine).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write(&format!("changed/{}", genuine.file_name().unwrap().display()), bytes);
    let (changed, good) = (Nginx::serve(&sandbox.path("changed")), Nginx::serve(&kit("wheels")));
    for (parts, complaint) in [("libs", "the ranges that it sent are not the pinned"), ("headers,libs", "wrong digest")]
    {
        let sandbox = Sandbox::new();
        sandbox
            .run(&format!(
                "fetch --cuda 13.0.2 --component cufft --parts {parts} --out out --source {} --source {}",
                changed.url, good.url
            ))
            .succeeds()
            .says(&format!("x86_64.whl from {}/: {complaint}", changed.url));
        assert!(good.take_projects().contains(&"nvidia_cufft".to_owned()));
        sandbox.run("verify out").succeeds();
    }
}
