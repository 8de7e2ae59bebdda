//! Measures the figures of docs/performance.md. Run it with `benches/run`.

#[path = "../../tests/support/mod.rs"]
mod support;

mod checks;
mod conda;
mod contenders;
mod inputs;
mod lock;
mod run;
mod slow_link;

use std::time::Instant;

use contenders::{Contenders, Work, median};
use support::bazel::{Flavor, Workspace};
use support::kit::{CUDA_13_SET, kit};
use support::nginx::{Nginx, total};

/// nginx sleeps after each send, so small sends keep each request at the rate from its first byte.
const SLOW: &str = "limit_rate 25000000; sendfile_max_chunk 256k;";

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let served = inputs::prepare();
    let (fast, slow) = (Nginx::serve(&served), Nginx::start(&served, "http", SLOW));
    let contenders = Contenders::new(&served);
    let [cu12, cu13, set] = inputs::wheel_work(&contenders.sandbox);
    let xz = |name: &str| inputs::override_work(&served, name, &fast.url);

    // Bazel and uv can only take whole files.
    let of_set = |parts: &str| format!("{CUDA_13_SET} --parts {parts}");
    let to_build = Work { selection: of_set("headers,tools,stubs"), files: set.files.clone() };
    let to_build_12 = inputs::cuda_12_work(&contenders.sandbox);
    let distant = slow_link::in_front_of(&fast.url);

    let cases: [(&str, &dyn Fn() -> String); 26] = [
        ("set, what a build needs, 50 MB/s in all and 50 ms", &|| contenders.race(&to_build, &distant, 3, false)),
        ("CUDA 12.8.1, what a build needs, 50 MB/s in all and 50 ms", &|| {
            contenders.race(&to_build_12, &distant, 3, false)
        }),
        ("CUDA 12.8.1, headers, tools and stubs", &|| {
            bytes_of(&contenders, &fast, &to_build_12.selection, &to_build_12)
        }),
        ("set, headers, tools and stubs", &|| bytes_of(&contenders, &fast, &of_set("headers,tools,stubs"), &set)),
        ("set, headers and tools", &|| bytes_of(&contenders, &fast, &of_set("headers,tools"), &set)),
        ("set, headers", &|| bytes_of(&contenders, &fast, &of_set("headers"), &set)),
        ("NCCL cu12 2.27.7, cold", &|| contenders.race(&cu12, &fast.url, 11, false)),
        ("NCCL cu13 2.28.9, cold", &|| contenders.race(&cu13, &fast.url, 21, false)),
        ("set, cold", &|| contenders.race(&set, &fast.url, 7, false)),
        ("set, warm", &|| contenders.race(&set, &fast.url, 3, true)),
        ("NCCL cu12 2.27.7, 25 MB/s a connection", &|| contenders.race(&cu12, &slow.url, 3, false)),
        ("NCCL cu13 2.28.9, 25 MB/s a connection", &|| contenders.race(&cu13, &slow.url, 3, false)),
        ("xz, one block", &|| contenders.race(&xz("one-block.tar.xz"), &fast.url, 7, false)),
        ("xz, many blocks", &|| contenders.race(&xz("many-blocks.tar.xz"), &fast.url, 7, false)),
        ("example wheel in Bazel", &|| example_wheel(&contenders, &fast, &set)),
        ("CUDA 12 from conda-forge", &|| conda::race(&contenders, "")),
        ("CUDA 12 from conda-forge, with gcc", &|| conda::race(&contenders, "--gcc auto")),
        ("cudapin run, warm", &|| run::overhead(&["--cuda", "13.0.2"])),
        ("cudapin run --python, warm", &|| run::overhead(&["--python", kit("torch").to_str().unwrap()])),
        ("lock --check, for two platforms", &lock::check),
        ("doctor on fresh environments", &checks::doctor),
        ("memory, audit of torch", &checks::audit_memory),
        ("memory, set", &|| contenders.peak_memory(&[&set], &fast.url)),
        ("memory, wheel and ten times that", &|| contenders.peak_memory(&[&cu13, &xz("tenfold.whl")], &fast.url)),
        ("memory, xz of one block and ten times that", &|| {
            contenders.peak_memory(&[&xz("one-block.tar.xz"), &xz("tenfold-one-block.tar.xz")], &fast.url)
        }),
        ("memory, xz of many blocks and ten times that", &|| {
            contenders.peak_memory(&[&xz("many-blocks.tar.xz"), &xz("tenfold-many-blocks.tar.xz")], &fast.url)
        }),
    ];
    for (name, measure) in cases.iter().filter(|(name, _)| name.contains(&filter)) {
        println!("{name}: {}", measure());
    }
}

fn size_of(work: &Work) -> u64 {
    work.files.iter().map(|(name, _)| kit("served").join(name).metadata().unwrap().len()).sum()
}

fn bytes_of(contenders: &Contenders, nginx: &Nginx, selection: &str, set: &Work) -> String {
    contenders.clear();
    nginx.take_log();
    contenders.sandbox.run(&format!("fetch {selection} --out out --source {}", nginx.url)).succeeds();
    let log = nginx.take_log();
    let (sent, whole) = (total(&log) as f64, size_of(set) as f64);
    format!("{:.1} MB of {:.0} MB, {:.2}%, in {} requests", sent / 1e6, whole / 1e6, 100.0 * sent / whole, log.len())
}

/// The eager figure is Bazel fetching the whole set, plus the same build with nothing left to fetch.
fn example_wheel(contenders: &Contenders, nginx: &Nginx, set: &Work) -> String {
    let workspace = Workspace::copy_of("examples/wheel", Flavor::Bzlmod7, &nginx.url);
    let build = || {
        let started = Instant::now();
        workspace.run("build //:wheel --repo_env=HERMETIC_NCCL_VERSION=2.28.9 --@cudapin//bazel:link=stubs").succeeds();
        started.elapsed().as_secs_f64()
    };
    build();
    let (mut lazy, mut eager, mut bytes) = (Vec::new(), Vec::new(), 0);
    for _ in 0..3 {
        workspace.run("clean").succeeds();
        eager.push(build() + contenders.bazel(set, &nginx.url));
        contenders.clear();
        workspace.run("clean").succeeds();
        workspace.sandbox.shell("rm -rf cache base/external/*cudapin~*cuda*; sync").succeeds();
        nginx.take_log();
        lazy.push(build());
        bytes = total(&nginx.take_log());
    }
    format!(
        "lazy {:.0} MB in {:.1} s; eager {:.0} MB in {:.1} s",
        bytes as f64 / 1e6,
        median(&lazy),
        size_of(set) as f64 / 1e6,
        median(&eager)
    )
}
