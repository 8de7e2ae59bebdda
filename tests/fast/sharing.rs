//! One job must not hold up or break another that uses the same cache.

use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::archives::{file, noise, tar, xz_in_blocks};
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Sandbox, sha256};
use crate::support::server::{Delivery, Reply, Server};

fn wait_until(child: &mut Child, condition: impl Fn() -> bool) {
    while !condition() {
        assert!(child.try_wait().unwrap().is_none(), "it ended first");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn an_xz_archive_that_arrives_slowly_holds_nothing_that_others_need() {
    let (sandbox, _) = Sandbox::with_release(100);
    let archive = xz_in_blocks(&tar(&[file("lib/libnvrtc.so.13", noise(1 << 20, 1))]), 100_000);
    let digest = sha256(&archive);
    let server = Server::start(move |request| Reply::file(request, &archive).delivered(Delivery::StallAfter(500_000)));
    let mut slow = sandbox.command(&format!(
        "fetch --cuda 13.0.2 --component nvrtc --out slow --override nvrtc={}/a.tar.xz#sha256={digest}",
        server.url
    ));
    let mut slow = slow.env("CUDAPIN_STALL_SECONDS", "600").stderr(Stdio::null()).spawn().unwrap();
    wait_until(&mut slow, || server.bytes() >= 500_000);
    sandbox.run(&format!("fetch {SELECTION} --component nvcc --out out")).succeeds();
    let is_free = |name: &String| {
        std::fs::File::open(sandbox.path(&format!("cache/locks-v1/{name}"))).unwrap().try_lock().is_ok()
    };
    wait_until(&mut slow, || {
        sandbox.names_in("cache/locks-v1").iter().filter(|name| name.starts_with("xz-")).all(is_free)
    });
    assert_eq!(server.requests().len(), 1, "the other job waited until the server hung up");
    slow.kill().and_then(|()| slow.wait()).unwrap();
}

#[test]
fn a_job_survives_the_pruning_of_a_cache_that_it_stacks() {
    // The job holds the parts if the image has lock files, and otherwise fetches them again.
    for (prepare, fetches_again) in [("true", false), ("rm -r image/locks-v1", true)] {
        let (sandbox, library) = Sandbox::with_release(100);
        sandbox
            .shell(&format!("$CUDAPIN prewarm {SELECTION} --component nvcc --cache-dir image; {prepare}"))
            .succeeds();
        let (files, pruned) = (sandbox.path("files"), sandbox.path("pruned"));
        let server = Server::start(move |request| {
            while request.filename() == NCCL_WHEEL && !pruned.exists() {
                std::thread::sleep(Duration::from_millis(10));
            }
            Reply::from_folder(request, &files)
        });
        let mut job =
            sandbox.command(&format!("fetch {SELECTION} --out out --read-only-cache image --source {}", server.url));
        let mut job = job.env("CUDAPIN_STALL_SECONDS", "600").stderr(Stdio::piped()).spawn().unwrap();
        // By the time that it asks for a wheel, the job has found the compiler in the image.
        wait_until(&mut job, || server.requests().iter().any(|request| request.filename() == NCCL_WHEEL));
        sandbox.shell("$CUDAPIN cache prune --all --cache-dir image; touch pruned").succeeds();
        Outcome::from(job.wait_with_output().unwrap()).succeeds();
        assert_eq!(server.requests().iter().any(|request| request.filename().starts_with("cuda_nvcc")), fetches_again);
        assert_eq!(sandbox.read("out/bin/nvcc"), "compiler");
        sandbox.assert_has_library("out", &library);
    }
}

#[test]
fn what_a_kill_leaves_is_counted_and_pruning_everything_leaves_no_file() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    sandbox.run(&format!("fetch {SELECTION} --out out --source {}", server.url)).succeeds();
    sandbox.write("cache/staging-v1/key/libs/lib/libhalf.so", noise(4096, 1));
    assert_eq!(sandbox.run("cache info --json").json()["usage"]["staging"]["bytes"], 4096);

    let job = std::fs::File::open(sandbox.write("cache/locks-v1/running.use", "")).unwrap();
    job.lock_shared().unwrap();
    sandbox.run("cache prune --all").succeeds();
    assert_eq!(sandbox.snapshot("cache").into_keys().collect::<Vec<_>>(), ["locks-v1/running.use"]);
}

#[test]
fn a_group_writable_cache_stays_so_under_a_umask_of_022() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    let fetch =
        |cache: &str| format!("$CUDAPIN fetch {SELECTION} --out out --source {} --cache-dir {cache}", server.url);
    let script = format!(
        "umask 022; mkdir -m 775 shared; mkdir -m 1777 tmp; {}; {}
         find shared \\( -type d -o -path '*/locks-v1/*' \\) ! -perm -020; find tmp/own out ! -type l -perm /022",
        fetch("shared"),
        fetch("tmp/own")
    );
    assert_eq!(sandbox.shell(&script).succeeds().stdout, "");
}

#[test]
fn an_executable_is_a_hard_link_like_any_other_file() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&format!("fetch {SELECTION} --out out --link-mode hardlink")).succeeds();
    assert_eq!(sandbox.shell("stat -c '%h %a' out/bin/nvcc").succeeds().stdout, "2 555\n");
}
