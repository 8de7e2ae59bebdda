use std::path::PathBuf;

use serde_json::json;

use super::options::{Access, SelectionFlags};
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::Platform;
use crate::commands::operations::{self, BazelPlan, Operations, Repository, Settings};
use crate::emit::bazel::plan_repository::Variant;
use crate::emit::bazel::protocol::{Answer, MESSAGES, PROTOCOL, RELEASE};
use crate::emit::bazel::tables::tables_bzl;
use crate::emit::tree::LinkMode;

/// What the Bazel module runs; see src/emit/bazel/protocol.rs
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
    /// Plan only the pinned gcc
    #[arg(long)]
    host_compiler: bool,
    #[command(flatten)]
    variant: Variant,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    selection: SelectionFlags,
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
        let Self { target_cpu, exec_cpu, mut variant, .. } = self;
        variant.toolkit = self.selection.toolkit.clone();
        let plan = BazelPlan {
            target_cpu,
            exec_cpu,
            reads_redistribs: self.read_manifests,
            is_for_gcc: self.host_compiler,
            variant,
        };
        operations(self.selection.arguments()?)?.write_plan_repository(&plan, &self.folders.into())
    }
}

impl Files {
    fn run(self) -> Result<Answer> {
        let operations = operations(self.access.arguments())?;
        let mode =
            if self.unshared { LinkMode::Copy } else { operations.settings.link_mode().unwrap_or(self.link_mode) };
        operations.write_part_repository(&self.plan, &self.folders.into(), mode)
    }
}

fn operations(arguments: operations::Arguments) -> Result<Operations> {
    Ok(Operations::new(Settings::read(operations::Arguments { is_for_bazel: true, ..arguments })?, &MESSAGES))
}

impl From<Folders> for Repository {
    fn from(Folders { out, downloads }: Folders) -> Self {
        Self { out, downloads }
    }
}
