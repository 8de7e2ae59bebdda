//! Brings an archive's parts into the cache: stage, verify, rename.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::cache::Store;
use super::entry::{self, Depth, Interfaces, OwnPins, StoredPart, StoredParts};
use super::names::{DOWNLOADS, PARTS, STAGING};
use super::{pins, stubs};
use crate::base::error::Result;
use crate::base::files::{create_shared_folder, remove_folder};
use crate::base::hint;
use crate::base::locks::FileLock;
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Artifact, Part, PartPins, Parts, StubPin};
use crate::fetch::archive::wheel::{Digests, Zip};
use crate::fetch::archive::{ArchiveError, Entry, Excerpt, Inventory, Kind, Staging, conda, tarball, xz};
use crate::fetch::exports;
use crate::fetch::source::{Fault, Receipt, Transfer};

/// The end of a zip file is fetched ahead of the rest, so that unpacking can start. This much holds the directory of any of NVIDIA's large wheels.
const ZIP_TAIL: u64 = 256 << 10;
/// From this size on, one more request is a small price for starting to unpack sooner.
const LONG_ZIP_BYTES: u64 = 32_000_000;
/// Taking the whole of a smaller wheel is not reported.
const NOTABLE_BYTES: u64 = 5_000_000;
/// How long in all an xz decoder may wait for the network before it gives up its slots for extra threads.
const XZ_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Filled {
    pub parts: StoredParts,
    pub interfaces: Interfaces,
    pub receipt: Receipt,
}

struct Unpacked {
    staging: Staging,
    parts: BTreeMap<Part, Inventory>,
    interfaces: Interfaces,
    whole_zip: Option<WholeZip>,
    from_whole: bool,
}

/// What is known of a zip file that was read whole.
struct WholeZip {
    size: u64,
    tail: u64,
    claimed_by_record: Digests,
}

struct Job<'a> {
    store: &'a Store,
    artifact: &'a Artifact,
    kind: Kind,
    missing: &'a Parts,
    missing_stubs: &'a [StubPin],
    staging_folder: PathBuf,
}

impl Store {
    /// The caller holds the entry's locks. More parts than the missing ones may come back, and the
    /// libraries in place of their symbols.
    pub(super) fn fill(
        &self,
        artifact: &Artifact,
        key: &str,
        missing: &Parts,
        missing_stubs: &[StubPin],
    ) -> Result<Filled> {
        self.fill_and_inspect(artifact, key, missing, missing_stubs, |_, _| Ok(())).map(|(filled, ())| filled)
    }

    /// Fills the entry from the whole wheel, and records all that pins are derived from. Restart points are among that,
    /// since the cache does not keep the wheel that they describe. The caller keeps the entry in use.
    pub(super) fn fill_for_pins(&self, whole: &Artifact, key: &str) -> Result<()> {
        let _filling = self.lock_for_filling(key, &whole.remote)?;
        let find = |transfer: &Transfer, unpacked: &Unpacked| {
            Ok(stubs::find_restart_points(transfer.reader(), &unpacked.staging, &unpacked.parts[&Part::Libs])?)
        };
        let (_, points) = self.fill_and_inspect(whole, key, &Part::ALL.into(), &[], find)?;
        entry::write_restart_points(&self.root.join(PARTS).join(key), &points)
    }

    /// `inspect` sees the archive once what was unpacked of it has been verified.
    fn fill_and_inspect<T>(
        &self,
        artifact: &Artifact,
        key: &str,
        missing: &Parts,
        missing_stubs: &[StubPin],
        inspect: impl Fn(&Transfer, &Unpacked) -> Result<T, Fault>,
    ) -> Result<(Filled, T)> {
        let filename = &artifact.remote.filename;
        let (kind, _) = Kind::of(filename).map_err(|error| error.about(filename))?;
        let job = Job {
            store: self,
            artifact,
            kind,
            missing,
            missing_stubs,
            staging_folder: self.root.join(STAGING).join(key),
        };
        let download = self.root.join(DOWNLOADS).join(key);
        let outcome = self
            .sources
            .download(&artifact.remote, Some(artifact.sha256), &download, |transfer| {
                let unpacked = job.unpack(transfer)?;
                Ok((inspect(transfer, &unpacked)?, unpacked))
            })
            .and_then(|((found, mut unpacked), receipt)| {
                let (entry, interfaces) = (self.root.join(PARTS).join(key), std::mem::take(&mut unpacked.interfaces));
                let parts = job.commit(unpacked, &entry)?;
                interfaces.values().try_for_each(|interface| stubs::save(&entry, interface))?;
                remove_folder(&download)?;
                Ok((Filled { parts, interfaces, receipt }, found))
            });
        remove_folder(&job.staging_folder)?;
        outcome
    }
}

impl Job<'_> {
    fn unpack(&self, transfer: &Transfer) -> Result<Unpacked, Fault> {
        let pins = self.artifact.part_pins.as_ref();
        if self.artifact.is_size_exact {
            transfer.expect_size(self.artifact.size_hint);
        }
        let is_from_lock = |pins| !pins::is_in_catalog(pins) || !stubs::are_in_catalog(self.missing_stubs);
        let no_pins = format!("its parts have no pins ({} records them)", hint::command("lock"));
        let why_whole = match pins {
            Some(pins) if pins.parts().is_subset(self.missing) => None,
            // There are no bytes to save, so a lock's pins are compared with the whole wheel.
            Some(pins) if transfer.is_local() && is_from_lock(pins) => None,
            Some(pins) => match transfer.probe(pins.tail..pins.size)? {
                None if transfer.size()? == pins.size => return self.unpack_ranges(transfer, pins),
                None => Some("it is not of the pinned size"),
                why => why,
            },
            None if self.artifact.name_in_pins.is_some()
                && !self.missing.contains(&Part::Libs)
                && self.artifact.size_hint > NOTABLE_BYTES =>
            {
                Some(no_pins.as_str())
            }
            None => None,
        };
        if let Some(why) = why_whole {
            report::note(format!("taking the whole of {}, since {why}", self.artifact.remote.filename));
        }
        // The catalog's pins vouch for what RECORD claims, so large files need not be hashed a second time. That saves
        // about 15% of the processor time of a cold fetch.
        if let Some(pins) = pins.filter(|pins| pins::is_in_catalog(pins)) {
            let unpacked = self.unpack_whole(transfer, true)?;
            if pins::digests_of(&unpacked.parts) == pins::digests(pins) {
                return Ok(unpacked);
            }
        }
        self.unpack_whole(transfer, false)
    }

    /// The wheel's own digest cannot be checked here, so the files that come out must match the pins.
    fn unpack_ranges(&self, transfer: &Transfer, pins: &PartPins) -> Result<Unpacked, Fault> {
        let staging = self.fresh_staging(self.missing.clone())?;
        let unpack = || {
            let zip = Zip::open(transfer.reader(), &staging)?;
            let excerpt = |pin: &StubPin| zip.excerpt(&pin.path, &pin.tables(), pin.known_restart_points());
            let excerpts = self.missing_stubs.iter().map(excerpt).collect::<Result<Vec<_>, _>>()?;
            zip.spans(&excerpts).into_iter().for_each(|span| transfer.want(span));
            zip.unpack(&Digests::new())?;
            let read = |(pin, mut excerpt): (&StubPin, Excerpt<_>)| {
                let interface = exports::read_tables(&pin.tables(), |extent| excerpt.read(extent)).ok();
                let interface = interface.map(|interface| interface.as_pinned(pin.symbols_sha256));
                let pinned = interface.filter(|interface| interface.digest() == pin.symbols_sha256);
                let pinned = pinned.ok_or_else(|| ArchiveError::Corrupt(format!("{} has other symbols", pin.path)))?;
                excerpt.finish()?;
                Ok((pin.path.clone(), pinned))
            };
            let interfaces = self.missing_stubs.iter().zip(excerpts).map(read).collect::<Result<_, _>>()?;
            Ok((staging.finish()?, interfaces))
        };
        let (parts, interfaces) = unpack().map_err(|error| match error {
            ArchiveError::Write(error) => Fault::Fatal(error.into()),
            error => transfer.fault().unwrap_or_else(|| Fault::WrongParts(error.to_string())),
        })?;
        if let Some((part, _)) = parts.iter().find(|(part, inventory)| pins.digest(**part) != inventory.pin()) {
            return Err(Fault::WrongParts(format!("the {part} have another digest")));
        }
        Ok(Unpacked { staging, parts, interfaces, whole_zip: None, from_whole: false })
    }

    /// Receives, hashes and unpacks at once. Every part is kept, so that the archive is never needed again.
    fn unpack_whole(&self, transfer: &Transfer, believe_record: bool) -> Result<Unpacked, Fault> {
        let staging = self.fresh_staging(Part::ALL.into())?;
        let is_zip = matches!(self.kind, Kind::Wheel | Kind::Zip | Kind::Conda);
        if is_zip && self.artifact.size_hint > LONG_ZIP_BYTES {
            // The first answer tells where the directory is, so a short one lets unpacking start sooner.
            transfer.want(0..ZIP_TAIL);
        }
        transfer.want_everything();
        let unpack = || match self.kind {
            Kind::Wheel | Kind::Zip => unpack_zip(transfer, &staging, believe_record).map(Some),
            Kind::Conda => {
                want_zip_tail(transfer).and_then(|_| conda::unpack(transfer.reader(), &staging)).map(|()| None)
            }
            Kind::Tar | Kind::TarGz | Kind::TarXz => self.unpack_tar(transfer, &staging).map(|()| None),
        };
        let (unpacked, verified) = parallel::both(unpack, || transfer.verify(self.artifact.sha256));
        // The digest comes first: if the bytes are wrong, the source is at fault and not the archive.
        verified?;
        let refused = |error: ArchiveError| match error {
            ArchiveError::Corrupt(_) if let Some(fault) = transfer.fault() => fault,
            error => Fault::Fatal(error.about(&self.artifact.remote.filename)),
        };
        let whole_zip = unpacked.map_err(refused)?;
        let parts = staging.finish().map_err(refused)?;
        Ok(Unpacked { staging, parts, interfaces: Interfaces::new(), whole_zip, from_whole: true })
    }

    fn unpack_tar(&self, transfer: &Transfer, staging: &Staging) -> Result<(), ArchiveError> {
        let wants_threads = self.kind == Kind::TarXz && xz::suits_threads(transfer.reader());
        let slots = if wants_threads { self.store.locks().extra_xz_threads() } else { Vec::new() };
        let (threads, slots) = (1 + slots.len(), &Mutex::new(slots));
        let reader = ReleasingSlots { reader: transfer.reader(), transfer, offset: 0, patience: XZ_PATIENCE, slots };
        tarball::unpack(reader, self.kind, threads, staging)
    }

    fn fresh_staging(&self, parts: Parts) -> Result<Staging> {
        remove_folder(&self.staging_folder)?;
        let filename = &self.artifact.remote.filename;
        Staging::new(&self.staging_folder, filename, &self.artifact.layout, parts)
            .map_err(|error| error.about(filename))
    }

    fn commit(&self, unpacked: Unpacked, entry: &Path) -> Result<StoredParts> {
        let filename = &self.artifact.remote.filename;
        let own_pins = unpacked.whole_zip.zip(filename.clone().try_into().ok()).map(|(zip, wheel)| {
            let claimed: BTreeMap<_, _> =
                unpacked.parts.iter().map(|(part, inventory)| (*part, zip.as_claimed(inventory))).collect();
            let pins =
                PartPins::new(wheel, self.artifact.sha256, zip.size, zip.tail, &pins::digests_of(&unpacked.parts));
            OwnPins { pins, by_record: pins::digests_of(&claimed) }
        });
        create_shared_folder(entry)?;
        create_shared_folder(&self.staging_folder)?;
        let mut stored = StoredParts::new();
        for (part, inventory) in unpacked.parts {
            let (staged, destination) = (unpacked.staging.folder_of(part), entry.join(part.to_string()));
            match StoredPart::open(&destination, Depth::Metadata, true) {
                // Left in place, since another job may be reading it.
                Ok(Some(mut present)) if present.inventory == inventory => {
                    present.from_whole |= unpacked.from_whole;
                    present.write_inventory()?;
                    stored.insert(part, present);
                    continue;
                }
                Ok(None) => {}
                _ => fs_err::rename(&destination, self.staging_folder.join(format!("replaced-{part}")))?,
            }
            let new = StoredPart::create(staged, filename, unpacked.staging.sealed_at, unpacked.from_whole, inventory)?;
            stored.insert(part, new.move_to(destination)?);
        }
        if let Some(own) = own_pins {
            entry::write_own_pins(entry, &own)?;
        }
        Ok(stored)
    }
}

/// Returns the size of the file.
fn want_zip_tail(transfer: &Transfer) -> Result<u64, ArchiveError> {
    let size = transfer.size().map_err(|fault| ArchiveError::Corrupt(fault.to_string()))?;
    transfer.want_urgently(size.saturating_sub(ZIP_TAIL)..size);
    Ok(size)
}

fn unpack_zip(transfer: &Transfer, staging: &Staging, believe_record: bool) -> Result<WholeZip, ArchiveError> {
    let size = want_zip_tail(transfer)?;
    let zip = Zip::open(transfer.reader(), staging)?;
    let claimed_by_record = zip.claimed_digests();
    zip.unpack(&if believe_record { claimed_by_record.clone() } else { Digests::new() })?;
    zip.check_skipped()?;
    Ok(WholeZip { size, tail: zip.tail(), claimed_by_record })
}

impl WholeZip {
    /// The inventory with the digests that RECORD claims.
    fn as_claimed(&self, inventory: &Inventory) -> Inventory {
        let mut inventory = inventory.clone();
        for (path, claimed) in &self.claimed_by_record {
            if let Some(Entry::File(facts)) = inventory.files.get_mut(path) {
                facts.sha256 = *claimed;
            }
        }
        inventory
    }
}

/// Reads a transfer, and frees the slots once the network has kept it waiting. The decoder's threads are then mostly
/// idle, and other jobs can use the cores.
#[derive(Clone)]
struct ReleasingSlots<'a, R> {
    reader: R,
    transfer: &'a Transfer<'a>,
    offset: u64,
    patience: Duration,
    slots: &'a Mutex<Vec<FileLock>>,
}

impl<R: Read> Read for ReleasingSlots<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut slots, started) = (self.slots.lock().unwrap(), Instant::now());
        if !slots.is_empty() && !self.transfer.arrives_within(self.offset, self.patience) {
            slots.clear();
        }
        self.patience = self.patience.saturating_sub(started.elapsed());
        self.reader.read(buffer).inspect(|count| self.offset += *count as u64)
    }
}
