//! Reads the strings of ELF files, without reading more of them than is needed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use memchr::memmem;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{Endianness, ReadCache, ReadRef};

use crate::machine::loader::{Object, Unreadable};

type Header = FileHeader64<Endianness>;

/// Constant strings are searched in memory, so a larger `.rodata` section is left unread.
pub const MAX_RODATA_BYTES: u64 = 256 << 20;

/// Link stubs are far smaller than this, so larger files need not be searched for a stub's message.
const MAX_STUB_BYTES: u64 = 4 << 20;
const MAX_SCRIPT_BYTES: u64 = 4096;
/// What cudapin's stubs, and NVIDIA's stubs of the math libraries and of NVML, print when they are called.
const STUB_MESSAGES: [&str; 3] =
    [crate::machine::stub::MARK, "You are running using the stub version of", "in GDK package is a stub library"];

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

    pub fn object(&self) -> Result<Object, Unreadable> {
        Object::parse(&self.data)
    }

    /// Whether it is a link stub: a library that has a real one's symbols, but none of its code.
    pub fn is_stub(&self, object: &Object) -> bool {
        let has_message =
            |bytes: &[u8]| STUB_MESSAGES.iter().any(|message| memmem::find(bytes, message.as_bytes()).is_some());
        // NVIDIA's stub of the driver has no message. It is known by having no data and needing no other library.
        let is_bare_driver = || {
            object.soname.as_deref() == Some("libcuda.so.1") && object.needed.is_empty() && !self.has_section(".data")
        };
        self.size <= MAX_STUB_BYTES
            && object.soname.is_some()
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
    Object::links_of(path)?.soname
}

/// Whether the file is a link stub, by its folder or by its contents, or a linker script that stands for one.
pub fn is_stub(path: &Path) -> bool {
    let is_in_stubs =
        path.canonicalize().is_ok_and(|real| real.parent().is_some_and(|folder| folder.ends_with("stubs")));
    let is_script = || {
        let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES);
        is_small && std::fs::read_to_string(path).is_ok_and(|text| text.contains("INPUT(") || text.contains("GROUP"))
    };
    is_in_stubs
        || is_script()
        || Object::links_of(path).is_some_and(|object| Elf::open(path).is_some_and(|elf| elf.is_stub(&object)))
}

/// What follows `prefix` in each of the file's constant strings that holds it.
pub fn strings_after(path: &Path, prefix: &str) -> Option<Vec<String>> {
    let elf = Elf::open(path)?;
    let rodata = elf.rodata()?;
    let rest = |start: usize| rodata[start + prefix.len()..].split(|byte| *byte == 0).next();
    Some(memmem::find_iter(rodata, prefix).filter_map(rest).map(text).collect())
}
