//! Prepares a command to run with a tree that lives in the cache.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::Operations;
use super::python_command::{activate, link_without_own_rpath, refuse_foreign_pip};
use crate::base::error::Result;
use crate::base::{hint, report};
use crate::catalog::{Part, Product, gpus};
use crate::emit::environment::{Environment, is_set_by_user};
use crate::plan::resolve::Plan;

/// Code for one of these also runs on the later GPUs of its generation.
const USUAL_GPUS: [&str; 5] = ["75", "80", "90", "100", "120"];

impl Operations {
    /// The command with the tree's settings. The tree's lease passes to it, so it must replace this process.
    pub fn command_with_tree(&self, program: &OsStr) -> Result<Command> {
        let mut command = Command::new(program);
        if let Some(origin) = self.settings.cuda_switched_off_by() {
            report::note(format!("{origin} switches CUDA off, so the command gets no toolkit"));
            return Ok(command);
        }
        let python = self.matched()?.environment.as_ref().map(|environment| &environment.interpreter);
        python.iter().try_for_each(|python| refuse_foreign_pip(python, program))?;
        let store = self.settings.store()?;
        let (request, plan) = self.resolve_for_run(&store)?;
        match &plan.compiler_note {
            Some(note) if plan.toolchains.is_empty() => report::warn(note),
            note => note.iter().for_each(report::note),
        }
        let tree = super::cached_tree::lease(&plan, &store);
        self.write_cached(&tree, &plan, &store)?;

        let mut environment = Environment::of_tree(&tree.folder, false)?;
        environment.default_to_gpus(&gpus_for(&plan));
        if let Some(compilers) = request.compilers.filter(|_| plan.compiler_note.is_none()) {
            environment.follow_users_compiler(&compilers);
        }
        environment.apply(&mut command);
        if let Some(python) = python {
            activate(python, &mut command);
            link_without_own_rpath(python, &mut command);
        }
        tree.in_use.into_iter().try_for_each(|lock| lock.pass_to_next_program())?;
        Ok(command)
    }
}

/// What to compile for. Where there is a GPU, build systems find that out by themselves.
fn gpus_for(plan: &Plan) -> Vec<String> {
    let has_nvcc = plan.components.iter().any(|one| one.component.name == "nvcc" && one.parts().contains(&Part::Tools));
    let is_given = !plan.capabilities.is_empty() || is_set_by_user("TORCH_CUDA_ARCH_LIST");
    let cuda = plan.versions.get(&Product::CUDA).filter(|_| has_nvcc && !is_given && !has_gpu());
    let Some(cuda) = cuda else { return plan.capabilities.clone() };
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

/// Looks for the driver's device files, since loading the driver takes longer than all else that `run` does.
fn has_gpu() -> bool {
    let are_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
    // A server or a desktop, Tegra, and WSL.
    let signs = ["/dev/nvidiactl", "/dev/nvhost-gpu", "/usr/lib/wsl/lib/libcuda.so.1"];
    !are_hidden && signs.iter().any(|sign| Path::new(sign).exists())
}
