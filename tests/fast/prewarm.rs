//! Filling our cache and Bazel's.

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Sandbox, sha256};
use crate::support::server::Server;

#[test]
fn after_prewarming_the_lock_any_smaller_request_works_offline() {
    let (sandbox, library) = Sandbox::with_release(100);
    sandbox.run("prewarm --check").fails().says(&format!("the cache lacks the headers, libs of {NCCL_WHEEL}"));
    let server = Server::of_folder(sandbox.path("files"));
    sandbox.run(&format!("prewarm --source {}", server.url)).succeeds();
    drop(server);
    sandbox.run("prewarm --check").succeeds();
    for selection in ["", "--component nccl", "--component nccl --parts libs"] {
        sandbox.run(&format!("fetch {SELECTION} {selection} --offline --source nowhere --out out")).succeeds();
        sandbox.assert_has_library("out", &library);
    }
}

#[test]
fn bazels_caches_get_each_file_from_one_download() {
    let (sandbox, _) = Sandbox::with_release(100);
    let server = Server::of_folder(sandbox.path("files"));
    let prewarm =
        format!("prewarm {SELECTION} --from redist --repository-cache repos --distdir dist --source {}", server.url);
    sandbox.run(&prewarm).succeeds();
    let expected: Vec<_> = sandbox.names_in("files").into_iter().filter(|name| !name.starts_with("libnpp")).collect();
    assert_eq!(sandbox.names_in("dist"), expected);
    assert_eq!(server.requests().len(), expected.len());
    let entry = format!(
        "repos/content_addressable/sha256/{}",
        sha256(&std::fs::read(sandbox.path(&format!("files/{NCCL_WHEEL}"))).unwrap())
    );
    assert!(
        sandbox.path(&format!("{entry}/id-{}", sha256(format!("{}/{NCCL_WHEEL}", server.url).as_bytes()))).exists()
    );
    sandbox.run(&format!("{prewarm} --check")).succeeds();

    sandbox.write(&format!("{entry}/file"), "damaged");
    sandbox.run(&format!("{prewarm} --check")).fails().says(&format!("Bazel lacks {NCCL_WHEEL} at {entry}/file"));
    sandbox.run(&prewarm).succeeds();
    sandbox.run(&format!("{prewarm} --check")).succeeds();
    assert_eq!(server.requests().len(), expected.len());
}
