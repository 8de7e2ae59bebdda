//! Bytes from a folder, a URL, an index, a channel, pip or conda. Whoever takes the bytes must verify them against a pin.

mod channel;
mod complaint;
mod conda_client;
mod conda_settings;
mod configured;
mod connection;
mod failover;
mod fault;
mod host;
mod http;
pub mod index;
mod kinds;
mod list;
mod pip;
mod pip_settings;
mod ranges;
mod redacted_url;
mod spool;
mod survey;
mod transfer;
mod uv_settings;
mod watch;

pub use channel::WantedPackage;
pub use failover::Receipt;
pub use fault::Fault;
pub use list::Sources;
pub use pip_settings::{PipSettings, is_true};
pub use transfer::Transfer;

pub const SOURCES_VARIABLE: &str = "CUDAPIN_SOURCES";

#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let page = redacted_url::RedactedUrl::new(&"http://user:secret@localhost/simple/a/".parse().unwrap());
    for file in index::parse(bytes, &page).unwrap_or_default() {
        assert!(file.link.url.scheme() != "file" && !file.name.text.contains('/'));
        let login = file.link.login(&uv_netrc::Netrc::default());
        assert!(
            file.link.url.origin() == page.url.origin()
                || login.is_none_or(|(_, password)| password != "secret" || bytes.contains(&b'@'))
        );
    }
    let text = String::from_utf8_lossy(bytes);
    assert!(http::content_range(&text).is_none_or(|(range, size)| !range.is_empty() && range.end <= size));
    http::retry_after(&text);
}
