//! The machine's C++ compiler, and whether a release of nvcc accepts it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::catalog::{Version, host_compilers};

/// Why nvcc of this release cannot compile with the host compiler that it would run here, if it cannot.
///
/// This runs that compiler once, which takes a few milliseconds.
pub fn refusal(cuda: &Version) -> Option<String> {
    let options = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(|name| std::env::var(name).unwrap_or_default());
    // The user has chosen another compiler in nvcc's own options, or has switched its check off.
    let is_overridden = ["-ccbin", "-compiler-bindir", "-allow-unsupported-compiler"];
    if is_overridden.iter().any(|option| options.iter().any(|options| options.contains(option))) {
        return None;
    }
    let program = chosen_program();
    let Some(macros) = predefined_macros(&program) else {
        return Some(format!("nvcc needs a C++ compiler, and {} is not one that runs here", program.display()));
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
    let program = program.display();
    (major > newest)
        .then(|| format!("nvcc of CUDA {cuda} accepts {family} {newest} at most, and {program} is {family} {major}"))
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
