//! A tree in memory: every path, and where its bytes come from.

mod changes;
mod check;
mod contents;
mod correct;
mod cxx_runtime;
mod destination;
mod folders;
mod gather;
mod place;
mod replace;
mod stubs;
pub mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::catalog::quirk::relocator;
use crate::catalog::{Component, Part, Platform, glob};
use crate::fetch::archive::{Entry, FileFacts, Inventory, LICENSES};
use crate::fetch::store::Leases;
use crate::machine::discover::{LocalFile, elf};
use crate::plan::resolve::{Origin, Plan, Supply};

pub use crate::plan::selection::LinkMode;
pub use destination::Destination;
pub use gather::gather;

const MAX_LINK_HOPS: usize = 16;

#[derive(Clone)]
pub enum Node {
    Cached(PathBuf, FileFacts),
    /// A file of a local installation. It is always copied, since its owner may change it.
    Local(PathBuf, FileFacts),
    Link(String),
    /// A file that cudapin makes itself.
    Generated(Vec<u8>),
}

impl Node {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Cached(_, facts) | Self::Local(_, facts) => facts.size,
            Self::Link(target) => target.len() as u64,
            Self::Generated(bytes) => bytes.len() as u64,
        }
    }

    fn entry(&self) -> Entry {
        match self {
            Self::Cached(_, facts) | Self::Local(_, facts) => Entry::File(*facts),
            Self::Link(link) => Entry::Link { link: link.clone() },
            Self::Generated(bytes) => Entry::File(FileFacts {
                sha256: Sha256::of(bytes),
                size: bytes.len() as u64,
                executable: is_script(bytes),
            }),
        }
    }
}

#[derive(Default)]
pub struct Tree {
    pub nodes: BTreeMap<String, Node>,
    /// The paths of each component.
    owned: BTreeMap<String, BTreeSet<String>>,
    /// The names of the corrections that were made to each component.
    corrections: BTreeMap<String, Vec<String>>,
    /// The SONAME of each stub that cudapin made.
    sonames: BTreeMap<String, String>,
}

impl Tree {
    /// Every tree is made here, for `fetch` and for Bazel, so that each is corrected and checked alike.
    pub fn assemble(plan: &Plan, leases: &Leases) -> Result<Self> {
        let mut tree = Self::default();
        for (planned, supply) in plan.supplies() {
            tree.add_supply(&planned.component, supply, leases, plan.platform)?;
        }
        tree.drop_dangling_links();
        tree.add_library_links();
        tree.add_cxx_runtime(plan)?;
        for (planned, supply) in plan.supplies().filter(|(_, supply)| supply.parts.contains(&Part::Stubs)) {
            tree.add_stubs(planned, supply, leases)?;
        }
        plan.components.iter().try_for_each(|planned| tree.correct(planned))?;
        plan.components.iter().try_for_each(|planned| tree.check(planned))?;
        Ok(tree)
    }

    fn add_supply(&mut self, component: &Component, supply: &Supply, leases: &Leases, target: Platform) -> Result<()> {
        let (owner, only, left_out) = (&component.name, glob(&supply.only), glob(&component.files.left_out));
        let is_taken = |path: &str| (only.is_empty() || only.is_match(path)) && !left_out.is_match(path);
        if let Origin::Local { files, .. } = &supply.origin {
            let is_of_supply = |path: &str| supply.parts.contains(&Part::of(path)) || path.starts_with(LICENSES);
            for (path, file) in files.iter().filter(|(path, _)| is_of_supply(path) && is_taken(path)) {
                self.add(owner, path, local_node(path, file)?)?;
            }
        }
        let quirks = &supply.quirks;
        let relocate = relocator(quirks);
        let cached =
            supply.artifact().map(|artifact| (artifact, &supply.parts & &supply.need(component, artifact).parts));
        for part in cached.iter().flat_map(|(artifact, parts)| leases.parts(artifact, parts)) {
            for (path, entry) in part.inventory.files.iter().filter(|(path, _)| is_taken(path)) {
                let node = match entry {
                    Entry::File(facts) => Node::Cached(part.folder.join(path), *facts),
                    Entry::Link { link } => Node::Link(link.clone()),
                };
                let destination = match path.strip_prefix(LICENSES) {
                    // A component's wheel and archive may word the licence differently, and the first one stays.
                    Some(name) => {
                        Some(format!("{LICENSES}{owner}/{name}")).filter(|path| !self.nodes.contains_key(path))
                    }
                    None => relocate(path),
                };
                if let Some(destination) = destination {
                    self.add(owner, &destination, node)?;
                }
            }
        }
        for (path, text) in quirks.iter().flat_map(|quirk| &quirk.written) {
            self.add(owner, path, Node::Generated(text.clone().into_bytes()))?;
        }
        // In a cross build, the compiler's own libraries stay out of the folder that programs link from.
        let is_for_host_only = component.host_tools && supply.platform.cpu() != target.cpu();
        for (path, link) in quirks.iter().flat_map(|quirk| &quirk.links) {
            if !(self.nodes.contains_key(path) || is_for_host_only && path.starts_with("lib/")) {
                self.add(owner, path, Node::Link(link.clone()))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, owner: &str, path: &str, node: Node) -> Result<()> {
        let parent =
            path.match_indices('/').map(|(end, _)| &path[..end]).find(|parent| self.nodes.contains_key(*parent));
        let differing = self.nodes.get(path).filter(|other| other.entry() != node.entry()).map(|_| path);
        if let Some(taken) = parent.or(differing).or_else(|| self.first_below(path)) {
            let other = self.owned.iter().find(|(_, paths)| paths.contains(taken)).map_or("", |(other, _)| other);
            return Err(Error::tree(format!("{other} and {owner} both supply {path}, with different contents"))
                .with_hint(format!("leave one out with {}, or correct the override", hint::name("--component"))));
        }
        self.nodes.insert(path.to_owned(), node);
        self.owned.entry(owner.to_owned()).or_default().insert(path.to_owned());
        Ok(())
    }

    pub fn add_text(&mut self, path: &str, text: String) -> Result<()> {
        self.add("cudapin", path, Node::Generated(text.into_bytes()))
    }

    pub fn add_link(&mut self, path: &str, target: &str) -> Result<()> {
        self.add("cudapin", path, Node::Link(target.to_owned()))
    }

    /// nvcc links from `lib64`.
    pub fn add_lib64(&mut self) -> Result<()> {
        if self.has_folder("lib") { self.add_link("lib64", "lib") } else { Ok(()) }
    }

    pub fn has_folder(&self, folder: &str) -> bool {
        self.first_below(folder).is_some()
    }

    fn first_below(&self, folder: &str) -> Option<&str> {
        let prefix = format!("{folder}/");
        self.nodes
            .range(prefix.clone()..)
            .next()
            .map(|(path, _)| path.as_str())
            .filter(|path| path.starts_with(&prefix))
    }

    /// The component's files, with its links to files.
    pub fn files_of(&self, owner: &str) -> impl Iterator<Item = &str> + use<'_> {
        let paths = self.owned.get(owner).into_iter().flatten();
        paths.map(String::as_str).filter(|path| self.follow(path).is_some_and(|end| self.nodes.contains_key(&end)))
    }

    /// For each library that `stem` matches, the name that programs load it by: the shortest with a version.
    pub fn shared_libraries(&self, owner: &str, stem: &str) -> Vec<&str> {
        let pattern = glob(&[format!("lib/{stem}.so{{,.*}}")]);
        let mut best: BTreeMap<&str, &str> = BTreeMap::new();
        let rank = |path: &str| (path.ends_with(".so"), path.matches('.').count());
        for path in self.files_of(owner).filter(|path| pattern.is_match(path)) {
            let chosen = best.entry(path.rsplit_once(".so").map_or(path, |(stem, _)| stem)).or_insert(path);
            if rank(path) <= rank(chosen) {
                *chosen = path;
            }
        }
        best.into_values().collect()
    }

    /// Where a chain of links ends.
    fn follow(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINK_HOPS {
            let Some(Node::Link(target)) = self.nodes.get(&path) else { return Some(path) };
            path = join_lexically(Path::new(&path).parent()?, target)?;
        }
        None
    }

    /// A link may lead into a part that was not asked for.
    fn drop_dangling_links(&mut self) {
        let leads_somewhere =
            |path: &String| self.follow(path).is_some_and(|end| self.nodes.contains_key(&end) || self.has_folder(&end));
        let dangling: Vec<_> = self.nodes.keys().filter(|path| !leads_somewhere(path)).cloned().collect();
        for path in dangling {
            self.nodes.remove(&path);
        }
    }

    /// Wheels lack `libX.so`, which the linker wants; the driver's archive lacks the SONAME, which the loader wants.
    fn add_library_links(&mut self) {
        for paths in self.owned.values_mut() {
            for path in paths.clone() {
                let Some(name) = path.strip_prefix("lib/").filter(|name| !name.contains('/')) else { continue };
                let (Some((stem, suffix)), Some(Node::Cached(source, _) | Node::Local(source, _))) =
                    (name.split_once(".so."), self.nodes.get(&path))
                else {
                    continue;
                };
                let soname = suffix
                    .contains('.')
                    .then(|| elf::soname(source))
                    .flatten()
                    .filter(|soname| soname.starts_with(stem) && !soname.contains('/'));
                for link in soname.into_iter().chain([format!("{stem}.so")]).map(|link| format!("lib/{link}")) {
                    if !self.nodes.contains_key(&link) {
                        self.nodes.insert(link.clone(), Node::Link(name.to_owned()));
                        paths.insert(link);
                    }
                }
            }
        }
    }

    pub fn inventory(&self) -> Inventory {
        Inventory { files: self.nodes.iter().map(|(path, node)| (path.clone(), node.entry())).collect() }
    }
}

fn is_script(bytes: &[u8]) -> bool {
    bytes.starts_with(b"#!")
}

fn local_node(path: &str, file: &LocalFile) -> Result<Node> {
    use std::os::unix::fs::PermissionsExt;
    Ok(match file {
        LocalFile::Link(target) => Node::Link(target.clone()),
        LocalFile::File(source) => {
            let found = fs_err::metadata(source)?;
            let executable = Part::of(path) == Part::Tools && found.permissions().mode() & 0o111 != 0;
            Node::Local(source.clone(), FileFacts { sha256: Sha256::of_file(source)?, size: found.len(), executable })
        }
    })
}

/// `relative` as seen from `folder`, without asking the disk. `None` if it climbs out.
pub fn join_lexically(folder: &Path, relative: &str) -> Option<String> {
    let mut path = folder.to_owned();
    for step in relative.split('/').filter(|step| !matches!(*step, "" | ".")) {
        if step == ".." { path.pop().then_some(())? } else { path.push(step) }
    }
    path.into_os_string().into_string().ok()
}
