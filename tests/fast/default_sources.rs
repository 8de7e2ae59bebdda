//! The sources that cudapin takes from the settings of pip, uv and conda. Every run here is offline.

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Run, Sandbox};

fn fetch_offline(sandbox: &Sandbox, selection: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut fetch = sandbox.command(&format!("fetch {selection} --no-deps --out out --offline"));
    fetch.env_remove("CUDAPIN_SOURCES").envs(variables.iter().copied()).outcome()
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
fn pips_no_index_leaves_only_its_find_links() {
    let (sandbox, library) = Sandbox::with_release(100);
    let nccl = format!("{SELECTION} --component nccl");
    sandbox.write(".config/pip/pip.conf", "[global]\nindex-url = http://localhost/simple\n");
    fetch_offline(&sandbox, &nccl, &[]).fails().says("index+http://localhost/simple: not").says("nvidia: not");
    fetch_offline(&sandbox, &nccl, &[("PIP_NO_INDEX", "Yes")]).fails().never_says("index+").never_says("nvidia: ");
    sandbox.write(".config/pip/pip.conf", "[global]\nno-index = true\nfind-links =\n  nowhere\n  files\n");
    fetch_offline(&sandbox, &nccl, &[]).succeeds();
    sandbox.assert_has_library("out", &library);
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
