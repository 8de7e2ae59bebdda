//! Serves a job from the caches, and fetches what they lack.

use std::collections::BTreeMap;

use super::cache::Store;
use super::entry;
use super::find::Need;
use super::lease::{CacheLease, Leases};
use super::names::{PARTS, key};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint;
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Artifact, Part};

/// Downloads at once. The fewest is more than a small machine has cores, because the network often sets the pace.
const MIN_JOBS: usize = 4;
const MAX_JOBS: usize = 8;

impl Store {
    /// Largest first, several at once. An archive that is named twice is fetched once.
    pub fn obtain_all(&self, wanted: &[(&Artifact, Need)]) -> Result<Leases> {
        let mut by_key = BTreeMap::new();
        for (artifact, need) in wanted {
            by_key.entry(key(artifact)).or_insert((*artifact, Need::default())).1.add(need);
        }
        let mut order: Vec<_> = by_key.into_values().collect();
        order.sort_by_key(|(artifact, _)| std::cmp::Reverse(artifact.size_hint));
        let threads = parallel::cores().clamp(MIN_JOBS, MAX_JOBS);

        // The caches come first, so that a file that no source serves is reported before anything is downloaded.
        let cached = parallel::map(&order, threads, |(artifact, need)| self.lease_cached(artifact, need))?;
        let (mut leases, mut incomplete) = (Leases::default(), Vec::new());
        for (request @ (artifact, _), (lease, is_complete)) in order.iter().zip(cached) {
            leases.0.insert(key(artifact), lease);
            incomplete.extend((!is_complete).then_some(request));
        }
        let fetch =
            |(artifact, need): &&(&Artifact, Need)| Ok::<_, Error>((key(artifact), self.fetch(artifact, need)?));
        leases.merge(Leases(parallel::map(&incomplete, threads, fetch)?.into_iter().collect()));

        // A read-only cache that has no lock files cannot be kept from pruning, so it may have lost parts meanwhile.
        for request @ (artifact, _) in &order {
            if leases.0[&key(artifact)].parts.values().any(|part| !part.folder.exists()) {
                leases.merge(Leases([fetch(&request)?].into()));
            }
        }
        Ok(leases)
    }

    /// What the caches hold of `need`, and whether that leaves nothing to fetch.
    fn lease_cached(&self, artifact: &Artifact, need: &Need) -> Result<(CacheLease, bool)> {
        let key = key(artifact);
        let in_use = self.lock_in_use(&key);
        self.check_part_pins(artifact, &key)?;
        let found = self.find(artifact, need);
        if found.lacks_something() {
            self.sources.check_may_serve(&artifact.remote).map_err(|error| self.suggest_other_ways(artifact, error))?;
        }
        entry::mark_used(&self.root.join(PARTS).join(&key));
        let is_complete = !found.lacks_something() && found.unconfirmed.is_empty();
        Ok((CacheLease { in_use, ..found.into_lease(artifact, need)? }, is_complete))
    }

    /// The caller keeps the entry in use.
    fn fetch(&self, artifact: &Artifact, need: &Need) -> Result<CacheLease> {
        let key = key(artifact);
        let filling = self.lock_for_filling(&key, &artifact.remote);
        // Another job may have filled the entry while this one waited for the lock.
        let mut found = self.find(artifact, need);
        let (wanted, mut receipt) = (&found.missing | &found.unconfirmed, None);
        let is_complete = wanted.is_empty() && found.missing_stubs.is_empty();
        if !is_complete {
            found.damage.iter().for_each(|damage| report::warn(format!("{damage}; fetching it again")));
            if wanted.contains(&Part::Libs) && !need.parts.contains(&Part::Libs) && artifact.name_in_pins.is_some() {
                report::note(format!(
                    "taking the libraries of {}, since their stubs have no pins ({} records them)",
                    artifact.remote.filename,
                    hint::command("lock")
                ));
            }
            match filling.and_then(|_filling| self.fill(artifact, &key, &wanted, &found.missing_stubs)) {
                Ok(filled) => {
                    // A whole archive also replaces the parts that were found.
                    found.parts.extend(filled.parts);
                    found.interfaces.extend(filled.interfaces);
                    receipt = Some(filled.receipt);
                }
                // The cache has all that the pins promise, and must serve it also with no network or no write access.
                Err(error)
                    if !found.lacks_something() && matches!(error.kind(), ErrorKind::Download | ErrorKind::Io) => {}
                Err(error) => return Err(self.suggest_other_ways(artifact, error)),
            }
        }
        if receipt.is_some() || is_complete {
            self.check_part_pins(artifact, &key)?;
        }
        entry::mark_used(&self.root.join(PARTS).join(&key));
        Ok(CacheLease { receipt, ..found.into_lease(artifact, need)? })
    }

    /// Adds further ways out to the error of a file that no source gave.
    fn suggest_other_ways(&self, artifact: &Artifact, error: Error) -> Error {
        let could_help = error.kind() == ErrorKind::Download && !self.sources.is_offline();
        match error.hint().filter(|_| could_help) {
            Some(hint) => {
                let hint = artifact.other_ways.iter().fold(hint.to_owned(), |hint, way| format!("{hint}; {way}"));
                error.with_hint(hint)
            }
            None => error,
        }
    }
}
