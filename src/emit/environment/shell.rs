//! The variables for shells, and for GitHub Actions.

use std::borrow::Cow;

use super::{Change, Environment, marker_of, quoted};
use crate::base::error::{Error, Result};
use crate::base::report;

pub fn posix(environment: &Environment) -> String {
    // Every value has quotes, also where the library sees no need, since scripts may search the output for them.
    let word = |text: &str| match shell_escape::unix::escape(text.into()) {
        Cow::Borrowed(plain) => format!("'{plain}'"),
        Cow::Owned(quoted) => quoted,
    };
    let prepend = |name: &str, items: &[String], separator: &str| {
        format!("export {name}={}\"${{{name}:+{separator}${name}}}\"", word(&items.join(separator)))
    };
    environment.lines(|name, change| match change {
        Change::Set("") => format!("unset {name}"),
        Change::Set(value) => format!("export {name}={}", word(value)),
        Change::Default(value) => {
            let (marker, value) = (marker_of(name), word(value));
            format!("case \"${{{name}-}}\" in '' | \"${{{marker}-}}\") export {name}={value} {marker}={value} ;; esac")
        }
        Change::Prepend(folders) => prepend(name, folders, ":"),
        Change::Options(options) => prepend(name, options, " "),
    })
}

pub fn fish(environment: &Environment) -> String {
    let word = |text: &str| quoted(text, '\'', "\\'");
    environment.lines(|name, change| match change {
        Change::Set("") => format!("set -e {name};"),
        Change::Set(value) => format!("set -gx {name} {};", word(value)),
        Change::Default(value) => {
            let (marker, value) = (marker_of(name), word(value));
            format!(
                "if contains -- \"${name}\" '' \"${marker}\"; set -gx {name} {value}; set -gx {marker} {value}; end;"
            )
        }
        // fish joins a list with colons if the name ends in PATH, and else with spaces.
        Change::Prepend(items) | Change::Options(items) => {
            // An empty entry would mean the working folder, so it is dropped. `true` hides the status of that match.
            let items = report::join(items.iter().map(|item| word(item)), " ");
            format!("set -gx {name} {items} (string match -v '' -- ${name}); true;")
        }
    })
}

/// The runner expands no variables in this file, so each search path is written with its present value.
pub fn github(environment: &Environment) -> Result<String> {
    let line = |(name, value): (String, String)| match value.contains(['\n', '\r']) {
        false => Ok(format!("{name}={value}\n")),
        true => Err(Error::request(format!("{name} holds a line break, which would start another variable"))
            .with_hint(format!("correct {name}"))),
    };
    environment.text_values()?.into_iter().map(line).collect()
}

/// The runner prepends each line in turn, so the last comes first.
pub fn github_path(environment: &Environment) -> String {
    report::join(environment.prepend.get("PATH").into_iter().flatten().rev(), "\n")
}
