//! The GPU code in an ELF file: which GPUs it runs on, and from which driver on.

pub mod fatbin;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use fatbin::{Container, Entry, Kind, Reader};
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, ReadCache};
use serde::Serialize;

use crate::catalog::drivers::{self, LeastDriver};
use crate::catalog::gpus::{Architecture, Gpu};

const EM_CUDA: u16 = 190;

#[derive(Default)]
pub struct DeviceCode {
    containers: Vec<Container>,
    /// The CUDA release that compiled its machine code, as a major and a minor version.
    pub release: Option<(u32, u32)>,
    /// Why some of it could not be read. What is said of the file then holds only for the rest.
    pub unknown: Option<String>,
    /// The file is one cubin, which a program loads as data.
    pub is_cubin: bool,
}

/// How the modules of some files fare on one GPU. A module is the kernels of one source file, or of one device link.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Support {
    pub modules: usize,
    pub by_machine_code: usize,
    /// Those that have no machine code for the GPU, but PTX that the driver can compile for it.
    pub by_ptx: usize,
    /// The driver that this PTX needs.
    pub ptx_driver: Option<LeastDriver>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    All,
    Some,
    None,
}

impl DeviceCode {
    /// Gives no code for a file that is not a 64-bit ELF file.
    pub fn read(file: &File) -> Self {
        Self::read_with(Reader::default(), file)
    }

    /// Stops once it has seen machine code for each of these GPUs, which in a large library saves most of the time.
    pub fn read_until_served(file: &File, gpus: &[Gpu]) -> Self {
        Self::read_with(Reader::seeking(gpus), file)
    }

    fn read_with(mut reader: Reader, file: &File) -> Self {
        let layout = Layout::of(file);
        let is_cubin = matches!(layout, Ok(Layout::Cubin(_)));
        let outcome = layout.and_then(|layout| match layout {
            Layout::Cubin(size) => reader.read_cubin(file, size),
            Layout::Sections(sections) => sections
                .into_iter()
                .try_for_each(|(section, is_relocatable)| reader.read_section(file, section, is_relocatable)),
        });
        let Reader { containers, release, unknown, .. } = reader;
        Self { containers, release, unknown: outcome.err().or(unknown), is_cubin }
    }

    /// Whether a file has a section of device code, which takes far less time than reading it.
    pub fn is_in(path: &Path) -> bool {
        let layout = File::open(path).ok().and_then(|file| Layout::of(&file).ok());
        matches!(layout, Some(Layout::Sections(sections)) if !sections.is_empty())
    }

    /// Adds the code of another file, as if one file held both.
    pub fn extend(&mut self, other: Self) {
        self.containers.extend(other.containers);
        self.release = self.release.max(other.release);
    }

    pub fn has_kernels(&self) -> bool {
        self.with_kernels().next().is_some()
    }

    /// Whether there is anything to say about it.
    pub fn matters(&self) -> bool {
        self.has_kernels() || self.unknown.is_some()
    }

    /// How many entries it has of each name, such as `sm_90a`, `compute_120` or `lto_80`. Empty ones count too.
    pub fn entry_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for entry in self.entries() {
            *counts.entry(name_of(entry)).or_default() += 1;
        }
        counts
    }

    /// The architectures for which it has kernels in machine code.
    pub fn machine_code(&self) -> BTreeSet<Architecture> {
        let linked = self.containers.iter().filter(|container| !container.is_relocatable).flat_map(usable);
        linked.filter(|entry| entry.kind == Kind::MachineCode).map(architecture).collect()
    }

    pub fn ptx(&self) -> BTreeSet<Architecture> {
        self.with_kernels().filter(|entry| isa(entry).is_some()).map(architecture).collect()
    }

    /// Such as `machine code for sm_80, sm_90 and PTX for compute_90`.
    pub fn summary(&self) -> String {
        let listed = |kind: &str, prefix: &str, architectures: BTreeSet<Architecture>| {
            let names = crate::base::report::list(architectures.iter().map(|each| format!("{prefix}_{each}")));
            if names.is_empty() { format!("no {kind}") } else { format!("{kind} for {names}") }
        };
        format!("{} and {}", listed("machine code", "sm", self.machine_code()), listed("PTX", "compute", self.ptx()))
    }

    pub fn cuda_major(&self) -> Option<u32> {
        let of_ptx = self.entries().filter_map(isa).max().and_then(drivers::cuda_major_of_ptx);
        self.release.map(|(major, _)| major).max(of_ptx)
    }

    /// The oldest driver that runs its kernels on any GPU, with the reason in words that can follow "because".
    pub fn least_driver(&self) -> Option<(LeastDriver, String)> {
        self.with_kernels().next()?;
        let of_cuda =
            self.cuda_major().map(|major| (LeastDriver::for_cuda(major), format!("it is built with CUDA {major}")));
        let is_zstd = self.with_kernels().any(|entry| entry.is_zstd);
        let of_zstd = is_zstd.then(|| (LeastDriver::for_zstd(), "its device code is compressed with zstd".to_owned()));
        // A module with no machine code at all needs its PTX on every GPU.
        let lacks_machine_code = |container: &&Container| usable(container).all(|entry| isa(entry).is_some());
        let ptx_only = self.containers.iter().filter(lacks_machine_code);
        let of_ptx = ptx_only.filter_map(|container| usable(container).filter_map(isa).min()).max().map(|isa| {
            (LeastDriver::for_ptx(isa), format!("it has kernels only as PTX, of version {}.{}", isa.0, isa.1))
        });
        [of_ptx, of_zstd, of_cuda].into_iter().flatten().max_by_key(|(driver, _)| *driver)
    }

    pub fn support(&self, gpu: Gpu) -> Support {
        let modules = |is_relocatable: bool| {
            let is_wanted = move |container: &&Container| container.is_relocatable == is_relocatable;
            self.containers.iter().filter(is_wanted).filter(|container| usable(container).next().is_some())
        };
        let ptx_in = |container: &Container| {
            usable(container).filter(|entry| architecture(entry).ptx_runs_on(gpu)).filter_map(isa).min()
        };
        // A device link keeps no PTX. For a GPU that it lacks, the driver links that of the relocatable code.
        let relocatable: Vec<_> = modules(true).map(ptx_in).collect();
        let mut of_link = relocatable.iter().max().copied().flatten().filter(|_| !relocatable.contains(&None));
        let (mut support, mut newest_isa) = (Support::default(), None);
        let unlinked = Container { is_relocatable: false, entries: Vec::new() };
        let is_unlinked = !relocatable.is_empty() && modules(false).next().is_none();
        for container in modules(false).chain(is_unlinked.then_some(&unlinked)) {
            support.modules += 1;
            if container.entries.iter().any(|entry| entry.is_machine_code_for(gpu)) {
                support.by_machine_code += 1;
            } else if let Some(isa) = ptx_in(container).or_else(|| of_link.take()) {
                support.by_ptx += 1;
                newest_isa = newest_isa.max(Some(isa));
            }
        }
        Support { ptx_driver: newest_isa.map(LeastDriver::for_ptx), ..support }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.containers.iter().flat_map(|container| &container.entries)
    }

    fn with_kernels(&self) -> impl Iterator<Item = &Entry> {
        self.containers.iter().flat_map(usable)
    }
}

impl Support {
    /// That of two files together.
    pub fn and(self, other: Self) -> Self {
        Self {
            modules: self.modules + other.modules,
            by_machine_code: self.by_machine_code + other.by_machine_code,
            by_ptx: self.by_ptx + other.by_ptx,
            ptx_driver: self.ptx_driver.max(other.ptx_driver),
        }
    }

    pub fn share(self, count: usize) -> Share {
        match count {
            0 => Share::None,
            _ if count == self.modules => Share::All,
            _ => Share::Some,
        }
    }

    /// How many modules run, in either way.
    pub fn running(self) -> usize {
        self.by_machine_code + self.by_ptx
    }
}

/// Where a file has device code.
enum Layout {
    /// With its size.
    Cubin(u64),
    /// Each with whether it holds relocatable code.
    Sections(Vec<(Range<u64>, bool)>),
}

impl Layout {
    fn of(file: &File) -> fatbin::Result<Self> {
        let data = &ReadCache::new(file);
        let Some(header) = FileHeader64::<Le>::parse(data).ok().filter(|header| header.is_little_endian()) else {
            return Ok(Self::Sections(Vec::new()));
        };
        if header.e_machine(Le).0 == EM_CUDA {
            return Ok(Self::Cubin(file.metadata().map_err(|error| error.to_string())?.len()));
        }
        let table = header.sections(Le, data).ok().filter(|table| !table.is_empty());
        let table = table.ok_or("the file has no table of sections that could lead to it")?;
        let of_device_code = |section| {
            let is_relocatable = match table.section_name(Le, section).ok()? {
                b".nv_fatbin" => false,
                b"__nv_relfatbin" => true,
                _ => return None,
            };
            let (start, size) = SectionHeader::file_range(section, Le)?;
            Some((start..start.saturating_add(size), is_relocatable))
        };
        Ok(Self::Sections(table.iter().filter_map(of_device_code).collect()))
    }
}

fn usable(container: &Container) -> impl Iterator<Item = &Entry> {
    container.entries.iter().filter(|entry| entry.has_kernels)
}

fn architecture(entry: &Entry) -> Architecture {
    Architecture { gpu: Gpu(entry.architecture), suffix: entry.suffix }
}

/// The version of its instruction set, if it is PTX.
fn isa(entry: &Entry) -> Option<(u16, u16)> {
    if let Kind::Ptx(major, minor) = entry.kind { Some((major, minor)) } else { None }
}

fn name_of(entry: &Entry) -> String {
    let prefix = match entry.kind {
        Kind::MachineCode => "sm",
        Kind::Ptx(..) => "compute",
        Kind::Lto => "lto",
    };
    format!("{prefix}_{}", architecture(entry))
}
