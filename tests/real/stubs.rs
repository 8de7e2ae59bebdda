//! Link stubs of NVIDIA's real libraries.

use std::collections::BTreeSet;

use crate::support::kit::{CUDA_13_SET, kit};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::Sandbox;
use crate::tree::fetch_real;

/// The wheels of the CUDA 13 set.
const SET_BYTES: u64 = 1_918_000_000;
const SEVEN_LIBRARIES: &str = r#"
#include <cstdio>
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <cusparse.h>
#include <nccl.h>
#include <nvrtc.h>
int main() {
  int v[8];
  cudaRuntimeGetVersion(v);
  cublasGetProperty(MAJOR_VERSION, v + 1);
  cudnnGetProperty(MAJOR_VERSION, v + 2);
  cufftGetProperty(MAJOR_VERSION, v + 3);
  cusparseGetProperty(MAJOR_VERSION, v + 4);
  ncclGetVersion(v + 5);
  nvrtcVersion(v + 6, v + 7);
  for (int i = 0; i < 7; i++) printf("%d ", v[i]);
}
"#;

#[test]
fn the_sets_stubs_cost_next_to_nothing_equal_its_libraries_and_link_alike_with_every_linker() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let fetch = format!("fetch {CUDA_13_SET} --parts headers,tools,stubs --out lean");
    sandbox.run(&format!("{fetch} --source {}", nginx.url)).succeeds().never_says("warning").never_says("taking");
    let log = nginx.take_log();
    assert!(total(&log) <= SET_BYTES * 52 / 1000 && log.len() <= 100, "{} bytes, {} requests", total(&log), log.len());
    assert_eq!(sandbox.shell("find lean/lib -maxdepth 1 -name '*.so*' -size +1").succeeds().stdout, "");

    fetch_real(&sandbox, &format!("{CUDA_13_SET} --parts headers,libs,stubs --out full"));
    assert_eq!(sandbox.snapshot("lean/lib/stubs"), sandbox.snapshot("full/lib/stubs"));
    let is_linked = |name: &String| {
        name.ends_with(".so") && ["libcudnn_", "libnvrtc-builtins", "nvshmem_"].iter().all(|own| !name.starts_with(own))
    };
    let libraries: Vec<_> = sandbox.names_in("full/lib").into_iter().filter(is_linked).collect();
    assert!(libraries.len() > 20, "{libraries:?}");
    for name in libraries {
        let [stub, real] =
            ["lean/lib/stubs", "full/lib"].map(|folder| sandbox.interface_of(&format!("{folder}/{name}")));
        assert!(stub == real, "{name}: {:?}", stub.lines().zip(real.lines()).find(|(stub, real)| stub != real));
    }

    sandbox.write("main.cc", SEVEN_LIBRARIES);
    sandbox.shell("g++ -c -Ilean/include main.cc").succeeds();
    for linker in ["bfd", "gold", "lld"] {
        let link = format!("g++ -fuse-ld={linker} main.o -lcudart -lcublas -lcudnn -lcufft -lcusparse -lnccl -lnvrtc");
        let script = format!("{link} -Llean/lib -o lean.out; {link} -Lfull/lib -Wl,-rpath-link,full/lib -o full.out");
        assert_eq!(sandbox.shell(&script).succeeds().stderr, "", "{linker}");
        assert_eq!(sandbox.needs_of("lean.out"), sandbox.needs_of("full.out"), "{linker}");
        let printed = sandbox.shell("LD_LIBRARY_PATH=full/lib ./lean.out").succeeds().stdout;
        assert_eq!(printed, "13000 13 9 12 12 22809 13 ", "{linker}");
    }
}

#[test]
fn late_tables_cost_little_also_under_a_lock_that_has_no_restart_points() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let fetch = |arguments: &str| {
        let fetch = format!("fetch {arguments} --no-deps --parts headers,stubs --out lean --source {}", nginx.url);
        sandbox.run(&fetch).succeeds().never_says("warning");
        total(&nginx.take_log())
    };
    for (name, version) in [("cutensor", "2.9.0"), ("cudss", "1.0.0"), ("cusparselt", "0.10.0")] {
        let bytes = fetch(&format!("--cuda 13.0.2 --{name} {version} --component {name}"));
        assert!(bytes <= 3_000_000, "{name}: {bytes}");
    }

    // cudapin 0.2.0 wrote this lock.
    sandbox.write("cudapin.lock", include_str!("../fixtures/without-restart-points/cudapin.lock"));
    let nvrtc = "--cuda 12.9.1 --component nvrtc --locked";
    assert!(fetch(nvrtc) < 100_000);
    sandbox.run("lock --check").succeeds();
    fetch_real(&sandbox, &format!("{nvrtc} --parts libs,stubs --no-deps --out full"));
    assert_eq!(sandbox.snapshot("lean/lib/stubs"), sandbox.snapshot("full/lib/stubs"));
    assert_eq!(sandbox.interface_of("lean/lib/stubs/libnvrtc.so"), sandbox.interface_of("full/lib/libnvrtc.so"));
}

#[test]
fn an_arm_program_links_here_against_stubs_and_runs_only_on_the_library() {
    let sandbox = Sandbox::new();
    let selection = "--cuda 13.0.2 --nccl 2.28.9 --platform aarch64 --component nccl";
    fetch_real(&sandbox, &format!("{selection} --parts headers,stubs --out lean"));
    sandbox.write(
        "main.cc",
        "#include <cstdio>\n#include <nccl.h>\nint main() { int v; ncclGetVersion(&v); printf(\"%d\", v); }",
    );
    sandbox.shell("aarch64-linux-gnu-g++ -Ilean/include main.cc -Llean/lib -lnccl").succeeds();
    fetch_real(&sandbox, &format!("{selection} --out full"));
    let qemu = "qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH";
    assert_eq!(sandbox.shell(&format!("{qemu}=full/lib a.out")).succeeds().stdout, "22809");
    let on_stub = format!("ulimit -c 0; cp lean/lib/stubs/libnccl.so libnccl.so.2; {qemu}=. a.out || kill -l $?");
    sandbox.shell(&on_stub).says("libnccl.so.2 is a link stub").says("ILL");
}

#[test]
fn the_stubs_of_the_driver_and_nvml_have_the_functions_of_nvidias_own() {
    let sandbox = Sandbox::new();
    let functions = |library: &str| -> BTreeSet<String> {
        let script = format!("nm -D --defined-only {library} | awk '$2 == \"T\" && $3 !~ /^_/ {{ print $3 }}'");
        sandbox.shell(&script).succeeds().stdout.lines().map(str::to_owned).collect()
    };
    for (cuda, component, conda, name) in [
        ("13.0.2", "cudart", "conda-driver13", "libcuda.so"),
        ("12.9.1", "cudart", "conda-driver12", "libcuda.so"),
        ("12.9.1", "nvml", "conda-nvml", "libnvidia-ml.so"),
    ] {
        fetch_real(&sandbox, &format!("--cuda {cuda} --component {component} --out cuda"));
        let ours = functions(&format!("cuda/lib/stubs/{name}"));
        let theirs = functions(&format!("{:?}/targets/x86_64-linux/lib/stubs/{name}", kit(conda)));
        // The debugger's entry points are in no header that a program includes.
        let differing: Vec<_> = ours.symmetric_difference(&theirs).filter(|name| !name.starts_with("cudbg")).collect();
        assert!(ours.len() > 300 && differing.is_empty(), "{name} of {cuda}: {differing:?}");
    }
}
