//! Tries the sources in turn until one gives bytes that the consumer accepts.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::list::{Place, Source, Sources};
use super::spool::{Contents, Spool};
use super::transfer::{Tally, Transfer};
use crate::catalog::{Home, Remote};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;

/// Visits to a stalled, unreachable or busy source that bring next to nothing.
const MAX_FRUITLESS_VISITS: u32 = 3;
/// More than a dripping source brings in one visit.
const FRUITFUL_BYTES: u64 = 512 << 10;
/// Times that a source starts afresh because wrong bytes may have come from another.
const MAX_RESTARTS: u32 = 2;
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
    /// Whether it has let the others go first, rather than throw away bytes that it cannot continue.
    has_deferred: bool,
    restarts: u32,
    fruitless: u32,
    not_before: Instant,
}

/// One file's way through the sources.
struct Download<'a> {
    sources: &'a Sources,
    remote: &'a Remote,
    sha256: Option<Sha256>,
    folder: &'a Path,
    spool: Spool,
    queue: VecDeque<Candidate>,
    /// The last fault of each source, in the order given.
    history: BTreeMap<usize, (String, Fault)>,
}

/// What one visit to a source did.
#[derive(Default)]
struct Visit {
    tally: Tally,
    /// What the spool held before, if the visit used it.
    inherited: Option<Contents>,
}

impl Sources {
    /// Hands the file to `consume`, which must verify it.
    /// What arrives is kept in `folder`, for a later run; the caller removes that once it has made use of the result.
    pub fn download<T>(
        &self,
        remote: &Remote,
        sha256: Option<Sha256>,
        folder: &Path,
        consume: impl Fn(&Transfer) -> Result<T, Fault>,
    ) -> Result<(T, Receipt)> {
        let queue = self.serving(remote).into_iter().enumerate().map(Candidate::new).collect();
        let mut download = Download {
            sources: self,
            remote,
            sha256,
            folder,
            spool: Spool::open(folder)?,
            queue,
            history: BTreeMap::new(),
        };
        let mut bytes = 0;
        while let Some(candidate) = download.next_candidate() {
            let mut visit = Visit::default();
            let outcome = download.visit(&candidate, &consume, &mut visit);
            bytes += visit.tally.bytes;
            match outcome {
                Ok(value) => return Ok((value, Receipt { source: candidate.source.describe(remote), bytes })),
                Err(Fault::Fatal(error)) => return Err(error),
                Err(fault @ (Fault::WrongBytes { .. } | Fault::WrongParts(_) | Fault::WrongRange)) => {
                    download.after_wrong_bytes(candidate, fault, &visit)?
                }
                Err(fault) => download.after_interruption(candidate, fault, &visit),
            }
        }
        if download.spool.held() == 0 {
            fs_err::remove_dir_all(folder)?;
        }
        Err(self.exhausted(remote, &download.history.into_values().collect::<Vec<_>>()))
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
        Error::download(format!("cannot get {}:{happened}", remote.filename)).with_hint(hint)
    }
}

impl Download<'_> {
    /// The first that is ready, else the one that will be soonest.
    fn next_candidate(&mut self) -> Option<Candidate> {
        let now = Instant::now();
        let wait_of = |candidate: &Candidate| candidate.not_before.saturating_duration_since(now);
        let (index, wait) = self.queue.iter().map(wait_of).enumerate().min_by_key(|(_, wait)| *wait)?;
        let candidate = self.queue.remove(index)?;
        if wait.as_secs() > 1 {
            report::note(format!("waiting {} s, as {} asks", wait.as_secs(), candidate.source.describe(self.remote)));
        }
        std::thread::sleep(wait);
        Some(candidate)
    }

    fn visit<T>(
        &self,
        candidate: &Candidate,
        consume: &impl Fn(&Transfer) -> Result<T, Fault>,
        visit: &mut Visit,
    ) -> Result<T, Fault> {
        let place = self.sources.place(&candidate.source, self.remote, self.sha256, self.folder)?;
        let bar = report::download(&self.remote.filename, &candidate.source.describe(self.remote));
        let whole_only = candidate.distrust_ranges.then_some("its ranges were wrong");
        match &place {
            Place::Link(link) => {
                if self.sha256.is_none() {
                    // With no pin, nothing would notice bytes from two sources being mixed.
                    self.spool.clear()?;
                }
                visit.inherited = Some(self.spool.contents());
                let transfer = Transfer::new(&self.spool, bar, whole_only);
                let outcome = transfer.serve(&self.sources.http, link, || consume(&transfer));
                visit.tally = transfer.tally();
                outcome
            }
            Place::File(path) => read_local(path, |spool| consume(&Transfer::new(spool, bar, whole_only))),
            Place::Brought(path, _folder) => read_local(path, |spool| {
                visit.tally.bytes = spool.held();
                consume(&Transfer::new(spool, bar, Some("pip cannot fetch ranges")))
            }),
        }
    }

    fn after_wrong_bytes(&mut self, mut candidate: Candidate, fault: Fault, visit: &Visit) -> Result<()> {
        let has_inherited =
            visit.inherited.as_ref().is_some_and(|before| before.size.is_some() || before.ranges.total() > 0);
        let added_nothing = matches!(fault, Fault::WrongRange) && visit.tally.bytes == 0;
        if has_inherited && added_nothing && !candidate.has_deferred && !self.queue.is_empty() {
            self.queue.push_back(Candidate { has_deferred: true, ..candidate });
            return Ok(());
        }
        if visit.inherited.is_some() {
            self.spool.clear()?;
        }
        if has_inherited && candidate.restarts < MAX_RESTARTS {
            candidate.restarts += 1;
            self.queue.push_front(candidate);
            return Ok(());
        }
        let source = candidate.source.describe(self.remote);
        report::warn(format!("{} from {source}: {fault}", self.remote.filename));
        let may_be_its_ranges = visit.tally.pieced || !matches!(fault, Fault::WrongBytes { .. });
        self.history.insert(candidate.position, (source, fault));
        if may_be_its_ranges && !candidate.distrust_ranges {
            self.queue.push_back(Candidate { distrust_ranges: true, ..candidate });
        }
        Ok(())
    }

    /// If the fault may pass, the source gets another turn after the others.
    fn after_interruption(&mut self, mut candidate: Candidate, fault: Fault, visit: &Visit) {
        let gained = visit.inherited.as_ref().map_or(0, |before| self.spool.held() - before.ranges.total());
        let enough = self.spool.size().map_or(FRUITFUL_BYTES, |size| FRUITFUL_BYTES.min(size / 16));
        candidate.fruitless = if gained > enough && self.sha256.is_some() { 0 } else { candidate.fruitless + 1 };
        let wait = match fault {
            Fault::Stalled(_) => Some(Duration::ZERO),
            Fault::Unreachable(_) => Some(Duration::from_millis(500) * candidate.fruitless),
            Fault::Busy { wait, .. } => wait.filter(|wait| *wait <= LONGEST_WAIT),
            _ => None,
        };
        self.history.insert(candidate.position, (candidate.source.describe(self.remote), fault));
        if let Some(wait) = wait.filter(|_| candidate.fruitless < MAX_FRUITLESS_VISITS) {
            self.queue.push_back(Candidate { not_before: Instant::now() + wait, ..candidate });
        }
    }
}

impl Candidate {
    fn new((position, source): (usize, Source)) -> Self {
        Self {
            position,
            source,
            distrust_ranges: false,
            has_deferred: false,
            restarts: 0,
            fruitless: 0,
            not_before: Instant::now(),
        }
    }
}

fn read_local<T>(path: &Path, read: impl FnOnce(&Spool) -> Result<T, Fault>) -> Result<T, Fault> {
    let spool = Spool::of_local_file(path).map_err(|error| Fault::Refused(error.to_string()))?;
    let modified = spool.modified()?;
    let value = read(&spool)?;
    // It is hashed and unpacked by separate reads.
    if spool.modified()? != modified {
        return Err(Fault::Refused("the file changed while it was read".into()));
    }
    Ok(value)
}
