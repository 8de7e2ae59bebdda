//! Bazel servers that one test after another uses, since a cold one costs more than most tests do.

use std::process::{Child, Stdio};
use std::sync::Mutex;

use super::kit::kit;
use super::sandbox::{Outcome, Sandbox};

/// A server that lives for minutes gains little from the JVM's optimising compiler or its concurrent collector, which
/// would take much of the CPU.
const QUICK_JVM: &str =
    "--host_jvm_args=-XX:TieredStopAtLevel=1 --host_jvm_args=-XX:+UseSerialGC --host_jvm_args=-Xms1g";

/// Java's SHA-256 is slow without the optimising compiler. Bazel has this function in native code.
const QUICK_DIGESTS: &str = "--digest_function=blake3";

/// A server belongs to the paths of one sandbox, so the two stay together.
static IDLE: Mutex<Vec<(Server, Sandbox)>> = Mutex::new(Vec::new());

pub struct Server {
    major: u32,
    /// A server with startup options of its own serves only one test.
    is_shared: bool,
    /// Stops the server and deletes the sandbox once its input is closed, at the latest when the tests end.
    janitor: Child,
}

impl Server {
    /// The sandbox has the script `bazel`, and nothing that an earlier test wrote, built or fetched.
    pub fn lease(major: u32, startup_options: &str) -> (Self, Sandbox) {
        let (mut idle, is_shared) = (IDLE.lock().unwrap(), startup_options.is_empty());
        if let Some(index) = idle.iter().rposition(|(server, _)| is_shared && server.major == major) {
            return idle.remove(index);
        }
        drop(idle);
        let sandbox = Sandbox::new();
        let (bazel, base) = (kit(&format!("offline{major}/bazel")), sandbox.path("base"));
        let options = format!("{QUICK_JVM} {QUICK_DIGESTS} {startup_options} --output_base={base:?}");
        sandbox.script("bazel", &format!("exec {bazel:?} {options} \"$@\""));
        let janitor = sandbox
            .program("sh")
            .args(["-c", r#"read -r _; (cd ws && ../bazel shutdown); chmod -R u+w .; rm -rf "$HOME""#])
            .env("USER", "tester")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        (Self { major, is_shared, janitor }, sandbox)
    }

    pub fn give_back(mut self, sandbox: Sandbox) {
        let empty = "shopt -s nullglob extglob dotglob\ndiscard !(base|bazel|ws) ws/*; mkdir files";
        if self.is_shared && clean(&sandbox).status == Some(0) && with_discard(&sandbox, empty).status == Some(0) {
            IDLE.lock().unwrap().push((self, sandbox));
        } else {
            sandbox.shell("cd ws; USER=tester ../bazel shutdown");
            self.janitor.kill().and_then(|()| self.janitor.wait()).ok();
        }
    }
}

/// Makes the server forget all that it has analysed, built and fetched, but for what it knows of the machine's compiler.
pub fn clean(sandbox: &Sandbox) -> Outcome {
    let script = "shopt -s nullglob extglob
                  (cd ws; USER=tester ../bazel clean --async)
                  discard base/external/!(*local_config_cc*)";
    with_discard(sandbox, script)
}

/// Runs a script that has the command `discard`, which moves files away to be deleted in the background.
fn with_discard(sandbox: &Sandbox, script: &str) -> Outcome {
    let trash = Sandbox::new();
    // Moving a folder needs the right to write to it.
    let body = r#"find "$@" -maxdepth 0 -type d -exec chmod u+w {} +; mv --backup=numbered -t "$trash" "$@""#;
    sandbox.shell(&format!("trash={:?}\ndiscard() {{ [ $# = 0 ] || {{ {body}; }}; }}\n{script}", trash.path("files")))
}
