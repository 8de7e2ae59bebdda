//! Named toolkits, and how the project file and the lock meet.

use serde_json::{Value, json};

use crate::support::archives::{file, tar};
use crate::support::sandbox::{Run, Sandbox, component, sha256};
use crate::support::server::Server;

const TWO: &str =
    "cuda = '13.0.2'\nnccl = '2.28.9'\ncomponents = ['nvcc']\ngcc = 'auto'\n[toolkits.cuda12]\ncuda = '12.9.1'\n";
const CCCL: &str = "cuda = '13.0.2'\ncomponents = ['cccl']\n";

fn with_project(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("cudapin.toml", text);
    sandbox
}

fn names(manifest: &Value) -> Vec<&str> {
    manifest["components"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

/// Writes an archive of CCCL, and returns the override that takes it.
fn own_cccl(sandbox: &Sandbox) -> String {
    let archive = tar(&[file("include/cub/cub.cuh", "mine")]);
    sandbox.write("files/mine.tar", &archive);
    format!("cccl=files/mine.tar#sha256={}", sha256(&archive))
}

#[test]
fn a_toolkit_has_its_own_versions_and_the_other_keys_of_the_project() {
    let sandbox = with_project(TWO);
    sandbox.run("lock --no-part-pins").succeeds().says("added the toolkit cuda12").says("added the toolkit default");
    for flags in ["", "--locked", "--locked --no-project"] {
        let twelve = sandbox.run(&format!("resolve --json --toolkit CUDA12 {flags}")).json();
        assert_eq!(json!([twelve["cuda"], twelve["nccl"]]), json!(["12.9.1", null]));
        assert_eq!(names(&twelve), ["cccl", "cudart", "gcc", "nvcc"]);
        assert_eq!(sandbox.run(&format!("resolve --json {flags}")).json()["nccl"], "2.28.9");
    }
    let variables = [("CUDAPIN_TOOLKIT", "cuda12"), ("HERMETIC_CUDA_VERSION", "12.8.1")];
    let by_variable = sandbox.command("resolve --json --locked").envs(variables).outcome();
    assert_eq!(by_variable.says("ignoring HERMETIC_CUDA_VERSION").json()["cuda"], "12.9.1");
    sandbox.run("resolve --toolkit cuda11").fails().says("its toolkits are cuda12, default");
    sandbox.run("resolve --toolkit cuda11 --no-project").fails().says("the toolkit cuda12");
    sandbox.run("bazel --toolkit cuda12 --print -- build").succeeds().says("HERMETIC_CUDA_VERSION=12.9.1");

    sandbox.write("cudapin.toml", TWO.split_once("[toolkits").unwrap().0.replace("auto", "12"));
    sandbox.run("lock --check").fails();
    let changes = sandbox.run("lock --no-part-pins").succeeds().says("dropped the toolkit cuda12");
    changes.says("adds `--gcc 12`, and drops `--gcc auto`").says("gcc 14.3.0 -> 12.4.0");
}

#[test]
fn versions_choose_a_set_only_if_one_has_them() {
    let sandbox =
        with_project(&format!("{CCCL}[toolkits.a]\ncuda = '12.9.1'\n[toolkits.b]\ncuda = '12.9.1'\ngcc = 12"));
    sandbox.run("lock --no-part-pins").succeeds();
    for flags in ["", "--no-project"] {
        sandbox.run(&format!("resolve --locked --cuda 12.9.1 {flags}")).fails().says("`--toolkit a` or `--toolkit b`");
        sandbox.run(&format!("resolve --locked --cuda 12.9.1 --gcc 12 {flags}")).succeeds();
        sandbox
            .run(&format!("resolve --locked --cuda 12.8.1 {flags}"))
            .fails()
            .says("out of date")
            .says("the toolkit b");
    }
}

#[test]
fn a_toolkit_that_is_not_well_formed_is_refused() {
    for (text, cause) in [
        ("[toolkits.default]\ncuda = '12.9.1'", "two toolkits called default"),
        ("[toolkits.a]\ngcc = 'auto'", "toolkits.a: this toolkit has no version"),
        ("[toolkits.a]\ncuda = '12.9.1'\nlock = 'a.lock'", "lock holds for the whole project"),
        ("toolkits = ['a']", "not a table"),
    ] {
        with_project(&format!("{CCCL}{text}")).run("resolve").fails().says(cause);
    }
    let sandbox = with_project("[toolkits.a]\ncuda = '12.9.1'\ncomponents = ['cccl']");
    sandbox.run("lock").succeeds();
    for command in ["run -- true", "resolve --locked"] {
        sandbox.run(command).fails().says("no default toolkit").says("`--toolkit a`");
    }
    sandbox.run("lock --gcc 12").fails().says("name a toolkit");
}

#[test]
fn with_adds_a_component_to_those_that_are_taken_anyway() {
    let sandbox = Sandbox::new();
    let usual = sandbox.run("resolve --json --cuda 13.0.2").json();
    let more = sandbox.run("resolve --json --cuda 13.0.2 --with npp:headers").json();
    assert_eq!(names(&more).len(), names(&usual).len() + 1);
    assert_eq!(component(&more, "npp")["parts"], json!(["headers"]));

    sandbox.write("cudapin.toml", CCCL);
    sandbox.run("lock").succeeds();
    sandbox.run("resolve --locked --with nvtx").fails().says("run `cudapin lock --with nvtx`");
    sandbox.run("lock --with nvtx").succeeds().says("adds `--with nvtx`");
    sandbox.run("lock --check").succeeds();
    assert_eq!(names(&sandbox.run("resolve --json --locked --with nvtx").json()), ["cccl", "nvtx"]);
    assert_eq!(names(&sandbox.run("resolve --json --locked").json()), ["cccl"]);
}

#[test]
fn what_is_deleted_from_the_project_file_does_not_come_back() {
    let sandbox = Sandbox::new();
    let plain = "cuda = '13.0.2'\ncomponents = ['cccl', 'nvtx']\n";
    let with_override = format!("{plain}overrides = ['{}']", own_cccl(&sandbox));
    for (earlier, sign) in [(plain.replace("'nvtx'", "'nvtx==13.5.76'"), "13.5.76"), (with_override, "mine.tar")] {
        sandbox.write("cudapin.toml", earlier);
        sandbox.run("lock --platform amd64").succeeds();
        sandbox.run("resolve --locked --parts headers").succeeds().says(sign);
        sandbox.write("cudapin.toml", plain);
        sandbox.run("lock --check").fails();
        sandbox.run("resolve --locked --parts headers").fails().says("out of date").says(sign);
        assert!(!sandbox.run("resolve --parts headers").succeeds().says("passed over").stdout.contains(sign));
        sandbox.run("lock").succeeds().says(sign);
        sandbox.run("resolve --locked --parts headers").succeeds().never_says(sign);
    }
}

#[test]
fn flags_cannot_change_how_a_toolkit_is_locked() {
    let sandbox = with_project(CCCL);
    sandbox.run("lock").succeeds();
    let lock = sandbox.read("cudapin.lock");
    for (flag, key) in
        [(format!("--override {}", own_cccl(&sandbox)), "overrides = [\"cccl="), ("--gcc 12".into(), "gcc = \"12\"")]
    {
        for command in ["lock", "resolve --locked"] {
            sandbox.run(&format!("{command} {flag}")).fails().says(&format!("write {key}")).says("cudapin.toml");
        }
    }
    assert_eq!(sandbox.read("cudapin.lock"), lock);
}

#[test]
fn bazel_gets_a_projects_overrides_from_the_lock_or_is_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("cudapin.toml", format!("{CCCL}overrides = ['{}']", own_cccl(&sandbox)));
    sandbox.run("bazel --print -- build").fails().says("only from a lock").says("run `cudapin lock`");
    sandbox.run("lock").succeeds();
    sandbox.run("bazel --print -- build").succeeds().says("CUDAPIN_LOCK=");
    sandbox.write("cudapin.toml", CCCL);
    sandbox.run("bazel --print -- build").fails().says("mine.tar");
}

#[test]
fn bazel_takes_the_set_of_its_toolkits_name_and_never_goes_without_an_override_silently() {
    let sandbox = Sandbox::new();
    let patched = format!("[toolkits.patched]\ncuda = '13.0.2'\noverrides = ['{}']", own_cccl(&sandbox));
    sandbox.write("cudapin.toml", format!("cuda = '13.0.2'\nplatform = ['amd64', 'aarch64']\n{patched}"));
    sandbox.run("lock --no-part-pins").succeeds();
    let mut bazel = sandbox.command("bazel --toolkit patched --print -- build");
    let passed = bazel.env("HERMETIC_CUDNN_VERSION", "9.13.0").outcome().succeeds().never_says("TARGET_PLATFORM");
    passed.says("--repo_env=CUDAPIN_TOOLKIT=patched").says("--repo_env=HERMETIC_CUDNN_VERSION= ");
    let plan = |flags: &str| {
        let variant = "--target-cpu amd64 --exec-cpu amd64 --module=@m --suffix= --downloads downloads --out out";
        sandbox.shell(&format!(
            "rm -rf out; mkdir out; $CUDAPIN repository plan --cuda 13.0.2 {variant} {flags}; cat out/manifest.json"
        ))
    };
    plan("--toolkit patched").says("mine.tar");
    plan("").says("nvidia_cuda_cccl");
    plan("--nccl 2.28.9").says("overrides cccl, but lacks the other versions");
}

#[test]
fn prewarm_takes_every_toolkit_unless_the_command_chooses() {
    let sandbox = with_project(&format!("{CCCL}[toolkits.cuda12]\ncuda = '12.9.1'"));
    sandbox.run("prewarm --check").fails().says("nvidia_cuda_cccl-13").says("nvidia_cuda_cccl_cu12");
    sandbox.run("prewarm --check --toolkit default").fails().never_says("cu12");
}

#[test]
fn a_project_file_with_no_version_still_decides_all_else() {
    let sandbox = Sandbox::new();
    sandbox.write("rc", "build --repo_env=HERMETIC_CUDA_VERSION=13.0.2");
    sandbox.write(
        "cudapin.toml",
        format!("bazelrc = 'rc'\noverrides = ['{}']\n[toolkits.a]\ncuda = '12.9.1'", own_cccl(&sandbox)),
    );
    sandbox.run("lock --no-part-pins").succeeds();
    sandbox.write("cudapin.toml", "bazelrc = 'rc'");
    sandbox.run("resolve --locked").fails().says("out of date");
    sandbox.run("resolve --locked --toolkit a").fails().says("has no toolkit a");
    sandbox.run("lock --no-part-pins").succeeds().says("dropped the toolkit a");
    sandbox.run("resolve --locked").succeeds().never_says("mine.tar");
}

#[test]
fn an_override_whose_url_has_a_query_needs_its_digest() {
    let sandbox = Sandbox::new();
    let digest = own_cccl(&sandbox).split_once('#').unwrap().1.to_owned();
    let server = Server::of_folder(sandbox.path("files"));
    let project = |ending: &str| {
        sandbox.write("cudapin.toml", format!("{CCCL}overrides = ['cccl={}/mine.tar?{ending}']", server.url))
    };
    project("v=1");
    sandbox.run("lock").fails().says(&format!("add #{digest}"));
    project(&format!("v=1#{digest}"));
    sandbox.run("lock").succeeds();
    project("v=2");
    sandbox.run("resolve").fails().says("has no sha256");
}

#[test]
fn a_nearer_lock_is_not_passed_over() {
    let sandbox = with_project(CCCL);
    let inside = |arguments: &str| sandbox.shell(&format!("mkdir -p sub; cd sub; $CUDAPIN {arguments}"));
    inside("lock --no-project --cuda 13.0.2 --component nvtx").succeeds();
    inside("resolve").fails().says("sub/cudapin.lock is nearer").says("--no-project");
    inside("resolve --no-project --locked").succeeds().says("nvtx");
}

#[test]
fn a_variable_that_the_project_file_rules_out_is_named() {
    let sandbox = with_project(CCCL);
    let variables =
        [("LOCAL_NCCL_PATH", "/nowhere"), ("HERMETIC_CUDNN_VERSION", "9.13.0"), ("TF_CUDA_VERSION", "12.9.1")];
    let outcome = sandbox.command("resolve").envs(variables).outcome().succeeds();
    outcome.says("using the project file").says("ignoring TF_CUDA_VERSION, HERMETIC_CUDNN_VERSION, LOCAL_NCCL_PATH");
}

#[test]
fn the_version_none_switches_cuda_off() {
    let sandbox = with_project(CCCL);
    let without = |arguments| sandbox.command(arguments).env("HERMETIC_CUDA_VERSION", "None").outcome();
    without("fetch --out out").fails().says("HERMETIC_CUDA_VERSION switches CUDA off");
    without("run -- env").succeeds().never_says("CUDA_HOME");
    without("bazel --print -- build").succeeds().says("HERMETIC_CUDA_VERSION=none");
    without("list").succeeds();
    without("resolve --cuda 13.0.2").succeeds();
}
