//! conda-forge as a provider: choosing, learning and getting its packages.

use serde_json::Value;

use crate::support::archives::{file, link};
use crate::support::sandbox::{Outcome, Run, Sandbox, component};
use crate::support::server::{Reply, Server};

const NPP: &str = "--cuda 13.99.0 --from conda --component npp --no-deps --parts headers,stubs";
const DEV: &str = "libnpp-dev-13.99.1-h1_10.conda";

/// A made-up release whose NPP is also in a channel, and a lock that pins it from there.
fn with_channel() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.publish(b"nccl");
    for (build, header) in [("h2_9", "older build"), ("h1_10", "from conda")] {
        let members = [
            link("lib/libnppc.so", "../targets/x86_64-linux/lib/libnppc.so.13"),
            file("targets/x86_64-linux/include/npp.h", header),
            file("targets/x86_64-linux/lib/stubs/libnppc.so", "stub"),
        ];
        sandbox.publish_package(&format!("libnpp-dev-13.99.1-{build}"), "linux-64", &members);
    }
    let locked = sandbox.run(&format!("lock {NPP} --source files --source conda+channel")).succeeds();
    locked.says(&format!("took the digest of {DEV} from the server conda+"));
    sandbox.empty_cache();
    sandbox
}

fn files_of(manifest: &Value, name: &str) -> Vec<String> {
    let entry = component(manifest, name);
    let others = entry["other_archives"].as_array().into_iter().flatten();
    [&entry["archive"]].into_iter().chain(others).map(|file| file["filename"].as_str().unwrap().to_owned()).collect()
}

fn resolve(arguments: &str) -> Outcome {
    Sandbox::new().run(&format!("resolve --json {arguments}"))
}

#[test]
fn a_channel_a_mirror_and_a_folder_serve_the_newest_build_that_the_lock_pins() {
    let sandbox = with_channel();
    sandbox.publish_package("libnpp-dev-13.99.1-h3_11", "linux-64", &[file("include/npp.h", "too late")]);
    let channel = sandbox.path("channel");
    let server = Server::start(move |request| match request.target.split_once("/conda-forge/") {
        Some((_, path)) => Reply::file(request, &std::fs::read(channel.join(path)).unwrap()),
        None => Reply::new(404, ""),
    });
    let (url, token) = (&server.url, "ab-0123456789-SECRET");
    for source in [format!("conda+{url}/t/{token}/conda-forge"), format!("mirror+{url}"), "channel/linux-64".into()] {
        sandbox.run(&format!("fetch {NPP} --locked --out out --source {source}")).succeeds().never_says("SECRET");
        assert_eq!(sandbox.read("out/include/npp.h"), "from conda");
        assert_eq!(sandbox.read("out/lib/stubs/libnppc.so"), "stub");
        sandbox.empty_cache();
    }
    assert!(server.requests()[0].target.contains(token));
    sandbox.write(&format!("channel/linux-64/{DEV}"), "other bytes");
    sandbox.run(&format!("fetch {NPP} --out out --source conda+channel")).fails().says("wrong digest");
    sandbox.run(&format!("fetch {NPP} --out out --source pip")).fails().says("`--source conda`");
}

#[test]
fn lock_learns_from_a_compressed_list_and_from_a_folder_and_refuses_a_changed_digest() {
    let sandbox = with_channel();
    let first = sandbox.read("cudapin.lock");
    let channel = sandbox.path("channel");
    let server = Server::start(move |request| {
        let list = std::fs::read(channel.join(request.target[1..].strip_suffix(".zst").unwrap())).unwrap();
        Reply::file(request, &crate::support::conda::zstd(&list))
    });
    for source in [format!("conda+{}", server.url), "channel/linux-64".into()] {
        std::fs::remove_file(sandbox.path("cudapin.lock")).unwrap();
        sandbox.run(&format!("lock {NPP} --source files --source {source}")).succeeds();
        assert_eq!(sandbox.read("cudapin.lock"), first);
    }
    sandbox.publish_package(DEV.trim_end_matches(".conda"), "linux-64", &[file("include/npp.h", "replaced")]);
    let again = sandbox.run(&format!("lock {NPP} --source files --source conda+channel"));
    again.fails().says(&format!("the digest of linux-64/{DEV} has changed"));
}

#[test]
fn the_default_list_has_the_channel_that_conda_is_set_to_use_and_a_warm_run_does_not_ask() {
    let sandbox = with_channel();
    let fetch = || {
        let mut command = sandbox.command(&format!("fetch {NPP} --offline --out out"));
        command.env_remove("CUDAPIN_SOURCES").env("PATH", sandbox.path("bin")).outcome()
    };
    fetch().fails().says("conda+https://").says("conda: not asked");
    let settings = serde_json::json!({"mirrored_channels": {"conda-forge": [format!("file://{}/channel", sandbox.root().display())]}});
    sandbox.script("bin/mamba", &format!("echo >>asked; echo '{settings}'"));
    fetch().succeeds();
    fetch().succeeds();
    assert_eq!(sandbox.read("asked"), "\n");
}

#[test]
fn a_token_in_the_path_of_any_source_reaches_no_message_and_no_lock() {
    let sandbox = with_channel();
    let server = Server::start(|_| Reply::new(403, ""));
    for kind in ["conda+", "mirror+", "index+", ""] {
        let source = format!("--source {kind}{}/t/ab-0123456789-SECRET/conda-forge", server.url);
        let nccl = "--cuda 13.99.0 --nccl 2.99.0 --component nccl";
        for command in
            [format!("fetch {NPP} --out out"), format!("lock {nccl}"), format!("lock {NPP} --lock new --check")]
        {
            sandbox.run(&format!("{command} {source}")).fails().never_says("SECRET");
        }
        sandbox.run(&format!("fetch {nccl} --locked --json --out out {source}")).fails().never_says("SECRET");
    }
    assert!(server.requests().len() > 4 && server.requests().iter().all(|request| request.target.contains("SECRET")));
    assert!(!sandbox.read("cudapin.lock").contains("SECRET"));
}

#[test]
fn micromambas_errors_are_relayed_without_secrets() {
    let sandbox = with_channel();
    let fetch = || {
        let mut command = sandbox.command(&format!("fetch {NPP} --out out --source conda"));
        command.env("PATH", sandbox.path("bin")).outcome().fails()
    };
    fetch().says("there is no micromamba, conda or mamba on PATH");
    let complaint = "critical libmamba Transfer failed: https://me:SECRET@localhost/t/ab-0123456789-SECRET/x";
    sandbox.script("bin/micromamba", &format!("echo '{complaint}' >&2; exit 1"));
    fetch().says("conda: critical libmamba Transfer failed: https://localhost/x").never_says("SECRET");
    let complaint = "CondaSSLError: Max retries exceeded with url: /t/ab-0123456789-SECRET/x";
    sandbox.script("bin/micromamba", &format!("echo '{complaint}' >&2; echo Retry. >&2; exit 1"));
    fetch().says("CondaSSLError").says("`--source conda+URL`").never_says("`--source conda`").never_says("SECRET");
}

#[test]
fn the_order_of_from_decides_and_auto_keeps_nvidias_files() {
    let files = |from: &str, name| {
        let selection = format!("--cuda 12.8.1 --from {from} --component nvcc,cublas --parts headers,tools,stubs");
        files_of(&resolve(&selection).json(), name).join(" ")
    };
    assert!(files("conda,wheels", "cublas").starts_with("libcublas-dev-12.8.4.1-"));
    assert!(files("wheels,conda", "cublas").ends_with(".whl"));
    for name in ["cuda-nvcc-tools-12.8.93", "cuda-nvvm-tools-12.8.93", "cuda-nvcc-dev_linux-64-12.8.93", ".whl"] {
        assert!(files("wheels,conda", "nvcc").contains(name), "{name}");
    }
    assert!(files("auto", "nvcc").contains(".tar.xz") && !files("auto", "nvcc").contains(".conda"));
    let fetch = Sandbox::new().run("fetch --cuda 12.8.1 --component nvcc --no-deps --parts tools --out out");
    fetch.fails().says("`--from wheels,conda`");
    resolve("--cuda 12.5.1 --from conda --component cudart").fails().says("`--from conda,wheels`");
    resolve("--cuda 13.0.2 --nccl 2.28.9 --from conda --component nccl --no-deps").succeeds().says(".whl");
}

#[test]
fn gcc_auto_is_the_newest_that_the_release_accepts() {
    let gcc = |arguments: &str| {
        let manifest = resolve(&format!("{arguments} --component cudart")).json();
        format!("{} {}", component(&manifest, "gcc")["version"], files_of(&manifest, "gcc").join(" "))
    };
    assert!(gcc("--cuda 12.6.3 --gcc auto").starts_with("\"12.4.0\" gcc_impl_linux-64-12.4.0"));
    assert!(gcc("--cuda 12.8.1 --gcc auto").contains("sysroot_linux-64-2.28"));
    assert!(gcc("--cuda 13.0.2 --gcc auto").starts_with("\"14.3.0\""));
    assert!(gcc("--cuda 13.0.2 --gcc 12 --from redist").starts_with("\"12.4.0\""));
    assert!(gcc("--cuda 13.0.2 --glibc 2.17").contains("sysroot_linux-64-2.17"));
    assert!(gcc("--cuda 13.0.2 --gcc auto --platform aarch64").contains("gcc_impl_linux-aarch64-14.3.0"));
    resolve("--cuda 13.0.2").succeeds().never_says("gcc");
    assert!(gcc("--cuda 12.6.3 --gcc 14").starts_with("\"14.3.0\""));
    resolve("--cuda 12.6.3 --gcc 14").fails().says("accepts gcc up to 13").says("`--gcc auto`");
    resolve("--cuda 11.8.0 --gcc auto").fails().says("accepts gcc up to 11");
    resolve("--cuda 13.0.2 --gcc 9").fails().says("12 and 14");
    resolve("--cuda 13.0.2 --gcc auto --glibc 2.31").fails().says("2.28 and 2.17");
    resolve("--cuda 12.6.3 --gcc auto --platform aarch64").fails().says("cudapin lock");
}

#[test]
fn a_lock_records_every_package_of_the_toolchain() {
    let sandbox = Sandbox::new();
    let selection = "--cuda 12.8.1 --from wheels,conda --gcc auto --glibc 2.17 --component nvcc";
    let unlocked = sandbox.run(&format!("resolve --json {selection}")).json();
    sandbox.run(&format!("lock {selection} --no-part-pins")).succeeds();
    let locked = sandbox.run("resolve --json --locked").json();
    for name in ["gcc", "nvcc"] {
        assert_eq!(files_of(&locked, name), files_of(&unlocked, name));
        assert!(files_of(&locked, name).iter().all(|file| sandbox.read("cudapin.lock").contains(file)));
        assert_eq!(component(&locked, name)["pinned_by"], "lock");
    }
}

#[test]
fn the_manifest_and_the_sbom_name_each_publisher() {
    let sandbox = Sandbox::new();
    let manifest = resolve("--cuda 12.8.1 --from wheels,conda --gcc auto --component cudart").succeeds();
    sandbox.write("manifest.json", &manifest.stdout);
    let cudart = component(&manifest.json(), "cudart").clone();
    assert_eq!(cudart["archive"]["publisher"], "NVIDIA");
    assert_eq!(cudart["other_archives"][0]["publisher"], "conda-forge");
    let sbom = sandbox.run("sbom manifest.json").json();
    let package = &component(&sbom, "cudart")["components"][0];
    assert_eq!(package["supplier"]["name"], "conda-forge");
    assert!(package["purl"].as_str().unwrap().starts_with("pkg:conda/cuda-cudart-static_linux-64@12.8.90?build="));
    let gcc = component(&sbom, "gcc");
    assert_eq!(gcc["licenses"][0]["expression"], "GPL-3.0-only WITH GCC-exception-3.1");
    let zstd = gcc["components"].as_array().unwrap().iter().find(|one| one["name"] == "zstd").unwrap();
    assert_eq!((&zstd["version"], &zstd["licenses"][0]["expression"]), (&"1.5.7".into(), &"BSD-3-Clause".into()));
}

#[test]
fn the_refresh_adds_new_versions_and_keeps_the_pinned_builds() {
    let sandbox = with_channel();
    sandbox
        .shell(&format!("cp -R {:?}/third_party/nvidia .; touch packages.tsv", env!("CARGO_MANIFEST_DIR")))
        .succeeds();
    let refresh = || sandbox.run("catalog nvidia --packages packages.tsv --source conda+channel");
    refresh().succeeds();
    for stem in ["libnpp-dev-13.99.1-h3_11", "libnpp-dev-14.0.1-h0_0", "unrelated-1.0-h0_0", "cuda-nvcc-impl-14.0-h0_0"]
    {
        sandbox.publish_package(stem, "linux-64", &[]);
    }
    refresh().succeeds();
    let names = sandbox.shell("cut -f1 packages.tsv").stdout;
    assert_eq!(names, format!("filename\n{DEV}\nlibnpp-dev-14.0.1-h0_0.conda\n"));
    sandbox.publish_package("libnpp-dev-14.0.1-h0_0", "linux-64", &[file("include/npp.h", "replaced")]);
    refresh().fails().says("has changed");
}
