//! Tells a stalled server from a thin network link that our own connections share.

use std::time::{Duration, Instant};

use super::fault::Fault;
use super::host::Permit;

/// In bytes a second. A host that sends less, on all of our connections together, counts as stalled.
const SLOWEST_RATE: f64 = 4096.0;
/// How often a connection adds what it has received to its host's total, which is kept in a file.
const TRAFFIC_PERIOD: Duration = Duration::from_millis(50);

/// Follows the progress of one request.
pub struct Watch<'a> {
    permit: Permit<'a>,
    pub stall: Duration,
    /// Since the rate was last judged: the time spent waiting for the server, and the bytes read.
    waited: Duration,
    received: u64,
    /// The host's total when the rate was last judged, and when this connection last added to it.
    traffic_when_judged: u64,
    traffic_when_counted: u64,
    uncounted: u64,
    counted_at: Instant,
}

impl<'a> Watch<'a> {
    pub fn new(permit: Permit<'a>, stall: Duration) -> Self {
        let traffic = permit.host.traffic();
        Self {
            permit,
            stall,
            waited: Duration::ZERO,
            received: 0,
            traffic_when_judged: traffic,
            traffic_when_counted: traffic,
            uncounted: 0,
            counted_at: Instant::now(),
        }
    }

    pub fn note(&mut self, bytes: u64, waited: Duration) {
        self.waited += waited;
        self.received += bytes;
        self.uncounted += bytes;
        if self.counted_at.elapsed() >= TRAFFIC_PERIOD {
            self.permit.host.add_traffic(std::mem::take(&mut self.uncounted));
            (self.traffic_when_counted, self.counted_at) = (self.permit.host.traffic(), Instant::now());
        }
    }

    /// Fails if next to nothing has arrived for a whole period. A download's first connection may be that slow
    /// as long as our connections to the host are fast enough together.
    pub fn check_rate(&mut self) -> Result<(), Fault> {
        if self.waited < self.stall {
            return Ok(());
        }
        let traffic = self.permit.host.traffic();
        if !is_fast_enough(self.received, self.waited) {
            self.permit.lower_limit();
            if self.permit.is_extra() || !is_fast_enough(traffic.saturating_sub(self.traffic_when_judged), self.waited)
            {
                return Err(Fault::Stalled(self.stall));
            }
        }
        (self.waited, self.received, self.traffic_when_judged) = (Duration::ZERO, 0, traffic);
        Ok(())
    }

    /// If our other connections may be the cause of the fault, the host gets fewer from now on.
    pub fn judge(&mut self, fault: Fault) -> Fault {
        let by_others = self.permit.host.traffic().saturating_sub(self.traffic_when_counted);
        let is_crowded = matches!(fault, Fault::Stalled(_)) && is_fast_enough(by_others, self.stall);
        if is_crowded || fault.may_limit_connections() {
            self.permit.lower_limit();
        }
        if is_crowded { Fault::Crowded } else { fault }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.permit.host.add_traffic(self.uncounted);
    }
}

fn is_fast_enough(bytes: u64, time: Duration) -> bool {
    bytes as f64 >= SLOWEST_RATE * time.as_secs_f64()
}
