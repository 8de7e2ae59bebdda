//! What the commonest mistakes are told, and the help.

use crate::support::sandbox::{Outcome, Sandbox};

fn told(sandbox: &Sandbox, outcome: Outcome) -> String {
    format!("status: {:?}\nstdout: {:?}\n{}", outcome.status, outcome.stdout, outcome.stderr)
        .replace(sandbox.root().to_str().unwrap(), "<here>")
}

fn mistake(arguments: &str) -> String {
    let sandbox = Sandbox::new();
    told(&sandbox, sandbox.run(arguments))
}

#[test]
fn no_version() {
    insta::assert_snapshot!(mistake("fetch --out out"));
}

#[test]
fn unknown_version() {
    insta::assert_snapshot!(mistake("fetch --cuda 13.0.2 --nccl 2.28.8 --out out"));
}

#[test]
fn no_network() {
    let port = std::net::TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap().port().to_string();
    let text = mistake(&format!("fetch --cuda 13.0.2 --component crt --out out --source http://127.0.0.2:{port}"));
    insta::assert_snapshot!(text.replace(&port, "<port>"));
}

#[test]
fn wrong_platform() {
    insta::assert_snapshot!(mistake("fetch --cuda 13.0.2 --platform windows --out out"));
    insta::assert_snapshot!(
        "version_of_another_platform",
        mistake("fetch --cuda 12.9.1 --nccl 2.19.3 --platform aarch64 --out out")
    );
}

#[test]
fn unwritable_folder() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -m 555 opt").succeeds();
    insta::assert_snapshot!(told(&sandbox, sandbox.run_unprivileged("fetch --cuda 13.0.2 --out opt/cuda")));
}

#[test]
fn stale_lock() {
    let sandbox = Sandbox::new();
    sandbox.run("lock --cuda 13.0.2 --nccl 2.28.9").succeeds();
    insta::assert_snapshot!(told(&sandbox, sandbox.run("fetch --cuda 13.0.2 --nccl 2.29.7 --locked --out out")));
}

#[test]
fn every_command_has_an_example_and_completions() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("--help").succeeds().stdout;
    let listed = help
        .split_once("Commands:\n")
        .unwrap()
        .1
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert_eq!(commands.len(), 15);
    for command in commands {
        let example = sandbox.run(&format!("{command} --help")).succeeds().stdout;
        assert!(example.split_once("Example:").unwrap().1.contains(&format!("cudapin {command} ")), "{command}");
    }
    for shell in ["bash", "zsh", "fish"] {
        sandbox.run(&format!("completions {shell}")).succeeds().says("repository-cache");
    }
}
