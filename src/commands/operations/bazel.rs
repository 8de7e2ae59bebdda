//! What the Bazel module asks for: the plan of a toolkit, and the repository of one of its parts.

use std::path::{Path, PathBuf};

use super::Operations;
use crate::base::error::{Error, Result};
use crate::base::hint::Hint;
use crate::catalog::Platform;
use crate::emit::bazel::gcc_plan;
use crate::emit::bazel::plan_repository::{self, Variant};
use crate::emit::bazel::protocol::{Answer, BazelDownloads, PartPlan};
use crate::fetch::store::Store;
use crate::plan::lock::{Build, Takes};
use crate::plan::planner::Planner;
use crate::plan::selection::flags::DOWNLOADER_VARIABLE;
use crate::plan::selection::{LinkMode, Request, Selection};

pub struct Repository {
    pub out: PathBuf,
    /// Where Bazel puts the files that it is asked for.
    pub downloads: PathBuf,
}

pub struct BazelPlan {
    /// The CPU of the libraries, unless a variable names a platform.
    pub target_cpu: Platform,
    pub exec_cpu: Platform,
    /// Whether to download NVIDIA's manifests for the archives that are in neither the catalog nor the lock.
    pub reads_redistribs: bool,
    /// Whether to plan only the pinned gcc.
    pub is_for_gcc: bool,
    pub variant: Variant,
}

impl Operations {
    /// What `cudapin bazel` passes on. No variable can give an override or a component's own version, so this fails
    /// unless Bazel will find those in the lock.
    pub fn selection_for_bazel(&self) -> Result<Selection> {
        let (request, planner) = (self.request()?, self.planner()?);
        if request.has_no_version() && request.toolkit.is_none() && self.settings.toolkits().next().is_none() {
            return Ok(request.selection);
        }
        let wanted = self.look_up(&request, &planner)?.request;
        let Selection { versions, component_releases, gcc, clang, glibc, from, locals, .. } = wanted.selection.clone();
        let selection =
            Selection { versions, component_releases, gcc, clang, glibc, from, locals, ..Selection::default() };
        let passed = Request { selection, declared: None, ..wanted.clone() };
        let found = planner.look_up(&passed, Takes::FilesOnly)?.request;
        let from_lock = |request: &Request| {
            let Selection { overrides, component_versions, .. } = request.shareable();
            Hint::Settings(Selection { overrides, component_versions, ..Selection::default() }.settings()).for_shell()
        };
        if from_lock(&found) != from_lock(&wanted) {
            let cause = "Bazel takes overrides and the versions of single components only from a lock";
            let (asked, locked) = (from_lock(&wanted), from_lock(&found));
            return Err(Error::lock(
                format!("{cause}, and would get {locked} in place of {asked}").replace("``", "none"),
            )
            .with_hint(wanted.way_to_lock(&[])));
        }
        Ok(wanted.selection)
    }

    pub fn write_plan_repository(&self, plan: &BazelPlan, repository: &Repository) -> Result<Answer> {
        let (mut request, mut planner) = (self.request()?, self.planner()?);
        // Only the host can tell Tegra from an Arm server.
        let host = request.host;
        let platform_of = |named: Platform| if named.cpu() == host.cpu() { host } else { named };
        request.host = platform_of(plan.exec_cpu);
        if request.platforms.is_empty() {
            request.platform = platform_of(plan.target_cpu);
        }
        let build = planner.look_up(&request, Takes::FilesOnly)?;
        if plan.reads_redistribs
            && let Some(answer) = self.read_redistribs(&build, &mut planner, repository)?
        {
            return Ok(answer);
        }
        let write = if plan.is_for_gcc { gcc_plan::write } else { plan_repository::write };
        write(&planner.resolver(&build)?, &plan.variant, &repository.out)
    }

    pub fn write_part_repository(&self, plan: &Path, repository: &Repository, mode: LinkMode) -> Result<Answer> {
        let (store, downloads) = self.store_for(repository)?;
        PartPlan::read(plan)?.write_repository(&store, downloads.as_ref(), &repository.out, mode)
    }

    /// Reads every manifest that some part needs. There is an answer if Bazel has to download one first.
    fn read_redistribs(&self, build: &Build, planner: &mut Planner, repository: &Repository) -> Result<Option<Answer>> {
        let (store, downloads) = self.store_for(repository)?;
        loop {
            let resolver = planner.resolver(build)?;
            let parts =
                resolver.table.iter().flat_map(|component| component.parts.iter().map(move |part| (component, *part)));
            let mut plans = parts.filter_map(|(component, part)| resolver.plan_part(component, part).ok());
            let Some(pin) = plans.find_map(|plan| plan.unread_redistrib().cloned()) else { return Ok(None) };
            let asked = downloads.as_ref().map(|downloads| downloads.request(&pin.remote(), pin.sha256));
            if let Some(download) = asked.transpose()?.flatten() {
                let mut answer = Answer::default();
                answer.download.push(download);
                return Ok(Some(answer));
            }
            planner.index.read_redistrib(&pin, &store.redistrib(&pin)?)?;
        }
    }

    fn store_for(&self, repository: &Repository) -> Result<(Store, Option<BazelDownloads>)> {
        let mut store = self.settings.store()?;
        let downloader = self.settings.variables.value(DOWNLOADER_VARIABLE).map(|name| name.to_ascii_lowercase());
        let downloads = match downloader.as_deref() {
            None | Some("cudapin") => None,
            Some("bazel") => Some(BazelDownloads::take_over(&mut store, &repository.downloads)?),
            Some(other) => {
                return Err(Error::request(format!("{DOWNLOADER_VARIABLE} is {other:?}; use bazel or cudapin")));
            }
        };
        Ok((store, downloads))
    }
}
