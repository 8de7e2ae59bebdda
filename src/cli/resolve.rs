use std::collections::BTreeMap;

use serde::Serialize;

use super::options::Selection;
use crate::error::Result;
use crate::operations::describe_supplies;
use crate::outputs::manifest::Manifest;
use crate::report;
use crate::request::Setting;
use crate::resolve::Origin;

/// Print the plan, and where each value came from; downloads no archive
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin resolve --bazelrc .bazelrc --config cuda13")]
pub struct Arguments {
    /// Print the manifest, as far as it is known before a download
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Resolved<'a> {
    #[serde(flatten)]
    manifest: Manifest,
    settings: &'a BTreeMap<String, Setting>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (request, plan) = self.selection.operations()?.resolve()?;
        if self.json {
            return report::result(report::json(&Resolved {
                manifest: Manifest::of(&plan),
                settings: &request.settings,
            })?);
        }
        let mut lines: Vec<_> = request
            .settings
            .iter()
            .map(|(name, setting)| format!("{name} = {} (from {})", setting.value, setting.origin))
            .collect();
        if !request.settings.contains_key("platform") {
            lines.push(format!("platform = {} (this machine)", plan.platform));
        }
        lines.push(String::new());
        for (row, supply) in describe_supplies(&plan) {
            let origin = match &supply.origin {
                Origin::Pinned(artifact) => format!("{} (pinned by {})", artifact.remote.filename, artifact.pinned_by),
                Origin::Unread(pin) => format!("listed in {}", pin.remote().filename),
                Origin::Local { root, .. } => format!("{} (local, unpinned)", root.display()),
            };
            lines.push(format!("{row} {origin}"));
        }
        report::result(lines.join("\n"))
    }
}
