//! What a release gives to users of Bazel: the module's archive, the registry's entry and the reference.

use crate::support::bazel::{Flavor, MODULE, Workspace};
use crate::support::kit::{kit, python};
use crate::support::nginx::Nginx;
use crate::support::sandbox::{Run, Sandbox};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_module_of_a_release_builds_a_kernel_with_no_rust() {
    let mut workspace = Workspace::case("remote", Flavor::Bzlmod7, kit("wheels").to_str().unwrap());
    workspace.environment.remove("CUDAPIN_TOOL");
    let sandbox = &workspace.sandbox;
    let nginx = Nginx::serve(&sandbox.path("files"));
    let release = format!("{MODULE:?}/tools/release-module {}/ files", nginx.url);
    sandbox.shell(&release).fails().says("run tools/release-binary first");

    // A release build would take minutes, so the binary is that of the tests.
    sandbox.shell(&format!("ln -s $CUDAPIN files/cudapin-{VERSION}-x86_64-linux; ! command -v cargo")).succeeds();
    let notes = sandbox.shell(&release).succeeds().says("pins no binary for aarch64").stdout;
    assert_eq!(sandbox.shell(&format!("umask 077; {release}")).succeeds().stdout, notes);

    // The registry's entry is made from the template, so that the template and the archive have to agree.
    let mut source: serde_json::Value = serde_json::from_str(
        &include_str!("../../.bcr/source.template.json")
            .replace("https://github.com/{OWNER}/{REPO}/releases/download/{TAG}", &nginx.url)
            .replace("{TAG}", "v{VERSION}")
            .replace("{VERSION}", VERSION),
    )
    .unwrap();
    source["integrity"] = notes.split('"').find(|text| text.starts_with("sha256-")).unwrap().into();
    let entry = format!("files/registry/modules/cudapin/{VERSION}");
    sandbox.write(&format!("{entry}/source.json"), source.to_string());
    sandbox.write(&format!("{entry}/MODULE.bazel"), include_str!("../../MODULE.bazel"));
    workspace.add_to_bazelrc(&format!("common --registry={}/registry", nginx.url));

    let settings = "bazel_dep(name = 'rules_cc', version = '0.0.9')
cudapin = use_extension('@cudapin//bazel:extensions.bzl', 'cudapin')
cudapin.configure(cuda = '13.0.2')
use_repo(cudapin, 'cuda_cudart', 'cuda_manifest')";
    let from_registry = format!("bazel_dep(name = 'cudapin', version = '{VERSION}')");
    for dependency in [&from_registry, notes.split_once("# or WORKSPACE").unwrap().0] {
        workspace.write("MODULE.bazel", &format!("{dependency}\n{settings}"));
        workspace.run("build //:plain").succeeds();
        workspace.cuobjdump("-symbols", "libplain.lo").says("PlainKernel");
    }
    assert!(nginx.take_log().iter().any(|sent| sent.file.ends_with("-x86_64-linux")));
}

#[test]
fn the_registrys_metadata_has_what_its_schema_requires() {
    let metadata: serde_json::Value = serde_json::from_str(include_str!("../../.bcr/metadata.template.json")).unwrap();
    assert!(metadata["homepage"].as_str().unwrap().starts_with("https://") && metadata["versions"].is_array());
    assert!(metadata["maintainers"][0]["github"].as_str().unwrap().chars().all(|c| c.is_alphanumeric() || c == '-'));
    assert!(metadata["repository"][0].as_str().unwrap().starts_with("github:"));
}

#[test]
fn the_reference_says_what_the_rules_and_tags_say() {
    let sandbox = Sandbox::new();
    let page = sandbox.program(python()).arg(format!("{MODULE}/tools/bazel_reference.py")).outcome().succeeds().stdout;
    assert!(
        page == include_str!("../../docs/bazel-reference.md"),
        "run `python3 tools/bazel_reference.py >docs/bazel-reference.md`"
    );
}
