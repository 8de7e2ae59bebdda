//! What `cudapin run` adds to a command, once its tree is in the cache.

use crate::contenders::{median, seconds};
use crate::support::kit::kit;
use crate::support::sandbox::Sandbox;

const ROUNDS: usize = 41;

pub fn overhead(selection: &[&str]) -> String {
    let sandbox = Sandbox::new();
    let run = || {
        let mut command = sandbox.command("run");
        command.args(selection).args(["--", "true"]).env("CUDAPIN_SOURCES", kit("wheels"));
        seconds(command) * 1000.0
    };
    let first = run();
    sandbox.shell("sync").succeeds();
    let times: Vec<_> = (0..ROUNDS).map(|_| run()).collect();
    format!("{:.0} ms, after {first:.0} ms for the first run", median(&times))
}
