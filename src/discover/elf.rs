//! Reads ELF files without loading them, and without reading more than is needed.

use std::fs::File;
use std::path::Path;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

type Header = FileHeader64<Endianness>;

const MAX_RODATA_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The folders that the loader searches: `DT_RUNPATH`, or without one `DT_RPATH`.
    pub search_path: Vec<String>,
}

/// `None` for anything but a dynamic 64-bit ELF file.
pub fn dynamic(file: File) -> Option<Dynamic> {
    let data = &ReadCache::new(file);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let (entries, strings) = sections.dynamic(endian, data).ok()??;
    let strings = sections.strings(endian, data, strings).ok()?;
    let values = |tag| {
        let tagged = entries.iter().filter(move |entry| entry.tag(endian) == tag);
        tagged
            .filter_map(|entry| entry.string(endian, strings).ok())
            .map(|text| String::from_utf8_lossy(text).into_owned())
    };
    let search_path = values(DT_RUNPATH).next().or_else(|| values(DT_RPATH).next()).unwrap_or_default();
    Some(Dynamic {
        soname: values(DT_SONAME).next(),
        needed: values(DT_NEEDED).collect(),
        search_path: search_path.split_terminator(':').map(str::to_owned).collect(),
    })
}

pub fn soname(path: &Path) -> Option<String> {
    dynamic(File::open(path).ok()?)?.soname
}

/// What follows `prefix` in each of the file's constant strings that holds it.
pub fn strings_after(path: &Path, prefix: &str) -> Option<Vec<String>> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let (_, section) = header.sections(endian, data).ok()?.section_by_name(endian, b".rodata")?;
    let bytes = (section.sh_size(endian) <= MAX_RODATA_BYTES).then(|| section.data(endian, data).ok())??;
    let rests = memchr::memmem::find_iter(bytes, prefix)
        .filter_map(|start| bytes[start + prefix.len()..].split(|byte| *byte == 0).next());
    Some(rests.map(|rest| String::from_utf8_lossy(rest).into_owned()).collect())
}
