//! Moves a member's bytes from whatever inflates them to whatever writes them.

use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;

use super::error::ArchiveError;
use crate::digest::BUFFER;
use crate::parallel;

/// From this size on, a file is written by a second thread while the first inflates.
pub(super) const LARGE: u64 = 4 << 20;
const BUFFERS_IN_FLIGHT: usize = 8;

/// Moves all of `reader`, which should hold `size` bytes, into `write`, and returns the count.
pub(super) fn pump(
    mut reader: impl Read,
    size: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> Result<u64, ArchiveError> {
    if size < LARGE {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        reader.read_to_end(&mut bytes).map_err(ArchiveError::corrupt)?;
        return write(&bytes).map(|()| bytes.len() as u64).map_err(ArchiveError::Write);
    }
    thread::scope(|scope| {
        let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
        let (send_empty, empty) = mpsc::channel();
        let writer = scope.spawn(move || {
            full.into_iter().try_for_each(|(buffer, length)| {
                write(&buffer[..length])?;
                send_empty.send(buffer).ok();
                Ok(())
            })
        });
        let mut total = 0;
        // Ends early if the writer has failed; its error follows.
        for mut buffer in (0..BUFFERS_IN_FLIGHT).map(|_| vec![0; BUFFER]).chain(empty) {
            let length = fill(&mut reader, &mut buffer).map_err(ArchiveError::corrupt)?;
            total += length as u64;
            if length == 0 || send_full.send((buffer, length)).is_err() {
                break;
            }
        }
        drop(send_full);
        parallel::join(writer).map(|()| total).map_err(ArchiveError::Write)
    })
}

/// Stops short only at the end of `reader`.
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
