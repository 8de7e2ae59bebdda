//! A workspace for real Bazel, which reaches only loopback and an empty registry.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use super::bazel_servers::Server;
use super::kit::{kit, wheel};
use super::sandbox::{CUDAPIN, Outcome, Run, Sandbox};
use super::shared;

pub const MODULE: &str = env!("CARGO_MANIFEST_DIR");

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
    server: Option<Server>,
}

impl Workspace {
    pub fn new(flavor: Flavor) -> Self {
        Self::with_startup_options(flavor, "")
    }

    /// With any such option, the workspace gets a new server, which costs seconds.
    pub fn with_startup_options(flavor: Flavor, options: &str) -> Self {
        let (server, sandbox) = Server::lease(if flavor == Flavor::Bzlmod9 { 9 } else { 7 }, options);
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
        Self { sandbox, environment: [("CUDAPIN_TOOL", CUDAPIN.to_owned())].into(), flavor, server: Some(server) }
    }

    /// A copy of a workspace of the checkout, such as `tests/e2e/nccl`.
    pub fn copy_of(folder: &str, flavor: Flavor, sources: &str) -> Self {
        Self::new(flavor).with_files_of(folder, sources)
    }

    /// Copies a workspace of the checkout into this one.
    ///
    /// If every source is a folder of the kit, Bazel uses the caches that the tests share. See `with_own_caches`.
    pub fn with_files_of(mut self, folder: &str, sources: &str) -> Self {
        self.environment.insert("CUDAPIN_SOURCES", sources.into());
        self.sandbox.shell(&format!("shopt -s extglob\ncd ws; cp -RL {MODULE:?}/{folder}/!(bazel-*) .")).succeeds();
        self.fill_in(&[("\"../../..\"", &format!("{MODULE:?}")), ("\"../..\"", &format!("{MODULE:?}"))]);
        if sources.split(',').all(|source| Path::new(source).starts_with(kit(""))) {
            self.environment.insert("CUDAPIN_CACHE_DIR", shared::cache().display().to_string());
            // By default, Bazel would leave the intermediate outputs of a cache hit in the cache.
            self.add_to_bazelrc(&format!("build --disk_cache={:?} --remote_download_all", shared::disk_cache()));
        }
        self
    }

    /// Gives Bazel the sandbox's folder `cache` and no disk cache, so that it unpacks every file and runs every action.
    pub fn with_own_caches(mut self) -> Self {
        self.environment.remove("CUDAPIN_CACHE_DIR");
        self.add_to_bazelrc("build --disk_cache=");
        self
    }

    pub fn add_to_bazelrc(&self, lines: &str) {
        self.write(".bazelrc", &format!("{}{lines}\n", self.sandbox.read("ws/.bazelrc")));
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

    /// As `bazel clean --expunge`, but the server goes on running.
    pub fn forget_repositories(&self) {
        super::bazel_servers::clean(&self.sandbox).succeeds();
    }

    /// What `readelf -d` says of a file below bazel-bin.
    pub fn dynamic_section(&self, path: &str) -> Outcome {
        self.sandbox.shell(&format!("readelf -d ws/bazel-bin/{path}")).succeeds()
    }

    /// Runs cuobjdump on a file below bazel-bin.
    pub fn cuobjdump(&self, options: &str, path: &str) -> Outcome {
        let unpack = format!("[ -d dump ] || unzip -q {:?} -d dump", wheel("nvidia_cuda_cuobjdump"));
        let program = "dump/nvidia/cu13/bin/cuobjdump";
        self.sandbox.shell(&format!("{unpack}; chmod +x {program}; {program} {options} ws/bazel-bin/{path}")).succeeds()
    }

    /// The machine code and PTX in a file below bazel-bin, such as `sm_80.cubin sm_90.ptx`.
    pub fn architectures(&self, path: &str) -> String {
        let list = self.cuobjdump("-lelf -lptx", path).stdout;
        let names: BTreeSet<_> = list.lines().filter_map(|line| Some(&line[line.rfind("sm_")?..])).collect();
        Vec::from_iter(names).join(" ")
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
        if let Some(server) = self.server.take() {
            server.give_back(std::mem::replace(&mut self.sandbox, Sandbox::new()));
        }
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
