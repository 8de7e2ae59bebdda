//! Adds the link stubs that a supply does not bring itself.

use std::collections::BTreeMap;

use super::{Node, Tree};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::{Component, Part, glob};
use crate::fetch::archive::Entry;
use crate::fetch::exports::{self, Cpu, Interface};
use crate::fetch::store::Leases;
use crate::machine::discover::{LocalFile, elf};
use crate::machine::stub;
use crate::plan::resolve::{Origin, Planned, Supply};

pub struct LoneStub {
    /// Such as `libnccl.so`.
    pub name: String,
    pub sha256: Sha256,
    pub soname: Option<String>,
}

impl Tree {
    pub(super) fn add_stubs(&mut self, planned: &Planned, supply: &Supply, leases: &Leases) -> Result<()> {
        let component = &planned.component;
        self.add_system_stub(component, supply, leases)?;
        if !supply.only.is_empty() {
            return Ok(());
        }
        let (files, interfaces) = (
            files(supply, Part::Libs, leases),
            supply.artifact().map(|artifact| leases.interfaces(artifact)).unwrap_or_default(),
        );
        for (stem, path) in linked_libraries(component, &files, interfaces.keys().copied()) {
            let destination = format!("lib/stubs/{stem}.so");
            if self.nodes.contains_key(&destination) {
                continue;
            }
            let as_pinned = |interface: Interface| match supply.stub_pins.iter().find(|pin| pin.path == path) {
                Some(pin) => interface.as_pinned(pin.symbols_sha256),
                None => interface,
            };
            let interface = match files.get(&path) {
                Some(LocalFile::File(file)) => exports::read_library(file).map(|(interface, _)| as_pinned(interface)),
                _ => Ok(interfaces[path.as_str()].clone()),
            };
            let for_platform = |interface: Interface| interface.for_cpu(Cpu::of(supply.platform));
            match interface.and_then(for_platform).map_err(|error| error.about(&path, &supply.name())) {
                Ok(interface) => self.add_stub(component, &destination, &interface)?,
                // Programs can link the library itself.
                Err(error) if planned.parts().contains(&Part::Libs) => report::warn(error),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn add_system_stub(&mut self, component: &Component, supply: &Supply, leases: &Leases) -> Result<()> {
        let Some(library) = &component.system_library else { return Ok(()) };
        let destination = library.stub_path();
        if self.nodes.contains_key(&destination) {
            return Ok(());
        }
        let (files, pattern) = (files(supply, Part::Headers, leases), glob(&library.headers));
        let headers = files.iter().filter(|(path, _)| pattern.is_match(path)).filter_map(|(_, file)| match file {
            LocalFile::File(source) => Some(fs_err::read(source)),
            LocalFile::Link(_) => None,
        });
        match stub::declared_in(&headers.collect::<Result<Vec<_>, _>>()?, library, supply.platform) {
            Some(interface) => self.add_stub(component, &destination, &interface),
            // If the stubs were asked for, the check of the tree says that this one is missing.
            None => Ok(()),
        }
    }

    fn add_stub(&mut self, component: &Component, path: &str, interface: &Interface) -> Result<()> {
        let bytes = stub::write(interface).map_err(|error| Error::tree(format!("cannot write {path}: {error}")))?;
        self.sonames.insert(path.to_owned(), interface.soname.clone());
        self.add(&component.name, path, Node::Generated(bytes))
    }

    /// The stubs in `lib/stubs` whose library the tree lacks.
    pub fn stubs_without_library(&self) -> Vec<LoneStub> {
        // Names come from archives, and go into linker scripts and paths.
        let is_plain = |name: &str| {
            name.starts_with("lib") && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
        };
        let lone_stub = |path: &String| {
            let name = path.strip_prefix("lib/stubs/").filter(|name| is_plain(name) && name.ends_with(".so"))?;
            let file = self.follow(path).filter(|_| !self.nodes.contains_key(&format!("lib/{name}")))?;
            let (sha256, soname) = match self.nodes.get(&file)? {
                Node::Cached(source, facts) | Node::Local(source, facts) => (facts.sha256, elf::soname(source)),
                Node::Generated(bytes) => (Sha256::of(bytes), self.sonames.get(&file).cloned()),
                Node::Link(_) => return None,
            };
            Some(LoneStub { name: name.to_owned(), sha256, soname: soname.filter(|soname| is_plain(soname)) })
        };
        self.nodes.keys().filter_map(lone_stub).collect()
    }
}

/// The files of a part that are at hand, whether or not the tree takes them.
fn files(supply: &Supply, part: Part, leases: &Leases) -> BTreeMap<String, LocalFile> {
    if let Origin::Local { files, .. } = &supply.origin {
        return files.clone().into_iter().filter(|(path, _)| Part::of(path) == part).collect();
    }
    let Some(stored) = supply.artifact().and_then(|artifact| leases.part(artifact, part)) else {
        return BTreeMap::new();
    };
    let file = |path: &str, entry: &Entry| match entry {
        Entry::File(_) => LocalFile::File(stored.folder.join(path)),
        Entry::Link { link } => LocalFile::Link(link.clone()),
    };
    stored.inventory.files.iter().map(|(path, entry)| (path.clone(), file(path, entry))).collect()
}

/// The stem of each library that a program may link, with the file that `-l` would lead to in a tree.
fn linked_libraries<'a>(
    component: &Component,
    files: &BTreeMap<String, LocalFile>,
    pinned: impl Iterator<Item = &'a str>,
) -> Vec<(String, String)> {
    let placeholder = || Node::Generated(Vec::new());
    let node =
        |file: &LocalFile| if let LocalFile::Link(link) = file { Node::Link(link.clone()) } else { placeholder() };
    let mut nodes: BTreeMap<_, _> = pinned.map(|path| (path.to_owned(), placeholder())).collect();
    nodes.extend(files.iter().map(|(path, file)| (path.clone(), node(file))));
    let names =
        Tree { owned: [(component.name.clone(), nodes.keys().cloned().collect())].into(), nodes, ..Tree::default() };
    let library = |path: &str| Some((exports::library_stem(path)?.to_owned(), names.follow(path)?));
    let libraries = names.shared_libraries(&component.name, "lib*").into_iter();
    libraries.filter(|path| component.is_linked(path)).filter_map(library).collect()
}
