//! Writes the ELF file of a link stub. The same interface always gives the same bytes.
//!
//! Every function is one piece of code that prints a message and traps. The file has two segments: tables, code and
//! constants, then writable data, which lies one page further on in memory than in the file.

use std::collections::BTreeMap;

use object::Endianness;
use object::elf::{self, ProgramFlags, ProgramType};
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Verdef, Writer};
use object::write::{Result, StringId};

use crate::fetch::exports::{Cpu, Interface, PAGE, Place, SLOT, Symbol};

/// Part of the message in every stub, by which an audit knows one.
pub const MARK: &str = "is a link stub from cudapin";

const SEGMENTS: u32 = 5;
/// Room for every entry that `write_dynamic` may write.
const DYNAMIC_ENTRIES: usize = 11;

/// The sections that symbols lie in, in the order of the file.
const SECTIONS: [(Place, &str); 5] = [
    (Place::Code, ".text"),
    (Place::Constants, ".rodata"),
    (Place::Data, ".data"),
    (Place::ThreadLocal, ".tbss"),
    (Place::Zeroes, ".bss"),
];

struct Section {
    place: Place,
    name: StringId,
    index: u32,
    offset: u64,
    address: u64,
    size: u64,
    alignment: u64,
}

/// File offsets, which for all but `dynamic` are also addresses.
#[derive(Default)]
struct Tables {
    hash: u64,
    dynsym: u64,
    dynstr: u64,
    versym: u64,
    verdef: u64,
    dynamic: u64,
}

struct Stub<'a> {
    interface: &'a Interface,
    writer: Writer<'a>,
    code: Vec<u8>,
    tables: Tables,
    sections: Vec<Section>,
    slots: Slots,
}

/// Where the symbols lie within their sections.
#[derive(Default)]
struct Slots {
    /// For each symbol.
    offsets: Vec<u64>,
    ends: BTreeMap<Place, u64>,
}

impl Slots {
    fn of(symbols: &[Symbol]) -> Self {
        let (mut slots, mut of_groups) = (Self::default(), BTreeMap::new());
        for symbol in symbols {
            let end = slots.ends.entry(symbol.place).or_default();
            let mut take = || {
                let offset = end.next_multiple_of(symbol.alignment.unwrap_or(SLOT));
                *end = offset + SLOT;
                offset
            };
            slots.offsets.push(match symbol.alias_group {
                Some(group) => *of_groups.entry((symbol.place, group)).or_insert_with(take),
                None => take(),
            });
        }
        slots
    }
}

pub fn write(interface: &Interface) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let writer = Writer::new(Endianness::Little, true, &mut bytes);
    let mut stub = Stub {
        interface,
        writer,
        code: trap(interface),
        tables: Tables::default(),
        sections: Vec::new(),
        slots: Slots::of(&interface.symbols),
    };
    stub.reserve()?;
    stub.write_headers()?;
    stub.write_symbols();
    stub.write_versions();
    stub.write_contents()?;
    stub.write_section_headers();
    Ok(bytes)
}

/// Machine code that writes a message to standard error and traps, followed by that message.
fn trap(interface: &Interface) -> Vec<u8> {
    let message = format!(
        "{} {MARK}, and cannot run. Give the loader the real library, and keep lib/stubs from it.\n",
        interface.soname
    );
    let length = message.len() as u32;
    let code = match interface.cpu {
        Cpu::X86_64 => [
            &[0x48, 0x8d, 0x35, 19, 0, 0, 0][..], // lea rsi, [the message]
            &[0xba],                              // mov edx, length
            &length.to_le_bytes(),
            &[0xbf, 2, 0, 0, 0], // mov edi, STDERR_FILENO
            &[0xb8, 1, 0, 0, 0], // mov eax, SYS_write
            &[0x0f, 0x05],       // syscall
            &[0x0f, 0x0b],       // ud2
        ]
        .concat(),
        Cpu::Aarch64 => [
            0x1000_00c1,               // adr x1, the message
            0xd280_0002 | length << 5, // mov x2, length
            0xd280_0040,               // mov x0, STDERR_FILENO
            0xd280_0808,               // mov x8, SYS_write
            0xd400_0001,               // svc 0
            0x0000_0000,               // udf 0
        ]
        .map(u32::to_le_bytes)
        .concat(),
    };
    [code, message.into_bytes()].concat()
}

impl<'a> Stub<'a> {
    /// With the null symbol.
    fn symbol_count(&self) -> u32 {
        (self.interface.symbols.len() + self.interface.callbacks.len()) as u32 + 1
    }

    fn section(&self, place: Place) -> &Section {
        self.sections.iter().find(|section| section.place == place).expect("every place but Absolute has a section")
    }

    fn reserve(&mut self) -> Result<()> {
        let (count, Interface { soname, versions, symbols, callbacks, .. }) = (self.symbol_count(), self.interface);
        let (writer, tables) = (&mut self.writer, &mut self.tables);
        let version_names = versions.iter().flat_map(|version| version.parents.iter().chain([&version.name]));
        let symbol_names =
            symbols.iter().map(|symbol| &symbol.name).chain(callbacks.iter().map(|callback| &callback.name));
        for name in symbol_names.chain(version_names.clone()).chain([soname]) {
            writer.add_dynamic_string(name.as_bytes());
        }
        writer.reserve_null_dynamic_symbol_index();
        for _ in 1..count {
            writer.reserve_dynamic_symbol_index();
        }

        writer.reserve_file_header();
        writer.reserve_program_headers(SEGMENTS);
        writer.reserve_null_section_index();
        writer.reserve_hash_section_index();
        tables.hash = writer.reserve_hash(count, count);
        writer.reserve_dynsym_section_index();
        tables.dynsym = writer.reserve_dynsym();
        writer.reserve_dynstr_section_index();
        tables.dynstr = writer.reserve_dynstr()?;
        if !versions.is_empty() {
            writer.reserve_gnu_versym_section_index();
            tables.versym = writer.reserve_gnu_versym();
            writer.reserve_gnu_verdef_section_index();
            tables.verdef = writer.reserve_gnu_verdef(versions.len() as u16, version_names.count());
        }
        let mut end_in_memory = 0;
        for (place, name) in SECTIONS {
            if place == Place::Data {
                writer.reserve_dynamic_section_index();
                tables.dynamic = writer.reserve_dynamic(DYNAMIC_ENTRIES);
            }
            // One slot more, so that no section is empty.
            let data_size = self.slots.ends.get(&place).unwrap_or(&0) + SLOT;
            let size = if place == Place::Code { self.code.len() as u64 } else { data_size };
            let alignments =
                symbols.iter().filter(|symbol| symbol.place == place).filter_map(|symbol| symbol.alignment);
            let alignment = alignments.max().unwrap_or(SLOT);
            let offset = writer.reserve(if is_in_file(place) { size } else { 0 }, alignment);
            let in_memory = if is_writable(place) { (offset + PAGE).max(end_in_memory) } else { offset };
            let address = in_memory.next_multiple_of(alignment);
            end_in_memory = address + size;
            let (name, index) = (writer.add_section_name(name.as_bytes()), writer.reserve_section_index().0);
            self.sections.push(Section { place, name, index, offset, address, size, alignment });
        }
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();
        Ok(())
    }

    fn write_headers(&mut self) -> Result<()> {
        let is_gnu_extension = |symbol: &Symbol| {
            let info = elf::SymbolInfo(symbol.info);
            info.st_bind() == elf::STB_GNU_UNIQUE || info.st_type() == elf::STT_GNU_IFUNC
        };
        let uses_gnu_extensions = self.interface.symbols.iter().any(is_gnu_extension);
        self.writer.write_file_header(&FileHeader {
            os_abi: if uses_gnu_extensions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE },
            e_type: elf::ET_DYN,
            e_machine: if self.interface.cpu == Cpu::X86_64 { elf::EM_X86_64 } else { elf::EM_AARCH64 },
            ..FileHeader::default()
        })?;

        let [constants, data, thread_local, zeroes] =
            [Place::Constants, Place::Data, Place::ThreadLocal, Place::Zeroes].map(|place| self.section(place));
        let (writable, start) = (elf::PF_R | elf::PF_W, self.tables.dynamic);
        let dynamic_size = (DYNAMIC_ENTRIES * size_of::<elf::Dyn64<Endianness>>()) as u64;
        let segments: [_; SEGMENTS as usize] = [
            segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0, 0, constants.offset + constants.size, PAGE),
            ProgramHeader {
                p_memsz: zeroes.address + zeroes.size - (start + PAGE),
                ..segment(elf::PT_LOAD, writable, start, start + PAGE, data.offset + data.size - start, PAGE)
            },
            segment(elf::PT_DYNAMIC, writable, start, start + PAGE, dynamic_size, 8),
            ProgramHeader {
                p_memsz: thread_local.size,
                ..segment(elf::PT_TLS, elf::PF_R, thread_local.offset, thread_local.address, 0, SLOT)
            },
            // Without this, the loader would want an executable stack.
            segment(elf::PT_GNU_STACK, writable, 0, 0, 0, 16),
        ];
        self.writer.write_align_program_headers();
        segments.iter().for_each(|segment| self.writer.write_program_header(segment));
        Ok(())
    }

    fn write_symbols(&mut self) {
        let (symbols, count) = (&self.interface.symbols, self.symbol_count());
        let hash = |index: u32| Some(elf::hash(symbols.get(index.checked_sub(1)? as usize)?.name.as_bytes()));
        self.writer.write_hash(count, count, hash);
        self.writer.write_null_dynamic_symbol();
        for (symbol, value) in symbols.iter().zip(self.symbol_values()) {
            let is_absolute = matches!(symbol.place, Place::Absolute(_));
            self.writer.write_dynamic_symbol(&Sym {
                section: (!is_absolute).then(|| self.section(symbol.place).index),
                st_name: self.string_offset(&symbol.name),
                st_info: elf::SymbolInfo(symbol.info),
                st_other: elf::SymbolOther(symbol.other),
                st_shndx: if is_absolute { elf::SHN_ABS } else { elf::SHN_UNDEF },
                st_value: value,
                st_size: symbol.size,
            });
        }
        for callback in &self.interface.callbacks {
            let binding = if callback.is_required { elf::STB_GLOBAL } else { elf::STB_WEAK };
            self.writer.write_dynamic_symbol(&Sym {
                section: None,
                st_name: self.string_offset(&callback.name),
                st_info: elf::SymbolInfo(binding.0 << 4),
                st_other: elf::SymbolOther(0),
                st_shndx: elf::SHN_UNDEF,
                st_value: 0,
                st_size: 0,
            });
        }
        self.writer.write_dynstr();
    }

    fn symbol_values(&self) -> Vec<u64> {
        let value = |(symbol, offset): (&Symbol, &u64)| match symbol.place {
            Place::Absolute(value) => value,
            Place::Code => self.section(Place::Code).address,
            Place::ThreadLocal => *offset,
            place => self.section(place).address + offset,
        };
        self.interface.symbols.iter().zip(&self.slots.offsets).map(value).collect()
    }

    fn string_offset(&self, name: &'a str) -> u32 {
        self.writer.dynamic_string_offset(Some(self.writer.get_dynamic_string(name.as_bytes())))
    }

    fn write_versions(&mut self) {
        let Interface { versions, symbols, .. } = self.interface;
        if versions.is_empty() {
            return;
        }
        self.writer.write_null_gnu_versym();
        symbols.iter().for_each(|symbol| self.writer.write_gnu_versym(elf::VersymIndex(symbol.version)));
        self.interface.callbacks.iter().for_each(|_| self.writer.write_gnu_versym(elf::VersymIndex(1)));
        self.writer.write_align_gnu_verdef();
        for version in versions {
            self.writer.write_gnu_verdef(&Verdef {
                version: elf::VER_DEF_CURRENT,
                flags: elf::VersionFlags(version.flags),
                index: elf::VersionIndex(version.index),
                aux_count: version.parents.len() as u16 + 1,
                name: self.string_offset(&version.name),
                hash: elf::hash(version.name.as_bytes()),
            });
            // `Writer::write_gnu_verdaux` gives the last parent a link to a next one, which binutils refuse.
            for (index, parent) in version.parents.iter().enumerate() {
                let step = if index + 1 < version.parents.len() { size_of::<elf::Verdaux<Endianness>>() } else { 0 };
                self.writer.write(&[self.string_offset(parent), step as u32].map(u32::to_le_bytes).concat());
            }
        }
    }

    fn write_contents(&mut self) -> Result<()> {
        self.writer.pad_until(self.section(Place::Code).offset);
        self.writer.write(&self.code);
        self.writer.pad_until(self.tables.dynamic);
        self.write_dynamic()?;
        self.writer.pad_until(self.section(Place::Zeroes).offset);
        self.writer.write_shstrtab();
        Ok(())
    }

    fn write_dynamic(&mut self) -> Result<()> {
        let Interface { soname, versions, symbols, .. } = self.interface;
        let mut entries = vec![
            (elf::DT_SONAME, self.string_offset(soname).into()),
            (elf::DT_HASH, self.tables.hash),
            (elf::DT_SYMTAB, self.tables.dynsym),
            (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>() as u64),
            (elf::DT_STRTAB, self.tables.dynstr),
            (elf::DT_STRSZ, self.writer.dynstr_len().into()),
        ];
        if !versions.is_empty() {
            entries.push((elf::DT_VERSYM, self.tables.versym));
            entries.push((elf::DT_VERDEF, self.tables.verdef));
            entries.push((elf::DT_VERDEFNUM, versions.len() as u64));
        }
        // A program could read zeroes from the data without calling anything, so such a stub traps as it is loaded.
        if symbols.iter().any(|symbol| symbol.size > 0) {
            entries.push((elf::DT_INIT, self.section(Place::Code).address));
        }
        entries.resize(DYNAMIC_ENTRIES, (elf::DT_NULL, 0));
        self.writer.write_align_dynamic();
        entries.into_iter().try_for_each(|(tag, value)| self.writer.write_dynamic(tag, value))
    }

    fn write_section_headers(&mut self) {
        let (writer, tables) = (&mut self.writer, &self.tables);
        writer.write_null_section_header();
        writer.write_hash_section_header(tables.hash);
        writer.write_dynsym_section_header(tables.dynsym, 1);
        writer.write_dynstr_section_header(tables.dynstr);
        writer.write_gnu_versym_section_header(tables.versym);
        writer.write_gnu_verdef_section_header(tables.verdef);
        for section in &self.sections {
            if section.place == Place::Data {
                writer.write_dynamic_section_header(tables.dynamic + PAGE);
            }
            let flags = match section.place {
                Place::Code => elf::SHF_ALLOC | elf::SHF_EXECINSTR,
                Place::Constants => elf::SHF_ALLOC,
                Place::ThreadLocal => elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_TLS,
                _ => elf::SHF_ALLOC | elf::SHF_WRITE,
            };
            writer.write_section_header(&SectionHeader {
                sh_name: writer.section_name_offset(Some(section.name)),
                sh_type: if is_in_file(section.place) { elf::SHT_PROGBITS } else { elf::SHT_NOBITS },
                sh_flags: flags,
                sh_addr: section.address,
                sh_offset: section.offset,
                sh_size: section.size,
                sh_addralign: section.alignment,
                ..SectionHeader::default()
            });
        }
        writer.write_shstrtab_section_header();
    }
}

fn is_in_file(place: Place) -> bool {
    !matches!(place, Place::ThreadLocal | Place::Zeroes)
}

fn is_writable(place: Place) -> bool {
    !matches!(place, Place::Code | Place::Constants)
}

fn segment(kind: ProgramType, flags: ProgramFlags, offset: u64, address: u64, size: u64, align: u64) -> ProgramHeader {
    ProgramHeader {
        p_type: kind,
        p_flags: flags,
        p_offset: offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: align,
    }
}
