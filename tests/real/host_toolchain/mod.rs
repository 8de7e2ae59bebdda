//! The pinned compilers, on a machine whose own are hidden.

mod arm_host;
mod cxx_runtime;
mod pinned_clang;

use crate::python_package::PACKAGE;
use crate::support::archives::{file, wheel};
use crate::support::bazel::MODULE;
use crate::support::kit::{kit, python};
use crate::support::nginx::{Nginx, total};
use crate::support::sandbox::{Outcome, Sandbox};

const TREE: &str = "a b/moved";

fn with_sources() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp {MODULE:?}/tests/e2e/host_toolchain/* .")).succeeds();
    sandbox
}

/// Runs the script with no compiler but that of the tree.
fn with_tree(sandbox: &Sandbox, tree: &str, script: &str) -> Outcome {
    let settings = format!("PATH={:?}:$PATH; eval \"$($CUDAPIN env '{tree}')\"", kit("python/bin"));
    sandbox.shell_without_compilers(&format!("{settings}\n{script}")).succeeds()
}

/// The minor version of the oldest manylinux that auditwheel allows the wheel, or a wheel of the library.
pub fn manylinux_of(sandbox: &Sandbox, path: &str) -> u32 {
    let name = if path.ends_with(".whl") { path } else { "a-1-py3-none-linux_x86_64.whl" };
    if name != path {
        let library = file("a/a.so", std::fs::read(sandbox.path(path)).unwrap());
        sandbox.write(name, wheel("a-1", &[library], &[]));
    }
    let shown = sandbox.shell(&format!("{:?} show {name}", kit("python/bin/auditwheel"))).succeeds().stdout;
    let tag = shown.split("\"manylinux_2_").nth(1).unwrap_or_else(|| panic!("{shown}"));
    tag.split('_').next().unwrap().parse().unwrap()
}

/// The library must meet this manylinux, and print this when a program of the machine's own compiler calls it.
fn check_library(sandbox: &Sandbox, manylinux: u32, printed: &str) {
    assert!(manylinux_of(sandbox, "libdescribe.so") <= manylinux);
    let facts = sandbox.shell("readelf -d libdescribe.so; nm -DC --defined-only libdescribe.so").succeeds();
    facts.says("Describe").never_says("PATH").says("[libstdc++.so.6]").never_says("__cxa_throw");
    let called = sandbox.shell("g++ caller.cc ./libdescribe.so -o caller; ./caller").succeeds();
    assert_eq!(called.stdout, printed);
}

/// One test, because each tree takes seconds to write.
#[test]
fn a_moved_tree_builds_portable_files_with_every_build_system() {
    let (sandbox, nginx) = (with_sources(), Nginx::serve(&kit("packages")));
    let selection = "--cuda 13.0.2 --nccl 2.28.9 --gcc auto --component nvcc,cublas,nccl --parts headers,tools,stubs";
    let fetch = format!("fetch {selection} --source {} --source {}", kit("wheels").display(), nginx.url);
    sandbox.run(&format!("{fetch} --out first")).succeeds().never_says("warning");
    let downloaded = total(&nginx.take_log());
    assert!((100_000_000..=150_000_000).contains(&downloaded), "{downloaded}");
    let size = sandbox.shell("du -sb first/gcc | cut -f1").succeeds().stdout;
    assert!(size.trim().parse::<u64>().unwrap() <= 400_000_000, "{size}");
    sandbox.shell(&format!("mkdir 'a b'; mv first '{TREE}'; $CUDAPIN verify '{TREE}'")).succeeds();
    sandbox.shell_without_compilers(&format!("$CUDAPIN env '{TREE}'")).succeeds().never_says("warning");

    with_tree(&sandbox, TREE, "$CXX -O2 -flto -shared -fPIC -Wl,-z,defs library.cc -o libdescribe.so");
    check_library(&sandbox, 28, "\"b\" 1.5 1 thrown\n");
    let notice = sandbox.read(&format!("{TREE}/licenses/gcc/NOTICE"));
    assert!(notice.contains("gcc_impl_linux-64 14.3.0: GPL-3.0") && notice.contains("sysroot_linux-64 2.28: LGPL-2.1"));
    let shared = "$CXX -shared -fPIC -fopenmp library.cc -L\"$CUDA_HOME/gcc/shared\" -Wl,-u,omp_get_num_threads; readelf -d a.out";
    with_tree(&sandbox, TREE, shared).says("[libstdc++.so.6]").says("[libgomp.so.1]");
    every_build_system_takes_it(&sandbox);
    the_scikit_build_example_is_portable(&sandbox);

    sandbox.run(&format!("{fetch} --out second")).succeeds();
    for (tree, out) in [(TREE, "one.so"), ("second", "other.so")] {
        with_tree(&sandbox, tree, &format!("nvcc -shared -Xcompiler -fPIC sum.cu -lcublas -o {out}; strip {out}"));
    }
    // CUB keeps the names of its own headers, for its messages.
    sandbox.shell("cmp one.so other.so; grep -q dispatch_reduce.cuh one.so").succeeds();
}

fn every_build_system_takes_it(sandbox: &Sandbox) {
    sandbox.shell(&format!("cp -R {MODULE:?}/tests/e2e/build_systems project")).succeeds();
    let libraries = "--cuda 13.0.2 --nccl 2.28.9 --component cudart,cublas,nccl --parts libs --out run";
    sandbox.shell_with_real_sources(&format!("$CUDAPIN fetch {libraries}")).succeeds();
    sandbox.shell(&format!("mkdir driver; cp '{TREE}/lib/stubs/libcuda.so' driver/libcuda.so.1")).succeeds();
    for (build, program) in [
        ("cmake -S project -B cmake; cmake --build cmake", "cmake/versions"),
        // Meson hands nvcc the path of a library in a form that nvcc splits at a space.
        (
            "ln -s \"$CUDA_HOME\" plain; eval \"$($CUDAPIN env plain)\"; meson setup meson project; meson compile -C meson",
            "meson/versions",
        ),
        ("make -C project", "project/versions"),
        // The real NCCL needs the shared libstdc++, which the linker must find too.
        (
            "nvcc -c project/main.cu; $CXX main.o run/lib/lib{nccl.so.2,cublas.so.13} -Wl,-rpath-link=run/lib -lcudart -lcuda",
            "./a.out",
        ),
    ] {
        with_tree(sandbox, TREE, build);
        let ran = sandbox.shell(&format!("LD_LIBRARY_PATH=run/lib:driver {program}; readelf -p .comment {program}"));
        ran.succeeds().says("22809 13\n").says("conda-forge gcc 14");
    }

    // Debian's Python keeps its headers in /usr/include, so the machine's compilers stay in sight.
    sandbox.write(
        "setup.py",
        "from setuptools import *\nsetup(name='a', ext_modules=[Extension('a', ['a.cc', 'library.cc'])])",
    );
    sandbox.write("a.cc", "#include <Python.h>\nPyModuleDef a{PyModuleDef_HEAD_INIT, \"a\"};\nPyMODINIT_FUNC PyInit_a() { return PyModule_Create(&a); }");
    let build = "/usr/bin/python3 setup.py -q build_ext -i; /usr/bin/python3 -c 'import a'; mv a.*.so a.so";
    sandbox.shell(&format!("eval \"$($CUDAPIN env '{TREE}')\"; {build}")).succeeds();
    assert!(manylinux_of(sandbox, "a.so") <= 28);
}

fn the_scikit_build_example_is_portable(sandbox: &Sandbox) {
    let copy = format!("cp -R {MODULE:?}/examples/scikit-build example; rm -rf example/dist example/build");
    sandbox.shell(&format!("{copy}; mkdir index; ln -s {:?} {:?}/* index", *PACKAGE, kit("build-wheels"))).succeeds();
    let build = "uv build --wheel example --offline --no-index --find-links index --out-dir";
    with_tree(sandbox, TREE, &format!("{build} by-variables"));
    sandbox.shell("sed -i 's/^cudapin = { /&gcc = \"auto\", /' example/pyproject.toml").succeeds();
    sandbox.shell_without_compilers(&format!("PATH={:?}:$PATH; {build} by-table", kit("python/bin"))).succeeds();

    for folder in ["by-variables", "by-table"] {
        let built = format!("{folder}/nccl_example-1.0-py3-none-linux_x86_64.whl");
        assert!(manylinux_of(sandbox, &built) <= 28);
        sandbox.shell(&format!("$CUDAPIN audit {built} --manifest '{TREE}'")).succeeds().says("libnccl.so.2");
        let install = format!("uv pip install -q --python venv --no-index --find-links {:?} {built}", kit("wheels"));
        let import = "venv/bin/python -c 'import nccl_example; print(nccl_example.nccl_version())'";
        let script = format!(
            "PATH={:?}:$PATH; {:?} -m venv --without-pip venv; {install} --reinstall-package nccl-example; {import}",
            kit("python/bin"),
            python()
        );
        assert_eq!(sandbox.shell(&script).succeeds().stdout, "2.28.9\n");
    }
}

#[test]
fn gcc_12_with_the_older_glibc_meets_manylinux_2014() {
    let sandbox = with_sources();
    sandbox.shell_with_real_sources("$CUDAPIN fetch --gcc 12 --glibc 2.17 --component gcc --out gcc").succeeds();
    with_tree(&sandbox, "gcc", "$CC --version; echo 'int main() {}' | $CC -xc - -fopenmp -latomic; ./a.out")
        .says("12.4.0");
    with_tree(&sandbox, "gcc", "$CXX -O2 -shared -fPIC -Wl,-z,defs stateless.cc -o libdescribe.so");
    check_library(&sandbox, 17, "1.5 thrown\n");

    // An error category of its own would make the library's error codes unequal to its caller's.
    with_tree(&sandbox, "gcc", "! $CXX -O2 -shared -fPIC library.cc").says("take glibc 2.28");
}

#[test]
fn the_cross_compiler_builds_a_kernel_that_starts_under_qemu() {
    let sandbox = with_sources();
    let selection = "--cuda 13.0.2 --gcc auto --platform aarch64 --component nvcc --parts headers,tools";
    sandbox.shell_with_real_sources(&format!("$CUDAPIN fetch {selection} --out arm")).succeeds();
    sandbox.write("kernel.cu", "__global__ void k() {}\nvoid Launch() { k<<<1, 1>>>(); }\n");
    let build = "$CXX -shared -fPIC library.cc -o libdescribe.so; nvcc kernel.cu caller.cc -L. -ldescribe -o caller";
    let start = "qemu-aarch64 -L arm/gcc/aarch64-conda-linux-gnu/sysroot -E LD_LIBRARY_PATH=. ./caller";
    with_tree(&sandbox, "arm", &format!("{build}; {start}")).says("\"b\" 1.5 1 thrown\n");
    assert!(!sandbox.path("arm/gcc/bin/gcc").exists());
}
