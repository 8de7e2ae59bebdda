//! Tries the sources in turn until one gives bytes that the consumer accepts.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::list::{Place, Source, Sources};
use super::spool::Spool;
use super::transfer::{Tally, Transfer};
use crate::catalog::{Home, Remote};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;

/// Visits to a stalled, unreachable or busy source that bring next to nothing.
const MAX_FRUITLESS_VISITS: u32 = 3;
const FRUITFUL_BYTES: u64 = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Where a file came from, and what the network carried for it.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub source: String,
    pub bytes: u64,
}

struct Candidate {
    position: usize,
    source: Source,
    /// Set once its ranges have given wrong bytes.
    distrust_ranges: bool,
    fruitless: u32,
    not_before: Instant,
}

impl Sources {
    /// Hands the file to `consume`, which must verify it. What arrives is kept in `folder` until then, for a later run.
    pub fn download<T>(
        &self,
        remote: &Remote,
        sha256: Option<Sha256>,
        folder: &Path,
        consume: impl Fn(&Transfer) -> Result<T, Fault>,
    ) -> Result<(T, Receipt)> {
        let spool = Spool::open(folder)?;
        let candidate = |(position, source)| Candidate {
            position,
            source,
            distrust_ranges: false,
            fruitless: 0,
            not_before: Instant::now(),
        };
        let mut queue: VecDeque<_> = self.serving(remote).into_iter().enumerate().map(candidate).collect();
        let mut history = BTreeMap::new();
        let mut bytes = 0;
        while let Some(mut candidate) = queue.pop_front() {
            std::thread::sleep(candidate.not_before.saturating_duration_since(Instant::now()));
            if sha256.is_none() {
                // With no pin, nothing would notice bytes from two sources being mixed.
                spool.clear()?;
            }
            let (source, inherited) = (candidate.source.describe(remote), spool.contents());
            let mut tally = None;
            let outcome = self.place(&candidate.source, remote, sha256, folder).and_then(|place| {
                let distrust = candidate.distrust_ranges.then_some("its ranges were wrong");
                self.attempt(&place, &spool, distrust, (&remote.filename, &source), &consume, &mut tally)
            });
            let used_spool = matches!(tally, Some((_, true)));
            let tally = tally.map(|(tally, _)| tally).unwrap_or_default();
            bytes += tally.bytes;
            let fault = match outcome {
                Ok(value) => {
                    fs_err::remove_dir_all(folder)?;
                    return Ok((value, Receipt { source, bytes }));
                }
                Err(Fault::Fatal(error)) => return Err(error),
                Err(fault) => fault,
            };
            match &fault {
                Fault::WrongBytes { .. } | Fault::WrongParts(_) | Fault::WrongRange => {
                    let is_ranged = tally.pieced || !matches!(fault, Fault::WrongBytes { .. });
                    if used_spool {
                        spool.clear()?;
                    }
                    if used_spool && (inherited.size.is_some() || inherited.ranges.total() > 0) {
                        // The fault may lie with an earlier run or source.
                        queue.push_front(candidate);
                        continue;
                    }
                    report::warn(format!("{} from {source}: {fault}", remote.filename));
                    history.insert(candidate.position, (source, fault));
                    if is_ranged && !candidate.distrust_ranges {
                        queue.push_back(Candidate { distrust_ranges: true, ..candidate });
                    }
                }
                _ => {
                    let position = candidate.position;
                    if spool.held() >= inherited.ranges.total() + FRUITFUL_BYTES && sha256.is_some() {
                        candidate.fruitless = 0;
                    }
                    queue.extend(candidate.after(&fault));
                    history.insert(position, (source, fault));
                }
            }
        }
        if spool.held() == 0 {
            fs_err::remove_dir_all(folder)?;
        }
        Err(self.exhausted(remote, &history.into_values().collect::<Vec<_>>()))
    }

    /// Leaves in `tally` what was received, and whether it went into `spool`.
    fn attempt<T>(
        &self,
        place: &Place,
        spool: &Spool,
        whole_only: Option<&'static str>,
        (filename, source): (&str, &str),
        consume: &impl Fn(&Transfer) -> Result<T, Fault>,
        tally: &mut Option<(Tally, bool)>,
    ) -> Result<T, Fault> {
        let bar = report::download(filename, source);
        let (path, whole_only) = match place {
            Place::Link(link) => {
                let transfer = Transfer::new(spool, bar, whole_only);
                let outcome = transfer.serve(&self.http, link, || consume(&transfer));
                *tally = Some((transfer.tally(), true));
                return outcome;
            }
            Place::File(path) => (path, whole_only),
            Place::Brought(path, _folder) => (path, Some("pip cannot fetch ranges")),
        };
        let local = Spool::of_local_file(path).map_err(|error| Fault::Refused(error.to_string()))?;
        let bytes = if matches!(place, Place::Brought(..)) { local.held() } else { 0 };
        *tally = Some((Tally { bytes, pieced: false }, false));
        let modified = local.modified()?;
        let value = consume(&Transfer::new(&local, bar, whole_only))?;
        // It is hashed and unpacked by separate reads.
        if local.modified()? != modified {
            return Err(Fault::Refused("the file changed while it was read".into()));
        }
        Ok(value)
    }

    pub(super) fn exhausted(&self, remote: &Remote, history: &[(String, Fault)]) -> Error {
        let happened = report::lines(history.iter().map(|(source, fault)| format!("{source}: {fault}")));
        let happened =
            if history.is_empty() { " none of the sources serves this kind of file".into() } else { happened };
        let hint = match remote.home {
            _ if self.offline => "the cache lacks it; with a network, run `cudapin prewarm` with the same selection",
            _ if history.iter().any(|(_, fault)| matches!(fault, Fault::WrongBytes { .. })) => {
                "that copy is not the pinned file; replace it, or run again with another --source"
            }
            Home::Redist { .. } => {
                "this is one of NVIDIA's archives, which pip and indexes lack; run again with a --source that has it, such as `--source nvidia`"
            }
            _ => {
                "check the network and HTTPS_PROXY, or run again with another --source, such as `--source pip` or a folder of files"
            }
        };
        Error::new(format!("cannot get {}:{happened}", remote.filename)).with_hint(hint)
    }
}

impl Candidate {
    /// Its next turn, after the other sources, if the fault may pass.
    fn after(mut self, fault: &Fault) -> Option<Self> {
        self.fruitless += 1;
        let wait = match fault {
            Fault::Stalled(_) => Duration::ZERO,
            Fault::Unreachable(_) => Duration::from_millis(500) * self.fruitless,
            Fault::Busy { wait: Some(wait), .. } if *wait <= LONGEST_WAIT => *wait,
            _ => return None,
        };
        (self.fruitless < MAX_FRUITLESS_VISITS).then(|| Self { not_before: Instant::now() + wait, ..self })
    }
}
