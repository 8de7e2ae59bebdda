//! Prepares a command to run with a tree that lives in the cache.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use super::build_folder::refuse_stale_folder;
use super::cached_tree::Contents;
use super::python_command::{activate, launchers, link_without_own_rpath, refuse_foreign_pip};
use super::{Operations, python_build};
use crate::base::error::Result;
use crate::base::report;
use crate::emit::environment::{Environment, TREE_VARIABLE};
use crate::machine::discover::elf;
use crate::machine::loader::{Object, SearchPath};
use crate::plan::selection::flags::TOOLKIT_VARIABLE;

impl Operations {
    /// The command with the tree's variables. The tree's locks pass to it, so it must replace this process.
    pub fn command_with_tree(&self, program: &OsStr, arguments: &[OsString]) -> Result<Command> {
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(origin) = self.settings.cuda_switched_off_by() {
            report::note(format!("{origin} switches CUDA off, so the command gets no toolkit"));
            return Ok(command);
        }
        let store = self.settings.store()?;
        let (request, plan) = self.resolve_for_run(&store)?;
        match &plan.compiler_note {
            Some(note) if plan.toolchains.is_empty() => report::warn(note),
            note => note.iter().for_each(report::note),
        }
        let python = self.environment_for_run(&plan)?;
        let python = python.as_deref();
        python.iter().try_for_each(|python| refuse_foreign_pip(&python.interpreter, program))?;
        let mut contents = Contents::new(plan);
        contents.added = python_build::files(python.and_then(|python| python.torch.as_ref()));
        if let Some(python) = python {
            contents.lead_to_libraries_of(python, &request, self.settings.is_locked())?;
            contents.added.extend(launchers(&python.interpreter));
        }
        let tree = self.cached_tree(&request, &contents, &store)?;
        let words = words_of(program, arguments);
        refuse_stale_folder(&words, &tree.folder, &store.trees_folder())?;

        let mut environment = Environment::of_tree(&tree.folder, false)?;
        environment.outrank_other_nvcc()?;
        environment.outrank_other_toolkits()?;
        if let Some(compilers) = request.compilers.as_ref().filter(|_| contents.plan.compiler_note.is_none()) {
            environment.follow_users_compiler(compilers);
        }
        environment.choose_gpus(has_gpu);
        environment.apply(command.env(TREE_VARIABLE, &tree.folder));
        python_build::follow_selection(&tree.folder, &words, &self.settings.variables, &mut command);
        // A cudapin within the command, as behind `include(Cudapin)`, must take the same toolkit.
        command.envs(self.settings.options.toolkit.as_ref().map(|name| (TOOLKIT_VARIABLE, name)));
        if let Some(python) = python {
            activate(&python.interpreter, &tree.folder, &mut command);
            link_without_own_rpath(&python.interpreter, &mut command);
        }
        tree.locks.into_iter().try_for_each(|lock| lock.pass_to_next_program())?;
        Ok(command)
    }
}

/// The command line, with the script of `sh -c` taken apart roughly. That is enough to see which tools it runs, and where.
fn words_of(program: &OsStr, arguments: &[OsString]) -> Vec<String> {
    let mut words = vec![program.to_string_lossy().into_owned()];
    for argument in arguments.iter().map(|argument| argument.to_string_lossy()) {
        let is_script = words.last().is_some_and(|option| option.starts_with('-') && option.ends_with('c'));
        let parts = argument.split(|c: char| is_script && (c.is_whitespace() || ";&|()'\"".contains(c)));
        words.extend(parts.filter(|part| !part.is_empty()).map(str::to_owned));
    }
    words
}

/// Looks for a device and the driver's library, since loading the driver takes longer than all else that `run` does.
fn has_gpu() -> bool {
    let are_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
    // A server or a desktop, Tegra, and WSL.
    let has_device = ["/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/dxg"].iter().any(|device| Path::new(device).exists());
    // A container may be given the devices without the library.
    let has_driver = || {
        const DRIVER: &str = "libcuda.so.1";
        let SearchPath { library_path, mut cache, system_folders, .. } = SearchPath::here();
        let in_folder = |folder: &Path| folder.join(DRIVER);
        let mut files = (library_path.iter().map(|folder| in_folder(folder.as_ref())))
            .chain(cache.remove(DRIVER).unwrap_or_default())
            .chain(system_folders.iter().map(|folder| in_folder(folder)));
        files.find(|file| file.exists()).is_some_and(|file| Object::links_of(&file).is_some() && !elf::is_stub(&file))
    };
    !are_hidden && has_device && has_driver()
}
