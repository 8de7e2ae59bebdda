//! The variables that `env` prints.

use serde_json::json;

use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox};

fn fetch(sandbox: &Sandbox, arguments: &str) {
    sandbox.run(&format!("fetch {SELECTION} --out out {arguments}")).succeeds();
}

#[test]
fn only_what_the_tree_has_is_set_and_the_loader_sees_no_stub() {
    let (sandbox, _) = Sandbox::with_release(100);
    let root = sandbox.path("out").display().to_string();
    fetch(&sandbox, "--component nccl");
    assert_eq!(
        sandbox.command("env out --format json").env("LDFLAGS", "-s").outcome().json()["set"],
        json!({
            "LDFLAGS": format!("-L{root}/lib -s"),
            "NVCC_APPEND_FLAGS": format!("-I{root}/include -L{root}/lib"),
            "NCCL_DIR": root, "NCCL_HOME": root, "NCCL_ROOT": root,
        })
    );
    fetch(&sandbox, "--parts headers,tools,libs,stubs");
    let environment = sandbox.run("env out/ --format json --easybuild").json();
    assert_eq!([&environment["set"]["CUDA_PATH"], &environment["set"]["EBVERSIONNCCL"]], [&root, "2.99.0"]);
    assert_eq!(environment["prepend"]["LD_LIBRARY_PATH"], json!([format!("{root}/lib")]));
    assert_eq!(environment["prepend"]["CUDA_LIBRARY_PATH"], json!([root]));
    assert!(!sandbox.path("out/lib/libcuda.so").exists(), "it would hide the real driver from dlopen");
    sandbox.command("env out --format github").env("CPATH", "/old").outcome().succeeds().says("/include/cccl:/old\n");
    assert_eq!(sandbox.run("env out --format github-path").succeeds().stdout, format!("{root}/bin\n"));
    sandbox.shell("mv out a:b; $CUDAPIN env a:b").fails().says("colon");
}

#[test]
fn the_gpus_of_a_tree_replace_those_of_an_earlier_tree_but_not_the_users() {
    let (sandbox, _) = Sandbox::with_release(100);
    let fetch = format!("$CUDAPIN fetch {SELECTION} --component nvcc --out out --compute-capabilities");
    let show = "eval \"$($CUDAPIN env out)\"; echo \"$TORCH_CUDA_ARCH_LIST $CUDAARCHS\"";
    let script = format!("{fetch} sm_80,sm_90a,sm_120,compute_120; {show}; CUDAARCHS=native; {fetch} 8.6; {show}");
    let printed = sandbox.shell(&script).succeeds().stdout;
    assert_eq!(printed, "8.0;9.0a;12.0+PTX 80-real;90a-real;120\n8.6+PTX native\n");
    for format in ["json", "github"] {
        let outcome = sandbox.command(&format!("env out --format {format}")).env("CUDAARCHS", "native").outcome();
        outcome.succeeds().says("8.6+PTX").never_says("CUDAARCHS");
    }
}

#[test]
fn a_missing_or_too_new_host_compiler_is_named_with_the_way_out() {
    let sandbox = Sandbox::new();
    sandbox.write("out/bin/nvcc", "");
    sandbox.write("out/manifest.json", sandbox.run("resolve --json --cuda 13.0.2 --component nvcc").succeeds().stdout);
    let env = |options: &str| {
        sandbox
            .command("env out")
            .env("PATH", sandbox.path("bin"))
            .env("NVCC_APPEND_FLAGS", options)
            .outcome()
            .succeeds()
    };
    env("").says("nvcc needs a C++ compiler").says("export CUDA_HOME=");
    sandbox.script("bin/gcc", "echo '#define __GNUC__ 16'");
    env("").says("accepts gcc 15 at most, and gcc is gcc 16").says("`--gcc auto`");
    env("-allow-unsupported-compiler").never_says("warning");
    sandbox.script("bin/gcc", "echo '#define __GNUC__ 15'");
    env("").never_says("warning");
}
