//! What a program or a shared library tells the loader.

use std::fs::File;
use std::path::Path;

use object::read::elf::FileHeader;
use object::{LittleEndian as Le, ReadCache, ReadRef, elf};

use super::image::Image;
use super::symbols::{Import, Symbols};
use crate::fetch::exports::Cpu;

/// Why a file gives no [`Object`].
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    /// The loader passes over such a file, and goes on searching.
    #[error("it is built for another kind of machine")]
    Foreign,
    #[error("it is not dynamically linked")]
    NotDynamic,
    #[error("{0}")]
    Damaged(&'static str),
}

#[derive(Debug)]
pub struct Object {
    pub cpu: Cpu,
    /// Whether it names an interpreter, as a program does.
    pub is_program: bool,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// `DT_RPATH`, which the libraries that it loads inherit. The loader ignores it beside a `DT_RUNPATH`.
    pub rpath: Option<String>,
    /// `DT_RUNPATH`, which serves only its own needs.
    pub runpath: Option<String>,
    /// `None` if they are not known. It then counts as defining every symbol, and as needing none.
    pub symbols: Option<Symbols>,
}

impl Object {
    pub fn parse<'a>(file: impl ReadRef<'a>) -> Result<Self, Unreadable> {
        let mut image = Image::parse(file)?;
        Ok(Self { symbols: Some(Symbols::read(&mut image)?), ..Self::without_symbols(&mut image)? })
    }

    /// Reads all but the symbols, which take most of the time.
    pub fn links_of(path: &Path) -> Option<Self> {
        // Opening a named pipe would block.
        let file = path.is_file().then(|| File::open(path).ok())??;
        Self::without_symbols(&mut Image::parse(&ReadCache::new(file)).ok()?).ok()
    }

    /// A library of which nothing is known but its name.
    pub fn named(soname: &str, cpu: Cpu) -> Self {
        let soname = Some(soname.to_owned());
        Self { cpu, is_program: false, soname, needed: Vec::new(), rpath: None, runpath: None, symbols: None }
    }

    /// False also if its symbols are not known.
    pub fn defines(&self, import: &Import) -> bool {
        self.symbols.as_ref().is_some_and(|symbols| symbols.defines(import))
    }

    /// The entries of whichever of its two search paths counts.
    pub fn search_entries(&self) -> impl Iterator<Item = &str> {
        self.runpath.iter().chain(&self.rpath).flat_map(|list| list.split(':'))
    }

    fn without_symbols<'a>(image: &mut Image<'a, impl ReadRef<'a>>) -> Result<Self, Unreadable> {
        let needed = image.values(elf::DT_NEEDED).map(|offset| image.name(offset)).collect::<Result<_, _>>()?;
        let mut text = |tag| image.value(tag).map(|offset| image.name(offset)).transpose();
        let (soname, rpath, runpath) = (text(elf::DT_SONAME)?, text(elf::DT_RPATH)?, text(elf::DT_RUNPATH)?);
        Ok(Self {
            cpu: if image.header.e_machine(Le) == elf::EM_X86_64 { Cpu::X86_64 } else { Cpu::Aarch64 },
            is_program: image.segments_of(elf::PT_INTERP).next().is_some(),
            soname,
            needed,
            rpath: rpath.filter(|_| runpath.is_none()),
            runpath,
            symbols: None,
        })
    }
}
