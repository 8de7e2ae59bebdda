//! Each kind of source, and what happens to credentials.

use serde_json::json;

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Run, Sandbox};
use crate::support::server::{Reply, Server};

/// `user:s3cr/t`
const BASIC: &str = "Basic dXNlcjpzM2NyL3Q=";

fn fetch_library(source: &str) -> String {
    format!("fetch {SELECTION} --component nccl --parts libs --out out --source {source}")
}

fn targets(server: &Server) -> Vec<String> {
    server.requests().into_iter().map(|request| request.target).collect()
}

#[test]
fn a_mirror_holds_nvidias_hosts_and_paths() {
    let (sandbox, library) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    sandbox.run(&format!("fetch {SELECTION} --component nccl --out out --source mirror+{}/m/", server.url)).succeeds();
    sandbox.assert_has_library("out", &library);
    for expected in [
        format!("/m/pypi.nvidia.com/nvidia-nccl-cu13/{NCCL_WHEEL}"),
        "/m/developer.download.nvidia.com/compute/cuda/redist/cccl/linux-x86_64/cccl-linux-x86_64-13.99.1-archive.tar.xz".into(),
    ] {
        assert!(targets(&server).contains(&expected), "{:?}", targets(&server));
    }
}

#[test]
fn an_index_may_be_html_or_json() {
    let pages = [
        format!("<a href=\"../../blobs/{NCCL_WHEEL}\">x</a>"),
        json!({"files": [{"filename": NCCL_WHEEL, "url": format!("/blobs/{NCCL_WHEEL}")}]}).to_string(),
    ];
    for page in pages {
        let (sandbox, library) = Sandbox::with_release(100);
        let files = sandbox.path("files");
        let server = Server::start(move |request| {
            if request.target == "/simple/nvidia-nccl-cu13/" {
                Reply::new(200, page.clone())
            } else {
                Reply::from_folder(request, &files)
            }
        });
        sandbox.run(&fetch_library(&format!("index+{}/simple", server.url))).succeeds();
        sandbox.assert_has_library("out", &library);
        assert_eq!(targets(&server)[1], format!("/blobs/{NCCL_WHEEL}"));
    }
}

#[test]
fn the_variable_lists_sources_and_a_flag_replaces_it() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    let listed = format!(" nowhere, {} ,", server.url);
    sandbox.command(&fetch_library("nowhere")).env("CUDAPIN_SOURCES", &listed).outcome().fails();
    assert!(server.requests().is_empty());
    sandbox
        .command(&format!("fetch {SELECTION} --out out"))
        .env("CUDAPIN_SOURCES", &listed)
        .outcome()
        .succeeds()
        .says(&server.url);
    sandbox
        .run(&format!("{} --cache-dir other", fetch_library(&format!("file://{}", sandbox.path("files").display()))))
        .succeeds();
}

#[test]
fn pip_is_asked_for_the_pinned_file_and_its_errors_are_relayed_without_secrets() {
    let (sandbox, library) = Sandbox::with_release(100);
    let with_pip = |body: &str| {
        sandbox.script("bin/pip", body);
        sandbox
            .command(&fetch_library("pip"))
            .env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()))
            .outcome()
    };
    with_pip("echo 'ERROR: 404 for url: https://me:hunter2@localhost/x?token=hunter2' >&2; exit 1")
        .fails()
        .says("pip: ERROR: 404")
        .never_says("hunter2");
    let saves = format!(
        "echo \"$@\" >asked; while [ \"$1\" != --dest ]; do shift; done; cat \"$4\" >>asked; mkdir \"$2\"; cp files/{NCCL_WHEEL} \"$2\""
    );
    with_pip(&saves).succeeds();
    sandbox.assert_has_library("out", &library);
    assert!(
        ["--platform=manylinux_2_18_x86_64", "nvidia-nccl-cu13==2.99.0 --hash=sha256:"]
            .iter()
            .all(|text| sandbox.read("asked").contains(text))
    );
}

#[test]
fn prewarming_a_mirror_names_where_each_file_came_from() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.script(
        "bin/pip",
        &format!("while [ \"$1\" != --dest ]; do shift; done; mkdir \"$2\"; cp files/{NCCL_WHEEL} \"$2\""),
    );
    let prewarm = || {
        let mut command =
            sandbox.command(&format!("prewarm {SELECTION} --component nccl --no-deps --source pip --distdir mirror"));
        command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display())).outcome().succeeds()
    };
    prewarm().says(" from pip").never_says("scratch");
    sandbox.empty_cache();
    prewarm().says(&format!(" from {}", sandbox.path("mirror").display())).never_says("asking pip");
}

#[test]
fn pip_is_not_asked_for_anything_if_it_cannot_serve_everything() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/pip", "touch asked; exit 1");
    let mut fetch = sandbox.command("fetch --cuda 12.9.1 --nccl 2.27.7 --component nccl,nvcc --source pip --out out");
    let outcome = fetch.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display())).outcome();
    outcome.fails().says("cuda_nvcc-linux-x86_64").says("none of the sources serves this kind of file");
    assert!(!sandbox.path("asked").exists());
}

#[test]
fn credentials_go_to_their_own_host_only_and_are_never_printed() {
    let (sandbox, library) = Sandbox::with_release(100);
    let storage = Server::of_folder(sandbox.path("files"));
    let elsewhere = storage.url.clone();
    let gate = Server::start(move |request| match request.headers.get("authorization").map(String::as_str) {
        Some(BASIC) if request.target.starts_with("/again/") => {
            Reply::new(307, "").header("Location", format!("{elsewhere}{}", request.target))
        }
        Some(BASIC) => Reply::new(302, "").header("Location", format!("/again{}", request.target)),
        _ => Reply::new(401, ""),
    });
    let with_password = |password: &str| gate.url.replace("//", &format!("//user:{password}@"));
    sandbox.run(&fetch_library(&with_password("hunter2"))).fails().says("401").says(".netrc").never_says("hunter2");
    sandbox.run(&fetch_library(&format!("{}/?token=hunter2", gate.url))).fails().never_says("hunter2");
    for typed in ["hunter2/x", "1/hunter2", "hunter2#x"] {
        sandbox.run(&fetch_library(&with_password(typed))).fails().says("percent-encode").never_says("hunter2");
    }
    sandbox.run(&fetch_library(&with_password("s3cr%2Ft"))).succeeds().never_says("s3cr");
    sandbox.assert_has_library("out", &library);

    sandbox.empty_cache();
    sandbox.write(
        ".netrc",
        "# mine\r\n#old mirror\r\nmachine localhost\r\n  login user\r\n  password s3cr/t\r\ndefault login other password other\r\n",
    );
    sandbox.run(&fetch_library(&gate.url.replace("127.0.0.1", "localhost"))).succeeds();
    assert!(
        storage
            .requests()
            .iter()
            .all(|request| !request.headers.contains_key("authorization") && request.range().is_some())
    );
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    let (sandbox, _) = Sandbox::with_release(100);
    let (proxy, origin) = (Server::of_folder(sandbox.path("files")), Server::of_folder(sandbox.path("files")));
    sandbox.command(&fetch_library(&origin.url)).env("http_proxy", &proxy.url).outcome().succeeds();
    assert!(origin.requests().is_empty() && targets(&proxy)[0].starts_with(&origin.url));
    sandbox.empty_cache();
    sandbox
        .command(&fetch_library(&origin.url))
        .envs([("http_proxy", &proxy.url[..]), ("NO_PROXY", "127.0.0.1")])
        .outcome()
        .succeeds();
    assert!(!origin.requests().is_empty());
}

#[test]
fn offline_asks_no_server() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    sandbox
        .command(&fetch_library(&server.url))
        .env("CUDAPIN_OFFLINE", "True")
        .outcome()
        .fails()
        .says("cudapin prewarm");
    sandbox.run(&format!("{} --source files --offline", fetch_library(&server.url))).succeeds();
    assert!(server.requests().is_empty());
}
