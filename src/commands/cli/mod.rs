//! The command line: one file a command.

mod audit;
mod bazel;
mod cache;
mod catalog;
mod doctor;
mod env;
mod fetch;
mod list;
mod locate;
mod lock;
mod options;
mod prewarm;
mod python_hints;
#[cfg(test)]
mod reference;
mod repository;
mod resolve;
mod run;
mod sbom;
mod terminal;
mod verify;
mod versions;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::terminal::TERMINAL;
use crate::base::error::{Error, Result};
use crate::base::report;

/// Pinned, verified CUDA, cuDNN, NCCL and NVSHMEM for Bazel, wheel builds and clusters
#[derive(Parser)]
#[command(name = "cudapin", version, max_term_width = 110, args_override_self = true)]
#[command(after_help = "Example:\n  cudapin fetch --cuda 13.0.2 --nccl 2.28.9 --component nccl --out cuda")]
enum Command {
    Run(run::Arguments),
    Fetch(fetch::Arguments),
    Resolve(resolve::Arguments),
    List(list::Arguments),
    Lock(lock::Arguments),
    Prewarm(prewarm::Arguments),
    Verify(verify::Arguments),
    Cache(cache::Arguments),
    Bazel(bazel::Arguments),
    Audit(audit::Arguments),
    Doctor(doctor::Arguments),
    Sbom(sbom::Arguments),
    Env(env::Arguments),
    Locate(locate::Arguments),
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(cudapin completions bash)")]
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Catalog(catalog::Arguments),
    #[command(hide = true, subcommand)]
    Repository(repository::Arguments),
}

/// Runs the `cudapin` command with this process's arguments.
///
/// The status is 0 for success and 1 for a failure. Wrong usage ends the process with status 2.
pub fn run() -> ExitCode {
    report::install(&*TERMINAL);
    let outcome = match parse() {
        Command::Run(arguments) => arguments.run(),
        Command::Fetch(arguments) => arguments.run(),
        Command::Resolve(arguments) => arguments.run(),
        Command::List(arguments) => arguments.run(),
        Command::Lock(arguments) => arguments.run(),
        Command::Prewarm(arguments) => arguments.run(),
        Command::Verify(arguments) => arguments.run(),
        Command::Cache(arguments) => arguments.run(),
        Command::Bazel(arguments) => arguments.run(),
        Command::Audit(arguments) => arguments.run(),
        Command::Doctor(arguments) => arguments.run(),
        Command::Sbom(arguments) => arguments.run(),
        Command::Env(arguments) => arguments.run(),
        Command::Locate(arguments) => arguments.run(),
        Command::Completions { shell } => completions(shell),
        Command::Catalog(arguments) => arguments.run(),
        Command::Repository(arguments) => arguments.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            TERMINAL.failure(&error);
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        let text = without_urls(&error.to_string());
        if !error.use_stderr() || (!TERMINAL.json && text == error.to_string()) {
            error.exit();
        }
        // clap's text is the cause, an empty line, and then the usage.
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        TERMINAL.failure(&Error::request(cause).with_hint("run the command with --help to see its flags"));
        std::process::exit(error.exit_code())
    })
}

/// A usage error repeats the argument, and a URL in the wrong place may hold a password.
fn without_urls(text: &str) -> String {
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let mut text = text.to_owned();
    for argument in arguments.filter(|argument| argument.contains("://")) {
        // clap may show only the value of a flag, or only one item of a list.
        let value =
            argument.strip_prefix("--").and_then(|flag| flag.split_once('=')).map_or(&*argument, |(_, value)| value);
        for shown in [value].into_iter().chain(value.split(',').filter(|item| item.contains([':', '@']))) {
            text = text.replace(shown, "<URL>");
        }
    }
    text
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "cudapin", &mut script);
    report::result(String::from_utf8_lossy(&script))
}
