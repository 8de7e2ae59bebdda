//! A download on disk: a sparse file, and a journal of the ranges in it, so that a killed run resumes.
//!
//! Nothing here is trusted. Whatever is read back is verified like bytes from the network.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use fs_err::os::unix::fs::FileExt;
use fs_err::{File, OpenOptions};

use super::ranges::Ranges;
use crate::base::files::open_shared;

/// A journal record is two little-endian `u64`: a range, or this mark and the file's size.
const SIZE_MARK: u64 = u64::MAX;

pub struct Spool {
    file: File,
    /// Held across each write, so that no byte changes once a reader may have seen it. `None` for a local file.
    journal: Mutex<Option<File>>,
    contents: Mutex<SpoolState>,
}

#[derive(Clone, Default)]
pub struct SpoolState {
    pub size: Option<u64>,
    pub ranges: Ranges,
}

impl Spool {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let file = open_shared(&folder.join("bytes"), OpenOptions::new().read(true).write(true))?;
        let mut journal = open_shared(&folder.join("journal"), OpenOptions::new().read(true).append(true))?;
        let mut records = Vec::new();
        journal.read_to_end(&mut records)?;
        let (records, _) = records.as_chunks::<16>();
        journal.set_len(16 * records.len() as u64)?;
        let length = file.metadata()?.len();
        let mut contents = SpoolState::default();
        for record in records.iter().map(|record| u128::from_le_bytes(*record)) {
            match (record as u64, (record >> 64) as u64) {
                (SIZE_MARK, size) => contents.size = Some(size),
                (start, end) => contents.ranges.insert(start..end.min(length)),
            }
        }
        Ok(Self { file, journal: Mutex::new(Some(journal)), contents: Mutex::new(contents) })
    }

    /// Wraps a file that is on this machine already. It is only read.
    pub fn of_local_file(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut contents = SpoolState { size: Some(size), ..SpoolState::default() };
        contents.ranges.insert(0..size);
        Ok(Self { file, journal: Mutex::new(None), contents: Mutex::new(contents) })
    }

    pub fn contents(&self) -> SpoolState {
        self.contents.lock().unwrap().clone()
    }

    pub fn size(&self) -> Option<u64> {
        self.contents.lock().unwrap().size
    }

    /// How many bytes have arrived.
    pub fn held(&self) -> u64 {
        self.contents.lock().unwrap().ranges.total()
    }

    pub fn run_from(&self, offset: u64) -> u64 {
        self.contents.lock().unwrap().ranges.run_from(offset)
    }

    pub fn modified(&self) -> io::Result<std::time::SystemTime> {
        self.file.metadata()?.modified()
    }

    /// Records the size, unless one is known. Returns the size that is recorded.
    pub fn settle_size(&self, size: u64) -> io::Result<u64> {
        let mut journal = self.journal.lock().unwrap();
        if self.size().is_none() {
            record(&mut journal, SIZE_MARK..size)?;
        }
        Ok(*self.contents.lock().unwrap().size.get_or_insert(size))
    }

    /// Stores those of `bytes` that are new.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut journal = self.journal.lock().unwrap();
        let next_gap = || self.contents.lock().unwrap().ranges.first_gap(offset..offset + bytes.len() as u64);
        while let Some(gap) = next_gap() {
            self.file.write_all_at(&bytes[(gap.start - offset) as usize..(gap.end - offset) as usize], gap.start)?;
            record(&mut journal, gap.clone())?;
            self.contents.lock().unwrap().ranges.insert(gap);
        }
        Ok(())
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    pub fn clear(&self) -> io::Result<()> {
        if let Some(journal) = &*self.journal.lock().unwrap() {
            journal.set_len(0)?;
            self.file.set_len(0)?;
            *self.contents.lock().unwrap() = SpoolState::default();
        }
        Ok(())
    }
}

fn record(journal: &mut Option<File>, range: Range<u64>) -> io::Result<()> {
    let record = u128::from(range.start) | u128::from(range.end) << 64;
    journal.iter_mut().try_for_each(|journal| journal.write_all(&record.to_le_bytes()))
}
