//! `fetch` keeps a user's files through a kill at any step, and stays out of other mounts.

use crate::support::release::SELECTION;
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

#[test]
fn a_kill_before_any_rename_or_deletion_loses_nothing_and_the_next_fetch_cleans_up() {
    let (sandbox, _) = Sandbox::with_release(100);
    let fetch =
        |components: &str, out: &str| format!("$CUDAPIN fetch {SELECTION} --component {components} --out {out}");
    sandbox.shell(&format!("{}; {}; {}", fetch("nvcc", "old"), fetch("nccl", "new"), fetch("crt", "last"))).succeeds();
    let [old, new, last] = ["old", "new", "last"].map(|tree| sandbox.snapshot(tree));
    for own_files in [&["bin/deploy.sh", "notes"][..], &[]] {
        for calls in ["rename,renameat,renameat2", "unlink,unlinkat,rmdir"] {
            let mut kills = 0;
            for number in (1..).step_by(3) {
                sandbox.shell("rm -rf out; cp -a old out").succeeds();
                for path in own_files {
                    sandbox.write(&format!("out/{path}"), "mine");
                }
                let strace =
                    format!("strace -o /dev/null -e trace={calls} -e inject={calls}:signal=KILL:when={number}");
                let outcome = sandbox.shell(&format!("{strace} {}", fetch("nccl", "out")));
                if outcome.status == Some(0) {
                    break;
                }
                assert!(matches!(outcome.status, None | Some(137)), "{}", outcome.stderr);
                kills += 1;
                let without_own_files = || {
                    let mut found = sandbox.snapshot("out");
                    for path in own_files {
                        assert_eq!(sandbox.read(&format!("out/{path}")), "mine", "killed at {calls} {number}");
                        found.remove(*path);
                    }
                    found
                };
                let found = without_own_files();
                if found != old && found != new {
                    assert!(!own_files.is_empty(), "a folder with nothing but the tree changes all at once");
                    let report = sandbox.run("verify out").fails().stderr;
                    assert!(report.contains("to restore"), "a partial tree does not pass for a whole one: {report}");
                }
                sandbox.shell(&fetch("crt", "out")).succeeds();
                assert_eq!(without_own_files(), last, "killed at {calls} {number}");
                assert!(!sandbox.names_in("").iter().any(|name| name.starts_with(".out")));
            }
            assert!(kills > 0, "{calls}");
        }
    }
}

#[test]
fn a_mount_below_the_tree_is_kept_or_refused_but_never_entered() {
    let (sandbox, _) = Sandbox::with_release(100);
    let fetch = format!("$CUDAPIN fetch {SELECTION} --out out");
    // The volume has a file of the same name as one of cudapin's, and is on the same device as the tree.
    sandbox.write("volume/cicc", "mine");
    let script = format!(
        "{fetch}; mkdir out/data; mount -t tmpfs none out/data; echo results >out/data/file; mount --bind volume out/nvvm/bin
         {fetch} && exit 9
         {fetch} --component nccl; cat out/data/file; test ! -e out/nvvm/libdevice"
    );
    let mut unshare = sandbox.program("unshare");
    let outcome =
        unshare.args(["--map-root-user", "--mount", "bash", "-ec", &script]).env("CUDAPIN", CUDAPIN).outcome();
    let outcome = outcome.succeeds().says("out/nvvm/bin, which cudapin did not write").says("write: data, nvvm/bin\n");
    assert_eq!((outcome.stdout, sandbox.read("volume/cicc")), ("results\n".into(), "mine".into()));
}
