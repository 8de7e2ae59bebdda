//! The tree that `fetch` writes, and how it replaces an earlier one.

use std::os::unix::fs::MetadataExt;

use crate::support::archives::{file, tar};
use crate::support::release::{NCCL_WHEEL, SELECTION, nccl_wheel};
use crate::support::sandbox::{Sandbox, component, sha256};

fn fetch(arguments: &str) -> String {
    format!("fetch {SELECTION} {arguments}")
}

#[test]
fn writes_a_toolkit_shaped_tree_that_everyone_can_read() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox
        .shell(&format!(
            "umask 077; $CUDAPIN {}",
            fetch("--component nccl,nvcc --parts headers,tools,libs,stubs --out out")
        ))
        .succeeds()
        .says("wrote 6 components to out");
    let modes = sandbox
        .snapshot("out")
        .into_iter()
        .map(|(path, facts)| format!("{path} {}\n", if facts.starts_with("->") { &facts } else { &facts[..3] }));
    insta::assert_snapshot!("tree", modes.collect::<String>());
    insta::assert_snapshot!("build_file", sandbox.read("out/BUILD.bazel"));
    insta::assert_snapshot!("version_bzl", sandbox.read("out/version.bzl"));
    assert_eq!(sandbox.shell("find out -type d ! -perm -555").succeeds().stdout, "");
    let manifest = sandbox.json("out/manifest.json");
    assert_eq!(sandbox.read(&format!("out/{}", component(&manifest, "nccl")["license"].as_str().unwrap())), "terms");
    assert_eq!(component(&manifest, "nccl")["pinned_by"], "lock");
}

#[test]
fn cccl_is_found_under_either_of_its_names() {
    for key in ["cccl", "cuda_cccl"] {
        let sandbox = Sandbox::new();
        sandbox.publish_archives("13.99.0", &[(key, "linux-x86_64", vec![file("include/cccl/cub/cub.cuh", key)])]);
        sandbox.run("lock --cuda 13.99.0 --component cccl").succeeds();
        sandbox.run("fetch --cuda 13.99.0 --component cccl --out out").succeeds();
        assert_eq!(sandbox.read("out/include/cccl/cub/cub.cuh"), key);
    }
}

#[test]
fn a_component_outside_the_table_is_read_from_the_pinned_manifest() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--component npp --out out")).succeeds();
    assert_eq!(sandbox.read("out/lib/libnppc.so"), "nppc");
    assert_eq!(component(&sandbox.json("out/manifest.json"), "npp")["pinned_by"], "manifest");
    sandbox.write("files/redistrib_13.99.0.json", "{}");
    sandbox.run(&fetch("--component npp --out out --cache-dir other")).fails().says("wrong digest");
}

#[test]
fn the_same_inputs_give_the_same_bytes_in_every_link_mode() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--out first")).succeeds();
    for (mode, may_share) in [("auto", false), ("copy", false), ("hardlink", true), ("reflink", false)] {
        sandbox.run(&fetch(&format!("--out {mode}/deeper --link-mode {mode} --cache-dir cache-{mode}"))).succeeds();
        assert_eq!(sandbox.snapshot(&format!("{mode}/deeper")), sandbox.snapshot("first"));
        assert_eq!(
            sandbox.path(&format!("{mode}/deeper/lib/libnccl.so.2")).metadata().unwrap().nlink() > 1,
            may_share,
            "{mode}"
        );
    }
}

#[test]
fn a_wrong_digest_names_everything_and_leaves_no_output() {
    let (sandbox, library) = Sandbox::with_release(100);
    let wrong = nccl_wheel(b"another library");
    sandbox.write(&format!("files/{NCCL_WHEEL}"), &wrong);
    let outcome = sandbox
        .run(&fetch("--out out"))
        .fails()
        .says(NCCL_WHEEL)
        .says(&format!("{}: wrong digest", sandbox.path("files").display()));
    outcome.says(&sha256(&nccl_wheel(&library))).says(&sha256(&wrong));
    assert_eq!(sandbox.names_in(""), ["cache", "cudapin.lock", "files"]);
}

#[test]
fn replaces_its_own_tree_and_no_other_folder() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--out out")).succeeds();
    sandbox.run(&fetch("--component nccl --out out")).succeeds();
    assert!(!sandbox.path("out/bin").exists());
    assert_eq!(sandbox.names_in(""), ["cache", "cudapin.lock", "files", "out"]);

    let before = sandbox.snapshot("out");
    sandbox.run(&fetch("--out out --cache-dir empty --source nowhere")).fails();
    assert_eq!(sandbox.snapshot("out"), before);

    sandbox.write("mine/manifest.json", "{\"schema\": 1}");
    sandbox.run(&fetch("--out mine")).fails().says("cudapin did not write it");
    sandbox.run(&fetch("--out mine/manifest.json")).fails().says("is not a folder");
    assert_eq!(sandbox.names_in("mine"), ["manifest.json"]);
}

#[test]
fn the_working_folder_stays_the_same_folder() {
    let (sandbox, _) = Sandbox::with_release(100);
    let twice = format!("$CUDAPIN {0}; $CUDAPIN {0} --component nccl", fetch("--lock ../cudapin.lock --out ."));
    sandbox
        .shell(&format!("mkdir here; cd here; {twice}; $CUDAPIN verify .; cat include/nccl.h"))
        .succeeds()
        .says("nccl header");
    sandbox.shell(&format!("cd here; mkdir .git; {twice}")).succeeds().says("did not write: .git");
}

#[test]
fn a_selection_that_would_silently_lack_something_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .run("fetch --cuda 12.4.1 --parts static --from wheels --out out")
        .fails()
        .says("no known wheel of CUDA 12.4.1 holds")
        .says("--from auto");
    sandbox
        .run("fetch --cuda 13.0.2 --override cublas=a.tar --out out")
        .fails()
        .says("error: the override of cublas has no sha256");
    sandbox
        .run(&format!("fetch --cuda 13.0.2 --override ccccl=a.tar#sha256={} --out out", sha256(b"")))
        .fails()
        .says("the closest is cccl");
}

#[test]
fn two_components_may_share_a_path_only_with_the_same_bytes() {
    let (sandbox, _) = Sandbox::with_release(100);
    let with = |content: &str| {
        let archive = tar(&[file("include/nccl.h", content)]);
        sandbox.write("mine.tar", &archive);
        sandbox.run(&fetch(&format!("--override crt=mine.tar#sha256={} --out out", sha256(&archive))))
    };
    with("other").fails().says("crt and nccl both supply include/nccl.h");
    with("nccl header").succeeds();
}

#[test]
fn verify_names_each_difference() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--out out")).succeeds();
    sandbox.run("verify out").succeeds().says("intact");
    sandbox.write("out/include/nccl.h", "NCCL header");
    sandbox.shell("cd out; rm include/cuda.h; chmod -x bin/nvcc; ln -sf other lib/libnccl.so; touch extra; echo >>manifest.json").succeeds();
    let outcome = sandbox
        .run("verify out")
        .fails()
        .says("nccl.h is changed")
        .says("cuda.h is missing")
        .says("nvcc is not executable");
    outcome.says("libnccl.so is not the recorded link").says("extra was added").says("manifest.json is changed");
    sandbox.run("verify files").fails().says("cudapin fetch");
}
