//! What pip or micromamba said when it failed.

use std::process::Output;

use super::redacted_url::RedactedUrl;
use crate::base::report;

/// The last error, and any digests that were compared, on one line with no credentials.
pub fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines = || said.lines().map(str::trim);
    let is_error =
        |line: &&str| line.starts_with("ERROR") || line.starts_with("critical") || line.contains("\"message\"");
    let last = lines().rfind(is_error).or_else(|| lines().rfind(|line| !line.is_empty()));
    let digests = lines().filter(|line| line.starts_with("Expected sha256") || line.starts_with("Got "));
    let words =
        last.into_iter().chain(digests).flat_map(str::split_whitespace).map(|word| match word.contains("://") {
            true => word.parse().map_or_else(|_| "<URL>".into(), |url| RedactedUrl::new(&url).to_string()),
            false => word.to_owned(),
        });
    format!("{} ({})", report::join(words, " "), output.status)
}
