//! An ELF file as the loader sees it: by its segments and their addresses, since a file needs no sections to load.

use object::elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as Le, Pod, ReadRef};

use super::Unreadable;

/// For each table, and for all names together. Those of the largest libraries in use have some tens of megabytes.
const MAX_TABLE_BYTES: u64 = 256_000_000;

pub type Result<T> = std::result::Result<T, Unreadable>;

pub struct Image<'a, R> {
    file: R,
    pub header: &'a FileHeader64<Le>,
    segments: &'a [ProgramHeader64<Le>],
    entries: &'a [Dyn64<Le>],
    strings: &'a [u8],
    /// Many entries may share one long name, so the bytes that are handed out have a limit too.
    name_bytes_left: u64,
}

impl<'a, R: ReadRef<'a>> Image<'a, R> {
    pub fn parse(file: R) -> Result<Self> {
        let start = file.read_bytes_at(0, 6).ok().filter(|start| start.starts_with(&elf::ELFMAG));
        let start = start.ok_or(Unreadable::Damaged("it is not an ELF file"))?;
        if start[4] == elf::ELFCLASS32.0 || start[5] == elf::ELFDATA2MSB.0 {
            return Err(Unreadable::Foreign);
        }
        let header = FileHeader64::<Le>::parse(file).map_err(|_| Unreadable::Damaged("its ELF header is not valid"))?;
        if ![elf::EM_X86_64, elf::EM_AARCH64].contains(&header.e_machine(Le)) {
            return Err(Unreadable::Foreign);
        }
        let cut_short = Unreadable::Damaged("it is cut short");
        let segments = header.program_headers(Le, file).map_err(|_| cut_short)?;
        let length = file.len().map_err(|()| cut_short)?;
        let mut image = Self { file, header, segments, entries: &[], strings: &[], name_bytes_left: MAX_TABLE_BYTES };
        // A file of debugging symbols keeps the entry, but has nothing in it.
        let dynamic = image.segments_of(elf::PT_DYNAMIC).find(|segment| segment.p_filesz(Le) > 0);
        let dynamic = dynamic.ok_or(Unreadable::NotDynamic)?;
        if image.segments_of(elf::PT_LOAD).any(|load| load.p_offset(Le).saturating_add(load.p_filesz(Le)) > length) {
            return Err(cut_short);
        }
        let entries: &[Dyn64<Le>] = image.array(dynamic.p_vaddr(Le), dynamic.p_filesz(Le) / 16)?;
        image.entries = entries.split(|entry| entry.tag(Le) == elf::DT_NULL).next().unwrap_or_default();
        let strings = image.value(elf::DT_STRTAB).zip(image.value(elf::DT_STRSZ));
        let (address, size) = strings.ok_or(Unreadable::Damaged("it has no string table"))?;
        image.strings = image.array(address, size)?;
        Ok(image)
    }

    pub fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = &'a ProgramHeader64<Le>> + use<'a, R> {
        self.segments.iter().filter(move |segment| segment.p_type(Le) == kind)
    }

    pub fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> + use<'a, R> {
        self.entries.iter().filter(move |entry| entry.tag(Le) == tag).map(|entry| entry.val(Le))
    }

    /// Of several entries with one tag, the loader takes the last.
    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).last()
    }

    pub fn name(&mut self, offset: impl Into<u64>) -> Result<String> {
        let name = self.strings.read_bytes_at_until(offset.into()..self.strings.len() as u64, 0);
        let name = name.map_err(|()| Unreadable::Damaged("a name lies outside its string table"))?;
        self.name_bytes_left = self.name_bytes_left.checked_sub(name.len() as u64 + 1).ok_or(TOO_LARGE)?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    pub fn array<T: Pod>(&self, address: u64, count: u64) -> Result<&'a [T]> {
        let size = count.checked_mul(size_of::<T>() as u64).filter(|size| *size <= MAX_TABLE_BYTES).ok_or(TOO_LARGE)?;
        if size == 0 {
            return Ok(&[]);
        }
        let (offset, _) = self.locate(address).filter(|(_, rest)| *rest >= size).ok_or(OUTSIDE)?;
        self.file.read_slice_at(offset, count as usize).map_err(|()| OUTSIDE)
    }

    /// For a table whose size is not stated: the bytes from `address` to the end of its segment, but at most `limit`.
    pub fn bytes_from(&self, address: u64, limit: u64) -> Result<&'a [u8]> {
        let (_, rest) = self.locate(address).ok_or(OUTSIDE)?;
        self.array(address, rest.min(limit))
    }

    /// An address's offset in the file, and how many bytes of its segment follow.
    fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.segments_of(elf::PT_LOAD).find_map(|load| {
            let within = address.checked_sub(load.p_vaddr(Le)).filter(|within| *within < load.p_filesz(Le))?;
            Some((load.p_offset(Le) + within, load.p_filesz(Le) - within))
        })
    }
}

pub const OUTSIDE: Unreadable = Unreadable::Damaged("one of its tables lies outside the file");
const TOO_LARGE: Unreadable = Unreadable::Damaged("its tables are larger than the limit of 256 MB");
