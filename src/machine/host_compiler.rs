//! The machine's C++ compiler, and whether a release of nvcc accepts it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::catalog::{Version, host_compilers};
use crate::machine::discover::PythonEnvironment;

/// What is known of the compiler that nvcc would run here.
#[derive(Debug)]
pub struct HostCompilers {
    /// `None` if the user has chosen a compiler in nvcc's own options, or has switched its check off.
    program: Option<PathBuf>,
    /// `None` if it does not run.
    macros: Option<String>,
}

impl HostCompilers {
    /// Runs the compiler once, which takes a few milliseconds.
    pub fn probe() -> Self {
        let options = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(|name| std::env::var(name).unwrap_or_default());
        let overriding = ["-ccbin", "-compiler-bindir", "-allow-unsupported-compiler"];
        let is_overridden = overriding.iter().any(|option| options.iter().any(|options| options.contains(option)));
        let program = (!is_overridden).then(chosen_program);
        Self { macros: program.as_deref().and_then(predefined_macros), program }
    }

    /// Why nvcc of this release cannot compile with it, if it cannot.
    pub fn refusal(&self, cuda: &Version, _environment: Option<&PythonEnvironment>) -> Option<String> {
        let program = self.program.as_ref()?.display();
        let Some(macros) = &self.macros else {
            return Some(format!("nvcc needs a C++ compiler, and {program} is not one that runs here"));
        };
        let number = |name: &str| -> Option<u32> {
            macros.lines().find_map(|line| line.strip_prefix("#define ")?.strip_prefix(name)?.trim().parse().ok())
        };
        // clang defines gcc's macro too.
        let (family, major) = match number("__clang_major__ ") {
            Some(major) => ("clang", major),
            None => ("gcc", number("__GNUC__ ")?),
        };
        let newest = host_compilers::newest_accepted(family, cuda).filter(|_| host_compilers::is_complete_for(cuda))?;
        (major > newest).then(|| {
            format!("nvcc of CUDA {cuda} accepts {family} {newest} at most, and {program} is {family} {major}")
        })
    }
}

/// nvcc reads `NVCC_CCBIN`, which may name a folder, and otherwise runs `gcc`.
fn chosen_program() -> PathBuf {
    match std::env::var_os("NVCC_CCBIN").filter(|value| !value.is_empty()).map(PathBuf::from) {
        Some(folder) if folder.is_dir() => folder.join("gcc"),
        named => named.unwrap_or_else(|| "gcc".into()),
    }
}

fn predefined_macros(program: &Path) -> Option<String> {
    let output = Command::new(program).args(["-dM", "-E", "-x", "c++", "-"]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
