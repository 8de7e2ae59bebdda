//! Spells hints for the Python package, where settings are keywords.

use serde_json::json;

use crate::base::hint::{Hint, Setting};
use crate::base::report;

/// The flags whose keyword takes a list.
const LISTS: [(&str, &str); 6] = [
    ("--component", "components"),
    ("--config", "configs"),
    ("--override", "overrides"),
    ("--parts", "parts"),
    ("--read-only-cache", "read_only_caches"),
    ("--source", "sources"),
];

pub fn for_python(hint: &Hint) -> String {
    match hint {
        Hint::Name(flag) => format!("`{}`", keyword(flag)),
        Hint::Settings(settings) => format!("`{}`", report::list(settings.iter().map(argument))),
        Hint::Command(..) => hint.for_shell(),
    }
}

fn list_keyword(flag: &str) -> Option<&'static str> {
    LISTS.iter().find(|(name, _)| *name == flag).map(|(_, keyword)| *keyword)
}

fn keyword(flag: &str) -> String {
    match list_keyword(flag) {
        Some(keyword) => keyword.into(),
        None if flag == "--from" => "from_".into(),
        None => flag.trim_start_matches('-').replace('-', "_"),
    }
}

fn argument(Setting { flag, value }: &Setting) -> String {
    let value = match value {
        None => "True".into(),
        Some(items) if list_keyword(flag).is_some() => json!(items.split(',').collect::<Vec<_>>()).to_string(),
        Some(value) => json!(value).to_string(),
    };
    format!("{}={value}", keyword(flag))
}
