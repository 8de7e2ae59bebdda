//! The host compilers that an installed torch accepts. Its own files say, so no table can fall behind it.

use std::path::Path;

use super::Compiler;
use crate::catalog::Version;
use crate::machine::discover::PythonEnvironment;

/// The variable that switches off torch's upper limits.
pub const CHECK_SWITCH: &str = "TORCH_DONT_CHECK_COMPILER_ABI";

/// The oldest gcc and clang that torch 2.6 to 2.11 accept.
const OLDEST: u32 = 9;
/// The first gcc and clang whose `__cplusplus` claims C++20. gcc 10 has the option, but not the value.
const FIRST_WITH_CXX20: (u32, u32) = (11, 10);

pub struct TorchLimits {
    oldest_gcc: u32,
    oldest_clang: u32,
    /// The text of `torch.utils.cpp_extension`.
    builder: String,
}

impl TorchLimits {
    /// `None` if the environment has no torch.
    pub fn of(environment: &PythonEnvironment) -> Option<Self> {
        let mut folders = environment.interpreter.search_path.iter().map(|site| site.join("torch"));
        Some(Self::read(&folders.find(|folder| folder.join("version.py").is_file())?))
    }

    fn read(folder: &Path) -> Self {
        let text = |path: &str| std::fs::read_to_string(folder.join(path)).unwrap_or_default();
        let checks = text("include/c10/util/C++17.h");
        let stated = |condition: &str| checks.split_once(condition)?.1.split_whitespace().next()?.parse().ok();
        let (oldest_gcc, oldest_clang) = match text("include/ATen/ATen.h").contains("__cplusplus < 202002L") {
            true => FIRST_WITH_CXX20,
            false => (stated("__GNUC__ < ").unwrap_or(OLDEST), stated("__clang_major__ < ").unwrap_or(OLDEST)),
        };
        Self { oldest_gcc, oldest_clang, builder: text("utils/cpp_extension.py") }
    }

    /// Why torch's headers stop with an `#error`, if they do.
    pub(super) fn too_old(&self, compiler: &Compiler) -> Option<String> {
        let oldest = if compiler.family == "gcc" { self.oldest_gcc } else { self.oldest_clang };
        (compiler.major < oldest).then(|| format!("the matched torch needs {} {oldest} or later", compiler.family))
    }

    /// The newest major version of `gcc` or `clang` with which torch builds an extension for this release.
    pub fn newest_accepted(&self, family: &str, cuda: &Version) -> Option<u32> {
        // A row is such as `'12.8': ((6, 0, 0), (14, 0)),`, which ends in the first version that is refused.
        let (_, table) = self.builder.split_once(&format!("\nCUDA_{}_VERSIONS", family.to_uppercase()))?;
        let release = format!("{}.{}", cuda.major(), cuda.minor());
        let mut rows = table.split('}').next()?.lines().filter_map(|line| line.split_once(':'));
        let (_, bounds) = rows.find(|(key, _)| key.trim().trim_matches(['\'', '"']) == release)?;
        bounds.rsplit('(').next()?.split(',').next()?.trim().parse::<u32>().ok()?.checked_sub(1)
    }
}
