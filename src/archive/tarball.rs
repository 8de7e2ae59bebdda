//! Tar archives: plain, gzip and xz.

use std::io::{self, BufReader, Read, Seek};

use tar::EntryType;

use super::error::ArchiveError;
use super::{Kind, Staging, xz};
use crate::digest::BUFFER;

/// The tar crate reads long names into memory, so what lies between two members is bounded.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn unpack(
    file: impl Read + Seek + Clone + Send,
    kind: Kind,
    threads: usize,
    staging: &Staging,
) -> Result<(), ArchiveError> {
    let buffered = |file| BufReader::with_capacity(BUFFER, file);
    match kind {
        Kind::TarXz => {
            xz::decode(file, threads, |decoded| unpack_members(decoded, staging)).map_err(ArchiveError::corrupt)?
        }
        Kind::TarGz => unpack_members(&mut flate2::bufread::MultiGzDecoder::new(buffered(file)), staging),
        _ => unpack_members(&mut buffered(file), staging),
    }
}

fn unpack_members(decoded: &mut dyn Read, staging: &Staging) -> Result<(), ArchiveError> {
    let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { reader: decoded, allowance: &allowance });
    for entry in archive.entries().map_err(ArchiveError::corrupt)? {
        let mut entry = entry.map_err(ArchiveError::corrupt)?;
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let (size, executable) = (entry.size(), entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0));
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                if let Some(path) = staging.admit(&name, size)? {
                    staging.file(path, &mut entry, size, executable, None)?;
                }
            }
            EntryType::Symlink => staging.link(&name, staging.admit(&name, size)?, &target)?,
            EntryType::Link if size == 0 => staging.copy(&name, &target)?,
            EntryType::Directory | EntryType::XGlobalHeader if size <= MAX_HEADER_BYTES => {
                staging.admit_folder(&name)?
            }
            _ => return Err(ArchiveError::Special(name)),
        }
    }
    Ok(())
}

struct Rationed<'a, R> {
    reader: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("a member's header is larger than the limit of 1 MiB"))?);
        Ok(count)
    }
}
