use std::collections::BTreeMap;

use serde::Serialize;

use super::options::SelectionFlags;
use crate::base::error::Result;
use crate::base::report;
use crate::commands::operations::{Download, describe_supplies};
use crate::emit::manifest::{Entry, Manifest};
use crate::plan::resolve::{Origin, Plan, Supply};
use crate::plan::selection::Given;

/// Print the plan, where each value came from, and how much a fetch would download
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin resolve --bazelrc .bazelrc --config cuda13")]
pub struct Arguments {
    /// Print the manifest, as far as it is known before a download
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

#[derive(Serialize)]
struct Resolved<'a> {
    #[serde(flatten)]
    manifest: Manifest,
    settings: BTreeMap<&'a str, &'a Given>,
    download_bytes: u64,
    downloads: BTreeMap<String, Download>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<ForRun<'a>>,
}

/// How `run` differs from the other commands on this machine.
#[derive(Serialize)]
struct ForRun<'a> {
    note: &'a str,
    adds: Vec<Entry>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let operations = self.selection.operations()?;
        let (_, mut plan) = operations.resolve_for_run(&operations.settings.store()?)?;
        let toolchains = if plan.compiler_note.is_some() { std::mem::take(&mut plan.toolchains) } else { Vec::new() };
        let for_run = Plan { components: Vec::new(), toolchains, ..plan.clone() };
        let (settings, downloads) = (operations.settings.given_selection(), operations.downloads(&plan)?);
        let download_bytes = downloads.values().map(|download| download.bytes).sum();
        if self.json {
            return report::result(report::json(&Resolved {
                manifest: Manifest::of(&plan),
                settings,
                download_bytes,
                downloads,
                run: plan.compiler_note.as_deref().map(|note| ForRun { note, adds: Manifest::of(&for_run).components }),
            })?);
        }
        let mut lines: Vec<_> =
            settings.iter().map(|(name, given)| format!("{name} = {} (from {})", given.value, given.origin)).collect();
        if !settings.contains_key("platform") {
            lines.push(format!("platform = {} (this machine)", plan.platform));
        }
        lines.push(String::new());
        lines.extend(rows(&plan, &downloads));
        let about = if downloads.values().all(|download| download.is_exact) { "" } else { "about " };
        lines.push(format!("\na fetch would download {about}{}", report::bytes(download_bytes)));
        if let Some(note) = &plan.compiler_note {
            lines.push(format!("\nunder `run`: {note}"));
            lines.extend(rows(&for_run, &downloads));
        }
        report::result(lines.join("\n"))
    }
}

fn rows(plan: &Plan, downloads: &BTreeMap<String, Download>) -> Vec<String> {
    let row = |(row, supply): (String, &Supply)| {
        let origin = match &supply.origin {
            Origin::Pinned(artifact) => format!("{} (pinned by {})", artifact.remote.filename, artifact.pinned_by),
            Origin::Unread(pin) => format!("listed in {}", pin.remote().filename),
            Origin::Local { root, .. } => format!("{} (local, unpinned)", root.display()),
        };
        let whole = downloads.get(&supply.name()).and_then(|download| download.whole_since);
        format!("{row} {origin}{}", whole.map(|why| format!(", whole since {why}")).unwrap_or_default())
    };
    describe_supplies(plan).into_iter().map(row).collect()
}
