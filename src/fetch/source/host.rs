//! One server, as all of our downloads see it: how many connections it gets, and how much it is sending.

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::fault::Fault;
use crate::base::locks::{Counter, FileLock, Locks};
use crate::base::report;

pub const MAX_CONNECTIONS: usize = 8;
/// How long a lowered limit lasts, so that one bad moment does not slow a whole run.
const LOWERED_FOR: Duration = Duration::from_secs(30);
/// A longer wait is reported.
const BRIEF_WAIT: Duration = Duration::from_secs(3);
/// Tries in a row that bring no new byte.
const MAX_FAILED_TRIES: u32 = 5;
/// The least time between two tries of a download that waits for our other downloads to end.
const QUEUE_PAUSE: Duration = Duration::from_millis(250);

pub struct Host {
    name: String,
    /// `None` if the cache cannot be written.
    traffic: Option<Counter>,
    connections: Mutex<Connections>,
    freed: Condvar,
}

#[derive(Default)]
struct Connections {
    open: usize,
    waiting: usize,
    /// A limit below the usual one, and when it was set.
    lowered: Option<(usize, Instant)>,
}

/// The right to keep one connection open.
pub struct Permit<'a> {
    pub host: &'a Host,
    /// Held by every connection of a download but its first.
    slot: Option<FileLock>,
}

impl Host {
    pub fn new(name: &str, locks: &Locks) -> Self {
        Self {
            name: name.to_owned(),
            traffic: locks.traffic(name).ok(),
            connections: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// A download's first connection. It needs no slot, so another process, even a stopped one, cannot hold it up.
    pub fn first_connection(&self) -> Permit<'_> {
        let mut connections = self.connections.lock().unwrap();
        let (started, mut has_reported) = (Instant::now(), false);
        connections.waiting += 1;
        while connections.open >= connections.limit() {
            if !has_reported && started.elapsed() >= BRIEF_WAIT {
                report::note(format!("waiting for a connection to {}, which other downloads are using", self.name));
                has_reported = true;
            }
            connections = self.freed.wait_timeout(connections, BRIEF_WAIT).unwrap().0;
        }
        connections.waiting -= 1;
        connections.open += 1;
        Permit { host: self, slot: None }
    }

    /// An extra connection, if one is free. Bazel starts a process for each download, so processes share the slots.
    pub fn extra_connection(&self, locks: &Locks) -> Option<Permit<'_>> {
        let mut connections = self.connections.lock().unwrap();
        if connections.open + connections.waiting >= connections.limit() {
            return None;
        }
        let slot = locks.connection(&self.name, MAX_CONNECTIONS - 1)?;
        connections.open += 1;
        Some(Permit { host: self, slot: Some(slot) })
    }

    /// A running total of the bytes that all processes on this machine and cache have received from here.
    pub fn traffic(&self) -> u64 {
        self.traffic.as_ref().map_or(0, Counter::get)
    }

    pub fn add_traffic(&self, bytes: u64) {
        if let Some(traffic) = &self.traffic {
            traffic.add(bytes);
        }
    }
}

impl Connections {
    fn limit(&self) -> usize {
        self.lowered.filter(|(_, since)| since.elapsed() < LOWERED_FOR).map_or(MAX_CONNECTIONS, |(limit, _)| limit)
    }
}

impl Permit<'_> {
    pub fn is_extra(&self) -> bool {
        self.slot.is_some()
    }

    /// Takes note that this connection was one too many, for the server or for the network link.
    pub fn lower_limit(&self) {
        let mut connections = self.host.connections.lock().unwrap();
        if connections.open > 1 {
            connections.lowered = Some((connections.limit().min(connections.open - 1), Instant::now()));
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.host.connections.lock().unwrap().open -= 1;
        self.host.freed.notify_all();
    }
}

/// Decides whether, and how soon, one connection tries again.
pub struct Retries {
    /// The longest `Retry-After` that is waited out here. After a longer one, the other sources get their turn.
    longest_pause: Duration,
    failed: u32,
    traffic_seen: u64,
    /// The pauses since the last progress, or since they were last reported.
    paused: Duration,
}

impl Retries {
    pub fn new(host: &Host, longest_pause: Duration) -> Self {
        Self { longest_pause, failed: 0, traffic_seen: host.traffic(), paused: Duration::ZERO }
    }

    pub fn note_progress(&mut self) {
        (self.failed, self.paused) = (0, Duration::ZERO);
    }

    /// How long to wait before the next try, or the fault if it is time to leave this source.
    pub fn pause_after(&mut self, host: &Host, fault: Fault) -> Result<Duration, Fault> {
        let backoff = Duration::from_millis(50 * 3_u64.pow(self.failed.min(MAX_FAILED_TRIES - 1)));
        let pause = match fault {
            Fault::Broken(_) | Fault::Crowded | Fault::Busy { wait: None, .. } => backoff,
            Fault::Busy { wait: Some(wait), .. } if wait <= self.longest_pause => wait.max(backoff),
            _ => return Err(fault),
        };
        let others_received = std::mem::replace(&mut self.traffic_seen, host.traffic()) != self.traffic_seen;
        // Waiting for our own downloads to end is no failure, however long they take.
        let is_queued = matches!(fault, Fault::Crowded) || (fault.may_limit_connections() && others_received);
        self.failed += u32::from(!is_queued);
        if self.failed > MAX_FAILED_TRIES {
            return Err(fault);
        }
        let pause = if is_queued { pause.max(QUEUE_PAUSE) } else { pause };
        if self.paused < BRIEF_WAIT && self.paused + pause >= BRIEF_WAIT {
            let reason = if is_queued { "for our other downloads from" } else { "to try again at" };
            report::note(format!("waiting {reason} {}: {fault}", host.name));
        }
        self.paused += pause;
        Ok(pause)
    }
}
