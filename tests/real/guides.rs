//! The commands of each guide print what the guide shows.

use crate::python_package::PACKAGE;
use crate::support::bazel::{Flavor, MODULE, Workspace};
use crate::support::guide::Guide;
use crate::support::kit::{kit, python};
use crate::support::nginx::Nginx;
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

/// What a reader has before the first command: cudapin on `PATH`, Python, and a pip that finds NVIDIA's wheels.
fn prelude() -> String {
    let links = format!("{} {}", kit("wheels").display(), kit("build-wheels").display());
    format!(
        "mkdir -p ~/bin; ln -s {CUDAPIN:?} ~/bin; ln -s {:?} ~/bin/python3; export PATH=~/bin:$PATH CUDA_VISIBLE_DEVICES=
         export PIP_NO_INDEX=1 PIP_FIND_LINKS={links:?} PIP_DISABLE_PIP_VERSION_CHECK=1",
        python()
    )
}

/// `more` is what this guide's reader has besides.
fn follow(name: &str, more: &str) {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let sources = format!("export CUDAPIN_SOURCES={}", nginx.url);
    Guide::read(name).follow(|script| sandbox.shell(&format!("{}\n{sources}\n{more}\n{script}", prelude())));
}

#[test]
fn a_pytorch_extension() {
    let share = format!("echo {:?}/lib/*/site-packages >\"$(echo venv/lib/*/site-packages)/torch.pth\"", kit("torch"));
    let ninja = format!("ln -s {:?} venv/bin", kit("torch/bin/ninja"));
    follow("pytorch-extension", &format!("python3 -m venv venv; {share}; {ninja}; . venv/bin/activate"));
}

#[test]
fn a_cmake_wheel() {
    follow("cmake-wheel", &format!("mkdir wheels; ln -s {:?} wheels", *PACKAGE));
}

#[test]
fn a_site_with_no_network() {
    follow("offline-site", &format!("ln -s {:?} ~/bin", kit("python/bin/pip")));
}

#[test]
fn an_import_that_fails() {
    follow("import-fails", "");
}

#[test]
fn a_bazel_project() {
    let mut workspace = Workspace::new(Flavor::Bzlmod7);
    workspace.environment.insert("CUDAPIN_SOURCES", kit("wheels").display().to_string());
    workspace.environment.insert("CUDAPIN_CACHE_DIR", crate::support::shared::cache().display().to_string());
    let prelude = format!("ln -sfn {MODULE:?} ../cudapin; bazel() {{ ../bazel \"$@\"; }}");
    Guide::read("bazel-project")
        .follow(|script| workspace.program("bash").args(["-c", &format!("{prelude}\n{script}")]).outcome());
}
