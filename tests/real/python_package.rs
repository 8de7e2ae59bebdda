//! The Python package, and what is built on it: the scikit-build-core example and the GitHub Action.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::bazel::MODULE;
use crate::support::kit::{kit, python, wheel};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{Run, Sandbox};

/// The wheel that `pip wheel .` builds from this checkout.
///
/// It is a debug build, which reuses the dependencies that were compiled for the tests. It has a target folder of its
/// own, so that the binary which other tests are running is not replaced.
pub static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = temporary.join("python-package");
    std::fs::remove_dir_all(&folder).ok();
    let mut pip = Command::new(python());
    pip.args(["-m", "pip", "--isolated", "wheel", MODULE, "--no-deps", "--no-index", "--find-links"]);
    pip.arg(kit("build-wheels")).arg("--wheel-dir").arg(folder.join("dist"));
    pip.env("MATURIN_PEP517_ARGS", "--profile dev --offline").env("CARGO_TARGET_DIR", folder.join("target"));
    pip.env("CARGO_BUILD_BUILD_DIR", temporary.parent().unwrap()).outcome().succeeds();
    std::fs::read_dir(folder.join("dist")).unwrap().next().unwrap().unwrap().path()
});

/// Makes the environment `venv`, with these packages. The sandbox's PATH has no Rust.
fn install(sandbox: &Sandbox, packages: &str) {
    let pip = format!("{:?} --python venv/bin/python", kit("python/bin/pip"));
    let install = format!("{pip} install --quiet --no-index --find-links {:?} {packages}", kit("wheels"));
    sandbox.shell(&format!("rm -rf venv; {:?} -m venv --without-pip venv; {install}", python())).succeeds();
}

#[test]
fn the_package_works_without_rust() {
    let sandbox = Sandbox::new();
    install(&sandbox, &format!("{:?} {:?}", *PACKAGE, wheel("nvidia_nccl_cu13-2.28.9")));
    sandbox.shell("if command -v cargo; then exit 1; fi; venv/bin/cudapin list nccl").succeeds().says("2.28.9");
    let mut program = sandbox.program(sandbox.path("venv/bin/python"));
    program.arg(format!("{MODULE}/tests/e2e/python_package/use_api.py")).env("CUDAPIN_SOURCES", kit("wheels"));
    program.outcome().succeeds().says("Ran 9 tests");
}

#[test]
fn every_frontend_builds_the_scikit_build_example_in_isolation() {
    let (sandbox, nginx) = (Sandbox::new(), Nginx::serve(&kit("wheels")));
    let copy = format!("cp -R {MODULE:?}/examples/scikit-build example; rm -rf example/dist example/build");
    let name_gpus = "sed -i 's/components =/compute_capabilities = \"sm_90,sm_100\", &/' example/pyproject.toml";
    sandbox
        .shell(&format!("{copy}; {name_gpus}; mkdir index; ln -s {:?} {:?}/* index", *PACKAGE, kit("build-wheels")))
        .succeeds();
    install(&sandbox, &format!("{:?}", *PACKAGE));
    sandbox.shell("cd example; ../venv/bin/python -m cudapin.project >../manifest.json").succeeds();

    let frontends = [
        ("pip", "python -m pip wheel ./example --no-deps --wheel-dir pip"),
        ("build", "python -m build example --outdir build"),
        ("uv", "uv build example --out-dir uv --offline --no-index --find-links index"),
    ];
    for (folder, command) in frontends {
        let mut build = sandbox.program("bash");
        build.args(["-c", command]).env("PATH", format!("{}:/usr/bin:/bin", kit("python/bin").display()));
        build.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", sandbox.path("index")).env("CUDAPIN_SOURCES", &nginx.url);
        build.outcome().succeeds();
        let audit = format!("$CUDAPIN audit {folder}/*.whl --manifest manifest.json");
        sandbox.shell(&audit).succeeds().says("libnccl.so.2: its rpath reaches it, and it is required");
    }
    // The later builds find everything in the cache.
    let downloaded = total(&nginx.take_log());
    assert!((50_000_000..=90_000_000).contains(&downloaded), "{downloaded}");

    install(&sandbox, "uv/*.whl nvidia-nccl-cu13==2.28.9");
    let unpack = format!("unzip -qj {:?} '*/bin/cuobjdump'; chmod +x cuobjdump", wheel("nvidia_cuda_cuobjdump"));
    let kernels =
        sandbox.shell(&format!("{unpack}; ./cuobjdump --list-elf venv/lib/*/site-packages/nccl_example/libnative.so"));
    kernels.succeeds().says("sm_90").says("sm_100").never_says("sm_75");
    let import = "rm -rf cache; venv/bin/python -c 'import nccl_example; print(nccl_example.nccl_version())'";
    assert_eq!(sandbox.shell(import).succeeds().stdout, "2.28.9\n");
}

#[test]
fn the_steps_of_the_action_set_up_a_later_step() {
    let sandbox = Sandbox::new();
    let action = |later_step: &str| {
        let mut runner = sandbox.program(kit("python/bin/python"));
        runner.args([&format!("{MODULE}/tests/e2e/python_package/run_action.py"), MODULE, later_step]);
        runner
            .arg(format!("package={}", PACKAGE.display()))
            .args(["lock=my pins.lock", "arguments=--parts\nheaders,tools"]);
        runner.env("PATH", format!("{}:/usr/bin:/bin", python().parent().unwrap().display()));
        runner.env("PIP_NO_INDEX", "1").env("CUDAPIN_SOURCES", kit("wheels")).outcome()
    };
    action("true").fails().says("There is no lock at my pins.lock");
    let lock = "$CUDAPIN lock --lock 'my pins.lock' --cuda 13.0.2 --nccl 2.28.9 --component nccl,nvcc --no-part-pins";
    let digest = sandbox
        .shell(&format!("{lock}; (cat my*.lock; printf -- '--parts\\nheaders,tools\\n') | sha256sum"))
        .succeeds();
    let later_step = "cudapin verify \"$TREE\"; test \"$NCCL_HOME\" = \"$TREE\"; nvcc --version; echo '#include <nccl.h>' | g++ -xc++ -fsyntax-only -";
    let cache = format!("key=cudapin-X64-{} path={}", &digest.stdout[..64], sandbox.path("cache").display());
    action(later_step).succeeds().says(&cache);
}
