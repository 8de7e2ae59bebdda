//! A workspace for real Bazel, which reaches only loopback and an empty registry.

use std::collections::BTreeMap;
use std::process::Command;

use super::kit::kit;
use super::sandbox::{CUDAPIN, Outcome, Run, Sandbox};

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
}

impl Workspace {
    pub fn new(flavor: Flavor) -> Self {
        let sandbox = Sandbox::new();
        let bazel = kit(if flavor == Flavor::Bzlmod9 { "offline9/bazel" } else { "offline7/bazel" });
        sandbox.script("bazel", &format!("exec {bazel:?} --output_base={:?} \"$@\"", sandbox.path("base")));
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

    /// Sets the module up as a user would, with every repository visible.
    pub fn with_cudapin(flavor: Flavor, sources: &str) -> Self {
        let mut workspace = Self::new(flavor);
        workspace.environment.insert("CUDAPIN_SOURCES", sources.into());
        workspace.configure("");
        workspace
    }

    /// A copy of examples/wheel.
    pub fn example(flavor: Flavor, sources: &str) -> Self {
        let workspace = Self::with_cudapin(flavor, sources);
        workspace.sandbox.shell(&format!("cd ws; cp -R {MODULE:?}/examples/wheel/* .; rm -f bazel-*")).succeeds();
        workspace.write("MODULE.bazel", &workspace.sandbox.read("ws/MODULE.bazel").replace("../..", MODULE));
        workspace
    }

    /// `settings` are tags for Bzlmod, and the macro's arguments for WORKSPACE.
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

    /// Adds `//<name>`: a test of one C++ file. `attributes` follow its name and sources.
    pub fn add_test(&self, name: &str, source: &str, attributes: &str) {
        self.write(&format!("{name}/main.cc"), source);
        self.write(&format!("{name}/BUILD.bazel"), &format!("load('@rules_cc//cc:defs.bzl', 'cc_test')\ncc_test(name = '{name}', srcs = ['main.cc'], {attributes})\n"));
    }

    /// Adds `//nccl`, which passes if the library, the header and its argument agree on the version.
    pub fn add_nccl_test(&self, label: &str) {
        self.add_test("nccl", NCCL_PROGRAM, &format!("deps = ['{label}']"));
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

pub const NCCL_PROGRAM: &str = r#"
#include <nccl.h>
#include <cstdio>
#include <cstdlib>
int main(int argc, char** argv) {
  int version = 0;
  ncclGetVersion(&version);
  std::printf("library %d, header %d\n", version, NCCL_VERSION_CODE);
  return argc == 2 && version == NCCL_VERSION_CODE && version == std::atoi(argv[1]) ? 0 : 1;
}
"#;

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
