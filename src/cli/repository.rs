use std::path::PathBuf;

use serde_json::json;

use super::options::{Access, Selection};
use crate::bazel::repository::{self, ComponentPlan};
use crate::catalog::{Part, Remote};
use crate::digest::Sha256;
use crate::discover::LocalFile;
use crate::error::Result;
use crate::report;
use crate::resolve::{Origin, PinIndex, Plan, Resolver};
use crate::source::Sources;
use crate::store::Store;
use crate::tree::LinkMode;

/// What the Bazel module runs. Each writes into --out, and prints JSON: the paths to watch, and the files to download
#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Write @cuda_manifest
    Plan {
        #[arg(long)]
        out: PathBuf,
        #[command(flatten)]
        selection: Box<Selection>,
    },
    /// Write one part of a component, or with no part the compiler's root
    Files(Box<Files>),
    /// Print bazel/private/tables.bzl
    Tables,
}

#[derive(clap::Args)]
pub struct Files {
    /// The component's file in @cuda_manifest//:plans
    plan: PathBuf,
    #[arg(long)]
    out: PathBuf,
    #[arg(long)]
    part: Option<Part>,
    /// A root for rules_ml_toolchain
    #[arg(long)]
    lean: bool,
    /// The link mode, unless CUDAPIN_LINK_MODE gives another
    #[arg(long)]
    link_mode: LinkMode,
    /// Never share a file with the cache, since patches follow
    #[arg(long)]
    unshared: bool,
    /// Take files only from here. If any is missing, write nothing and ask for it
    #[arg(long)]
    downloads: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Plan { out, selection } => {
                let settings = selection.settings()?;
                let (request, index) = (settings.request()?, settings.pin_index()?);
                let resolver = Resolver::new(&request, &index)?;
                repository::write_plans(&resolver, &out)?;
                answer(&resolver.local_inputs, &[])
            }
            Self::Files(files) => files.run(),
            Self::Tables => report::result(crate::bazel::tables::tables_bzl()?),
        }
    }
}

impl Files {
    fn run(self) -> Result<()> {
        let settings = self.access.settings()?;
        let mut store = settings.store()?;
        let component_plan = ComponentPlan::read(&self.plan)?;
        let (request, mut index) = (&component_plan.request, PinIndex::new(component_plan.lock.clone(), false)?);
        let planner = |resolver: &Resolver| {
            let component = resolver.component_called(&component_plan.name)?;
            match self.part {
                Some(part) => resolver.plan_part(&component, part),
                None => resolver.plan_of(&repository::root_contents(&component, resolver, self.lean)),
            }
        };
        let mut plan = match &self.downloads {
            None => index.settle(request, planner, |pin| store.manifest(pin).map(Some))?,
            Some(folder) => {
                let sources = std::mem::replace(&mut store.sources, Sources::only(folder, &store.root)?);
                let is_here = |remote: &Remote| folder.join(&remote.filename).exists();
                let plan = index
                    .settle(request, planner, |pin| is_here(&pin.remote()).then(|| store.manifest(pin)).transpose())?;
                let archives =
                    plan.artifacts().into_iter().map(|(artifact, _)| (artifact.remote.clone(), artifact.sha256));
                let files = archives.chain(plan.unread_manifest().map(|pin| (pin.remote(), pin.sha256)));
                let ask = |(remote, sha256): (Remote, Sha256)| json!({"filename": remote.filename, "sha256": sha256, "urls": sources.urls(&remote)});
                let wanted: Vec<_> = files.filter(|(remote, _)| !is_here(remote)).map(ask).collect();
                if !wanted.is_empty() {
                    return answer(&[], &wanted);
                }
                plan
            }
        };
        let mode = if self.unshared { LinkMode::Copy } else { settings.link_mode()?.unwrap_or(self.link_mode) };
        self.write(&mut plan, &store, mode)?;
        answer(&[local_files(&plan), Resolver::new(request, &index)?.local_inputs].concat(), &[])
    }

    fn write(&self, plan: &mut Plan, store: &Store, mode: LinkMode) -> Result<()> {
        let leases = crate::tree::gather(plan, store)?;
        match self.part {
            Some(part) => repository::write_part(plan, &leases, part, &self.out, mode),
            None => repository::write_root(plan, &leases, self.lean, &self.out, mode),
        }
    }
}

fn local_files(plan: &Plan) -> Vec<PathBuf> {
    let files = plan.supplies().filter_map(|(_, supply)| {
        if let Origin::Local { files, .. } = &supply.origin { Some(files.values()) } else { None }
    });
    files
        .flatten()
        .filter_map(|file| if let LocalFile::File(path) = file { Some(path.clone()) } else { None })
        .collect()
}

fn answer(watch: &[PathBuf], download: &[serde_json::Value]) -> Result<()> {
    let watch: Vec<_> = watch.iter().map(|path| path.to_string_lossy()).collect();
    report::result(json!({"watch": watch, "download": download}))
}
