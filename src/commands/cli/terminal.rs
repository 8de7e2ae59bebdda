//! Shows progress, warnings and failures on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use regex::Regex;
use serde_json::json;

use crate::base::error::Error;
use crate::base::hint::Hint;
use crate::base::report::Reporter;

pub static TERMINAL: LazyLock<Terminal> = LazyLock::new(|| Terminal {
    bars: MultiProgress::new(),
    // Read from the raw arguments, so that it also holds when they cannot be parsed.
    json: std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json"),
    is_for_python: std::env::var_os("CUDAPIN_FRONT_END").is_some_and(|name| name == "python"),
});

pub struct Terminal {
    bars: MultiProgress,
    /// Whether the command was given `--json`, and so is read by a program.
    pub json: bool,
    /// Whether the Python package started the command.
    is_for_python: bool,
}

impl Terminal {
    pub fn failure(&self, error: &Error) {
        if self.json {
            let (message, hint) = (without_logins(&error.to_string()), error.hint().map(without_logins));
            self.note(&json!({"kind": error.kind(), "message": message, "hint": hint}).to_string());
        } else {
            self.note(&format!("error: {}", without_logins(&error.in_full())));
        }
    }
}

/// An error repeats a value that it refuses, and that may be a source's URL in the wrong place.
fn without_logins(text: &str) -> String {
    Regex::new(r"(?i)(https?://)\S*@").expect("the pattern is valid").replace_all(text, "$1").into_owned()
}

impl Reporter for Terminal {
    fn note(&self, text: &str) {
        // One write, so that the lines of parallel jobs do not mix.
        self.bars.suspend(|| io::stderr().write_all(format!("{text}\n").as_bytes()).ok());
    }

    fn spell(&self, hint: &Hint) -> String {
        if self.is_for_python { super::python_hints::for_python(hint) } else { hint.for_shell() }
    }

    fn warn(&self, text: &str) {
        self.note(&if self.is_for_python { json!({"warning": text}).to_string() } else { format!("warning: {text}") });
    }

    /// A terminal gets a progress bar, and a log one plain line.
    fn download(&self, filename: &str, source: &str) -> ProgressBar {
        if !io::stderr().is_terminal() {
            if !self.json {
                self.note(&format!("reading {filename} from {source}"));
            }
            return ProgressBar::hidden();
        }
        let template = "{msg:40!} {bar:20} {decimal_bytes:>9}/{decimal_total_bytes:9} {decimal_bytes_per_sec}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        self.bars.add(ProgressBar::no_length().with_style(style).with_message(filename.to_owned()))
    }
}
