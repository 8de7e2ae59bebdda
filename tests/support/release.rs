//! A made-up CUDA release and NCCL version, newer than the catalog, in a sandbox's `files` folder.

use serde_json::{Value, json};

use super::archives::{Member, below, file, link, noise, tar, wheel, xz};
use super::sandbox::{Sandbox, sha256};

pub const SELECTION: &str = "--cuda 13.99.0 --nccl 2.99.0";
pub const NCCL_WHEEL: &str = "nvidia_nccl_cu13-2.99.0-py3-none-manylinux_2_18_x86_64.whl";

pub fn nccl_wheel(library: &[u8]) -> Vec<u8> {
    let members =
        [file("include/nccl.h", "nccl header"), file("include/__init__.py", ""), file("lib/libnccl.so.2", library)];
    wheel("nvidia_nccl_cu13-2.99.0", &below("nvidia/nccl", &members), &[])
}

impl Sandbox {
    /// NVIDIA's release list for one release, and an archive of its shape for each (key, platform, members).
    pub fn publish_archives(&self, release: &str, archives: &[(&str, &str, Vec<Member>)]) {
        let mut manifest = json!({"release_date": "2030-01-01", "release_label": release});
        for (key, platform, members) in archives {
            let version = format!("{}.1", release.rsplit_once('.').unwrap().0);
            let root = format!("{key}-{platform}-{version}-archive");
            let bytes = xz(&tar(&below(&root, &[&members[..], &[file("LICENSE", "terms")]].concat())));
            manifest[key]["version"] = version.into();
            manifest[key][platform] = json!({"relative_path": format!("{key}/{platform}/{root}.tar.xz"), "sha256": sha256(&bytes), "size": bytes.len().to_string()});
            self.write(&format!("files/{root}.tar.xz"), bytes);
        }
        self.write(&format!("files/redistrib_{release}.json"), Value::to_string(&manifest));
    }

    /// The toolkit as archives, and NCCL as a wheel whose library is `library`.
    pub fn publish(&self, library: &[u8]) {
        let cudart = vec![
            link("lib/libcudart.so", "libcudart.so.13"),
            link("lib/libcudart.so.13", "libcudart.so.13.99.1"),
            file("lib/libcudart.so.13.99.1", "runtime"),
            file("lib/libcudart_static.a", "static runtime"),
            file("lib/stubs/libcuda.so", "stub"),
            file("pkg-config/cudart.pc", "cudaroot=/usr/local"),
            file("include/cuda.h", "#define CUDA_VERSION 13990"),
        ];
        let archives = [
            ("cuda_cudart", cudart),
            ("cuda_crt", vec![file("include/crt/host_config.h", "crt")]),
            ("cccl", vec![file("include/cccl/cub/cub.cuh", "cub")]),
            (
                "cuda_nvcc",
                vec![
                    file("bin/nvcc", "compiler"),
                    file("bin/nvcc.profile", "TOP"),
                    file("include/fatbinary_section.h", ""),
                ],
            ),
            ("libnvvm", vec![file("nvvm/bin/cicc", "cicc"), file("nvvm/libdevice/libdevice.10.bc", "bitcode")]),
            ("libnpp", vec![file("include/npp.h", "npp"), file("lib/libnppc.so.13", "nppc")]),
        ];
        self.publish_archives("13.99.0", &archives.map(|(key, members)| (key, "linux-x86_64", members)));
        self.write(&format!("files/{NCCL_WHEEL}"), nccl_wheel(library));
    }

    /// NVSHMEM 3.1.1, whose wheel lacks the device library that its archive has.
    pub fn publish_nvshmem_without_device_code(&self) {
        let (name, header) = ("nvidia_nvshmem_cu13-3.1.1", |text| file("include/nvshmem.h", text));
        let members = below("nvidia/nvshmem", &[header("wheel"), file("lib/libnvshmem_host.so.3", "wheel")]);
        self.write(&format!("files/{name}-py3-none-manylinux_2_18_x86_64.whl"), wheel(name, &members, &[]));
        let device = ["a", "bc"].map(|ending| file(&format!("lib/libnvshmem_device.{ending}"), "archive"));
        self.publish_archives("3.1.1", &[("libnvshmem", "linux-x86_64", [&device[..], &[header("archive")]].concat())]);
    }

    /// Published and locked, with an empty cache. Returns NCCL's library.
    pub fn with_release(library_size: usize) -> (Self, Vec<u8>) {
        let (sandbox, library) = (Self::new(), noise(library_size, 1));
        sandbox.publish(&library);
        sandbox.run(&format!("lock {SELECTION}")).succeeds();
        sandbox.empty_cache();
        (sandbox, library)
    }

    pub fn empty_cache(&self) {
        std::fs::remove_dir_all(self.path("cache")).unwrap();
    }

    #[track_caller]
    pub fn assert_has_library(&self, out: &str, library: &[u8]) {
        assert!(
            std::fs::read(self.path(&format!("{out}/lib/libnccl.so.2"))).unwrap() == library,
            "the library has other bytes"
        );
        self.run(&format!("verify {out}")).succeeds();
    }
}
