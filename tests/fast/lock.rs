//! Writing the lock, and holding builds to it.

use serde_json::json;

use crate::support::archives::{below, file, tar, wheel};
use crate::support::release::{NCCL_WHEEL, SELECTION, nccl_wheel};
use crate::support::sandbox::{Sandbox, component, sha256};
use crate::support::server::{Reply, Server};

#[test]
fn a_new_release_is_refused_with_the_command_that_pins_it() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    let fetch = format!("fetch {SELECTION} --out out");
    let refusal = sandbox.run(&fetch).fails().stderr;
    let command = refusal.rsplit('`').nth(1).unwrap().strip_prefix("cudapin ").unwrap();
    sandbox
        .run(command)
        .succeeds()
        .says(&format!("took the digest of {NCCL_WHEEL} from the server"))
        .says("took the digest of redistrib_13.99.0.json");
    sandbox.run(&format!("{fetch} --locked")).succeeds();
    sandbox.assert_has_library("out", b"library");
    assert!(!sandbox.read("cudapin.lock").contains(sandbox.root().to_str().unwrap()));
}

#[test]
fn an_index_gives_digests_and_yanks_and_its_password_stays_out() {
    let sandbox = Sandbox::new();
    let bytes = nccl_wheel(b"library");
    let page = json!({"files": [{"filename": NCCL_WHEEL, "url": NCCL_WHEEL, "hashes": {"sha256": sha256(&bytes)}, "yanked": "broken"}]}).to_string();
    let server = Server::start(move |request| match &request.target[..] {
        "/nvidia-nccl-cu13/" => Reply::new(200, page.clone()),
        _ if request.filename() == NCCL_WHEEL => Reply::file(request, &bytes),
        _ => Reply::new(404, ""),
    });
    let source = format!("--source index+{}", server.url.replace("//", "//me:hunter2@"));
    sandbox
        .run(&format!("lock --cuda 13.0.2 --nccl 2.99 --component nccl {source}"))
        .succeeds()
        .says("is yanked")
        .never_says("hunter2");
    let lock = sandbox.read("cudapin.lock");
    assert!(
        lock.contains("from_server = true")
            && lock.contains("nccl = \"2.99.0\"")
            && !lock.contains("hunter2")
            && !lock.contains("127.0.0.1"),
        "{lock}"
    );
    sandbox.run(&format!("lock --cuda 13.0.2 --nccl 2.98.0 {source}")).fails().says("no source has NCCL 2.98.0");
    assert_eq!(sandbox.read("cudapin.lock"), lock);
}

#[test]
fn a_new_cuda_release_can_come_from_wheels_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "files/cuda_toolkit-13.99.0-py2.py3-none-any.whl",
        wheel("cuda_toolkit-13.99.0", &[], &["nvidia-cuda-nvrtc==13.99.7.*; extra == 'nvrtc'"]),
    );
    let members = below("nvidia/cu13", &[file("lib/libnvrtc.so.13", "nvrtc")]);
    sandbox.write(
        "files/nvidia_cuda_nvrtc-13.99.7-py3-none-manylinux2014_x86_64.whl",
        wheel("nvidia_cuda_nvrtc-13.99.7", &members, &[]),
    );
    sandbox.run("lock --cuda 13.99.0 --component nvrtc").succeeds();
    sandbox.run("fetch --cuda 13.99.0 --component nvrtc --locked --out out").succeeds();
    assert_eq!(sandbox.read("out/lib/libnvrtc.so"), "nvrtc");
}

#[test]
fn a_range_in_a_new_cuda_release_is_locked_at_its_lower_bound() {
    let sandbox = Sandbox::new();
    let toolkit = wheel("cuda_toolkit-13.99.0", &[], &["nvidia-nvjitlink<14,>=13.99.7; extra == 'nvjitlink'"]);
    sandbox.write("files/cuda_toolkit-13.99.0-py2.py3-none-any.whl", toolkit);
    for version in ["13.99.7", "13.99.8"] {
        let name = format!("nvidia_nvjitlink-{version}");
        let members = [file("nvidia/cu13/lib/libnvJitLink.so.13", version)];
        sandbox.write(&format!("files/{name}-py3-none-manylinux2014_x86_64.whl"), wheel(&name, &members, &[]));
    }
    sandbox.run("lock --cuda 13.99.0 --component nvjitlink").succeeds();
    sandbox.run("fetch --locked --parts libs --out out").succeeds();
    assert_eq!(sandbox.read("out/lib/libnvJitLink.so"), "13.99.7");
}

#[test]
fn a_new_cudnn_can_come_from_a_manifest_alone() {
    let sandbox = Sandbox::new();
    let build = |name: &str| json!({"relative_path": format!("cudnn/{name}.tar.xz"), "sha256": sha256(name.as_bytes()), "size": "1"});
    let builds = json!({"cuda12": build("twelve"), "cuda13": build("thirteen"), "cuda13.3": build("later")});
    sandbox.write(
        "files/redistrib_9.99.0.json",
        json!({"cudnn": {"version": "9.99.0.5", "cuda_variant": ["12"], "linux-x86_64": builds}}).to_string(),
    );
    for (cuda, expected) in [("12.9.1", "twelve.tar.xz"), ("13.0.2", "thirteen.tar.xz"), ("13.3.0", "later.tar.xz")] {
        let selection = format!("--cuda {cuda} --cudnn 9.99.0 --component cudnn");
        sandbox.run(&format!("lock {selection} --no-part-pins")).succeeds();
        assert_eq!(
            component(&sandbox.run(&format!("resolve --json --locked {selection}")).json(), "cudnn")["archive"]["filename"],
            expected
        );
    }
}

#[test]
fn sets_and_platforms_add_up_in_any_order() {
    let selections = [
        "--cuda 12.9.1 --nccl 2.27.7 --platform amd64,aarch64",
        "--cuda 13.0.2 --cudnn 9.13.0",
        "--cuda 13.0.2 --cudnn 9.13.0 --platform tegra-aarch64",
    ];
    let sandboxes = [[0, 1, 2], [2, 0, 1]].map(|order| {
        let sandbox = Sandbox::new();
        order
            .iter()
            .for_each(|index| drop(sandbox.run(&format!("lock --no-part-pins {}", selections[*index])).succeeds()));
        sandbox
    });
    assert_eq!(sandboxes[0].read("cudapin.lock"), sandboxes[1].read("cudapin.lock"));
    let sandbox = &sandboxes[0];
    sandbox.run("lock --check").succeeds();
    for selection in [
        "--cuda 12.9.1 --nccl 2.27.7 --platform aarch64 --parts static,stubs,tools",
        "--cuda 13.0.2 --component driver",
    ] {
        sandbox.run(&format!("resolve --locked {selection}")).succeeds().never_says("pinned by catalog");
    }
    sandbox.run("lock --replace --no-part-pins --cuda 13.0.2").succeeds().says("1 version set");
    assert!(!sandbox.read("cudapin.lock").contains("cu12"));
}

#[test]
fn drift_fails_check_and_locked() {
    let sandbox = Sandbox::new();
    sandbox.run("resolve --locked --cuda 13.0.2").fails().says("there is no lock");
    sandbox.run("lock --cuda 13.0.2 --nccl 2.28.9 --component nccl --platform amd64").succeeds();
    let lock = sandbox.read("cudapin.lock");
    for drift in [
        "--nccl 2.29.7 --component nccl",
        "--nccl 2.28.9 --component nccl --platform aarch64",
        "--nccl 2.28.9 --component cublas",
    ] {
        sandbox.run(&format!("lock --check --cuda 13.0.2 {drift}")).fails().says("out of date");
        sandbox.run(&format!("resolve --locked --cuda 13.0.2 {drift}")).fails().says("run `cudapin lock --cuda 13.0.2");
        sandbox.run(&format!("resolve --cuda 13.0.2 {drift}")).succeeds();
    }
    assert_eq!(sandbox.read("cudapin.lock"), lock);
    sandbox.write("cudapin.lock", lock.replace("nccl = \"2.28.9\"", "nccl = \"2.29.7\""));
    sandbox.run("lock --check").fails().says("it lacks nvidia_nccl_cu13-2.29.7");
    sandbox.write("cudapin.lock", lock.replace("e4553a30", "00000000"));
    sandbox.run("resolve --cuda 13.0.2").fails().says("the lock contradicts the catalog");
}

#[test]
fn a_changed_digest_is_an_error_and_an_absent_server_is_not() {
    let (sandbox, _) = Sandbox::with_release(100);
    let lock = sandbox.read("cudapin.lock");
    sandbox.run("lock --source nowhere").succeeds();
    sandbox.write(&format!("files/{NCCL_WHEEL}"), nccl_wheel(b"replaced"));
    sandbox
        .run("lock")
        .fails()
        .says(&format!("the digest of {NCCL_WHEEL} has changed"))
        .says(&sha256(&nccl_wheel(b"replaced")));
    sandbox.publish_archives("13.99.0", &[("cuda_crt", "linux-x86_64", vec![file("include/crt/a.h", "")])]);
    sandbox.run("lock --check").fails().says("redistrib_13.99.0.json has changed");
    assert_eq!(sandbox.read("cudapin.lock"), lock);
}

#[test]
fn an_override_is_locked_without_its_secrets_or_its_path() {
    let sandbox = Sandbox::new();
    let archive = tar(&[file("v1/include/cub/cub.cuh", "mine")]);
    sandbox.write("served/cccl.tar", &archive);
    let server = Server::of_folder(sandbox.path("served"));
    let replacement = format!("--override cccl={}/cccl.tar#strip_prefix=v1", server.url.replace("//", "//me:hunter2@"));
    sandbox.run(&format!("fetch --cuda 13.0.2 --out out {replacement}")).fails().says("has no sha256");
    sandbox
        .run(&format!("lock --cuda 13.0.2 --component cccl {replacement}"))
        .succeeds()
        .says(&sha256(&archive))
        .never_says("hunter2");
    assert!(!sandbox.read("cudapin.lock").contains("hunter2"));
    sandbox.run("fetch --cuda 13.0.2 --component cccl --locked --out out").succeeds();
    assert_eq!(
        (sandbox.read("out/include/cub/cub.cuh"), &component(&sandbox.json("out/manifest.json"), "cccl")["pinned_by"]),
        ("mine".into(), &json!("override"))
    );

    sandbox.run("lock --override cccl=served/cccl.tar#strip_prefix=v1").succeeds();
    assert!(!sandbox.read("cudapin.lock").contains("served"));
    sandbox.run("fetch --cuda 13.0.2 --component cccl --locked --out out --cache-dir other --source served").succeeds();
}

#[test]
fn a_lock_reads_the_same_however_it_was_saved() {
    let (sandbox, _) = Sandbox::with_release(100);
    let (clean, resolve) = (sandbox.read("cudapin.lock"), format!("resolve --json --locked {SELECTION}"));
    let expected = sandbox.run(&resolve).json()["components"].take();
    let upper_digests: String = clean
        .lines()
        .map(|line| {
            line.strip_prefix("sha256").map_or(format!("{line}\n"), |rest| format!("sha256{}\n", rest.to_uppercase()))
        })
        .collect();
    for saved in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace('"', "'"),
        clean.replace('\n', "  # why\n\t"),
        clean.replace("\"]", "\",\n]"),
        upper_digests,
    ] {
        sandbox.write("cudapin.lock", saved);
        assert_eq!(sandbox.run(&resolve).json()["components"], expected);
        sandbox.run("lock --check").succeeds();
    }
    for (saved, cause) in [
        (clean.replace("schema = 2", "schema = 3\nfuture = true"), "newer format version 3"),
        (clean.replacen("[[set]]", "<<<<<<< HEAD\n[[set]]", 1), "line 5 has a merge conflict mark"),
        (clean.replace("[[wheel]]", "[[wheels]]"), "unknown key `wheels`"),
        (clean.replacen("sha256 = \"", "sha256 = \"x", 1), "not a SHA-256 digest"),
        (String::new(), "schema = 2"),
    ] {
        sandbox.write("cudapin.lock", &saved);
        sandbox.run(&resolve).fails().says("cudapin.lock").says(cause);
        sandbox.run(&format!("lock {SELECTION}")).fails();
        assert_eq!(sandbox.read("cudapin.lock"), saved);
    }
}

#[test]
fn a_short_version_is_settled_by_the_set_of_its_own_cuda() {
    let sandbox = Sandbox::new();
    for selection in ["--cuda 12.9.1 --nccl 2.28.3", "--cuda 13.0.2 --nccl 2.28.9"] {
        sandbox.run(&format!("lock {selection} --component nccl --no-part-pins")).succeeds();
    }
    assert_eq!(sandbox.run("resolve --json --cuda 12 --nccl 2.28").json()["nccl"], "2.28.3");
}

#[test]
fn a_locked_component_of_ones_own_fails_no_other_request() {
    let sandbox = Sandbox::new();
    let archive = tar(&[file("include/mine.h", "mine")]);
    sandbox.write("files/mine.tar", &archive);
    let replacement = |name: &str| format!("--override {name}=files/mine.tar#sha256={}", sha256(&archive));
    sandbox.run("lock --cuda 13.0.2 --component cccl --no-part-pins").succeeds();
    sandbox.run(&format!("lock --cuda 13.0.2 --component mine --no-part-pins {}", replacement("mine"))).succeeds();
    sandbox.run("resolve --cuda 13.0.2").succeeds().says("cudart").never_says("mine.tar");
    sandbox.run("resolve --cuda 13.0.2 --component mine --locked").succeeds().says("mine.tar");
    sandbox.run("lock --cuda 13.0.2 --component cudart --no-part-pins").succeeds().says("drops mine");

    // One that nothing names is still taken for a slip.
    for command in ["resolve --cuda 13.0.2", "lock --cuda 13.0.2 --component cccl", "lock"] {
        sandbox.run(&format!("{command} {}", replacement("cccll"))).fails().says("the closest is cccl");
    }
}
