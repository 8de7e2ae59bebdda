//! The sources that cudapin takes from the settings of pip, uv and conda. A run is offline, or names only those.

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Run, Sandbox};
use crate::support::server::{Reply, Server};

fn fetch_offline(sandbox: &Sandbox, selection: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut fetch = sandbox.command(&format!("fetch {selection} --no-deps --out out --offline"));
    fetch.env_remove("CUDAPIN_SOURCES").env("PATH", sandbox.path("bin")).envs(variables.iter().copied()).outcome()
}

/// With no programs but those in the folder `bin`, so that no setting of this machine counts.
fn fetch_configured(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Outcome {
    let mut fetch = sandbox.command(&format!("fetch {SELECTION} --component nccl:headers --no-deps --out out"));
    fetch.env("CUDAPIN_SOURCES", "configured").env("PATH", sandbox.path("bin"));
    fetch.envs(variables.iter().copied()).outcome().never_says("SECRET")
}

/// Any page links to the wheel, which lies elsewhere. `authorization` is the header that it asks for.
fn server_of_pages(sandbox: &Sandbox, authorization: Option<&'static str>) -> Server {
    let files = sandbox.path("files");
    Server::start(move |request| match &request.target {
        _ if request.headers.get("authorization").map(String::as_str) != authorization => Reply::new(401, ""),
        target if target.contains("/blobs/") => Reply::from_folder(request, &files),
        target if target.ends_with(".whl") => Reply::new(404, ""),
        _ => Reply::new(200, format!("<a href='/blobs/{NCCL_WHEEL}'>")),
    })
}

#[test]
fn uvs_further_indexes_are_asked() {
    let (sandbox, library) = Sandbox::with_release(100);
    sandbox.shell(&format!("mkdir -p simple/nvidia-nccl-cu13; cp files/{NCCL_WHEEL} simple/*/")).succeeds();
    let (nccl, index) = (format!("{SELECTION} --component nccl"), sandbox.path("simple"));
    fetch_offline(&sandbox, &nccl, &[]).fails();
    fetch_offline(&sandbox, &nccl, &[("UV_INDEX", &format!("http://localhost/x own={}", index.display()))]).succeeds();
    sandbox.empty_cache();
    sandbox.write("pyproject.toml", "[[tool.uv.index]]\r\nname = 'own'\r\nurl = './simple'\r\n");
    fetch_offline(&sandbox, &nccl, &[]).succeeds();
    sandbox.assert_has_library("out", &library);
}

#[test]
fn uvs_variables_give_an_index_its_credentials() {
    let (sandbox, _) = Sandbox::with_release(100);
    // `me:a/SECRET`
    let server = server_of_pages(&sandbox, Some("Basic bWU6YS9TRUNSRVQ="));
    let login = [("UV_INDEX_OUR_OWN_USERNAME", "me"), ("UV_INDEX_OUR_OWN_PASSWORD", "a/SECRET")];
    let named = format!("our-own={}/simple", server.url);
    fetch_configured(&sandbox, &[("UV_INDEX", &named)]).fails().says("HTTP 401");
    fetch_configured(&sandbox, &[("UV_DEFAULT_INDEX", &named), login[0], login[1]]).succeeds();
    sandbox.empty_cache();
    sandbox.write("uv.toml", format!("[[index]]\nname = 'our.own'\nurl = '{}/simple'\n", server.url));
    fetch_configured(&sandbox, &login).succeeds();
}

#[test]
fn find_links_and_flat_indexes_may_be_folders_or_pages() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = server_of_pages(&sandbox, None);
    let page = format!("{}/links.html", server.url);
    sandbox.write("local.html", format!("<a href='files/{NCCL_WHEEL}'>"));
    for settings in [
        "find-links = ['nowhere', 'files']".to_owned(),
        "[pip]\nfind-links = ['local.html']".to_owned(),
        format!("no-index = true\nfind-links = ['{page}']"),
        "[[index]]\nurl = 'files'\nformat = 'flat'".to_owned(),
        format!("[[index]]\nurl = '{page}'\nformat = 'flat'"),
    ] {
        sandbox.write("uv.toml", settings);
        fetch_configured(&sandbox, &[]).succeeds();
        sandbox.empty_cache();
    }
    sandbox.write("uv.toml", "");
    for variable in [("UV_FIND_LINKS", "nowhere,files"), ("PIP_FIND_LINKS", &page)] {
        fetch_configured(&sandbox, &[variable]).succeeds();
        sandbox.empty_cache();
    }
    assert!(server.requests().iter().all(|request| request.target == "/links.html" || request.range().is_some()));
}

#[test]
fn a_member_of_a_uv_workspace_has_the_settings_of_its_root() {
    let (sandbox, _) = Sandbox::with_release(100);
    let workspace = "[tool.uv.workspace]\nmembers = ['./packages/*']\nexclude = ['packages/apart']";
    sandbox.write("pyproject.toml", format!("[tool.uv]\nfind-links = ['files']\n{workspace}"));
    let fetch_in = |member: &str| {
        sandbox.write(&format!("{member}/pyproject.toml"), "[tool.uv.sources]\n");
        let arguments = "--component nccl --no-deps --lock ../../cudapin.lock --source configured --out out";
        let mut fetch = sandbox.command(&format!("fetch {SELECTION} {arguments}"));
        fetch.current_dir(sandbox.path(member)).env("PATH", sandbox.path("bin")).outcome()
    };
    fetch_in("packages/apart").fails().says("none of the sources");
    fetch_in("packages/member").succeeds();
}

#[test]
fn no_index_leaves_only_the_find_links() {
    let (sandbox, _) = Sandbox::with_release(100);
    let (nccl, index) = (format!("{SELECTION} --component nccl"), ("PIP_INDEX_URL", "http://localhost/simple"));
    fetch_offline(&sandbox, &nccl, &[index]).fails().says("index+http://localhost/simple: not").says("nvidia: not");
    let of_pip = fetch_offline(&sandbox, &nccl, &[index, ("PIP_NO_INDEX", "Yes")]);
    of_pip.fails().never_says("index+").never_says("nvidia: ");
    sandbox.write("pyproject.toml", "[tool.uv]\nno-index = true\nfind-links = ['nowhere']\n");
    let of_uv = fetch_offline(&sandbox, &nccl, &[index]).fails().says("nowhere: ");
    of_uv.never_says("index+").never_says("nvidia: ").never_says("pip: ");
}

#[test]
fn when_uv_is_offline_only_a_named_source_is_asked() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = server_of_pages(&sandbox, None);
    let index = ("UV_INDEX", &server.url[..]);
    fetch_configured(&sandbox, &[index, ("UV_OFFLINE", "1")]).fails().says("since uv is offline").says("UV_OFFLINE");
    sandbox.write("uv.toml", "offline = true");
    fetch_configured(&sandbox, &[index]).fails().says("since uv is offline");
    assert!(server.requests().is_empty());
    fetch_configured(&sandbox, &[index, ("UV_OFFLINE", "0")]).succeeds();
    sandbox.empty_cache();
    fetch_configured(&sandbox, &[("CUDAPIN_SOURCES", &format!("index+{}", server.url))]).succeeds();
}

#[test]
fn pip_is_asked_once_for_its_index_and_proxy_and_only_if_a_file_is_needed() {
    let (sandbox, _) = Sandbox::with_release(100_000);
    let (proxy, index) = (server_of_pages(&sandbox, None), Server::start(|_| Reply::new(403, "")));
    let listing = format!(
        "user:\n  pip.conf, exists: True\n    global.index-url: {}/simple\n    global.proxy: {}",
        index.url, proxy.url
    );
    sandbox.script("bin/pip", &format!("echo \"$@\" >>asked; echo \"{listing}\""));
    let mut resolve = sandbox.command(&format!("resolve {SELECTION} --component nccl --no-deps --source configured"));
    resolve.env("PATH", sandbox.path("bin")).outcome().succeeds();
    assert!(!sandbox.path("asked").exists());
    for _ in 0..2 {
        fetch_configured(&sandbox, &[]).succeeds().never_says("whole");
    }
    assert_eq!(sandbox.read("asked"), "config debug\n");
    assert!(index.requests().is_empty() && proxy.bytes() < 10_000);

    sandbox.empty_cache();
    fetch_configured(&sandbox, &[("CUDAPIN_SOURCES", &format!("index+{}", index.url))]).fails().says("HTTP 403");
    fetch_configured(&sandbox, &[("PIP_PROXY", "http://me:SECRET@[")]).fails().says("pip's proxy is not used");
}

#[test]
fn two_urls_in_one_source_are_refused_and_not_repeated() {
    let (sandbox, _) = Sandbox::with_release(100);
    let nccl = format!("{SELECTION} --component nccl");
    for typed in ["http://h/a,http://u:SECRET@h/b", "index+http://h/a;http://SECRET@h/b", "http://h/a,u:SECRET@h/b"] {
        let outcome = fetch_offline(&sandbox, &format!("{nccl} --source {typed}"), &[]);
        outcome.fails().says("a source is not valid").never_says("SECRET");
    }
    for listed in ["http://h/a http://u:SECRET@h/b", "http://h/a\nhttp://h/b?SECRET", "pip http://u:SECRET@h/b"] {
        let outcome = fetch_offline(&sandbox, &nccl, &[("CUDAPIN_SOURCES", listed)]);
        outcome.fails().says("a source is not valid").never_says("SECRET");
    }
}
