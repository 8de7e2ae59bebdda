//! A part pin may save bytes, but never changes the result.

use crate::support::archives::{file, noise, record, wheel, zip};
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Sandbox, sha256};
use crate::support::server::Server;

fn fetch(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.run(&format!("fetch {SELECTION} --locked --component nccl --out out {arguments}"))
}

fn edit_lock(sandbox: &Sandbox, expression: &str) {
    let before = sandbox.read("cudapin.lock");
    sandbox.shell(&format!("sed -i '/^\\[\\[parts/,/^$/{{{expression}}}' cudapin.lock")).succeeds();
    assert_ne!(sandbox.read("cudapin.lock"), before);
}

#[test]
fn pins_that_contradict_the_wheel_are_an_error_that_lock_repairs() {
    let wrong_digest = format!("s/^libs = .*/libs = \"{}\"/", sha256(b""));
    for edit in ["/^libs = /d", &wrong_digest] {
        for (parts, is_remote) in [("libs", true), ("headers,libs", true), ("libs", false)] {
            let (sandbox, library) = Sandbox::with_release(100);
            let (server, right) = (Server::of_folder(sandbox.path("files")), sandbox.read("cudapin.lock"));
            let source = format!("--source {}", if is_remote { &server.url } else { "files" });
            edit_lock(&sandbox, edit);
            // The second time, the wheel is in the cache.
            for _ in 0..2 {
                let outcome = fetch(&sandbox, &format!("--parts {parts} {source}")).fails();
                outcome.says("contradict the verified wheel, in: libs").says("`cudapin lock");
                assert!(!sandbox.path("out").exists());
            }
            sandbox.run(&format!("lock --check {source}")).fails();
            sandbox.run(&format!("lock {source}")).succeeds();
            assert_eq!(sandbox.read("cudapin.lock"), right);
            fetch(&sandbox, &format!("--parts {parts} {source}")).succeeds();
            sandbox.assert_has_library("out", &library);
        }
    }
}

#[test]
fn checking_the_lock_compares_its_pins_with_a_wheel_in_a_folder() {
    let (sandbox, _) = Sandbox::with_release(100);
    edit_lock(&sandbox, "/^libs = /d");
    sandbox.run("lock --check").fails();
}

#[test]
fn a_part_that_the_lock_rightly_calls_empty_is_confirmed_once_and_needs_no_network() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"");
    let members = [file("nvidia/nccl/include/nccl.h", ""), file("nvidia/nccl/lib/libnccl_static.a", noise(1 << 20, 1))];
    sandbox.write(&format!("files/{NCCL_WHEEL}"), wheel("nvidia_nccl_cu13-2.99.0", &members, &["a-long-name"; 99]));
    sandbox.run(&format!("lock {SELECTION} --cache-dir other")).succeeds();
    let server = Server::of_folder(sandbox.path("files"));
    let wheel_requests = || server.requests().iter().filter(|request| request.filename() == NCCL_WHEEL).count();
    let online = format!("--parts headers,tools --source {}", server.url);
    fetch(&sandbox, &online).succeeds();
    let after_first = wheel_requests();
    fetch(&sandbox, &online).succeeds();
    assert!(wheel_requests() == after_first && server.bytes() < 100_000);
    // As cudapin 0.1.0 leaves the entry.
    let wheel = sha256(&std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap());
    sandbox.shell(&format!("rm -r cache/parts-v1/{wheel}/tools")).succeeds();
    fetch(&sandbox, &format!("{online} --offline")).succeeds();
}

#[test]
fn the_pins_of_one_wheel_cannot_pass_another_off_as_the_pinned_one() {
    let (sandbox, _) = Sandbox::with_release(100);
    let real = sha256(&std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap());
    sandbox.write("cudapin.lock", sandbox.read("cudapin.lock").replace(&real, &sha256(b"another wheel")));
    fetch(&sandbox, "--parts libs").fails().says("wrong digest");
}

/// A locked and cached wheel whose library was patched after RECORD was written. Returns the library, and the
/// digest that RECORD has for it.
fn with_stale_record() -> (Sandbox, Vec<u8>, String) {
    let (sandbox, original, patched) = (Sandbox::new(), noise(5 << 20, 1), noise(5 << 20, 2));
    let library = |content: &[u8]| file("nvidia/nccl/lib/libnccl.so.2", content);
    let record = record("nvidia_nccl_cu13-2.99.0", &[library(&original)]);
    let metadata = file("nvidia_nccl_cu13-2.99.0.dist-info/METADATA", noise(2000, 3));
    sandbox.publish(b"");
    sandbox.write(
        &format!("files/{NCCL_WHEEL}"),
        zip(&[file("nvidia/nccl/include/nccl.h", ""), library(&patched), metadata, record]),
    );
    sandbox.run(&format!("lock {SELECTION}")).succeeds();
    (sandbox, patched, sha256(&original))
}

#[test]
fn a_stale_record_reaches_neither_the_cache_nor_the_pins() {
    let (sandbox, library, _) = with_stale_record();
    let server = Server::of_folder(sandbox.path("files"));
    for _ in 0..2 {
        fetch(&sandbox, &format!("--parts libs --source {}", server.url)).succeeds().never_says("warning");
        sandbox.assert_has_library("out", &library);
        sandbox.run("cache verify").succeeds();
        sandbox.empty_cache();
    }
}

/// cudapin 0.1.0 took the digests of large files from RECORD.
#[test]
fn a_lock_or_a_cache_with_the_digests_of_a_stale_record_still_serves() {
    for (is_old_lock, is_old_cache) in [(true, true), (true, false), (false, true)] {
        let (sandbox, library, claimed) = with_stale_record();
        let right = sandbox.read("cudapin.lock");
        let [real_pin, old_pin] = [sha256(&library), claimed.clone()]
            .map(|digest| sha256(format!("644\t{digest}\tlib/libnccl.so.2\n").as_bytes()));
        assert!(right.contains(&real_pin));
        if is_old_lock {
            sandbox.write("cudapin.lock", right.replace(&real_pin, &old_pin));
        }
        if is_old_cache {
            let real = sha256(&library);
            let script = format!(
                "cd cache/parts-v1; rm */digests-by-record.json; sed -i 's/{real}/{claimed}/; s/{real_pin}/{old_pin}/' */libs/inventory.json */part-pins.json"
            );
            sandbox.shell(&script).succeeds();
        } else {
            sandbox.empty_cache();
        }
        fetch(&sandbox, if is_old_cache { "--parts libs --offline --source nowhere" } else { "--parts libs" })
            .succeeds();
        assert!(std::fs::read(sandbox.path("out/lib/libnccl.so.2")).unwrap() == library);

        sandbox.run("lock").succeeds();
        assert_eq!(sandbox.read("cudapin.lock"), right);
        fetch(&sandbox, "--parts libs").succeeds();
        sandbox.assert_has_library("out", &library);
        sandbox.run("cache verify").succeeds();
    }
}
