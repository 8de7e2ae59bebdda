//! What the user sees: results on standard output, everything else on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::error::Result;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a command's result. A reader that has gone, as with `| head`, is no failure.
pub fn result(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.to_string().trim_end_matches('\n')) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn note(text: impl Display) {
    // One write, so that the lines of parallel jobs do not mix.
    BARS.suspend(|| io::stderr().write_all(format!("{text}\n").as_bytes()).ok());
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// A progress bar on a terminal; in a log, one plain line and a bar that draws nothing.
pub fn download(filename: &str, source: &str) -> ProgressBar {
    if !io::stderr().is_terminal() {
        note(format_args!("reading {filename} from {source}"));
        return ProgressBar::hidden();
    }
    let template = "{msg:40!} {bar:20} {decimal_bytes:>9}/{decimal_total_bytes:9} {decimal_bytes_per_sec}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    BARS.add(ProgressBar::no_length().with_style(style).with_message(filename.to_owned()))
}

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, ", ")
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
