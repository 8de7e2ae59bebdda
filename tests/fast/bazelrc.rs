//! A `.bazelrc` against the variables of the shell, and at its largest.

use crate::support::sandbox::{Run, Sandbox};

fn workspace() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("MODULE.bazel", "");
    sandbox.write(
        ".bazelrc",
        "build:cuda --repo_env=HERMETIC_CUDA_VERSION=13.0.2\nbuild:tf --repo_env=TF_CUDA_VERSION=13.0.1\n",
    );
    sandbox
}

#[test]
fn an_older_variable_in_the_shell_loses_to_the_config_as_in_bazel() {
    let sandbox = workspace();
    let run = |arguments: &str| sandbox.command(arguments).env("TF_CUDA_VERSION", "12.9.1").outcome().succeeds();
    for (config, expected) in [("--config cuda", "13.0.2"), ("--config tf", "13.0.1"), ("", "12.9.1")] {
        assert_eq!(
            run(&format!("resolve --json --bazelrc .bazelrc {config}")).never_says("overrides").json()["cuda"],
            expected
        );
    }
    assert_eq!(run("bazel --print -- build --config=cuda").stdout, "bazel build --config=cuda\n");
    assert_eq!(
        run("bazel --print --bazelrc .bazelrc --config cuda -- build").stdout,
        "bazel build --repo_env=HERMETIC_CUDA_VERSION=13.0.2\n"
    );
}

#[test]
fn a_hermetic_variable_in_the_shell_loses_to_the_named_file_with_a_warning() {
    let sandbox = workspace();
    let run = |version: &str, arguments: &str| {
        sandbox.command(arguments).env("HERMETIC_CUDA_VERSION", version).outcome().succeeds()
    };
    let warning = "warning: HERMETIC_CUDA_VERSION=12.9.1 in the environment is ignored, since .bazelrc:1 sets";
    let resolve = "resolve --json --bazelrc .bazelrc --config cuda";
    assert_eq!(run("12.9.1", resolve).says(warning).json()["cuda"], "13.0.2");
    run("13.0.2", resolve).never_says("warning");
    run("12.9.1", &format!("{resolve} --cuda 13.0.1")).never_says("warning");
    // `cudapin bazel` makes a variable win, which is what JAX's `build.py` does with its flags.
    let passed_on = run("12.9.1", "bazel --print -- build --config cuda");
    passed_on.says("overrides 13.0.2 in ").says("--repo_env=HERMETIC_CUDA_VERSION=12.9.1");
}

#[test]
fn forty_five_thousand_configs_take_work_in_proportion() {
    let sandbox = Sandbox::new();
    let config =
        |number| format!("build:all --config=c{number}\nbuild:c{number} --repo_env=HERMETIC_CUDA_VERSION=13.0.2\n");
    sandbox.write("rc", (0..45_000).map(config).collect::<String>());
    // A limit on processor time, which a busy machine does not use up. Work that grows with the square needs minutes.
    let outcome = sandbox.shell("ulimit -t 30; $CUDAPIN resolve --json --bazelrc rc --config all");
    assert_eq!(outcome.json()["settings"]["cuda"]["origin"], "rc:90000");

    sandbox.write(
        "rc",
        format!(
            "test:none --x\n{}build:wide {}",
            "build:all --config=wide\n".repeat(40_000),
            "--config=none ".repeat(40_000)
        ),
    );
    sandbox.shell("ulimit -t 30; $CUDAPIN resolve --bazelrc rc --config all").fails().says("more than 1000000 options");
}
