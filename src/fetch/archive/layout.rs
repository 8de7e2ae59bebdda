//! Where a member of an archive goes in a toolkit-shaped tree, if anywhere.

use globset::GlobSet;

use super::error::{ArchiveError, MAX_PATH_BYTES};
use super::{Kind, LICENSES};
use crate::catalog::{Layout, glob};

/// Files that only Python needs, and files that would start a new Bazel package inside a tree.
const DROPPED_NAMES: [&str; 3] = ["__init__.py", "BUILD", "BUILD.bazel"];
/// NVIDIA's `.pc` files name `/usr/local`; cudapin writes relocatable ones.
const DROPPED_FOLDERS: [&str; 3] = ["pkg-config/", "pkgconfig/", "lib/pkgconfig/"];

pub struct Mapper {
    kind: Kind,
    /// The root folder of NVIDIA's archives: the file's name without its extension.
    stem: String,
    pub layout: Layout,
    only: GlobSet,
}

impl Mapper {
    pub fn new(filename: &str, layout: &Layout) -> Result<Self, ArchiveError> {
        let (kind, stem) = Kind::of(filename)?;
        Ok(Self { kind, stem: stem.to_owned(), layout: layout.clone(), only: glob(&layout.only) })
    }

    pub fn is_below_own_root(&self, member: &str) -> bool {
        self.stem.ends_with("-archive") && below(member, &self.stem).is_some()
    }

    /// `member` has been through [`normalize`].
    pub fn destination(&self, member: &str) -> Option<String> {
        let name = member.rsplit('/').next()?;
        if self.kind == Kind::Wheel && member.split('/').next()?.ends_with(".dist-info") {
            return is_license(name).then(|| format!("{LICENSES}{name}"));
        }
        if self.kind == Kind::Conda && ["info/", "share/licenses/"].iter().any(|folder| member.starts_with(folder)) {
            return member.split('/').nth(1).filter(|step| *step == "licenses").map(|_| self.conda_license(name));
        }
        if let Some(folder) = &self.layout.folder {
            return self.only.is_match(member).then(|| format!("{folder}/{member}"));
        }
        let path = match &self.layout.strip_prefix {
            Some(prefix) => below(member, prefix)?,
            None if self.kind == Kind::Wheel => below(member, "nvidia")?.split_once('/')?.1,
            None if self.kind == Kind::Conda => below_target(member).unwrap_or(member),
            None => below(member, &self.stem).unwrap_or(member),
        };
        if !path.contains('/') && is_license(name) {
            return Some(format!("{LICENSES}{name}"));
        }
        let path = match (&self.layout.include_roots[..], below(path, "lib64")) {
            ([], Some(rest)) => format!("lib/{rest}"),
            ([], None) => path.to_owned(),
            (roots, _) => format!("include/{}", roots.iter().find_map(|root| below(path, root))?),
        };
        let dropped = !path.contains('/')
            || path.starts_with('.')
            || DROPPED_NAMES.contains(&name)
            || DROPPED_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || !(self.only.is_empty() || self.only.is_match(&path));
        (!dropped).then_some(path)
    }

    /// Packages that share a folder of their own have different licences, so each keeps them under its name.
    fn conda_license(&self, name: &str) -> String {
        match self.stem.rsplitn(3, '-').last().filter(|_| self.layout.folder.is_some()) {
            Some(package) => format!("{LICENSES}{package}/{name}"),
            None => format!("{LICENSES}{name}"),
        }
    }

    /// Whether it is one of conda's links into or out of `targets/<cpu>-linux/`. A tree merges that folder with the
    /// root, so such a link would stand in the place of the file that it leads to.
    pub fn is_alias(&self, member: &str, target: &str) -> bool {
        let crosses = match below_target(member) {
            Some(rest) => target.split('/').take_while(|step| *step == "..").count() > rest.matches('/').count(),
            None => target.trim_start_matches("../").starts_with("targets/"),
        };
        crosses && self.kind == Kind::Conda && self.layout.strip_prefix.is_none()
    }
}

fn below_target(member: &str) -> Option<&str> {
    Some(below(member, "targets")?.split_once('/')?.1)
}

fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

fn is_license(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["licen", "copying", "notice", "eula"].iter().any(|start| name.starts_with(start))
}

/// A member's name without `.` steps and doubled slashes. Fails if the name could lead out of the tree.
pub fn normalize(name: &str) -> Result<String, ArchiveError> {
    if name.len() > MAX_PATH_BYTES || name.contains(char::is_control) {
        return Err(ArchiveError::BadName(name.chars().take(100).collect()));
    }
    if name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|step| step == "..") {
        return Err(ArchiveError::Escapes(name.to_owned()));
    }
    Ok(name.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<_>>().join("/"))
}

/// Allows `..` only at the start of the target. After another step, which may itself be a link, it could lead anywhere.
pub fn link_stays_inside(path: &str, target: &str) -> bool {
    let steps = || target.split('/').filter(|step| !matches!(*step, "" | "."));
    let ups = steps().take_while(|step| *step == "..").count();
    let is_plain = !target.is_empty() && !target.starts_with('/') && !target.contains(char::is_control);
    is_plain && ups <= path.matches('/').count() && !steps().skip(ups).any(|step| step == "..")
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_destination_is_always_inside(name in "/?((\\.|\\.\\.|a|nvidia|lib|lib64|info|licenses|targets|LICENSE|x\\.dist-info|)/){0,5}(a|\\.\\.|LICENSE)", filename in "a\\.(whl|tar|conda)") {
            let mapper = Mapper::new(&filename, &Layout::default()).unwrap();
            if let Some(path) = normalize(&name).ok().and_then(|member| mapper.destination(&member)) {
                prop_assert!(Path::new(&path).components().all(|step| matches!(step, Component::Normal(_))), "{path}");
                prop_assert!(path.contains('/') && !path.starts_with("lib64/"));
            }
        }
    }
}
