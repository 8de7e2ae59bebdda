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
        let outcome = outcome.succeeds().says("8.6+PTX").says("keeping your CUDAARCHS=native");
        assert!(!outcome.stdout.contains("CUDAARCHS"), "{}", outcome.stdout);
    }
}

#[test]
fn each_project_gets_the_gpus_in_a_spelling_that_it_takes() {
    let (sandbox, _) = Sandbox::with_release(100);
    fetch(&sandbox, "--component nvcc --compute-capabilities sm_88,sm_90a,sm_100f,compute_121");
    let set = &sandbox.run("env out --format json").json()["set"];
    assert_eq!(set["TORCH_CUDA_ARCH_LIST"], "8.6;9.0a;10.0a;10.3a;12.1+PTX");
    assert_eq!(set["CUDAARCHS"], "88-real;90a-real;100f-real;121");
    assert_eq!(set["FLASH_ATTN_CUDA_ARCHS"], "80;90;100;120");
    assert_eq!(set["NVTE_CUDA_ARCHS"], "88;90;100;120");
    assert!(set["NVCC_GENCODE"].as_str().unwrap().ends_with("code=sm_121 -gencode=arch=compute_121,code=compute_121"));
}

#[test]
fn the_flags_for_another_cuda_give_way_and_all_others_stay() {
    let (sandbox, _) = Sandbox::with_release(100);
    fetch(&sandbox, "--component nvcc,nccl");
    sandbox.write("conda/targets/x86_64-linux/include/cuda_runtime.h", "");
    sandbox.write("conda/targets/x86_64-linux/lib/stubs/libcuda.so", "");
    sandbox.write("my conda/include/nccl.h", "#error the other NCCL");
    sandbox.write("my conda/include/unrelated.h", "still found");
    let script = r#"other=$PWD/conda/targets/x86_64-linux
        export CFLAGS="-O2 -I$other/include -DA='b c' -I '$PWD/my conda/include' -Irelative" CXXFLAGS="-isystem $other/include"
        export CPATH="$PWD/my conda/include" LDFLAGS="-L$other/lib/stubs -Wl,-rpath,$other/lib -s" CUDA_BIN_PATH=$PWD/conda
        export PYTORCH_NVCC="ccache $PWD/conda/bin/nvcc"
        eval "$($CUDAPIN env out)"
        echo "$CFLAGS|${CXXFLAGS-unset}|$LDFLAGS|${CUDA_BIN_PATH-unset}|$PYTORCH_NVCC" | sed "s,$PWD/,,g"
        printf '#include <nccl.h>\n#include <unrelated.h>\n' | cc -isystem out/include -E -P -"#;
    let printed = sandbox.shell(script).succeeds().says("correcting CFLAGS, CPATH").stdout;
    assert_eq!(
        printed,
        "-O2 -DA='b c' -Irelative|unset|-Lout/lib -Lout/stubs/lib -s|unset|ccache out/bin/nvcc\nnccl header\nstill found\n"
    );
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
