//! A URL that keeps its credentials out of messages and away from other hosts.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::{Origin, Url};

use crate::base::secrets::without_secrets;

#[derive(Clone, PartialEq)]
pub struct RedactedUrl {
    /// With no user or password.
    pub url: Url,
    /// The scheme, host and port that the user gave. `login` is sent only there.
    named: Origin,
    login: Option<(String, String)>,
}

impl RedactedUrl {
    pub fn new(url: &Url) -> Self {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login.then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        let mut bare = without_secrets(url);
        bare.set_path(url.path());
        bare.set_query(url.query());
        Self { url: bare, named: url.origin(), login }
    }

    /// With this user and password, unless it has its own.
    pub fn or_login(self, login: Option<(String, String)>) -> Self {
        Self { login: self.login.or(login), ..self }
    }

    /// A path below this folder. A query, such as an access token, carries over.
    pub fn below(&self, path: &str) -> Self {
        let mut link = self.clone();
        if let Ok(mut segments) = link.url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        link
    }

    /// Where a redirect or a page's link leads.
    pub fn follow(&self, target: &Url) -> Self {
        let next = Self::new(target);
        if next.login.is_some() { next } else { Self { url: next.url, ..self.clone() } }
    }

    /// The URL as it may be shown or saved.
    pub fn shareable(&self) -> Url {
        without_secrets(&self.url)
    }

    /// The path of a `file:` URL.
    pub fn local_path(&self) -> Option<PathBuf> {
        (self.url.scheme() == "file").then(|| self.url.to_file_path().ok())?
    }

    pub fn login(&self, netrc: &uv_netrc::Netrc) -> Option<(String, String)> {
        let is_named = self.url.origin() == self.named;
        let from_netrc = || {
            let entry =
                netrc.hosts.get(self.url.host_str()?).or_else(|| netrc.hosts.get("default").filter(|_| is_named))?;
            Some((entry.login.clone(), entry.password.clone()))
        };
        self.login.clone().filter(|_| is_named).or_else(from_netrc)
    }
}

impl fmt::Display for RedactedUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.shareable().fmt(f)
    }
}
