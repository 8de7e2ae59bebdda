//! Reads ELF files without loading them, and without reading more of them than is needed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use memchr::memmem;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable};
use object::{Endianness, ReadCache, ReadRef};

type Header = FileHeader64<Endianness>;

/// Constant strings are searched in memory, so a larger `.rodata` section is left unread.
pub const MAX_RODATA_BYTES: u64 = 256 << 20;

/// Link stubs are far smaller than this, so larger files need not be searched for a stub's message.
const MAX_STUB_BYTES: u64 = 4 << 20;
/// What cudapin's stubs, and NVIDIA's stubs of the math libraries and of NVML, print when they are called.
const STUB_MESSAGES: [&str; 3] =
    [crate::stub::MARK, "You are running using the stub version of", "in GDK package is a stub library"];

/// What a file tells the dynamic loader.
#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The folders that the loader searches: `DT_RUNPATH` or, if there is none, `DT_RPATH`.
    pub search_path: Vec<String>,
}

/// An open file. Unless it is a 64-bit ELF file, every question about it is answered with `None` or `false`.
pub struct Elf {
    data: ReadCache<File>,
    size: u64,
}

impl Elf {
    pub fn new(file: File) -> Self {
        Self { size: file.metadata().map_or(0, |metadata| metadata.len()), data: ReadCache::new(file) }
    }

    fn open(path: &Path) -> Option<Self> {
        File::open(path).ok().map(Self::new)
    }

    pub fn dynamic(&self) -> Option<Dynamic> {
        let (sections, endian) = self.sections()?;
        let (entries, strings) = sections.dynamic(endian, &self.data).ok()??;
        let strings = sections.strings(endian, &self.data, strings).ok()?;
        let values = |tag| {
            let tagged = entries.iter().filter(move |entry| entry.tag(endian) == tag);
            tagged.filter_map(|entry| entry.string(endian, strings).ok()).map(text)
        };
        let search_path = values(DT_RUNPATH).next().or_else(|| values(DT_RPATH).next()).unwrap_or_default();
        Some(Dynamic {
            soname: values(DT_SONAME).next(),
            needed: values(DT_NEEDED).collect(),
            search_path: search_path.split_terminator(':').map(str::to_owned).collect(),
        })
    }

    /// Whether it is a link stub: a library that has a real one's symbols, but none of its code.
    pub fn is_stub(&self) -> bool {
        let has_message =
            |bytes: &[u8]| STUB_MESSAGES.iter().any(|message| memmem::find(bytes, message.as_bytes()).is_some());
        // NVIDIA's stub of the driver has no message. It is known by having no data and needing no other library.
        let is_bare_driver = || {
            let is_driver =
                |dynamic: Dynamic| dynamic.soname.as_deref() == Some("libcuda.so.1") && dynamic.needed.is_empty();
            self.dynamic().is_some_and(is_driver) && !self.has_section(".data")
        };
        self.size <= MAX_STUB_BYTES
            && self.dynamic().is_some_and(|dynamic| dynamic.soname.is_some())
            && ((&self.data).read_bytes_at(0, self.size).is_ok_and(has_message) || is_bare_driver())
    }

    /// The names of shared libraries that end one of its constant strings, as the arguments of `dlopen` do.
    ///
    /// Returns `None` if it has more than [`MAX_RODATA_BYTES`] of constants.
    pub fn library_names(&self) -> Option<BTreeSet<String>> {
        let rodata = self.rodata()?;
        let name_at = |extension: usize| {
            // A file name has at most 255 bytes.
            let before = rodata[..extension].iter().rev().take(255);
            let stem = before.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
            let suffix =
                rodata[extension + 3..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
            let end = extension + 3 + suffix;
            // A `%` means that the version is filled in at run time.
            let ends_string = matches!(rodata.get(end), Some(b'\0' | b'%'));
            (stem > 0 && ends_string).then(|| text(&rodata[extension - stem..end]).trim_end_matches('.').to_owned())
        };
        Some(memmem::find_iter(rodata, ".so").filter_map(name_at).collect())
    }

    fn sections(&self) -> Option<(SectionTable<'_, Header, &ReadCache<File>>, Endianness)> {
        let header = Header::parse(&self.data).ok()?;
        let endian = header.endian().ok()?;
        Some((header.sections(endian, &self.data).ok()?, endian))
    }

    fn has_section(&self, name: &str) -> bool {
        self.sections().is_some_and(|(sections, endian)| sections.section_by_name(endian, name.as_bytes()).is_some())
    }

    fn rodata(&self) -> Option<&[u8]> {
        let (sections, endian) = self.sections()?;
        let Some((_, section)) = sections.section_by_name(endian, b".rodata") else { return Some(&[]) };
        (section.sh_size(endian) <= MAX_RODATA_BYTES).then(|| section.data(endian, &self.data).ok())?
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn soname(path: &Path) -> Option<String> {
    Elf::open(path)?.dynamic()?.soname
}

/// Whether the file is a link stub, by its folder or by its contents.
pub fn is_stub(path: &Path) -> bool {
    let is_in_stubs =
        path.canonicalize().is_ok_and(|real| real.parent().is_some_and(|folder| folder.ends_with("stubs")));
    is_in_stubs || Elf::open(path).is_some_and(|elf| elf.is_stub())
}

/// What follows `prefix` in each of the file's constant strings that holds it.
pub fn strings_after(path: &Path, prefix: &str) -> Option<Vec<String>> {
    let elf = Elf::open(path)?;
    let rodata = elf.rodata()?;
    let rest = |start: usize| rodata[start + prefix.len()..].split(|byte| *byte == 0).next();
    Some(memmem::find_iter(rodata, prefix).filter_map(rest).map(text).collect())
}
