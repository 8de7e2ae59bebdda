//! Reads a shared library's interface, from the whole file or from its symbol tables alone.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use fs_err::os::unix::fs::FileExt;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64, Verdaux, Verdef};
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, Pod, ReadCache, ReadRef};

use super::error::{LibraryError, MAX_TABLE_BYTES, damaged};
use super::interface::{Callback, Cpu, Interface, PAGE, Place, SLOT, Symbol, VersionDefinition};
use crate::catalog::{Extent, SymbolTables};

type Result<T> = std::result::Result<T, LibraryError>;

const MAX_SONAME_BYTES: usize = 255;
/// What compilers and their runtimes leave undefined in any library.
const RUNTIME_HOOKS: [&str; 6] = ["_ITM_", "_Jv_", "_ZGTt", "_ZTH", "__cxa_", "__gmon_start__"];
const RUNTIME_LIBRARIES: [&str; 8] =
    ["ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "librt.", "libstdc++."];

/// Also gives the places of the tables, with which [`read_tables`] can later read the same from less.
pub fn read_library(path: &Path) -> Result<(Interface, SymbolTables)> {
    let file = fs_err::File::open(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let tables = find_tables(&ReadCache::new(file.file()), &name)?;
    let read = |extent: Extent| {
        let mut bytes = vec![0; extent.size as usize];
        file.read_exact_at(&mut bytes, extent.offset).map(|()| bytes)
    };
    Ok((read_tables(&tables, read)?, tables))
}

/// The section headers and the SONAME lie at the far end of a library, which is why a pin has to record them.
fn find_tables<'a>(file: impl ReadRef<'a>, file_name: &str) -> Result<SymbolTables> {
    let (header, _) = parse_header(file)?;
    let count = header.shnum(Le, file).map_err(damaged)?;
    if count >= u32::from(elf::SHN_LORESERVE) {
        return Err(LibraryError::TooLarge);
    }
    let sections = header.section_headers(Le, file).map_err(damaged)?;
    if sections.iter().any(|section| section.sh_addralign(Le) > PAGE && section_letter(section) != 't') {
        return Err(LibraryError::Overaligned);
    }
    let of_type = |kind| sections.iter().find(|section| section.sh_type(Le) == kind);
    let extent = |section: &SectionHeader64<Le>| Extent { offset: section.sh_offset(Le), size: section.sh_size(Le) };
    let symbols = of_type(elf::SHT_DYNSYM).ok_or_else(|| damaged("there is no .dynsym section"))?;
    let strings = sections.get(symbols.sh_link(Le) as usize).ok_or_else(|| damaged("there is no .dynstr section"))?;
    let dynamic = of_type(elf::SHT_DYNAMIC).ok_or_else(|| damaged("there is no .dynamic section"))?;
    if [strings, dynamic].iter().any(|section| section.sh_size(Le) > MAX_TABLE_BYTES) {
        return Err(LibraryError::TooLarge);
    }
    let entries: &[elf::Dyn64<Le>] = dynamic.data_as_array(Le, file).map_err(damaged)?;
    let soname = match entries.iter().find(|entry| entry.tag(Le) == elf::DT_SONAME) {
        Some(entry) => Names::new(strings.data(Le, file).map_err(damaged)?).at(entry.val(Le))?,
        // A linker then records the name of the file.
        None => file_name.to_owned(),
    };
    Ok(SymbolTables {
        soname,
        sections: sections.iter().map(section_letter).collect(),
        dynsym: extent(symbols),
        dynstr: extent(strings),
        versym: of_type(elf::SHT_GNU_VERSYM).map(extent),
        verdef: of_type(elf::SHT_GNU_VERDEF).map(extent),
    })
}

fn parse_header<'a>(file: impl ReadRef<'a>) -> Result<(&'a FileHeader64<Le>, Cpu)> {
    let is_library = |header: &&FileHeader64<Le>| header.is_little_endian() && header.e_type(Le) == elf::ET_DYN;
    let header = FileHeader64::<Le>::parse(file).ok().filter(is_library).ok_or(LibraryError::NotALibrary)?;
    match header.e_machine(Le) {
        elf::EM_X86_64 => Ok((header, Cpu::X86_64)),
        elf::EM_AARCH64 => Ok((header, Cpu::Aarch64)),
        other => Err(LibraryError::UnknownCpu(other.0)),
    }
}

/// The letter that `nm` gives to the symbols of a section.
fn section_letter(section: &SectionHeader64<Le>) -> char {
    let flags = section.sh_flags(Le);
    if flags.contains(elf::SHF_EXECINSTR) {
        't'
    } else if section.sh_type(Le) == elf::SHT_NOBITS {
        'b'
    } else if flags.contains(elf::SHF_WRITE) {
        'd'
    } else {
        'r'
    }
}

/// `read` is called for extents that do not overlap, in the order of their offsets.
pub fn read_tables(tables: &SymbolTables, mut read: impl FnMut(Extent) -> io::Result<Vec<u8>>) -> Result<Interface> {
    if !(1..=MAX_SONAME_BYTES).contains(&tables.soname.len()) || tables.soname.contains(char::is_control) {
        return Err(damaged("the SONAME is not a file name"));
    }
    let extents = tables.extents();
    let mut order: Vec<_> =
        extents.iter().enumerate().filter_map(|(index, extent)| Some(((*extent)?, index))).collect();
    order.sort();
    if order.iter().any(|(extent, _)| extent.size > MAX_TABLE_BYTES) {
        return Err(LibraryError::TooLarge);
    }
    if order.windows(2).any(|pair| pair[0].0.end() > pair[1].0.offset) || tables.end() > i64::MAX as u64 {
        return Err(damaged("two tables overlap, or one lies beyond the end of the file"));
    }
    let mut contents = extents.map(|_| Vec::new());
    for (extent, index) in order {
        contents[index] = read(extent)?;
    }
    let [header, dynsym, dynstr, versym, verdef] = contents.each_ref().map(Vec::as_slice);
    let (_, cpu) = parse_header(header)?;
    let mut names = Names::new(dynstr);
    let versions = version_definitions(verdef, &mut names)?;
    let mut symbols = exported_symbols(dynsym, versym, tables.sections.as_bytes(), &mut names)?;
    // The indexes of a library's definitions count up from 1.
    let is_defined = |symbol: &Symbol| usize::from(elf::VersymIndex(symbol.version).index().0) <= versions.len().max(1);
    if let Some(symbol) = symbols.iter().find(|symbol| !is_defined(symbol)) {
        return Err(damaged(format_args!("{:.80?} has a version that is not defined", symbol.name)));
    }
    symbols.sort();
    // A stub is padded up to each alignment.
    if symbols.iter().filter_map(|symbol| symbol.alignment).sum::<u64>() > MAX_TABLE_BYTES {
        return Err(LibraryError::TooLarge);
    }
    let callbacks = callbacks(dynsym, versym, &tables.soname, &mut names)?;
    Ok(Interface { cpu, soname: tables.soname.clone(), versions, symbols, callbacks })
}

fn callbacks(dynsym: &[u8], versym: &[u8], soname: &str, names: &mut Names) -> Result<Vec<Callback>> {
    // `DT_NEEDED` lies far behind these tables, but its names are among their strings.
    let is_other_library = |text: &[u8]| {
        memchr::memmem::find(text, b".so").is_some()
            && text != soname.as_bytes()
            && !RUNTIME_LIBRARIES.iter().any(|start| text.starts_with(start.as_bytes()))
    };
    let stands_alone = !names.table.split(|byte| *byte == 0).any(is_other_library);
    let versions: &[elf::Versym<Le>] = array(versym)?;
    let mut callbacks = Vec::new();
    for (index, entry) in array::<Sym64<Le>>(dynsym)?.iter().enumerate() {
        let has_version = versions.get(index).is_some_and(|version| version.0.get(Le).index().0 > 1);
        if entry.is_undefined(Le) && !entry.is_local() && entry.st_type() != elf::STT_TLS && !has_version {
            let name = names.at(entry.st_name(Le).into())?;
            if !RUNTIME_HOOKS.iter().any(|start| name.starts_with(start)) {
                callbacks.push(Callback { name, is_required: stands_alone && !entry.is_weak() });
            }
        }
    }
    callbacks.sort();
    Ok(callbacks)
}

fn exported_symbols(dynsym: &[u8], versym: &[u8], sections: &[u8], names: &mut Names) -> Result<Vec<Symbol>> {
    let entries: &[Sym64<Le>] = array(dynsym)?;
    let versions: &[elf::Versym<Le>] = array(versym)?;
    if !versions.is_empty() && versions.len() != entries.len() {
        return Err(damaged(".gnu.version and .dynsym differ in length"));
    }
    let mut symbols = Vec::new();
    let mut names_at: BTreeMap<u64, u32> = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        let section = entry.st_shndx(Le);
        if section == elf::SHN_UNDEF || entry.st_bind() == elf::STB_LOCAL {
            continue;
        }
        let place = match sections.get(usize::from(section.0)) {
            _ if section == elf::SHN_ABS => Place::Absolute(entry.st_value(Le)),
            _ if entry.st_type() == elf::STT_TLS => Place::ThreadLocal,
            _ if [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&entry.st_type()) => Place::Code,
            Some(b't') if entry.st_type() != elf::STT_OBJECT => Place::Code,
            Some(b'b') => Place::Zeroes,
            Some(b'd') => Place::Data,
            Some(_) => Place::Constants,
            None => return Err(damaged("a symbol lies in a section that does not exist")),
        };
        let address = entry.st_value(Le);
        let is_copied = [Place::Constants, Place::Data, Place::Zeroes].contains(&place) && entry.st_size(Le) > 0;
        if is_copied {
            *names_at.entry(address).or_default() += 1;
        }
        symbols.push(Symbol {
            alias_group: is_copied.then_some(address),
            alignment: Some(1 << (address | PAGE).trailing_zeros()).filter(|alignment| is_copied && *alignment > SLOT),
            name: names.at(entry.st_name(Le).into())?,
            version: versions.get(index).map_or(elf::VER_NDX_GLOBAL.0, |version| version.0.get(Le).0),
            info: entry.st_info().0,
            other: entry.st_other().0,
            place,
            size: if place == Place::Code { 0 } else { entry.st_size(Le) },
        });
    }
    for symbol in &mut symbols {
        symbol.alias_group = symbol.alias_group.filter(|address| names_at[address] > 1);
    }
    Ok(symbols)
}

/// The table is a linked list of definitions, each with a linked list of names.
fn version_definitions(verdef: &[u8], names: &mut Names) -> Result<Vec<VersionDefinition>> {
    let outside = |()| damaged("a version definition lies outside its table");
    let (mut definitions, mut next) = (Vec::new(), (!verdef.is_empty()).then_some(0));
    while let Some(offset) = next {
        let entry: &Verdef<Le> = verdef.read_at(offset).map_err(outside)?;
        let (mut own_names, mut name_offset) = (Vec::new(), offset + u64::from(entry.vd_aux.get(Le)));
        for _ in 0..entry.vd_cnt.get(Le) {
            let name: &Verdaux<Le> = verdef.read_at(name_offset).map_err(outside)?;
            own_names.push(names.at(name.vda_name.get(Le).into())?);
            name_offset += u64::from(name.vda_next.get(Le));
        }
        let index = entry.vd_ndx.get(Le).0;
        if own_names.is_empty() || usize::from(index) != definitions.len() + 1 {
            return Err(damaged("a version definition has no name, or is out of order"));
        }
        let name = own_names.remove(0);
        definitions.push(VersionDefinition { index, flags: entry.vd_flags.get(Le).0, name, parents: own_names });
        next = Some(u64::from(entry.vd_next.get(Le))).filter(|step| *step > 0).map(|step| offset + step);
    }
    Ok(definitions)
}

fn array<T: Pod>(table: &[u8]) -> Result<&[T]> {
    object::slice_from_all_bytes(table).map_err(|()| damaged("a table ends within an entry"))
}

/// A string table. Entries may share one long name, so the bytes that it hands out are limited too.
struct Names<'a> {
    table: &'a [u8],
    bytes_left: u64,
}

impl<'a> Names<'a> {
    fn new(table: &'a [u8]) -> Self {
        Self { table, bytes_left: MAX_TABLE_BYTES }
    }

    fn at(&mut self, offset: u64) -> Result<String> {
        let name = self.table.read_bytes_at_until(offset..self.table.len() as u64, 0);
        let name =
            name.ok().filter(|name| !name.is_empty()).ok_or_else(|| damaged("a name is missing from .dynstr"))?;
        self.bytes_left =
            self.bytes_left.checked_sub((name.len() + size_of::<String>()) as u64).ok_or(LibraryError::TooLarge)?;
        String::from_utf8(name.to_owned()).map_err(|_| damaged("a name is not UTF-8"))
    }
}
