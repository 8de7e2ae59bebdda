use std::path::PathBuf;

use serde_json::json;

use super::options::{Access, Selection};
use crate::bazel::plan_repository::{self, Variant};
use crate::bazel::protocol::{Answer, BazelDownloads, MESSAGES, PROTOCOL, PartPlan, RELEASE};
use crate::bazel::tables::tables_bzl;
use crate::catalog::Platform;
use crate::error::{Error, Result};
use crate::operations::Settings;
use crate::report;
use crate::request::flags::{DOWNLOADER_VARIABLE, PLATFORM_VARIABLE};
use crate::resolve::Resolver;
use crate::store::Store;
use crate::tree::LinkMode;

/// What the Bazel module runs; see src/bazel/protocol.rs
#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print the release and the version of the protocol
    Version,
    /// Resolve one toolkit, and write its plan repository
    Plan(Box<Plan>),
    /// Write the repository of one part
    Files(Box<Files>),
    /// Print bazel/private/tables.bzl
    Tables,
}

#[derive(clap::Args)]
struct Folders {
    /// The repository
    #[arg(long)]
    out: PathBuf,
    /// Where Bazel puts the files that it is asked for
    #[arg(long)]
    downloads: PathBuf,
}

#[derive(clap::Args)]
pub struct Plan {
    /// The CPU of the libraries, unless a variable names a platform
    #[arg(long)]
    target_cpu: Platform,
    /// The CPU that runs the compiler
    #[arg(long)]
    exec_cpu: Platform,
    /// Download the manifests that list archives which are in neither the catalog nor the lock
    #[arg(long)]
    read_manifests: bool,
    #[command(flatten)]
    variant: Variant,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub struct Files {
    /// The part's file in the plan repository
    plan: PathBuf,
    /// The link mode, unless CUDAPIN_LINK_MODE gives another
    #[arg(long)]
    link_mode: LinkMode,
    /// Never share a file with the cache, since patches follow
    #[arg(long)]
    unshared: bool,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    access: Access,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        report::install(&MESSAGES);
        let outcome = match self {
            Self::Version => return report::result(json!({"protocol": PROTOCOL, "release": RELEASE})),
            Self::Tables => return report::result(tables_bzl()?),
            Self::Plan(plan) => plan.run(),
            Self::Files(files) => files.run(),
        };
        report::result(serde_json::to_string(&Answer::of(outcome))?)
    }
}

impl Plan {
    fn run(self) -> Result<Answer> {
        let settings = self.selection.settings()?;
        let (mut request, mut index) = (settings.request()?, settings.pin_index()?);
        // Only the host can tell Tegra from an Arm server.
        let host = request.host;
        let platform_of = |named: Platform| if named.cpu() == host.cpu() { host } else { named };
        request.host = platform_of(self.exec_cpu);
        if settings.variables.value(PLATFORM_VARIABLE).is_none() {
            request.platform = platform_of(self.target_cpu);
        }
        if self.read_manifests {
            let (store, downloads) = self.folders.store(&settings)?;
            let answer = plan_repository::read_manifests(&request, &mut index, &store, downloads.as_ref())?;
            if !answer.download.is_empty() {
                return Ok(answer);
            }
        }
        plan_repository::write(&Resolver::new(&request, &index)?, &self.variant, &self.folders.out)
    }
}

impl Files {
    fn run(self) -> Result<Answer> {
        let settings = self.access.settings()?;
        let (store, downloads) = self.folders.store(&settings)?;
        let mode = if self.unshared { LinkMode::Copy } else { settings.link_mode()?.unwrap_or(self.link_mode) };
        PartPlan::read(&self.plan)?.write_repository(&store, downloads.as_ref(), &self.folders.out, mode)
    }
}

impl Folders {
    fn store(&self, settings: &Settings) -> Result<(Store, Option<BazelDownloads>)> {
        let mut store = settings.store()?;
        let downloads =
            match settings.variables.value(DOWNLOADER_VARIABLE).map(|name| name.to_ascii_lowercase()).as_deref() {
                None | Some("cudapin") => None,
                Some("bazel") => Some(BazelDownloads::take_over(&mut store, &self.downloads)?),
                Some(other) => {
                    return Err(Error::request(format!("{DOWNLOADER_VARIABLE} is {other:?}; use bazel or cudapin")));
                }
            };
        Ok((store, downloads))
    }
}
