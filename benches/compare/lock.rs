//! How the time of `lock --check` grows with the number of sets.

use crate::contenders::{median, seconds};
use crate::support::sandbox::Sandbox;

const ROUNDS: usize = 3;
const CUDA: [&str; 6] = ["13.0.0", "13.0.1", "13.0.2", "13.0.3", "13.2.2", "13.5.1"];
const NCCL: [&str; 10] =
    ["2.27.7", "2.28.3", "2.28.7", "2.28.9", "2.29.2", "2.29.3", "2.29.7", "2.30.3", "2.30.4", "2.30.7"];

pub fn check() -> String {
    let time = |nccl_versions: &[&str]| {
        let sandbox = Sandbox::new();
        let pairs = nccl_versions.iter().flat_map(|nccl| CUDA.map(|cuda| (cuda, nccl)));
        let toolkits: Vec<_> = pairs
            .enumerate()
            .map(|(index, (cuda, nccl))| format!("[toolkits.t{index}]\ncuda = '{cuda}'\nnccl = '{nccl}'\n"))
            .collect();
        sandbox.write("cudapin.toml", toolkits.concat());
        sandbox.run("lock --platform amd64,aarch64 --no-part-pins").succeeds();
        let times: Vec<_> = (0..ROUNDS).map(|_| seconds(sandbox.command("lock --check --no-part-pins"))).collect();
        format!("{} sets {:.2} s", toolkits.len(), median(&times))
    };
    format!("{}, {}", time(&NCCL[..1]), time(&NCCL))
}
