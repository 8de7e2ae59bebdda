//! Bazel servers that one test after another uses, since a cold one costs more than most tests do.

use std::process::{Child, Stdio};
use std::sync::Mutex;

use super::kit::kit;
use super::sandbox::{Outcome, Sandbox};

/// A server that lives for minutes gains little from the JVM's optimising compiler, which would take much of the CPU.
/// Java's SHA-256 is slow without that compiler, so files are hashed with BLAKE3, which Bazel has in native code.
const QUICK_JVM: &str = "--host_jvm_args=-XX:TieredStopAtLevel=1 --digest_function=blake3";

/// A server belongs to the paths of one sandbox, so the two stay together.
static IDLE: Mutex<Vec<(Server, Sandbox)>> = Mutex::new(Vec::new());

pub struct Server {
    major: u32,
    /// Stops the server and deletes the sandbox once its input is closed, at the latest when the tests end.
    janitor: Child,
}

impl Server {
    /// The sandbox has the script `bazel`, and nothing that an earlier test wrote, built or fetched.
    pub fn lease(major: u32) -> (Self, Sandbox) {
        let mut idle = IDLE.lock().unwrap();
        if let Some(index) = idle.iter().rposition(|(server, _)| server.major == major) {
            return idle.remove(index);
        }
        drop(idle);
        let sandbox = Sandbox::new();
        let (bazel, base) = (kit(&format!("offline{major}/bazel")), sandbox.path("base"));
        sandbox.script("bazel", &format!("exec {bazel:?} {QUICK_JVM} --output_base={base:?} \"$@\""));
        let janitor = sandbox
            .program("sh")
            .args(["-c", r#"read -r _; (cd ws && ../bazel shutdown); chmod -R u+w .; rm -rf "$HOME""#])
            .env("USER", "tester")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        (Self { major, janitor }, sandbox)
    }

    pub fn give_back(mut self, sandbox: Sandbox) {
        let empty = "shopt -s extglob dotglob; chmod -R u+w !(base); rm -rf !(base|bazel|ws) ws/*; mkdir files";
        let steps = [clean(&sandbox), sandbox.shell(&empty.replacen("; ", "\n", 1))];
        if steps.iter().all(|step| step.status == Some(0)) {
            IDLE.lock().unwrap().push((self, sandbox));
        } else {
            self.janitor.wait().ok();
        }
    }
}

/// Makes the server forget all that it has analysed, built and fetched, but for what it knows of the machine's compiler.
pub fn clean(sandbox: &Sandbox) -> Outcome {
    sandbox.shell(
        "(cd ws; USER=tester ../bazel clean)
         mkdir -p base/external; chmod -R u+w base/external
         find base/external -mindepth 1 -maxdepth 1 ! -name '*local_config_cc*' -exec rm -rf {} +",
    )
}
