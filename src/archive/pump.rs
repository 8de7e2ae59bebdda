//! Moves a member's bytes from whatever inflates them to whatever writes them.

use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;

use super::error::ArchiveError;
use crate::sys::parallel::{self, Load};

/// From this size on, a member is worth a thread.
pub(super) const LARGE: u64 = 4 << 20;
/// Small enough to be written while it is still in the core's cache.
const CHUNK: usize = 128 << 10;
const CHUNKS_IN_FLIGHT: usize = 16;
const IDLE_SHARE_FOR_A_WRITER: f64 = 0.2;

/// Moves all of `reader`, which should hold `size` bytes, into `write`, and returns the count.
pub(super) fn pump(
    mut reader: impl Read,
    size: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> Result<u64, ArchiveError> {
    let mut buffer = vec![0; CHUNK.min(size as usize + 1)];
    let (mut total, mut load) = (0, Load::start());
    loop {
        let length = fill(&mut reader, &mut buffer).map_err(ArchiveError::corrupt)?;
        write(&buffer[..length]).map_err(ArchiveError::Write)?;
        total += length as u64;
        if length < buffer.len() {
            return Ok(total);
        }
        // While the cores are busy, a second thread would only add a hand-over.
        if size.saturating_sub(total) >= LARGE && load.has_left_idle(IDLE_SHARE_FOR_A_WRITER) {
            return Ok(total + pump_on_two_threads(reader, write)?);
        }
    }
}

fn pump_on_two_threads(
    mut reader: impl Read,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> Result<u64, ArchiveError> {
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
        for mut buffer in (0..CHUNKS_IN_FLIGHT).map(|_| vec![0; CHUNK]).chain(empty) {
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    /// Gives the bytes 0 to 250 over and over, slowly, and ends some chunks after a second thread has begun to write.
    struct SlowUntilHandedOver<'a> {
        is_handed_over: &'a AtomicBool,
        given: usize,
        left: usize,
    }

    impl Read for SlowUntilHandedOver<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = buffer.len().min(self.left);
            if self.is_handed_over.load(Relaxed) {
                self.left -= count
            } else {
                assert!(self.given < 5000 * CHUNK, "no second thread took over");
                thread::sleep(Load::PERIOD)
            }
            buffer.iter_mut().zip(self.given..self.given + count).for_each(|(byte, place)| *byte = (place % 251) as u8);
            self.given += count;
            Ok(count)
        }
    }

    #[test]
    fn no_byte_is_lost_or_moved_when_a_second_thread_takes_over() {
        let (is_handed_over, first, mut written) = (AtomicBool::new(false), thread::current().id(), Vec::new());
        let mut reader = SlowUntilHandedOver { is_handed_over: &is_handed_over, given: 0, left: 40 * CHUNK + 7 };
        let write = |bytes: &[u8]| {
            is_handed_over.store(thread::current().id() != first, Relaxed);
            written.extend_from_slice(bytes);
            Ok(())
        };
        assert_eq!(pump(&mut reader, 1 << 40, write).unwrap(), reader.given as u64);
        assert!(written.into_iter().eq((0..reader.given).map(|place| (place % 251) as u8)));
    }

    #[test]
    fn a_failed_write_ends_the_reading_on_one_thread_or_two() {
        let full = |_: &[u8]| Err(io::ErrorKind::StorageFull.into());
        for outcome in [pump(io::repeat(0), LARGE, full), pump_on_two_threads(io::repeat(0), full)] {
            assert!(matches!(outcome, Err(ArchiveError::Write(error)) if error.kind() == io::ErrorKind::StorageFull));
        }
    }
}
