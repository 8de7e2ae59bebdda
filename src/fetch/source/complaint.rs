//! What pip or conda said when it failed.

use std::process::Output;

use super::redacted_url::RedactedUrl;
use crate::base::report;

/// How pip, mamba, conda and an answer in JSON start the line that holds an error.
const ERROR_STARTS: [&str; 4] = ["ERROR", "critical", "Conda", "\"message\""];

/// The last error, and any digests that were compared, on one line with no credentials.
pub fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines = || said.lines().map(str::trim);
    let is_error = |line: &&str| ERROR_STARTS.iter().any(|start| line.starts_with(start));
    let last = lines().rfind(is_error).or_else(|| lines().rfind(|line| !line.is_empty()));
    let digests = lines().filter(|line| line.starts_with("Expected sha256") || line.starts_with("Got "));
    let words = last.into_iter().chain(digests).flat_map(str::split_whitespace).map(without_credentials);
    format!("{} ({})", report::join(words, " "), output.status)
}

fn without_credentials(word: &str) -> String {
    if word.contains("://") {
        return word.parse().map_or_else(|_| "<URL>".into(), |url| RedactedUrl::new(&url).to_string());
    }
    // Python's HTTP library quotes a URL without its host, and so with a token in its path or its query.
    if word.contains("/t/") || (word.starts_with('/') && word.contains('?')) { "<URL>".into() } else { word.to_owned() }
}
