//! CMake, Meson and make on a fetched tree, with no setting but those of `cudapin env`.

use crate::support::bazel::MODULE;
use crate::support::kit::kit;
use crate::support::sandbox::{Outcome, Sandbox};
use crate::tree::fetch_real;

const SELECTION: &str = "--nccl 2.28.9 --component nvcc,cublas,nccl";

/// Each leaves the program at this path.
const BUILDS: [(&str, &str); 3] = [
    ("cmake -S project -B cmake; cmake --build cmake", "cmake/versions"),
    ("meson setup meson project; meson compile -C meson", "meson/versions"),
    ("make -C project", "project/versions"),
];

fn with_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -R {MODULE:?}/tests/e2e/build_systems project")).succeeds();
    sandbox
}

fn in_environment(sandbox: &Sandbox, script: &str) -> Outcome {
    sandbox.shell(&format!("PATH=$PATH:{:?}; eval \"$($CUDAPIN env cuda)\"; {script}", kit("python/bin")))
}

/// The driver is linked but never called, so its stub can stand in for it on a machine with no GPU.
fn stand_in_for_the_driver(sandbox: &Sandbox) {
    sandbox.shell("mkdir driver; cp cuda/lib/stubs/libcuda.so driver/libcuda.so.1").succeeds();
}

#[test]
fn every_build_system_links_against_a_tree_that_has_no_library() {
    for cuda in ["13.0.2", "13.5.1"] {
        let sandbox = with_project();
        fetch_real(&sandbox, &format!("--cuda {cuda} {SELECTION} --parts headers,tools,stubs --out cuda"));
        assert_eq!(sandbox.shell("find cuda/lib -maxdepth 1 -name '*.so*'").succeeds().stdout, "");
        stand_in_for_the_driver(&sandbox);
        fetch_real(
            &sandbox,
            &format!("--cuda {cuda} --nccl 2.28.9 --component cudart,cublas,nccl --parts libs --out run"),
        );
        for (build, program) in BUILDS {
            in_environment(&sandbox, build).succeeds();
            sandbox.shell(&format!("readelf -d {program}")).says("[libcuda.so.1]").never_says("stubs");
            assert_eq!(
                sandbox.shell(&format!("LD_LIBRARY_PATH=run/lib:driver {program}")).succeeds().stdout,
                "22809 13\n"
            );
        }
        in_environment(&sandbox, "cmake --install cmake --prefix site; readelf -d site/package/tools/versions")
            .succeeds()
            .says("[$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../../nvidia/nccl/lib]");
    }
}

#[test]
fn every_build_system_links_against_a_default_tree() {
    let sandbox = with_project();
    fetch_real(&sandbox, &format!("--cuda 13.0.2 {SELECTION} --out cuda"));
    stand_in_for_the_driver(&sandbox);
    for (build, program) in BUILDS {
        in_environment(&sandbox, &format!("{build}; LD_LIBRARY_PATH+=:driver {program}")).succeeds().says("22809 13\n");
        sandbox.shell(&format!("readelf -d {program}")).never_says("stubs");
    }
}
