//! The NVIDIA libraries that a Python environment holds, and the CUDA release that they belong to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::python::{self, Interpreter};
use super::site::{DistInfo, Distribution, dist_infos};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::requirement::TOOLKIT_PROJECT;
use crate::catalog::{Component, Part, Product, Version};

/// The first CUDA major whose toolkit wheels have no `-cuNN` in their names.
const FIRST_WITHOUT_SUFFIX: u32 = 13;

#[derive(Clone, Debug)]
pub struct PythonEnvironment {
    pub interpreter: Interpreter,
    /// By component. The compiler and what belongs to it are never among them, since pip lets their versions drift.
    pub libraries: BTreeMap<String, Distribution>,
    /// The version of the `cuda-toolkit` package, if that is installed.
    pub toolkit: Option<Version>,
}

struct Torch {
    version: String,
    /// `None` for a build without CUDA.
    cuda: Option<Version>,
}

impl PythonEnvironment {
    /// `cuda` is the version that the user has stated, if any. It chooses among the wheels of several majors.
    pub fn open(python: &Path, cuda: Option<&Version>) -> Result<Self> {
        let interpreter = python::interpreter(python)?;
        let installed = visible_dist_infos(&interpreter.search_path);
        let find = |project: &str| installed.iter().find(|found| found.project == project);
        let (name, torch) = (interpreter.prefix.display(), find("torch").and_then(Torch::read));
        if let Some(Torch { version, cuda: None }) = torch.as_ref().filter(|_| cuda.is_none()) {
            return Err(Error::request(format!(
                "{name} has torch {version}, which is CPU-only: it was built without CUDA"
            ))
            .with_hint(format!(
                "install a CUDA build of torch there; if the project does not use torch, give a version, such as {}",
                hint::setting("--cuda", "13.0.2")
            )));
        }
        let mut by_major = libraries_by_major(&installed);
        let major = match (cuda.map(Version::major), &by_major.keys().copied().collect::<Vec<_>>()[..]) {
            (_, []) => return Err(no_wheels(&interpreter, torch.as_ref())),
            (None, [only]) => *only,
            (None, _) => return Err(several_majors(&interpreter, &by_major)),
            (Some(stated), majors) if majors.contains(&stated) => stated,
            (Some(stated), majors) => {
                let majors = report::join(majors, " and ");
                return Err(Error::request(format!("CUDA {stated} is asked for, but {name} has CUDA {majors}"))
                    .with_hint(format!(
                        "ask for no CUDA version, or give {} another environment",
                        hint::name("--python")
                    )));
            }
        };
        if let Some(Torch { version, cuda: Some(built_for) }) = &torch
            && cuda.is_none()
            && built_for.major() != major
        {
            return Err(Error::request(format!(
                "{name} has torch {version} for CUDA {built_for}, but NVIDIA's wheels for CUDA {major}"
            ))
            .with_hint("install torch again, so that pip brings the wheels that it requires"));
        }
        let mut libraries = BTreeMap::new();
        for wheel in by_major.remove(&major).unwrap_or_default() {
            if let Some(other) = libraries.insert(wheel.component.clone(), wheel.clone()) {
                return Err(wheel.damaged(format!("{} is there too", other.dist_info.display())));
            }
        }
        let toolkit = find(TOOLKIT_PROJECT).and_then(|found| found.version.parse().ok());
        Ok(Self { interpreter, libraries, toolkit })
    }

    pub fn runtime(&self) -> Option<&Distribution> {
        self.libraries.get(&Product::CUDA.main_component)
    }
}

/// A project in an earlier folder of the search path hides the same project in later ones.
fn visible_dist_infos(search_path: &[PathBuf]) -> Vec<DistInfo> {
    let mut visible: Vec<DistInfo> = Vec::new();
    for site in search_path {
        let mut here = dist_infos(site);
        here.retain(|found| visible.iter().all(|earlier| earlier.project != found.project));
        visible.extend(here);
    }
    visible
}

fn libraries_by_major(installed: &[DistInfo]) -> BTreeMap<u32, Vec<Distribution>> {
    let (wheels, table) = (Distribution::among(installed), Component::table(None));
    let is_runtime = |wheel: &&Distribution| wheel.component == Product::CUDA.main_component;
    let runtime_without_suffix = wheels.iter().filter(is_runtime).find(|wheel| wheel.cuda_major.is_none());
    let without_suffix = runtime_without_suffix.map_or(FIRST_WITHOUT_SUFFIX, |runtime| runtime.version.major());
    let mut by_major: BTreeMap<u32, Vec<Distribution>> = BTreeMap::new();
    for wheel in wheels {
        let is_library = |row: &Component| row.parts.contains(&Part::Libs) && !row.host_tools;
        // Outside the toolkit, a name without the suffix belongs to a package that only requires the real one.
        let major = wheel.cuda_major.or((wheel.product == Product::CUDA).then_some(without_suffix));
        if let Some(major) = major.filter(|_| table.iter().any(|row| row.name == wheel.component && is_library(row))) {
            by_major.entry(major).or_default().push(wheel);
        }
    }
    by_major
}

fn no_wheels(interpreter: &Interpreter, torch: Option<&Torch>) -> Error {
    let cuda = torch.and_then(|torch| torch.cuda.as_ref());
    let version = match cuda {
        Some(cuda) => format!("give the CUDA version that its torch was built for, {}", hint::setting("--cuda", cuda)),
        None => format!("give a version, such as {}", hint::setting("--cuda", "13.0.2")),
    };
    Error::not_found(format!("{} has no NVIDIA wheels to take versions from", interpreter.prefix.display())).with_hint(
        format!("install torch or NVIDIA's wheels there, or do without {} and {version}", hint::name("--python")),
    )
}

fn several_majors(interpreter: &Interpreter, by_major: &BTreeMap<u32, Vec<Distribution>>) -> Error {
    let line = |(major, wheels): (&u32, &Vec<Distribution>)| {
        format!("CUDA {major}: {}", report::first_few(wheels.iter().map(|wheel| &wheel.project)))
    };
    let most_used = by_major.iter().max_by_key(|(_, wheels)| wheels.len()).map_or(0, |(major, _)| *major);
    Error::request(format!(
        "{} has wheels for more than one CUDA major:{}",
        interpreter.prefix.display(),
        report::lines(by_major.iter().map(line))
    ))
    .with_hint(format!("uninstall those of the other, or choose one, as with {}", hint::setting("--cuda", most_used)))
}

impl Torch {
    /// Reads `torch/version.py`, since importing torch takes seconds.
    fn read(installed: &DistInfo) -> Option<Self> {
        let text = std::fs::read_to_string(installed.folder.with_file_name("torch/version.py")).unwrap_or_default();
        let assignments = text.lines().filter_map(|line| line.split_once('='));
        let mut values =
            assignments.filter(|(name, _)| name.split(':').next().is_some_and(|name| name.trim() == "cuda"));
        let cuda = match values.next() {
            Some((_, value)) => value.parse().ok(),
            None if installed.version.ends_with("+cpu") => None,
            None => return None,
        };
        Some(Self { version: installed.version.clone(), cuda })
    }
}
