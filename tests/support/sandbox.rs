//! Runs the real binary in a folder of its own, with none of this machine's settings.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use sha2::Digest;

pub const CUDAPIN: &str = env!("CARGO_BIN_EXE_cudapin");

pub struct Sandbox {
    folder: tempfile::TempDir,
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("cudapin-test-").tempdir().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        fs::create_dir(folder.path().join("files")).unwrap();
        Self { folder }
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::remove_file(&path).ok();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn script(&self, relative: &str, body: &str) -> PathBuf {
        // Written by a child, so that no fork of this process still holds it open when it is run.
        let path = self.write(&format!("{relative}.text"), format!("#!/bin/sh\n{body}\n"));
        Command::new("install").arg(path).arg(self.path(relative)).outcome().succeeds();
        self.path(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    pub fn json(&self, relative: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    /// Any program, in the sandbox. The only source is the folder `files`, so the default ones are never run.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root())
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", self.root());
        command.env("CUDAPIN_CACHE_DIR", self.path("cache")).env("CUDAPIN_SOURCES", self.path("files"));
        command
    }

    /// `arguments` is split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(CUDAPIN);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).outcome()
    }

    pub fn shell(&self, script: &str) -> Outcome {
        self.program("bash").args(["-ec", script]).env("CUDAPIN", CUDAPIN).outcome()
    }

    /// As a user for whom permissions hold, which they do not for root.
    pub fn run_unprivileged(&self, arguments: &str) -> Outcome {
        use std::os::unix::{fs::MetadataExt, process::CommandExt};
        if Path::new("/proc/self").metadata().unwrap().uid() != 0 {
            return self.run(arguments);
        }
        self.shell("cp \"$CUDAPIN\" cudapin; chown -R 65534 .").succeeds();
        self.program(self.path("cudapin")).args(arguments.split_whitespace()).uid(65534).gid(65534).outcome()
    }

    /// Every file and link below a folder, with its mode and digest.
    pub fn snapshot(&self, relative: &str) -> BTreeMap<String, String> {
        let root = self.path(relative);
        let describe = |path: &Path| match fs::read_link(path) {
            Ok(target) => format!("-> {}", target.display()),
            Err(_) => format!(
                "{:o} {}",
                path.metadata().unwrap().permissions().mode() & 0o777,
                sha256(&fs::read(path).unwrap())
            ),
        };
        let entries =
            walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| !entry.file_type().is_dir());
        entries
            .map(|entry| (entry.path().strip_prefix(&root).unwrap().display().to_string(), describe(entry.path())))
            .collect()
    }

    pub fn names_in(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The benchmark must not be disturbed by a deletion, and the fast tests have little to delete.
        if env!("CARGO_CRATE_NAME") == "real" {
            self.folder.disable_cleanup(true);
            delete_in_background(self.root());
        } else {
            Command::new("chmod").args(["-R", "u+w"]).arg(self.root()).output().ok();
        }
    }
}

/// Deleting a toolkit can wait many seconds for the disk, while a core stands idle.
fn delete_in_background(folder: &Path) {
    // Tests and Bazel leave read-only folders.
    let script = r#"(chmod -R u+w "$0"; rm -rf "$0") >/dev/null 2>&1 &"#;
    Command::new("sh").args(["-c", script]).arg(folder).current_dir("/").status().ok();
}

pub trait Run {
    fn outcome(&mut self) -> Outcome;
}

impl Run for Command {
    fn outcome(&mut self) -> Outcome {
        self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}")).into()
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert_eq!(self.status, Some(1), "{}{}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    const_hex::encode(sha2::Sha256::digest(bytes))
}

/// One component's entry in a manifest.
#[track_caller]
pub fn component<'a>(manifest: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    manifest["components"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {manifest:#}"))
}
