//! What the user is told, and helpers for wording it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{PoisonError, RwLock};

use indicatif::ProgressBar;

use crate::base::error::Result;
use crate::base::hint::Hint;

/// Receives all that an operation has to say besides its result. Any thread may call it.
pub trait Reporter: Sync {
    fn note(&self, text: &str);

    fn warn(&self, text: &str);

    fn spell(&self, hint: &Hint) -> String {
        hint.for_shell()
    }

    /// A download starts. The caller sets the length and the position of the bar.
    fn download(&self, _filename: &str, _source: &str) -> ProgressBar {
        ProgressBar::hidden()
    }
}

/// Until one is installed, nothing is reported, as a program that only calls `locate` expects.
static REPORTER: RwLock<Option<&'static dyn Reporter>> = RwLock::new(None);

pub fn install(reporter: &'static dyn Reporter) {
    *REPORTER.write().unwrap_or_else(PoisonError::into_inner) = Some(reporter);
}

fn reporter() -> Option<&'static dyn Reporter> {
    *REPORTER.read().unwrap_or_else(PoisonError::into_inner)
}

/// Prints a command's result. A reader that has gone, as with `| head`, is no failure.
pub fn result(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.to_string().trim_end_matches('\n')) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn note(text: impl Display) {
    if let Some(reporter) = reporter() {
        reporter.note(&text.to_string());
    }
}

pub fn warn(text: impl Display) {
    if let Some(reporter) = reporter() {
        reporter.warn(&text.to_string());
    }
}

pub fn spell(hint: &Hint) -> String {
    reporter().map_or_else(|| hint.for_shell(), |reporter| reporter.spell(hint))
}

pub fn download(filename: &str, source: &str) -> ProgressBar {
    reporter().map_or_else(ProgressBar::hidden, |reporter| reporter.download(filename, source))
}

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, ", ")
}

/// `a, b, c, d, e and 7 more`.
pub fn first_few<T: Display>(items: impl ExactSizeIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    match items.len().saturating_sub(SHOWN) {
        0 => list(items),
        more => format!("{} and {more} more", list(items.take(SHOWN))),
    }
}

/// Items on lines of their own, to follow a colon.
pub fn lines<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("\n  {item}")).collect()
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `3 files`, `1 file`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A command line for a POSIX shell, with quotes only where they are needed.
pub fn shell_command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| {
        // Bazel labels and URLs hold `:` and `@`, which the library would quote although no shell needs that.
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,@+".contains(c));
        if is_plain { word.to_owned() } else { shell_escape::unix::escape(word.into()).into_owned() }
    };
    join(words.into_iter().map(|word| quote(word.as_ref())), " ")
}
