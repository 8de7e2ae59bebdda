//! Link stubs of a library whose names lie at its far end, as they do once patchelf has lengthened them.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use crate::support::archives::noise;
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Sandbox};
use crate::support::server::Server;

const PADDING: usize = 3 << 20;
const NCCL: &str = "--component nccl --no-deps --parts headers,stubs";

static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int counter = 7; int answer(void) { return 42; }");
    sandbox.shell("cc -shared -fPIC -s -Wl,-soname,libnccl.so.2 a.c").succeeds();
    let mut library = std::fs::read(sandbox.path("a.out")).unwrap();
    let number = |offset: usize| u64::from_le_bytes(library[offset..offset + 8].try_into().unwrap()) as usize;
    // The offsets are those of e_shoff, and of sh_type, sh_offset and sh_size in a section header.
    let dynstr = (number(0x28)..).step_by(64).find(|header| library[header + 4] == 3).unwrap();
    let names = library[number(dynstr + 24)..][..number(dynstr + 32)].to_vec();
    library.extend(noise(PADDING, 1));
    let end = library.len() as u64;
    library[dynstr + 24..][..8].copy_from_slice(&end.to_le_bytes());
    [library, names].concat()
});

/// Published and locked, with an empty cache, a server of the wheel, and the stub that the whole library gives.
fn locked(method: zip::CompressionMethod) -> (Sandbox, Server, Vec<u8>) {
    let sandbox = Sandbox::new();
    sandbox.publish(b"");
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in [
        ("nvidia/nccl/include/nccl.h", &b"header"[..]),
        ("nvidia/nccl/lib/libnccl.so.2", &LIBRARY),
        ("nvidia_nccl_cu13-2.99.0.dist-info/METADATA", &noise(2000, 2)),
    ] {
        let options = zip::write::SimpleFileOptions::DEFAULT.compression_method(method);
        wheel.start_file(path, options).unwrap();
        wheel.write_all(content).unwrap();
    }
    let wheel = wheel.finish().unwrap().into_inner();
    sandbox.write(&format!("files/{NCCL_WHEEL}"), &wheel);
    sandbox.run(&format!("lock {SELECTION} {NCCL}")).succeeds();
    sandbox.run(&format!("fetch {SELECTION} {NCCL} --out out")).succeeds();
    let (server, stub) = (Server::of_folder(sandbox.path("files")), stub(&sandbox));
    sandbox.empty_cache();
    (sandbox, server, stub)
}

fn stub(sandbox: &Sandbox) -> Vec<u8> {
    std::fs::read(sandbox.path("out/lib/stubs/libnccl.so")).unwrap()
}

/// From nothing. It also returns the bytes that were sent.
fn fetch(sandbox: &Sandbox, server: &Server) -> (Outcome, usize) {
    sandbox.shell("rm -rf cache out").succeeds();
    let before = server.bytes();
    let outcome = sandbox.run(&format!("fetch {SELECTION} {NCCL} --locked --out out --source {}", server.url));
    (outcome.succeeds(), server.bytes() - before)
}

fn points_in(lock: &str) -> &str {
    lock.split_once("restart_points = \"").unwrap().1.split('"').next().unwrap()
}

#[test]
fn a_late_table_costs_about_a_block_and_resolve_says_so() {
    for method in [zip::CompressionMethod::Deflated, zip::CompressionMethod::Stored] {
        let (sandbox, server, expected) = locked(method);
        let resolve = sandbox.run(&format!("resolve {SELECTION} {NCCL} --json")).json();
        assert!(resolve["download_bytes"].as_u64().unwrap() < 300_000, "{resolve}");
        let (outcome, bytes) = fetch(&sandbox, &server);
        outcome.never_says("warning");
        assert!(bytes < 100_000 && stub(&sandbox) == expected, "{bytes} bytes, {method}");
        assert!(sandbox.interface_of("out/lib/stubs/libnccl.so").contains("T answer"));
    }
}

#[test]
fn a_wrong_restart_point_costs_a_whole_download_and_changes_no_stub() {
    let (sandbox, server, expected) = locked(zip::CompressionMethod::Deflated);
    let lock = sandbox.read("cudapin.lock");
    let (first, late) = points_in(&lock).split_once(' ').unwrap();
    let numbers: Vec<u64> = late.split(['+', '@']).map(|number| number.parse().unwrap()).collect();
    let ([bit, length, offset], most) = (numbers.try_into().unwrap(), u64::MAX);
    for wrong in [
        format!("{first} {}+{length}@{offset}", bit + 9),
        format!("{first} {bit}+{}@{offset}", length / 2),
        format!("{first} {bit}+{length}@{}", offset + 1),
        format!("{first} {most}+{most}@{offset}"),
        format!("{first} {bit}+0@{offset}"),
        format!("{late} {first}"),
        late.to_owned(),
    ] {
        sandbox.write("cudapin.lock", lock.replace(points_in(&lock), &wrong));
        assert!(fetch(&sandbox, &server).1 > PADDING && stub(&sandbox) == expected, "{wrong}");
    }
    sandbox.run("lock --check").succeeds();
    sandbox.run("lock").succeeds();
    assert_eq!(sandbox.read("cudapin.lock"), lock);
    sandbox.write("cudapin.lock", lock.replace(late, "late"));
    sandbox.run("lock --check").fails().says("is not BIT+LENGTH@OFFSET");
}

#[test]
fn a_lock_without_restart_points_holds_and_gets_them_from_one_download() {
    let (sandbox, server, expected) = locked(zip::CompressionMethod::Deflated);
    let lock = sandbox.read("cudapin.lock");
    sandbox.write("cudapin.lock", lock.replace(&format!("restart_points = \"{}\"\n", points_in(&lock)), ""));
    assert!(fetch(&sandbox, &server).1 > PADDING && stub(&sandbox) == expected);
    sandbox.run("lock --check").succeeds();
    sandbox.empty_cache();

    // The cache then has the library, but nothing of how the wheel compressed it.
    sandbox.run(&format!("fetch {SELECTION} --component nccl --no-deps --parts headers,libs --out full")).succeeds();
    sandbox.shell("mkdir other; cp files/*.json other").succeeds();
    let before = server.bytes();
    for _ in 0..2 {
        sandbox.run(&format!("lock --source other --source {}", server.url)).succeeds();
        assert_eq!(sandbox.read("cudapin.lock"), lock);
    }
    assert!(server.bytes() - before < 2 * PADDING);
}

#[test]
fn refreshing_the_catalog_adds_restart_points_to_its_stub_pins() {
    let (sandbox, ..) = locked(zip::CompressionMethod::Deflated);
    let lock = sandbox.read("cudapin.lock");
    sandbox.write("old.lock", lock.replace(&format!("restart_points = \"{}\"\n", points_in(&lock)), ""));
    sandbox.shell("mkdir tables; touch tables/{releases,manifests,wheels,parts,stubs,archives}.tsv").succeeds();
    sandbox.run("catalog tables --part-pins old.lock --fill-pins").succeeds().says("0 wheels left");
    assert!(sandbox.read("tables/stubs.tsv").ends_with(&format!("\t{}\n", points_in(&lock))));
    sandbox.run("catalog tables --fill-pins").succeeds().never_says("pinned");
}
