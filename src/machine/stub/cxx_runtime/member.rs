//! The object files of the archive that supplements the system's libstdc++.

use std::collections::HashSet;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::write::{Object, Relocation, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, LittleEndian as Le, RelocationEncoding, RelocationFlags, RelocationKind,
    SectionKind, SymbolFlags, SymbolKind, SymbolScope, bytes_of, bytes_of_slice,
};

use super::archive::Member;
use crate::fetch::exports::Cpu;

/// Enough for every table of an object file. The alignment of code and data in memory does not depend on it.
const FILE_ALIGNMENT: usize = 8;
const POINTER_SIZE: u8 = 8;

/// A copy of an object file that only refers to the symbols in `elsewhere`, and no longer defines them.
///
/// What it still defines is hidden, so that a library does not export it. Debugging information is left out, since it
/// would add megabytes to everything that is linked.
pub fn without(name: &str, object: &[u8], elsewhere: &HashSet<&str>) -> object::Result<Member> {
    let mut header = *FileHeader64::<Le>::parse(object)?;
    let sections = header.sections(Le, object)?;
    let table = sections.symbols(Le, object, elf::SHT_SYMTAB)?;

    let (mut symbols, mut defined) = (table.symbols().to_vec(), Vec::new());
    for symbol in symbols.iter_mut().filter(|symbol| !symbol.is_local() && !symbol.is_undefined(Le)) {
        let name = String::from_utf8_lossy(table.symbol_name(Le, symbol)?);
        if elsewhere.contains(&*name) {
            // A weak reference would not make the linker record that it needs the library.
            symbol.st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, symbol.st_type());
            symbol.st_shndx.set(Le, elf::SHN_UNDEF);
            symbol.st_value.set(Le, 0);
            symbol.st_size.set(Le, 0);
        } else {
            // A unique symbol is a static variable of a header, which all libraries of a process must share.
            if symbol.st_bind() != elf::STB_GNU_UNIQUE {
                symbol.st_other = symbol.st_other.with_visibility(elf::STV_HIDDEN);
            }
            defined.push(name.into_owned());
        }
    }

    // Sections keep their numbers, so symbols, relocations and groups stay valid.
    let (mut bytes, mut headers) = (bytes_of(&header).to_vec(), Vec::new());
    for (index, original) in sections.enumerate() {
        let (mut section, name) = (*original, sections.section_name(Le, original)?);
        let content = if name.strip_prefix(b".rela").unwrap_or(name).starts_with(b".debug_") {
            section.sh_flags.set(Le, original.sh_flags(Le).without(elf::SHF_COMPRESSED).with(elf::SHF_EXCLUDE));
            section.sh_size.set(Le, 0);
            &[]
        } else if index == table.section() {
            bytes_of_slice(&symbols)
        } else {
            original.data(Le, object)?
        };
        if original.sh_type(Le) != elf::SHT_NULL {
            section.sh_offset.set(Le, append_aligned(&mut bytes, content));
        }
        headers.push(section);
    }
    header.e_shoff.set(Le, append_aligned(&mut bytes, bytes_of_slice(&headers)));
    bytes[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    Ok(Member { name: name.to_owned(), bytes, defined })
}

/// Returns the offset of `content`.
fn append_aligned(bytes: &mut Vec<u8>, content: &[u8]) -> u64 {
    let offset = bytes.len().next_multiple_of(FILE_ALIGNMENT);
    bytes.resize(offset, 0);
    bytes.extend_from_slice(content);
    offset as u64
}

/// An object file that fails any link whose result would use one of `names`, with `reason` in the linker's message.
///
/// Each name points to an undefined symbol that is called `reason`. That one is hidden, so even a shared library cannot
/// leave it undefined. Code that the linker discards as unused does not count.
pub fn refusing(names: &[&str], reason: &str, cpu: Cpu) -> object::write::Result<Member> {
    let architecture = if cpu == Cpu::X86_64 { Architecture::X86_64 } else { Architecture::Aarch64 };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    // Without this, the linker would make the stack executable.
    object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    let section = object.add_section(Vec::new(), b".data.refused".to_vec(), SectionKind::Data);
    let offset = object.append_section_data(section, &[0; POINTER_SIZE as usize], POINTER_SIZE.into());
    let hidden = |name: &str, section| Symbol {
        name: name.into(),
        value: offset,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Linkage,
        weak: false,
        section,
        flags: SymbolFlags::Elf {
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE),
            st_other: elf::STV_HIDDEN.into(),
        },
    };
    for name in names {
        object.add_symbol(hidden(name, SymbolSection::Section(section)));
    }
    let symbol = object.add_symbol(hidden(reason, SymbolSection::Undefined));
    let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
    let flags = RelocationFlags::Generic { kind, encoding, size: POINTER_SIZE * 8 };
    object.add_relocation(section, Relocation { offset, symbol, addend: 0, flags })?;
    let defined = names.iter().map(|name| name.to_string()).collect();
    Ok(Member { name: "refused.o".into(), bytes: object.write()?, defined })
}
