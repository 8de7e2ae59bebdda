//! Servers that limit, expire or alter what they send, thin network links, and files that no source has.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::support::archives::{file, gzip, noise, tar};
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Run, Sandbox, sha256};
use crate::support::server::{Delivery, Reply, Server};

fn fetch_library(source: &str) -> String {
    format!("fetch {SELECTION} --component nccl --parts libs --out out --source {source}")
}

fn wheel_of(sandbox: &Sandbox) -> Vec<u8> {
    std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap()
}

const COMPONENTS: [&str; 4] = ["nvrtc", "nvjitlink", "nvvm", "nvtx"];

/// Writes an archive of that size for each of the components.
fn write_archives(sandbox: &Sandbox, size: usize) {
    for name in COMPONENTS {
        sandbox.write(&format!("files/{name}.tar"), tar(&[file(&format!("include/{name}.h"), noise(size, 1))]));
    }
}

/// Fetches those archives in one process, or in one process each, as Bazel does.
fn fetch_archives(sandbox: &Sandbox, server: &Server, per_process: usize, stall_seconds: &str) -> Vec<Outcome> {
    let start = |names: &[&str]| {
        let mut command = sandbox.command(&format!(
            "fetch --cuda 13.0.2 --parts headers --component {} --out {} --source nowhere",
            names.join(","),
            names[0]
        ));
        for name in names {
            let digest = sha256(&std::fs::read(sandbox.path(&format!("files/{name}.tar"))).unwrap());
            command.args(["--override", &format!("{name}={}/{name}.tar#sha256={digest}", server.url)]);
        }
        command.env("CUDAPIN_STALL_SECONDS", stall_seconds).stderr(std::process::Stdio::piped()).spawn().unwrap()
    };
    let children: Vec<_> = COMPONENTS.chunks(per_process).map(start).collect();
    children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
}

/// Each download takes longer than the pauses of all retries together.
#[test]
fn a_server_that_allows_two_connections_is_enough() {
    std::thread::scope(|scope| {
        for (status, per_process) in [(429, 4), (503, 1)] {
            scope.spawn(move || {
                let (sandbox, admitted) = (Sandbox::new(), Mutex::new(Vec::new()));
                write_archives(&sandbox, 800_000);
                let files = sandbox.path("files");
                let server = Server::start(move |request| {
                    let mut admitted = admitted.lock().unwrap();
                    if admitted.len() == 2 && request.at < admitted[0] + Duration::from_secs(8) {
                        return Reply::new(status, "");
                    }
                    admitted.push(request.at);
                    let pause = Duration::from_millis(if admitted.len() <= 2 { 100 } else { 0 });
                    Reply::from_folder(request, &files).delivered(Delivery::Paced(10_000, pause))
                });
                let outcomes = fetch_archives(&sandbox, &server, per_process, "30");
                let said: String = outcomes.into_iter().map(|outcome| outcome.succeeds().stderr).collect();
                assert!(said.contains("waiting for"), "{said}");
            });
        }
    });
}

/// Each of the four connections gets 3 kB/s, which alone would count as a stall.
#[test]
fn a_thin_link_that_our_own_downloads_share_is_no_stall() {
    for per_process in [4, 1] {
        let sandbox = Sandbox::new();
        write_archives(&sandbox, 12_000);
        let files = sandbox.path("files");
        // With no Range, a connection that is given up loses all that it has brought.
        let server = Server::start(move |request| {
            let bytes = std::fs::read(files.join(request.filename())).unwrap();
            Reply::new(200, bytes).delivered(Delivery::Paced(300, Duration::from_millis(100)))
        });
        for outcome in fetch_archives(&sandbox, &server, per_process, "2") {
            outcome.succeeds();
        }
    }
}

#[test]
fn the_error_of_a_stall_names_its_setting() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::start(|request| Reply::file(request, &[0; 9000]).delivered(Delivery::StallAfter(0)));
    let mut command = sandbox.command(&fetch_library(&server.url));
    command.env("CUDAPIN_STALL_SECONDS", "0.2").outcome().fails().says("set CUDAPIN_STALL_SECONDS=");
}

#[test]
fn an_index_is_read_again_whenever_its_link_expires() {
    let (sandbox, library) = Sandbox::with_release(1 << 20);
    let (wheel, token) = (wheel_of(&sandbox), AtomicUsize::new(0));
    // Each link serves one request, and that one is cut short.
    let server = Server::start(move |request| match request.target.split_once("?token=") {
        None => Reply::new(200, format!("<a href='/{NCCL_WHEEL}?token={}'>", token.load(SeqCst))),
        Some((_, given)) if given.parse() != Ok(token.load(SeqCst)) => Reply::new(403, ""),
        Some(_) => {
            token.fetch_add(1, SeqCst);
            Reply::file(request, &wheel).delivered(Delivery::CutAfter(wheel.len() / 8))
        }
    });
    sandbox.run(&fetch_library(&format!("index+{}", server.url))).succeeds();
    sandbox.assert_has_library("out", &library);

    sandbox.empty_cache();
    let never_valid = Server::start(|request| match request.filename() {
        "" => Reply::new(200, format!("<a href='/{NCCL_WHEEL}'>")),
        _ => Reply::new(403, ""),
    });
    sandbox.run(&fetch_library(&format!("index+{}", never_valid.url))).fails().says("HTTP 403");
}

#[test]
fn a_server_that_refuses_range_is_asked_without_it() {
    for status in [400, 501] {
        let (sandbox, library) = Sandbox::with_release(100);
        let wheel = wheel_of(&sandbox);
        let server = Server::start(move |request| match request.range() {
            Some(_) => Reply::new(status, ""),
            None => Reply::new(200, wheel.clone()),
        });
        sandbox.run(&fetch_library(&server.url)).succeeds().says("since the server refuses Range");
        sandbox.assert_has_library("out", &library);
    }
}

#[test]
fn a_compressed_answer_is_named_and_a_mislabelled_one_is_used() {
    let (sandbox, library) = Sandbox::with_release(100);
    let serve =
        |body: Vec<u8>| Server::start(move |_| Reply::new(200, body.clone()).header("Content-Encoding", "gzip"));
    let compressing = serve(gzip(&wheel_of(&sandbox)));
    for source in [compressing.url.clone(), format!("index+{}", compressing.url)] {
        sandbox.run(&fetch_library(&source)).fails().says("Content-Encoding: gzip").never_says("wrong digest");
    }
    let unpinned = format!("lock {SELECTION} --override nccl={}/a.whl", compressing.url);
    sandbox.run(&unpinned).fails().says("Content-Encoding: gzip");
    let mislabelling = serve(wheel_of(&sandbox));
    sandbox.run(&fetch_library(&mislabelling.url)).succeeds();
    sandbox.assert_has_library("out", &library);
}

#[test]
fn an_answer_far_beyond_the_pinned_size_is_not_read_to_its_end() {
    const SIZE: usize = 64 << 20;
    for delivery in [Delivery::Whole, Delivery::UntilClose] {
        let (sandbox, _) = Sandbox::with_release(100);
        let server = Server::start(move |_| Reply::new(200, vec![0; SIZE]).delivered(delivery));
        for component in ["nccl --parts libs", "cccl"] {
            let fetch = format!("fetch {SELECTION} --component {component} --out out --source {}", server.url);
            sandbox.run(&fetch).fails().says("far more than the pinned size");
        }
        assert!(server.bytes() < SIZE && sandbox.names_in("cache/downloads-v1").is_empty());
    }
}

#[test]
fn a_file_that_no_source_serves_is_reported_before_any_download() {
    let (sandbox, _) = Sandbox::with_release(1 << 20);
    let server = Server::of_folder(sandbox.path("files"));
    for others in ["", "--source nowhere"] {
        let fetch = format!("fetch {SELECTION} --component nccl,nvcc --out out --source index+{} {others}", server.url);
        sandbox.run(&fetch).fails().says("one of NVIDIA's archives").never_says("reading");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_password_with_an_unencoded_slash_is_refused_and_not_repeated() {
    let sandbox = Sandbox::new();
    // Read as written, each of these names a host on loopback, and has the password in its path or its query.
    for login in [
        "localhost:1/hunter2",
        "localhost:/hunter2",
        "localhost:80/hunter2",
        "me:a@localhost/hunter2",
        "localhost:1?hunter2",
    ] {
        let url = format!("http://{login}@127.0.0.1:1/a.tar");
        let pinned = format!("--override nvtx={url}#sha256={}", sha256(b""));
        for command in
            [format!("lock {pinned}"), format!("fetch --out out {pinned}"), format!("fetch --out out --source {url}")]
        {
            let outcome = sandbox.run(&format!("{command} --cuda 13.0.2 --component nvtx --offline"));
            outcome.fails().says("percent-encode").never_says("hunter2");
        }
    }
    assert!(!sandbox.path("cudapin.lock").exists());
}
