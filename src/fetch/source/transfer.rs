//! One file from one source. It can be read at any offset while connections are still bringing it in.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use indicatif::ProgressBar;

use super::fault::Fault;
use super::spool::Spool;
use crate::base::digest::{Hasher, Sha256};
use crate::base::report;

pub const MAX_DOWNLOAD_BYTES: u64 = 16_000_000_000;
/// A file may be this much longer than its pinned size. If only that size is wrong, the digest can then show it.
const SIZE_TOLERANCE: u64 = 1 << 20;
/// What one request asks for. Connections take pieces in order, so a reader is never far behind.
const PIECE: u64 = 8 << 20;
const EVERYTHING: Range<u64> = 0..u64::MAX;

/// Lets a reader fetch a piece itself, where no thread could start for a connection.
pub(super) trait FirstConnection: Sync {
    fn fetch_as_first(&self, transfer: &Transfer, piece: Range<u64>);
}

pub struct Transfer<'a> {
    pub(super) spool: &'a Spool,
    /// `None` for a file on this machine.
    connections: Option<&'a dyn FirstConnection>,
    bar: ProgressBar,
    state: Mutex<State>,
    /// Wakes readers.
    arrived: Condvar,
    /// Wakes connections.
    work_changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// The ranges that readers have asked for, the most urgent first.
    wanted: Vec<Range<u64>>,
    in_flight: Vec<Range<u64>>,
    pinned_size: Option<u64>,
    /// Why the file can only be read whole, once that is known.
    pub whole_only: Option<&'static str>,
    /// Until the first answer shows whether ranges work, only one request is made.
    pub answered: bool,
    /// Set if no thread could start for a connection. A reader that would wait then fetches a piece itself.
    pub readers_fetch: bool,
    pub tally: Tally,
    pub fault: Option<Fault>,
    pub closed: bool,
}

/// What the connections have seen.
#[derive(Clone, Default)]
pub struct Tally {
    pub bytes: u64,
    /// Whether any piece was asked for by offset. Wrong bytes may then be due to the server's handling of Range.
    pub used_ranges: bool,
    /// The Content-Encoding of an answer, which may also explain wrong bytes.
    pub encoding: Option<String>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        spool: &'a Spool,
        connections: Option<&'a dyn FirstConnection>,
        bar: ProgressBar,
        whole_only: Option<&'static str>,
    ) -> Self {
        let state = Mutex::new(State { whole_only, ..State::default() });
        Self { spool, connections, bar, state, arrived: Condvar::new(), work_changed: Condvar::new() }
    }

    /// Whether the whole file is on this machine already.
    pub fn is_local(&self) -> bool {
        self.connections.is_none()
    }

    /// Stops a server that sends far more than this.
    pub fn expect_size(&self, size: u64) {
        self.state().pinned_size = Some(size);
    }

    /// Waits at most `limit` for the byte at `offset`, and says whether a read there can now go on without waiting.
    pub fn arrives_within(&self, offset: u64, limit: Duration) -> bool {
        let is_awaited = |state: &mut State| {
            state.fault.is_none()
                && self.spool.run_from(offset) == 0
                && self.spool.size().is_none_or(|size| offset < size)
        };
        !self.arrived.wait_timeout_while(self.state(), limit, is_awaited).unwrap().1.timed_out()
    }

    /// Why the bytes stopped coming, if they did.
    pub fn fault(&self) -> Option<Fault> {
        self.state().fault.clone()
    }

    /// Asks for `first` alone, to learn whether ranges work. If they do not, returns the reason.
    pub fn probe(&self, first: Range<u64>) -> Result<Option<&'static str>, Fault> {
        if self.spool.size().is_none() && self.spool.held() > 0 {
            return Ok(Some("an earlier download of it stated no size"));
        }
        if self.state().whole_only.is_none() {
            self.want(first);
            self.size()?;
        }
        Ok(self.state().whole_only)
    }

    pub fn want(&self, range: Range<u64>) {
        self.update(|state| state.wanted.push(range));
    }

    pub fn want_urgently(&self, range: Range<u64>) {
        self.update(|state| state.wanted.insert(0, range));
    }

    pub fn want_everything(&self) {
        self.want(EVERYTHING);
    }

    pub fn size(&self) -> Result<u64, Fault> {
        self.wait_for(|_| Ok(self.spool.size()))
    }

    /// Reads what has been asked for, waiting for it to arrive.
    pub fn reader(&self) -> impl Read + Seek + Clone + Send + Sync + '_ {
        Reader { transfer: self, offset: 0 }
    }

    /// Takes the whole file and hashes it.
    pub fn sha256(&self) -> Result<Sha256, Fault> {
        self.want_everything();
        Ok(Sha256::of_reader(self.reader())?)
    }

    pub fn verify(&self, expected: Sha256) -> Result<(), Fault> {
        check_digest(expected, self.sha256()?)
    }

    /// Reads the whole file. It reports an error in place of the end, unless the bytes that it gave have the digest.
    pub fn verifying_reader(&self, expected: Sha256) -> impl Read + '_ {
        self.want_everything();
        Verifying { reader: self.reader(), hasher: Hasher::default(), expected }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.arrived.notify_all();
        self.work_changed.notify_all();
    }

    fn wait_for<T>(&self, ready: impl Fn(&State) -> Result<Option<T>, Fault>) -> Result<T, Fault> {
        let mut state = self.state();
        loop {
            if let Some(value) = ready(&state)? {
                return Ok(value);
            }
            if let Some(fault) = &state.fault {
                return Err(fault.clone());
            }
            if let Some(connections) = self.connections.filter(|_| state.readers_fetch && state.in_flight.is_empty())
                && let Some(piece) = self.next_piece(&mut state)
            {
                drop(state);
                connections.fetch_as_first(self, piece);
                state = self.state();
            } else {
                state = self.arrived.wait(state).unwrap();
            }
        }
    }

    /// Sleeps, but no longer than the transfer lasts.
    pub(super) fn pause(&self, length: Duration) {
        drop(self.work_changed.wait_timeout_while(self.state(), length, |state| !state.closed).unwrap());
    }

    /// Waits for a piece for a connection to fetch. Returns `None` once the transfer has ended.
    pub(super) fn claim(&self, is_first_connection: bool) -> Option<Range<u64>> {
        let mut state = self.state();
        while !state.closed && state.fault.is_none() {
            let in_parallel = state.answered && state.whole_only.is_none();
            if (in_parallel || (is_first_connection && state.in_flight.is_empty()))
                && let Some(piece) = self.next_piece(&mut state)
            {
                return Some(piece);
            }
            state = self.work_changed.wait(state).unwrap();
        }
        None
    }

    /// Takes the most urgent piece that has not arrived and that no connection is fetching.
    fn next_piece(&self, state: &mut State) -> Option<Range<u64>> {
        let mut taken = self.spool.contents();
        state.in_flight.iter().for_each(|piece| taken.ranges.insert(piece.clone()));
        let end = taken.size.unwrap_or(u64::MAX);
        let gap = state.wanted.iter().find_map(|wanted| taken.ranges.first_gap(wanted.start..wanted.end.min(end)))?;
        let piece = gap.start..gap.end.min(gap.start.saturating_add(PIECE));
        state.in_flight.push(piece.clone());
        Some(piece)
    }

    /// Ends a claim, so that whatever is left of the piece can be claimed again.
    pub(super) fn release(&self, piece: &Range<u64>) {
        self.update(|state| state.in_flight.retain(|other| other != piece));
    }

    /// Takes note of what an answer says about the file and the server.
    pub(super) fn accept(&self, size: Option<u64>, range: Option<&Range<u64>>) -> Result<(), Fault> {
        // The state stays locked while the size is set, so that whoever sees the size also sees whether ranges work.
        let mut state = self.state();
        if let Some(size) = size {
            state.check_size(size)?;
            if self.spool.settle_size(size)? != size {
                return Err(Fault::WrongRange);
            }
            self.bar.set_length(size);
        }
        state.answered = true;
        match range {
            Some(range) => state.tally.used_ranges |= range.start > 0,
            None => state.whole_only = state.whole_only.or(Some("the server ignores Range")),
        }
        drop(state);
        self.update(|_| ());
        Ok(())
    }

    /// Keeps bytes that have arrived and wakes the readers. Returns whether more are wanted.
    pub(super) fn store(&self, offset: u64, bytes: &[u8]) -> Result<bool, Fault> {
        let count = bytes.len() as u64;
        self.spool.write(offset, bytes)?;
        self.bar.inc(count);
        let mut state = self.state();
        state.tally.bytes += count;
        state.check_size(offset + count)?;
        self.arrived.notify_all();
        Ok(!state.closed && state.fault.is_none())
    }
}

impl State {
    fn check_size(&self, size: u64) -> Result<(), Fault> {
        match self.pinned_size {
            Some(pinned) if size.saturating_sub(pinned) > SIZE_TOLERANCE => Err(Fault::TooLong(pinned)),
            _ if size > MAX_DOWNLOAD_BYTES => Err(Fault::Refused(format!(
                "the file is larger than the limit of {}",
                report::bytes(MAX_DOWNLOAD_BYTES)
            ))),
            _ => Ok(()),
        }
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn check_digest(expected: Sha256, found: Sha256) -> Result<(), Fault> {
    if found == expected { Ok(()) } else { Err(Fault::WrongBytes { expected, found }) }
}

struct Verifying<R> {
    reader: R,
    hasher: Hasher,
    expected: Sha256,
}

impl<R: Read> Read for Verifying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() {
            check_digest(self.expected, self.hasher.clone().finish()).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

#[derive(Clone)]
struct Reader<'a> {
    transfer: &'a Transfer<'a>,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let spool = self.transfer.spool;
        let ready = self.transfer.wait_for(|state| match (spool.run_from(self.offset), spool.size()) {
            (_, Some(size)) if self.offset >= size => Ok(Some(0)),
            (0, _) if state.wanted.iter().any(|wanted| wanted.contains(&self.offset)) => Ok(None),
            (0, _) => Err(Fault::WrongParts("the zip directory points outside the ranges".into())),
            (ready, size) => Ok(Some(ready.min(size.unwrap_or(u64::MAX) - self.offset))),
        });
        let length = ready.map_err(io::Error::other)?.min(buffer.len() as u64) as usize;
        let count = spool.read(self.offset, &mut buffer[..length])?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let offset = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.transfer.size().map_err(io::Error::other)?.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
