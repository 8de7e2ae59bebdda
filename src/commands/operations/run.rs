//! Prepares a command to run with a tree that lives in the cache.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::Operations;
use super::python_command::{activate, link_without_own_rpath, refuse_foreign_pip};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint::{self, Setting};
use crate::base::parallel;
use crate::base::report;
use crate::catalog::{Part, Platform, Product, Version, gpus};
use crate::emit::environment::{Environment, is_set_by_user};
use crate::fetch::store::{CachedTree, Store};
use crate::machine::host_compiler;
use crate::plan::resolve::{Plan, Planner};
use crate::plan::selection::{GccChoice, Request, Selection};

/// Code for one of these also runs on the later GPUs of its generation.
const USUAL_GPUS: [&str; 5] = ["75", "80", "90", "100", "120"];
/// The order of providers for a machine that cannot get NVIDIA's archives.
const CONDA_BEFORE_ARCHIVES: [&str; 3] = ["wheels", "conda", "redist"];

/// One way to serve the command, and the place of its tree.
struct Candidate<'a> {
    request: Request,
    plan: Plan,
    tree: CachedTree<'a>,
}

impl Operations {
    /// The command with the tree's settings. The tree's lease passes to it, so it must replace this process.
    pub fn command_with_tree(&self, program: &OsStr) -> Result<Command> {
        let python = self.matched()?.environment.as_ref().map(|environment| &environment.interpreter);
        python.iter().try_for_each(|python| refuse_foreign_pip(python, program))?;
        let (store, mut planner) = (self.settings.store()?, self.planner()?);
        let request = self.complete(&self.request()?, &planner)?;
        let mut candidate = match Candidate::new(request.clone(), &mut planner, &store) {
            // Some releases cannot even be planned without NVIDIA's manifest.
            Err(error) if error.kind() == ErrorKind::Download => {
                let second = self.with_conda(&request, &mut planner, &store).ok_or_else(|| error.clone())?;
                announce_conda(&error);
                second
            }
            first => first?,
        };
        // Each of the two takes a good part of a warm run.
        let (mut is_ready, refusal) =
            parallel::both(|| candidate.tree.is_sealed(), || candidate.host_compiler_refusal());
        if let Some(refusal) = refusal {
            candidate = self.with_pinned_gcc(candidate, &refusal, &mut planner, &store)?;
            is_ready = false;
        }
        if !is_ready {
            candidate = self.prepare(candidate, &mut planner, &store)?;
        }
        candidate.plan.warn();

        let mut environment = Environment::of_tree(&candidate.tree.folder, false)?;
        environment.default_to_gpus(&candidate.gpus());
        let mut command = Command::new(program);
        environment.apply(&mut command);
        if let Some(python) = python {
            activate(python, &mut command);
            link_without_own_rpath(python, &mut command);
        }
        candidate.tree.in_use.into_iter().try_for_each(|lock| lock.pass_to_next_program())?;
        Ok(command)
    }

    fn with_pinned_gcc<'a>(
        &self,
        without: Candidate<'a>,
        refusal: &str,
        planner: &mut Planner,
        store: &'a Store,
    ) -> Result<Candidate<'a>> {
        let request =
            without.request.with(Selection { gcc: Some(GccChoice::Auto), ..without.request.selection.clone() });
        match Candidate::new(request, planner, store) {
            Ok(candidate) => {
                report::note(format!("{refusal}; taking the pinned gcc, as {} does", hint::setting("--gcc", "auto")));
                Ok(candidate)
            }
            Err(error) if error.kind() == ErrorKind::Lock => {
                let lock = without.request.lock_command(&[Setting::new("--gcc", "auto")]);
                report::warn(format!("{refusal}, and the lock pins no gcc; {lock} adds one"));
                Ok(without)
            }
            Err(error) => {
                report::warn(format!("{refusal}, and no pinned gcc can take its place: {error}"));
                Ok(without)
            }
        }
    }

    /// Writes the tree if need be. The CUDA 12 compiler is in no wheel, and many machines reach only package
    /// registries, so conda-forge's pinned copy stands in if no source has NVIDIA's archive.
    fn prepare<'a>(&self, first: Candidate<'a>, planner: &mut Planner, store: &'a Store) -> Result<Candidate<'a>> {
        let second = (!first.tree.folder.exists())
            .then(|| self.with_conda(&first.request, planner, store))
            .flatten()
            .filter(|second| second.tree.folder != first.tree.folder);
        let write =
            |candidate: Candidate<'a>| self.write_cached(&candidate.tree, &candidate.plan, store).map(|()| candidate);
        match second {
            None => write(first),
            // The path must stay as it is, whichever sources answer from now on.
            Some(second) if second.tree.folder.exists() => write(second),
            Some(second) => match write(first) {
                Err(error) if error.kind() == ErrorKind::Download => {
                    announce_conda(&error);
                    write(second)
                }
                outcome => outcome,
            },
        }
    }

    /// The request with conda-forge's packages in place of NVIDIA's archives, if nothing has decided the providers.
    fn with_conda<'a>(&self, request: &Request, planner: &mut Planner, store: &'a Store) -> Option<Candidate<'a>> {
        if request.from.is_some() || self.settings.is_locked() || request.platform == Platform::Tegra {
            return None;
        }
        let from = Some(CONDA_BEFORE_ARCHIVES.map(String::from).to_vec());
        Candidate::new(request.with(Selection { from, ..request.selection.clone() }), planner, store).ok()
    }
}

fn announce_conda(cause: &Error) {
    let from = hint::setting("--from", CONDA_BEFORE_ARCHIVES.join(","));
    report::warn(format!("{cause}\ntrying conda-forge's packages in place of NVIDIA's archives, as {from} does"));
}

impl<'a> Candidate<'a> {
    fn new(request: Request, planner: &mut Planner, store: &'a Store) -> Result<Self> {
        let plan = planner.plan(&request, store)?;
        Ok(Self { tree: super::cached_tree::lease(&plan, store), request, plan })
    }

    /// The release of the plan's nvcc, if it has one.
    fn nvcc(&self) -> Option<&Version> {
        let mut components = self.plan.components.iter();
        let has_nvcc =
            components.any(|planned| planned.component.name == "nvcc" && planned.parts().contains(&Part::Tools));
        self.plan.versions.get(&Product::CUDA).filter(|_| has_nvcc)
    }

    fn host_compiler_refusal(&self) -> Option<String> {
        let request = &self.request;
        // In a cross build, the machine's own gcc is not the one that matters.
        let uses_machines = request.gcc.is_none() && request.glibc.is_none() && request.platform == request.host;
        host_compiler::refusal(self.nvcc().filter(|_| uses_machines)?)
    }

    /// What to compile for. Where there is a GPU, build systems find that out by themselves.
    fn gpus(&self) -> Vec<String> {
        let is_given = !self.plan.capabilities.is_empty() || is_set_by_user("TORCH_CUDA_ARCH_LIST");
        let Some(cuda) = self.nvcc().filter(|_| !is_given && !has_gpu()) else { return self.plan.capabilities.clone() };
        let mut chosen = USUAL_GPUS.map(|gpu| format!("sm_{gpu}")).to_vec();
        chosen.retain(|name| gpus::refusal(name, cuda).is_none());
        // PTX for the newest lets the result run on GPUs that come later.
        if let Some(newest) = chosen.last_mut() {
            *newest = newest.replace("sm_", "compute_");
        }
        let flag = hint::name("--compute-capabilities");
        report::note(format!("there is no GPU here, so compiling for {}; {flag} chooses others", chosen.join(",")));
        chosen
    }
}

/// Looks for the driver's device files, since loading the driver takes longer than all else that `run` does.
fn has_gpu() -> bool {
    let are_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
    // A server or a desktop, Tegra, and WSL.
    let signs = ["/dev/nvidiactl", "/dev/nvhost-gpu", "/usr/lib/wsl/lib/libcuda.so.1"];
    !are_hidden && signs.iter().any(|sign| Path::new(sign).exists())
}
