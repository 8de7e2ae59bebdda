//! Reads what the audit needs from a wheel.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::requirement::{Allowed, metadata_values};
use crate::fetch::archive::{MAX_UNPACKED_BYTES, wheel};
use crate::machine::discover::elf::Elf;
use crate::machine::discover::mentions_loading;
use crate::machine::loader::{Object, Unreadable};

/// The minor versions of Python 3 that are tried where a wheel does not name one.
const PYTHONS: RangeInclusive<u32> = 10..=15;
/// How much of a Python file is searched for calls that load a library.
const MAX_SOURCE_BYTES: u64 = 1 << 20;

pub struct BuiltWheel {
    /// The values of `Requires-Dist`.
    pub requirements: Vec<String>,
    /// The minor versions of Python 3 that pip installs it for. There is at least one.
    pub pythons: Vec<u32>,
    /// Whether it is for a Python with no global lock, whose folder is called like `python3.14t`.
    pub is_free_threaded: bool,
    pub binaries: Vec<Binary>,
    /// The ELF files that cannot be read, each with the cause.
    pub damaged: Vec<(String, Unreadable)>,
    /// The path of each of its files.
    pub paths: Vec<String>,
    /// Whether its Python code may load libraries, which the audit cannot follow.
    pub loads_libraries: bool,
}

/// A dynamically linked program or library.
pub struct Binary {
    /// Its path in the wheel.
    pub path: String,
    pub object: Rc<Object>,
    /// The libraries that its strings name, or `None` if they could not be searched.
    pub named: Option<BTreeSet<String>>,
    pub is_stub: bool,
}

impl BuiltWheel {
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
        let metadata = wheel::metadata(&mut archive).map_err(|error| unreadable(&error))?;
        let filename = path.file_name().unwrap_or_default().to_string_lossy();
        let [abi, python] = [1, 2].map(|place| filename.rsplit('-').nth(place).unwrap_or_default());
        let mut wheel = Self {
            requirements: metadata_values(&metadata, "Requires-Dist"),
            pythons: pythons(python, abi, &metadata),
            is_free_threaded: abi.starts_with("cp") && abi.ends_with('t'),
            binaries: Vec::new(),
            damaged: Vec::new(),
            paths: Vec::new(),
            loads_libraries: false,
        };
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(|error| unreadable(&error))?;
            let name = member.name().map_err(|error| unreadable(&error))?.into_owned();
            let size = member.size();
            wheel.add(&name, member.take(size)).map_err(|error| Error::from(error).context(&name))?;
        }
        Ok(wheel)
    }

    fn add(&mut self, path: &str, mut member: impl Read) -> io::Result<()> {
        self.paths.push(path.to_owned());
        let mut start = Vec::new();
        member.by_ref().take(if path.ends_with(".py") { MAX_SOURCE_BYTES } else { 4 }).read_to_end(&mut start)?;
        if !start.starts_with(&object::elf::ELFMAG) {
            self.loads_libraries |= mentions_loading(&start);
            return Ok(());
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut start.chain(member), &mut file)?;
        let elf = Elf::new(file);
        match elf.object() {
            Ok(object) => {
                let (named, is_stub) = (elf.library_names(), elf.is_stub(&object));
                self.binaries.push(Binary { path: path.into(), object: Rc::new(object), named, is_stub });
            }
            // Such as code for the GPU, an object file or a static program.
            Err(Unreadable::Foreign | Unreadable::NotDynamic) => {}
            Err(cause) => self.damaged.push((path.into(), cause)),
        }
        Ok(())
    }
}

impl Binary {
    /// A library may name an interpreter too, so that it can be run.
    pub fn is_program(&self) -> bool {
        self.object.is_program && self.object.soname.is_none()
    }

    /// The names by which another binary may need it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.path.rsplit('/').next().into_iter().chain(self.object.soname.as_deref())
    }
}

/// `cp311-cp311` is for one version, and `cp311-abi3` for that and later ones. `Requires-Python` may exclude more.
fn pythons(tag: &str, abi: &str, metadata: &str) -> Vec<u32> {
    let tagged: Option<u32> = tag.strip_prefix("cp3").and_then(|minor| minor.parse().ok());
    if let Some(minor) = tagged.filter(|_| !abi.starts_with("abi3")) {
        return vec![minor];
    }
    let allowed = metadata_values(metadata, "Requires-Python").first().and_then(|text| Allowed::parse(text));
    let is_allowed = |minor: &u32| {
        let [from, until] = [*minor, minor + 1].map(|minor| format!("3.{minor}").parse().ok());
        Some(*minor) >= tagged
            && allowed.as_ref().is_none_or(|allowed| allowed.has_between(from.as_ref(), until.as_ref()))
    };
    let minors: Vec<_> = PYTHONS.filter(is_allowed).collect();
    if minors.is_empty() { vec![(0..100).find(is_allowed).unwrap_or(*PYTHONS.end())] } else { minors }
}
