//! `--source pip` with the real pip, which is given a folder in place of an index.

use std::process::Command;

use crate::support::kit::{kit, python};
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

const FETCH: &str = "fetch --cuda 13.0.2 --component nvtx --source pip --out out";

fn with_pip<'a>(command: &'a mut Command, first_on_path: &str) -> &'a mut Command {
    let path = format!("{first_on_path}{}:/usr/bin:/bin", python().parent().unwrap().display());
    command.env("PATH", path).env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", kit("wheels"))
}

#[test]
fn settings_that_are_meant_for_installing_do_not_stop_a_download() {
    let sandbox = Sandbox::new();
    let constraints = sandbox.write("constraints.txt", "nvidia-nvtx==1.0\n");
    let settings = format!("[global]\nrequire-virtualenv = true\nconstraint = {}\n", constraints.display());
    sandbox.write(".config/pip/pip.conf", settings);
    // As the environment of `python -m build` or `uv build` may have.
    sandbox.script("venv/pip", "echo \"ModuleNotFoundError: No module named 'pip'\" >&2; exit 1");
    let mut command = sandbox.command(FETCH);
    with_pip(&mut command, "venv:")
        .env("PIP_REQUIRE_VIRTUALENV", "1")
        .env("PIP_CONSTRAINT", constraints)
        .outcome()
        .succeeds();
    sandbox.run("verify out").succeeds();
}

#[test]
fn pip_serves_a_build_that_pip_has_isolated() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "project/pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    // The first step of a build is enough, so the backend ends the build there.
    let backend = format!(
        "import subprocess\ndef get_requires_for_build_wheel(config_settings=None):\n    subprocess.run([{CUDAPIN:?}, *{FETCH:?}.split()], check=True)\n    raise SystemExit('fetched')\n"
    );
    sandbox.write("project/backend.py", backend);
    let mut pip = sandbox.program(python());
    with_pip(pip.args(["-m", "pip", "wheel", "./project"]), "").outcome().fails().says("fetched");
    sandbox.run("verify project/out").succeeds();
}

#[test]
fn an_old_and_a_new_pip_tell_the_settings_that_they_would_use() {
    for packages in ["nowhere", "newest-pip"].map(kit) {
        let sandbox = Sandbox::new();
        let venv = ["-m", "venv", "--without-pip", "--system-site-packages", "venv"];
        sandbox.program(python()).args(venv).outcome().succeeds();
        let fetch = |variables: &[(&str, &str)]| {
            let mut command = sandbox.command(&FETCH.replace("--source pip", "--source configured --offline"));
            command.env("PATH", sandbox.path("venv/bin")).env("PYTHONPATH", &packages);
            command.env("XDG_CONFIG_DIRS", sandbox.path("system")).envs([("PIP_QUIET", "1"), ("PIP_USER", "1")]);
            command.envs(variables.iter().copied()).outcome()
        };
        sandbox.write("system/pip/pip.conf", "[global]\nindex-url = http://localhost/system\nfind-links = shared\n");
        sandbox.write(".pip/pip.conf", "; mine\r\n[global]\r\nIndex_Url: http://localhost/a;b \r\n");
        fetch(&[]).fails().says("index+http://localhost/a;b: not asked").says("/shared: ");

        // The file of an environment that is not active, and one that a variable names.
        sandbox.write("venv/pip.conf", "[global]\nindex-url = http://localhost/venv\n");
        fetch(&[]).fails().says("index+http://localhost/venv: not asked");
        std::os::unix::fs::symlink(kit("wheels"), sandbox.path("it's")).unwrap();
        sandbox.write("ci.conf", "[global]\nfind-links =\n  nowhere\n  ~/it's\n");
        fetch(&[("PIP_CONFIG_FILE", "ci.conf")]).succeeds();
    }
}
