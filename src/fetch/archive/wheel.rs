//! Wheels and other zip files.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::ops::Range;

use base64::Engine;
use zip::{CompressionMethod, ZipArchive};

use super::codec::inflate::{self, CrcChecked};
use super::codec::pump::LARGE;
use super::error::{ArchiveError, MAX_MEMBERS, MAX_PATH_BYTES};
use super::excerpt::Excerpt;
use super::staging::Staging;
use crate::base::digest::Sha256;
use crate::base::parallel;
use crate::catalog::{RestartPoints, SymbolTables};

type Result<T> = std::result::Result<T, ArchiveError>;

/// The digests of files, by their paths in a tree.
pub type Digests = HashMap<String, Sha256>;

/// A gap smaller than this costs less to fetch than another request does.
const WORTH_SKIPPING: u64 = 64 << 10;
/// How far before the directory the metadata may start and still count as the tail.
const LONGEST_METADATA: u64 = 1 << 20;
const MAX_RECORD_BYTES: u64 = 32 << 20;
const MAX_THREADS: usize = 4;
const FILE_TYPE: u32 = 0o170_000;

pub struct Zip<'a, R> {
    archive: ZipArchive<R>,
    /// The bytes of `archive`.
    file: R,
    staging: &'a Staging,
    members: Vec<Member>,
    /// The files that are not unpacked.
    skipped: Vec<Skipped>,
    record: Option<usize>,
    tail: u64,
}

struct Skipped {
    index: usize,
    name: String,
    span: Range<u64>,
    size: u64,
}

struct Member {
    index: usize,
    name: String,
    destination: String,
    /// From its header to the next one.
    span: Range<u64>,
    size: u64,
    mode: u32,
    is_link: bool,
}

impl<'a, R: Read + Seek + Clone + Send + Sync> Zip<'a, R> {
    /// Reads the directory, and nothing else, and checks every member in it.
    pub fn open(file: R, staging: &'a Staging) -> Result<Self> {
        let archive = ZipArchive::new(file.clone()).map_err(ArchiveError::corrupt)?;
        if archive.len() > MAX_MEMBERS {
            return Err(ArchiveError::TooManyMembers);
        }
        if archive.has_duplicate_names() {
            return Err(ArchiveError::corrupt("two members have one name"));
        }
        let directory = archive.central_directory_start();
        let mut entries = (0..archive.len())
            .map(|index| Ok((index, archive.by_index_data(index)?)))
            .collect::<zip::result::ZipResult<Vec<_>>>()
            .map_err(ArchiveError::corrupt)?;
        entries.sort_by_key(|(_, entry)| entry.header_start());
        let ends = entries.iter().skip(1).map(|(_, entry)| entry.header_start()).chain([directory]);
        let (mut members, mut skipped, mut record, mut tail) = (Vec::new(), Vec::new(), None, directory);
        for ((index, entry), end) in entries.iter().zip(ends) {
            let name = entry.name().map_err(ArchiveError::corrupt)?.into_owned();
            let (start, mode) = (entry.header_start(), entry.unix_mode().unwrap_or(0));
            if let Some((_, file)) = name.split_once('/').filter(|(folder, _)| folder.ends_with(".dist-info")) {
                record = record.or((file == "RECORD").then_some(*index));
                tail = if directory.saturating_sub(start) < LONGEST_METADATA { tail.min(start) } else { tail };
            }
            if entry.is_dir() {
                staging.admit_folder(&name)?;
            } else if !entry.is_symlink() && !matches!(mode & FILE_TYPE, 0 | 0o100_000) {
                return Err(ArchiveError::Special(name));
            } else if let Some(destination) = staging.admit(&name, entry.size())? {
                if entry.name_raw() != name.as_bytes() {
                    return Err(ArchiveError::NotUtf8(name));
                }
                members.push(Member {
                    index: *index,
                    name,
                    destination,
                    span: start..end,
                    size: entry.size(),
                    mode,
                    is_link: entry.is_symlink(),
                });
            } else {
                skipped.push(Skipped { index: *index, name, span: start..end, size: entry.size() });
            }
        }
        drop(entries);
        Ok(Self { archive, file, staging, members, skipped, record, tail })
    }

    /// Where the metadata and the directory start.
    pub fn tail(&self) -> u64 {
        self.tail
    }

    /// The few ranges that hold the wanted members and `excerpts`.
    pub fn spans(&self, excerpts: &[Excerpt<R>]) -> Vec<Range<u64>> {
        let members = self.members.iter().map(|member| &member.span);
        let mut all: Vec<_> = members.chain(excerpts.iter().flat_map(|excerpt| &excerpt.spans)).collect();
        all.sort_by_key(|span| span.start);
        let mut spans: Vec<Range<u64>> = Vec::new();
        for span in all {
            match spans.last_mut() {
                Some(last) if span.start.saturating_sub(last.end) < WORTH_SKIPPING => last.end = last.end.max(span.end),
                _ => spans.push(span.clone()),
            }
        }
        spans
    }

    /// The tables of the library that a tree would have at `path`, which is not unpacked.
    pub fn excerpt<'r>(
        &self,
        path: &str,
        tables: &SymbolTables,
        points: Option<&RestartPoints>,
    ) -> Result<Excerpt<'r, R>>
    where
        R: 'r,
    {
        let is_it = |file: &&Skipped| self.staging.destination(&file.name).as_deref() == Some(path);
        let file = self.skipped.iter().find(is_it).ok_or_else(|| ArchiveError::corrupt(format!("it has no {path}")))?;
        Excerpt::new((self.archive.clone(), self.file.clone()), (file.index, &file.span), tables, points)
    }

    /// Unpacks the wanted members. A file is hashed unless `known` has a digest for its destination.
    pub fn unpack(&self, known: &Digests) -> Result<()> {
        let large = self.members.iter().filter(|member| member.size >= LARGE).count();
        let unpack = |member: &Member| self.unpack_member(member, known.get(&member.destination).copied());
        parallel::map(&self.members, large.clamp(1, parallel::cores().min(MAX_THREADS)), unpack).map(drop)
    }

    /// Checks the CRC-32 of the files that are not unpacked, as unzip would. It needs the whole archive.
    pub fn check_skipped(&self) -> Result<()> {
        let mut archive = self.archive.clone();
        for Skipped { index, name, size, .. } in &self.skipped {
            let Some(content) = content(&mut archive, *index, name)? else { continue };
            if io::copy(&mut content.take(size + 1), &mut io::sink()).map_err(ArchiveError::corrupt)? != *size {
                return Err(ArchiveError::WrongSize { path: name.clone(), claimed: *size });
            }
        }
        Ok(())
    }

    fn unpack_member(&self, member: &Member, known: Option<Sha256>) -> Result<()> {
        let mut archive = self.archive.clone();
        let content = content(&mut archive, member.index, &member.name)?
            .ok_or_else(|| ArchiveError::corrupt(format!("{:?} is neither stored nor deflated", member.name)))?;
        if !member.is_link {
            return self.staging.file(
                member.destination.clone(),
                content,
                member.size,
                member.mode & 0o111 != 0,
                known,
            );
        }
        let target = io::read_to_string(content.take(MAX_PATH_BYTES as u64 + 1)).map_err(ArchiveError::corrupt)?;
        if target.len() > MAX_PATH_BYTES {
            return Err(ArchiveError::BadName(target.chars().take(100).collect()));
        }
        self.staging.link(&member.name, Some(member.destination.clone()), &target)
    }

    /// What a wheel's RECORD claims for its large files. A RECORD can be stale, so these need a check of their own.
    pub fn claimed_digests(&self) -> Digests {
        let mut large = self.members.iter().filter(|member| member.size >= LARGE).peekable();
        let record = if large.peek().is_some() { self.record() } else { HashMap::new() };
        let claim = |member: &Member| {
            let (sha256, _) = record.get(&member.name).filter(|(_, size)| *size == member.size)?;
            Some((member.destination.clone(), *sha256))
        };
        large.filter_map(claim).collect()
    }

    /// The digest and size of each file that RECORD lists, by name.
    fn record(&self) -> HashMap<String, (Sha256, u64)> {
        let mut archive = self.archive.clone();
        let Some(file) = self.record.and_then(|index| archive.by_index(index).ok()) else { return HashMap::new() };
        let rows =
            csv::ReaderBuilder::new().has_headers(false).from_reader(file.take(MAX_RECORD_BYTES)).into_deserialize();
        let entry = |(name, hash, size): (String, String, u64)| {
            let digest = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(hash.strip_prefix("sha256=")?).ok()?;
            Some((name, (Sha256(digest.try_into().ok()?), size)))
        };
        rows.take_while(|row| !row.as_ref().is_err_and(csv::Error::is_io_error)).flatten().filter_map(entry).collect()
    }
}

/// A member's content, or `None` if it is neither stored nor deflated.
fn content<'a, R: Read + Seek>(
    archive: &'a mut ZipArchive<R>,
    index: usize,
    name: &'a str,
) -> Result<Option<impl Read + 'a>> {
    // The raw bytes, because the zip crate's own inflater has a small buffer and is slower.
    let raw = archive.by_index_raw(index).map_err(ArchiveError::corrupt)?;
    let (method, stored_size, size, crc) = (raw.compression(), raw.compressed_size(), raw.size(), raw.crc32());
    let content: Box<dyn Read> = match method {
        CompressionMethod::Stored => Box::new(raw),
        CompressionMethod::Deflated => inflate::reader(raw, stored_size, size).map_err(ArchiveError::corrupt)?,
        _ => return Ok(None),
    };
    Ok(Some(CrcChecked::new(content, crc, name)))
}

/// The `Requires-Dist` lines of a wheel's metadata.
pub fn requirements<R: Read + Seek>(wheel: &mut ZipArchive<R>) -> Result<Vec<String>> {
    Ok(crate::catalog::requirement::metadata_values(&metadata(wheel)?, "Requires-Dist"))
}

pub fn metadata<R: Read + Seek>(wheel: &mut ZipArchive<R>) -> Result<String> {
    let is_metadata = |name: &str| {
        name.split_once('/').is_some_and(|(folder, file)| folder.ends_with(".dist-info") && file == "METADATA")
    };
    let index = wheel.file_names().position(|name| name.is_ok_and(|name| is_metadata(&name)));
    let file = wheel
        .by_index(index.ok_or(ArchiveError::corrupt("it has no .dist-info/METADATA"))?)
        .map_err(ArchiveError::corrupt)?;
    std::io::read_to_string(file.take(MAX_RECORD_BYTES)).map_err(ArchiveError::corrupt)
}
