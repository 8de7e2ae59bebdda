//! Generates the manual's tables of commands and variables, and fails while the manual has others.

use clap::CommandFactory;

use super::Command;
use crate::base::report;
use crate::plan::selection::flags::{self, Flag};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");

fn commands() -> Vec<String> {
    let row = |command: &clap::Command| {
        let about = command.get_about().expect("every command has a description").to_string();
        format!("| `{}` | {} |", command.get_name(), about.split(';').next().unwrap_or_default())
    };
    Command::command().get_subcommands().filter(|command| !command.is_hide_set()).map(row).collect()
}

fn variables() -> Vec<String> {
    let quoted = |name: &String| format!("`{name}`");
    let row = |alike: &[Flag]| {
        let names = alike.iter().flat_map(|flag| [&flag.variable].into_iter().chain(&flag.older_variable));
        let flag = alike[0].name.as_ref().map(quoted).unwrap_or_default();
        format!("| {flag} | {} | {} |", report::join(names.map(quoted), ", "), alike[0].meaning)
    };
    flags::all().chunk_by(|one, other| one.meaning == other.meaning).map(row).collect()
}

/// `CUDAPIN_WRITE_DOCS=1 cargo test --lib reference` brings the page up to date.
#[test]
fn the_manuals_tables_are_current() {
    let written = std::fs::read_to_string(PAGE).unwrap();
    let mut page = written.clone();
    for (head, rows) in [
        ("| Command | Does |\n|---|---|\n", commands()),
        ("| Flag | Variable | Meaning |\n|---|---|---|\n", variables()),
    ] {
        let start = page.find(head).expect("the page has this table") + head.len();
        let end = start + page[start..].find("\n\n").expect("text follows the table");
        page.replace_range(start..end, &rows.join("\n"));
    }
    if std::env::var_os("CUDAPIN_WRITE_DOCS").is_some() {
        return std::fs::write(PAGE, page).unwrap();
    }
    assert!(page == written, "run `CUDAPIN_WRITE_DOCS=1 cargo test --lib reference`");
}
