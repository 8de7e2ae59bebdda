//! Tar archives: plain, gzip and xz.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::MtStreamBuilder;
use tar::EntryType;

use super::error::ArchiveError;
use super::{Kind, Staging};
use crate::digest::BUFFER;

/// What each xz thread may use: enough for the 24 MiB blocks of `xz -6 -T0`.
const XZ_BYTES_PER_THREAD: u64 = 56 << 20;
/// Enough for the 64 MiB dictionary of `xz -9`.
const MAX_XZ_BYTES: u64 = 200 << 20;
/// The tar crate reads long names into memory, so what lies between two members is bounded.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Whether an xz file states its blocks' sizes, without which only one thread can work on it.
pub fn xz_suits_threads(mut reader: impl Read) -> bool {
    const HAS_BOTH_SIZES: u8 = 0xc0;
    let mut start = [0; 14];
    reader.read_exact(&mut start).is_ok() && start[13] & HAS_BOTH_SIZES == HAS_BOTH_SIZES
}

pub fn unpack(reader: impl Read, kind: Kind, threads: usize, staging: &Staging) -> Result<(), ArchiveError> {
    let reader = BufReader::with_capacity(BUFFER, reader);
    let decoded: Box<dyn Read> = match kind {
        Kind::TarXz => {
            Box::new(XzStreams { decoder: Some(xz_decoder(reader, threads).map_err(ArchiveError::corrupt)?), threads })
        }
        Kind::TarGz => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        _ => Box::new(reader),
    };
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

fn xz_decoder<R: BufRead>(reader: R, threads: usize) -> io::Result<XzDecoder<R>> {
    let mut builder = MtStreamBuilder::new();
    builder
        .threads(threads as u32)
        .memlimit_threading(XZ_BYTES_PER_THREAD * threads as u64)
        .memlimit_stop(MAX_XZ_BYTES);
    Ok(XzDecoder::new_stream(reader, builder.decoder()?))
}

/// The threaded decoder stops after one stream, and an xz file may hold several.
struct XzStreams<R> {
    decoder: Option<XzDecoder<R>>,
    threads: usize,
}

impl<R: BufRead> Read for XzStreams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.decoder.take() {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.decoder = Some(decoder);
                return Ok(count);
            }
            let mut rest = decoder.into_inner();
            while rest.fill_buf()?.first() == Some(&0) {
                rest.consume(1);
            }
            if !rest.fill_buf()?.is_empty() {
                self.decoder = Some(xz_decoder(rest, self.threads)?);
            }
        }
        Ok(0)
    }
}
