//! The reader of device code against `cuobjdump`, and the rules for drivers against the real runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use serde_json::Value;

use crate::support::archives::{file, wheel};
use crate::support::kit::{self, kit};
use crate::support::sandbox::{Run, Sandbox};
use crate::tree::fetch_real;

fn with_cuobjdump() -> Sandbox {
    let sandbox = Sandbox::new();
    let unpack = format!("unzip -qj {:?} '*/bin/cuobjdump'; chmod +x cuobjdump", kit::wheel("nvidia_cuda_cuobjdump"));
    sandbox.shell(&unpack).succeeds();
    sandbox
}

/// What the audit says of each file with device code, whether or not the wheel passes.
fn audited(sandbox: &Sandbox, paths: &[String]) -> BTreeMap<String, Value> {
    let members: Vec<_> = paths.iter().map(|path| file(path, std::fs::read(sandbox.path(path)).unwrap())).collect();
    sandbox.write("a.whl", wheel("a-1", &members, &[]));
    let report: Value = serde_json::from_str(&sandbox.run("audit a.whl --json").stdout).unwrap();
    let files = report["wheels"][0]["files"].as_array().unwrap().iter();
    files.map(|file| (file["path"].as_str().unwrap().to_owned(), file.clone())).collect()
}

/// The name of each entry in cuobjdump's output, with the text that follows its heading.
fn entries(dump: &str) -> impl Iterator<Item = (String, &str)> {
    dump.split("Fatbin ").filter_map(|entry| {
        let kinds = [("elf code", "sm"), ("ptx code", "compute"), ("nvvm code", "lto")];
        let (_, prefix) = kinds.iter().find(|(heading, _)| entry.starts_with(heading))?;
        let architecture = entry.split_once("arch = ").unwrap().1.lines().next().unwrap().split_once('_').unwrap().1;
        Some((format!("{prefix}_{architecture}"), entry))
    })
}

#[track_caller]
fn assert_same_entries(sandbox: &Sandbox, path: &str, ours: &Value) {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for (name, _) in entries(&sandbox.shell(&format!("./cuobjdump -all {path}")).succeeds().stdout) {
        *counts.entry(name).or_default() += 1;
    }
    assert!(!counts.is_empty(), "{path}");
    assert_eq!((&ours["entries"], &ours["unknown"]), (&serde_json::json!(counts), &Value::Null), "{path}");
}

#[test]
fn cuobjdump_sees_the_same_code_in_what_each_nvcc_writes() {
    let sandbox = with_cuobjdump();
    sandbox
        .write("k.cu", "__global__ void scale(float *x) { *x *= 2; }\nvoid call(float *x) { scale<<<1, 1>>>(x); }\n");
    sandbox.write("host.cu", "void nothing() {}\n");
    for (cuda, from, special) in
        [("12.8.1", "conda,wheels", "100a"), ("13.0.2", "wheels", "100f"), ("13.5.1", "wheels", "120f")]
    {
        let packages = kit("packages");
        let selection = format!("--cuda {cuda} --from {from} --component nvcc --source {}", packages.display());
        fetch_real(&sandbox, &format!("{selection} --out cuda-{cuda}"));
        let (nvcc, concat) =
            (format!("cuda-{cuda}/bin/nvcc -Xcompiler -fPIC"), if cuda == "13.5.1" { "--concat" } else { "" });
        let gencode = |name: &str| format!("-gencode arch=compute_{name},code=[sm_{name},compute_{name}]");
        let (plain, several) = (gencode("80"), [gencode("80"), gencode("90a"), gencode(special)].join(" "));
        let script = format!(
            "mkdir {cuda}; link() {{ {nvcc} -shared \"${{@:2}}\" -o {cuda}/$1.so; }}
            {nvcc} -c k.cu {several} {concat} -lineinfo -Xfatbin -compress-all --compress-mode=size -o several.o; link several several.o
            {nvcc} -c k.cu {plain} -Xfatbin -compress-all --compress-mode=speed -o {cuda}/speed.o
            {nvcc} -c k.cu -arch=compute_86 -code=compute_86 --no-compress -o {cuda}/ptx.o
            {nvcc} -dc k.cu {plain} -o rdc.o; link rdc rdc.o -arch=sm_80
            {nvcc} -dc k.cu -gencode arch=compute_90,code=lto_90 -o lto.o; link lto lto.o -dlto -arch=sm_90
            {nvcc} -c host.cu {plain} -o {cuda}/host.o"
        );
        sandbox.shell(&script).succeeds();
        let paths =
            ["several.so", "speed.o", "ptx.o", "rdc.so", "lto.so", "host.o"].map(|name| format!("{cuda}/{name}"));
        let ours = audited(&sandbox, &paths);
        assert!(!ours.contains_key(&paths[5]), "a file with no kernels is listed");
        for path in &paths[..5] {
            assert_same_entries(&sandbox, path, &ours[path]);
            let dump = sandbox.shell(&format!("./cuobjdump -symbols {path}")).stdout;
            let with_kernels = entries(&dump).filter(|(_, symbols)| symbols.contains("STO_ENTRY"));
            let with_kernels: BTreeSet<_> = with_kernels.map(|(name, _)| name).collect();
            let listed: BTreeSet<String> = serde_json::from_value(ours[path]["machine_code"].clone()).unwrap();
            assert_eq!(listed, with_kernels, "{path}");
            assert!(path.ends_with("ptx.o") || ours[path]["compiled_by"] == cuda[..4], "{path}");
        }
        let drivers = [0, 1, 2].map(|index| ours[&paths[index]]["least_driver"].as_str().unwrap());
        let on_h100 = ours[&paths[3]]["gpus"].as_array().unwrap().iter().find(|gpu| gpu["gpu"] == "sm_90").unwrap();
        assert_eq!(
            (&on_h100["machine_code"], &on_h100["runs"]),
            (&"none".into(), &"all".into()),
            "PTX of relocatable code"
        );
        match cuda {
            "12.8.1" => assert_eq!(drivers, ["550", "525", "570"]),
            "13.0.2" => assert_eq!(drivers, ["580"; 3]),
            _ => assert_eq!(drivers[..2], ["580"; 2]),
        }
    }
}

/// The largest files of these projects take cuobjdump minutes. `CUDAPIN_TEST_LARGE_FILES=1` adds them.
#[test]
fn cuobjdump_sees_the_same_code_in_nccl_cublas_and_torch() {
    let sandbox = with_cuobjdump();
    let small =
        ["nvidia/nccl/lib/libnccl.so.2", "nvidia/cu13/lib/libcublas.so.13", "torch/lib/libtorch_cuda_linalg.so"];
    let large = ["nvidia/cu13/lib/libcublasLt.so.13", "torch/lib/libtorch_cuda.so"];
    for library in small.iter().chain(large.iter().filter(|_| std::env::var_os("CUDAPIN_TEST_LARGE_FILES").is_some())) {
        let name = library.rsplit('/').next().unwrap();
        let script = format!(
            "rm -f a.whl; ln -s {}/lib/*/site-packages/{library} {name}; mkdir -p a-1.dist-info; touch a-1.dist-info/METADATA
            zip -q0 a.whl {name} a-1.dist-info/METADATA",
            kit("torch").display()
        );
        sandbox.shell(&script).succeeds();
        let report: Value = serde_json::from_str(&sandbox.run("audit a.whl --json").stdout).unwrap();
        assert_same_entries(&sandbox, name, &report["wheels"][0]["files"][0]);
    }
}

#[test]
fn doctor_finds_a_driver_too_old_exactly_when_the_runtime_does() {
    const INSUFFICIENT_DRIVER: &str = "35\n";
    let mut verdicts = Vec::new();
    for (runtime, library) in [
        ("nvidia-cuda-runtime-cu12==12.9.79", "cuda_runtime/lib/libcudart.so.12"),
        ("nvidia-cuda-runtime==13.0.96", "cu13/lib/libcudart.so.13"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.new_venv();
        sandbox.pip_install(runtime).succeeds();
        let source = "int main(int n, char **words) { int (*count)(int *) = dlsym(dlopen(words[1], 2), \"cudaGetDeviceCount\"); \
            printf(\"%d\\n\", count(&n)); }";
        sandbox.compile("probe", &format!("#include <dlfcn.h>\n#include <stdio.h>\n{source}"), "-ldl");
        for branch in ["575", "595"] {
            // Copied, since the user below may not be allowed into the kit.
            let folder = kit(&format!("conda-compat{branch}/cuda-compat"));
            sandbox
                .shell(&format!(
                    "mkdir -p {branch}/cuda-compat; cp -d {}/libcuda.so* {branch}/cuda-compat",
                    folder.display()
                ))
                .succeeds();
            let variable = format!("export LD_LIBRARY_PATH=$PWD/{branch}/cuda-compat");
            let mut probe = sandbox.program("sh");
            probe.args(["-c", &format!("{variable}; built/probe venv/lib/python*/site-packages/nvidia/{library}")]);
            // For root, the driver would create its device files.
            if std::path::Path::new("/proc/self").metadata().unwrap().uid() == 0 {
                probe.uid(65534).gid(65534);
            }
            let is_refused = probe.outcome().succeeds().stdout == INSUFFICIENT_DRIVER;
            let diagnosis =
                sandbox.shell(&format!("{variable}; $CUDAPIN doctor --python venv")).says(&format!("driver {branch}."));
            assert_eq!(diagnosis.status, Some(is_refused.into()), "{}", diagnosis.stdout);
            verdicts.push(is_refused);
        }
    }
    assert_eq!(verdicts, [false, false, true, false]);
}
