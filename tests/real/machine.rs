//! TLS, full disks, other file systems and many processes.

use std::process::Stdio;

use crate::support::kit::{kit, wheel};
use crate::support::nginx::{Nginx, total};
use crate::support::release::SELECTION;
use crate::support::sandbox::{CUDAPIN, Outcome, Run, Sandbox};

#[test]
fn https_with_a_private_ca_and_basic_authentication() {
    let (sandbox, library) = Sandbox::with_release(100_000);
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let certificates = format!(
        "openssl req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem
         openssl req -x509 {key} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
         echo 'me:{{PLAIN}}hunter2' >users"
    );
    sandbox.shell(&certificates).succeeds();
    let [certificate, key, users] = ["server.pem", "server.key", "users"].map(|name| sandbox.path(name));
    let directives = format!(
        "ssl_certificate {certificate:?}; ssl_certificate_key {key:?}; auth_basic cuda; auth_basic_user_file {users:?};"
    );
    let nginx = Nginx::start(&sandbox.path("files"), "https", &directives);
    let fetch = |url: &str| sandbox.command(&format!("fetch {SELECTION} --out out --source {url}"));
    let trusting = |url: &str| fetch(url).env("SSL_CERT_FILE", "ca.pem").outcome().never_says("hunter2");
    let with_password = nginx.url.replace("//", "//me:hunter2@");

    fetch(&with_password).outcome().fails().says("SSL_CERT_FILE").never_says("hunter2");
    trusting(&nginx.url).fails().says("HTTP 401");
    trusting(&with_password).succeeds();
    sandbox.empty_cache();
    fetch(&with_password).env("REQUESTS_CA_BUNDLE", "ca.pem").outcome().succeeds();
    sandbox.empty_cache();
    let [ca, client] = ["ca.pem", "client.pem"].map(|name| sandbox.path(name));
    let strict = Nginx::start(
        &sandbox.path("files"),
        "https",
        &format!("{directives} ssl_verify_client on; ssl_client_certificate {ca:?};"),
    );
    let by_pips_settings = || {
        let mut command = fetch(&strict.url.replace("//", "//me:hunter2@"));
        command.env("PATH", kit("python/bin")).outcome()
    };
    sandbox.write(".config/pip/pip.conf", "[global]\ncert = ~/ca.pem\nclient-cert = ~/client.pem\n");
    by_pips_settings().fails().says("client.pem is not used").says("HTTP 400");
    std::fs::write(client, sandbox.read("server.key") + &sandbox.read("server.pem")).unwrap();
    by_pips_settings().succeeds();
    sandbox.empty_cache();
    sandbox.write(".netrc", "machine 127.0.0.1 login me password hunter2\n");
    trusting(&nginx.url).succeeds();
    sandbox.assert_has_library("out", &library);
    sandbox.shell("! grep -r hunter2 out cache cudapin.lock").succeeds();
}

/// Runs the script where `small` is a file system of its own, of that size.
fn with_small_disk(sandbox: &Sandbox, size: &str, script: &str) -> Outcome {
    let script = format!("mkdir -p small; mount -t tmpfs -o size={size} none small; {script}");
    sandbox
        .program("unshare")
        .args(["--map-root-user", "--mount", "bash", "-ec", &script])
        .env("CUDAPIN", CUDAPIN)
        .outcome()
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let (sandbox, library) = Sandbox::with_release(6 << 20);
    let nginx = Nginx::serve(&sandbox.path("files"));
    let fetch = format!("$CUDAPIN fetch {SELECTION} --component nccl --source {}", nginx.url);
    for size in ["3m", "9m"] {
        let script = format!(
            "{fetch} --parts headers --out out; {fetch} --cache-dir small --out out && exit 9; $CUDAPIN verify out; mount -o remount,size=30m small; {fetch} --cache-dir small --out out"
        );
        with_small_disk(&sandbox, size, &script)
            .succeeds()
            .says("No space left on device")
            .says("hint: free some space");
        // nginx counts what it put into the socket, so only a download that was complete can be compared.
        assert!(total(&nginx.take_log()) < 7 << 20 || size == "3m", "what had arrived is kept");
        sandbox.assert_has_library("out", &library);
    }
    let script = format!(
        "{fetch} --parts headers --out small/out; {fetch} --out small/out && exit 9; $CUDAPIN verify small/out; ls -A small"
    );
    assert!(
        with_small_disk(&sandbox, "3m", &script).succeeds().says("No space left on device").stdout.ends_with("\nout\n")
    );
}

#[test]
fn an_output_may_be_on_another_file_system_or_be_a_mount_point() {
    let (sandbox, _) = Sandbox::with_release(100);
    let fetch = format!("$CUDAPIN fetch {SELECTION} --out small");
    with_small_disk(
        &sandbox,
        "3m",
        &format!("{fetch} --link-mode hardlink; {fetch} --component nccl; $CUDAPIN verify small"),
    )
    .succeeds()
    .says("warning: copying");
}

#[test]
fn eight_processes_download_the_real_nccl_once_beside_pruning() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let start = |number: usize| {
        let fetch = format!(
            "fetch --cuda 13.0.2 --nccl 2.28.9 --component nccl --parts libs --out out{number} --source {}",
            nginx.url
        );
        sandbox.command(&fetch).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut children: Vec<_> = (0..8).map(start).collect();
    while children.iter_mut().any(|child| child.try_wait().unwrap().is_none()) {
        sandbox.run("cache prune --max-size 0").succeeds();
    }
    children.into_iter().for_each(|child| drop(Outcome::from(child.wait_with_output().unwrap()).succeeds()));
    assert!(total(&nginx.take_log()) <= wheel("nvidia_nccl_cu13-2.28.9").metadata().unwrap().len());
    sandbox.shell("rm -rf cache; for out in out?; do $CUDAPIN verify $out; done").succeeds();
}

#[test]
fn a_release_is_locked_from_nginxs_folder_listing() {
    let sandbox = Sandbox::new();
    sandbox.publish(b"library");
    let nginx = Nginx::serve(&sandbox.path("files"));
    sandbox.run(&format!("lock {SELECTION} --source {}", nginx.url)).succeeds();
    sandbox.run(&format!("fetch {SELECTION} --locked --out out")).succeeds();
    sandbox.assert_has_library("out", b"library");
}
