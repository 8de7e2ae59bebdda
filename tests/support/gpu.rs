//! Made-up device code, drivers and GPUs. The real tests show that nvcc's files and NVIDIA's drivers read alike.

use super::sandbox::Sandbox;

/// One entry of a container.
#[derive(Clone)]
pub struct Code {
    pub kind: u16,
    pub architecture: u32,
    pub flags: u64,
    /// For PTX, that of its instruction set.
    pub version: (u16, u16),
    pub bytes: Vec<u8>,
}

impl Code {
    /// `name` is such as `90a`, and `cuda` such as 128 for CUDA 12.8.
    pub fn machine(name: &str, cuda: u32) -> Self {
        Self { kind: 2, version: (1, 7), bytes: cubin(".text.kernel", cuda), ..Self::ptx(name, (0, 0)) }
    }

    /// What a link by nvcc adds for its default GPU.
    pub fn empty(name: &str, cuda: u32) -> Self {
        Self { bytes: cubin(".nv.callgraph", cuda), ..Self::machine(name, cuda) }
    }

    pub fn ptx(name: &str, version: (u16, u16)) -> Self {
        let flags = [('a', 1 << 20), ('f', 1 << 21)].iter().find(|(letter, _)| name.ends_with(*letter));
        let architecture = name.trim_end_matches(['a', 'f']).parse().unwrap();
        let bytes = b".version 8.0\n.entry kernel() {}\n".to_vec();
        Self { kind: 1, architecture, flags: flags.map_or(0, |(_, flag)| *flag), version, bytes }
    }

    pub fn with_zstd(self) -> Self {
        Self { flags: self.flags | 0x8000, ..self }
    }

    fn encode(&self) -> Vec<u8> {
        let is_packed = self.flags & 0x8000 != 0;
        let mut payload = if is_packed { zstd::encode_all(&self.bytes[..], 1).unwrap() } else { self.bytes.clone() };
        let sizes = if is_packed { [payload.len(), self.bytes.len()] } else { [0, 0] };
        payload.resize(payload.len().next_multiple_of(8), 0);
        let mut entry = vec![0; 64];
        let mut put = |offset: usize, size: usize, value: u64| {
            entry[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
        };
        put(0, 2, self.kind.into());
        put(4, 4, 64);
        put(8, 8, payload.len() as u64);
        put(16, 4, sizes[0] as u64);
        put(24, 2, self.version.1.into());
        put(26, 2, self.version.0.into());
        put(28, 4, self.architecture.into());
        put(40, 8, self.flags);
        put(56, 8, sizes[1] as u64);
        [entry, payload].concat()
    }
}

pub fn container(entries: &[Code]) -> Vec<u8> {
    let entries: Vec<u8> = entries.iter().flat_map(Code::encode).collect();
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &(entries.len() as u64).to_le_bytes()[..], &entries].concat()
}

/// An ELF file for the GPU with one section, which also holds the sections' names.
fn cubin(section: &str, cuda: u32) -> Vec<u8> {
    let mut bytes = vec![0; 192];
    bytes[..9].copy_from_slice(b"\x7fELF\x02\x01\x01\x33\x07");
    let names = format!("\0{section}\0");
    let fields = [(18, 190), (20, cuda), (40, 64), (58, 64), (60, 2), (62, 1), (128, 1), (132, 3), (152, 192)];
    for (offset, value) in fields.into_iter().chain([(160, names.len() as u32)]) {
        bytes[offset] = value as u8;
    }
    [&bytes, names.as_bytes()].concat()
}

impl Sandbox {
    /// A library with this device code. `flags` are as for [`Sandbox::compile`].
    pub fn with_device_code(&self, section: &[u8], flags: &str) -> Vec<u8> {
        self.write("built/fatbin", section);
        let source = r#"__asm__(".section .nv_fatbin,\"a\"; .balign 8; .incbin \"fatbin\"; .previous");"#;
        self.compile("_kernels.so", source, &format!("-shared {flags}"))
    }

    /// Puts a driver's library into a folder, under the names that a real one has.
    pub fn mock_driver(&self, folder: &str, version: &str) {
        let library = self.compile_library("libcuda.so.1", "int calls = 1; int cuInit() { return calls; }", "");
        self.write(&format!("{folder}/libcuda.so.{version}"), library);
        self.shell(&format!("ln -sf libcuda.so.{version} {folder}/libcuda.so.1")).succeeds();
    }

    /// Puts an `nvidia-smi` into `smi`. Each GPU is given as its name, a comma and its compute capability.
    pub fn mock_nvidia_smi(&self, gpus: &[&str], driver: &str) {
        let lines: String = gpus.iter().map(|gpu| format!("echo '{gpu}, {driver}'\n")).collect();
        let query = "--query-gpu=name,compute_cap,driver_version --format=csv,noheader";
        self.script("smi/nvidia-smi", &format!("[ \"$*\" = '{query}' ] || exit 2\n{lines}"));
    }

    /// A machine with one GPU. Returns the shell's command that makes it visible.
    pub fn mock_machine(&self, gpu: &str, driver: &str) -> &'static str {
        self.mock_driver("driver", driver);
        self.mock_nvidia_smi(&[gpu], driver);
        "export PATH=$PWD/smi:$PATH LD_LIBRARY_PATH=driver"
    }
}
