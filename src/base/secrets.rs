//! Keeps the credentials in a URL out of messages, locks and manifests.

use url::Url;

/// Whether a URL may hold a password with an unencoded `/`, `?` or `#`. A parser ends the host at that character, and
/// takes the rest of the password for a path, which messages and locks would show.
pub fn has_unencoded_password(url: &str) -> bool {
    let parts = url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '\\', '?', '#']));
    parts.is_some_and(|(authority, rest)| authority.contains([':', '@']) && rest.contains('@'))
}

/// The URL less its user, password and query, and less the token that conda's servers take as `/t/TOKEN/`.
pub fn without_secrets(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for URLs that can have no user.
    url.set_username("").ok();
    url.set_password(None).ok();
    url.set_query(None);
    url.set_fragment(None);
    let path = url.path().to_owned();
    if let Some((before, after)) = path.split_once("/t/").filter(|_| url.has_host()) {
        url.set_path(&format!("{before}/{}", after.split_once('/').map_or("", |(_token, rest)| rest)));
    }
    url
}
