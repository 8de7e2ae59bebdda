//! Caches that the real tests of one run share, so that each of NVIDIA's files is unpacked only once.
//!
//! A test that counts downloads, looks into a cache or compares two builds must not use them.

use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::LazyLock;

use super::sandbox::Sandbox;

/// A static is never dropped, so a child deletes the folder when its input closes, which is when the tests end.
static FOLDER: LazyLock<(Sandbox, Child)> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let mut janitor = sandbox.program("sh");
    janitor.args(["-c", r#"read -r _; chmod -R u+w .; rm -rf "$HOME""#]);
    let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    (sandbox, janitor)
});

/// cudapin's cache, for files of the kit alone.
pub fn cache() -> PathBuf {
    FOLDER.0.path("cache")
}

/// Bazel's `--disk_cache`.
pub fn disk_cache() -> PathBuf {
    FOLDER.0.path("disk-cache")
}
