//! The connections that fill a [`Transfer`]. Each claims a piece of the file, fetches it, and claims the next.

use std::io::Read;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use super::fault::Fault;
use super::host::{Host, MAX_CONNECTIONS, Permit, Retries};
use super::http::Http;
use super::redacted_url::RedactedUrl;
use super::transfer::{FirstConnection, Transfer};
use crate::base::digest::BUFFER;
use crate::base::parallel;

/// How often an extra connection looks for a free slot.
const SLOT_POLL: Duration = Duration::from_millis(40);

/// Where a transfer's bytes come from.
pub struct Connections<'a> {
    http: &'a Http,
    host: &'a Host,
    url: &'a RedactedUrl,
    /// The retries of the first connection. Readers take turns at being that connection if it has no thread.
    first_retries: Mutex<Retries>,
}

impl<'a> Connections<'a> {
    pub fn new(http: &'a Http, host: &'a Host, url: &'a RedactedUrl) -> Self {
        Self { http, host, url, first_retries: Mutex::new(http.retries(host)) }
    }

    /// Runs `consume` while the connections fetch what it asks of `transfer`.
    pub fn serve<T>(&self, transfer: &Transfer, consume: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        struct CloseOnDrop<'a, 'b>(&'a Transfer<'b>);
        impl Drop for CloseOnDrop<'_, '_> {
            fn drop(&mut self) {
                self.0.update(|state| state.closed = true);
            }
        }
        // The client needs a thread, so it starts before the optional ones.
        self.http.client(self.url)?;
        thread::scope(|scope| {
            let _close = CloseOnDrop(transfer);
            let first = || {
                while let Some(piece) = transfer.claim(true) {
                    self.fetch_as_first(transfer, piece);
                }
            };
            if parallel::try_spawn(scope, first).is_some() {
                for _ in 1..MAX_CONNECTIONS {
                    parallel::try_spawn(scope, || self.run_extra(transfer));
                }
            } else {
                transfer.update(|state| state.readers_fetch = true);
            }
            consume()
        })
    }

    fn run_extra(&self, transfer: &Transfer) {
        let mut retries = self.http.retries(self.host);
        while let Some(piece) = transfer.claim(false) {
            let held = transfer.spool.held();
            let permit = self.host.extra_connection(&self.http.locks);
            let outcome = permit.map(|permit| self.receive(transfer, permit, &piece));
            transfer.release(&piece);
            match outcome {
                None => transfer.pause(SLOT_POLL),
                // These may only mean too many connections. The first one carries on, and judges the source.
                Some(Err(Fault::Busy { .. } | Fault::Stalled(_) | Fault::Crowded)) => return,
                Some(outcome) => recover(transfer, self.host, &mut retries, held, outcome),
            }
        }
    }

    fn receive(&self, transfer: &Transfer, permit: Permit, piece: &Range<u64>) -> Result<(), Fault> {
        let asked = transfer.state().whole_only.is_none().then_some(piece);
        let mut body = match self.http.get(permit, self.url, asked, "*/*") {
            Err(Fault::Status(400 | 501, _)) if asked.is_some() && !transfer.state().answered => {
                transfer.update(|state| state.whole_only = Some("the server refuses Range"));
                return Ok(());
            }
            outcome => outcome?,
        };
        if let Some(encoding) = body.encoding() {
            transfer.update(|state| state.tally.encoding = Some(encoding));
        }
        let (range, size) = match body.range()? {
            Some((range, size)) if range.start == piece.start => (Some(range), Some(size)),
            Some(_) => return Err(Fault::WrongRange),
            None => (None, body.length()),
        };
        let mut offset = range.as_ref().map_or(0, |range| range.start);
        let end = range.as_ref().map(|range| range.end).or(size).or(transfer.spool.size());
        let mut buffer = vec![0; BUFFER];
        let mut count = body.read(&mut buffer)?;
        // No archive or release list starts like this. It is checked first, so that a login page cannot spoil the spool.
        if offset == 0 && buffer[..count].trim_ascii_start().starts_with(b"<") {
            return Err(Fault::Refused(
                "sent a web page, probably a login page, in place of the file; check the credentials and the proxy"
                    .into(),
            ));
        }
        transfer.accept(size, range.as_ref())?;
        while count > 0 {
            if end.is_some_and(|end| offset + count as u64 > end) {
                return Err(Fault::WrongRange);
            }
            if !transfer.store(offset, &buffer[..count])? {
                return Ok(());
            }
            offset += count as u64;
            count = body.read(&mut buffer)?;
        }
        match end {
            Some(end) if offset < end => Err(Fault::Broken("the connection closed early".into())),
            Some(_) => Ok(()),
            None => transfer.accept(Some(offset), None),
        }
    }
}

impl FirstConnection for Connections<'_> {
    fn fetch_as_first(&self, transfer: &Transfer, piece: Range<u64>) {
        let mut retries = self.first_retries.lock().unwrap();
        let held = transfer.spool.held();
        let outcome = self.receive(transfer, self.host.first_connection(), &piece);
        transfer.release(&piece);
        recover(transfer, self.host, &mut retries, held, outcome);
    }
}

/// After a fault, waits until the next try is due, or else ends the transfer with that fault.
fn recover(transfer: &Transfer, host: &Host, retries: &mut Retries, held_before: u64, outcome: Result<(), Fault>) {
    if transfer.spool.held() > held_before {
        retries.note_progress();
    }
    let fault = match outcome {
        Ok(()) => return,
        // A server that has answered before is probably restarting.
        Err(Fault::Unreachable(cause)) if transfer.state().answered => Fault::Broken(cause),
        Err(fault) => fault,
    };
    match retries.pause_after(host, fault) {
        Ok(pause) => transfer.pause(pause),
        Err(fault) => transfer.update(|state| state.fault = state.fault.take().or(Some(fault))),
    }
}
