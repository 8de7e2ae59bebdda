use std::time::Duration;

use bytesize::ByteSize;

use super::options::Access;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::emit::tree;
use crate::fetch::store::Store;
use crate::fetch::store::upkeep::Remedy;

const DEFAULT_MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Show, check or prune the cache
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin cache prune --max-age 14d --max-size 20GB")]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the cache's folder
    #[command(after_help = "Example:\n  cudapin cache dir")]
    Dir,
    /// Print what the cache holds
    #[command(after_help = "Example:\n  cudapin cache info")]
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Hash every file, and remove what is damaged
    #[command(after_help = "Example:\n  cudapin cache verify")]
    Verify,
    /// Remove what no running job uses; by default, what has not been used for 30 days
    #[command(after_help = "Example:\n  cudapin cache prune --max-age 14d --max-size 20GB")]
    Prune {
        /// Remove what has not been used for this long, such as 14d or 12h
        #[arg(long, value_parser = humantime::parse_duration, value_name = "AGE")]
        max_age: Option<Duration>,
        /// Remove the least recently used down to this size, such as 20GB
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
        /// Remove everything
        #[arg(long, conflicts_with_all = ["max_age", "max_size"])]
        all: bool,
    },
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let store = self.access.settings()?.store()?;
        match self.action {
            Action::Dir => report::result(store.root.display()),
            Action::Info { json } => info(&store, json),
            Action::Verify => verify(&store),
            Action::Prune { max_age, max_size, all } => {
                let max_age =
                    if all { Some(Duration::ZERO) } else { max_age.or(max_size.is_none().then_some(DEFAULT_MAX_AGE)) };
                let pruned = store.prune(max_age, max_size.map(|size| size.as_u64()))?;
                let of_others = match pruned.of_others {
                    0 => String::new(),
                    count => format!("; {count} private to other users"),
                };
                report::result(format!(
                    "removed {} ({}); {} in use{of_others}",
                    report::count(pruned.removed.entries, "item"),
                    report::bytes(pruned.removed.bytes),
                    pruned.in_use
                ))
            }
        }
    }
}

fn info(store: &Store, json: bool) -> Result<()> {
    let usage = store.usage();
    if json {
        return report::result(report::json(
            &serde_json::json!({"dir": store.root.to_string_lossy(), "usage": usage}),
        )?);
    }
    let read_only = store.read_only.iter().map(|folder| format!("read-only cache: {}", folder.display()));
    let lines = usage
        .iter()
        .map(|(kind, usage)| format!("{kind}: {} ({})", usage.entries, report::bytes(usage.bytes)))
        .chain(read_only);
    report::result(format!("{}{}", store.root.display(), report::lines(lines)))
}

fn verify(store: &Store) -> Result<()> {
    let (count, damage) = store.verify(tree::verify::verify)?;
    if damage.is_empty() {
        return report::result(format!("the cache is intact: {}", report::count(count, "item")));
    }
    let lines = damage.iter().map(|damage| {
        let remedy = match damage.remedy {
            Remedy::Removed => "removed",
            Remedy::Impossible => "left, since it is in use or read-only",
            Remedy::LeftToRun => "left, since it may hold your work; the next `cudapin run` sets it aside",
        };
        format!("{} ({remedy})", damage.description)
    });
    Err(Error::integrity(format!("the cache was damaged:{}", report::lines(lines)))
        .with_hint("the next `cudapin fetch` or `cudapin prewarm` replaces what was removed"))
}
