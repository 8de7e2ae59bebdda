//! Reads a library's symbol tables from a zip file, without the rest of the library.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use zip::{CompressionMethod, ZipArchive};

use super::codec::restart::{self, Inflater};
use super::error::ArchiveError;
use super::staging::Staging;
use crate::catalog::{Extent, RestartPoint, RestartPoints, SymbolTables};

/// Room for a member's header, and for the headers of its first deflate blocks.
const HEADER_ALLOWANCE: u64 = 2 << 10;

/// Nothing checks what it reads, since a member's CRC-32 covers the whole of it.
pub struct Excerpt<'a, R> {
    archive: ZipArchive<R>,
    /// The bytes of `archive`.
    file: R,
    index: usize,
    /// With none, the member is read from its start.
    points: Vec<RestartPoint>,
    /// The bytes of the archive that it reads.
    pub(super) spans: Vec<Range<u64>>,
    open: Option<Open<'a>>,
}

struct Open<'a> {
    point: RestartPoint,
    content: Box<dyn Read + 'a>,
    position: u64,
}

impl<'a, R: Read + Seek + Clone + 'a> Excerpt<'a, R> {
    /// `member` is its index in the archive, and its bytes from its header on.
    pub(super) fn new(
        (archive, file): (ZipArchive<R>, R),
        (index, member): (usize, &Range<u64>),
        tables: &SymbolTables,
        points: Option<&RestartPoints>,
    ) -> Result<Self, ArchiveError> {
        let points = points.map(|points| points.0.clone()).unwrap_or_default();
        let mut spans: Vec<_> = points.iter().map(RestartPoint::bytes).collect();
        if spans.iter().any(|span| span.is_empty() || span.start < member.start || span.end > member.end) {
            return Err(ArchiveError::corrupt("a restart point lies outside its library"));
        }
        if points.is_empty() {
            // Deflate's fixed codes spend at most nine bits on a byte.
            let most = tables.end().saturating_add(tables.end() / 8).saturating_add(HEADER_ALLOWANCE);
            spans.push(member.start..member.end.min(member.start.saturating_add(most)));
        }
        Ok(Self { archive, file, index, points, spans, open: None })
    }

    /// Extents must be asked for in the order of their offsets.
    pub fn read(&mut self, extent: Extent) -> io::Result<Vec<u8>> {
        if self.points.is_empty() {
            let start = stream_of(&mut self.archive, self.index)?.start;
            let length = self.spans[0].end.saturating_sub(start);
            self.points.push(RestartPoint { bit: start.saturating_mul(8), length, offset: 0 });
        }
        let point = *self.points.iter().rfind(|point| point.offset <= extent.offset).ok_or(io::ErrorKind::NotFound)?;
        let open = match self.open.take().filter(|open| open.point == point) {
            Some(open) => open,
            None => Open { point, content: self.enter(point)?, position: point.offset },
        };
        let open = self.open.insert(open);
        restart::read_extent(&mut open.content, &mut open.position, extent)
    }

    fn enter(&self, point: RestartPoint) -> io::Result<Box<dyn Read + 'a>> {
        let mut file = self.file.clone();
        file.seek(SeekFrom::Start(point.bytes().start))?;
        let bytes = BufReader::new(file.take(point.length));
        Ok(if is_stored(&self.archive, self.index)? {
            Box::new(bytes)
        } else {
            Box::new(Inflater::new(bytes, point.bit)?)
        })
    }

    /// Waits for the last bytes of each span. An answer that is read to its end leaves its connection fit for reuse.
    pub fn finish(mut self) -> Result<(), ArchiveError> {
        for span in &self.spans {
            self.file.seek(SeekFrom::Start(span.end.saturating_sub(1))).map_err(ArchiveError::corrupt)?;
            self.file.read_exact(&mut [0]).map_err(ArchiveError::corrupt)?;
        }
        Ok(())
    }
}

/// Finds where an excerpt of the library that a tree has at `path` can start. It needs the whole of `file`.
pub fn restart_points(
    file: impl Read + Seek + Clone,
    staging: &Staging,
    path: &str,
    tables: &SymbolTables,
) -> io::Result<RestartPoints> {
    let mut archive = ZipArchive::new(file.clone())?;
    let is_it = |name: &str| staging.destination(name).as_deref() == Some(path);
    let index = archive.file_names().position(|name| name.is_ok_and(|name| is_it(&name)));
    let index = index.ok_or(io::ErrorKind::NotFound)?;
    let mut extents: Vec<_> = tables.extents().into_iter().flatten().collect();
    extents.sort();
    let stream = stream_of(&mut archive, index)?;
    if !is_stored(&archive, index)? {
        return restart::find(file, stream, &extents).map(RestartPoints);
    }
    let point =
        |Extent { offset, size }| RestartPoint { bit: 8 * (stream.start + offset), length: size.max(1), offset };
    Ok(RestartPoints(extents.into_iter().map(point).collect()))
}

/// Where a member's bytes lie, behind its header.
fn stream_of<R: Read + Seek>(archive: &mut ZipArchive<R>, index: usize) -> io::Result<Range<u64>> {
    let member = archive.by_index_raw(index)?;
    let start = member.data_start().ok_or(io::ErrorKind::InvalidData)?;
    Ok(start..start.saturating_add(member.compressed_size()))
}

fn is_stored<R: Read + Seek>(archive: &ZipArchive<R>, index: usize) -> io::Result<bool> {
    Ok(archive.by_index_data(index)?.compression() == CompressionMethod::Stored)
}
