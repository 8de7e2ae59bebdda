//! A real server for Bazel's remote execution, on loopback. Its worker has only a shell, glibc and a few small tools.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use super::kit::kit;
use super::sandbox::Sandbox;

/// Bazel's test scripts run these, and the tests' own genrules run `zip`.
const TOOLS: &str = "bash sh cat cp date dirname env find grep ln mkdir rm sed sleep sort stat tee touch zip";

/// The parts of glibc that those do not load themselves.
const GLIBC: &str = "libdl.so.2 libm.so.6 libpthread.so.0 librt.so.1 libutil.so.1";

pub struct RemoteExecutor {
    pub url: String,
    process: Child,
    folder: Sandbox,
}

impl RemoteExecutor {
    pub fn start() -> Self {
        let (folder, programs) = (Sandbox::new(), kit("buildstream/buildstream/subprojects/buildbox"));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = folder.program(programs.join("buildbox-casd"));
        server.args([format!("--bind=127.0.0.1:{port}"), "--jobs=2".into()]);
        server.arg(format!("--buildbox-run={}", programs.join("buildbox-run").display()));
        for file in files_of_worker(&folder) {
            let real = std::fs::canonicalize(&file).unwrap();
            server.arg(format!("--runner-arg=--ro-bind-mount={}:{file}", real.display()));
        }
        let mut process = server.arg(folder.path("storage")).spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "buildbox-casd did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        Self { url: format!("grpc://127.0.0.1:{port}"), process, folder }
    }

    /// What a Bazel server needs to use this one, which does not know BLAKE3.
    ///
    /// Java's SHA-256 is fast only with the optimising compiler, so that one is turned on for nothing else.
    pub fn startup_options(&self) -> String {
        let rules =
            r#"[{match: "sun/security/provider/*.*", c2: {Exclude: false}}, {match: "*.*", c2: {Exclude: true}}]"#;
        let directives = format!("CompilerDirectivesFile={}", self.folder.write("directives", rules).display());
        let jvm = ["TieredStopAtLevel=4", "+UnlockDiagnosticVMOptions", &directives];
        jvm.map(|option| format!("--host_jvm_args=-XX:{option} ")).concat() + "--digest_function=sha256"
    }
}

fn files_of_worker(sandbox: &Sandbox) -> BTreeSet<String> {
    let script = format!(
        "tools=$(printf '/usr/bin/%s ' {TOOLS}); echo $tools /bin/bash /bin/sh
         ldd $tools | grep -o '/lib[^ ]*'; printf '/lib/x86_64-linux-gnu/%s ' {GLIBC}"
    );
    let files = sandbox.shell(&script).succeeds().never_says("libstdc++").never_says("libgcc_s");
    files.stdout.split_whitespace().map(String::from).collect()
}

impl Drop for RemoteExecutor {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
