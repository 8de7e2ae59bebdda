//! Cached parts that pruning leaves alone while a job uses them.

use std::collections::BTreeMap;

use super::{StoredPart, StoredParts, key};
use crate::catalog::{Artifact, Parts};
use crate::source::Receipt;
use crate::sys::locks::Lock;

/// Parts of one archive.
#[derive(Default)]
pub(super) struct CacheLease {
    pub parts: StoredParts,
    /// `None` if the cache had them.
    pub receipt: Option<Receipt>,
    /// One lock for each cache that may hold the parts.
    pub in_use: Vec<Lock>,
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

    /// Where the archive came from, unless the cache had it.
    pub fn receipt(&self, artifact: &Artifact) -> Option<&Receipt> {
        self.0.get(&key(artifact))?.receipt.as_ref()
    }

    /// Adds the leases of a later request.
    pub fn merge(&mut self, other: Self) {
        for (key, other) in other.0 {
            let lease = self.0.entry(key).or_default();
            lease.parts.extend(other.parts);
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
