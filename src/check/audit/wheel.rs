//! Reads what the audit needs from a wheel.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::manylinux::Manylinux;
use crate::catalog::requirement::{Allowed, metadata_values};
use crate::check::{builds, record};
use crate::fetch::archive::{MAX_UNPACKED_BYTES, wheel};
use crate::machine::device_code::DeviceCode;
use crate::machine::discover::elf::Elf;
use crate::machine::discover::mentions_loading;
use crate::machine::loader::{Import, NvidiaLibraries, Object, Unreadable};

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
    pub manylinux: Option<Manylinux>,
    pub binaries: Vec<Binary>,
    /// The device code of each ELF file that has any, by its path. The cubins of one folder count as one file.
    pub code: BTreeMap<String, DeviceCode>,
    /// The ELF files that cannot be read, each with the cause.
    pub damaged: Vec<(String, Unreadable)>,
    /// The path of each of its files.
    pub paths: Vec<String>,
    /// Whether its Python code may load libraries, which the audit cannot follow.
    pub loads_libraries: bool,
    /// Whether that code may also offer their symbols to the wheel's files.
    pub loads_globally: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Judged,
    /// A build for another CUDA major than the wheel's requirements. It is judged only by what it holds itself.
    Alternative,
    LeftOut,
}

/// A dynamically linked program or library.
pub struct Binary {
    /// Its path in the wheel.
    pub path: String,
    pub object: Rc<Object>,
    /// The libraries that its strings name, or `None` if they could not be searched.
    pub named: Option<BTreeSet<String>>,
    pub is_stub: bool,
    /// By the libraries that it links, or else by its device code.
    pub cuda_major: Option<u32>,
    pub role: Role,
}

impl BuiltWheel {
    pub fn read(path: &Path, nvidia: &NvidiaLibraries) -> Result<Self> {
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
        let [platforms, abi, python] = [0, 1, 2].map(|place| filename.rsplit('-').nth(place).unwrap_or_default());
        let mut wheel = Self {
            requirements: metadata_values(&metadata, "Requires-Dist"),
            pythons: pythons(python, abi, &metadata),
            is_free_threaded: abi.starts_with("cp") && abi.ends_with('t'),
            manylinux: Manylinux::oldest_in(platforms),
            binaries: Vec::new(),
            code: BTreeMap::new(),
            damaged: Vec::new(),
            paths: Vec::new(),
            loads_libraries: false,
            loads_globally: false,
        };
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(|error| unreadable(&error))?;
            let name = member.name().map_err(|error| unreadable(&error))?.into_owned();
            let size = member.size();
            wheel.add(&name, member.take(size), nvidia).map_err(|error| Error::from(error).context(&name))?;
        }
        Ok(wheel)
    }

    fn add(&mut self, path: &str, mut member: impl Read, nvidia: &NvidiaLibraries) -> io::Result<()> {
        self.paths.push(path.to_owned());
        let mut start = Vec::new();
        member.by_ref().take(if path.ends_with(".py") { MAX_SOURCE_BYTES } else { 4 }).read_to_end(&mut start)?;
        if !start.starts_with(&object::elf::ELFMAG) {
            self.loads_libraries |= mentions_loading(&start);
            self.loads_globally |= record::mentions_global_loading(&start);
            return Ok(());
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut start.chain(member), &mut file)?;
        let code = DeviceCode::read(&file);
        if code.is_cubin && code.unknown.is_none() {
            let folder = path.trim_end_matches(|c| c != '/');
            self.code.entry(format!("{folder}*.cubin")).or_default().extend(code);
            return Ok(());
        }
        let elf = Elf::new(file);
        match elf.object() {
            Ok(object) => {
                let (named, is_stub) = (elf.library_names(), elf.is_stub(&object));
                let cuda_major = builds::cuda_major_of(&object.needed, nvidia).or(code.cuda_major());
                let (path, object) = (path.into(), Rc::new(object));
                self.binaries.push(Binary { path, object, named, is_stub, cuda_major, role: Role::Judged });
            }
            // Such as an object file or a static program.
            Err(Unreadable::Foreign | Unreadable::NotDynamic) => {}
            Err(cause) => {
                self.damaged.push((path.into(), cause));
                return Ok(());
            }
        }
        if code.matters() {
            self.code.insert(path.into(), code);
        }
        Ok(())
    }

    pub fn elf_paths(&self) -> BTreeSet<String> {
        let binaries = self.binaries.iter().map(|binary| &binary.path);
        binaries.chain(self.code.keys()).chain(self.damaged.iter().map(|(path, _)| path)).cloned().collect()
    }

    /// The binaries among them stay, since others may need them.
    pub fn leave_out(&mut self, paths: &BTreeSet<String>) {
        self.code.retain(|path, _| !paths.contains(path));
        self.damaged.retain(|(path, _)| !paths.contains(path));
        for binary in self.binaries.iter_mut().filter(|binary| paths.contains(&binary.path)) {
            binary.role = Role::LeftOut;
        }
    }

    /// A library that another binary needs comes last, since it may get an rpath and symbols from that one.
    pub fn in_loading_order(&self) -> Vec<&Binary> {
        let mut all: Vec<_> = self.binaries.iter().collect();
        let needed: HashSet<_> = all.iter().flat_map(|binary| &binary.object.needed).map(String::as_str).collect();
        all.sort_by_key(|binary| !binary.is_module() && binary.names().any(|name| needed.contains(name)));
        all
    }
}

impl Binary {
    /// A library may name an interpreter too, so that it can be run.
    pub fn is_program(&self) -> bool {
        self.object.is_program && self.object.soname.is_none()
    }

    /// Python may import it directly, whoever else needs it.
    pub fn is_module(&self) -> bool {
        self.names().any(|name| name.contains(".cpython-") || name.contains(".abi3."))
    }

    pub fn is_nvidias(&self, nvidia: &NvidiaLibraries) -> bool {
        self.is_stub || self.names().any(|name| nvidia.owner(name).is_some())
    }

    pub fn imports(&self) -> impl Iterator<Item = &Import> {
        self.object.symbols.iter().flat_map(|symbols| &symbols.imports)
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
