//! An HTTP server on loopback that misbehaves on request.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Longer than any test waits, so that a client that does not leave shows as a failure, not a hang.
const FOREVER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Request {
    /// Counted from 0.
    pub number: usize,
    pub target: String,
    /// With lower-case names.
    pub headers: BTreeMap<String, String>,
    pub at: Instant,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    pub delivery: Delivery,
}

#[derive(Clone, Copy)]
pub enum Delivery {
    Whole,
    CutAfter(usize),
    StallAfter(usize),
    /// So many bytes, then a pause, and so on.
    Paced(usize, Duration),
    /// With no Content-Length.
    UntilClose,
}

pub struct Server {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    bytes: AtomicUsize,
    open: AtomicUsize,
    most_open: AtomicUsize,
    stopped: AtomicBool,
}

impl Request {
    pub fn range(&self) -> Option<Range<usize>> {
        let (first, last) = self.headers.get("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<usize>().ok()? + 1)
    }

    pub fn filename(&self) -> &str {
        self.target.split('?').next().unwrap().rsplit('/').next().unwrap()
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), delivery: Delivery::Whole }
    }

    /// As a good server answers, with Range.
    pub fn file(request: &Request, bytes: &[u8]) -> Self {
        match request.range().map(|range| range.start..range.end.min(bytes.len())) {
            None => Self::new(200, bytes),
            Some(range) if range.is_empty() => Self::new(416, ""),
            Some(range) => Self::new(206, &bytes[range.clone()])
                .header("Content-Range", format!("bytes {}-{}/{}", range.start, range.end - 1, bytes.len())),
        }
    }

    pub fn from_folder(request: &Request, folder: &std::path::Path) -> Self {
        std::fs::read(folder.join(request.filename()))
            .map_or_else(|_| Self::new(404, ""), |bytes| Self::file(request, &bytes))
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn delivered(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (state, answer) = (server.state.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst)) {
                let (state, answer) = (state.clone(), answer.clone());
                thread::spawn(move || serve(stream, &state, &*answer).ok());
            }
        });
        server
    }

    /// Files by their base name, whatever the path.
    pub fn of_folder(folder: PathBuf) -> Self {
        Self::start(move |request| Reply::from_folder(request, &folder))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// Of bodies.
    pub fn bytes(&self) -> usize {
        self.state.bytes.load(SeqCst)
    }

    pub fn most_connections(&self) -> usize {
        self.state.most_open.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        TcpStream::connect(self.url.trim_start_matches("http://")).ok();
    }
}

fn serve(mut stream: TcpStream, state: &State, answer: &dyn Fn(&Request) -> Reply) -> std::io::Result<()> {
    let lines: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = lines.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let headers = lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let request = {
        let mut requests = state.requests.lock().unwrap();
        let request = Request { number: requests.len(), target: target.into(), headers, at: Instant::now() };
        requests.push(request.clone());
        request
    };
    state.most_open.fetch_max(state.open.fetch_add(1, SeqCst) + 1, SeqCst);
    let reply = answer(&request);
    // Before the body, since the client opens its next connection as soon as it has that.
    state.open.fetch_sub(1, SeqCst);

    let mut head = format!("HTTP/1.1 {} Status\r\nConnection: close\r\n", reply.status);
    let length =
        (!matches!(reply.delivery, Delivery::UntilClose)).then(|| ("Content-Length", reply.body.len().to_string()));
    reply.headers.iter().chain(&length).for_each(|(name, value)| head += &format!("{name}: {value}\r\n"));
    stream.write_all(format!("{head}\r\n").as_bytes())?;
    let (length, step, pause) = match reply.delivery {
        Delivery::Whole | Delivery::UntilClose => (usize::MAX, 1 << 16, Duration::ZERO),
        Delivery::CutAfter(length) | Delivery::StallAfter(length) => (length, 1 << 16, Duration::ZERO),
        Delivery::Paced(step, pause) => (usize::MAX, step, pause),
    };
    for chunk in reply.body[..length.min(reply.body.len())].chunks(step).take_while(|_| request.at.elapsed() < FOREVER)
    {
        state.bytes.fetch_add(chunk.len(), SeqCst);
        stream.write_all(chunk)?;
        thread::sleep(pause);
    }
    if matches!(reply.delivery, Delivery::StallAfter(_)) {
        stream.set_read_timeout(Some(FOREVER))?;
        stream.peek(&mut [0])?;
    }
    Ok(())
}
