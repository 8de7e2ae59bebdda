//! Wheels and other zip files.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::ops::Range;

use base64::Engine;
use zip::{CompressionMethod, ZipArchive};

use super::error::{ArchiveError, MAX_MEMBERS, MAX_PATH_BYTES};
use super::inflate;
use super::pump::LARGE;
use super::staging::Staging;
use crate::digest::Sha256;
use crate::sys::parallel;

type Result<T> = std::result::Result<T, ArchiveError>;

/// A gap smaller than this costs less to fetch than another request does.
const WORTH_SKIPPING: u64 = 64 << 10;
/// How far before the directory the metadata may start and still count as the tail.
const LONGEST_METADATA: u64 = 1 << 20;
const MAX_RECORD_BYTES: u64 = 32 << 20;
const MAX_THREADS: usize = 4;
const FILE_TYPE: u32 = 0o170_000;

pub struct Zip<'a, R> {
    archive: ZipArchive<R>,
    staging: &'a Staging,
    members: Vec<Member>,
    record: Option<usize>,
    tail: u64,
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
    pub fn open(reader: R, staging: &'a Staging) -> Result<Self> {
        let archive = ZipArchive::new(reader).map_err(ArchiveError::corrupt)?;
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
        let (mut members, mut record, mut tail) = (Vec::new(), None, directory);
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
                members.push(Member {
                    index: *index,
                    name,
                    destination,
                    span: start..end,
                    size: entry.size(),
                    mode,
                    is_link: entry.is_symlink(),
                });
            }
        }
        drop(entries);
        Ok(Self { archive, staging, members, record, tail })
    }

    /// Where the metadata and the directory start.
    pub fn tail(&self) -> u64 {
        self.tail
    }

    /// The few ranges that hold the wanted members.
    pub fn spans(&self) -> Vec<Range<u64>> {
        let mut spans: Vec<Range<u64>> = Vec::new();
        for member in &self.members {
            match spans.last_mut() {
                Some(last) if member.span.start.saturating_sub(last.end) < WORTH_SKIPPING => last.end = member.span.end,
                _ => spans.push(member.span.clone()),
            }
        }
        spans
    }

    /// With `whole_is_verified`, large files take their digests from RECORD and are not hashed again.
    pub fn unpack(&self, whole_is_verified: bool) -> Result<()> {
        let record = if whole_is_verified { self.record() } else { HashMap::new() };
        let threads = self
            .members
            .iter()
            .filter(|member| member.size >= LARGE)
            .count()
            .clamp(1, parallel::cores().min(MAX_THREADS));
        let unpack = |member: &Member| {
            let known = record.get(&member.name).filter(|(_, size)| *size == member.size && *size >= LARGE);
            self.unpack_member(member, known.map(|(sha256, _)| *sha256))
        };
        parallel::map(&self.members, threads, unpack).map(drop)
    }

    fn unpack_member(&self, member: &Member, known: Option<Sha256>) -> Result<()> {
        let mut archive = self.archive.clone();
        let raw = archive.by_index_raw(member.index).map_err(ArchiveError::corrupt)?;
        // Read raw: the crate's own reader has a small buffer, and adds a CRC to what SHA-256 covers.
        let (method, stored_size, crc) = (raw.compression(), raw.compressed_size(), raw.crc32());
        let reader: Box<dyn Read> = match method {
            CompressionMethod::Stored => Box::new(raw),
            CompressionMethod::Deflated => {
                inflate::reader(raw, stored_size, member.size, crc).map_err(ArchiveError::corrupt)?
            }
            _ => return Err(ArchiveError::corrupt(format!("{:?} is neither stored nor deflated", member.name))),
        };
        if member.is_link {
            let target = std::io::read_to_string(reader.take(MAX_PATH_BYTES as u64)).map_err(ArchiveError::corrupt)?;
            return self.staging.link(&member.name, Some(member.destination.clone()), &target);
        }
        self.staging.file(member.destination.clone(), reader, member.size, member.mode & 0o111 != 0, known)
    }

    /// Digest and size by name. Whatever is missing here is hashed.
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

/// The `Requires-Dist` lines of a wheel's metadata.
pub fn requirements<R: Read + Seek>(wheel: &mut ZipArchive<R>) -> Result<Vec<String>> {
    let is_metadata = |name: &str| {
        name.split_once('/').is_some_and(|(folder, file)| folder.ends_with(".dist-info") && file == "METADATA")
    };
    let index = wheel.file_names().position(|name| name.is_ok_and(|name| is_metadata(&name)));
    let file = wheel
        .by_index(index.ok_or(ArchiveError::corrupt("it has no .dist-info/METADATA"))?)
        .map_err(ArchiveError::corrupt)?;
    let text = std::io::read_to_string(file.take(MAX_RECORD_BYTES)).map_err(ArchiveError::corrupt)?;
    let unfolded = text.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let fields = unfolded.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    Ok(fields
        .filter(|(name, _)| name.eq_ignore_ascii_case("Requires-Dist"))
        .map(|(_, value)| value.trim().to_owned())
        .collect())
}
