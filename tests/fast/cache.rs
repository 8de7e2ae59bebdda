//! The cache: sharing, damage, pruning and kills.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Run, Sandbox};
use crate::support::server::{Delivery, Reply, Server};

fn fetch(arguments: &str) -> String {
    format!("fetch {SELECTION} {arguments}")
}

fn slow_server(sandbox: &Sandbox, pause: Duration) -> Server {
    let files = sandbox.path("files");
    Server::start(move |request| Reply::from_folder(request, &files).delivered(Delivery::Paced(64 << 10, pause)))
}

#[test]
fn eight_processes_download_once_while_the_cache_is_pruned() {
    let (sandbox, library) = Sandbox::with_release(2 << 20);
    let (files, eight) = (sandbox.path("files"), sandbox.path("all-waiting"));
    // The one download is held back until the others wait for it.
    let server = Server::start(move |request| {
        while request.filename() == NCCL_WHEEL && !eight.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Reply::from_folder(request, &files)
    });
    let start = |number: usize| {
        let mut command =
            sandbox.command(&fetch(&format!("--component nccl --out out{number} --source {}", server.url)));
        command
            .env("CUDAPIN_STALL_SECONDS", "60")
            .stderr(std::fs::File::create(sandbox.path(&format!("log{number}"))).unwrap())
            .spawn()
            .unwrap()
    };
    let mut children: Vec<_> = (0..8).map(start).collect();
    while children.iter_mut().any(|child| child.try_wait().unwrap().is_none()) {
        sandbox.run("cache prune --max-size 0").succeeds();
        if (0..8)
            .filter(|number| sandbox.read(&format!("log{number}")).contains(&format!("that is fetching {NCCL_WHEEL}")))
            .count()
            == 7
        {
            sandbox.write("all-waiting", "");
        }
    }
    for (number, child) in children.iter_mut().enumerate() {
        assert!(child.wait().unwrap().success(), "{}", sandbox.read(&format!("log{number}")));
        sandbox.assert_has_library(&format!("out{number}"), &library);
    }
    assert_eq!(server.requests().iter().filter(|request| request.filename() == NCCL_WHEEL).count(), 1);
}

#[test]
fn several_processes_may_write_one_output() {
    let (sandbox, library) = Sandbox::with_release(100);
    let children: Vec<_> =
        (0..6).map(|_| sandbox.command(&fetch("--out out")).stderr(Stdio::piped()).spawn().unwrap()).collect();
    children.into_iter().for_each(|child| drop(Outcome::from(child.wait_with_output().unwrap()).succeeds()));
    sandbox.assert_has_library("out", &library);
}

#[test]
fn a_kill_at_any_point_leaves_nothing_partial() {
    let (sandbox, library) = Sandbox::with_release(6 << 20);
    let server = slow_server(&sandbox, Duration::from_micros(500));
    let command = fetch(&format!("--out out --source {}", server.url));
    let started = Instant::now();
    sandbox.run(&command).succeeds();
    let (whole_run, right) = (started.elapsed(), sandbox.snapshot("out"));
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..40 {
        let reset =
            ["rm -rf cache out", "rm -rf cache", "rm -rf out", "true"][random.usize(..4).min(random.usize(..4))];
        sandbox.shell(reset).succeeds();
        let had_output = sandbox.path("out").exists();
        let mut child = sandbox.command(&command).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run.mul_f64(random.f64() * 1.1));
        child.kill().and_then(|()| child.wait()).unwrap();
        if had_output || sandbox.path("out").exists() {
            assert_eq!(sandbox.snapshot("out"), right, "round {round}");
        }
        sandbox.run("cache verify").succeeds();
        sandbox.run(&command).succeeds();
        sandbox.assert_has_library("out", &library);
        assert_eq!(sandbox.names_in(""), ["cache", "cudapin.lock", "files", "out"]);
    }
}

#[test]
fn an_edited_entry_is_noticed_and_repaired() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--out right --link-mode copy")).succeeds();
    for damage in [
        "chmod u+w out/include/nccl.h; echo -n 'NCCL header' >out/include/nccl.h; chmod u-w out/include/nccl.h",
        "rm cache/parts-v1/*/libs/lib/libnccl.so.2",
        "for file in cache/parts-v1/*/headers/inventory.json; do rm $file; echo '{' >$file; done",
    ] {
        sandbox.run(&fetch("--out out --link-mode hardlink")).succeeds().never_says("again");
        sandbox.shell(damage).succeeds();
        sandbox.run(&fetch("--out out --force")).succeeds().says("fetching it again");
        assert_eq!(sandbox.snapshot("out"), sandbox.snapshot("right"));
    }
}

#[test]
fn cache_verify_finds_an_edit_that_keeps_size_and_time() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&fetch("--out out --link-mode copy")).succeeds();
    assert_eq!(sandbox.shell("find cache/parts-v1 -type f -perm /222").succeeds().stdout, "");
    sandbox
        .shell("f=$(find cache -name nccl.h); echo -n 'NCCL header' >new; touch -r $f new; chmod 444 new; mv -f new $f")
        .succeeds();
    sandbox.run("cache verify").fails().says("nccl.h is changed (removed)");
    sandbox.run("cache verify").succeeds();
    sandbox.run(&fetch("--out out")).succeeds();
    assert_eq!(sandbox.read("out/include/nccl.h"), "nccl header");
}

#[test]
fn pruning_goes_by_age_then_size_and_breaks_no_output() {
    let (sandbox, library) = Sandbox::with_release(1 << 20);
    let archives = || sandbox.run("cache info --json").json()["usage"]["archives"]["entries"].clone();
    sandbox.run(&fetch("--out out")).succeeds();
    sandbox.run("cache prune").succeeds().says("removed 0");
    assert_eq!(archives(), 6);
    sandbox.shell("touch -d '3 days ago' cache/parts-v1/*").succeeds();
    sandbox.run(&fetch("--component nccl --out other")).succeeds();
    sandbox.run("cache prune --max-age 2d").succeeds();
    assert_eq!(archives(), 4);
    sandbox.shell("touch -d '1 day ago' $(dirname cache/parts-v1/*/part-pins.json)").succeeds();
    sandbox.run("cache prune --max-size 500kB").succeeds();
    assert_eq!(archives(), 3);
    sandbox.run("cache prune --all").succeeds();
    assert_eq!(archives(), 0);
    sandbox.empty_cache();
    sandbox.assert_has_library("out", &library);
}

#[test]
fn read_only_caches_stack_under_the_writable_one() {
    let (sandbox, library) = Sandbox::with_release(100);
    // A plain copy loses the times and modes, as an image build may.
    sandbox.shell(&format!("$CUDAPIN prewarm {SELECTION} --component nccl --cache-dir first; cp -R first image; rm files/*.whl; chmod -R u+w image")).succeeds();
    let before = sandbox.snapshot("image");
    sandbox.command(&fetch("--out out")).env("CUDAPIN_READ_ONLY_CACHES", "absent:image").outcome().succeeds();
    sandbox.assert_has_library("out", &library);
    assert_eq!(sandbox.snapshot("image"), before);
}

#[test]
fn a_read_only_cache_serves_what_it_holds_and_explains_the_rest() {
    let (sandbox, library) = Sandbox::with_release(100);
    sandbox.shell(&format!("$CUDAPIN prewarm {SELECTION} --component nccl; chmod -R a-w cache")).succeeds();
    sandbox.run_unprivileged(&fetch("--component nccl --out out")).succeeds();
    sandbox.run_unprivileged(&fetch("--out out")).fails().says("cannot write to the cache").says("--read-only-cache");
    sandbox.assert_has_library("out", &library);
}

#[test]
fn the_default_cache_is_the_xdg_one() {
    let sandbox = Sandbox::new();
    let dir = |xdg: &str| {
        sandbox
            .command("cache dir")
            .env_remove("CUDAPIN_CACHE_DIR")
            .env("XDG_CACHE_HOME", xdg)
            .outcome()
            .succeeds()
            .stdout
    };
    assert_eq!(dir("/xdg"), "/xdg/cudapin\n");
    assert_eq!(dir(""), format!("{}\n", sandbox.path(".cache/cudapin").display()));
}
