//! What other programs rely on: JSON on the command line, and the Rust library.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::Value;

use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Outcome, Sandbox};

#[track_caller]
fn failure(outcome: Outcome) -> Value {
    assert_eq!(outcome.stdout, "");
    serde_json::from_str(&outcome.stderr).unwrap_or_else(|_| panic!("not one JSON object: {}", outcome.stderr))
}

#[test]
fn fetch_prints_the_manifest_that_it_wrote() {
    let (sandbox, _) = Sandbox::with_release(100);
    assert_eq!(
        sandbox.run(&format!("fetch {SELECTION} --json --out out")).succeeds().stdout,
        sandbox.read("out/manifest.json")
    );
}

#[test]
fn without_bazel_files_the_tree_is_no_bazel_package() {
    let (sandbox, library) = Sandbox::with_release(100);
    sandbox.run(&format!("fetch {SELECTION} --out out")).succeeds();
    sandbox.run(&format!("fetch {SELECTION} --out out --no-bazel-files")).succeeds();
    let is_for_bazel =
        |path: &&String| path.ends_with(".bazel") || path.ends_with(".bzl") || path.starts_with("bazel/");
    assert_eq!(sandbox.snapshot("out").keys().find(is_for_bazel), None);
    sandbox.assert_has_library("out", &library);
}

#[test]
fn a_failure_is_one_json_object_of_the_right_kind() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.write("conflicted.lock", "<<<<<<< ours\n");
    sandbox.write("binary.lock", b"\xff\xfe");
    sandbox.write("mine/notes", "");
    let fetch = format!("fetch {SELECTION} --component nccl --parts libs --json");
    for (arguments, kind, cause) in [
        ("resolve --json --cuda 13.0.99".to_owned(), "request", "CUDA 13.0.99 is not known"),
        (format!("{fetch} --out out --lock conflicted.lock"), "lock", "merge conflict"),
        (format!("{fetch} --out out --lock binary.lock"), "lock", "not a valid lock"),
        (format!("{fetch} --out out --source nowhere"), "download", NCCL_WHEEL),
        (format!("{fetch} --out mine"), "tree", "cudapin did not write it"),
        (format!("{fetch} --out mine/notes"), "io", "is not a folder"),
    ] {
        let error = failure(sandbox.run(&arguments).fails());
        assert_eq!(error["kind"], kind, "{error}");
        assert!(error["message"].as_str().unwrap().contains(cause) && error["hint"].is_string(), "{error}");
    }
    let usage = sandbox.run("fetch --json --no-such-flag");
    assert_eq!(usage.status, Some(2));
    assert_eq!(failure(usage)["message"], "unexpected argument '--no-such-flag' found");
}

/// Uses all that the manual of the first release showed of the library. Change this only by adding to it.
#[test]
fn a_program_written_against_the_first_release_still_works() {
    use cudapin::{Error, Library, Located};

    fn is_an_ordinary_error<E>()
    where
        E: std::error::Error
            + Clone
            + Send
            + Sync
            + Unpin
            + std::panic::UnwindSafe
            + std::panic::RefUnwindSafe
            + 'static,
    {
    }
    is_an_ordinary_error::<Error>();
    let _: fn() -> ExitCode = cudapin::run;
    let locate: fn(&str, Option<&Path>) -> Result<Located, Error> = cudapin::locate;

    let sandbox = Sandbox::new();
    let file = sandbox.write("site/nvidia/nccl/lib/libnccl.so.2", "library");
    sandbox.write("site/nvidia_nccl_cu13-2.99.0.dist-info/METADATA", "");
    let portions = serde_json::json!({"importable": [sandbox.path("site/nvidia")], "hidden": []});
    let python = sandbox.script("python", &format!("echo '{portions}'"));
    let located = locate("nccl", Some(&python)).unwrap();
    assert_eq!(serde_json::to_value(&located).unwrap()["version"], "2.99.0");
    let Located { library, shadowed, warnings, .. } = located.clone();
    let _: (Vec<Library>, Vec<String>) = (shadowed, warnings);
    let Library { path, version, cuda_major, headers, reason, .. } = library;
    let facts: (PathBuf, Option<String>, Option<u32>, Option<PathBuf>) = (path, version, cuda_major, headers);
    assert_eq!(facts, (file, Some("2.99.0".into()), Some(13), None));
    assert!(reason.contains("Python"), "{reason}");

    let error = locate("no-such-library", None).unwrap_err();
    assert!(error.to_string().contains("no-such-library") && error.hint().is_some_and(|hint| hint.contains("nccl")));
}

#[test]
fn an_error_has_a_kind() {
    assert_eq!(cudapin::locate("no-such-library", None).unwrap_err().kind(), cudapin::ErrorKind::NotFound);
}
