//! Property tests: neither the history of a lock nor the sources that answer change what a build gets.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use crate::support::archives::{below, file, tar, wheel};
use crate::support::release::SELECTION;
use crate::support::sandbox::{Sandbox, sha256};

/// Two made-up CUDA releases, two versions of NCCL, and two archives that can replace CCCL.
fn with_two_of_everything() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    let members = below("nvidia/nccl", &[file("include/nccl.h", "older"), file("lib/libnccl.so.2", "older")]);
    let older = "nvidia_nccl_cu13-2.98.0";
    sandbox.write(&format!("files/{older}-py3-none-manylinux_2_18_x86_64.whl"), wheel(older, &members, &[]));
    let headers =
        [("cuda_cudart", "cuda.h"), ("cuda_crt", "crt/host_config.h"), ("cccl", "cub/cub.cuh"), ("libnpp", "npp.h")];
    let archive = |(key, header)| (key, "linux-x86_64", vec![file(&format!("include/{header}"), "older")]);
    sandbox.publish_archives("13.98.0", &headers.map(archive));
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}/mine.tar"), tar(&[file("include/cub/cub.cuh", name)]));
    }
    sandbox
}

#[test]
fn history_does_not_count() {
    let sandbox = with_two_of_everything();
    let digest = sha256(&std::fs::read(sandbox.path("a/mine.tar")).unwrap());
    let pinned = format!("overrides = ['cccl=a/mine.tar#sha256={digest}']");
    // Each row is one key of the file, with the values that it can have.
    let keys: [&[&str]; 8] = [
        &["cuda = '13.99.0'", "cuda = '13.98.0'"],
        &["nccl = '2.99.0'", "nccl = '2.98.0'"],
        &["components = ['nccl']", "components = ['cccl', 'cudart']", "components = ['crt==13.99.1', 'nccl:headers']"],
        &["", "with = ['npp']"],
        &["", &pinned, "overrides = ['cccl=a/mine.tar']", "overrides = ['cccl=b/mine.tar']"],
        &["", "from = 'redist'"],
        &["parts = ['headers']", "parts = ['headers', 'tools']"],
        &[
            "[toolkits.other]\ncuda = '13.98.0'\nnccl = '2.98.0'",
            "[toolkits.other]\ncuda = '13.99.0'\nnccl = '2.99.0'\noverrides = []",
        ],
    ];
    let locks = ["", "", "--platform amd64", "--with npp", "--nccl 2.98.0", "--toolkit other --component cccl"];
    let (mut random, mut lines) = (Rng::with_seed(2028), keys.map(|values| values[0]));
    let (mut compared, mut refused) = (0, 0);
    for step in 0..30 {
        let key = random.usize(..keys.len());
        lines[key] = random.choice(keys[key]).unwrap();
        let project = lines.join("\n");
        sandbox.write("cudapin.toml", &project);
        let lock = (step == 0 || random.bool()).then(|| random.choice(locks).unwrap());
        let is_fresh = lock.is_some_and(|flags| sandbox.run(&format!("lock {flags}")).status == Some(0));

        let fetch = format!("fetch --locked --toolkit {} --out", random.choice(["default", "other"]).unwrap());
        let outcome = sandbox.run(&format!("{fetch} out"));
        if outcome.status == Some(0) {
            std::fs::remove_file(sandbox.path("first.lock")).ok();
            sandbox.run("lock --lock first.lock").succeeds();
            sandbox.run(&format!("{fetch} first --lock first.lock")).succeeds();
            assert_eq!(sandbox.snapshot("out"), sandbox.snapshot("first"), "step {step}:\n{project}");
            compared += 1;
        } else {
            assert!(!is_fresh, "step {step}, after lock {lock:?}:\n{project}\n{}", outcome.stderr);
            outcome.fails().says("the lock is out of date");
            refused += 1;
        }
    }
    assert!(compared >= 10 && refused >= 5, "{compared} compared, {refused} refused");
}

fn filenames(manifest: &Value) -> BTreeSet<String> {
    let entries = manifest["components"].as_array().unwrap().iter();
    let files =
        entries.flat_map(|entry| entry["other_archives"].as_array().into_iter().flatten().chain([&entry["archive"]]));
    files.map(|file| file["filename"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn sources_do_not_count() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    sandbox.publish_nvshmem_without_device_code();
    // conda-forge has the compiler too, and must never stand in for the archive.
    for name in ["cuda-nvcc-tools", "cuda-crt-tools"] {
        sandbox.publish_package(&format!("{name}-13.99.1-h0_0"), "linux-64", &[file("bin/nvcc", "from conda")]);
    }
    let selection = format!("{SELECTION} --nvshmem 3.1.1 --component nvcc,nccl,nvshmem --parts headers,tools");
    sandbox
        .run(&format!("lock {selection} --from wheels,redist,conda --source files --source conda+channel"))
        .succeeds();
    let named = filenames(&sandbox.run(&format!("resolve --json {selection}")).json());
    assert!(named.iter().any(|name| name.starts_with("libnvshmem")), "{named:?}");
    let show = "printf %s \"$CUDA_HOME\"";
    let run = |flags: &str| sandbox.shell(&format!("$CUDAPIN run {selection} {flags} -- sh -c '{show}'"));
    let clean = sandbox.snapshot(&run("--cache-dir clean").succeeds().stdout);

    let (mut random, mut failures) = (Rng::with_seed(2028), 0);
    for round in 0..=named.len() + 2 {
        // Each file is missing or damaged once, perhaps with another. In the last rounds, none is.
        let broken: Vec<_> =
            named.iter().nth(round).into_iter().flat_map(|name| [name, random.choice(&named).unwrap()]).collect();
        sandbox.shell("rm -rf cache some out mirror; cp -R files some").succeeds();
        for name in &broken[..broken.len().min(random.usize(1..3))] {
            match random.bool() {
                true => std::fs::remove_file(sandbox.path(&format!("some/{name}"))).unwrap_or_default(),
                false => drop(sandbox.write(&format!("some/{name}"), "other bytes")),
            }
        }
        let sources = "--source some --source conda+channel";
        let fetched = sandbox.run(&format!("fetch {selection} {sources} --out out"));
        let (ran, mirrored) = (run(sources), sandbox.run(&format!("prewarm {selection} {sources} --distdir mirror")));
        if broken.is_empty() {
            for outcome in [fetched, ran, mirrored] {
                outcome.succeeds();
            }
            assert_eq!(filenames(&sandbox.json("out/manifest.json")), named);
            assert_eq!(sandbox.names_in("mirror"), Vec::from_iter(named.clone()));
            sandbox.empty_cache();
        } else {
            for outcome in [fetched, ran, mirrored] {
                outcome.fails();
            }
            assert!(!sandbox.path("out").exists());
            failures += 1;
        }
        let later = run(if broken.is_empty() { "--source mirror" } else { "" }).succeeds().stdout;
        assert_eq!(sandbox.snapshot(&later), clean, "round {round}: {broken:?}");
    }
    assert_eq!(failures, named.len());
}
