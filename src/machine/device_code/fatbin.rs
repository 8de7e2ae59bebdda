//! Reads the containers in which nvcc stores device code. It reads their headers, and unpacks only a few small entries.
//!
//! A section is a run of containers, one for each compiled source file. A container holds that file's code once for each
//! architecture. NVIDIA does not document the layout, so a test compares this reader with `cuobjdump`.

use std::ops::Range;

use memchr::memmem;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, ReadRef};

use crate::catalog::gpus::{Architecture, Gpu};

const CONTAINER_MAGIC: u32 = 0xBA55_ED50;
const CONTAINER_HEADER: usize = 16;
const ENTRY_HEADER: usize = 64;
const MAX_ENTRY_HEADER: u64 = 1 << 20;

const KIND_PTX: u16 = 1;
const KIND_MACHINE_CODE: u16 = 2;
const KIND_LTO: u16 = 8;
/// Entries that `nvcc --concat` has compressed together.
const KIND_GROUP: u16 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SUFFIX_A: u64 = 1 << 20;
const FLAG_SUFFIX_F: u64 = 1 << 21;

/// Once a file is known to have kernels, a larger entry is taken to hold some too.
const SMALL_BYTES: u64 = 32_000;
/// No larger entry is unpacked.
const MAX_UNPACKED_BYTES: u64 = 64_000_000;
const MAX_UNPACKED_BYTES_OF_FILE: u64 = 2_000_000_000;
/// An entry that states a larger size is damaged.
const MAX_STATED_BYTES: u64 = 2_000_000_000;
const MAX_ENTRIES: usize = 500_000;

/// Why device code could not be read.
pub type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    MachineCode,
    /// With the major and minor version of its instruction set.
    Ptx(u16, u16),
    /// Input for link-time optimisation, which no driver runs.
    Lto,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// Such as 90.
    pub architecture: u32,
    pub suffix: Option<char>,
    pub is_zstd: bool,
    /// False for a source file with no kernels, and for the empty cubin that a link by nvcc adds.
    pub has_kernels: bool,
}

impl Entry {
    pub fn is_machine_code_for(&self, gpu: Gpu) -> bool {
        let architecture = Architecture { gpu: Gpu(self.architecture), suffix: self.suffix };
        self.kind == Kind::MachineCode && self.has_kernels && architecture.machine_code_runs_on(gpu)
    }
}

#[derive(Clone, Debug)]
pub struct Container {
    /// It is the input of a device link, whose result is another container.
    pub is_relocatable: bool,
    pub entries: Vec<Entry>,
}

/// Random access to a file that keeps nothing in memory, since a section may have a gigabyte.
pub trait Source {
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()>;
}

impl Source for std::fs::File {
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

impl Source for [u8] {
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let bytes = self.read_bytes_at(offset, buffer.len() as u64).map_err(|()| std::io::ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }
}

/// Collects the device code of one file.
#[derive(Default)]
pub struct Reader {
    pub containers: Vec<Container>,
    /// The newest CUDA release that an unpacked cubin names, as its major and minor version.
    pub release: Option<(u32, u32)>,
    /// The first entry that was passed over, in words.
    pub unknown: Option<String>,
    /// If set, the reading ends once none of these GPUs is left. One leaves when linked machine code for it is seen.
    sought: Option<Vec<Gpu>>,
    has_seen_kernels: bool,
    entry_count: usize,
    unpacked_bytes: u64,
}

/// The fields of an entry's first 64 bytes.
struct Header {
    kind: u16,
    /// The header's own size. Within a group, the offset of the entry's bytes in the group's.
    size: u64,
    /// With padding.
    payload_size: u64,
    compressed_size: u64,
    /// Where a further block of the header is described, or 0.
    extension: usize,
    version: (u16, u16),
    architecture: u32,
    flags: u64,
    unpacked_size: u64,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let number = |offset, size| number(bytes, offset, size);
        let (flags, payload_size) = (number(40, 8)?, number(8, 8)?);
        Ok(Self {
            kind: number(0, 2)? as u16,
            size: number(4, 4)?,
            payload_size,
            compressed_size: number(16, 4)?,
            extension: number(20, 4)? as usize,
            version: (number(26, 2)? as u16, number(24, 2)? as u16),
            architecture: number(28, 4)? as u32,
            flags,
            unpacked_size: if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 { payload_size } else { number(56, 8)? },
        })
    }
}

impl Reader {
    /// One that reads only until it has seen machine code for each of these GPUs.
    pub fn seeking(gpus: &[Gpu]) -> Self {
        Self { sought: Some(gpus.to_vec()), ..Self::default() }
    }

    /// Reads a section. After a failure, the containers before it remain.
    pub fn read_section<S: Source + ?Sized>(
        &mut self,
        file: &S,
        section: Range<u64>,
        is_relocatable: bool,
    ) -> Result<()> {
        let mut offset = section.start;
        while offset < section.end && !self.sought.as_ref().is_some_and(Vec::is_empty) {
            let header = read(file, offset, (section.end - offset).min(CONTAINER_HEADER as u64))?;
            // A linker may pad between containers.
            if header.iter().take(8).all(|byte| *byte == 0) {
                offset = skip_zeros(file, offset..section.end)?;
                continue;
            }
            if number(&header, 0, 4)? != u64::from(CONTAINER_MAGIC) || number(&header, 4, 4)? != 0x10_0001 {
                return Err("a container has an unknown format".into());
            }
            let start = offset + CONTAINER_HEADER as u64;
            offset = end_within(start, number(&header, 8, 8)?, section.end)?;
            self.count_entry()?;
            self.containers.push(Container { is_relocatable, entries: Vec::new() });
            self.read_entries(file, start..offset)?;
        }
        Ok(())
    }

    /// Reads a file that is one cubin, as a container of its own.
    pub fn read_cubin<S: Source + ?Sized>(&mut self, file: &S, size: u64) -> Result<()> {
        self.spend(size)?;
        let bytes = read(file, 0, size)?;
        let cubin = Cubin::parse(&bytes, false)?;
        self.release = self.release.max(cubin.release);
        let Cubin { architecture, suffix, has_kernels, .. } = cubin;
        let entry = Entry { kind: Kind::MachineCode, architecture, suffix, is_zstd: false, has_kernels };
        self.containers.push(Container { is_relocatable: false, entries: vec![entry] });
        Ok(())
    }

    fn read_entries<S: Source + ?Sized>(&mut self, file: &S, container: Range<u64>) -> Result<()> {
        let mut offset = container.start;
        while offset < container.end {
            let header = Header::parse(&read(file, offset, (container.end - offset).min(ENTRY_HEADER as u64))?)?;
            if !(ENTRY_HEADER as u64..=MAX_ENTRY_HEADER).contains(&header.size)
                || header.compressed_size > header.payload_size
                || header.unpacked_size > MAX_STATED_BYTES
            {
                return Err("an entry states impossible sizes".into());
            }
            let payload = end_within(offset, header.size, container.end)?;
            let end = end_within(payload, header.payload_size, container.end)?;
            let limit = if self.has_seen_kernels { SMALL_BYTES } else { MAX_UNPACKED_BYTES };
            let is_readable = [KIND_PTX, KIND_MACHINE_CODE, KIND_GROUP].contains(&header.kind);
            // PTX does not name its release, so a large one is not worth unpacking.
            let limit = if header.kind == KIND_PTX { limit.min(SMALL_BYTES * 32) } else { limit };
            let bytes = if is_readable && header.unpacked_size <= limit {
                Some(self.unpack(file, payload, &header)?)
            } else {
                None
            };
            let is_zstd = header.flags & FLAG_ZSTD != 0;
            if header.kind == KIND_GROUP {
                self.add_group(&read(file, offset, header.size)?, bytes.as_deref(), is_zstd)?;
            } else {
                self.add(&header, bytes.as_deref(), is_zstd)?;
            }
            offset = end;
        }
        Ok(())
    }

    /// After a group's own header come a count, a size, and the header of each member.
    fn add_group(&mut self, headers: &[u8], bytes: Option<&[u8]>, is_zstd: bool) -> Result<()> {
        let mut offset = ENTRY_HEADER + 8;
        for _ in 0..number(headers, ENTRY_HEADER, 4)? {
            let member = headers.get(offset..).ok_or(CUT_SHORT)?;
            let header = Header::parse(member)?;
            let own = bytes.map(|bytes| bytes.read_bytes_at(header.size, header.payload_size).map_err(|()| CUT_SHORT));
            self.add(&header, own.transpose()?, is_zstd)?;
            offset += member_header_size(member, &header)?;
        }
        Ok(())
    }

    /// `bytes` is `None` for an entry that was not unpacked.
    fn add(&mut self, header: &Header, bytes: Option<&[u8]>, is_zstd: bool) -> Result<()> {
        self.count_entry()?;
        let kind = match header.kind {
            KIND_MACHINE_CODE => Kind::MachineCode,
            KIND_PTX => Kind::Ptx(header.version.0, header.version.1),
            KIND_LTO => Kind::Lto,
            other => {
                self.unknown.get_or_insert_with(|| format!("an entry is of the unknown kind {other:#x}"));
                return Ok(());
            }
        };
        if !(10..1000).contains(&header.architecture) {
            return Err(format!("an entry is for the unknown architecture {}", header.architecture));
        }
        let container = self.containers.last_mut().expect("an entry is read within a container");
        let has_kernels = match (kind, bytes) {
            (Kind::Lto, _) => false,
            (_, None) => true,
            (Kind::Ptx(..), Some(text)) if memmem::find(text, b".version").is_none() => {
                return Err("an entry of PTX is damaged".into());
            }
            (Kind::Ptx(..), Some(text)) => memmem::find(text, b".entry").is_some(),
            (Kind::MachineCode, Some(bytes)) => {
                let cubin = Cubin::parse(bytes, container.is_relocatable)?;
                self.release = self.release.max(cubin.release);
                self.has_seen_kernels |= cubin.has_kernels;
                cubin.has_kernels
            }
        };
        let suffixes = [(FLAG_SUFFIX_A, 'a'), (FLAG_SUFFIX_F, 'f')];
        let suffix = suffixes.iter().find(|(flag, _)| header.flags & flag != 0).map(|(_, letter)| *letter);
        let entry = Entry { kind, architecture: header.architecture, suffix, is_zstd, has_kernels };
        if let Some(sought) = self.sought.as_mut().filter(|_| !container.is_relocatable) {
            sought.retain(|gpu| !entry.is_machine_code_for(*gpu));
        }
        container.entries.push(entry);
        Ok(())
    }

    fn unpack<S: Source + ?Sized>(&mut self, file: &S, offset: u64, header: &Header) -> Result<Vec<u8>> {
        self.spend(header.unpacked_size.max(header.compressed_size))?;
        let size = header.unpacked_size as usize;
        let unpacked = match header.flags & (FLAG_LZ4 | FLAG_ZSTD) {
            0 => return read(file, offset, header.payload_size),
            FLAG_LZ4 => lz4_flex::block::decompress(&read(file, offset, header.compressed_size)?, size).ok(),
            _ => zstd::bulk::decompress(&read(file, offset, header.compressed_size)?, size).ok(),
        };
        unpacked.ok_or_else(|| "a compressed entry is damaged".into())
    }

    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.unpacked_bytes += bytes;
        if bytes > MAX_UNPACKED_BYTES || self.unpacked_bytes > MAX_UNPACKED_BYTES_OF_FILE {
            return Err("it unpacks to more than the limit of 64 MB for one entry or 2 GB for all".into());
        }
        Ok(())
    }

    fn count_entry(&mut self) -> Result<()> {
        self.entry_count += 1;
        if self.entry_count > MAX_ENTRIES {
            return Err(format!("it has more than the limit of {MAX_ENTRIES} entries"));
        }
        Ok(())
    }
}

/// What the ELF file of machine code says about itself.
struct Cubin {
    has_kernels: bool,
    release: Option<(u32, u32)>,
    architecture: u32,
    suffix: Option<char>,
}

impl Cubin {
    fn parse(bytes: &[u8], is_relocatable: bool) -> Result<Self> {
        let damaged = |_| "an entry of machine code is damaged".to_owned();
        let header = FileHeader64::<Le>::parse(bytes).map_err(damaged)?;
        let sections = header.sections(Le, bytes).map_err(damaged)?;
        // Relocatable code keeps functions that no kernel calls. Only a kernel has a bank of parameters.
        let sign: &[u8] = if is_relocatable { b".nv.constant0." } else { b".text." };
        let mut names = sections.iter().filter_map(|section| sections.section_name(Le, section).ok());
        let has_kernels = names.any(|name| name.starts_with(sign));
        let (flags, version) = (number(bytes, 48, 4)? as u32, number(bytes, 20, 4)? as u32);
        if header.e_ident.abi_version < 8 {
            let release = (version >= 100).then_some((version / 10, version % 10));
            return Ok(Self { has_kernels, release, architecture: flags & 0xff, suffix: None });
        }
        let note = sections.section_by_name(Le, b".note.nv.tkinfo").and_then(|(_, note)| note.data(Le, bytes).ok());
        let note = String::from_utf8_lossy(note.unwrap_or_default());
        let after = |text: &str| note.split_once(text)?.1.split([',', ' ', '\0']).next();
        let release = || {
            let (major, minor) = after("release ")?.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        let suffix = after("-arch sm_").and_then(|name| name.chars().last()).filter(|last| "af".contains(*last));
        Ok(Self { has_kernels, release: release(), architecture: (flags >> 8) & 0xff, suffix })
    }
}

const CUT_SHORT: &str = "an entry is cut short";

/// A group's member does not state the size of its header, which ends with the last block that it points to.
fn member_header_size(member: &[u8], header: &Header) -> Result<usize> {
    // Each block is given by an offset and a length, and is followed by a zero byte and padding.
    let end_of = |field: usize| match (number(member, field, 4)?, number(member, field + 4, 4)?) {
        (0, _) => Ok(0),
        (offset, length) => Ok::<_, String>((offset + length + 1).next_multiple_of(8) as usize),
    };
    let extension = if header.extension == 0 { 0 } else { end_of(header.extension)?.max(header.extension + 8) };
    Ok(ENTRY_HEADER.max(extension).max(end_of(32)?).max(end_of(48)?))
}

/// The offset of the first block of 8 bytes in `range` that is not all zeros, or else its end.
fn skip_zeros<S: Source + ?Sized>(file: &S, range: Range<u64>) -> Result<u64> {
    const MAX_PADDING: u64 = 4096;
    let bytes = read(file, range.start, (range.end - range.start).min(MAX_PADDING + 8))?;
    match bytes.iter().position(|byte| *byte != 0) {
        Some(first) => Ok(range.start + first as u64 / 8 * 8),
        None if range.end - range.start <= MAX_PADDING => Ok(range.end),
        None => Err("a part of it is filled with zeros".into()),
    }
}

fn end_within(start: u64, size: u64, limit: u64) -> Result<u64> {
    start.checked_add(size).filter(|end| *end <= limit).ok_or_else(|| CUT_SHORT.into())
}

fn read<S: Source + ?Sized>(file: &S, offset: u64, size: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.fill(offset, &mut bytes).map_err(|_| CUT_SHORT)?;
    Ok(bytes)
}

/// A little-endian number of `size` bytes.
fn number(bytes: &[u8], offset: usize, size: usize) -> Result<u64> {
    let mut padded = [0; 8];
    padded[..size].copy_from_slice(bytes.get(offset..offset + size).ok_or(CUT_SHORT)?);
    Ok(u64::from_le_bytes(padded))
}
