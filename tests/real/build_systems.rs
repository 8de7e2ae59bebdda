//! Compilers and build systems on a fetched tree, on a machine that has another CUDA in the system's folders.

use crate::support::bazel::MODULE;
use crate::support::kit::kit;
use crate::support::sandbox::{CUDAPIN, Outcome, Run, Sandbox};
use crate::tree::fetch_real;

const SELECTION: &str = "--nccl 2.28.9 --component nvcc,cublas,nccl";
const STUBS: &str = "--parts headers,tools,stubs";
const WITH_ENV: &str = "eval \"$($CUDAPIN env \"$TREE\")\"";

/// Its libraries have the functions that the project calls, so a build that takes one of them still links.
const MAKE_DECOY: &str = r#"
    mkdir -p decoy/lib/x86_64-linux-gnu decoy/include decoy/local/cuda/bin
    echo 'int cuInit, ncclGetVersion, cublasGetProperty, cudaRuntimeGetVersion;' | sed 's/[,;]/(){} int/g; s/ int$//' >decoy.c
    for name in cublas cublasLt cuda cudart nccl; do
      cc -shared -fPIC decoy.c -Wl,-soname,libdecoy_$name.so.12 -o decoy/lib/x86_64-linux-gnu/lib$name.so
    done
    for name in cublas_v2 cuda cuda_runtime cuda_runtime_api nccl; do echo '#error decoy' >decoy/include/$name.h; done
    install /bin/false decoy/local/cuda/bin/nvcc
    cp -R decoy/lib/x86_64-linux-gnu decoy/local/cuda/lib64; cp -R decoy/lib/x86_64-linux-gnu decoy/local/lib
    cp -R decoy/include decoy/local/cuda"#;

/// The variables of a user of the decoy.
const DECOY_VARIABLES: &str = "export CUDACXX=/usr/local/cuda/bin/nvcc CUDAToolkit_ROOT=/usr/local/cuda \
    CUDA_HOME=/usr/local/cuda LIBRARY_PATH=/usr/local/cuda/lib64 LDFLAGS=-L/usr/local/cuda/lib64 PATH=/usr/local/cuda/bin:$PATH";

fn with_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -R {MODULE:?}/tests/e2e/build_systems project; {MAKE_DECOY}")).succeeds();
    sandbox
}

/// Runs the script in a mount namespace of its own, in which `/usr` also holds the decoy.
fn beside_decoy(sandbox: &Sandbox, tree: &str, script: &str) -> Outcome {
    let script = format!("mount -t overlay none -o lowerdir=$PWD/decoy:/usr /usr; {script}");
    let mut unshare = sandbox.program("unshare");
    unshare.args(["--map-root-user", "--mount", "bash", "-ec", &script]);
    unshare.env("PATH", format!("{}:/usr/bin:/bin", kit("python/bin").display()));
    unshare.env("CUDAPIN", CUDAPIN).env("TREE", sandbox.path(tree)).outcome()
}

fn cmake(version: &str, source: &str, options: &str) -> String {
    let cmake =
        if version == "4" { kit("python/bin/cmake") } else { kit(&format!("cmake-{version}/cmake/data/bin/cmake")) };
    format!("{cmake:?} -S {source} -B . -DCMAKE_BUILD_TYPE=Release {options}; {cmake:?} --build .")
}

/// Builds in the new folder `out`, and checks that the results name no stub and no decoy, and run on the libraries in
/// the tree `libs`. Returns what the results need.
fn build(sandbox: &Sandbox, tree: &str, out: &str, script: &str) -> String {
    beside_decoy(sandbox, tree, &format!("mkdir -p {out}; cd {out}; {script}")).succeeds();
    let mut needs = String::new();
    for result in ["libcore.so", "indirect", "versions"].map(|name| format!("{out}/{name}")) {
        if result.ends_with("versions") && !sandbox.path(&result).exists() {
            continue;
        }
        sandbox.shell(&format!("readelf -d {result}")).succeeds().never_says("decoy").never_says("/stubs");
        needs += &sandbox.needs_of(&result);
        if !result.ends_with(".so") {
            let outcome = sandbox.shell(&format!("LD_LIBRARY_PATH=libs/lib:driver:{out} {result}")).succeeds();
            assert_eq!(outcome.stdout, "22809 13\n", "{result}");
        }
    }
    for library in ["libcublas.so.13", "libnccl.so.2", "libcuda.so.1", "libcudart.so.13"] {
        assert!(needs.contains(&format!("[{library}]")), "{out}: {needs}");
    }
    needs
}

/// The trees `lean` and `libs`. The driver is never called, so its stub can stand in for it on a machine with no GPU.
fn fetch_both(sandbox: &Sandbox, cuda: &str) {
    fetch_real(sandbox, &format!("--cuda {cuda} {SELECTION} {STUBS} --out lean"));
    fetch_real(sandbox, &format!("--cuda {cuda} {SELECTION} --out libs --link-mode hardlink"));
    sandbox.shell("mkdir driver; cp lean/lib/stubs/libcuda.so driver/libcuda.so.1").succeeds();
}

#[test]
fn stubs_give_the_same_program_as_the_libraries_in_every_build_system() {
    let sandbox = with_project();
    fetch_both(&sandbox, "13.0.2");
    let libraries = "-lcublas -lnccl -lcuda -lcudart";
    let by_hand = |compiler: &str, linker_options: &str| {
        format!(
            "{compiler} -O2 -shared ../project/core.cc -o libcore.so {libraries}
             {compiler} -O2 {linker_options} ../project/indirect.cc -o indirect -L. -lcore"
        )
    };
    let builds = [
        ("gcc", by_hand("g++ -fPIC", "$LDFLAGS")),
        ("clang", by_hand("clang++ -fPIC -fuse-ld=lld $LDFLAGS", "")),
        ("nvcc", by_hand("nvcc -cudart none -Xcompiler -fPIC", "")),
        ("make", "cp -R ../project/. .; make".into()),
        ("cmake3", cmake("3.28", "../project", "")),
        ("cmake4", cmake("4", "../project/plain", "")),
        ("meson", "meson setup --buildtype release . ../project; ninja".into()),
    ];
    for (name, script) in builds {
        // A plain g++ is given no options, so only search paths can lead it to the tree.
        let script = format!("{DECOY_VARIABLES}; {WITH_ENV}; {script}");
        let [lean, libs] = ["lean", "libs"].map(|tree| build(&sandbox, tree, &format!("{name}-{tree}"), &script));
        assert_eq!(lean, libs, "{name}");
    }
    beside_decoy(&sandbox, "lean", "cmake --install cmake3-lean --prefix site; readelf -d site/package/tools/versions")
        .succeeds()
        .says("[$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../../nvidia/nccl/lib]");
    // Without the tree, the same command does take the decoy.
    let control = "echo 'int cuInit(); int main() { cuInit(); }' | gcc -xc - -lcuda -o control; readelf -d control";
    beside_decoy(&sandbox, "lean", control).succeeds().says("libdecoy_cuda");
}

#[test]
fn the_newest_cuda_is_found_without_env_and_by_older_means() {
    let sandbox = with_project();
    fetch_both(&sandbox, "13.5.1");
    let by_prefix = "-DCMAKE_PREFIX_PATH=$TREE -DCMAKE_CUDA_COMPILER=$TREE/bin/nvcc";
    build(&sandbox, "lean", "package", &cmake("3.25", "../project", by_prefix));

    sandbox.write(
        "old/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(old CXX)\nfind_package(CUDA REQUIRED)\nmessage(\"${CUDA_CUBLAS_LIBRARIES}\")",
    );
    let old = format!("{WITH_ENV}; mkdir old/build; cd old/build; {}", cmake("3.25", "..", ""));
    beside_decoy(&sandbox, "lean", &old).succeeds().says("/lean/lib64/libcublas.so");
    // PyTorch knows only CUDA_HOME.
    let torch = "g++ -shared -fPIC -I$TREE/include project/core.cc -L$TREE/lib64 -lcudart -lcublas; readelf -d a.out";
    beside_decoy(&sandbox, "lean", torch).succeeds().says("[libcublas.so.13]").never_says("decoy");
}

#[test]
fn a_build_folder_follows_its_tree_from_stubs_to_libraries_in_a_path_with_a_space() {
    let sandbox = with_project();
    fetch_both(&sandbox, "13.0.2");
    let tree = "my trees/cuda";
    let fetch = |parts: &str| {
        let mut command = sandbox.command(&format!("fetch --cuda 13.0.2 {SELECTION} {parts} --out"));
        command.arg(tree).env("CUDAPIN_SOURCES", kit("wheels")).outcome().succeeds();
    };
    let with_cmake = format!("{WITH_ENV}; {}", cmake("4", "../project/plain", ""));
    fetch(STUBS);
    let needs = build(&sandbox, tree, "cmake", &with_cmake);
    build(&sandbox, tree, "make", &format!("{WITH_ENV}; cp -R ../project/. .; make"));
    build(&sandbox, tree, "meson", &format!("{WITH_ENV}; meson setup . ../project; ninja indirect"));
    fetch("");
    assert_eq!(build(&sandbox, tree, "cmake", &with_cmake), needs);
}
