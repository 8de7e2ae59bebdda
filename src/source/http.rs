//! HTTP requests: redirects, credentials, stalls, retries and the cap for each host.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_RANGE, HeaderName, LOCATION, RANGE, RETRY_AFTER};

use super::fault::Fault;
use super::redacted_url::RedactedUrl;
use crate::error::Error;
use crate::report;
use crate::sys::locks::{Lock, Locks};

pub const CONNECTIONS_PER_HOST: usize = 8;
const MAX_REDIRECTS: usize = 10;
const MAX_PAGE_BYTES: u64 = 64 << 20;
/// Tries in a row that bring no new byte.
const MAX_FRUITLESS_TRIES: u32 = 5;
/// A connection slower than this, in bytes a second, is dripping.
const SLOWEST_RATE: f64 = 4096.0;

pub struct Http {
    stall: Duration,
    locks: Locks,
    plain: OnceLock<Result<Client, Fault>>,
    secure: OnceLock<Result<Client, Fault>>,
    netrc: OnceLock<netrc::Netrc>,
    connections: Mutex<HashMap<String, usize>>,
    connection_freed: Condvar,
}

impl Http {
    pub fn new(stall: Duration, locks: Locks) -> Self {
        Self {
            stall,
            locks,
            plain: OnceLock::new(),
            secure: OnceLock::new(),
            netrc: OnceLock::new(),
            connections: Mutex::default(),
            connection_freed: Condvar::new(),
        }
    }

    pub fn get(&self, link: &RedactedUrl, range: Option<&Range<u64>>, accept: &str) -> Result<Body<'_>, Fault> {
        let mut link = link.clone();
        for _ in 0..=MAX_REDIRECTS {
            let permit = self.permit(&link);
            let mut request =
                self.client(&link)?.get(link.url.clone()).header(ACCEPT, accept).header(ACCEPT_ENCODING, "identity");
            if let Some(range) = range {
                request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
            }
            if let Some((user, password)) = link.login(self.netrc.get_or_init(read_netrc)) {
                request = request.basic_auth(user, Some(password));
            }
            let response = request.send().map_err(|error| classify(error, self.stall))?;
            let location = header(&response, &LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| link.url.join(location).ok()) {
                Some(target) => link = link.follow(&target),
                None => {
                    check_status(&response)?;
                    return Ok(Body {
                        response,
                        link,
                        stall: self.stall,
                        waited: Duration::ZERO,
                        received: 0,
                        _permit: permit,
                    });
                }
            }
        }
        Err(Fault::Refused(format!("redirects more than {MAX_REDIRECTS} times")))
    }

    /// Leave for a connection beyond a download's first. Bazel starts a process for each download, so they share these.
    pub fn further_connection(&self, link: &RedactedUrl) -> io::Result<Option<Lock>> {
        self.locks.connection(link.url.authority(), CONNECTIONS_PER_HOST - 1)
    }

    /// A whole page, and where it was found.
    pub fn page(&self, link: &RedactedUrl, accept: &str) -> Result<(Vec<u8>, RedactedUrl), Fault> {
        let once = || {
            let mut body = self.get(link, None, accept)?;
            let mut page = Vec::new();
            if body.by_ref().take(MAX_PAGE_BYTES + 1).read_to_end(&mut page)? as u64 > MAX_PAGE_BYTES {
                return Err(Fault::Refused(format!(
                    "its page is larger than the limit of {}",
                    report::bytes(MAX_PAGE_BYTES)
                )));
            }
            Ok((page, body.link))
        };
        let mut fruitless = 0;
        loop {
            match once() {
                Err(fault) => std::thread::sleep(self.pause_after(fault, &mut fruitless)?),
                page => return page,
            }
        }
    }

    /// How long to wait before asking the same source again, or the fault if it is time to leave.
    pub fn pause_after(&self, fault: Fault, fruitless: &mut u32) -> Result<Duration, Fault> {
        let backoff = Duration::from_millis(50 * 3_u64.pow(*fruitless));
        *fruitless += 1;
        match fault {
            _ if *fruitless > MAX_FRUITLESS_TRIES => Err(fault),
            Fault::Broken(_) | Fault::Busy { wait: None, .. } => Ok(backoff),
            Fault::Busy { wait: Some(wait), .. } if wait <= self.stall => Ok(wait.max(backoff)),
            _ => Err(fault),
        }
    }

    fn client(&self, link: &RedactedUrl) -> Result<&Client, Fault> {
        let secure = link.url.scheme() == "https";
        let build = || {
            let builder = Client::builder()
                .user_agent(concat!("cudapin/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .timeout(self.stall);
            // Plain HTTP must work on a machine with no root certificates, and need not wait for them.
            let builder = if secure { builder } else { builder.tls_certs_only([]) };
            builder.build().map_err(|error| {
                Fault::Refused(format!("cannot set up HTTPS: {}; check SSL_CERT_FILE", root_cause(&error)))
            })
        };
        if secure { &self.secure } else { &self.plain }.get_or_init(build).as_ref().map_err(Fault::clone)
    }

    fn permit(&self, link: &RedactedUrl) -> Permit<'_> {
        let host = link.url.authority().to_owned();
        let is_full = |open: &mut HashMap<String, usize>| open.get(&host) >= Some(&CONNECTIONS_PER_HOST);
        let mut open = self.connection_freed.wait_while(self.connections.lock().unwrap(), is_full).unwrap();
        *open.entry(host.clone()).or_default() += 1;
        Permit { http: self, host }
    }
}

struct Permit<'a> {
    http: &'a Http,
    host: String,
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.http.connections.lock().unwrap().entry(std::mem::take(&mut self.host)).and_modify(|open| *open -= 1);
        self.http.connection_freed.notify_all();
    }
}

/// A response's body. Its read errors wrap a [`Fault`].
pub struct Body<'a> {
    response: Response,
    link: RedactedUrl,
    stall: Duration,
    /// Time spent waiting for the server, and bytes read, since the rate was last judged.
    waited: Duration,
    received: usize,
    _permit: Permit<'a>,
}

impl Body<'_> {
    /// For a partial answer: its range, and the size of the whole file.
    pub fn range(&self) -> Result<Option<(Range<u64>, u64)>, Fault> {
        if self.response.status() != StatusCode::PARTIAL_CONTENT {
            return Ok(None);
        }
        header(&self.response, &CONTENT_RANGE).and_then(content_range).map(Some).ok_or(Fault::WrongRange)
    }

    pub fn length(&self) -> Option<u64> {
        self.response.content_length()
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.waited >= self.stall {
            if (self.received as f64) < SLOWEST_RATE * self.waited.as_secs_f64() {
                return Err(io::Error::other(Fault::Stalled(self.stall)));
            }
            (self.waited, self.received) = (Duration::ZERO, 0);
        }
        let started = Instant::now();
        let count = self.response.read(buffer).map_err(|error| {
            let fault = error
                .downcast::<reqwest::Error>()
                .map_or_else(|error| Fault::Broken(error.to_string()), |error| classify(error, self.stall));
            io::Error::other(fault)
        })?;
        self.waited += started.elapsed();
        self.received += count;
        Ok(count)
    }
}

fn header<'a>(response: &'a Response, name: &HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// `bytes 0-9/100`
pub(super) fn content_range(text: &str) -> Option<(Range<u64>, u64)> {
    let (unit, rest) = text.split_once(' ')?;
    let (range, size) = rest.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let (first, last, size): (u64, u64, u64) = (first.parse().ok()?, last.parse().ok()?, size.parse().ok()?);
    (unit.eq_ignore_ascii_case("bytes") && first <= last && last < size).then(|| (first..last + 1, size))
}

fn check_status(response: &Response) -> Result<(), Fault> {
    let status = format!("HTTP {}", response.status());
    match response.status().as_u16() {
        200 | 203 | 206 => Ok(()),
        401 | 403 => Err(Fault::Refused(format!("{status}; give credentials in ~/.netrc or in the source's URL"))),
        416 => Err(Fault::WrongRange),
        408 | 425 | 429 | 500 | 502..=504 => {
            Err(Fault::Busy { status, wait: header(response, &RETRY_AFTER).and_then(retry_after) })
        }
        _ => Err(Fault::Refused(status)),
    }
}

pub(super) fn retry_after(text: &str) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

/// Uses only the root cause, since the outer messages repeat the URL with its query.
fn classify(error: reqwest::Error, stall: Duration) -> Fault {
    let error = error.without_url();
    let cause = root_cause(&error);
    if error.is_timeout() {
        Fault::Stalled(stall)
    } else if cause.contains("certificate") {
        Fault::Refused(format!("{cause}; for a private CA, set SSL_CERT_FILE"))
    } else if error.is_connect() {
        Fault::Unreachable(format!("cannot connect: {cause}"))
    } else if error.is_builder() {
        Fault::Refused(cause)
    } else {
        Fault::Broken(format!("the connection broke: {cause}"))
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn read_netrc() -> netrc::Netrc {
    let Some(file) = netrc::Netrc::get_file() else { return netrc::Netrc::default() };
    netrc::Netrc::from_file(&file).unwrap_or_else(|_| {
        // The parser's own message quotes the text, which may be a password.
        report::warn(Error::download("cannot be read as a netrc file, so it is not used").context(file.display()));
        netrc::Netrc::default()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::content_range;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_content_range_lies_inside_its_file(first in any::<u64>(), last in any::<u64>(), size in any::<u64>()) {
            let expected = (first <= last && last < size).then(|| (first..last + 1, size));
            prop_assert_eq!(content_range(&format!("bytes {first}-{last}/{size}")), expected);
        }
    }
}
