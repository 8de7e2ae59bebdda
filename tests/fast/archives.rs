//! Every kind of archive, and those that must be refused.

use tar::EntryType;

use crate::support::archives::{
    Member, below, file, gzip, link, noise, special, tar, tar_header, wheel, xz, xz_in_blocks, zip,
};
use crate::support::sandbox::{Outcome, Sandbox, sha256};

fn fetch_as(component: &str, name: &str, archive: &[u8], options: &str) -> (Sandbox, Outcome) {
    let sandbox = Sandbox::new();
    sandbox.write(name, archive);
    let outcome = sandbox.run(&format!(
        "fetch --cuda 13.0.2 --component {component} --out out --override {component}={name}#sha256={}{options}",
        sha256(archive)
    ));
    (sandbox, outcome)
}

#[track_caller]
fn assert_refused(name: &str, archive: &[u8], cause: &str) {
    let (sandbox, outcome) = fetch_as("nvrtc", name, archive, "");
    outcome.fails().says(name).says(cause);
    assert_eq!(sandbox.names_in(""), [name, "cache", "files"]);
    assert!(sandbox.names_in("cache/parts-v1").is_empty() && sandbox.names_in("cache/staging-v1").is_empty());
}

#[test]
fn every_kind_gives_the_same_files() {
    let library = noise(5 << 20, 2);
    let members = [
        link("lib64/libnvrtc.so", "libnvrtc.so.13"),
        file("lib64/libnvrtc.so.13", &library),
        file("./include/nvrtc.h", "header"),
        file("README", ""),
    ];
    let plain = tar(&below("a", &members));
    let two_streams = [xz(&plain[..2048]), vec![0; 4], xz(&plain[2048..])].concat();
    for (name, archive) in [
        ("a.tar", plain.clone()),
        ("a.tar.gz", gzip(&plain)),
        ("a.tar.xz", xz(&plain)),
        ("a.TAR.XZ", xz_in_blocks(&plain, 1 << 20)),
        ("a.txz", two_streams),
        ("a.zip", zip(&below("a", &members))),
        ("a.whl", wheel("a-1", &below("nvidia/cu13", &members), &[])),
    ] {
        let (sandbox, outcome) = fetch_as("nvrtc", name, &archive, "");
        outcome.succeeds();
        assert_eq!(sandbox.read("out/include/nvrtc.h"), "header", "{name}");
        assert!(std::fs::read(sandbox.path("out/lib/libnvrtc.so")).unwrap() == library, "{name}");
        sandbox.run("verify out").succeeds();
    }
}

#[test]
fn an_old_wheel_keeps_its_licence_and_loses_its_python_files() {
    let members = [
        file("nvidia/__init__.py", ""),
        file("nvidia/cuda_nvrtc/include/__init__.py", ""),
        file("nvidia/cuda_nvrtc/include/nvrtc.h", ""),
        file("a-1.dist-info/License.txt", "terms"),
    ];
    let (sandbox, outcome) = fetch_as("nvrtc", "a.whl", &zip(&members), "");
    outcome.succeeds();
    assert_eq!(
        (sandbox.names_in("out/include"), sandbox.read("out/licenses/nvrtc/License.txt")),
        (vec!["nvrtc.h".into()], "terms".into())
    );
}

#[test]
fn a_hard_link_becomes_a_copy() {
    let (sandbox, outcome) = fetch_as(
        "nvrtc",
        "a.tar",
        &tar(&[file("include/a.h", "text"), special("include/b.h", EntryType::Link, "include/a.h")]),
        "",
    );
    outcome.succeeds();
    assert_eq!(sandbox.read("out/include/b.h"), "text");
}

#[test]
fn include_roots_merge_a_source_release() {
    let members = [
        "thrust/thrust/sort.h",
        "thrust/README.md",
        "cub/cub/cub.cuh",
        "cub/README.md",
        "cub/cub/BUILD",
        "libcudacxx/include/nv/target",
        "LICENSE",
    ];
    let archive = gzip(&tar(&below("cccl-3.2.0", &members.map(|path| file(path, path)))));
    let (sandbox, outcome) = fetch_as(
        "cccl",
        "v3.2.0.tar.gz",
        &archive,
        "&strip_prefix=cccl-3.2.0/&include_root=thrust&include_root=cub/&include_root=libcudacxx/include",
    );
    outcome.succeeds();
    assert_eq!(
        sandbox.snapshot("out/include").into_keys().collect::<Vec<_>>(),
        ["cub/cub.cuh", "nv/target", "thrust/sort.h"]
    );
    fetch_as("cccl", "v3.2.0.tar.gz", &archive, "").1.fails().says("strip_prefix").says("cccl-3.2.0/");
    let (_, outcome) = fetch_as("cccl", "v3.2.0.tar.gz", &archive, "&strip_prefix=cccl&include_root=cub");
    outcome.fails().says("below the strip_prefix \"cccl\"; its top folder is cccl-3.2.0/");
}

#[test]
fn members_that_escape_are_refused() {
    let cases: [&[Member]; 8] = [
        &[file("../evil", "")],
        &[file("include/../../evil", "")],
        &[file("/tmp/evil", "")],
        &[link("lib/evil", "/etc/passwd")],
        &[link("lib/evil", "../../outside")],
        &[link("lib/up", ".."), link("lib/evil", "up/..")],
        &[link("lib/here", "."), file("lib/here/evil", "")],
        &[file("lib/here/evil", ""), link("lib/here", ".")],
    ];
    for members in cases {
        let members = [&[file("include/nvrtc.h", "")], members].concat();
        assert_refused("a.tar", &tar(&members), "escape");
        assert_refused("a.zip", &zip(&members), "escape");
    }
    assert_refused("a.tar", &tar(&[special("lib/evil", EntryType::Link, "../../etc/passwd")]), "escape");
}

#[test]
fn odd_members_are_refused() {
    for kind in [EntryType::Char, EntryType::Block, EntryType::Fifo] {
        assert_refused("a.tar", &tar(&[special("lib/device", kind, "")]), "special file");
    }
    assert_refused("a.tar", &tar(&[file("lib/a", "1"), file("lib64/a", "2")]), "two members become");
    assert_refused("a.tar", &tar(&[file("include/a\nb", "")]), "control characters");
}

#[test]
fn archives_past_the_limits_are_refused() {
    assert_refused("a.tar", tar_header(&file("lib/huge", ""), 1 << 40).as_bytes(), "more than the limit of 32.0 GB");
    let folder = tar_header(&special("include/", EntryType::Directory, ""), 0);
    assert_refused("a.tar.gz", &gzip(&folder.as_bytes().repeat(100_001)), "more members than the limit of 100000");
    assert_refused("a.tar.gz", &gzip(&tar(&[file(&"a".repeat(2 << 20), "")])), "limit of 1 MiB");

    let mut lying = zip(&[file("include/a.h", vec![0; 1 << 20])]);
    let directory = lying.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    lying[directory + 24..directory + 28].copy_from_slice(&10_u32.to_le_bytes());
    assert_refused("a.zip", &lying, "claims 10 bytes");
}

#[test]
fn a_pinned_file_that_is_no_archive_is_refused() {
    let whole = xz(&tar(&[file("lib/a", noise(9000, 3))]));
    for (name, bytes) in [("a.whl", &b"text"[..]), ("a.tar.gz", b"text"), ("a.tar.xz", &whole[..whole.len() / 2])] {
        assert_refused(name, bytes, "cannot be read");
    }
    assert_refused("a.rar", b"text", "does not end in");
}
