//! The example wheel: built, audited, installed and imported.

use crate::support::archives::{file, wheel};
use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::{kit, python};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

const WHEEL: &str = "ws/bazel-bin/nccl_example-1.0-py3-none-linux_x86_64.whl";
const MANIFEST: &str = "--manifest ws/bazel-bin/manifest.json";

#[test]
fn the_example_builds_a_wheel_for_each_toolkit_that_reports_its_nccl() {
    let nginx = Nginx::serve(&kit("wheels"));
    let sources = format!("{},{}", nginx.url, kit("packages").display());
    let mut workspace = Workspace::copy_of("examples/wheel", Flavor::Bzlmod7, &sources);
    workspace.environment.insert("CUDAPIN_FROM", "wheels,conda".into());
    let sandbox = &workspace.sandbox;
    sandbox.shell("echo 'build:old --repo_env=HERMETIC_NCCL_VERSION=2.27.7' >>ws/.bazelrc").succeeds();
    let attempt = |targets: &str| {
        let wrapper = "bazel --bazel ../bazel --nccl_version=2.28.9";
        let arguments =
            format!("{wrapper} -- test -c opt --test_output=all --config=old --@cudapin//bazel:link=stubs {targets}");
        workspace.program(CUDAPIN).args(arguments.split(' ')).outcome()
    };
    let test = |targets: &str| attempt(targets).succeeds();
    test("//:wheel //:audit").says("libnccl.so.2: its rpath reaches it").says("libcublas.so.13: its rpath reaches it");
    let downloaded = total(&nginx.take_log());
    assert!((50_000_000..=90_000_000).contains(&downloaded), "{downloaded}");
    test("//:wheel_cuda12 //:audit_cuda12").says("libcublas.so.12: its rpath reaches it");
    sandbox.run(&format!("audit {WHEEL} {MANIFEST}")).succeeds();
    let for_cuda_12 = |path: &str| path.replace("bazel-bin", "bazel-bin/wheel_cuda12");
    let metadata = sandbox.shell(&format!("unzip -p {} '*/METADATA'", for_cuda_12(WHEEL)));
    metadata.says("Requires-Dist: nvidia-nccl-cu12>=2.27.7").never_says("cu13");
    sandbox.run(&format!("audit {} {MANIFEST}", for_cuda_12(WHEEL))).fails();
    assert!(
        sandbox
            .read(&format!("{}/requirements.txt", workspace.repository("cuda_manifest")))
            .contains("nvidia-nccl-cu13>=2.28.9,<3\n")
    );

    let install = format!(
        "{:?} -m venv venv; venv/bin/pip install --quiet --no-index --find-links {:?} {WHEEL}",
        python(),
        kit("wheels")
    );
    sandbox.shell(&install).succeeds();
    sandbox.shell("readelf -S venv/lib/*/site-packages/nccl_example/libnative.so").says(".nv_fatbin");

    // The build is for the flag's GPU, but this library keeps to its own.
    sandbox.shell(r#"sed -i 's/^    srcs = \["kernel.cu"\],/& archs = ["sm_80"],/' ws/BUILD.bazel"#).succeeds();
    let verdict = attempt("//:audit --@cudapin//bazel:archs=sm_86,compute_90");
    assert_eq!(verdict.says("libnative.so has no machine code for sm_90 (H100, H200), but").status, Some(3));

    let program = "from nccl_example import *; print(nccl_version(), cublas_major())";
    let import = sandbox.shell(&format!("rm -rf ws/bazel-* cache; venv/bin/python -c '{program}'")).succeeds();
    assert_eq!(import.stdout, "2.28.9 13\n");
}

#[test]
fn audit_fails_for_each_way_of_getting_it_wrong() {
    let sandbox = Sandbox::new();
    crate::tree::fetch_real(&sandbox, "--cuda 13.0.2 --nccl 2.28.9 --component nccl,cudart --out cuda");
    let link = |flags: &str| {
        sandbox
            .shell(&format!("echo 'int f;' | gcc -x c - -shared -Lcuda/lib -Wl,--no-as-needed {flags} -o out.so"))
            .succeeds();
        std::fs::read(sandbox.path("out.so")).unwrap()
    };
    let audit = |members: &[_], requirements: &[&str]| {
        sandbox.write("a.whl", wheel("a-1", members, requirements));
        sandbox.run("audit a.whl --manifest cuda/manifest.json")
    };
    let (library, required) = (link("-lnccl -Wl,-rpath,'$ORIGIN/../nvidia/nccl/lib'"), "nvidia-nccl-cu13>=2.28.9");
    let right = [file("a/_a.so", &library)];
    for spelling in [required, "NVIDIA_nccl.cu13 (<3, >=2.29) ; extra == 'cuda'", "nvidia-nccl-cu13==2.28.9"] {
        audit(&right, &[spelling]).succeeds();
    }
    audit(&[file("a-1.data/platlib/a/_a.so", &library)], &[required]).succeeds();
    audit(&[file("a/b/_a.so", &library)], &[required])
        .fails()
        .says("no rpath reaches nvidia/nccl/lib; add $ORIGIN/../../nvidia/nccl/lib");
    audit(&right, &[]).fails().says("does not require it; add `Requires-Dist: nvidia-nccl-cu13>=2.28.9,<3`");
    audit(&right, &["nvidia-nccl-cu12>=2.28.9"]).fails().says("another CUDA major");
    for low in ["nvidia-nccl-cu13>=2.27.7", "nvidia-nccl-cu13", "nvidia-nccl-cu13==2.28.*"] {
        audit(&right, &[low]).fails().says("allows a lower version");
    }
    let bundled =
        file("a.libs/libcudart-1a2b3c4d.so.13", std::fs::read(sandbox.path("cuda/lib/libcudart.so.13")).unwrap());
    audit(&[right[0].clone(), bundled], &[required]).fails().says("is a bundled copy of NVIDIA's cudart");

    let runtime = [file("a/_a.so", link("-lcudart -Wl,--disable-new-dtags,-rpath,'${ORIGIN}/../nvidia/cu13/lib'"))];
    audit(&runtime, &["cuda-toolkit[cublas,cudart]==13.0.2"]).succeeds();
    crate::tree::fetch_real(&sandbox, "--cuda 12.9.1 --component cudart --out cuda");
    audit(&runtime, &["nvidia-cuda-runtime-cu12>=12.9.79"]).fails().says("it was built for another CUDA major");
    sandbox.run("audit cuda/manifest.json --manifest cuda").fails().says("is not a wheel");
}
