//! CUDA 12's compiler and cuBLAS from conda-forge, by cudapin and by micromamba.

use std::cell::Cell;

use crate::contenders::{Contenders, Runner, seconds};
use crate::support::kit::kit;
use crate::support::nginx::{Nginx, total};

const SELECTION: &str = "--cuda 12.8.1 --from conda,wheels --component nvcc,cublas --parts headers,tools,stubs";

/// micromamba is given the list of packages, so it reads no index and solves nothing.
pub fn race(contenders: &Contenders, more_flags: &str) -> String {
    let sandbox = &contenders.sandbox;
    let (packages, channel) = (Nginx::serve(&kit("packages")), Nginx::serve(&kit("conda-closure")));
    let names = sandbox.names_in(kit("conda-closure/linux-64").to_str().unwrap());
    let urls: String = names.iter().map(|name| format!("{}/linux-64/{name}\n", channel.url)).collect();
    sandbox.write("explicit.txt", format!("@EXPLICIT\n{urls}"));

    let (our_bytes, their_bytes) = (Cell::new(0), Cell::new(0));
    let cudapin = || {
        let time =
            seconds(sandbox.command(&format!("fetch {SELECTION} {more_flags} --out out --source {}", packages.url)));
        our_bytes.set(total(&packages.take_log()));
        time
    };
    let micromamba = || {
        let mut command = sandbox.program(std::env::var_os("MICROMAMBA").expect("benches/run sets MICROMAMBA"));
        command.args(["create", "--no-rc", "--quiet", "--yes", "--file", "explicit.txt", "--prefix"]);
        command.arg(sandbox.path("out")).env("MAMBA_ROOT_PREFIX", sandbox.path("mamba"));
        let time = seconds(command);
        their_bytes.set(total(&channel.take_log()));
        time
    };
    let runners: [Runner; 2] = [("cudapin", Box::new(cudapin)), ("micromamba", Box::new(micromamba))];
    let times = contenders.take_turns(&runners, 3, false);
    format!("{times}; {} MB against {} MB", our_bytes.get() / 1_000_000, their_bytes.get() / 1_000_000)
}
