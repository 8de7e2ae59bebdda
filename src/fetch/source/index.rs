//! A project's page in a Python simple index, as HTML (PEP 503) or JSON (PEP 691).

use std::collections::BTreeMap;

use html5gum::{Token, Tokenizer};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::fault::Fault;
use super::http::Http;
use super::redacted_url::RedactedUrl;
use crate::base::digest::Sha256;
use crate::catalog::WheelName;

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01";

pub struct Listed {
    pub name: WheelName,
    pub link: RedactedUrl,
    pub sha256: Option<Sha256>,
    pub yanked: bool,
}

/// The wheels on the page, or in the folder.
pub fn files(http: &Http, page: &RedactedUrl) -> Result<Vec<Listed>, Fault> {
    let Some(folder) = page.local_path() else {
        let (body, found_at) = http.page(page, ACCEPT)?;
        return parse(&body, &found_at);
    };
    let unreadable = |error: std::io::Error| Fault::Refused(error.to_string());
    if folder.is_file() {
        return parse(&fs_err::read(&folder).map_err(unreadable)?, page);
    }
    if page.url.path().ends_with('/') && folder.join("index.html").is_file() {
        return parse(&fs_err::read(folder.join("index.html")).map_err(unreadable)?, page);
    }
    let names = fs_err::read_dir(&folder)
        .map_err(unreadable)?
        .filter_map(|entry| WheelName::try_from(entry.ok()?.file_name().into_string().ok()?).ok());
    Ok(names.map(|name| Listed { link: page.below(&name.text), name, sha256: None, yanked: false }).collect())
}

pub(super) fn parse(body: &[u8], page: &RedactedUrl) -> Result<Vec<Listed>, Fault> {
    let mut listed = if body.trim_ascii_start().starts_with(b"{") { json(body, page)? } else { html(body, page)? };
    // A server's page must not lead to this machine's files.
    listed.retain(|file| file.link.url.scheme() != "file" || page.url.scheme() == "file");
    Ok(listed)
}

fn check_api_version(version: &str) -> Result<(), Fault> {
    if version.starts_with("1.") {
        Ok(())
    } else {
        Err(Fault::Refused(format!("it speaks version {version:?} of the simple API, and cudapin speaks 1")))
    }
}

fn json(body: &[u8], page: &RedactedUrl) -> Result<Vec<Listed>, Fault> {
    #[derive(Deserialize)]
    struct Project {
        #[serde(default)]
        meta: BTreeMap<String, Value>,
        files: Vec<File>,
    }
    #[derive(Deserialize)]
    struct File {
        filename: String,
        url: String,
        #[serde(default)]
        hashes: BTreeMap<String, String>,
        /// A yanked file has `true` here, or the reason as text.
        #[serde(default)]
        yanked: Value,
    }
    let project: Project = serde_json::from_slice(body)
        .map_err(|error| Fault::Refused(format!("its page is not a simple index: {error}")))?;
    project.meta.get("api-version").and_then(Value::as_str).map_or(Ok(()), check_api_version)?;
    let listed = project.files.into_iter().filter_map(|file| {
        Some(Listed {
            name: file.filename.try_into().ok()?,
            link: page.follow(&page.url.join(&file.url).ok()?),
            sha256: file.hashes.get("sha256").and_then(|hex| hex.parse().ok()),
            yanked: file.yanked == true || file.yanked.is_string(),
        })
    });
    Ok(listed.collect())
}

fn html(body: &[u8], page: &RedactedUrl) -> Result<Vec<Listed>, Fault> {
    let mut base = page.url.clone();
    let mut listed = Vec::new();
    for Ok(token) in Tokenizer::new(body) {
        let Token::StartTag(tag) = token else { continue };
        let attribute =
            |name: &str| tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned());
        match (&tag.name[..], attribute("href").and_then(|href| base.join(&href).ok())) {
            (b"meta", _) if attribute("name").as_deref() == Some("pypi:repository-version") => {
                check_api_version(&attribute("content").unwrap_or_default())?
            }
            (b"base", Some(url)) => base = url,
            (b"a", Some(url)) => {
                let filename = percent_decode_str(url.path().rsplit('/').next().unwrap_or_default())
                    .decode_utf8_lossy()
                    .into_owned();
                let sha256 = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")?.parse().ok());
                let yanked = attribute("data-yanked").is_some();
                listed.extend(filename.try_into().ok().map(|name| Listed {
                    name,
                    link: page.follow(&url),
                    sha256,
                    yanked,
                }));
            }
            _ => {}
        }
    }
    let text = String::from_utf8_lossy(body).to_lowercase();
    if listed.is_empty() && ["<form", "password", "sign in", "log in", "login"].iter().any(|word| text.contains(word)) {
        return Err(Fault::Refused(
            "sent a login page in place of the project's page; check the credentials and the proxy".into(),
        ));
    }
    Ok(listed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WHEEL: &str = "nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_18_x86_64.whl";

    fn read(body: &str) -> Vec<(String, Option<Sha256>, bool)> {
        let page = RedactedUrl::new(&"http://localhost/simple/nccl/".parse().unwrap());
        parse(body.as_bytes(), &page)
            .unwrap()
            .into_iter()
            .map(|file| (file.link.url.to_string(), file.sha256, file.yanked))
            .collect()
    }

    #[test]
    fn a_server_cannot_point_at_local_files() {
        assert_eq!(read(&format!("<a href='file:///{WHEEL}'>")), []);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn html_and_json_say_the_same(folder in "(\\.\\./){0,2}([a-z]{1,4}/){0,2}", seed: u8, yanked: bool, quote in "[\"']", noise in "[a-k \r\n]{0,9}") {
            let sha256 = Sha256::of([seed]);
            let mark = if yanked { "data-yanked" } else { "" };
            let html = format!("{noise}<!-- <a href='{WHEEL}'> --><A {mark}\r\nHREF={quote}{folder}{WHEEL}?a=1&amp;b=2#sha256={sha256}{quote}>x</a><a href='x.tar.gz'>");
            let json = serde_json::json!({"files": [{"filename": WHEEL, "url": format!("{folder}{WHEEL}?a=1&b=2"), "hashes": {"sha256": sha256}, "yanked": yanked}]});
            prop_assert_eq!(read(&html).len(), 1);
            prop_assert_eq!(read(&html), read(&json.to_string()));
        }
    }
}
