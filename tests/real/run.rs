//! Builds under `run`, with the real compiler and build tools, in a shell that is set up for another CUDA.

use crate::support::archives::file;
use crate::support::bazel::MODULE;
use crate::support::kit::{kit, wheel};
use crate::support::sandbox::{Outcome, Sandbox};
use crate::support::shared;

/// A conda environment with CUDA 12.9 and another NCCL, and what its activation sets.
const MAKE_CONDA: &str =
    "$CUDAPIN fetch --cuda 12.9.1 --component cudart --parts headers,libs --out conda/targets/x86_64-linux
    mkdir conda/include; echo '#error the NCCL of conda' >conda/include/nccl.h";
const ACTIVATE_CONDA: &str = r#"other=$HOME/conda/targets/x86_64-linux
    export CFLAGS="-I$other/include -I$HOME/conda/include" LDFLAGS="-L$other/lib -L$other/lib/stubs" CPATH=$HOME/conda/include
    export CPPFLAGS=$CFLAGS CXXFLAGS=$CFLAGS"#;

const VERSIONS: &str = "#include <cuda_runtime_api.h>\n#include <nccl.h>\n#include <stdio.h>
int main(void) { int loaded; cudaRuntimeGetVersion(&loaded); printf(\"%d %d %d\\n\", CUDART_VERSION, loaded, NCCL_VERSION_CODE); }\n";
const MAKEFILE: &str = "by_make: main.o\n\tcc $(LDFLAGS) main.o -lcudart -o $@\n\
                        main.o: main.c\n\tcc $(CPPFLAGS) $(CFLAGS) -O2 -MD -c main.c\n-include main.d\n";
const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.25)\nproject(versions C)\nfind_package(cudapin REQUIRED)
set(CMAKE_SKIP_RPATH ON)\nadd_executable(by_cmake main.c)\ntarget_link_libraries(by_cmake CUDA::cudart)\n";

/// A script with the kit's files as sources, and the kit's CMake, Ninja and uv.
fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    let (tools, cache) = (kit("python/bin"), shared::cache());
    sandbox.shell_with_real_sources(&format!(
        "export PATH={tools:?}:$PATH CUDAPIN_CACHE_DIR={cache:?} CUDA_VISIBLE_DEVICES=; {script}"
    ))
}

#[test]
fn after_any_series_of_selections_and_shells_the_build_equals_a_clean_one() {
    let sandbox = Sandbox::new();
    shell(&sandbox, MAKE_CONDA).succeeds();
    let build = |project: &str, (cuda, nccl): (&str, &str), by_flags: bool, activate: &str| {
        for (name, text) in [("main.c", VERSIONS), ("Makefile", MAKEFILE), ("CMakeLists.txt", CMAKE_LISTS)] {
            if !sandbox.path(&format!("{project}/{name}")).exists() {
                sandbox.write(&format!("{project}/{name}"), text);
            }
        }
        let flags =
            if by_flags { format!("--cuda {cuda} --nccl {nccl} --component cudart,nccl") } else { String::new() };
        if !by_flags {
            sandbox.write(
                &format!("{project}/cudapin.toml"),
                format!("cuda = '{cuda}'\nnccl = '{nccl}'\ncomponents = ['cudart', 'nccl']"),
            );
        }
        let commands = "make -s; cmake -B build -GNinja -DCMAKE_BUILD_TYPE=Release >&2; cmake --build build >&2; ./by_make; build/by_cmake; cat by_make build/by_cmake | sha256sum";
        shell(&sandbox, &format!("{activate}\ncd {project}; $CUDAPIN run {flags} -- sh -ec '{commands}'"))
            .succeeds()
            .stdout
    };
    let selections = [
        (("13.0.2", "2.28.9"), "13000 13000 22809\n"),
        (("13.0.2", "2.27.7"), "13000 13000 22707\n"),
        (("13.5.1", "2.28.9"), "13050 13050 22809\n"),
        (("12.9.1", "2.27.7"), "12090 12090 22707\n"),
    ];
    let clean = selections.map(|(versions, printed)| {
        let result = build(&format!("clean-{}-{}", versions.0, versions.1), versions, true, "");
        assert!(result.starts_with(&printed.repeat(2)), "{result}");
        result
    });
    let mut random = fastrand::Rng::with_seed(2032);
    for (project, by_flags) in [("with_flags", true), ("with_file", false)] {
        for round in 0..6 {
            let (chosen, activate) =
                (random.usize(..selections.len()), if round == 0 || random.bool() { ACTIVATE_CONDA } else { "" });
            assert_eq!(
                build(project, selections[chosen].0, by_flags, activate),
                clean[chosen],
                "{project}, round {round}"
            );
        }
    }
}

#[test]
fn the_readmes_program_starts_and_a_cmake_folder_does_not_outlive_its_nvcc() {
    let sandbox = Sandbox::new();
    let run = |cuda: &str, command: &str| {
        shell(&sandbox, &format!("$CUDAPIN run --cuda {cuda} --component nvcc -- {command}"))
    };
    let hello = format!("nvcc --run --cudart shared -o hello {MODULE:?}/examples/hello/hello.cu");
    run("13.0.2", &hello).succeeds().says("Hello from CUDA 13.0.").says("There is no GPU");

    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(empty CXX CUDA)");
    run("13.0.2", "cmake -B build").succeeds();
    run("13.0.2", "cmake --build build").succeeds();
    run("13.0.2 --compute-capabilities sm_90", "cmake -B build").fails().says("the GPUs 75, and the selection names");
    run("13.0.2 --gcc auto", "cmake -B build").fails().says("and the selection has a pinned gcc");
    run("13.5.1", "cmake --build build").fails().says("was configured for nvcc 13.0.88").says("`cmake --fresh`");
}

#[test]
fn the_selections_compiler_and_headers_win_in_nvcc() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "version.cu",
        "#include <nccl.h>\n#define TEXT(a) #a\n#define SHOW(a) TEXT(a)\nSHOW(result __GNUC__ NCCL_MINOR)",
    );
    sandbox.script("show", "{ nvcc -E version.cu; g++ -xc++ -E version.cu; } | grep -o 'result [0-9]* [0-9]*' | xargs");
    let outer = "$CUDAPIN run --cuda 13.0.2 --nccl 2.28.9 --component nvcc,nccl --gcc 14 --";
    let script = format!(
        "export NVCC_PREPEND_FLAGS=' -ccbin=/usr/bin/g++'; {outer} ./show
        {outer} $CUDAPIN run --cuda 13.0.2 --nccl 2.27.7 --component nccl -- ./show"
    );
    assert_eq!(shell(&sandbox, &script).succeeds().stdout, "result 14 28 result 14 28\nresult 14 27 result 14 27\n");
    let other_release = format!("{outer} $CUDAPIN run --cuda 13.5.1 --nccl 2.27.7 --component nccl -- ./show");
    shell(&sandbox, &other_release).fails().says("would take its own headers").says("add nvcc");
}

#[test]
fn a_prewarmed_cache_has_the_real_runtime_and_a_locked_build_starts_on_the_installed_libraries() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "#include <nccl.h>\nint main(void) { int version; ncclGetVersion(&version); return version % 100; }",
    );
    let script = format!(
        "export CUDAPIN_CACHE_DIR=$PWD/cache VIRTUAL_ENV={:?}
         $CUDAPIN lock --python $VIRTUAL_ENV --component cudart,nccl --parts headers,stubs --no-part-pins
         $CUDAPIN prewarm --locked
         $CUDAPIN run --locked --offline -- sh -c 'cc main.c -Wl,--no-as-needed -lnccl -lcudart -o main; ./main'",
        kit("torch")
    );
    assert_eq!(shell(&sandbox, &script).status, Some(9));
}

#[test]
fn cudnns_own_libraries_link_against_its_stub() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "#include <cudnn.h>\nint main(void) { return cudnnBackendFinalize(0); }");
    let link = "cc main.c -lcudnn_graph -lcudnn_engines_precompiled -o main; readelf -d main";
    let run = format!("$CUDAPIN run --cuda 13.0.2 --cudnn 9.13.0 --component cudnn -- sh -ec '{link}'");
    shell(&sandbox, &run).succeeds().says("[libcudnn.so.9]").says("there are only link stubs of");
}

#[test]
fn a_device_without_a_driver_is_no_gpu() {
    let (sandbox, _) = Sandbox::with_release(100);
    sandbox.compile_library("libcuda.so.1", "int state = 1; int cuInit() { return state; }", "");
    let show = "$CUDAPIN run --cuda 13.99.0 --component nvcc --parts headers,tools -- sh -c 'echo ${FORCE_CUDA-unset} ${TORCH_CUDA_ARCH_LIST-unset}'";
    // The machine's own driver, if it has one, is hidden behind a file that is no library.
    sandbox.write("none/libcuda.so.1", "");
    sandbox.script(
        "inside",
        &format!(
            "mkdir dev; touch dev/null dev/nvidiactl; mount --bind /dev/null dev/null; mount --rbind dev /dev
         LD_LIBRARY_PATH=none {show}; LD_LIBRARY_PATH=built {show}"
        ),
    );
    let printed = sandbox.shell("unshare --map-root-user --mount ./inside").succeeds().stdout;
    assert_eq!(printed, "1 7.5;8.0;9.0;10.0;12.0+PTX\nunset unset\n");
}

#[test]
fn every_frontend_builds_in_isolation_with_the_matched_torch() {
    let sandbox = Sandbox::new();
    sandbox.new_venv();
    for version in ["2.11.0", "2.12.0"] {
        let text = format!("__version__ = '{version}'\ncuda = '13.0'\n");
        sandbox.publish_wheel(&format!("torch-{version}"), &[file("torch/version.py", text)], &[]);
    }
    sandbox.pip_install(&format!("torch==2.11.0 {:?}", wheel("nvidia_cuda_runtime-13.0.96"))).succeeds();
    sandbox.write(
        "project/pyproject.toml",
        "[build-system]\nrequires = ['torch']\nbuild-backend = 'backend'\nbackend-path = ['.']",
    );
    let backend = "def build_wheel(*arguments, **more):\n    from torch.version import __version__\n    raise SystemExit('built with ' + __version__)";
    sandbox.write("project/backend.py", backend);
    let newest_pip = format!("env PYTHONPATH={:?} python -m pip", kit("newest-pip"));
    let run = |command: &str| {
        // pip and uv split their variables at spaces.
        let run = "$CUDAPIN run --cache-dir 'my cache' --cuda 13.0.2 --python venv --component cudart";
        shell(&sandbox, &format!("export PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD/index; {run} -- {command}"))
    };
    for command in [
        &format!("{:?} wheel ./project", kit("python/bin/pip")),
        &format!("{newest_pip} wheel ./project"),
        &format!("{newest_pip} wheel --no-build-isolation ./project"),
        "pyproject-build --wheel project",
        "uv build --wheel --offline --no-index --find-links index project",
    ] {
        run(command).says("built with 2.11.0");
    }
    sandbox.write("site.txt", "torch<2");
    sandbox
        .write(".config/pip/pip.conf", format!("[global]\nbuild-constraint = {}", sandbox.path("site.txt").display()));
    run(&format!("{newest_pip} wheel ./project")).says("torch<2").never_says("built with");
    sandbox.write(".config/pip/pip.conf", "[global]\nno-build-isolation = false");
    run(&format!("{newest_pip} wheel ./project")).says("built with 2.11.0");
}

#[test]
fn with_the_manuals_setting_ccache_hits_after_the_tree_is_written_again() {
    let sandbox = Sandbox::new();
    sandbox.write("kernel.cu", "__global__ void Nothing() {}");
    let compile = "$CUDAPIN run --cuda 13.0.2 --component nvcc -- ccache nvcc -c kernel.cu";
    let script = format!(
        "export CCACHE_COMPILERCHECK=content; {compile}; rm -r $($CUDAPIN run --cuda 13.0.2 --component nvcc -- printenv CUDAPIN_TREE); {compile}; ccache --print-stats"
    );
    let statistics = shell(&sandbox, &script).succeeds().says("cache_miss\t1\n").stdout;
    assert!(
        statistics.contains("direct_cache_hit\t1\n") || statistics.contains("preprocessed_cache_hit\t1\n"),
        "{statistics}"
    );
}
