//! The time of `doctor` and the memory of `audit`, on the real torch.

use crate::contenders::{median, seconds};
use crate::support::kit::kit;
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

const ROUNDS: usize = 7;

/// On each fresh environment, under a made-up driver and GPU that suit it. A finding ends the benchmark.
pub fn doctor() -> String {
    let sandbox = Sandbox::new();
    let machine = sandbox.mock_machine("NVIDIA H100 80GB HBM3, 9.0", "595.45.04");
    let time = |environment: &str| {
        let run = |_| {
            let mut shell = sandbox.program("bash");
            shell
                .args(["-c", &format!("{machine}; exec \"$0\" doctor --python \"$1\""), CUDAPIN])
                .arg(kit(environment));
            seconds(shell)
        };
        format!("{environment} {:.2} s", median(&(0..ROUNDS).map(run).collect::<Vec<_>>()))
    };
    ["torch-2.6", "torch", "torch-newest", "jax"].map(time).join(", ")
}

/// The wheel fails the audit unless it is told how torch loads its libraries, which does not matter here.
pub fn audit_memory() -> String {
    let sandbox = Sandbox::new();
    let wheel = std::fs::read_dir(kit("torch-wheel")).unwrap().next().unwrap().unwrap().path();
    let mut time = sandbox.program("/usr/bin/time");
    time.args(["--quiet", "--format=%M %e", "--output=peak", CUDAPIN, "audit", "--python"])
        .arg(kit("torch"))
        .arg(&wheel);
    time.outcome().says("GPUs, by the kernels in");
    let measured = sandbox.read("peak");
    let (kilobytes, seconds) = measured.trim().split_once(' ').unwrap();
    let (peak, size) = (kilobytes.parse::<f64>().unwrap() * 1024.0 / 1e6, wheel.metadata().unwrap().len() / 1_000_000);
    format!("{peak:.0} MB and {seconds} s for a wheel of {size} MB")
}
