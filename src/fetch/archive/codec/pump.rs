//! Moves a member's bytes from its decoder to its file.

use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;

use crate::base::parallel;
use crate::fetch::archive::ArchiveError;

/// From this size on, a member is worth a thread of its own.
pub const LARGE: u64 = 4 << 20;
/// Small enough to be written while it is still in the core's cache.
const CHUNK: usize = 128 << 10;
const CHUNKS_IN_FLIGHT: usize = 16;

/// Moves all of `reader`, which should hold `size` bytes, into `write`, and returns the count.
///
/// A large member is written by a second thread, because decoding it cannot be split and so sets the pace.
pub fn pump(
    mut reader: impl Read,
    size: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> Result<u64, ArchiveError> {
    if size >= LARGE
        && let Some(total) = pump_on_two_threads(&mut reader, &mut write)?
    {
        return Ok(total);
    }
    let mut buffer = vec![0; CHUNK.min(size as usize + 1)];
    let mut total = 0;
    loop {
        let length = fill(&mut reader, &mut buffer).map_err(ArchiveError::corrupt)?;
        write(&buffer[..length]).map_err(ArchiveError::Write)?;
        total += length as u64;
        if length < buffer.len() {
            return Ok(total);
        }
    }
}

/// Returns `None`, with nothing read, if no thread can start.
fn pump_on_two_threads(
    mut reader: impl Read,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> Result<Option<u64>, ArchiveError> {
    thread::scope(|scope| {
        let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
        let (send_empty, empty) = mpsc::channel();
        let write_all = move || {
            full.into_iter().try_for_each(|(buffer, length)| {
                write(&buffer[..length])?;
                send_empty.send(buffer).ok();
                Ok(())
            })
        };
        let Some(writer) = parallel::try_spawn(scope, write_all) else { return Ok(None) };
        let mut total = 0;
        // If the writer fails, the channels close and this loop ends. Joining the writer then gives its error.
        for mut buffer in (0..CHUNKS_IN_FLIGHT).map(|_| vec![0; CHUNK]).chain(empty) {
            let length = fill(&mut reader, &mut buffer).map_err(ArchiveError::corrupt)?;
            total += length as u64;
            if length == 0 || send_full.send((buffer, length)).is_err() {
                break;
            }
        }
        drop(send_full);
        parallel::join(writer).map(|()| Some(total)).map_err(ArchiveError::Write)
    })
}

/// Fills `buffer`, unless `reader` ends first. Returns the count.
pub(super) fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match reader.read(&mut buffer[length..])? {
            0 => break,
            count => length += count,
        }
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_is_lost_or_moved_on_one_thread_or_two() {
        for size in [3 * CHUNK + 7, LARGE as usize + 7] {
            let content: Vec<u8> = (0..size).map(|place| (place % 251) as u8).collect();
            let mut written = Vec::new();
            let count = pump(&content[..], size as u64, |bytes| io::Write::write_all(&mut written, bytes)).unwrap();
            assert!(count == size as u64 && written == content);
        }
    }

    #[test]
    fn a_failed_write_ends_the_reading_on_one_thread_or_two() {
        for size in [LARGE - 1, LARGE] {
            let outcome = pump(io::repeat(0), size, |_| Err(io::ErrorKind::StorageFull.into()));
            assert!(matches!(outcome, Err(ArchiveError::Write(error)) if error.kind() == io::ErrorKind::StorageFull));
        }
    }
}
