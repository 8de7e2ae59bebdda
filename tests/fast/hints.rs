//! A hint, followed as written, fixes the error.

use crate::support::archives::{file, tar, wheel};
use crate::support::release::SELECTION;
use crate::support::sandbox::{Sandbox, sha256};

/// Runs a shell command that fails, does what its hint says, and expects the command to succeed then.
///
/// The hint's first `cudapin lock` command is run. If it has none, its first flags in backticks are added to the command.
#[track_caller]
fn follow_hint(sandbox: &Sandbox, prelude: &str, command: &str) -> String {
    let run = |line: &str| sandbox.shell(&format!("cudapin() {{ \"$CUDAPIN\" \"$@\"; }}\n{prelude}\n{line}"));
    let stderr = run(command).fails().stderr;
    let hint = stderr.split_once("hint: ").unwrap_or_else(|| panic!("no hint in: {stderr}")).1;
    let quoted: Vec<_> = hint.split('`').skip(1).step_by(2).collect();
    if let Some(lock) = quoted.iter().find(|text| text.starts_with("cudapin lock")) {
        run(lock).succeeds();
        run(command).succeeds();
    } else {
        let flags = quoted.iter().find(|text| text.starts_with("--")).unwrap_or_else(|| panic!("no flags in: {hint}"));
        run(&format!("{command} {flags}")).succeeds();
    }
    hint.to_owned()
}

fn published() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    sandbox
}

#[test]
fn a_release_that_is_newer_than_the_catalog() {
    follow_hint(&published(), "", &format!("cudapin fetch {SELECTION} --out out"));
}

#[test]
fn a_lock_that_is_stale_or_absent_wherever_it_was_named() {
    for (prelude, flags) in [
        ("", "--lock \"my pins/it's.lock\" --locked"),
        ("export CUDAPIN_LOCKED=1 CUDAPIN_LOCK=other.lock", ""),
        ("echo 'build --repo_env=CUDAPIN_LOCK=rc.lock --repo_env=CUDAPIN_LOCKED=1' >rc", "--bazelrc rc"),
    ] {
        let sandbox = Sandbox::new();
        follow_hint(&sandbox, prelude, &format!("cudapin resolve --cuda 13.0.2 --nccl 2.28.9 {flags}"));
        follow_hint(&sandbox, prelude, &format!("cudapin resolve --cuda 13.0.2 --nccl 2.29.7 {flags}"));
        assert!(!sandbox.path("cudapin.lock").exists());
    }
}

#[test]
fn the_hinted_lock_asks_the_same_sources_and_repeats_no_password() {
    let sandbox = published();
    follow_hint(
        &sandbox,
        "export CUDAPIN_SOURCES=nowhere",
        &format!("cudapin fetch {SELECTION} --source files --out out"),
    );
    sandbox
        .run("resolve --cuda 13.98.0 --source index+http://me:hunter2@127.0.0.1:9/simple?token=hunter2")
        .fails()
        .says("--source index+http://127.0.0.1:9/simple")
        .never_says("hunter2");
}

#[test]
fn an_override_that_the_lock_lacks() {
    let (sandbox, _) = Sandbox::with_release(100);
    let archive = tar(&[file("a&b/include/crt/host_config.h", "mine")]);
    sandbox.write("my crt.tar", &archive);
    let replacement = format!("--override 'crt=my crt.tar#sha256={}&strip_prefix=a%26b'", sha256(&archive));
    follow_hint(&sandbox, "", &format!("cudapin fetch {SELECTION} {replacement} --locked --out out"));
    assert_eq!(sandbox.read("out/include/crt/host_config.h"), "mine");
}

#[test]
fn a_lock_that_fails_its_check() {
    let sandbox = Sandbox::new();
    for flags in [
        "--cuda 13.0.2 --platform amd64,aarch64",
        "--cuda 13.0.2 --nccl 2.28.9 --replace",
        "--upgrade nccl --no-part-pins",
    ] {
        follow_hint(&sandbox, "", &format!("cudapin lock --check --lock pins.lock {flags}"));
    }
}

#[test]
fn a_version_that_is_missing_or_not_one_of_a_kind() {
    let sandbox = Sandbox::new();
    follow_hint(&sandbox, "", "cudapin resolve");
    follow_hint(&sandbox, "", "cudapin resolve --nccl 2.28.9");
    sandbox.run("lock --cuda 13.0.2").succeeds();
    sandbox.run("lock --cuda 12.9.1").succeeds();
    let hint = follow_hint(&sandbox, "", "cudapin resolve --locked");
    assert!(hint.contains("`--cuda 12.9.1` or `--cuda 13.0.2`"), "{hint}");
    sandbox.run("lock --cuda 12.9.1 --component cublas --replace").succeeds();
    sandbox.run("lock --cuda 13.0.2 --component cublas").succeeds();
    follow_hint(&sandbox, "", "cudapin resolve --locked");
}

#[test]
fn a_part_that_no_wheel_holds() {
    follow_hint(&Sandbox::new(), "", "cudapin resolve --cuda 13.0.2 --component cublas --parts static --from wheels");
}

#[test]
fn a_wheel_that_no_source_has() {
    let sandbox = published();
    let wheel_file = "files/nvidia_cuda_crt-13.99.1-py3-none-manylinux_2_27_x86_64.whl";
    sandbox
        .write(wheel_file, wheel("nvidia_cuda_crt-13.99.1", &[file("nvidia/cu13/include/crt/host_config.h", "")], &[]));
    sandbox.run(&format!("lock {SELECTION} --component crt,nccl")).succeeds();
    sandbox.empty_cache();
    sandbox.shell("rm files/*.whl").succeeds();
    let fetch = |flags: &str| sandbox.run(&format!("fetch {SELECTION} --out out {flags}"));
    fetch("--component crt").fails().says("cannot get nvidia_cuda_crt").says("add `--from redist`");
    fetch("--component crt --from redist").succeeds();
    // NVIDIA has no archive of NCCL.
    fetch("--component nccl --no-deps").fails().says("cannot get nvidia_nccl").never_says("--from redist");
}
