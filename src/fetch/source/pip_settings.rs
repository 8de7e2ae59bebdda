//! What pip is set to use. pip itself tells what its files say, since only it knows which of them it reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::pip;
use crate::base::variables::Variables;

pub struct PipSettings {
    variables: Variables,
    /// By `section.key`. Starting pip takes half a second, so it is asked only once a file has to be downloaded.
    in_files: OnceLock<BTreeMap<String, String>>,
}

impl PipSettings {
    pub fn new(variables: &Variables) -> Self {
        Self { variables: variables.clone(), in_files: OnceLock::new() }
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let in_files = || {
            let in_files = self.in_files.get_or_init(|| parse(&pip::list_settings(&self.variables)));
            let in_section = |section| in_files.get(&format!("{section}.{key}")).filter(|value| !value.is_empty());
            ["download", "global", "install"].into_iter().find_map(in_section).cloned()
        };
        self.variables.value(&format!("PIP_{}", key.to_ascii_uppercase().replace('-', "_"))).or_else(in_files)
    }

    /// The items of a setting that is a list.
    pub fn items(&self, key: &str) -> Vec<String> {
        self.get(key).unwrap_or_default().split_whitespace().map(|item| self.expand_home(item)).collect()
    }

    pub fn has_no_index(&self) -> bool {
        self.get("no-index").is_some_and(|value| is_true(&value))
    }

    /// The files of root certificates. The two variables are those of the HTTP library that pip uses.
    pub fn roots(&self) -> Vec<PathBuf> {
        let of_requests = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].iter().find_map(|name| self.variables.value(name));
        of_requests.into_iter().chain(self.get("cert")).map(|path| self.expand_home(&path).into()).collect()
    }

    /// The file that holds a client certificate and its key.
    pub fn client_cert(&self) -> Option<PathBuf> {
        self.get("client-cert").map(|path| self.expand_home(&path).into())
    }

    fn expand_home(&self, path: &str) -> String {
        let in_home = || Some(Path::new(&self.variables.value("HOME")?).join(path.strip_prefix("~/")?));
        in_home().map_or_else(|| path.to_owned(), |path| path.display().to_string())
    }
}

/// As pip and uv read a switch.
pub fn is_true(value: &str) -> bool {
    ["1", "y", "yes", "t", "true", "on"].contains(&value.to_ascii_lowercase().as_str())
}

/// `pip config debug` prints each kind of file, its files below it, and their settings below those. Unlike
/// `pip config list`, it shows which of two files wins.
fn parse(listing: &str) -> BTreeMap<String, String> {
    let is_key = |text: &str| text.contains('.') && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let mut settings = BTreeMap::new();
    // The weakest first.
    for kind in ["global:", "user:", "site:", "env:"] {
        let lines = listing.lines().skip_while(|line| *line != kind).skip(1);
        let lines = lines.take_while(|line| line.is_empty() || line.starts_with(' '));
        let mut own: Vec<(String, String)> = Vec::new();
        for line in lines.filter_map(|line| line.strip_prefix("    ")) {
            if let Some((key, value)) = line.split_once(": ").filter(|(key, _)| is_key(key)) {
                own.push((key.to_owned(), value.to_owned()));
            } else if let Some((_, value)) = own.last_mut() {
                *value = format!("{value} {line}").trim().to_owned();
            }
        }
        settings.extend(own);
    }
    settings
}
