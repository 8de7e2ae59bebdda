//! Reading part of a wheel.

use std::sync::{Arc, Mutex};

use crate::support::archives::{file, noise, record, zip};
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Sandbox, sha256};
use crate::support::server::{Reply, Server};

fn fetch(sandbox: &Sandbox, server: &Server, parts: &str) -> Outcome {
    // The toolkit's archives come from the folder, so that the server counts only NCCL.
    sandbox.shell(&format!("mkdir -p wheels; mv files/{NCCL_WHEEL} wheels/ 2>/dev/null || true")).succeeds();
    sandbox.run(&format!(
        "fetch {SELECTION} --component nccl --parts {parts} --out out --source files --source {}",
        server.url
    ))
}

#[test]
fn headers_cost_two_small_requests_and_libs_later_only_the_rest() {
    let (sandbox, library) = Sandbox::with_release(1 << 20);
    let server = Server::of_folder(sandbox.path("wheels"));
    fetch(&sandbox, &server, "headers").succeeds();
    assert!(server.requests().len() == 2 && server.bytes() < 2000, "{} bytes", server.bytes());
    assert_eq!(sandbox.read("out/include/nccl.h"), "nccl header");

    fetch(&sandbox, &server, "headers,libs").succeeds();
    assert!(server.requests()[2..].iter().all(|request| request.range().unwrap().start > 0));
    sandbox.assert_has_library("out", &library);
    sandbox
        .run(&format!(
            "fetch {SELECTION} --component nccl --out whole --cache-dir other --source files --source wheels"
        ))
        .succeeds();
    assert_eq!(sandbox.snapshot("out"), sandbox.snapshot("whole"));
}

#[test]
fn without_range_or_pins_the_whole_wheel_is_taken_once_and_it_says_why() {
    let (sandbox, _) = Sandbox::with_release(1 << 20);
    let wheel = std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap();
    let server = Server::start(move |_| Reply::new(200, wheel.clone()));
    fetch(&sandbox, &server, "headers").succeeds().says("since the server ignores Range");
    fetch(&sandbox, &server, "libs").succeeds();
    assert_eq!(server.requests().len(), 1);

    sandbox
        .shell(&format!(
            "rm -r cudapin.lock cache; $CUDAPIN lock {SELECTION} --no-part-pins --source files --source wheels"
        ))
        .succeeds();
    let server = Server::of_folder(sandbox.path("wheels"));
    fetch(&sandbox, &server, "headers").succeeds().says("since its parts have no pins");
    assert!(server.bytes() > 1 << 20);
}

/// Flips one byte after another of a stretch, and demands the right tree or none. Returns how many were refused.
fn flip_bytes_of(stretch: fn(&[u8]) -> std::ops::Range<usize>) -> usize {
    let (sandbox, _) = Sandbox::with_release(100_000);
    let wheel = std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap();
    let served = Arc::new(Mutex::new(wheel.clone()));
    let server = Server::start({
        let served = served.clone();
        move |request| Reply::file(request, &served.lock().unwrap())
    });
    fetch(&sandbox, &server, "headers").succeeds();
    let right = sandbox.snapshot("out");
    let stretch = stretch(&wheel);
    let mut refused = 0;
    for offset in stretch.clone().step_by(stretch.len().div_ceil(60)) {
        sandbox.shell("rm -rf out cache/parts-v1").succeeds();
        served.lock().unwrap()[offset] ^= 0x41;
        let outcome = fetch(&sandbox, &server, "headers");
        if outcome.status == Some(0) {
            assert_eq!(sandbox.snapshot("out"), right, "byte {offset}");
        } else {
            outcome.fails().says("wrong digest");
            assert!(!sandbox.path("out").exists());
            refused += 1;
        }
        served.lock().unwrap()[offset] = wheel[offset];
    }
    refused
}

fn first(wheel: &[u8], text: &[u8]) -> usize {
    wheel.windows(text.len()).position(|bytes| bytes == text).unwrap()
}

#[test]
fn a_changed_byte_in_a_member_never_reaches_the_output() {
    assert!(flip_bytes_of(|wheel| 0..first(wheel, b"nvidia/nccl/include/__init__.py")) > 0);
}

#[test]
fn a_changed_byte_in_the_directory_never_reaches_the_output() {
    assert!(flip_bytes_of(|wheel| first(wheel, b"PK\x01\x02")..wheel.len()) > 0);
}

/// RECORD is not read unless the whole wheel is verified.
#[test]
fn a_changed_byte_in_record_never_reaches_the_output() {
    assert_eq!(flip_bytes_of(|wheel| first(wheel, b"/RECORD") + 7..first(wheel, b"PK\x01\x02")), 0);
}

#[test]
fn an_edited_header_gets_its_own_digest_though_record_and_the_part_pins_have_the_old_one() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    let header = |content| file("nvidia/nccl/include/nccl.h", content);
    let [original, edited] = ["before", "edited"].map(|content| {
        let record = record("nvidia_nccl_cu13-2.99.0", &[header("before")]);
        zip(&[header(content), file("nvidia/nccl/lib/libnccl.so.2", "library"), record])
    });
    sandbox.write(&format!("files/{NCCL_WHEEL}"), &original);
    sandbox.run(&format!("lock {SELECTION}")).succeeds();
    sandbox.empty_cache();
    sandbox.write(&format!("files/{NCCL_WHEEL}"), &edited);
    sandbox.write("cudapin.lock", sandbox.read("cudapin.lock").replace(&sha256(&original), &sha256(&edited)));
    let fetch = format!("fetch {SELECTION} --component nccl --out out");
    sandbox.run(&fetch).fails().says("contradict the verified wheel");
    sandbox.run("lock").succeeds();
    sandbox.run(&fetch).succeeds();
    assert_eq!(sandbox.read("out/include/nccl.h"), "edited");
    sandbox.run("verify out").succeeds();
    sandbox.run("cache verify").succeeds();
}

#[test]
fn one_projects_part_pins_cannot_change_anothers_files() {
    let (honest, _) = Sandbox::with_release(100);
    let other = Sandbox::new();
    other.publish(b"another library");
    other.run(&format!("lock {SELECTION}")).succeeds();
    let digest = |sandbox: &Sandbox| sha256(&std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap());
    // Its part pins now claim to be those of the honest wheel.
    other.write("cudapin.lock", other.read("cudapin.lock").replace(&digest(&other), &digest(&honest)));
    let fetch = format!(
        "fetch {SELECTION} --component nccl --parts libs --out out --cache-dir {}",
        honest.path("cache").display()
    );
    // From a folder, the whole wheel would be verified.
    let server = Server::of_folder(other.path("files"));
    other.run(&format!("{fetch} --source {}", server.url)).succeeds();
    honest.run(&fetch).succeeds();
    honest.assert_has_library("out", &noise(100, 1));
}
