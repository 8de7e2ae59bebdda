//! Pins: the rows that the catalog and a lock both hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::conda::PackagePin;
use super::{Home, Part, Parts, Product, Remote, StubPin, Version};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::hint;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pins {
    #[serde(rename = "release", skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<ReleasePin>,
    #[serde(rename = "manifest", skip_serializing_if = "Vec::is_empty")]
    pub redistribs: Vec<RedistribPin>,
    #[serde(rename = "wheel", skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<WheelPin>,
    #[serde(rename = "parts", skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartPins>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stubs: Vec<StubPin>,
    #[serde(rename = "archive", skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<ArchivePin>,
    /// Only a lock has these. The catalog's are in a table of their own, which few runs need.
    #[serde(rename = "package", skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<PackagePin>,
}

/// A component's version in a CUDA release, by NVIDIA's `cuda-toolkit` package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReleasePin {
    pub cuda: Version,
    pub component: String,
    pub version: Version,
}

/// One of NVIDIA's `redistrib_<release>.json`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedistribPin {
    pub product: Product,
    pub release: Version,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub from_server: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WheelPin {
    pub filename: WheelName,
    pub sha256: Sha256,
    #[serde(default)]
    pub yanked: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub from_server: bool,
}

/// One archive that a release list names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchivePin {
    pub product: Product,
    pub release: Version,
    pub name: String,
    pub platform: String,
    /// The CUDA that it is built for, where the release list has several builds.
    pub variant: Option<Version>,
    pub version: Version,
    pub path: String,
    pub size: u64,
    pub sha256: Sha256,
}

/// What lets a wheel be read in part: a digest of the files of each part that it has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartPins {
    pub wheel: WheelName,
    /// The wheel that these were derived from.
    pub wheel_sha256: Sha256,
    pub size: u64,
    /// The offset from which the wheel's end is read. That end holds the zip directory, and usually the licence.
    pub tail: u64,
    pub headers: Option<Sha256>,
    pub tools: Option<Sha256>,
    pub libs: Option<Sha256>,
    pub r#static: Option<Sha256>,
    pub stubs: Option<Sha256>,
}

impl PartPins {
    pub fn new(wheel: WheelName, wheel_sha256: Sha256, size: u64, tail: u64, digests: &BTreeMap<Part, Sha256>) -> Self {
        let [headers, tools, libs, r#static, stubs] = Part::ALL.map(|part| digests.get(&part).copied());
        Self { wheel, wheel_sha256, size, tail, headers, tools, libs, r#static, stubs }
    }

    pub fn digest(&self, part: Part) -> Option<Sha256> {
        [self.headers, self.tools, self.libs, self.r#static, self.stubs][part as usize]
    }

    pub fn parts(&self) -> Parts {
        Part::ALL.into_iter().filter(|part| self.digest(*part).is_some()).collect()
    }
}

impl RedistribPin {
    pub fn remote(&self) -> Remote {
        Self::remote_of(self.product, &self.release)
    }

    pub fn remote_of(product: Product, release: &Version) -> Remote {
        Remote::redist(product, &format!("redistrib_{release}.json"))
    }
}

/// A wheel's file name, which gives its project, version and platform tags.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WheelName {
    pub project: String,
    pub version: Version,
    pub text: String,
}

impl WheelName {
    pub fn platform_tags(&self) -> impl Iterator<Item = &str> {
        self.text.trim_end_matches(".whl").rsplit('-').next().unwrap_or_default().split('.')
    }

    pub fn runs_on(&self, cpu: &str) -> bool {
        self.platform_tags().any(|tag| tag == "any" || (tag.contains("linux") && tag.ends_with(cpu)))
    }

    pub fn remote(&self) -> Remote {
        Remote { filename: self.text.clone(), home: Home::Wheel { project: self.project.clone() } }
    }

    /// A project's name as indexes and requirements compare it.
    pub fn normalize(project: &str) -> String {
        crate::base::report::join(
            project.to_ascii_lowercase().split(['-', '_', '.']).filter(|word| !word.is_empty()),
            "-",
        )
    }
}

impl TryFrom<String> for WheelName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // Only plain characters are allowed, since the name becomes a path, a URL and a requirement for pip.
        let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        match text.split('-').collect::<Vec<_>>()[..] {
            [project, version, _, _, _, ..] if plain && text.ends_with(".whl") => {
                Ok(Self { project: Self::normalize(project), version: version.parse()?, text })
            }
            _ => Err(Error::request(format!("{text:?} is not a wheel's file name"))),
        }
    }
}

impl From<WheelName> for String {
    fn from(name: WheelName) -> Self {
        name.text
    }
}

impl Pins {
    /// The names of the fields in a lock.
    pub const TABLES: &[&str] = &["release", "manifest", "wheel", "parts", "stubs", "archive", "package"];

    /// The files whose digests a server may have given.
    pub fn server_digests(&self) -> impl Iterator<Item = (String, Sha256)> {
        let wheels = self.wheels.iter().map(|row| (row.filename.text.clone(), row.sha256));
        let packages = self.packages.iter().map(|row| (row.filename.text.clone(), row.sha256));
        wheels.chain(packages).chain(self.redistribs.iter().map(|row| (row.remote().filename, row.sha256)))
    }

    /// The name of every pinned file.
    pub fn filenames(&self) -> impl Iterator<Item = String> {
        let archives = self.archives.iter().map(|row| Remote::redist(row.product, &row.path).filename);
        self.server_digests().map(|(filename, _)| filename).chain(archives)
    }

    /// Adds rows with no check and in no order, so that many can be merged at once.
    pub fn append(&mut self, more: Self) {
        self.releases.extend(more.releases);
        self.redistribs.extend(more.redistribs);
        self.wheels.extend(more.wheels);
        self.parts.extend(more.parts);
        self.stubs.extend(more.stubs);
        self.archives.extend(more.archives);
        self.packages.extend(more.packages);
    }

    /// Adds the rows of `newer`, which replace rows for the same file, and sorts.
    pub fn merge(&mut self, newer: Self) -> Result<()> {
        self.check_agrees(&newer)?;
        fn merge<T, K: Ord>(rows: &mut Vec<T>, newer: Vec<T>, key: impl Fn(&T) -> K) {
            let by_key: BTreeMap<K, T> = rows.drain(..).chain(newer).map(|row| (key(&row), row)).collect();
            rows.extend(by_key.into_values());
        }
        merge(&mut self.releases, newer.releases, |row| (row.cuda.clone(), row.component.clone()));
        merge(&mut self.redistribs, newer.redistribs, |row| (row.product, row.release.clone()));
        merge(&mut self.wheels, newer.wheels, |row| row.filename.clone());
        merge(&mut self.parts, newer.parts, |row| row.wheel.clone());
        let renewed: BTreeSet<_> = newer.stubs.iter().map(|row| &row.wheel).collect();
        self.stubs.retain(|old| !renewed.contains(&old.wheel));
        merge(&mut self.stubs, newer.stubs, |row| (row.wheel.clone(), row.path.clone()));
        merge(&mut self.archives, newer.archives, ArchivePin::clone);
        merge(&mut self.packages, newer.packages, |row| (row.filename.clone(), row.subdir.clone()));
        Ok(())
    }

    /// Fails if the two give one file different digests.
    pub fn check_agrees(&self, other: &Self) -> Result<()> {
        let theirs: BTreeMap<_, _> = other.digests().collect();
        if theirs.is_empty() {
            return Ok(());
        }
        for (file, pinned) in self.digests() {
            if let Some(found) = theirs.get(&file).filter(|found| **found != pinned) {
                return Err(Self::changed_digest(&file, pinned, *found));
            }
        }
        Ok(())
    }

    pub fn changed_digest(file: &str, pinned: Sha256, found: Sha256) -> Error {
        Error::integrity(format!("the digest of {file} has changed: it is pinned as {pinned}, and is now given as {found}"))
            .with_hint(format!("a published file must not change, so find out why; to accept it, delete its entries from the lock and run {}", hint::command("lock")))
    }

    pub fn digests(&self) -> impl Iterator<Item = (String, Sha256)> {
        let wheels = self.wheels.iter().map(|row| (row.filename.text.clone(), row.sha256));
        let release_lists =
            self.redistribs.iter().map(|row| (format!("{}'s {}", row.product, row.remote().filename), row.sha256));
        let archives =
            self.archives.iter().map(|row| (format!("{} in {} {}", row.path, row.product, row.release), row.sha256));
        let packages = self.packages.iter().map(|row| (format!("{}/{}", row.subdir, row.filename.text), row.sha256));
        wheels.chain(release_lists).chain(archives).chain(packages)
    }
}
