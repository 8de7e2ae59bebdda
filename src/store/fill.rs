//! Brings an archive's parts into the cache: stage, verify, rename.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread;

use super::entry::{self, Depth, StoredPart};
use super::{DOWNLOADS, PARTS, STAGING, Store, StoredParts};
use crate::archive::wheel::Zip;
use crate::archive::{ArchiveError, Inventory, Kind, Staging, tarball, xz};
use crate::catalog::{Artifact, Home, Part, PartPins, Parts};
use crate::error::Result;
use crate::report;
use crate::source::{Fault, Receipt, Transfer};
use crate::sys::files::remove_folder;
use crate::sys::parallel;

/// Asked for ahead of the rest, so that unpacking can start. It holds the directory of any of NVIDIA's large wheels.
const ZIP_TAIL: u64 = 256 << 10;
/// From this size on, a further request costs nothing worth counting.
const LONG_ZIP_BYTES: u64 = 32_000_000;
/// Skipping less than this is not worth a word.
const NOTABLE_BYTES: u64 = 5_000_000;

struct Unpacked {
    staging: Staging,
    parts: BTreeMap<Part, Inventory>,
    /// The size and tail of a zip file that was verified whole.
    whole_zip: Option<(u64, u64)>,
    from_whole: bool,
}

struct Job<'a> {
    store: &'a Store,
    artifact: &'a Artifact,
    kind: Kind,
    missing: &'a Parts,
    staging_folder: PathBuf,
}

impl Store {
    /// The caller holds the entry's locks. More parts than the missing ones may come back.
    pub(super) fn fill(&self, artifact: &Artifact, key: &str, missing: &Parts) -> Result<(StoredParts, Receipt)> {
        let filename = &artifact.remote.filename;
        let (kind, _) = Kind::of(filename).map_err(|error| error.about(filename))?;
        let job = Job { store: self, artifact, kind, missing, staging_folder: self.root.join(STAGING).join(key) };
        let download = self.root.join(DOWNLOADS).join(key);
        let outcome = self
            .sources
            .download(&artifact.remote, Some(artifact.sha256), &download, |transfer| job.unpack(transfer))
            .and_then(|(unpacked, receipt)| {
                let parts = job.commit(unpacked, &self.root.join(PARTS).join(key))?;
                self.discard(&download, key)?;
                Ok((parts, receipt))
            });
        self.discard(&job.staging_folder, key)?;
        outcome
    }
}

impl Job<'_> {
    fn unpack(&self, transfer: &Transfer) -> Result<Unpacked, Fault> {
        let why_whole = match &self.artifact.part_pins {
            Some(pins) if pins.parts().is_subset(self.missing) => None,
            Some(pins) => match transfer.probe(pins.tail..pins.size)? {
                None if transfer.size()? == pins.size => return self.unpack_ranges(transfer, pins),
                None => Some("it is not of the pinned size"),
                why => why,
            },
            None if matches!(self.artifact.remote.home, Home::Wheel { .. })
                && !self.missing.contains(&Part::Libs)
                && self.artifact.size_hint > NOTABLE_BYTES =>
            {
                Some("its parts have no pins (`cudapin lock` records them)")
            }
            None => None,
        };
        if let Some(why) = why_whole {
            report::note(format!("taking the whole of {}, since {why}", self.artifact.remote.filename));
        }
        self.unpack_whole(transfer)
    }

    /// Trusts nothing in the zip file: only the digest of the files that come out.
    fn unpack_ranges(&self, transfer: &Transfer, pins: &PartPins) -> Result<Unpacked, Fault> {
        let staging = self.fresh_staging(self.missing.clone())?;
        let unpack = || {
            let zip = Zip::open(transfer.reader(), &staging)?;
            zip.spans().into_iter().for_each(|span| transfer.want(span));
            zip.unpack(false)?;
            staging.finish()
        };
        let parts = unpack().map_err(|error| match error {
            ArchiveError::Write(error) => Fault::Fatal(error.into()),
            error => transfer.fault().unwrap_or_else(|| Fault::WrongParts(error.to_string())),
        })?;
        if let Some((part, _)) = parts.iter().find(|(part, inventory)| pins.digest(**part) != Some(inventory.digest()))
        {
            return Err(Fault::WrongParts(format!("the {part} have another digest")));
        }
        Ok(Unpacked { staging, parts, whole_zip: None, from_whole: false })
    }

    /// Receives, hashes and unpacks at once. Every part is kept, since its bytes have been paid for.
    fn unpack_whole(&self, transfer: &Transfer) -> Result<Unpacked, Fault> {
        let staging = self.fresh_staging(Part::ALL.into())?;
        let is_zip = matches!(self.kind, Kind::Wheel | Kind::Zip);
        if is_zip && self.artifact.size_hint > LONG_ZIP_BYTES {
            // The first answer tells where the directory is, so a short one lets unpacking start sooner.
            transfer.want(0..ZIP_TAIL);
        }
        transfer.want_everything();
        let (verified, unpacked) = thread::scope(|scope| {
            let verifier = scope.spawn(|| {
                parallel::give_way();
                transfer.verify(self.artifact.sha256)
            });
            let unpacked = match is_zip {
                true => unpack_zip(transfer, &staging).map(Some),
                false => self.unpack_tar(transfer, &staging).map(|()| None),
            };
            (parallel::join(verifier), unpacked)
        });
        // Only the right bytes can be blamed on the archive.
        verified?;
        let refused = |error: ArchiveError| match error {
            ArchiveError::Corrupt(_) if let Some(fault) = transfer.fault() => fault,
            error => Fault::Fatal(error.about(&self.artifact.remote.filename)),
        };
        let whole_zip = unpacked.map_err(refused)?;
        let parts = staging.finish().map_err(refused)?;
        Ok(Unpacked { staging, parts, whole_zip, from_whole: true })
    }

    fn unpack_tar(&self, transfer: &Transfer, staging: &Staging) -> Result<(), ArchiveError> {
        let threads = match self.kind {
            Kind::TarXz => {
                self.store.locks().xz_threads(xz::suits_threads(transfer.reader())).map_err(ArchiveError::Write)?
            }
            _ => Vec::new(),
        };
        tarball::unpack(transfer.reader(), self.kind, threads.len(), staging)
    }

    fn fresh_staging(&self, parts: Parts) -> Result<Staging> {
        remove_folder(&self.staging_folder)?;
        let filename = &self.artifact.remote.filename;
        Staging::new(&self.staging_folder, filename, &self.artifact.layout, parts)
            .map_err(|error| error.about(filename))
    }

    fn commit(&self, unpacked: Unpacked, entry: &Path) -> Result<StoredParts> {
        let filename = &self.artifact.remote.filename;
        let digests = unpacked
            .parts
            .iter()
            .filter(|(_, inventory)| !inventory.files.is_empty())
            .map(|(part, inventory)| (*part, inventory.digest()))
            .collect();
        fs_err::create_dir_all(entry)?;
        let mut stored = StoredParts::new();
        for (part, inventory) in unpacked.parts {
            let (staged, destination) = (unpacked.staging.folder_of(part), entry.join(part.to_string()));
            match StoredPart::open(&destination, Depth::Metadata, true) {
                // Left in place, since another job may be reading it.
                Ok(Some(mut present)) if present.inventory == inventory => {
                    present.from_whole |= unpacked.from_whole;
                    present.record()?;
                    stored.insert(part, present);
                    continue;
                }
                Ok(None) => {}
                _ => fs_err::rename(&destination, self.staging_folder.join(format!("replaced-{part}")))?,
            }
            let new = StoredPart::create(staged, filename, unpacked.staging.sealed_at, unpacked.from_whole, inventory)?;
            stored.insert(part, new.move_to(destination)?);
        }
        if let (Some((size, tail)), Ok(wheel)) = (unpacked.whole_zip, filename.clone().try_into()) {
            entry::write_part_pins(entry, &PartPins::new(wheel, self.artifact.sha256, size, tail, &digests))?;
        }
        Ok(stored)
    }
}

fn unpack_zip(transfer: &Transfer, staging: &Staging) -> Result<(u64, u64), ArchiveError> {
    let size = transfer.size().map_err(|fault| ArchiveError::Corrupt(fault.to_string()))?;
    transfer.want_urgently(size.saturating_sub(ZIP_TAIL)..size);
    let zip = Zip::open(transfer.reader(), staging)?;
    zip.unpack(true)?;
    Ok((size, zip.tail()))
}
