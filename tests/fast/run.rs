//! `run`: a command with a tree that lives in the cache.

mod builds;
mod python;

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::support::archives::file;
use crate::support::sandbox::{Outcome, Run, Sandbox};

/// No stub can be made of the made-up libraries.
const CUDA: &str = "--cuda 13.99.0 --component nvcc --parts headers,tools";

/// Runs a line of shell under `run`, on what looks like a machine with no GPU.
fn command(sandbox: &Sandbox, arguments: &str, script: &str) -> Command {
    let mut command = sandbox.command(&format!("run {arguments} -- sh -c"));
    command.arg(script).env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn run(sandbox: &Sandbox, arguments: &str, script: &str) -> Outcome {
    command(sandbox, arguments, script).outcome()
}

fn tree(sandbox: &Sandbox, arguments: &str) -> String {
    run(sandbox, arguments, "printf %s \"$CUDA_HOME\"").succeeds().stdout
}

#[test]
fn the_tree_is_in_the_cache_and_is_written_once() {
    let (sandbox, _) = Sandbox::with_release(100);
    let first = tree(&sandbox, CUDA);
    assert!(first.starts_with(sandbox.path("cache").to_str().unwrap()), "{first}");
    let nvcc = run(&sandbox, &format!("{CUDA} --source nowhere"), "command -v nvcc").succeeds().never_says("wrote");
    assert_eq!(nvcc.stdout, format!("{first}/bin/nvcc\n"));
    assert_eq!(tree(&sandbox, &format!("{CUDA} --locked --compute-capabilities sm_90")), first);
    assert_eq!(sandbox.names_in(""), ["cache", "cudapin.lock", "files"]);
}

#[test]
fn the_status_the_signal_and_the_input_are_the_commands() {
    let (sandbox, _) = Sandbox::with_release(100);
    assert_eq!(run(&sandbox, CUDA, "exit 42").status, Some(42));
    assert_eq!(command(&sandbox, CUDA, "kill -TERM $$").output().unwrap().status.signal(), Some(15));
    let piped = sandbox.shell(&format!("echo input | $CUDAPIN run {CUDA} -- cat - /dev/null")).succeeds();
    assert_eq!(piped.stdout, "input\n");
    assert_eq!(
        sandbox.run(&format!("run {CUDA} -- no-such-command")).says("there is no such command").status,
        Some(127)
    );
    assert_eq!(sandbox.run(&format!("run {CUDA} -- ./cudapin.lock")).says("Permission denied").status, Some(126));
}

#[test]
fn pruning_spares_a_tree_that_is_in_use() {
    let (sandbox, _) = Sandbox::with_release(100);
    let mut waiting = command(&sandbox, CUDA, "echo \"$CUDA_HOME\"; read done; cat \"$CUDA_HOME/bin/nvcc\"");
    let mut child = waiting.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let folder = lines.next().unwrap().unwrap();
    sandbox.run("cache prune --all").succeeds();
    drop(child.stdin.take());
    assert_eq!(lines.next().unwrap().unwrap(), "compiler");
    child.wait().unwrap();
    sandbox.run("cache prune --all").succeeds();
    assert!(!sandbox.path(&folder).exists());
}

#[test]
fn an_edited_tree_is_set_aside_and_written_again() {
    let (sandbox, _) = Sandbox::with_release(100);
    let header = "\"$CUDA_HOME/include/crt/host_config.h\"";
    run(&sandbox, CUDA, &format!("touch {header}")).succeeds();
    run(&sandbox, CUDA, &format!("chmod u+w {header}; printf CRT >{header}")).succeeds().never_says("warning");
    let outcome = run(&sandbox, CUDA, &format!("cat {header}")).succeeds().says("host_config.h is changed");
    assert_eq!(outcome.stdout, "crt");
    let kept = outcome.stderr.split_once("the edited tree is now ").unwrap().1.lines().next().unwrap();
    assert_eq!(sandbox.read(&format!("{kept}/include/crt/host_config.h")), "CRT");
}

#[test]
fn named_gpus_replace_every_list_and_with_none_named_only_torch_gets_one() {
    let (sandbox, _) = Sandbox::with_release(100);
    let show = "echo \"$TORCH_CUDA_ARCH_LIST|$CUDAARCHS|$FLASH_ATTN_CUDA_ARCHS\"";
    let chosen = run(&sandbox, CUDA, show).succeeds().says("there is no GPU here");
    assert_eq!(chosen.stdout, "7.5;8.0;9.0;10.0;12.0+PTX||\n");
    let with_list = |arguments: &str| command(&sandbox, arguments, show).env("TORCH_CUDA_ARCH_LIST", "8.6").outcome();
    assert_eq!(with_list(CUDA).succeeds().never_says("no GPU").stdout, "8.6||\n");
    let named = with_list(&format!("{CUDA} --compute-capabilities sm_90a")).succeeds().never_says("no GPU");
    assert_eq!(named.says("replace TORCH_CUDA_ARCH_LIST=8.6").stdout, "9.0a|90a-real|90\n");
    let mut nested = command(&sandbox, CUDA, show);
    nested.envs(["TORCH_CUDA_ARCH_LIST", "CUDAPIN_DEFAULT_TORCH_CUDA_ARCH_LIST"].map(|name| (name, "5.0")));
    assert_eq!(nested.outcome().succeeds().stdout, chosen.stdout);
}

#[test]
fn with_no_gpu_projects_are_told_to_build_their_kernels_unless_the_user_has_told_them_otherwise() {
    let (sandbox, _) = Sandbox::with_release(100);
    let mut show = command(&sandbox, CUDA, "echo $FORCE_CUDA $DS_ACCELERATOR");
    assert_eq!(show.outcome().succeeds().stdout, "1 cuda\n");
    assert_eq!(show.env("FORCE_CUDA", "0").outcome().succeeds().stdout, "0 cuda\n");
}

#[test]
fn the_command_can_read_the_selection_from_the_tree() {
    let (sandbox, _) = Sandbox::with_release(100);
    let manifest =
        run(&sandbox, &format!("{CUDA} --compute-capabilities sm_90"), "cat $CUDAPIN_TREE/manifest.json").json();
    assert_eq!([&manifest["cuda"], &manifest["compute_capabilities"][0]], ["13.99.0", "sm_90"]);
}

#[test]
fn with_no_version_it_takes_the_active_environment_and_follows_its_changes() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.new_environment();
    let install = |text| sandbox.install_wheel("nvidia_cuda_runtime-13.99.1", "cu13", &[file("include/cuda.h", text)]);
    let script = "cat \"$CUDA_HOME/include/cuda.h\"; command -v python";
    for text in ["installed\n", "installed again\n"] {
        install(text);
        let mut active = command(&sandbox, "--component nvcc --parts headers,tools", script);
        let outcome = active.env("VIRTUAL_ENV", sandbox.path("env")).outcome().succeeds();
        let outcome = outcome.says("matching the active Python environment").says("CUDA 13.99.0");
        assert_eq!(outcome.stdout, format!("{text}{}\n", sandbox.path("env/bin/python").display()));
    }
}

#[test]
fn the_pip_of_another_python_is_refused() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.new_environment();
    sandbox.install_wheel("nvidia_cuda_runtime-13.99.1", "cu13", &[file("include/cuda.h", "")]);
    let pip = format!("run {CUDA} --python env -- pip install");
    sandbox.run(&pip).fails().says("has no pip").says("`uv pip`");
    sandbox.shell("ln -s /bin/echo env/bin/pip").succeeds();
    assert_eq!(sandbox.run(&pip).succeeds().stdout, "install\n");
}

#[test]
fn an_extension_gets_no_rpath_into_pythons_own_installation() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.new_environment();
    sandbox.install_wheel("nvidia_cuda_runtime-13.99.1", "cu13", &[file("include/cuda.h", "")]);
    for (variable, expected) in [("UNRELATED", "gcc -shared -s"), ("CC", "mine -shared -s"), ("LDSHARED", "mine")] {
        let mut show = command(&sandbox, &format!("{CUDA} --python env"), "printf %s \"$LDSHARED\"");
        assert_eq!(show.env(variable, "mine").outcome().succeeds().stdout, expected);
    }
}

#[test]
fn a_machine_with_no_fitting_compiler_gets_the_pinned_one_unless_the_lock_forbids_it() {
    let (sandbox, _) = Sandbox::with_release(100);
    let without_gcc = |arguments: &str| {
        command(&sandbox, &format!("{CUDA} {arguments}"), "echo ran").env("NVCC_CCBIN", "absent").outcome()
    };
    // No source here has that compiler.
    without_gcc("").fails().says("taking the pinned gcc").says("gcc_impl_linux-64");
    without_gcc("--locked").succeeds().says("the lock pins no gcc").says("ran");
    let resolved = sandbox.command(&format!("resolve --json {CUDA}")).env("NVCC_CCBIN", "absent").outcome().json();
    assert_eq!(resolved["run"]["adds"][0]["name"], "gcc");
    assert!(!resolved["components"].to_string().contains("gcc"));
}

#[test]
fn it_takes_the_providers_that_every_command_takes() {
    let sandbox = Sandbox::new();
    for (cuda, file) in [("12.8.1", "-archive.tar.xz"), ("12.9.2", "redistrib_12.9.2.json")] {
        for command in ["fetch --out out", "run"] {
            let rest = if command == "run" { "-- true" } else { "" };
            let outcome = sandbox.run(&format!("{command} --cuda {cuda} --component nvcc:tools --no-deps {rest}"));
            outcome.fails().says(file).says("`--from wheels,conda`").never_says(".conda:");
        }
    }
}
