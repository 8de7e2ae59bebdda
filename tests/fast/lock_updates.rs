//! Several `lock` runs at once, `lock --upgrade`, and taking the versions from the lock.

use std::process::Stdio;
use std::sync::{Arc, Barrier};

use serde_json::json;

use crate::support::archives::{file, tar};
use crate::support::release::{NCCL_WHEEL, SELECTION, nccl_wheel};
use crate::support::sandbox::{Outcome, Run, Sandbox};
use crate::support::server::{Reply, Server};

/// The CUDA and NCCL versions of each set.
fn sets(sandbox: &Sandbox) -> Vec<String> {
    let lock: toml::Table = sandbox.read("cudapin.lock").parse().unwrap();
    let versions = |set: &toml::Value| ["cuda", "nccl"].map(|key| set[key].as_str().unwrap()).join(" ");
    lock["set"].as_array().unwrap().iter().map(versions).collect()
}

#[test]
fn three_runs_that_all_read_the_old_lock_leave_three_sets() {
    let sandbox = Sandbox::new();
    // Each run asks for its override's digest after it has read the lock, and none is answered until all have asked.
    let all_have_read = Arc::new(Barrier::new(3));
    let server = Server::start(move |request| {
        if request.number < 3 {
            all_have_read.wait();
        }
        Reply::file(request, &tar(&[file("include/crt/host_config.h", "mine")]))
    });
    let runs = ["2.27.7", "2.28.9", "2.29.7"].map(|nccl| {
        let lock = format!("lock --cuda 13.0.2 --nccl {nccl} --no-part-pins --override crt={}/crt.tar", server.url);
        sandbox.command(&format!("{lock} --cache-dir cache/{nccl}")).stderr(Stdio::piped()).spawn().unwrap()
    });
    for run in runs {
        Outcome::from(run.wait_with_output().unwrap()).succeeds();
    }
    assert_eq!(sets(&sandbox), ["13.0.2 2.27.7", "13.0.2 2.28.9", "13.0.2 2.29.7"]);
    assert_eq!(sandbox.names_in(""), ["cache", "cudapin.lock", "files"]);
}

#[test]
fn an_upgrade_moves_the_named_products_within_each_cuda_major() {
    let sandbox = Sandbox::new();
    let newest = |product: &str, cuda: &str| {
        let listed = sandbox.run(&format!("list {product} --cuda {cuda} --json")).json();
        let versions = listed[product].as_array().unwrap().iter().map(|row| row["version"].as_str().unwrap());
        versions.into_iter().rfind(|version| product != "cuda" || version.starts_with(cuda)).unwrap().to_owned()
    };
    let [cuda12, cuda13, nccl12, nccl13] =
        [newest("cuda", "12"), newest("cuda", "13"), newest("nccl", "12"), newest("nccl", "13")];
    sandbox.run("lock --cuda 12.8.0 --nccl 2.26.2 --no-part-pins").succeeds();
    sandbox.run("lock --cuda 13.0.2 --nccl 2.28.9 --no-part-pins").succeeds();

    let moved = sandbox.run("lock --upgrade NCCL --no-part-pins").succeeds().stdout;
    assert_eq!(moved, format!("NCCL 2.26.2 -> {nccl12} (for CUDA 12)\nNCCL 2.28.9 -> {nccl13} (for CUDA 13)\n"));
    assert_eq!(sets(&sandbox), [format!("12.8.0 {nccl12}"), format!("13.0.2 {nccl13}")]);
    assert!(!sandbox.read("cudapin.lock").contains("2.28.9"));

    let mut upgrade = sandbox.command("lock --upgrade --no-part-pins");
    upgrade.env("HERMETIC_CUDA_VERSION", "13.0.2").outcome().succeeds().says(&format!("CUDA 13.0.2 -> {cuda13}\n"));
    assert_eq!(sets(&sandbox), [format!("{cuda12} {nccl12}"), format!("{cuda13} {nccl13}")]);
    sandbox.run("lock --upgrade --no-part-pins").succeeds().says("no newer version");
    sandbox.run("lock --upgrade --cuda 13.0.2").fails().says("takes no --cuda");

    sandbox.run("lock --cuda 13.0.2 --component cublas --replace").succeeds();
    sandbox.run("lock --cuda 13.0.2 --component cufft").succeeds();
    assert_eq!(sandbox.run("lock --upgrade --no-part-pins").succeeds().stdout, format!("CUDA 13.0.2 -> {cuda13}\n"));
}

#[test]
fn an_upgrade_finds_what_only_a_source_lists_and_passes_over_what_is_yanked_or_unfinished() {
    let sandbox = Sandbox::new();
    sandbox.run("lock --cuda 13.0.2 --nccl 2.28.9 --component nccl").succeeds();
    let link = |version: &str, attribute: &str| {
        let name = NCCL_WHEEL.replace("2.99.0", version);
        sandbox.write(&format!("files/{name}"), nccl_wheel(b"library"));
        format!("<a href=\"{name}\" {attribute}>{name}</a>")
    };
    sandbox
        .write("files/index.html", [link("2.99.0", ""), link("2.99.1", "data-yanked"), link("3.0.0rc1", "")].concat());
    sandbox.run("lock --upgrade nccl").succeeds().says("2.28.9 -> 2.99.0").says("took the digest");
    sandbox.run("fetch --locked --parts libs --component nccl --no-deps --out out").succeeds();
    sandbox.assert_has_library("out", b"library");
}

#[test]
fn a_locked_fetch_takes_the_only_versions_with_all_their_components() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    sandbox.run(&format!("lock {SELECTION} --component nccl")).succeeds();
    sandbox.run("fetch --out out").fails().says("no version is set");
    let manifest = sandbox.run("fetch --locked --out out --json").json();
    assert_eq!([&manifest["cuda"], &manifest["nccl"]], [&json!("13.99.0"), &json!("2.99.0")]);
    assert!(sandbox.path("out/include/nccl.h").exists() && !sandbox.path("out/bin").exists());

    sandbox.run(&format!("lock {SELECTION} --component nvcc")).succeeds();
    sandbox.run("fetch --locked --out out").succeeds();
    assert!(sandbox.path("out/include/nccl.h").exists() && sandbox.path("out/bin/nvcc").exists());
}
