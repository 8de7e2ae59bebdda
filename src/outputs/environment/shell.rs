//! Settings for shells, and for GitHub Actions.

use std::borrow::Cow;

use super::{Environment, quoted};
use crate::error::{Error, Result};
use crate::report;

pub fn posix(environment: &Environment) -> String {
    // Every value has quotes, also where the library sees no need, since scripts may search the output for them.
    let word = |text: &str| match shell_escape::unix::escape(text.into()) {
        Cow::Borrowed(plain) => format!("'{plain}'"),
        Cow::Owned(quoted) => quoted,
    };
    environment.lines(
        |name, value| format!("export {name}={}", word(value)),
        |name, folders| format!("export {name}={}\"${{{name}:+:${name}}}\"", word(&folders.join(":"))),
    )
}

pub fn fish(environment: &Environment) -> String {
    let word = |text: &str| quoted(text, '\'', "\\'");
    environment.lines(
        |name, value| format!("set -gx {name} {};", word(value)),
        |name, folders| {
            // An empty entry would mean the working folder, so it is dropped. `true` hides the status of that match.
            let folders = report::join(folders.iter().map(|folder| word(folder)), " ");
            format!("set -gx {name} {folders} (string match -v '' -- ${name}); true;")
        },
    )
}

/// The runner expands no variables in this file, so each search path is written with its present value.
pub fn github(environment: &Environment) -> Result<String> {
    let present = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(name) =
        environment.prepend.keys().find(|name| present(name).is_some_and(|value| value.contains(['\n', '\r'])))
    {
        return Err(Error::request(format!("{name} holds a line break, which would start another variable"))
            .with_hint(format!("correct {name}")));
    }
    Ok(environment.lines(
        |name, value| format!("{name}={value}"),
        |name, folders| format!("{name}={}", report::join(folders.iter().chain(&present(name)), ":")),
    ))
}
