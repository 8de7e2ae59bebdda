//! Reads what the audit needs from a wheel.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use crate::archive::{MAX_UNPACKED_BYTES, wheel};
use crate::discover::elf::{Dynamic, Elf};
use crate::error::{Error, Result};
use crate::report;

pub struct Contents {
    /// The values of `Requires-Dist`.
    pub requirements: Vec<String>,
    pub binaries: Vec<Binary>,
}

/// A dynamically linked program or library.
pub struct Binary {
    /// Its path in the wheel.
    pub path: String,
    pub dynamic: Dynamic,
    /// The libraries that its strings name, or `None` if they could not be searched.
    pub named: Option<BTreeSet<String>>,
    pub is_stub: bool,
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause: &dyn Display| {
            Error::audit(format!("{} is not a wheel: {cause}", path.display()))
                .with_hint("give the .whl file that the build wrote")
        };
        let file = io::BufReader::new(fs_err::File::open(path)?);
        let mut archive = zip::ZipArchive::new(file).map_err(|error| unreadable(&error))?;
        if archive.decompressed_size() > Some(MAX_UNPACKED_BYTES.into()) {
            let limit = report::bytes(MAX_UNPACKED_BYTES);
            return Err(unreadable(&format_args!("it unpacks to more than the limit of {limit}")));
        }
        let requirements = wheel::requirements(&mut archive).map_err(|error| unreadable(&error))?;
        let mut binaries = Vec::new();
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(|error| unreadable(&error))?;
            let name = member.name().map_err(|error| unreadable(&error))?.into_owned();
            let size = member.size();
            binaries.extend(Binary::read(&name, member.take(size)).map_err(|error| Error::from(error).context(&name))?);
        }
        Ok(Self { requirements, binaries })
    }
}

impl Binary {
    /// Returns `None` for any other kind of file.
    fn read(path: &str, mut member: impl Read) -> io::Result<Option<Self>> {
        let mut magic = Vec::new();
        member.by_ref().take(4).read_to_end(&mut magic)?;
        if magic != object::elf::ELFMAG {
            return Ok(None);
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut magic.chain(member), &mut file)?;
        let elf = Elf::new(file);
        let binary = |dynamic| Self { path: path.into(), dynamic, named: elf.library_names(), is_stub: elf.is_stub() };
        Ok(elf.dynamic().map(binary))
    }
}
