//! The machine's C++ compilers, and whether nvcc and torch accept the ones that a build would run.
//!
//! Build systems choose nvcc's host compiler in different ways. CMake gives it `CUDAHOSTCXX`, torch gives it `CC`, and
//! otherwise it takes `NVCC_CCBIN` or `gcc`. An option in `NVCC_PREPEND_FLAGS` or `NVCC_APPEND_FLAGS` counts as given
//! before or after those.

mod torch;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::base::parallel;
use crate::catalog::{Version, host_compilers};
use crate::machine::discover::PythonEnvironment;

pub use torch::{CHECK_SWITCH as TORCH_CHECK_SWITCH, TorchLimits};

const PREPEND_FLAGS: &str = "NVCC_PREPEND_FLAGS";
const APPEND_FLAGS: &str = "NVCC_APPEND_FLAGS";
/// The variables that name a compiler for a build system, the most specific first.
const BUILD_VARIABLES: [&str; 3] = ["CUDAHOSTCXX", "CXX", "CC"];
/// What nvcc runs, and what torch compiles C++ with, if nothing names another.
const NVCC_DEFAULT: &str = "gcc";
const TORCH_DEFAULT: &str = "c++";

#[derive(Debug)]
pub struct HostCompilers {
    /// The command that each variable names.
    named: BTreeMap<&'static str, String>,
    /// What each command turned out to be.
    found: BTreeMap<String, Found>,
    is_nvcc_check_off: bool,
    is_torch_check_off: bool,
}

#[derive(Debug)]
enum Found {
    Known(Compiler),
    /// It runs, but is neither gcc nor clang.
    Other,
    Broken,
}

#[derive(Debug)]
struct Compiler {
    family: &'static str,
    major: u32,
}

/// A compiler that a build would run.
#[derive(Clone, Copy)]
struct Choice<'a> {
    command: &'a str,
    /// `None` for a default.
    variable: Option<&'a str>,
}

impl HostCompilers {
    /// Runs each distinct compiler once, and all at the same time, which takes a few milliseconds.
    pub fn probe() -> Self {
        let value = |name: &str| std::env::var(name).unwrap_or_default().trim().to_owned();
        let mut named = BTreeMap::from(BUILD_VARIABLES.map(|name| (name, value(name))));
        named.insert("NVCC_CCBIN", ccbin_program(&value("NVCC_CCBIN")));
        named.extend([PREPEND_FLAGS, APPEND_FLAGS].map(|name| (name, ccbin_program(last_ccbin(&value(name))))));
        named.retain(|_, command| !command.is_empty());

        let defaults = [NVCC_DEFAULT].into_iter().chain((!named.contains_key("CXX")).then_some(TORCH_DEFAULT));
        let commands = Vec::from_iter(named.values().map(String::as_str).chain(defaults).collect::<BTreeSet<_>>());
        let Ok(found) = parallel::map(&commands, commands.len(), |command| {
            Ok::<_, Infallible>((command.to_string(), identify(command)))
        });
        Self {
            found: found.into_iter().collect(),
            named,
            is_nvcc_check_off: [PREPEND_FLAGS, APPEND_FLAGS]
                .iter()
                .any(|name| value(name).contains("-allow-unsupported-compiler")),
            is_torch_check_off: ["ON", "1", "YES", "TRUE", "Y"].contains(&value(TORCH_CHECK_SWITCH).as_str()),
        }
    }

    /// Why a build with this release and this environment's torch would fail, if it would.
    ///
    /// It takes for granted that nvcc is given [`Self::for_nvcc`].
    pub fn refusal(&self, cuda: &Version, environment: Option<&PythonEnvironment>) -> Option<String> {
        let plain = self.stand_in(cuda).unwrap_or_else(|| self.of_plain_nvcc(cuda));
        let given = |variable| self.choice(APPEND_FLAGS).or(self.choice(variable)).unwrap_or(plain);
        let by_nvcc = |choice| self.nvcc_refusal(choice, cuda);
        match environment.and_then(TorchLimits::of) {
            None => by_nvcc(given("CUDAHOSTCXX")),
            Some(torch) => {
                let cxx = self.choice("CXX").unwrap_or(Choice { command: TORCH_DEFAULT, variable: None });
                let hosts = [Some(given("CC")), self.choice("CUDAHOSTCXX")].into_iter().flatten();
                (hosts.clone().find_map(by_nvcc))
                    .or_else(|| hosts.chain([cxx]).find_map(|choice| self.too_old_for_torch(choice, &torch)))
                    .or_else(|| self.too_new_for_torch(cxx, &torch, cuda))
            }
        }
    }

    /// The compiler that the user has named for build systems, if nvcc would refuse its own choice but accepts that one.
    pub fn for_nvcc(&self, cuda: &Version) -> Option<&str> {
        self.stand_in(cuda).map(|choice| choice.command)
    }

    /// Why torch would fail, where it is not known whether the build uses torch.
    pub fn doubt(&self, cuda: &Version) -> Option<String> {
        let is_only_choice = ["CUDAHOSTCXX", APPEND_FLAGS].iter().all(|name| !self.named.contains_key(name));
        let refusal = self.nvcc_refusal(self.choice("CC").filter(|_| is_only_choice)?, cuda)?;
        Some(format!("{refusal}, which matters if the build gives it to nvcc, as PyTorch does"))
    }

    fn choice(&self, variable: &str) -> Option<Choice<'_>> {
        let (variable, command) = self.named.get_key_value(variable)?;
        Some(Choice { command, variable: Some(variable) })
    }

    fn of_plain_nvcc(&self, cuda: &Version) -> Choice<'_> {
        let variable = self.choice("NVCC_CCBIN").filter(|_| host_compilers::reads_ccbin_variable(cuda));
        let named = self.choice(APPEND_FLAGS).or(self.choice(PREPEND_FLAGS)).or(variable);
        named.unwrap_or(Choice { command: NVCC_DEFAULT, variable: None })
    }

    fn stand_in(&self, cuda: &Version) -> Option<Choice<'_>> {
        let own = self.of_plain_nvcc(cuda);
        self.nvcc_refusal(own, cuda).filter(|_| own.variable.is_none())?;
        let named = ["NVCC_CCBIN"].into_iter().chain(BUILD_VARIABLES).filter_map(|name| self.choice(name));
        // nvcc takes one program, and not a command such as `ccache gcc`.
        named.filter(|choice| !choice.command.contains(' ')).find(|choice| self.nvcc_refusal(*choice, cuda).is_none())
    }

    fn nvcc_refusal(&self, choice: Choice, cuda: &Version) -> Option<String> {
        match &self.found[choice.command] {
            Found::Broken => Some(format!("nvcc needs a C++ compiler, and {choice} is not one that runs here")),
            Found::Known(Compiler { family, major }) if !self.is_nvcc_check_off => {
                let newest = host_compilers::newest_accepted(family, cuda)?;
                (*major > newest && host_compilers::is_complete_for(cuda)).then(|| {
                    format!("nvcc of CUDA {cuda} accepts {family} {newest} at most, and {choice} is {family} {major}")
                })
            }
            _ => None,
        }
    }

    fn too_old_for_torch(&self, choice: Choice, torch: &TorchLimits) -> Option<String> {
        match &self.found[choice.command] {
            Found::Broken => Some(format!("torch needs a C++ compiler, and {choice} is not one that runs here")),
            Found::Known(compiler) => {
                Some(format!("{}, and {choice} is {} {}", torch.too_old(compiler)?, compiler.family, compiler.major))
            }
            Found::Other => None,
        }
    }

    fn too_new_for_torch(&self, choice: Choice, torch: &TorchLimits, cuda: &Version) -> Option<String> {
        let Found::Known(Compiler { family, major }) = &self.found[choice.command] else { return None };
        // torch tells the two families apart by the command alone.
        let newest = torch.newest_accepted(if choice.command.starts_with("clang") { "clang" } else { "gcc" }, cuda)?;
        (*major > newest && !self.is_torch_check_off).then(|| {
            format!(
                "with CUDA {cuda}, the matched torch accepts version {newest} at most, and {choice} is {family} {major}"
            )
        })
    }
}

impl std::fmt::Display for Choice<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.command)?;
        self.variable.map_or(Ok(()), |variable| write!(f, " (from {variable})"))
    }
}

/// The value of the last `-ccbin` among nvcc's options, or nothing.
fn last_ccbin(options: &str) -> &str {
    let words: Vec<_> = options.split_whitespace().flat_map(|word| word.splitn(2, '=')).collect();
    let option = words.windows(2).rfind(|pair| ["-ccbin", "--compiler-bindir"].contains(&pair[0]));
    option.map_or("", |pair| pair[1].trim_matches(['"', '\'']))
}

/// `-ccbin` may name a folder.
fn ccbin_program(value: &str) -> String {
    if Path::new(value).is_dir() { format!("{value}/{NVCC_DEFAULT}") } else { value.to_owned() }
}

/// `command` is a program's path, or words such as `ccache gcc`.
fn identify(command: &str) -> Found {
    let words: Vec<_> = if Path::new(command).is_file() { vec![command] } else { command.split_whitespace().collect() };
    let arguments = words[1..].iter().chain(&["-dM", "-E", "-x", "c++", "-"]);
    let output = Command::new(words[0]).args(arguments).stdin(Stdio::null()).output();
    let Some(output) = output.ok().filter(|output| output.status.success()) else { return Found::Broken };
    let macros = String::from_utf8_lossy(&output.stdout);
    let compiler = |(family, name): (&'static str, &str)| {
        let major = macros.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())?;
        Some(Compiler { family, major })
    };
    // clang defines gcc's macro too.
    let families = [("clang", "#define __clang_major__ "), ("gcc", "#define __GNUC__ ")];
    families.into_iter().find_map(compiler).map_or(Found::Other, Found::Known)
}
