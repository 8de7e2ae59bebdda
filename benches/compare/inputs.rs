//! The files that are served. The archives are made once, from NVIDIA's real files, and kept with the wheels.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::contenders::Work;
use crate::support::archives::{file, tar_header, xz, xz_in_blocks};
use crate::support::kit::{CUDA_13_SET, kit, wheel};
use crate::support::sandbox::Sandbox;

pub fn prepare() -> PathBuf {
    let (served, sandbox) = (kit("served"), Sandbox::new());
    let files = format!("{:?}/*.whl {:?}/*.whl {:?}/*.conda", kit("wheels"), kit("wheels-12.8.1"), kit("packages"));
    sandbox.shell(&format!("mkdir -p {served:?}; for file in {files}; do ln -f \"$file\" {served:?}; done")).succeeds();
    if served.join("ready").exists() {
        return served;
    }
    eprintln!("Making the archives, once. This takes some minutes.");
    sandbox
        .run(&format!("fetch --cuda 13.0.2 --component nvcc --parts tools --out tree --source {}", served.display()))
        .succeeds();
    let compress = format!(
        "tar -C tree -cf all.tar bin nvvm; xz -6 -T1 <all.tar >{served:?}/one-block.tar.xz & xz -6 -T2 <all.tar >{served:?}/many-blocks.tar.xz; wait $!"
    );
    sandbox.shell(&compress).succeeds();

    // Ten members that each hold the first archive, whose compressed stream can then be reused.
    let size = sandbox.path("all.tar").metadata().unwrap().len();
    for (name, in_blocks) in [("one-block", false), ("many-blocks", true)] {
        let compress = |bytes: &[u8]| if in_blocks { xz_in_blocks(bytes, 1 << 20) } else { xz(bytes) };
        let (stream, mut tenfold) = (
            fs::read(served.join(format!("{name}.tar.xz"))).unwrap(),
            File::create(served.join(format!("tenfold-{name}.tar.xz"))).unwrap(),
        );
        for index in 0..10 {
            tenfold
                .write_all(
                    &[&compress(tar_header(&file(&format!("bin/copy{index}.tar"), ""), size).as_bytes())[..], &stream]
                        .concat(),
                )
                .unwrap();
        }
        tenfold.write_all(&compress(&[0; 1024])).unwrap();
    }
    let mut nccl = zip::ZipArchive::new(File::open(wheel("nvidia_nccl_cu13-2.28.9")).unwrap()).unwrap();
    let mut tenfold = zip::ZipWriter::new(File::create(served.join("tenfold.whl")).unwrap());
    for index in 0..10 {
        tenfold
            .raw_copy_file_rename(
                nccl.by_name("nvidia/nccl/lib/libnccl.so.2").unwrap(),
                format!("nvidia/nccl/lib/libcopy{index}.so.2"),
            )
            .unwrap();
    }
    tenfold.finish().unwrap();
    fs::write(served.join("ready"), "").unwrap();
    served
}

/// NCCL for CUDA 12, NCCL for CUDA 13, and the CUDA 13 set.
pub fn wheel_work(sandbox: &Sandbox) -> [Work; 3] {
    // Naming the components also brings the static libraries that the others unpack.
    let all = "cccl,crt,cublas,cudart,cudnn,cufft,culibos,cupti,curand,cusolver,cusparse,nccl,nvcc,nvjitlink,nvml,nvptxcompiler,nvrtc,nvshmem,nvtx,nvvm,profiler_api";
    let selections = [
        "--cuda 12.9.1 --nccl 2.27.7 --component nccl".to_owned(),
        "--cuda 13.0.2 --nccl 2.28.9 --component nccl".to_owned(),
        format!("{CUDA_13_SET} --component {all}"),
    ];
    let mut works = selections.map(|selection| {
        let manifest = sandbox.run(&format!("resolve --json {selection}")).json();
        Work { files: manifest["components"].as_array().unwrap().iter().map(file_of).collect(), selection }
    });
    // For CUDA 12, Bazel and uv take only NCCL. For the headers that it includes, they would need the whole compiler.
    works[0].files.retain(|(name, _)| name.contains("nccl"));
    works
}

/// What a build needs of CUDA 12.8.1. Its compiler is in no wheel, so cudapin takes that from conda-forge, and the
/// others go without.
pub fn cuda_12_work(sandbox: &Sandbox) -> Work {
    let versions = "--cuda 12.8.1 --cudnn 9.10.2 --nccl 2.27.5 --nvshmem 3.3.9";
    let manifest = sandbox.run(&format!("resolve --json {versions} --parts headers,stubs")).json();
    let files = manifest["components"].as_array().unwrap().iter().map(file_of).collect();
    Work { selection: format!("{versions} --from wheels,conda --parts headers,tools,stubs"), files }
}

/// The name and digest of a component's file.
fn file_of(entry: &serde_json::Value) -> (String, String) {
    ["filename", "sha256"].map(|key| entry["archive"][key].as_str().unwrap().to_owned()).into()
}

/// Fetches one of the generated archives, as an override of a component that depends on no other.
pub fn override_work(served: &Path, name: &str, url: &str) -> Work {
    let sha256 = Sandbox::new().shell(&format!("sha256sum {:?}", served.join(name))).succeeds().stdout[..64].to_owned();
    Work {
        selection: format!("--cuda 13.0.2 --component nvvm --override nvvm={url}/{name}#sha256={sha256}"),
        files: vec![(name.to_owned(), sha256)],
    }
}
