//! Finds the copy of conda-forge among the settings that conda, mamba or micromamba has printed.

use std::path::Path;

use regex::{Captures, Regex};
use serde_json::Value;
use url::Url;

use crate::base::report;
use crate::base::secrets::has_unencoded_password;
use crate::base::variables::Variables;
use crate::catalog::conda::{CHANNEL, channel_url};

/// What micromamba prints in place of a password or a token.
pub const MASK: &str = "*****";

/// `settings` is what a client has printed of its own.
pub fn copy_in(settings: &Value) -> Option<Url> {
    // Servers name their copies `conda-forge`, `conda-forge-remote` and the like. Other channels have other packages.
    let is_copy = |channel: &Url| {
        let name = channel.path_segments().and_then(|mut steps| steps.rfind(|step| !step.is_empty()));
        name.is_some_and(|name| name.contains(CHANNEL))
    };
    let channels = settings["channels"].as_array().into_iter().flatten();
    let listed = channels.filter_map(|channel| address(channel, None)).filter(is_copy);
    let meant_by_name = [
        address(&settings["mirrored_channels"][CHANNEL][0], None),
        address(&settings["custom_multichannels"][CHANNEL][0], None),
        address(&settings["custom_channels"][CHANNEL], Some(CHANNEL)),
        address(&settings["channel_alias"], Some(CHANNEL)),
    ];
    let is_public = |url: &Url| url.as_str() == channel_url().as_str().trim_end_matches('/');
    listed.chain(meant_by_name.into_iter().flatten()).find(|url| !is_public(url))
}

/// mamba prints an address as text, and conda in its pieces. A server's address is followed by the channel's `name`.
fn address(printed: &Value, name: Option<&str>) -> Option<Url> {
    let piece = |key: &str| printed[key].as_str();
    let in_pieces = || {
        let location = piece("location")?;
        let (host, path) = location.split_at(location.find('/').unwrap_or(location.len()));
        let login = piece("auth").map(|login| format!("{login}@")).unwrap_or_default();
        let token = piece("token").map(|token| format!("/t/{token}")).unwrap_or_default();
        Some(format!("{}://{login}{host}{token}{path}", piece("scheme")?))
    };
    let server = printed.as_str().map(str::to_owned).or_else(in_pieces)?;
    let whole = format!("{}/{}", server.trim_end_matches('/'), name.or(piece("name")).unwrap_or_default());
    // Such a password would be taken for a path, which messages show.
    let whole = Some(whole).filter(|whole| !has_unencoded_password(whole))?;
    whole.trim_end_matches('/').parse().ok()
}

/// The text of mamba's variables, and of the files that it has listed with `${NAME}` expanded.
pub fn as_written(files: &str, variables: &Variables) -> String {
    let in_home = |file: &str| Some(Path::new(&variables.value("HOME")?).join(file.strip_prefix("~/")?));
    let read = |file: &str| std::fs::read_to_string(in_home(file).unwrap_or(file.into())).ok();
    let reference = Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("this is a pattern");
    let expand = |text: String| {
        reference
            .replace_all(&text, |found: &Captures| variables.value(found.extract::<1>().1[0]).unwrap_or_default())
            .into_owned()
    };
    let own = variables.environment.iter().filter(|(name, _)| name.starts_with("CONDA_") || name.starts_with("MAMBA_"));
    report::join(own.map(|(_, given)| given.value.clone()).chain(files.lines().filter_map(read).map(expand)), "\n")
}

/// Replaces each masked address among the `printed` settings by the first one in `written` that fits it.
pub fn unmask(printed: &str, written: &str) -> String {
    let addresses = || written.split(|c: char| c.is_whitespace() || ",'\"[]".contains(c));
    let restore = |text| {
        let pattern = Regex::new(&format!("^{}$", regex::escape(text).replace(&regex::escape(MASK), ".*"))).ok()?;
        addresses().find(|address| pattern.is_match(address))
    };
    report::join(
        printed.split('"').map(|text| text.contains(MASK).then(|| restore(text)).flatten().unwrap_or(text)),
        "\"",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_is_found_under_each_key_as_conda_and_mamba_print_it() {
        let copy = "http://me:pass@localhost/t/token/m/conda-forge";
        let server = copy.trim_end_matches(CHANNEL);
        let pieces = |name| json!({"scheme": "http", "auth": "me:pass", "location": "localhost/m", "token": "token", "name": name});
        for settings in [
            json!({"channel_alias": server, "mirrored_channels": {CHANNEL: [channel_url()]}}),
            json!({"channel_alias": pieces(""), "custom_channels": {"other": "http://localhost"}}),
            json!({"channel_alias": "http://localhost", "custom_channels": {CHANNEL: pieces(CHANNEL)}}),
            json!({"custom_multichannels": {CHANNEL: [pieces(CHANNEL)]}}),
            json!({"channels": ["defaults", "http://localhost/bioconda", format!("{copy}/")]}),
            json!({"channels": [CHANNEL], "mirrored_channels": {CHANNEL: [copy]}}),
        ] {
            assert_eq!(copy_in(&settings), copy.parse().ok(), "{settings}");
        }
        for settings in [json!(null), json!({"channels": [CHANNEL, channel_url()]}), json!({"channels": 3})] {
            assert_eq!(copy_in(&settings), None, "{settings}");
        }
    }

    #[test]
    fn masked_credentials_are_taken_from_where_they_were_written() {
        let printed =
            r#"{"channels": ["http://me:*****@localhost/a", "http://localhost/t/*****/b", "http://x:*****@y"]}"#;
        let written =
            "channels: [http://me:other@localhost/ab, 'http://me:pass@localhost/a',http://localhost/t/token/b]\r\n";
        let expected =
            r#"{"channels": ["http://me:pass@localhost/a", "http://localhost/t/token/b", "http://x:*****@y"]}"#;
        assert_eq!(unmask(printed, written), expected);
    }
}
