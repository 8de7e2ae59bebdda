//! `run` beside other jobs, in another `run`, and in a build folder that remembers an earlier selection.

use super::{CUDA, command, run, tree};
use crate::support::archives::{below, file, wheel};
use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox};

const HEADER: &str = "\"$CUDA_HOME/include/crt/host_config.h\"";

/// NCCL 2.98.0 beside 2.99.0.
fn with_two_nccls() -> Sandbox {
    let (sandbox, _) = Sandbox::with_release(100);
    let name = "nvidia_nccl_cu13-2.98.0";
    let members = below("nvidia/nccl", &[file("include/nccl.h", "older header"), file("lib/libnccl.so.2", "")]);
    sandbox.write(&format!("files/{name}-py3-none-manylinux_2_18_x86_64.whl"), wheel(name, &members, &[]));
    sandbox.run("lock --cuda 13.99.0 --nccl 2.98.0").succeeds();
    sandbox
}

/// A locked project whose toolkit `older` has the older NCCL.
fn with_two_toolkits() -> Sandbox {
    let sandbox = with_two_nccls();
    let toolkits = "cuda = '13.99.0'\nnccl = '2.99.0'\n[toolkits.older]\ncuda = '13.99.0'\nnccl = '2.98.0'";
    sandbox.write("cudapin.toml", format!("components = ['nccl']\nparts = ['headers']\n{toolkits}"));
    sandbox.run("lock").succeeds();
    sandbox
}

fn with_nccl(version: &str) -> String {
    format!("--cuda 13.99.0 --nccl {version} --component nvcc,nccl --parts headers,tools")
}

#[test]
fn a_project_keeps_its_path_through_every_selection_and_only_what_differs_gets_a_new_time() {
    let sandbox = with_two_nccls();
    sandbox.write("project/Makefile", "");
    sandbox.write("project/build/Makefile", "");
    let show = |folder: &str, version: &str| {
        let script = "cd $CUDAPIN_TREE; echo $PWD; stat -c %y bin/nvcc include/nccl.h; cat include/nccl.h";
        let mut command = command(&sandbox, &with_nccl(version), script);
        command.current_dir(sandbox.path(folder)).env("CUDAPIN_LOCK", sandbox.path("cudapin.lock"));
        command.outcome().succeeds().stdout.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let [first, second, third] =
        [show("project", "2.99.0"), show("project/build", "2.98.0"), show("project", "2.99.0")];
    assert_eq!([&first[3], &second[3], &third[3]], ["nccl header", "older header", "nccl header"]);
    assert!(first[..2] == second[..2] && first[..2] == third[..2], "{first:?} {second:?}");
    assert!(first[2] < second[2] && second[2] < third[2], "{first:?} {second:?} {third:?}");
    assert_ne!(show("files", "2.99.0")[0], first[0], "another project has a tree of its own");
}

#[test]
fn an_inner_run_wins_and_leaves_the_outer_tree_alone() {
    let sandbox = with_two_nccls();
    // CMake names a tree with -isystem, which puts it behind all of CPATH.
    let inner = "echo '#include <nccl.h>' | cc -isystem $NCCL_HOME/include -E -P -; echo ${CUDAARCHS-unset}";
    sandbox.script("inner", inner);
    let script = format!(
        "{} run {} -- ./inner; cat $NCCL_HOME/include/nccl.h",
        env!("CARGO_BIN_EXE_cudapin"),
        with_nccl("2.98.0")
    );
    let outcome = run(&sandbox, &format!("{} --compute-capabilities sm_90", with_nccl("2.99.0")), &script);
    assert_eq!(outcome.succeeds().says("gets a spare tree").stdout, "older header\nunset\nnccl header");

    // A build folder that remembers the spare tree must not go on with it after the next change.
    assert_eq!(sandbox.names_in("cache/trees-v1").len(), 2);
    tree(&sandbox, &with_nccl("2.99.0"));
    assert_eq!(sandbox.names_in("cache/trees-v1").len(), 1);
}

#[test]
fn a_patch_stays_while_its_job_runs_and_the_next_job_does_not_see_it() {
    let (sandbox, _) = Sandbox::with_release(100);
    let other_job = format!("{} run {CUDA} -- sh -c 'cat {HEADER}'", env!("CARGO_BIN_EXE_cudapin"));
    let script = format!("chmod u+w {HEADER}; printf CRT >{HEADER}; {other_job}; cat {HEADER}");
    assert_eq!(run(&sandbox, CUDA, &script).succeeds().stdout, "crtCRT");
}

#[test]
fn verifying_the_cache_keeps_a_file_that_was_added_to_a_tree() {
    let (sandbox, _) = Sandbox::with_release(100);
    let added = format!("{}/include/mine.h", tree(&sandbox, CUDA));
    sandbox.write(&added, "my work");
    sandbox.run("cache verify").fails().says("mine.h was added").says("it may hold your work");
    assert_eq!(sandbox.read(&added), "my work");
    let outcome = run(&sandbox, CUDA, "true").succeeds();
    let kept = outcome.stderr.split_once("the edited tree is now ").unwrap().1.lines().next().unwrap();
    assert_eq!(sandbox.read(&format!("{kept}/include/mine.h")), "my work");
    sandbox.run("cache verify").succeeds();
}

#[test]
fn jobs_that_start_together_share_one_tree() {
    let (sandbox, _) = Sandbox::with_release(100);
    let script =
        format!("for job in 1 2 3 4 5 6; do $CUDAPIN run {CUDA} -- printenv CUDA_HOME & done | sort | uniq -c");
    let printed = sandbox.shell(&script).succeeds().never_says("spare").stdout;
    assert_eq!(printed.split_whitespace().collect::<Vec<_>>(), ["6", &tree(&sandbox, CUDA)]);
}

#[test]
fn objects_of_another_toolkit_stop_make() {
    let sandbox = with_two_toolkits();
    sandbox.script("bin/make", "echo \"main.o: $NCCL_HOME/include/nccl.h\" >obj/main.d");
    sandbox.write("obj/main.o", "");
    sandbox.run("run -- bin/make").succeeds();
    sandbox.run("run -- bin/make").succeeds();
    sandbox.run("run --toolkit older -- bin/make").fails().says("main.d says that its object was built with another");
    let script = |text: &str| run(&sandbox, "--toolkit older", text);
    script("rm -f log; bin/make").fails();
    script("rm obj/main.d; bin/make").succeeds();
    sandbox.run("run -- bin/make clean").succeeds();
    assert_eq!(script(&format!("{} resolve --json", env!("CARGO_BIN_EXE_cudapin"))).json()["nccl"], "2.98.0");
}

#[test]
fn a_cmake_folder_for_another_toolkit_or_other_gpus_stops_the_run() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.script("bin/cmake", "echo ran");
    let cmake = |arguments: &str| {
        sandbox.run(&format!("run {SELECTION} --component nvcc --parts headers,tools --compute-capabilities sm_90 -- bin/cmake {arguments}"))
    };
    sandbox.write("build/CMakeCache.txt", "CMAKE_CUDA_COMPILER:FILEPATH=/usr/local/cuda/bin/nvcc\n");
    cmake("--build build").fails().says("another toolkit, /usr/local/cuda").says("`cmake --fresh`");
    cmake("--fresh -B build").succeeds().says("ran");
    cmake("-B other").succeeds().says("ran");

    let own = format!("CMAKE_CUDA_COMPILER:FILEPATH={}/bin/nvcc", tree(&sandbox, CUDA));
    let with_gpus = |gpus: &str| format!("{own}\n//CUDA architectures\nCMAKE_CUDA_ARCHITECTURES:STRING={gpus}\n");
    sandbox.write("build/CMakeCache.txt", with_gpus("75"));
    cmake("-Bbuild").fails().says("the GPUs 75, and the selection names 90-real");
    sandbox.write("build/CMakeCache.txt", with_gpus("90-real"));
    cmake("-Bbuild").succeeds().says("ran");
}

#[test]
fn the_folder_of_a_preset_or_a_python_build_is_examined_too() {
    let sandbox = with_two_toolkits();
    sandbox.write("kept/pyproject.toml", "[tool.scikit-build]\nbuild-dir = 'out/{wheel_tag}'");
    sandbox.write("setup.py", "");
    sandbox.write(
        "base.json",
        r#"{"configurePresets": [{"name": "base", "binaryDir": "${sourceDir}/out/${presetName}"}]}"#,
    );
    sandbox.write(
        "CMakePresets.json",
        r#"{"include": ["base.json"], "buildPresets": [{"name": "all", "configurePreset": "old"}],
            "configurePresets": [{"name": "old", "inherits": "base"}, {"name": "new", "inherits": ["base"]}]}"#,
    );
    let entry = run(&sandbox, "", "echo NCCL:PATH=$CUDAPIN_TREE/include").succeeds().stdout;
    for folder in ["kept/out/cp311", "build/temp.linux", "out/old"] {
        sandbox.write(&format!("{folder}/CMakeCache.txt"), &entry);
    }
    for tool in ["cmake", "pip", "uv"] {
        sandbox.script(&format!("bin/{tool}"), "true");
    }
    for (command, folder) in [
        ("pip wheel ./kept", "kept/out/cp311"),
        ("uv build --wheel kept", "kept/out/cp311"),
        ("pip install -e .[test]", "build/temp.linux"),
        ("cmake --preset=old", "out/old"),
        ("cmake --build --preset all", "out/old"),
    ] {
        sandbox.run(&format!("run -- bin/{command}")).succeeds();
        let stale = format!("{folder} was configured for another toolkit");
        sandbox.run(&format!("run --toolkit older -- bin/{command}")).fails().says(&stale);
    }
    for elsewhere in ["pip wheel kept -Cbuild-dir=older", "pip install numpy", "uv build kept", "cmake --preset new"] {
        sandbox.run(&format!("run --toolkit older -- bin/{elsewhere}")).succeeds();
    }
}

/// CMake takes any other folder in this list for the compiler's own, and then gives `.cu` files no `-isystem` for it.
#[test]
fn the_host_compiler_knows_the_trees_headers_only_by_the_name_that_nvcc_gives_them() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.run(&format!("fetch {CUDA} --out out")).succeeds();
    sandbox.write("out/include/cuda_runtime.h", "");
    let script = r#"eval "$($CUDAPIN env out)"; set -- $NVCC_APPEND_FLAGS
        cc $1 -I$CUDA_HOME/targets/x86_64-linux/include -v -E - </dev/null 2>&1 | sed -n "/cccl$/d; s,^ $CUDA_HOME/,,p""#;
    assert_eq!(sandbox.shell(script).succeeds().stdout, "targets/x86_64-linux/include\n");
}
