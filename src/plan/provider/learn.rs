//! Takes pins from servers. Only `lock` and the catalog's refresh may do this, and each digest is reported.

use std::collections::BTreeSet;
use std::io::Read;

use super::PinIndex;
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Pins, Remote};
use crate::fetch::source::{Fault, Transfer};
use crate::fetch::store::Store;

/// For files that are read into memory, such as NVIDIA's release lists.
const MAX_BYTES: u64 = 16 << 20;

pub struct Learner<'a> {
    pub store: &'a Store,
    /// The pins of the catalog, of the old lock, and those that have been learnt.
    pub index: PinIndex,
    /// The catalog alone, to tell what is new.
    pub catalog: PinIndex,
    asked: BTreeSet<String>,
}

impl<'a> Learner<'a> {
    pub fn new(store: &'a Store, index: PinIndex) -> Self {
        Self { store, catalog: PinIndex::over(index.catalog, Pins::default()), index, asked: BTreeSet::new() }
    }

    /// True once for each question, so that no server is asked twice.
    pub fn is_first_to_ask(&mut self, question: impl ToString) -> bool {
        self.asked.insert(question.to_string())
    }

    /// Adds pins that a server gave, unless they contradict earlier ones, and reports the new digests.
    pub fn accept(&mut self, pins: Pins, source: &str) -> Result<()> {
        let old: BTreeSet<_> = self.index.lock.digests().map(|(_, sha256)| sha256).collect();
        let fresh: Vec<_> = pins.server_digests().filter(|(_, sha256)| !old.contains(sha256)).collect();
        self.index.catalog.check_agrees(&pins)?;
        self.index.lock.merge(pins)?;
        fresh.iter().for_each(|(file, sha256)| announce(file, *sha256, source));
        Ok(())
    }

    /// The digest of a file that has no pin, and the source that gave it.
    pub fn digest(&self, remote: &Remote) -> Result<(Sha256, String)> {
        self.download(remote, None, |transfer| transfer.sha256())
    }

    /// Reads a whole file into memory. If `parse` refuses it, the next source is asked.
    pub(super) fn read_small<T>(
        &self,
        remote: &Remote,
        sha256: Option<Sha256>,
        parse: impl Fn(Vec<u8>) -> Result<T, Fault>,
    ) -> Result<(T, String)> {
        self.download(remote, sha256, |transfer| {
            sha256.map_or(Ok(()), |sha256| transfer.verify(sha256))?;
            transfer.want_everything();
            let mut bytes = Vec::new();
            if transfer.reader().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
                return Err(Fault::Refused(format!(
                    "the file is larger than the limit of {}",
                    report::bytes(MAX_BYTES)
                )));
            }
            parse(bytes)
        })
    }

    fn download<T>(
        &self,
        remote: &Remote,
        sha256: Option<Sha256>,
        consume: impl Fn(&Transfer) -> Result<T, Fault>,
    ) -> Result<(T, String)> {
        let scratch = self.store.scratch()?;
        let (value, receipt) =
            self.store.sources.download(remote, sha256, &scratch.folder.path().join("download"), consume)?;
        Ok((value, receipt.source))
    }
}

pub fn announce(file: &str, sha256: Sha256, source: &str) {
    report::note(format!("took the digest of {file} from the server {source}: {sha256}"));
}
