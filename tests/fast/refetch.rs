//! A second fetch into a folder touches only what changed, and nothing that is the user's.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use crate::support::release::SELECTION;
use crate::support::sandbox::Sandbox;

fn fetch(arguments: &str) -> String {
    format!("fetch {SELECTION} --component nccl,nvcc --out out {arguments}")
}

fn fetched(arguments: &str) -> Sandbox {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch(arguments)).succeeds();
    sandbox
}

/// The inode and the time of each file in `out`.
fn identities(sandbox: &Sandbox) -> BTreeMap<String, (u64, std::time::SystemTime)> {
    let identity = |path: String| {
        let found = sandbox.path("out").join(&path).symlink_metadata().unwrap();
        (path, (found.ino(), found.modified().unwrap()))
    };
    sandbox.snapshot("out").into_keys().map(identity).collect()
}

#[test]
fn only_the_files_that_differ_are_written() {
    for prepare in ["true", "echo mine >out/notes"] {
        let sandbox = fetched("");
        sandbox.shell(prepare).succeeds();
        let before = identities(&sandbox);
        sandbox.run(&fetch("")).succeeds();
        assert_eq!(identities(&sandbox), before);

        sandbox.shell("rm out/include/cuda.h; chmod -x out/bin/nvcc").succeeds();
        sandbox.run(&fetch("--compute-capabilities sm_90")).succeeds();
        let mut written = identities(&sandbox);
        written.retain(|path, identity| before[path].1 != identity.1);
        let expected = [".cudapin-inventory.json", "bin/nvcc", "include/cuda.h", "manifest.json", "version.bzl"];
        assert_eq!(written.into_keys().collect::<Vec<_>>(), expected, "{prepare}");
    }
}

#[test]
fn a_tree_shares_no_file_with_another_even_if_it_once_did() {
    let sandbox = fetched("--link-mode hardlink");
    sandbox.run(&format!("fetch {SELECTION} --component nccl --out sibling")).succeeds();
    let (before, sibling) = (identities(&sandbox), sandbox.snapshot("sibling"));
    sandbox.run(&fetch("")).succeeds();
    assert_eq!(sandbox.shell("find out sibling -type f -links +1").succeeds().stdout, "");
    assert_eq!(identities(&sandbox)["include/nccl.h"].1, before["include/nccl.h"].1);
    sandbox.shell("chmod -R u+w out; echo edited >>out/include/nccl.h; $CUDAPIN cache verify").succeeds();
    assert_eq!(sandbox.snapshot("sibling"), sibling);
}

#[test]
fn an_edited_file_stops_the_fetch_until_it_is_forced() {
    let sandbox = fetched("");
    let clean = sandbox.snapshot("out");
    let edits = "cd out; chmod -R u+w .; echo numpy >>requirements.txt; echo '# mine' >>BUILD.bazel; ln -sf ../mine lib/libnccl.so
        cp -p include/nccl.h ../time; echo -n 'NCCL HEADER' >include/nccl.h; touch -r ../time include/nccl.h; echo >>bin/nvcc";
    sandbox.shell(edits).succeeds();
    let edited = sandbox.snapshot("out");
    // The second selection would delete the compiler.
    for components in ["nccl,nvcc", "nccl"] {
        sandbox
            .run(&format!("fetch {SELECTION} --component {components} --out out"))
            .fails()
            .says("edited:\n  BUILD.bazel\n  bin/nvcc\n  include/nccl.h\n  lib/libnccl.so\n  requirements.txt\n")
            .says("`--force`");
        assert_eq!(sandbox.snapshot("out"), edited);
    }
    sandbox.run("verify out").fails().says("fetch --force");
    sandbox.run(&fetch("--force")).succeeds();
    sandbox.run("verify out").succeeds();
    assert_eq!(sandbox.snapshot("out")["include/nccl.h"], clean["include/nccl.h"]);
}

#[test]
fn folders_keep_their_owner_group_and_mode() {
    let (sandbox, _) = Sandbox::with_release(100);
    let describe = |folders: &str| sandbox.shell(&format!("stat -c '%a %u %g' {folders}")).succeeds().stdout;
    // Only root can give a folder away.
    sandbox.shell("mkdir -m 2750 out; if [ $(id -u) = 0 ]; then chown 12:34 out; fi").succeeds();
    let empty = describe("out");
    sandbox.run(&fetch("--parts headers,tools")).succeeds();
    assert_eq!(describe("out"), empty);
    assert_eq!(sandbox.shell("stat -c %g out out/bin/nvcc | uniq | wc -l").succeeds().stdout, "1\n");

    sandbox.shell("rm -r out").succeeds();
    sandbox.run(&fetch("")).succeeds();
    for (folder, parts) in [("out", "headers"), ("out/include", "headers,tools")] {
        sandbox.shell(&format!("chmod 755 out; chmod 700 {folder}")).succeeds();
        let before = describe("out out/include");
        sandbox.run(&fetch(&format!("--parts {parts}"))).succeeds();
        assert_eq!(describe("out out/include"), before);
    }
}

#[test]
fn the_owner_of_a_read_only_tree_can_fetch_into_it() {
    let sandbox = fetched("");
    // The folder beside it is what an earlier release left in this case.
    sandbox.shell("cp -R out .out.cudapin-new; chmod -R a-w out .out.cudapin-new").succeeds();
    for parts in ["headers", "headers,tools,libs"] {
        sandbox.run_unprivileged(&fetch(&format!("--parts {parts}"))).succeeds();
        sandbox.run("verify out").succeeds();
        assert_eq!(sandbox.shell("stat -c %a out out/include").succeeds().stdout, "555\n555\n");
    }
    assert!(!sandbox.path(".out.cudapin-new").exists());
}

#[test]
fn a_link_that_leads_nowhere_is_named() {
    let (sandbox, _) = Sandbox::with_release(100);
    for target in ["gone/tree", "out"] {
        sandbox.shell(&format!("ln -sfn {target} out")).succeeds();
        sandbox.run(&fetch("")).fails().says(&format!("out is a link to {target}, which leads nowhere"));
    }
}
