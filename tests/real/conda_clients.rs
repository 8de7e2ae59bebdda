//! The real conda, mamba and micromamba, each alone on a machine whose settings name a channel on loopback.

use std::path::PathBuf;

use crate::support::archives::file;
use crate::support::kit::kit;
use crate::support::sandbox::{Outcome, Run, Sandbox};
use crate::support::server::{Reply, Server};

const NPP: &str = "--cuda 13.99.0 --from conda --component npp --no-deps --parts headers";
const TOKEN: &str = "ab-0123456789-SECRET";

struct Site {
    sandbox: Sandbox,
    server: Server,
}

impl Site {
    fn with(client: PathBuf) -> Self {
        let sandbox = Sandbox::new();
        sandbox.publish(b"nccl");
        sandbox.publish_package("libnpp-dev-13.99.1-h1_10", "linux-64", &[file("include/npp.h", "from conda")]);
        let channel = sandbox.path("channel");
        let server = Server::start(move |request| {
            let path = request.target.split_once("/conda-forge/").map(|(_, path)| channel.join(path));
            let has_access = request.target.starts_with("/open/") || request.target.contains(TOKEN);
            let bytes = path.filter(|_| has_access).and_then(|path| std::fs::read(path).ok());
            bytes.map_or_else(|| Reply::new(404, ""), |bytes| Reply::file(request, &bytes))
        });
        std::fs::create_dir(sandbox.path("bin")).unwrap();
        std::os::unix::fs::symlink(&client, sandbox.path("bin").join(client.file_name().unwrap())).unwrap();
        sandbox.write(".condarc", "channels: [conda-forge]\n");
        Self { sandbox, server }
    }

    /// In a file that only the clients themselves know to read.
    fn set_alias(&self, path: &str) {
        self.sandbox.write(".conda/condarc.d/site.yaml", format!("channel_alias: {}/{path}\n", self.server.url));
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut command = self.sandbox.command(arguments);
        command.env("PATH", self.sandbox.path("bin")).env("MAMBA_ROOT_PREFIX", self.sandbox.path("mamba"));
        // A client that overlooked the alias would still reach nothing but loopback.
        command.env("https_proxy", &self.server.url).env("TOKEN", TOKEN).outcome().never_says("SECRET")
    }

    #[track_caller]
    fn fetch(&self, source: &str) -> Outcome {
        self.sandbox.shell("rm -rf cache out").succeeds();
        let outcome = self.run(&format!("fetch {NPP} --locked --out out --source {source}")).succeeds();
        assert_eq!(self.sandbox.read("out/include/npp.h"), "from conda");
        outcome
    }
}

fn serves_a_lock_a_mirror_with_a_token_and_a_broken_package(client: PathBuf) {
    let asking = format!("asking {} ", client.file_name().unwrap().display());
    let site = Site::with(client);
    site.set_alias("open");
    site.run(&format!("lock {NPP} --source files --source conda")).succeeds().says("from the server conda");

    site.set_alias("t/${TOKEN}");
    site.fetch("configured").says(&format!("conda+{}/conda-forge", site.server.url)).never_says(&asking);

    // Marking a package as broken takes it out of the channel's list, and leaves its file.
    site.sandbox.write("channel/linux-64/repodata.json", "{}");
    site.fetch("conda").says(&asking);
}

#[test]
fn conda() {
    serves_a_lock_a_mirror_with_a_token_and_a_broken_package(kit("conda-clients/bin/conda"));
}

#[test]
fn mamba() {
    serves_a_lock_a_mirror_with_a_token_and_a_broken_package(kit("conda-clients/bin/mamba"));
}

#[test]
fn micromamba() {
    let found = std::process::Command::new("sh").args(["-c", "command -v micromamba"]).outcome().succeeds();
    serves_a_lock_a_mirror_with_a_token_and_a_broken_package(found.stdout.trim().into());
}
