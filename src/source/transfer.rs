//! One file from one source, readable at any offset while several connections bring it in.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;

use super::fault::Fault;
use super::http::{CONNECTIONS_PER_HOST, Http};
use super::redacted_url::RedactedUrl;
use super::spool::Spool;
use crate::digest::{BUFFER, Hasher, Sha256};
use crate::report;
use crate::sys::parallel::{self, Load};

pub const MAX_DOWNLOAD_BYTES: u64 = 16_000_000_000;
/// What one request asks for. Connections take pieces in order, so a reader is never far behind.
const PIECE: u64 = 8 << 20;
const EVERYTHING: Range<u64> = 0..u64::MAX;

pub struct Transfer<'a> {
    spool: &'a Spool,
    bar: ProgressBar,
    state: Mutex<State>,
    /// Wakes readers.
    arrived: Condvar,
    /// Wakes connections.
    work_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Most urgent first.
    wanted: Vec<Range<u64>>,
    in_flight: Vec<Range<u64>>,
    /// Why the file can only be read whole, once that is known.
    whole_only: Option<&'static str>,
    /// Until the first answer shows whether ranges work, only one request is made.
    answered: bool,
    tally: Tally,
    fault: Option<Fault>,
    closed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub bytes: u64,
    /// Whether pieces were asked for by offset, so that wrong bytes may be the fault of its Range handling.
    pub pieced: bool,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(spool: &'a Spool, bar: ProgressBar, whole_only: Option<&'static str>) -> Self {
        let state = State { whole_only, ..State::default() };
        Self { spool, bar, state: Mutex::new(state), arrived: Condvar::new(), work_changed: Condvar::new() }
    }

    /// Runs `consume` while connections to `link` fetch what it asks for.
    pub(super) fn serve<T>(&self, http: &Http, link: &RedactedUrl, consume: impl FnOnce() -> T) -> T {
        struct CloseOnDrop<'a, 'b>(&'a Transfer<'b>);
        impl Drop for CloseOnDrop<'_, '_> {
            fn drop(&mut self) {
                self.0.update(|state| state.closed = true);
            }
        }
        thread::scope(|scope| {
            let _close = CloseOnDrop(self);
            for number in 0..CONNECTIONS_PER_HOST {
                scope.spawn(move || {
                    parallel::give_way();
                    if (number == 0 || self.wait_for_spare_cores())
                        && let Err(fault) = self.connection(http, link, number)
                    {
                        self.update(|state| _ = state.fault.get_or_insert(fault));
                    }
                });
            }
            consume()
        })
    }

    pub(super) fn tally(&self) -> Tally {
        self.state().tally
    }

    /// Why the bytes stopped coming, if they did.
    pub fn fault(&self) -> Option<Fault> {
        self.state().fault.clone()
    }

    /// Asks for `first` alone, and learns whether more may be skipped. If not, says why.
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

    /// Reads the whole file, and fails in place of its end unless those very bytes have the digest.
    pub fn verifying_reader(&self, expected: Sha256) -> impl Read + '_ {
        self.want_everything();
        Verifying { reader: self.reader(), hasher: Hasher::default(), expected }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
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
            state = self.arrived.wait(state).unwrap();
        }
    }

    /// False if the transfer ends first.
    fn wait_for_spare_cores(&self) -> bool {
        let mut load = Load::start();
        while !self.pause(Load::PERIOD).closed {
            if load.has_left_idle(parallel::IDLE_SHARE_FOR_MORE_DOWNLOADS) {
                return true;
            }
        }
        false
    }

    /// Cut short if the transfer ends.
    fn pause(&self, length: Duration) -> MutexGuard<'_, State> {
        self.work_changed.wait_timeout_while(self.state(), length, |state| !state.closed).unwrap().0
    }

    fn connection(&self, http: &Http, link: &RedactedUrl, number: usize) -> Result<(), Fault> {
        let (mut fruitless, mut held) = (0, self.spool.held());
        while let Some(piece) = self.claim(number) {
            // The first needs no leave, so that a process that is stopped or stalled holds up no other.
            let outcome = match number {
                0 => Some(self.receive(http, link, &piece)),
                _ => http.further_connection(link).ok().flatten().map(|_leave| self.receive(http, link, &piece)),
            };
            self.update(|state| state.in_flight.retain(|other| *other != piece));
            let Some(outcome) = outcome else {
                drop(self.pause(Load::PERIOD));
                continue;
            };
            let fault = match outcome {
                Ok(()) => continue,
                // The first connection carries on alone at a server that limits them.
                Err(Fault::Busy { .. }) if number > 0 => return Ok(()),
                // A server that has answered before is probably restarting.
                Err(Fault::Unreachable(cause)) if self.state().answered => Fault::Broken(cause),
                Err(fault) => fault,
            };
            if std::mem::replace(&mut held, self.spool.held()) < held {
                fruitless = 0;
            }
            drop(self.pause(http.pause_after(fault, &mut fruitless)?));
        }
        Ok(())
    }

    /// Waits for a piece that is wanted, and that nobody has or is fetching.
    fn claim(&self, number: usize) -> Option<Range<u64>> {
        let mut state = self.state();
        while !state.closed && state.fault.is_none() {
            let in_parallel = state.answered && state.whole_only.is_none();
            if in_parallel || (number == 0 && state.in_flight.is_empty()) {
                let mut taken = self.spool.contents();
                state.in_flight.iter().for_each(|piece| taken.ranges.insert(piece.clone()));
                let end = taken.size.unwrap_or(u64::MAX);
                if let Some(gap) =
                    state.wanted.iter().find_map(|wanted| taken.ranges.first_gap(wanted.start..wanted.end.min(end)))
                {
                    let piece = gap.start..gap.end.min(gap.start.saturating_add(PIECE));
                    state.in_flight.push(piece.clone());
                    return Some(piece);
                }
            }
            state = self.work_changed.wait(state).unwrap();
        }
        None
    }

    fn receive(&self, http: &Http, link: &RedactedUrl, piece: &Range<u64>) -> Result<(), Fault> {
        let ask = self.state().whole_only.is_none().then_some(piece);
        let mut body = http.get(link, ask, "*/*")?;
        let (range, size) = match body.range()? {
            Some((range, size)) if range.start == piece.start => (Some(range), Some(size)),
            Some(_) => return Err(Fault::WrongRange),
            None => (None, body.length()),
        };
        let mut offset = range.as_ref().map_or(0, |range| range.start);
        let end = range.as_ref().map(|range| range.end).or(size).or(self.spool.size());
        let mut buffer = vec![0; BUFFER];
        let mut count = body.read(&mut buffer)?;
        // No archive or manifest starts like this. Checked first, so that a login page costs no progress.
        if offset == 0 && buffer[..count].trim_ascii_start().starts_with(b"<") {
            return Err(Fault::Refused(
                "sent a web page, probably a login page, in place of the file; check the credentials and the proxy"
                    .into(),
            ));
        }
        self.accept(size, range.as_ref())?;
        while count > 0 {
            if end.is_some_and(|end| offset + count as u64 > end) {
                return Err(Fault::WrongRange);
            }
            self.spool.write(offset, &buffer[..count])?;
            offset += count as u64;
            check_limit(offset)?;
            if !self.announce(count as u64) {
                return Ok(());
            }
            count = body.read(&mut buffer)?;
        }
        match end {
            Some(end) if offset < end => Err(Fault::Broken("the connection closed early".into())),
            Some(_) => Ok(()),
            None => self.accept(Some(offset), None),
        }
    }

    /// Takes note of what an answer says about the file and the server.
    fn accept(&self, size: Option<u64>, range: Option<&Range<u64>>) -> Result<(), Fault> {
        // CacheLease while the size is set, so that whoever sees the size also sees whether ranges work.
        let mut state = self.state();
        if let Some(size) = size {
            check_limit(size)?;
            if self.spool.settle_size(size)? != size {
                return Err(Fault::WrongRange);
            }
            self.bar.set_length(size);
        }
        state.answered = true;
        match range {
            Some(range) => state.tally.pieced |= range.start > 0,
            None => _ = state.whole_only.get_or_insert("the server ignores Range"),
        }
        drop(state);
        self.update(|_| ());
        Ok(())
    }

    /// Tells readers of new bytes, and says whether more are wanted.
    fn announce(&self, count: u64) -> bool {
        self.bar.inc(count);
        let mut state = self.state();
        state.tally.bytes += count;
        self.arrived.notify_all();
        !state.closed && state.fault.is_none()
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

fn check_limit(size: u64) -> Result<(), Fault> {
    if size > MAX_DOWNLOAD_BYTES {
        return Err(Fault::Refused(format!(
            "the file is larger than the limit of {}",
            report::bytes(MAX_DOWNLOAD_BYTES)
        )));
    }
    Ok(())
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
