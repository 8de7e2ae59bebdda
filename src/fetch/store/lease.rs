//! Cached parts that pruning leaves alone while a job uses them.

use std::collections::BTreeMap;

use super::entry::{Interfaces, StoredPart, StoredParts};
use super::names::key;
use crate::base::locks::FileLock;
use crate::catalog::{Artifact, Part, Parts};
use crate::fetch::exports::Interface;
use crate::fetch::source::Receipt;

/// Parts of one archive.
#[derive(Default)]
pub(super) struct CacheLease {
    pub parts: StoredParts,
    pub interfaces: Interfaces,
    /// `None` if the cache had them.
    pub receipt: Option<Receipt>,
    /// One lock for each cache that may hold the parts.
    pub in_use: Vec<FileLock>,
}

/// The leases of one job, by the key of each cache entry.
#[derive(Default)]
pub struct Leases(pub(super) BTreeMap<String, CacheLease>);

impl Leases {
    /// Those of `wanted` that the archive has.
    pub fn parts<'a>(
        &'a self,
        artifact: &Artifact,
        wanted: &'a Parts,
    ) -> impl Iterator<Item = &'a StoredPart> + use<'a> {
        let lease = self.0.get(&key(artifact));
        wanted.iter().filter_map(move |part| lease?.parts.get(part))
    }

    pub fn part(&self, artifact: &Artifact, part: Part) -> Option<&StoredPart> {
        self.0.get(&key(artifact))?.parts.get(&part)
    }

    /// The symbols of the libraries that were read only in part, by path.
    pub fn interfaces(&self, artifact: &Artifact) -> BTreeMap<&str, &Interface> {
        let all = self.0.get(&key(artifact)).into_iter().flat_map(|lease| &lease.interfaces);
        all.map(|(path, interface)| (path.as_str(), interface)).collect()
    }

    /// Where the archive came from, unless the cache had it.
    pub fn receipt(&self, artifact: &Artifact) -> Option<&Receipt> {
        self.0.get(&key(artifact))?.receipt.as_ref()
    }

    /// Adds the leases of a later request.
    pub fn merge(&mut self, other: Self) {
        for (key, other) in other.0 {
            let lease = self.0.entry(key).or_default();
            lease.parts.extend(other.parts);
            lease.interfaces.extend(other.interfaces);
            lease.in_use.extend(other.in_use);
            if let Some(receipt) = other.receipt {
                let earlier = lease.receipt.as_ref().map_or(0, |earlier| earlier.bytes);
                lease.receipt = Some(Receipt { bytes: earlier + receipt.bytes, ..receipt });
            }
        }
    }

    pub fn downloaded_bytes(&self) -> u64 {
        self.0.values().filter_map(|lease| Some(lease.receipt.as_ref()?.bytes)).sum()
    }
}
