//! HTTP requests: redirects, credentials and stalls.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::ToSocketAddrs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use reqwest::blocking::{Client, Response};
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_RANGE, HeaderName, LOCATION, RANGE, RETRY_AFTER,
};
use reqwest::{Certificate, Identity, NoProxy, Proxy, StatusCode, dns};
use uv_netrc::Netrc;

use super::fault::Fault;
use super::host::{Host, Permit, Retries};
use super::pip_settings::PipSettings;
use super::redacted_url::RedactedUrl;
use super::watch::Watch;
use crate::base::error::Error;
use crate::base::locks::Locks;
use crate::base::report;

const MAX_REDIRECTS: usize = 10;
const MAX_PAGE_BYTES: u64 = 64 << 20;
const ONLY_THROUGH_PIP: &str = "a server that needs it can give only whole wheels, through pip";

pub struct Http {
    stall: Duration,
    pub locks: Locks,
    /// For its certificates, which apply to every source.
    pip: Arc<PipSettings>,
    pub follows_pips_proxy: bool,
    plain: OnceLock<Result<Client, Fault>>,
    secure: OnceLock<Result<Client, Fault>>,
    netrc: OnceLock<Netrc>,
    hosts: Mutex<HashMap<String, Arc<Host>>>,
}

impl Http {
    pub fn new(stall: Duration, locks: Locks, pip: Arc<PipSettings>) -> Self {
        Self {
            stall,
            locks,
            pip,
            follows_pips_proxy: false,
            plain: OnceLock::new(),
            secure: OnceLock::new(),
            netrc: OnceLock::new(),
            hosts: Mutex::default(),
        }
    }

    /// A connection counts for the host that was asked first, also if it is redirected.
    pub fn host(&self, url: &RedactedUrl) -> Arc<Host> {
        let name = url.url.authority();
        let mut hosts = self.hosts.lock().unwrap();
        hosts.entry(name.to_owned()).or_insert_with(|| Host::new(name, &self.locks).into()).clone()
    }

    pub fn retries(&self, host: &Host) -> Retries {
        Retries::new(host, self.stall)
    }

    pub fn get<'a>(
        &self,
        permit: Permit<'a>,
        url: &RedactedUrl,
        range: Option<&Range<u64>>,
        accept: &str,
    ) -> Result<Body<'a>, Fault> {
        let (mut url, mut watch) = (url.clone(), Watch::new(permit, self.stall));
        for _ in 0..=MAX_REDIRECTS {
            let mut request =
                self.client(&url)?.get(url.url.clone()).header(ACCEPT, accept).header(ACCEPT_ENCODING, "identity");
            if let Some(range) = range {
                request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
            }
            if let Some((user, password)) = url.login(self.netrc.get_or_init(read_netrc)) {
                request = request.basic_auth(user, Some(password));
            }
            let response = request.send().map_err(|error| watch.judge(classify(error, self.stall)))?;
            let location = header(&response, &LOCATION).filter(|_| response.status().is_redirection());
            let Some(target) = location.and_then(|location| url.url.join(location).ok()) else {
                check_status(&response).map_err(|fault| watch.judge(fault))?;
                return Ok(Body { response, url, watch });
            };
            url = url.follow(&target);
        }
        Err(Fault::Refused(format!("redirects more than {MAX_REDIRECTS} times")))
    }

    /// A whole page, and the URL at which it was found.
    pub fn page(&self, url: &RedactedUrl, accept: &str) -> Result<(Vec<u8>, RedactedUrl), Fault> {
        let host = self.host(url);
        let once = || {
            let mut body = self.get(host.first_connection(), url, None, accept)?;
            let mut page = Vec::new();
            if body.by_ref().take(MAX_PAGE_BYTES + 1).read_to_end(&mut page)? as u64 > MAX_PAGE_BYTES {
                return Err(Fault::Refused(format!(
                    "its page is larger than the limit of {}",
                    report::bytes(MAX_PAGE_BYTES)
                )));
            }
            match body.encoding() {
                Some(encoding) if str::from_utf8(&page).is_err() => Err(Fault::Encoded(encoding)),
                _ => Ok((page, body.url)),
            }
        };
        let mut retries = self.retries(&host);
        loop {
            match once() {
                Err(fault) => std::thread::sleep(retries.pause_after(&host, fault)?),
                page => return page,
            }
        }
    }

    pub fn client(&self, url: &RedactedUrl) -> Result<&Client, Fault> {
        let secure = url.url.scheme() == "https";
        let build = || {
            let mut builder = Client::builder()
                .user_agent(concat!("cudapin/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .dns_resolver(Arc::new(Resolver))
                .timeout(self.stall);
            if let Some(proxy) = self.follows_pips_proxy.then(|| self.pip.get("proxy")).flatten().and_then(read_proxy) {
                builder = builder.proxy(proxy);
            }
            if secure {
                let roots =
                    self.pip.roots().into_iter().filter_map(|file| read_pem(&file, Certificate::from_pem_bundle));
                builder = builder.tls_certs_merge(roots.flatten());
                if let Some(identity) = self.pip.client_cert().and_then(|file| read_pem(&file, Identity::from_pem)) {
                    builder = builder.identity(identity);
                }
            } else {
                // Plain HTTP must work on a machine with no root certificates, and need not wait for them to load.
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(|error| {
                let cause = root_cause(&error);
                if std::error::Error::source(&error).is_some_and(|source| source.is::<io::Error>()) {
                    let error = Error::io(format!("cannot start the HTTP client: {cause}"));
                    return error.with_hint("raise `ulimit -u`, `ulimit -v` or `ulimit -n`, then run again").into();
                }
                Fault::Refused(format!("cannot set up HTTPS: {cause}; check SSL_CERT_FILE"))
            })
        };
        if secure { &self.secure } else { &self.plain }.get_or_init(build).as_ref().map_err(Fault::clone)
    }
}

/// Looks up host names as reqwest's own resolver does, but does not panic where no thread can start.
struct Resolver;

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let name = name.as_str().to_owned();
        let look_up = move || (name.as_str(), 0).to_socket_addrs();
        let ((send, answer), on_thread) = (tokio::sync::oneshot::channel(), look_up.clone());
        // If the thread does not start, `send` is dropped, and the name is looked up here.
        std::thread::Builder::new().spawn(move || send.send(on_thread()).ok()).ok();
        Box::pin(async move { Ok(Box::new(answer.await.unwrap_or_else(|_| look_up())?) as dns::Addrs) })
    }
}

/// A response's body. Its read errors wrap a [`Fault`].
pub struct Body<'a> {
    response: Response,
    url: RedactedUrl,
    watch: Watch<'a>,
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

    /// The compression that the server states. Some servers state gzip for a `.tar.gz` that they send unchanged.
    pub fn encoding(&self) -> Option<String> {
        let encoding = header(&self.response, &CONTENT_ENCODING)?;
        (!encoding.is_empty() && !encoding.eq_ignore_ascii_case("identity")).then(|| encoding.to_owned())
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.watch.check_rate().map_err(io::Error::other)?;
        let started = Instant::now();
        let count = self.response.read(buffer).map_err(|error| {
            let fault = error
                .downcast::<reqwest::Error>()
                .map_or_else(|error| Fault::Broken(error.to_string()), |error| classify(error, self.watch.stall));
            io::Error::other(self.watch.judge(fault))
        })?;
        self.watch.note(count as u64, started.elapsed());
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
    let status = response.status();
    match status.as_u16() {
        200 | 203 | 206 => Ok(()),
        code @ (401 | 403) => {
            Err(Fault::Status(code, format!("HTTP {status}; give credentials in ~/.netrc or in the source's URL")))
        }
        416 => Err(Fault::WrongRange),
        408 | 425 | 429 | 500 | 502..=504 => {
            Err(Fault::Busy { status, wait: header(response, &RETRY_AFTER).and_then(retry_after) })
        }
        code => Err(Fault::Status(code, format!("HTTP {status}"))),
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

fn read_pem<T>(file: &Path, parse: impl Fn(&[u8]) -> reqwest::Result<T>) -> Option<T> {
    let pem = std::fs::read(file).map_err(|error| error.to_string());
    let warn = |cause: &String| {
        report::warn(format!("pip's certificate file {} is not used: {cause}; {ONLY_THROUGH_PIP}", file.display()));
    };
    pem.and_then(|pem| parse(&pem).map_err(|error| root_cause(&error))).inspect_err(warn).ok()
}

fn read_proxy(address: String) -> Option<Proxy> {
    // The error would quote the address, which may hold a password.
    let warn = |_: &_| report::warn(format!("pip's proxy is not used, since it is not a URL; {ONLY_THROUGH_PIP}"));
    Some(Proxy::all(address).inspect_err(warn).ok()?.no_proxy(NoProxy::from_env()))
}

fn read_netrc() -> Netrc {
    match Netrc::new() {
        Ok(netrc) => return netrc,
        Err(uv_netrc::Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {}
        Err(uv_netrc::Error::Io(error)) => report::warn(format!("the netrc file is not used: {error}")),
        // The parser's own message quotes the text, which may be a password.
        Err(uv_netrc::Error::Parsing { filename, .. }) => {
            report::warn(format!("{filename}: cannot be read as a netrc file, so it is not used"))
        }
    }
    Netrc::default()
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
