//! Receives an archive's members, checks each, and writes them read-only as `<part>/<path>`.
//!
//! Links are only recorded, never created, so no write can pass through one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::codec::pump::pump;
use super::error::{ArchiveError, MAX_MEMBERS, MAX_UNPACKED_BYTES};
use super::layout::{Mapper, link_stays_inside, normalize};
use super::{Entry, FileFacts, Inventory, LICENSES};
use crate::base::digest::{Hasher, Sha256};
use crate::base::files::create_shared_folder;
use crate::catalog::{Layout, Part, Parts};

type Result<T> = std::result::Result<T, ArchiveError>;

pub struct Staging {
    folder: PathBuf,
    mapper: Mapper,
    wanted: Parts,
    /// The modification time of every file, in seconds. It is in the past, so that even an immediate edit changes it.
    pub sealed_at: u64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Whether it has the root folder of NVIDIA's archives. Those may hold only folders such as `compute-sanitizer/`.
    has_own_root: bool,
    members: usize,
    bytes: u64,
    /// Names in the archive that are files or links, and the destinations of those that are kept.
    leaves: BTreeSet<String>,
    destinations: BTreeSet<String>,
    written: BTreeMap<String, Entry>,
}

impl Staging {
    pub fn new(folder: &Path, filename: &str, layout: &Layout, wanted: Parts) -> Result<Self> {
        let sealed_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(2);
        Ok(Self {
            folder: folder.to_owned(),
            mapper: Mapper::new(filename, layout)?,
            wanted,
            sealed_at,
            seen: Mutex::default(),
        })
    }

    pub(super) fn admit_folder(&self, name: &str) -> Result<()> {
        self.count(name, 0).map(drop)
    }

    /// Checks a file or link, and gives its destination if it is wanted.
    pub(super) fn admit(&self, name: &str, size: u64) -> Result<Option<String>> {
        let member = self.count(name, size)?;
        let destination = self.mapper.destination(&member);
        let mut seen = self.seen.lock().unwrap();
        seen.has_own_root |= self.mapper.is_below_own_root(&member);
        insert_leaf(&mut seen.leaves, member)?;
        if let Some(path) = &destination {
            if path.starts_with(LICENSES) && seen.destinations.contains(path) {
                return Ok(None);
            }
            insert_leaf(&mut seen.destinations, path.clone())?;
        }
        Ok(destination.filter(|path| path.starts_with(LICENSES) || self.wanted.contains(&Part::of(path))))
    }

    /// Where a member belongs in a tree, whether or not it is wanted.
    pub(super) fn destination(&self, name: &str) -> Option<String> {
        self.mapper.destination(&normalize(name).ok()?)
    }

    fn count(&self, name: &str, size: u64) -> Result<String> {
        let mut seen = self.seen.lock().unwrap();
        seen.members += 1;
        seen.bytes = seen.bytes.saturating_add(size);
        match &*seen {
            Seen { members, .. } if *members > MAX_MEMBERS => Err(ArchiveError::TooManyMembers),
            Seen { bytes, .. } if *bytes > MAX_UNPACKED_BYTES => Err(ArchiveError::TooLarge),
            _ => normalize(name),
        }
    }

    pub(super) fn link(&self, name: &str, destination: Option<String>, target: &str) -> Result<()> {
        let member = normalize(name)?;
        // A link must not reach the rest of the tree from the folder that its package is placed in.
        let judged = destination.as_ref().filter(|_| self.mapper.layout.folder.is_none()).unwrap_or(&member);
        if !link_stays_inside(judged, target) {
            return Err(ArchiveError::LinkEscapes { path: member, target: target.to_owned() });
        }
        self.seen
            .lock()
            .unwrap()
            .written
            .extend(destination.map(|path| (path, Entry::Link { link: target.to_owned() })));
        Ok(())
    }

    pub(super) fn is_alias(&self, name: &str, target: &str) -> bool {
        normalize(name).is_ok_and(|member| self.mapper.is_alias(&member, target))
    }

    /// Checks a link as any other, but gives it no place in the tree.
    pub(super) fn ignore_link(&self, name: &str, target: &str) -> Result<()> {
        let member = self.count(name, 0)?;
        insert_leaf(&mut self.seen.lock().unwrap().leaves, member)?;
        self.link(name, None, target)
    }

    /// A tar hard link becomes a copy of the earlier member.
    pub(super) fn copy(&self, name: &str, original: &str, executable: bool) -> Result<()> {
        let escapes = |_| ArchiveError::LinkEscapes { path: name.to_owned(), target: original.to_owned() };
        let original = self.mapper.destination(&normalize(original).map_err(escapes)?);
        let written = original.and_then(|path| Some((self.seen.lock().unwrap().written.get(&path)?.clone(), path)));
        match written {
            Some((Entry::File(facts), original)) => self.admit(name, facts.size)?.map_or(Ok(()), |path| {
                let reader = fs_err::File::open(self.path_of(&original)).map_err(ArchiveError::Write)?;
                self.file(path, reader, facts.size, executable, Some(facts.sha256))
            }),
            _ => self.admit(name, 0)?.map_or(Ok(()), |_| {
                Err(ArchiveError::corrupt(format!("{name:?} is a hard link to no file that is kept")))
            }),
        }
    }

    /// Writes a file. Its content is hashed unless its digest is `known`.
    pub(super) fn file(
        &self,
        path: String,
        reader: impl Read,
        size: u64,
        executable: bool,
        known: Option<Sha256>,
    ) -> Result<()> {
        let executable = executable && Part::of(&path) == Part::Tools && !path.starts_with(LICENSES);
        let mut file = create(&self.path_of(&path)).map_err(ArchiveError::Write)?;
        let mut hasher = Hasher::default();
        let written = pump(reader.take(size + 1), size, |bytes| {
            if known.is_none() {
                hasher.update(bytes);
            }
            file.write_all(bytes)
        })?;
        if written != size {
            return Err(ArchiveError::WrongSize { path, claimed: size });
        }
        let facts = FileFacts { sha256: known.unwrap_or_else(|| hasher.finish()), size, executable };
        facts.seal(&file, self.sealed_at).map_err(ArchiveError::Write)?;
        self.seen.lock().unwrap().written.insert(path, Entry::File(facts));
        Ok(())
    }

    fn path_of(&self, path: &str) -> PathBuf {
        if path.starts_with(LICENSES) { self.folder.join(path) } else { self.folder_of(Part::of(path)).join(path) }
    }

    pub fn allows_placeholders(&self) -> bool {
        self.mapper.layout.allows_placeholders
    }

    pub fn folder_of(&self, part: Part) -> PathBuf {
        self.folder.join(part.to_string())
    }

    /// The inventory of every wanted part, empty ones too.
    pub fn finish(&self) -> Result<BTreeMap<Part, Inventory>> {
        let seen = self.seen.lock().unwrap();
        // An override with the wrong prefix unpacks well, but to paths that nothing reads.
        let is_usable =
            |path: &String| ["include/", "lib/", "bin/", "nvvm/"].iter().any(|folder| path.starts_with(folder));
        let takes_any = seen.has_own_root || self.mapper.layout.folder.is_some();
        if !seen.destinations.iter().any(|path| is_usable(path) || (takes_any && !path.starts_with(LICENSES))) {
            let top_folders: BTreeSet<_> =
                seen.leaves.iter().filter_map(|name| Some(name.split_once('/')?.0)).collect();
            return Err(ArchiveError::NothingUsable {
                strip_prefix: self.mapper.layout.strip_prefix.clone(),
                top_folders: top_folders.into_iter().map(str::to_owned).collect(),
            });
        }
        let mut parts: BTreeMap<_, _> = self.wanted.iter().map(|part| (*part, Inventory::default())).collect();
        let (licenses, contents): (Vec<_>, Vec<_>) =
            seen.written.iter().partition(|(path, _)| path.starts_with(LICENSES));
        for (path, entry) in contents {
            parts.entry(Part::of(path)).or_default().files.insert(path.clone(), entry.clone());
        }
        for (part, inventory) in parts.iter_mut().filter(|(_, inventory)| !inventory.files.is_empty()) {
            for (path, entry) in &licenses {
                let Entry::File(facts) = entry else { continue };
                let copy = || {
                    let mut file = create(&self.folder_of(*part).join(path))?;
                    io::copy(&mut fs_err::File::open(self.path_of(path))?, &mut file)?;
                    facts.seal(&file, self.sealed_at)
                };
                copy().map_err(ArchiveError::Write)?;
                inventory.files.insert((*path).clone(), (*entry).clone());
            }
        }
        Ok(parts)
    }
}

/// Adds a path that is no folder, unless it repeats another, or lies below or above one.
fn insert_leaf(leaves: &mut BTreeSet<String>, path: String) -> Result<()> {
    let inside = format!("{path}/");
    if let Some(parent) = path.match_indices('/').map(|(end, _)| &path[..end]).find(|parent| leaves.contains(*parent)) {
        return Err(ArchiveError::BelowLink { parent: parent.to_owned(), path });
    }
    if let Some(child) = leaves.range(inside.clone()..).next().filter(|next| next.starts_with(&inside)) {
        return Err(ArchiveError::BelowLink { path: child.clone(), parent: path });
    }
    leaves.replace(path).map_or(Ok(()), |path| Err(ArchiveError::Duplicate(path)))
}

/// Creates the folder only after a failure, because it usually exists and checking first costs more system calls.
fn create(path: &Path) -> io::Result<fs_err::File> {
    fs_err::File::create_new(path).or_else(|_| {
        path.parent().map_or(Ok(()), create_shared_folder)?;
        fs_err::File::create_new(path)
    })
}
