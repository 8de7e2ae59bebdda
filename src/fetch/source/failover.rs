//! Tries the sources in turn until one gives bytes that the consumer accepts.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::connection::Connections;
use super::fault::Fault;
use super::kinds::Source;
use super::list::{SourceKind, Sources};
use super::redacted_url::RedactedUrl;
use super::spool::{Spool, SpoolState};
use super::transfer::{Tally, Transfer};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Home, Remote};
use crate::fetch::archive::Kind;

/// How many visits in a row to a stalled, unreachable or busy source may bring next to nothing.
const MAX_FRUITLESS_VISITS: u32 = 3;
/// A visit that brings this much counts as progress. A source that is too slow to use brings less.
const FRUITFUL_BYTES: u64 = 512 << 10;
/// How often a source may start again from nothing, because the wrong bytes may have been left by another source.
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
    /// Whether it has been moved behind the others once, to keep earlier bytes that it could not continue.
    has_deferred: bool,
    restarts: u32,
    fruitless: u32,
    not_before: Instant,
}

/// The state of one file's download, across all sources.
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
    inherited: Option<SpoolState>,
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
                Ok(value) => {
                    let source = candidate.source.describe(remote);
                    self.origins.lock().unwrap().insert(remote.filename.clone(), source.clone());
                    return Ok((value, Receipt { source, bytes }));
                }
                Err(Fault::Fatal(error)) => return Err(error),
                Err(fault) if fault.is_wrong_content() => download.after_wrong_bytes(candidate, fault, &visit)?,
                Err(fault) => download.after_interruption(candidate, fault, &visit),
            }
        }
        if download.spool.held() == 0 {
            fs_err::remove_dir_all(folder)?;
        }
        Err(self.exhausted(remote, &download.history.into_values().collect::<Vec<_>>()))
    }

    /// Hands `consume` a file that has no pin, from one place and with no second try. `folder` is for its bytes.
    pub(super) fn read_from<T>(
        &self,
        link: &RedactedUrl,
        folder: &Path,
        consume: impl FnOnce(&Transfer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let bar = report::download(link.url.path().rsplit('/').next().unwrap_or_default(), &link.to_string());
        if let Some(path) = link.local_path() {
            return read_local(&path, |spool| consume(&Transfer::new(spool, None, bar, None)));
        }
        let (spool, host) = (Spool::open(folder)?, self.http.host(link));
        let connections = Connections::new(&self.http, &host, link);
        // It may be replaced at any time, and pieces of two versions must not be mixed.
        let transfer = Transfer::new(&spool, Some(&connections), bar, Some("it has no pin"));
        connections.serve(&transfer, || consume(&transfer))
    }

    /// Fails if it is plain, without asking any server, that no source has the file.
    pub fn check_may_serve(&self, remote: &Remote) -> Result<()> {
        let mut history = Vec::new();
        for source in self.serving(remote) {
            let is_certain = self.is_offline() || source.is_local(remote);
            match is_certain.then(|| self.place(&source, remote, None, Path::new(""))) {
                Some(Err(fault)) => history.push((source.describe(remote), fault)),
                _ => return Ok(()),
            }
        }
        Err(self.exhausted(remote, &history))
    }

    pub(super) fn exhausted(&self, remote: &Remote, history: &[(String, Fault)]) -> Error {
        let happened = report::lines(history.iter().map(|(source, fault)| format!("{source}: {fault}")));
        let happened =
            if history.is_empty() { " none of the sources serves this kind of file".into() } else { happened };
        let hint = match remote.home {
            _ if self.is_offline_for_uv() => {
                format!(
                    "the cache lacks it; turn off UV_OFFLINE or uv's `offline`, or name a {}",
                    hint::name("--source")
                )
            }
            _ if self.is_offline() => {
                format!("the cache lacks it; with a network, run {} with the same selection", hint::command("prewarm"))
            }
            _ if history.iter().any(|(_, fault)| matches!(fault, Fault::WrongBytes { .. } | Fault::TooLong(_))) => {
                format!(
                    "that copy is not the pinned file; replace it, or run again with another {}",
                    hint::name("--source")
                )
            }
            _ if history.iter().any(|(_, fault)| matches!(fault, Fault::Stalled(_))) => {
                format!(
                    "if that server is only slow to answer, set CUDAPIN_STALL_SECONDS=120; else run again with another {}",
                    hint::name("--source")
                )
            }
            Home::Redist { .. } => {
                format!(
                    "this is one of NVIDIA's archives, which pip and indexes lack; run again with a {} that has it, such as {}",
                    hint::name("--source"),
                    hint::setting("--source", "nvidia")
                )
            }
            Home::Conda { .. } if self.serving(remote).contains(&Source::Conda) => {
                format!(
                    "this is a package of conda-forge; run again with {}, with the address of a channel that has the file, even if its list does not",
                    hint::setting("--source", "conda+URL")
                )
            }
            Home::Conda { .. } => {
                format!(
                    "this is a package of conda-forge; run again with a {} that has it, such as {} or {}",
                    hint::name("--source"),
                    hint::setting("--source", "conda"),
                    hint::setting("--source", "conda+URL")
                )
            }
            _ => {
                format!(
                    "check the network and HTTPS_PROXY, or run again with another {}, such as {} or a folder of files",
                    hint::name("--source"),
                    hint::setting("--source", "pip")
                )
            }
        };
        Error::download(format!("cannot get {}:{happened}", remote.filename)).with_hint(hint)
    }
}

impl Download<'_> {
    /// The first source that may be asked now. If all have to wait, waits for the one that is due first.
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
            SourceKind::Url(url) => {
                if self.sha256.is_none() {
                    // With no pin, nothing would notice bytes from two sources being mixed.
                    self.spool.clear()?;
                }
                visit.inherited = Some(self.spool.contents());
                let host = self.sources.http.host(url);
                let connections = Connections::new(&self.sources.http, &host, url);
                let transfer = Transfer::new(&self.spool, Some(&connections), bar, whole_only);
                let outcome = connections.serve(&transfer, || consume(&transfer));
                visit.tally = transfer.state().tally.clone();
                let is_gzip_file = matches!(Kind::of(&self.remote.filename), Ok((Kind::TarGz, _)));
                match visit.tally.encoding.clone() {
                    // With no pin, the digest of the compressed answer would be taken for that of the file.
                    Some(encoding) if self.sha256.is_none() && !is_gzip_file => Err(Fault::Encoded(encoding)),
                    _ => outcome,
                }
            }
            SourceKind::File(path) => read_local(path, |spool| consume(&Transfer::new(spool, None, bar, whole_only))),
            SourceKind::Downloaded(path, _folder) => read_local(path, |spool| {
                visit.tally.bytes = spool.held();
                consume(&Transfer::new(spool, None, bar, Some("pip cannot fetch ranges")))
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
        let may_be_its_ranges = visit.tally.used_ranges || matches!(fault, Fault::WrongParts(_) | Fault::WrongRange);
        let fault = visit.tally.encoding.clone().map_or(fault, Fault::Encoded);
        report::warn(format!("{} from {source}: {fault}", self.remote.filename));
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
        // An index may give links that expire. The next visit reads the index again, and goes on with a new link.
        let may_have_expired = matches!(candidate.source, Source::Index(_) | Source::Links(_))
            && visit.inherited.is_some()
            && matches!(fault, Fault::Status(400 | 401 | 403 | 410, _));
        if may_have_expired && gained > 0 && self.sha256.is_some() {
            return self.queue.push_front(Candidate { fruitless: 0, ..candidate });
        }
        if matches!(fault, Fault::Stalled(_)) {
            report::warn(format!("{} from {}: {fault}", self.remote.filename, candidate.source.describe(self.remote)));
        }
        let wait = match fault {
            _ if may_have_expired => Some(Duration::ZERO),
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
    // Hashing and unpacking read the file separately, so a change between them would go unnoticed.
    if spool.modified()? != modified {
        return Err(Fault::Refused("the file changed while it was read".into()));
    }
    Ok(value)
}
