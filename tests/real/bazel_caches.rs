//! Bazel's own caches and rc files, checked against Bazel itself.

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::{kit, wheel};
use crate::support::nginx::Nginx;
use crate::support::release::{NCCL_WHEEL, SELECTION};
use crate::support::sandbox::{Run, Sandbox, sha256};

#[test]
fn prewarmed_caches_satisfy_download_and_http_archive_with_the_server_stopped() {
    let (sandbox, _) = Sandbox::with_release(100);
    let nginx = Nginx::serve(&sandbox.path("files"));
    sandbox
        .run(&format!(
            "prewarm {SELECTION} --from redist --repository-cache repos --distdir dist --source {}",
            nginx.url
        ))
        .succeeds();
    let digest = |name: &str| sha256(&std::fs::read(sandbox.path(&format!("files/{name}"))).unwrap());
    let (server, manifest, wheel) = (nginx.url.clone(), digest("redistrib_13.99.0.json"), digest(NCCL_WHEEL));
    drop(nginx);
    sandbox.run(&format!("fetch {SELECTION} --offline --source nowhere --out out")).succeeds();
    for flavor in [Flavor::Bzlmod7, Flavor::Bzlmod9] {
        for option in [
            format!("--repository_cache={}", sandbox.path("repos").display()),
            format!("--distdir={}", sandbox.path("dist").display()),
        ] {
            let workspace = Workspace::case("downloads", flavor, "nowhere");
            workspace.fill_in(&[
                ("<server>", &server),
                ("<manifest_sha256>", &manifest),
                ("<wheel>", NCCL_WHEEL),
                ("<wheel_sha256>", &wheel),
            ]);
            workspace.run(&format!("build @manifest//:file @nccl//:nvidia/nccl/include/nccl.h {option}")).succeeds();
        }
    }
}

#[test]
fn with_bazel_as_the_downloader_its_distdir_applies() {
    let nginx = Nginx::serve(&kit("wheels"));
    let mut workspace = Workspace::case("nccl", Flavor::Bzlmod7, &nginx.url);
    workspace.environment.extend(
        [("CUDAPIN_DOWNLOADER", "bazel"), ("HERMETIC_CUDA_VERSION", "13.0.2"), ("HERMETIC_NCCL_VERSION", "2.28.9")]
            .map(|(name, value)| (name, value.to_owned())),
    );
    workspace.sandbox.shell(&format!("mkdir dist; cp {:?} dist", wheel("nvidia_nccl_cu13-2.28.9"))).succeeds();
    workspace.run("test //nccl --test_arg=22809 --distdir=../dist").succeeds();
    assert_eq!(nginx.take_projects(), ["nvidia_cuda_cccl", "nvidia_cuda_crt", "nvidia_cuda_runtime"]);

    drop(nginx);
    workspace.forget_repositories();
    workspace.sandbox.empty_cache();
    workspace.run("test //nccl --test_arg=22809").succeeds();
}

#[test]
fn with_bazel_as_the_downloader_it_fetches_manifests_too() {
    let mut workspace = Workspace::case("nccl", Flavor::Bzlmod9, "../files");
    workspace.sandbox.publish(b"library");
    workspace
        .sandbox
        .shell("$CUDAPIN lock --cuda 13.99.0 --component crt --lock ws/cudapin.lock; rm -r cache")
        .succeeds();
    let nginx = Nginx::serve(&workspace.sandbox.path("files"));
    workspace.environment.extend([("CUDAPIN_DOWNLOADER", "bazel".to_owned()), ("CUDAPIN_SOURCES", nginx.url.clone())]);
    workspace.run("build @cuda_cccl//:header_list --repo_env=HERMETIC_CUDA_VERSION=13.99.0").succeeds();
    assert_eq!(nginx.take_projects(), ["cccl", "redistrib_13.99.0.json"]);
    assert_eq!(workspace.sandbox.names_in("repository-cache/content_addressable/sha256").len(), 2);
}

#[test]
fn a_bazelrc_means_to_cudapin_what_it_means_to_bazel() {
    let workspace = Workspace::case("downloads", Flavor::Bzlmod7, "nowhere");
    workspace.write("sub dir/more.rc", "build:b @12.6.3\n".replace('@', "--repo_env=HERMETIC_CUDA_VERSION=").as_str());
    for (text, configs) in [
        ("build @12.8.0\ncommon @12.8.1", ""),
        ("always @12.8.0\ncommon @12.8.1\nalways @12.9.0", ""),
        ("common @12.8.0\ntest @12.8.1\nstartup --max_idle_secs=300", ""),
        ("build:a @12.8.0\ncommon:a @12.8.1\nbuild @12.9.0", "a"),
        ("build:a @12.8.0 --config=b\nbuild:b @12.8.1", "a"),
        ("build:a --config=b @12.8.0\nbuild:b @12.8.1", "a"),
        ("build:a @12.8.0\nbuild:b @12.8.1", "b a"),
        ("build --config=a\nbuild @12.9.0\ncommon:a @12.8.1", ""),
        ("common --config=a\nbuild:a @12.9.0\ncommon @12.8.1", ""),
        ("build:b @12.8.0\nimport '%workspace%/sub dir/more.rc'\ntry-import %workspace%/none", "b"),
        ("build \\\r\n  \"@12.8\"'.1'#comment @12.9.0\r\n", ""),
        ("build @12.8.0\n# comment \\\nbuild @12.9.0", ""),
        ("build --enable_platform_specific_config @12.8.0\nbuild:linux @12.8.1\nbuild:macos @12.9.0", ""),
        ("build @12.8.0\nbuild:linux @12.8.1\ncommon --enable_platform_specific_config", ""),
    ] {
        workspace.write(".bazelrc", &text.replace('@', "--repo_env=HERMETIC_CUDA_VERSION="));
        let configs: String = configs.split_whitespace().map(|name| format!(" --config={name}")).collect();
        let ours =
            workspace.sandbox.run(&format!("resolve --json --bazelrc ws/.bazelrc{configs}")).json()["cuda"].clone();
        println!("{text}");
        workspace
            .command()
            .args(format!("build @show//:x{configs}").split(' '))
            .outcome()
            .says(&format!("[{}]", ours.as_str().unwrap()));
    }
}
