//! The real wheels and programs that `tests/setup` installs.

use std::path::PathBuf;

/// The CUDA 13 set of docs/performance.md.
pub const CUDA_13_SET: &str = "--cuda 13.0.2 --cudnn 9.13.0 --nccl 2.28.9 --nvshmem 3.3.24";

pub fn kit(relative: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("CUDAPIN_TEST_KIT").expect("run tests/run or benches/run, which set CUDAPIN_TEST_KIT"),
    )
    .join(relative)
}

/// The one x86-64 wheel whose name starts so.
pub fn wheel(prefix: &str) -> PathBuf {
    let names =
        std::fs::read_dir(kit("wheels")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let found: Vec<_> = names.filter(|name| name.starts_with(prefix) && name.ends_with("x86_64.whl")).collect();
    assert_eq!(found.len(), 1, "{prefix}: {found:?}");
    kit("wheels").join(&found[0])
}

/// A Python that has pip and venv, by a path that needs no shim.
pub fn python() -> PathBuf {
    std::fs::canonicalize(kit("python/bin/python")).unwrap()
}
