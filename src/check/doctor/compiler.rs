//! Checks that nvcc matches its headers, and compiles a small kernel with it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::diagnosis::Compiler;
use super::{Diagnosis, Patient, cures};
use crate::base::error::Result;
use crate::catalog::{Component, Version};
use crate::machine::discover::locate;
use crate::machine::timed_command;

const KERNEL: &str = "__global__ void scale(float *x) { x[threadIdx.x] *= 2; }\n";
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What mends a compilation.
#[derive(Clone, Copy)]
enum Remedy {
    HostCompiler,
    CorrectedHeaders,
    WholeToolkit,
}

/// Text in nvcc's output, what it means, and what mends it.
const KNOWN_FAILURES: [(&str, &str, Remedy); 8] = [
    ("unsupported GNU version", "the machine's gcc is too new for this nvcc", Remedy::HostCompiler),
    ("unsupported clang version", "the machine's clang is too new for this nvcc", Remedy::HostCompiler),
    ("Failed to preprocess host compiler properties", "nvcc finds no working C++ compiler", Remedy::HostCompiler),
    ("cc1plus", "gcc is installed without its C++ compiler", Remedy::HostCompiler),
    ("exception specification is incompatible", "its headers are too old for this glibc", Remedy::CorrectedHeaders),
    ("Unsupported .version", "NVVM writes later PTX than ptxas reads", Remedy::WholeToolkit),
    (".h: No such file", "some of its headers are not installed", Remedy::WholeToolkit),
    (": not found", "some of its programs are not installed", Remedy::WholeToolkit),
];

pub fn check(patient: &Patient, diagnosis: &mut Diagnosis) -> Result<()> {
    let packages = &patient.packages;
    let sites = packages.interpreter.as_ref().map(|found| &found.search_path[..]).unwrap_or_default();
    let Some(nvcc) = locate::first_tool("nvcc", sites, &patient.search)? else { return Ok(()) };
    let folder = tempfile::tempdir()?;
    fs_err::write(folder.path().join("kernel.cu"), KERNEL)?;
    let (_, banner) = run(&nvcc, &["--version"], folder.path())?;
    let version: Option<Version> = banner.split(", V").nth(1).and_then(|rest| rest.lines().next()?.parse().ok());
    let headers = locate::headers_beside(&nvcc);
    let (compiles, output) = run(&nvcc, &["-c", "kernel.cu"], folder.path())?;

    let is_wheel = packages.wheels().any(|(_, wheel)| wheel.component == "nvcc" && nvcc.starts_with(wheel.site()));
    // The headers come with the runtime, which frameworks pin. So the compiler is the one to move.
    let release = headers.as_ref().or(version.as_ref());
    let whole_toolkit = match release {
        Some(release) if is_wheel => cures::install(packages, &toolkit_requirements(patient, release)),
        _ => cures::use_tree(release, "--component nvcc"),
    };
    let mut mismatches = Vec::new();
    if let Some(version) = &version {
        if let Some(headers) = headers.as_ref().filter(|headers| !cures::same_minor(headers, version)) {
            mismatches.push(format!("the headers of CUDA {headers}"));
        }
        let parts =
            packages.wheels().filter(|(_, wheel)| is_wheel && Component::COMPILER.contains(&wheel.component.as_str()));
        let strays =
            parts.filter(|(_, wheel)| wheel.cuda_major.is_none() && !cures::same_minor(&wheel.version, version));
        mismatches.extend(strays.map(|(package, _)| package.title()));
        if !mismatches.is_empty() {
            let cause = format!("nvcc {version} ({}) does not match {}", nvcc.display(), mismatches.join(" or "));
            diagnosis.add(cause, whole_toolkit.clone());
        }
        if let Some(runtime) = packages.runtime().filter(|runtime| !is_wheel && runtime.major() != version.major()) {
            diagnosis.note(format!(
                "this nvcc is of another major than the environment's CUDA {runtime}; \
                 to build extensions, use `cudapin run -- COMMAND`"
            ));
        }
    }
    if !compiles {
        let known = KNOWN_FAILURES.iter().find(|(text, ..)| output.contains(text));
        let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
        let quote = lines.clone().find(|line| known.map_or(line.contains("error"), |(text, ..)| line.contains(text)));
        let meaning = known.map(|(_, meaning, _)| format!(", because {meaning}")).unwrap_or_default();
        let cure = match known.map(|(.., remedy)| *remedy) {
            Some(Remedy::HostCompiler) => cures::use_tree(release, "--gcc auto --component nvcc"),
            Some(Remedy::CorrectedHeaders) => cures::use_tree(release, "--component nvcc"),
            Some(Remedy::WholeToolkit) => whole_toolkit,
            None if mismatches.is_empty() => cures::use_tree(release, "--gcc auto --component nvcc"),
            None => whole_toolkit,
        };
        let quote = quote.or_else(|| lines.next_back()).unwrap_or("it gives no reason");
        diagnosis.add(format!("nvcc cannot compile a small kernel{meaning}: {quote:.300}"), cure);
    }
    diagnosis.compiler = Some(Compiler { path: nvcc, version, headers, compiles });
    Ok(())
}

/// The wheels of the compiler and of its headers, all of one minor release.
fn toolkit_requirements(patient: &Patient, release: &Version) -> Vec<String> {
    let is_installed =
        |name: &str| patient.packages.wheels().any(|(_, wheel)| wheel.component == name && wheel.cuda_major.is_none());
    let is_wanted = |name: &str| {
        Component::COMPILER.contains(&name)
            || (name == "cudart" && !is_installed(name))
            || (name == "cccl" && is_installed(name))
    };
    let wanted = patient.nvidia.components().filter(|component| is_wanted(&component.name));
    let projects = wanted.filter_map(|component| component.wheel_project(release.major()));
    projects.map(|project| format!("{project}=={}.{}.*", release.major(), release.minor())).collect()
}

/// Whether the program succeeded in time, and what it printed.
fn run(program: &Path, arguments: &[&str], folder: &Path) -> Result<(bool, String)> {
    timed_command::run(Command::new(program).args(arguments).current_dir(folder), TIME_LIMIT)
}
