//! Every network fault, on each way of reading a wheel, ends in the right bytes if some source has them.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::support::archives::{file, noise, tar, xz_in_blocks};
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Run, Sandbox, sha256};
use crate::support::server::{Delivery, Reply, Request, Server};

/// One way of reading the wheel.
struct Path {
    name: &'static str,
    wheel: Arc<Vec<u8>>,
    library: Vec<u8>,
    lock: String,
}

static PATHS: LazyLock<[Path; 3]> = LazyLock::new(|| {
    // The last is large enough for several connections.
    [("one request", 200_000, true), ("ranged", 200_000, false), ("parallel", 26 << 20, true)].map(
        |(name, size, is_whole)| {
            let (sandbox, library) = Sandbox::with_release(size);
            let wheel = Arc::new(std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap());
            let lock = sandbox.read("cudapin.lock");
            // Without part pins, the wheel is read whole.
            let lock = lock
                .split("\n\n")
                .filter(|table| !(is_whole && table.starts_with("[[parts]]")))
                .collect::<Vec<_>>()
                .join("\n\n");
            Path { name, wheel, library, lock }
        },
    )
});

type Behaviour = fn(&Request, &[u8]) -> Reply;

fn good(request: &Request, wheel: &[u8]) -> Reply {
    Reply::file(request, wheel)
}

impl Path {
    fn serve(&self, behaviour: Behaviour) -> Server {
        let wheel = self.wheel.clone();
        Server::start(move |request| behaviour(request, &wheel))
    }

    fn fetch(&self, sandbox: &Sandbox, servers: &[Server], stall_seconds: &str) -> Outcome {
        sandbox.write("cudapin.lock", &self.lock);
        let sources: String = servers.iter().map(|server| format!(" --source {}", server.url)).collect();
        let mut command =
            sandbox.command(&format!("fetch {SELECTION} --component nccl --parts libs --out out{sources}"));
        command.env("CUDAPIN_STALL_SECONDS", stall_seconds).outcome()
    }

    fn survives(&self, behaviours: &[Behaviour], stall_seconds: &str) -> (Vec<Server>, Outcome) {
        println!("{}", self.name);
        let (sandbox, servers) =
            (Sandbox::new(), behaviours.iter().map(|behaviour| self.serve(*behaviour)).collect::<Vec<_>>());
        let outcome = self.fetch(&sandbox, &servers, stall_seconds).succeeds();
        sandbox.assert_has_library("out", &self.library);
        assert!(sandbox.names_in("cache/downloads-v1").is_empty() && sandbox.names_in("cache/staging-v1").is_empty());
        (servers, outcome)
    }
}

fn survives(behaviours: &[Behaviour], check: impl Fn(&Path, &[Server], Outcome)) {
    for path in &*PATHS {
        let (servers, outcome) = path.survives(behaviours, "");
        check(path, &servers, outcome);
    }
}

fn nothing_is_sent_twice(path: &Path, servers: &[Server], _: Outcome) {
    let sent: usize = servers.iter().map(Server::bytes).sum();
    assert!(sent <= path.wheel.len(), "{}: {sent} of {}", path.name, path.wheel.len());
}

/// Misdelivers the second half of the answer that holds the middle of the wheel, the first time that it is asked for.
fn midway(request: &Request, wheel: &[u8], delivery: fn(usize) -> Delivery) -> Reply {
    let (range, middle) = (request.range().unwrap_or(0..wheel.len()), wheel.len() / 2);
    let reply = good(request, wheel);
    if range.start < middle && middle < range.end { reply.delivered(delivery(middle - range.start)) } else { reply }
}

#[test]
fn a_cut_connection_resumes() {
    survives(&[|request, wheel| midway(request, wheel, Delivery::CutAfter)], nothing_is_sent_twice);
}

#[test]
fn cuts_do_not_use_up_the_retries_while_there_is_progress() {
    survives(
        &[|request, wheel| good(request, wheel).delivered(Delivery::CutAfter(wheel.len() / 8))],
        nothing_is_sent_twice,
    );
    PATHS[0].survives(&[|request, wheel| good(request, wheel).delivered(Delivery::CutAfter(wheel.len() / 30))], "");
}

#[test]
fn a_body_that_stalls_once_resumes() {
    for path in &*PATHS {
        let (servers, _) = path.survives(&[|request, wheel| midway(request, wheel, Delivery::StallAfter)], "2");
        assert!(servers[0].requests().iter().any(|request| request.range().unwrap().start == path.wheel.len() / 2));
    }
}

#[test]
fn a_stalled_or_dripping_source_is_left() {
    let stalls: Behaviour = |request, wheel| good(request, wheel).delivered(Delivery::StallAfter(100));
    let drips: Behaviour =
        |request, wheel| good(request, wheel).delivered(Delivery::Paced(1, Duration::from_millis(300)));
    for path in &*PATHS {
        for bad in [stalls, drips] {
            assert!(!path.survives(&[bad, good], "1").0[1].requests().is_empty());
        }
    }
}

/// The server hangs up after a minute, which the client would report as a broken connection.
#[test]
fn with_no_setting_one_byte_every_two_seconds_counts_as_a_stall() {
    let (servers, _) = PATHS[0].survives(
        &[|request, wheel| good(request, wheel).delivered(Delivery::Paced(1, Duration::from_secs(2))), good],
        "",
    );
    assert!(servers[0].bytes() <= 8, "the eighth byte leaves after 14 s, and it sent {}", servers[0].bytes());
}

#[test]
fn retry_after_is_obeyed() {
    let waited = |_: &Path, servers: &[Server], _| {
        let requests = servers[0].requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    };
    survives(
        &[
            |request, wheel| {
                if request.number == 0 { Reply::new(429, "").header("Retry-After", 1) } else { good(request, wheel) }
            },
        ],
        waited,
    );
    let by_date: Behaviour = |request, wheel| match request.number {
        0 => Reply::new(503, "")
            .header("Retry-After", httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(3))),
        _ => good(request, wheel),
    };
    let (servers, outcome) = PATHS[0].survives(&[by_date], "1");
    waited(&PATHS[0], &servers, outcome);
}

#[test]
fn a_server_that_is_often_busy_is_enough() {
    survives(
        &[|request, wheel| if request.number % 3 < 2 { Reply::new(503, "") } else { good(request, wheel) }],
        nothing_is_sent_twice,
    );
}

#[test]
fn a_login_page_or_wrong_bytes_lead_to_the_next_source() {
    let behaviours: [Behaviour; 5] = [
        |_, _| Reply::new(200, "\n<!DOCTYPE html><form>Sign in</form>"),
        |request, wheel| {
            good(
                request,
                &[&wheel[..wheel.len() / 2], &[!wheel[wheel.len() / 2]], &wheel[wheel.len() / 2 + 1..]].concat(),
            )
        },
        |request, wheel| good(request, &wheel[..wheel.len() / 2]),
        |request, _| good(request, b""),
        |_, _| Reply::new(404, ""),
    ];
    for bad in behaviours {
        survives(&[bad, good], |_, servers, _| assert!(servers[1].bytes() > 0));
    }
}

#[test]
fn wrong_bytes_from_a_source_that_then_dies_are_not_blamed_on_the_next() {
    let poisons: Behaviour = |request, wheel| match request.number {
        0 => good(request, &vec![7; wheel.len()]).delivered(Delivery::CutAfter(200)),
        _ => Reply::new(404, ""),
    };
    survives(&[poisons, good], |_, servers, outcome| drop(outcome.never_says(&format!("{}/: wrong", servers[1].url))));
}

#[test]
fn a_server_that_ignores_range_is_enough_even_when_cut() {
    let cut_once: Behaviour = |request, wheel| {
        Reply::new(200, wheel).delivered(if request.number == 0 {
            Delivery::CutAfter(wheel.len() / 2)
        } else {
            Delivery::Whole
        })
    };
    survives(&[cut_once], |_, servers, _| assert_eq!(servers[0].requests().len(), 2));
    survives(&[|_, wheel| Reply::new(200, wheel).delivered(Delivery::UntilClose)], nothing_is_sent_twice);
}

#[test]
fn a_server_that_lies_in_content_range_is_read_without_range() {
    fn lying(request: &Request, wheel: &[u8], claimed_start: fn(usize) -> usize) -> Reply {
        let Some(range) = request.range() else { return good(request, wheel) };
        let (length, start) = (range.end.min(wheel.len()) - range.start, claimed_start(range.start));
        let reply = Reply::new(206, &wheel[..length])
            .header("Content-Range", format!("bytes {start}-{}/{}", start + length - 1, wheel.len()));
        reply.delivered(if request.number == 0 { Delivery::CutAfter(length / 2) } else { Delivery::Whole })
    }
    let last_has_no_range = |_: &Path, servers: &[Server], _| {
        assert!(servers[0].requests().iter().any(|request| request.range().is_none()))
    };
    survives(&[|request, wheel| lying(request, wheel, |asked| asked)], last_has_no_range);
    survives(&[|request, wheel| lying(request, wheel, |_| 0)], last_has_no_range);
}

#[test]
fn a_large_file_uses_several_connections_but_not_too_many() {
    let slow: Behaviour = |request, wheel| {
        std::thread::sleep(Duration::from_millis(500));
        good(request, wheel)
    };
    let (servers, _) = PATHS[2].survives(&[slow], "");
    assert!((2..=8).contains(&servers[0].most_connections()), "{}", servers[0].most_connections());
}

#[test]
fn processes_share_the_further_connections_and_none_holds_up_another() {
    let (path, sandbox) = (&PATHS[2], Sandbox::new());
    let wheel = path.wheel.clone();
    let servers = [Server::start(move |request| {
        let is_stuck = request.filename() == "stuck.tar";
        std::thread::sleep(Duration::from_millis(if is_stuck && request.number > 0 { 600_000 } else { 300 }));
        match is_stuck {
            true => Reply::new(206, "a").header("Content-Range", "bytes 0-0/1000000000"),
            false => good(request, &wheel),
        }
    })];
    let archive = format!("{}/stuck.tar#sha256={}", servers[0].url, sha256(b""));
    let mut stuck =
        sandbox.command(&format!("fetch --cuda 13.0.2 --component nvvm --override nvvm={archive} --out stuck"));
    let mut stuck = stuck.env("CUDAPIN_STALL_SECONDS", "600").spawn().unwrap();
    while servers[0].most_connections() < 8 {
        assert!(stuck.try_wait().unwrap().is_none(), "it never opened 8 connections");
        std::thread::sleep(Duration::from_millis(10));
    }
    let outcome = path.fetch(&sandbox, &servers, "");
    stuck.kill().and_then(|()| stuck.wait()).unwrap();
    outcome.succeeds();
    sandbox.assert_has_library("out", &path.library);
    assert_eq!(servers[0].most_connections(), 9);
}

#[test]
fn one_error_says_what_happened_at_each_source() {
    let behaviours: [Behaviour; 6] = [
        |_, _| Reply::new(404, ""),
        |_, _| Reply::new(200, "<html>Sign in"),
        |request, _| good(request, b"other bytes"),
        |request, wheel| good(request, wheel).delivered(Delivery::StallAfter(0)),
        |_, _| Reply::new(503, "").header("Retry-After", 86400),
        |request, _| Reply::new(302, "").header("Location", &request.target),
    ];
    let (sandbox, servers) = (Sandbox::new(), behaviours.map(|behaviour| PATHS[0].serve(behaviour)));
    let outcome = PATHS[0].fetch(&sandbox, &servers, "1").fails();
    let error = outcome.stderr.split_once("error: ").unwrap().1;
    for (server, cause) in servers.iter().zip([
        "HTTP 404",
        "sent a web page, probably a login page",
        "wrong digest",
        "stalled",
        "HTTP 503",
        "redirects more than",
    ]) {
        assert!(error.contains(&format!("{}/: {cause}", server.url)), "{error}");
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_killed_run_keeps_what_it_had_downloaded() {
    for path in &*PATHS {
        let (sandbox, stalling) =
            (Sandbox::new(), path.serve(|request, wheel| midway(request, wheel, Delivery::StallAfter)));
        sandbox.write("cudapin.lock", &path.lock);
        let mut command = sandbox
            .command(&format!("fetch {SELECTION} --component nccl --parts libs --out out --source {}", stalling.url));
        let mut child = command.env("CUDAPIN_STALL_SECONDS", "50").stderr(std::process::Stdio::null()).spawn().unwrap();
        let journalled = || {
            let journal = sandbox
                .names_in("cache/downloads-v1")
                .pop()
                .and_then(|key| std::fs::read(sandbox.path(&format!("cache/downloads-v1/{key}/journal"))).ok());
            journal
                .unwrap_or_default()
                .chunks_exact(16)
                .any(|record| record[8..] == (path.wheel.len() as u64 / 2).to_le_bytes())
        };
        while !journalled() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(!sandbox.path("out").exists());

        let servers = [path.serve(good)];
        path.fetch(&sandbox, &servers, "").succeeds();
        sandbox.assert_has_library("out", &path.library);
        assert!(servers[0].bytes() < path.wheel.len() * 9 / 10, "{}: {}", path.name, servers[0].bytes());
    }
}

#[test]
fn a_source_that_stalls_and_has_wrong_bytes_is_given_up() {
    let both: Behaviour = |request, wheel| midway(request, &vec![7; wheel.len()], Delivery::StallAfter);
    PATHS[0].fetch(&Sandbox::new(), &[PATHS[0].serve(both)], "0.5").fails();
}

#[test]
fn a_bad_first_source_costs_none_of_what_was_downloaded() {
    let (path, sandbox) = (&PATHS[0], Sandbox::new());
    let dies: Behaviour = |request, wheel| {
        if request.number == 0 { midway(request, wheel, Delivery::CutAfter) } else { Reply::new(404, "") }
    };
    path.fetch(&sandbox, &[path.serve(dies)], "").fails();
    let servers = [path.serve(|_, _| Reply::new(200, "{\"error\": 1}")), path.serve(good)];
    path.fetch(&sandbox, &servers, "").succeeds();
    assert_eq!(servers[1].bytes(), path.wheel.len() - path.wheel.len() / 2);
}

#[test]
fn a_whole_download_that_never_learnt_its_size_is_finished_by_the_next_run() {
    let (path, sandbox) = (&PATHS[1], Sandbox::new());
    let folder = format!("cache/downloads-v1/{}", sha256(&path.wheel));
    sandbox.write(&format!("{folder}/bytes"), &*path.wheel);
    sandbox.write(&format!("{folder}/journal"), [0, path.wheel.len() as u64].map(u64::to_le_bytes).concat());
    path.fetch(&sandbox, &[path.serve(good)], "").succeeds();
    sandbox.assert_has_library("out", &path.library);
}

#[test]
fn ranges_of_a_file_of_unstated_size_lead_to_a_plain_download() {
    let unstated: Behaviour = |request, wheel| match request.range() {
        Some(range) => Reply::new(206, &wheel[range.start..=range.start])
            .header("Content-Range", format!("bytes {0}-{0}/*", range.start)),
        None => good(request, wheel),
    };
    survives(&[unstated], |_, servers, _| assert_eq!(servers[0].requests().len(), 2));
}

#[test]
fn xz_in_many_blocks_survives_cuts_stalls_and_wrong_bytes() {
    let library = noise(2 << 20, 5);
    let archive = Arc::new(xz_in_blocks(&tar(&[file("a/lib/libnvrtc.so.13", &library)]), 100_000));
    let cuts: Behaviour = |request, archive| good(request, archive).delivered(Delivery::CutAfter(archive.len() / 8));
    let stalls: Behaviour = |request, archive| midway(request, archive, Delivery::StallAfter);
    let changes: Behaviour = |request, archive| {
        let mut changed = archive.to_vec();
        changed[archive.len() / 2] ^= 1;
        good(request, &changed)
    };
    for (behaviour, is_enough) in [(cuts, true), (stalls, true), (changes, false)] {
        let (sandbox, served) = (Sandbox::new(), archive.clone());
        let server = Server::start(move |request| behaviour(request, &served));
        let replacement = format!("nvrtc={}/a.tar.xz#sha256={}", server.url, sha256(&archive));
        let mut command =
            sandbox.command(&format!("fetch --cuda 13.0.2 --component nvrtc --out out --override {replacement}"));
        let outcome = command.env("CUDAPIN_STALL_SECONDS", "2").outcome();
        if is_enough {
            outcome.succeeds();
            assert!(std::fs::read(sandbox.path("out/lib/libnvrtc.so.13")).unwrap() == library);
        } else {
            outcome.fails().says("wrong digest");
            assert!(!sandbox.path("out").exists() && sandbox.names_in("cache/parts-v1").is_empty());
        }
    }
}
