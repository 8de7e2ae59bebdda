//! Limits on threads and memory, and a cache that two users share.

use crate::support::kit::{CUDA_13_SET, kit};
use crate::support::nginx::Nginx;
use crate::support::release::SELECTION;
use crate::support::sandbox::Sandbox;

/// The start of a command that runs as a user with no other process, since `ulimit -u` does not bind root.
/// Without root, a user namespace at least counts the processes anew.
fn as_user(id: u32) -> String {
    if rustix::process::geteuid().is_root() {
        format!("setpriv --reuid {id} --regid {id} --groups 54320")
    } else {
        "unshare --map-current-user".into()
    }
}

/// The start of a command that runs as root. Like `tests/setup`, it uses sudo unless the tests run as root.
fn as_root() -> &'static str {
    if rustix::process::geteuid().is_root() { "" } else { "sudo --non-interactive" }
}

#[test]
fn few_threads_or_little_address_space_only_slow_a_fetch() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    sandbox.shell("cp $CUDAPIN cudapin; chmod 777 .").succeeds();
    // By name, since looking a name up takes a thread too.
    let source = nginx.url.replace("127.0.0.1", "localhost");
    let fetch = |limit: &str| {
        let (user, parts) = (as_user(54321), "--component cudart,nvtx,cupti,nvjitlink,nvml,cccl");
        sandbox.shell(&format!(
            "rm -rf cache out; {user} prlimit {limit} ./cudapin fetch {CUDA_13_SET} {parts} --out out --source {source}"
        ))
    };
    for limit in ["--nproc=32", "--nproc=5", "--nproc=2", "--as=819200000", "--as=300000000"] {
        println!("{limit}");
        fetch(limit).succeeds();
        sandbox.run("verify out").succeeds();
    }
    fetch("--nproc=1").fails().says("ulimit -u").never_says("panicked");
}

#[test]
fn two_users_with_a_umask_of_022_fill_and_prune_one_cache() {
    let (sandbox, library) = Sandbox::with_release(100);
    let nginx = Nginx::serve(&sandbox.path("files"));
    let root = as_root();
    let [one, other] = [54322, 54323].map(|id| {
        format!("{root} env -i CUDAPIN_CACHE_DIR=cache $(command -v setpriv) --reuid {id} --regid {id} --groups 54320")
    });
    let fetch = format!("./cudapin fetch {SELECTION} --source {}", nginx.url);
    let script = format!(
        "trap '{root} chown -R $UID .' EXIT
         cp $CUDAPIN cudapin; chmod 777 .; umask 022; mkdir -m 775 cache; {root} chgrp 54320 cache
         {one} {fetch} --parts headers --out one
         {other} {fetch} --out other
         find cache -printf '%U\\n' >owners
         {other} ./cudapin cache prune --all
         {one} {fetch} --out one"
    );
    sandbox.shell(&script).succeeds();
    sandbox.shell("cat owners").says("54322").says("54323");
    sandbox.assert_has_library("one", &library);
    sandbox.assert_has_library("other", &library);
}

#[test]
fn a_private_installation_stays_private_in_a_shared_cache_and_pruning_goes_on() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.write("private/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH 1\n");
    sandbox.write("private/lib/libnccl.so.2", "");
    let root = as_root();
    let [one, other] = [54322, 54323].map(|id| {
        format!("{root} env -i CUDAPIN_CACHE_DIR=cache $(command -v setpriv) --reuid {id} --regid {id} --groups 54320")
    });
    let run = "./cudapin run --source files --cuda 13.99.0 --component nccl --parts headers";
    let script = format!(
        "trap '{root} chown -R $UID .' EXIT
         cp $CUDAPIN cudapin; umask 022; mkdir -m 775 cache; {root} chgrp 54320 cache; chmod 700 private; {root} chown 54322 private
         tree=$({one} /usr/bin/env LOCAL_NCCL_PATH=private {run} -- /usr/bin/printenv NCCL_HOME)
         {one} /bin/cat $tree/include/nccl.h
         if {other} /bin/cat $tree/include/nccl.h; then exit 1; fi
         {other} ./cudapin cache prune --all"
    );
    sandbox.shell(&script).succeeds().says("NCCL_MINOR").says("1 private to other users");
    assert_eq!(sandbox.names_in("cache/parts-v1"), [""; 0]);
}
