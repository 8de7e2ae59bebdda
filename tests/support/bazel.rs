//! A workspace for real Bazel, which reaches only loopback and an empty registry.

use std::collections::BTreeMap;
use std::process::Command;

use super::kit::kit;
use super::sandbox::{CUDAPIN, Outcome, Run, Sandbox};

pub const MODULE: &str = env!("CARGO_MANIFEST_DIR");

/// A server that lives for a minute gains nothing from the JVM's optimising compiler, which would take much of the CPU.
/// Java's SHA-256 is slow without that compiler, so files are hashed with BLAKE3, which Bazel has in native code.
const QUICK_JVM: &str = "--host_jvm_args=-XX:TieredStopAtLevel=1 --digest_function=blake3";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    Bzlmod7,
    Workspace7,
    /// Its rules_cc is a stand-in that knows few attributes.
    Bzlmod9,
}

/// The workspace is the folder `ws` of the sandbox.
pub struct Workspace {
    pub sandbox: Sandbox,
    pub environment: BTreeMap<&'static str, String>,
    flavor: Flavor,
}

impl Workspace {
    pub fn new(flavor: Flavor) -> Self {
        let sandbox = Sandbox::new();
        let bazel = kit(if flavor == Flavor::Bzlmod9 { "offline9/bazel" } else { "offline7/bazel" });
        let base = sandbox.path("base");
        sandbox.script("bazel", &format!("exec {bazel:?} {QUICK_JVM} --output_base={base:?} \"$@\""));
        let config = if flavor == Flavor::Workspace7 { "common --config=workspace\n" } else { "" };
        sandbox.write(
            "ws/.bazelrc",
            format!(
                "{config}common --repository_cache={:?}\ntest --test_output=errors\n",
                sandbox.path("repository-cache")
            ),
        );
        sandbox.write("ws/BUILD.bazel", "");
        if flavor == Flavor::Bzlmod7 {
            // Keeps Bazel from loading its default WORKSPACE, which downloads.
            sandbox.write("ws/WORKSPACE.bzlmod", "");
        }
        sandbox.write(if flavor == Flavor::Workspace7 { "ws/WORKSPACE" } else { "ws/MODULE.bazel" }, "");
        Self { sandbox, environment: [("CUDAPIN_TOOL", CUDAPIN.to_owned())].into(), flavor }
    }

    /// A copy of a workspace of the checkout, such as `tests/e2e/nccl`.
    pub fn copy_of(folder: &str, flavor: Flavor, sources: &str) -> Self {
        let mut workspace = Self::new(flavor);
        workspace.environment.insert("CUDAPIN_SOURCES", sources.into());
        workspace
            .sandbox
            .shell(&format!("shopt -s extglob\ncd ws; cp -RL {MODULE:?}/{folder}/!(bazel-*) ."))
            .succeeds();
        workspace.fill_in(&[("\"../../..\"", &format!("{MODULE:?}")), ("\"../..\"", &format!("{MODULE:?}"))]);
        workspace
    }

    /// A copy of a workspace of tests/e2e.
    pub fn case(name: &str, flavor: Flavor, sources: &str) -> Self {
        Self::copy_of(&format!("tests/e2e/{name}"), flavor, sources)
    }

    /// Replaces text in the file that sets the workspace up.
    pub fn fill_in(&self, replacements: &[(&str, &str)]) {
        let file = if self.flavor == Flavor::Workspace7 { "WORKSPACE" } else { "MODULE.bazel" };
        let text = self.sandbox.read(&format!("ws/{file}"));
        self.write(file, &replacements.iter().fold(text, |text, (old, new)| text.replace(old, new)));
    }

    /// Sets the module up anew, with every repository visible. `settings` are tags, or for WORKSPACE the macro's arguments.
    pub fn configure(&self, settings: &str) {
        if self.flavor == Flavor::Workspace7 {
            let load = "load('@cudapin//bazel:repositories.bzl', 'cudapin_override', 'cudapin_repositories')";
            self.write(
                "WORKSPACE",
                &format!(
                    "local_repository(name = 'cudapin', path = {MODULE:?})\n{load}\ncudapin_repositories({settings})\n"
                ),
            );
        } else {
            let dependencies = format!(
                "bazel_dep(name = 'rules_cc', version = '0.0.9')\nbazel_dep(name = 'cudapin')\nlocal_path_override(module_name = 'cudapin', path = {MODULE:?})"
            );
            let extension = "cudapin = use_extension('@cudapin//bazel:extensions.bzl', 'cudapin')";
            self.write(
                "MODULE.bazel",
                &format!(
                    "{dependencies}\n{extension}\n{settings}\nuse_repo(cudapin, 'cuda_manifest', '{}')\n",
                    repositories().join("', '")
                ),
            );
        }
    }

    pub fn write(&self, path: &str, content: &str) {
        self.sandbox.write(&format!("ws/{path}"), content);
    }

    /// A program in the workspace, with Bazel's environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.sandbox.program(program);
        command.current_dir(self.sandbox.path("ws")).env("USER", "tester").envs(&self.environment);
        command
    }

    pub fn command(&self) -> Command {
        self.program(self.sandbox.path("bazel"))
    }

    /// `arguments` is split at spaces.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.command().args(arguments.split_whitespace()).outcome()
    }

    /// What `readelf -d` says of a file below bazel-bin.
    pub fn dynamic_section(&self, path: &str) -> Outcome {
        self.sandbox.shell(&format!("readelf -d ws/bazel-bin/{path}")).succeeds()
    }

    /// The folder of a fetched repository, by its apparent name.
    pub fn repository(&self, name: &str) -> String {
        let names = self.sandbox.names_in("base/external");
        let found = names.iter().find(|other| other.rsplit(['~', '+']).next() == Some(name));
        format!("base/external/{}", found.unwrap_or_else(|| panic!("{name} is not among {names:?}")))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.command().arg("shutdown").output().ok();
    }
}

pub const NCCL_PROGRAM: &str = include_str!("../e2e/nccl/nccl/main.cc");

/// The public and restricted labels of rules_ml_toolchain's component repositories.
pub fn labels() -> impl Iterator<Item = &'static str> {
    include_str!("../real/labels.txt").lines()
}

pub fn repositories() -> Vec<&'static str> {
    let mut names: Vec<_> = labels().map(|label| label[1..].split_once("//").unwrap().0).collect();
    names.dedup();
    assert_eq!(names.len(), 24);
    names
}

pub fn versions(cuda: &str, nccl: &str) -> String {
    format!("--repo_env=HERMETIC_CUDA_VERSION={cuda} --repo_env=HERMETIC_NCCL_VERSION={nccl}")
}
