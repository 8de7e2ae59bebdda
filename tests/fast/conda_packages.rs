//! How a conda package is unpacked, and those that must be refused.

use std::io::Write;

use crate::support::archives::{Member, file, link, noise, tar};
use crate::support::conda::{METADATA, container, info, package, package_of, zstd};
use crate::support::sandbox::{Outcome, Sandbox, sha256};

const STEM: &str = "cuda-nvrtc-13.0.88-h0_0";

fn fetch(package: &[u8]) -> (Sandbox, Outcome) {
    let sandbox = Sandbox::new();
    sandbox.write("a.conda", package);
    let replacement = format!("nvrtc=a.conda#sha256={}", sha256(package));
    let outcome = sandbox.run(&format!("fetch --cuda 13.0.2 --component nvrtc --out out --override {replacement}"));
    (sandbox, outcome)
}

#[track_caller]
fn assert_refused(package: &[u8], cause: &str) {
    let (sandbox, outcome) = fetch(package);
    outcome.fails().says("a.conda is refused").says(cause);
    assert_eq!(sandbox.names_in(""), ["a.conda", "cache", "files"]);
    assert!(sandbox.names_in("cache/parts-v1").is_empty() && sandbox.names_in("cache/staging-v1").is_empty());
}

fn members() -> Vec<Member> {
    vec![
        link("lib/libnvrtc.so.13", "../targets/x86_64-linux/lib/libnvrtc.so.13.0.88"),
        file("lib/pkgconfig/nvrtc-13.0.pc", "prefix=/p"),
        file("targets/x86_64-linux/include/nvrtc.h", "header"),
        link("targets/x86_64-linux/lib/libnvrtc.so.13", "libnvrtc.so.13.0.88"),
        file("targets/x86_64-linux/lib/libnvrtc.so.13.0.88", noise(300_000, 1)),
        link("targets/x86_64-linux/nvvm", "../../nvvm"),
    ]
}

#[test]
fn the_folder_of_the_target_becomes_the_root() {
    let payload = zstd(&tar(&members()));
    let (sandbox, outcome) = fetch(&package_of(&payload, &info(STEM, "linux-64", &["lib/pkgconfig/nvrtc-13.0.pc"])));
    outcome.succeeds();
    assert_eq!(sandbox.read("out/include/nvrtc.h"), "header");
    assert_eq!(sandbox.read("out/licenses/nvrtc/LICENSE"), "terms");
    assert!(std::fs::read(sandbox.path("out/lib/libnvrtc.so")).unwrap() == noise(300_000, 1));
    assert!(["info", "nvvm"].iter().all(|name| !sandbox.names_in("out").contains(&name.to_string())));
    sandbox.run("verify out").succeeds();
}

#[test]
fn a_file_that_is_kept_may_not_hold_a_prefix_placeholder() {
    let info = info(STEM, "linux-64", &["targets/x86_64-linux/include/nvrtc.h"]);
    assert_refused(&package_of(&zstd(&tar(&members())), &info), "nvrtc.h\" holds a prefix placeholder");
}

#[test]
fn a_link_may_not_leave_the_tree() {
    for (path, target) in [
        ("lib/libx.so", "/etc/passwd"),
        ("lib/libx.so", "../../targets/x"),
        ("targets/x86_64-linux/lib/libx.so", "../../../../x"),
    ] {
        assert_refused(&package(STEM, "linux-64", &[members(), vec![link(path, target)]].concat()), "escapes the tree");
    }
    let below_link = [members(), vec![file("targets/x86_64-linux/nvvm/bin/cicc", "")]].concat();
    assert_refused(&package(STEM, "linux-64", &below_link), "which is a link");
}

#[test]
fn a_damaged_or_greedy_frame_is_refused() {
    let (plain, info) = (tar(&members()), info(STEM, "linux-64", &[]));
    let encode = |window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.include_checksum(true).unwrap();
        encoder.window_log(window_log).unwrap();
        encoder.write_all(&plain).unwrap();
        encoder.finish().unwrap()
    };
    let mut payload = encode(27);
    fetch(&package_of(&payload, &info)).1.succeeds();
    assert_refused(&package_of(&encode(28), &info), "window larger than the limit of 128 MiB");
    assert_refused(&package_of(&payload[..payload.len() - 2], &info), "incomplete frame");
    assert_refused(&package_of(&[&payload[..], b"garbage"].concat(), &info), "cannot be read");
    payload[100_000] ^= 1;
    assert_refused(&package_of(&payload, &info), "checksum");
}

#[test]
fn a_zip_file_of_another_shape_is_refused() {
    let (payload, info) = (zstd(&tar(&members())), info(STEM, "linux-64", &[]));
    let (metadata, payload, info) =
        (("metadata.json", METADATA.as_bytes()), ("pkg-a.tar.zst", &payload[..]), ("info-a.tar.zst", &info[..]));
    assert_refused(&container(&[payload, info]), "no metadata.json");
    assert_refused(&container(&[metadata, payload]), "exactly one info-");
    assert_refused(&container(&[metadata, payload, ("pkg-b.tar.zst", payload.1), info]), "exactly one pkg-");
    assert_refused(&container(&[("metadata.json", METADATA.replace('2', "3").as_bytes()), payload, info]), "version 3");
    assert_refused(&package_of(payload.1, &zstd(&tar(&[]))), "no info/paths.json");
    assert_refused(&package_of(payload.1, &zstd(&vec![0; 65 << 20])), "limit of 64 MiB");
}
