//! The objects of one process, and the rules by which the loader finds and binds more.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::search::{Reason, SearchPath};
use super::{Import, Object, Unreadable};
use crate::fetch::exports::Cpu;

/// A file system.
pub trait Files {
    /// Gives the same `Rc` for every path of one file, as the loader loads a file only once.
    fn open(&self, path: &Path) -> Lookup;
}

/// `None` if there is no such file.
pub type Lookup = Option<Result<Rc<Object>, Unreadable>>;

/// A file that a search has led to.
pub type Found = (PathBuf, Reason, Result<Rc<Object>, Unreadable>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(usize);

/// Whether `dlopen` offers a library's symbols to those that are loaded later, as with `RTLD_GLOBAL`.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Local,
    Global,
}

#[derive(Clone)]
pub struct Loaded {
    /// As the loader found it, so perhaps with `..` and through links.
    pub path: PathBuf,
    pub object: Rc<Object>,
    pub reason: Reason,
    /// The object that first needed or opened it. The program has itself.
    pub requester: ObjectId,
    /// The libraries that it needs and that were found.
    pub dependencies: Vec<ObjectId>,
    /// The names of the others.
    absent: Vec<String>,
    /// The `DT_RPATH` folders of itself and of the chain of objects that needed it, each with its owner.
    rpaths: Vec<(PathBuf, ObjectId)>,
}

/// A reason for which the loader refuses. `user` is the object that has the need.
#[derive(Clone, Debug)]
pub enum Fault {
    NotFound {
        user: ObjectId,
        name: String,
    },
    Unreadable {
        name: String,
        path: PathBuf,
        reason: Reason,
        cause: Unreadable,
    },
    MissingVersion {
        user: ObjectId,
        library: ObjectId,
        version: String,
    },
    /// `absent` has the libraries that would have been searched for it too, but could not be loaded.
    UndefinedSymbol {
        user: ObjectId,
        import: Import,
        absent: Rc<[String]>,
    },
}

impl Fault {
    /// The object that has the need, if the fault names it.
    pub fn user(&self) -> Option<ObjectId> {
        match self {
            Self::NotFound { user, .. } | Self::MissingVersion { user, .. } | Self::UndefinedSymbol { user, .. } => {
                Some(*user)
            }
            Self::Unreadable { .. } => None,
        }
    }
}

/// The result of starting a program or of one `dlopen`.
///
/// The loader stops at its first fault. The model keeps what it has found and goes on, so that it can name them all.
#[derive(Default)]
pub struct Outcome {
    /// The object that was asked for and all that it needs, in the order in which they are searched for symbols.
    pub objects: Vec<ObjectId>,
    pub faults: Vec<Fault>,
}

#[derive(Clone)]
pub struct Process<'a> {
    files: &'a dyn Files,
    search: &'a SearchPath,
    cpu: Cpu,
    loaded: Vec<Loaded>,
    /// A library that is loaded answers to its SONAME and to every name by which it was asked for.
    by_name: HashMap<String, ObjectId>,
    by_file: HashMap<*const Object, ObjectId>,
    global: Vec<ObjectId>,
}

impl<'a> Process<'a> {
    pub const PROGRAM: ObjectId = ObjectId(0);

    /// Starts a program. `path` must have no links, since the loader takes a program's `$ORIGIN` from the kernel.
    pub fn start(files: &'a dyn Files, search: &'a SearchPath, path: &Path, program: Rc<Object>) -> (Self, Outcome) {
        let mut process = Self {
            files,
            search,
            cpu: program.cpu,
            loaded: Vec::new(),
            by_name: HashMap::new(),
            by_file: HashMap::new(),
            global: Vec::new(),
        };
        let mut objects = vec![process.add(path.to_owned(), program, Reason::Path, Self::PROGRAM, Vec::new())];
        // A preload that fails is only reported, and the program starts without it.
        for name in &search.preload {
            if let Ok(id) = process.map(name, Self::PROGRAM, true) {
                process.loaded[id.0].reason = Reason::Preload;
                objects.push(id);
            }
        }
        let outcome = process.link(objects, 0, Scope::Global);
        (process, outcome)
    }

    /// A process whose program needs nothing and has no rpath.
    pub fn empty(files: &'a dyn Files, search: &'a SearchPath, cpu: Cpu) -> Self {
        let program = Object { soname: None, symbols: Some(Default::default()), ..Object::named("", cpu) };
        Self::start(files, search, Path::new("/"), Rc::new(program)).0
    }

    /// What `dlopen(name, RTLD_NOW)` does when `caller` calls it.
    pub fn dlopen(&mut self, caller: ObjectId, name: &str, scope: Scope) -> Outcome {
        let first_new = self.loaded.len();
        match self.map(name, caller, false) {
            Ok(id) => self.link(vec![id], first_new, scope),
            Err(fault) => Outcome { objects: Vec::new(), faults: vec![fault] },
        }
    }

    /// Opens a file by its path, as Python does with an extension module.
    pub fn import(&mut self, path: &Path) -> Outcome {
        self.dlopen(Self::PROGRAM, &Path::new(".").join(path).to_string_lossy(), Scope::Local)
    }

    pub fn get(&self, id: ObjectId) -> &Loaded {
        &self.loaded[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (0..self.loaded.len()).map(ObjectId)
    }

    /// An object and all that it needs, nearest first.
    pub fn closure(&self, id: ObjectId) -> Vec<ObjectId> {
        let (mut all, mut next) = (vec![id], 0);
        let mut seen = HashSet::from([id]);
        while let Some(&user) = all.get(next) {
            next += 1;
            all.extend(self.get(user).dependencies.iter().filter(|id| seen.insert(**id)));
        }
        all
    }

    pub fn named(&self, name: &str) -> Option<ObjectId> {
        self.by_name.get(name).copied()
    }

    /// The file that a search for `name` on behalf of `user` ends at, whatever is loaded already.
    pub fn search(&self, name: &str, user: ObjectId) -> Option<Found> {
        self.copies(name, user).next()
    }

    /// That file, and then those that it hides.
    pub fn copies(&self, name: &str, user: ObjectId) -> impl Iterator<Item = Found> {
        self.candidates(name, user).into_iter().filter_map(|(path, reason)| match self.files.open(&path)? {
            Ok(object) if object.cpu != self.cpu => None,
            Err(Unreadable::Foreign) => None,
            found => Some((path, reason, found)),
        })
    }

    /// Every path that such a search tries, in order.
    pub fn candidates(&self, name: &str, user: ObjectId) -> Vec<(PathBuf, Reason)> {
        let (requester, program) = (self.get(user), self.get(Self::PROGRAM));
        let machine = &self.search.machine;
        if name.contains('/') {
            return Vec::from_iter(machine.expand(name, requester.origin()).map(|path| (path, Reason::Path)));
        }
        let mut folders = Vec::new();
        if requester.object.runpath.is_none() {
            let rpaths = requester.rpaths.iter().chain(&program.rpaths);
            folders.extend(rpaths.map(|(folder, owner)| (folder.clone(), Reason::Rpath(*owner))));
        }
        let library_path = self.search.library_path.iter().filter_map(|entry| machine.expand(entry, program.origin()));
        folders.extend(library_path.map(|folder| (folder, Reason::LibraryPath)));
        let runpath = self.expand_list(&requester.object.runpath, requester.origin());
        folders.extend(runpath.map(|folder| (folder, Reason::Runpath(user))));
        let cached = self.search.cache.get(name).into_iter().flatten().map(|path| (path.clone(), Reason::Cache));
        let system = self.search.system_folders.iter().map(|folder| (folder.clone(), Reason::SystemFolder));
        let files_in = |(folder, reason): (PathBuf, Reason)| {
            let tuned = machine.hwcaps.iter().map(|level| folder.join("glibc-hwcaps").join(level).join(name));
            tuned.chain([folder.join(name)]).map(|path| (path, reason)).collect::<Vec<_>>()
        };
        folders.into_iter().flat_map(files_in).chain(cached).chain(system.flat_map(files_in)).collect()
    }

    /// An empty list has no folder, although an empty entry means the working folder.
    fn expand_list(&self, list: &Option<String>, origin: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = list.iter().filter(|list| !list.is_empty()).flat_map(|list| list.split(':'));
        entries.filter_map(move |entry| self.search.machine.expand(entry, origin))
    }

    /// Finds a library and adds it, unless it is loaded. Rpaths are inherited along `DT_NEEDED`, but not across `dlopen`.
    fn map(&mut self, name: &str, user: ObjectId, inherits_rpaths: bool) -> Result<ObjectId, Fault> {
        if let Some(id) = self.named(name) {
            return Ok(id);
        }
        let (path, reason, found) = self.search(name, user).ok_or(Fault::NotFound { user, name: name.into() })?;
        let object =
            found.map_err(|cause| Fault::Unreadable { name: name.into(), path: path.clone(), reason, cause })?;
        let id = self.by_file.get(&Rc::as_ptr(&object)).copied().unwrap_or_else(|| {
            let inherited = if inherits_rpaths { self.get(user).rpaths.clone() } else { Vec::new() };
            self.add(path, object, reason, user, inherited)
        });
        self.by_name.insert(name.to_owned(), id);
        Ok(id)
    }

    fn add(
        &mut self,
        path: PathBuf,
        object: Rc<Object>,
        reason: Reason,
        requester: ObjectId,
        inherited: Vec<(PathBuf, ObjectId)>,
    ) -> ObjectId {
        let id = ObjectId(self.loaded.len());
        self.by_file.insert(Rc::as_ptr(&object), id);
        if let Some(soname) = &object.soname {
            self.by_name.entry(soname.clone()).or_insert(id);
        }
        let own = self.expand_list(&object.rpath, path.parent().unwrap_or(&path)).map(|folder| (folder, id));
        let mut seen = HashSet::new();
        let rpaths = own.chain(inherited).filter(|(folder, _)| seen.insert(folder.clone())).collect();
        let (dependencies, absent) = (Vec::new(), Vec::new());
        self.loaded.push(Loaded { path, object, reason, requester, dependencies, absent, rpaths });
        id
    }

    /// Loads what `objects` need, breadth first, and binds those from `first_new` on. The others are bound already.
    fn link(&mut self, mut objects: Vec<ObjectId>, first_new: usize, scope: Scope) -> Outcome {
        let mut faults = Vec::new();
        let mut seen: HashSet<_> = objects.iter().copied().collect();
        let mut next = 0;
        while let Some(&user) = objects.get(next) {
            next += 1;
            if user.0 >= first_new {
                for name in &Rc::clone(&self.get(user).object).needed {
                    match self.map(name, user, true) {
                        Ok(id) => self.loaded[user.0].dependencies.push(id),
                        Err(fault) => {
                            self.loaded[user.0].absent.push(name.clone());
                            faults.push(fault);
                        }
                    }
                }
            }
            objects.extend(self.get(user).dependencies.iter().filter(|id| seen.insert(**id)));
        }
        let visible: Vec<_> = self.global.iter().filter(|id| !seen.contains(id)).chain(&objects).copied().collect();
        let absent = visible.iter().flat_map(|id| &self.get(*id).absent).cloned().collect();
        for &user in objects.iter().filter(|id| id.0 >= first_new) {
            self.bind(user, &visible, &absent, &mut faults);
        }
        if scope == Scope::Global {
            self.global = visible;
        }
        Outcome { objects, faults }
    }

    fn bind(&self, user: ObjectId, visible: &[ObjectId], absent: &Rc<[String]>, faults: &mut Vec<Fault>) {
        let symbols_of = |id: ObjectId| self.get(id).object.symbols.as_ref();
        let Some(symbols) = symbols_of(user) else { return };
        for needed in symbols.needed_versions.iter().filter(|needed| !needed.is_weak) {
            if let Some(library) = self.named(&needed.library)
                && symbols_of(library).is_some_and(|symbols| !symbols.has_version(&needed.name))
            {
                faults.push(Fault::MissingVersion { user, library, version: needed.name.clone() });
            }
        }
        for import in &symbols.imports {
            // Which object defines it does not matter here, so the likeliest are asked first.
            let mut candidates = self.get(user).dependencies.iter().chain(visible);
            if !candidates.any(|id| symbols_of(*id).is_none_or(|symbols| symbols.defines(import))) {
                faults.push(Fault::UndefinedSymbol { user, import: import.clone(), absent: Rc::clone(absent) });
            }
        }
    }
}

impl Loaded {
    pub fn origin(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Its SONAME, or else the name of its file.
    pub fn name(&self) -> &str {
        self.object.soname.as_deref().or_else(|| self.path.file_name()?.to_str()).unwrap_or_default()
    }
}
