//! `cudapin bazel`, with a script in Bazel's place.

use std::os::unix::process::ExitStatusExt;

use crate::support::sandbox::{Run, Sandbox};

#[test]
fn options_go_after_the_users_and_before_a_double_dash() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(
        "bazel --print --nccl_version=v2.28.9 --cuda_version=13.0.2 -- --batch run --config=cuda12 //:x -- --flag",
    );
    assert_eq!(
        command.arg("it's").outcome().succeeds().stdout,
        "bazel --batch run --config=cuda12 //:x --repo_env=HERMETIC_CUDA_VERSION=13.0.2 --repo_env=HERMETIC_NCCL_VERSION=2.28.9 -- --flag 'it'\\''s'\n"
    );
}

#[test]
fn the_exit_status_and_signals_pass_through() {
    let sandbox = Sandbox::new();
    sandbox.script("exits", "exit 37");
    assert_eq!(sandbox.run("bazel --bazel ./exits -- build").status, Some(37));
    sandbox.script("dies", "kill -TERM $$");
    assert_eq!(sandbox.command("bazel --bazel ./dies -- build").status().unwrap().signal(), Some(15));
    sandbox.run("bazel --bazel ./absent -- build").fails().says("--bazel");
}

#[test]
fn a_sources_password_stays_off_the_command_line() {
    let sandbox = Sandbox::new();
    sandbox.script("echoes", "echo \"$@\"; echo \"$CUDAPIN_SOURCES\" >&2");
    let outcome =
        sandbox.run("bazel --bazel ./echoes --source http://me:hunter2@localhost/ --source files -- build").succeeds();
    assert_eq!(outcome.stdout, "build --repo_env=CUDAPIN_SOURCES\n");
    assert_eq!(outcome.stderr, format!("http://me:hunter2@localhost/,file://{}\n", sandbox.path("files").display()));
}
