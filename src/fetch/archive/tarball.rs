//! Tar archives: plain, gzip and xz, or decoded by the caller.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use tar::EntryType;

use super::codec::{gzip, xz};
use super::error::{ArchiveError, MAX_UNPACKED_BYTES};
use super::{Kind, Staging};
use crate::base::digest::BUFFER;

type Result<T> = std::result::Result<T, ArchiveError>;

/// The tar crate reads long names into memory, so the bytes between two members need a limit.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Only xz uses `threads`.
pub fn unpack(file: impl Read + Clone, kind: Kind, threads: usize, staging: &Staging) -> Result<()> {
    let mut decoded: Box<dyn Read> = match kind {
        Kind::TarXz => Box::new(xz::Decoder::new(file, threads).map_err(ArchiveError::corrupt)?),
        Kind::TarGz => Box::new(gzip::Decoder::new(BufReader::with_capacity(BUFFER, file))),
        _ => Box::new(BufReader::with_capacity(BUFFER, file)),
    };
    unpack_decoded(&mut decoded, staging)
}

pub(super) fn unpack_decoded(decoded: &mut dyn Read, staging: &Staging) -> Result<()> {
    unpack_members(decoded, staging)?;
    // Compressed streams keep their check values after the last member, and compare them only when read to the end.
    let rest = io::copy(&mut decoded.take(MAX_UNPACKED_BYTES), &mut io::sink()).map_err(ArchiveError::corrupt)?;
    if rest == MAX_UNPACKED_BYTES { Err(ArchiveError::TooLarge) } else { Ok(()) }
}

fn unpack_members(decoded: &mut dyn Read, staging: &Staging) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Limited { reader: decoded, allowance: &allowance });
    for entry in archive.entries().map_err(ArchiveError::corrupt)? {
        let mut entry = entry.map_err(ArchiveError::corrupt)?;
        let kind = entry.header().entry_type();
        let (size, executable) = (entry.size(), entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0));
        let is_header = matches!(kind, EntryType::XGlobalHeader | EntryType::XHeader);
        allowance.set(if is_header { MAX_HEADER_BYTES } else { size.saturating_add(MAX_HEADER_BYTES) });
        if kind == EntryType::XGlobalHeader {
            check_global_header(&mut entry)?;
            staging.admit_folder("")?;
            continue;
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let is_utf8 = *entry.path_bytes() == *name.as_bytes()
            && *entry.link_name_bytes().unwrap_or_default() == *target.as_bytes();
        if has_pax_record(&mut entry, |key| key.starts_with(b"GNU.sparse.")) {
            return Err(ArchiveError::PaxSparse(name));
        }
        let admit = || match staging.admit(&name, size)? {
            Some(_) if !is_utf8 => Err(ArchiveError::NotUtf8(name.clone())),
            destination => Ok(destination),
        };
        match kind {
            EntryType::Directory if size <= MAX_HEADER_BYTES => staging.admit_folder(&name)?,
            // Old versions of tar mark a folder only by the slash.
            EntryType::Regular if name.ends_with('/') && size == 0 => staging.admit_folder(&name)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                if let Some(path) = admit()? {
                    staging.file(path, &mut entry, size, executable, None)?;
                }
            }
            EntryType::Symlink if staging.is_alias(&name, &target) => staging.ignore_link(&name, &target)?,
            EntryType::Symlink => staging.link(&name, admit()?, &target)?,
            EntryType::Link if !is_utf8 => return Err(ArchiveError::NotUtf8(name)),
            EntryType::Link if size == 0 => staging.copy(&name, &target, executable)?,
            _ => return Err(ArchiveError::Special(name)),
        }
    }
    Ok(())
}

/// A pax global header is no member, and its name means nothing. It usually holds a comment, such as a commit's ID.
fn check_global_header(header: &mut tar::Entry<impl Read>) -> Result<()> {
    header.pax_extensions().map_err(ArchiveError::corrupt)?;
    if has_pax_record(header, |key| matches!(key, b"path" | b"linkpath" | b"size")) {
        return Err(ArchiveError::corrupt("a pax global header sets the name or the size of every member"));
    }
    Ok(())
}

fn has_pax_record(entry: &mut tar::Entry<impl Read>, is_key: impl Fn(&[u8]) -> bool) -> bool {
    let records = entry.pax_extensions().ok().flatten();
    records.into_iter().flatten().flatten().any(|record| is_key(record.key_bytes()))
}

/// Fails once more than the allowance has been read.
struct Limited<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("a member's header is larger than the limit of 1 MiB"))?);
        Ok(count)
    }
}
