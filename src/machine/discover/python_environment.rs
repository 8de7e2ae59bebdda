//! The NVIDIA libraries that a Python environment holds, and the CUDA release that they belong to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Torch;
use super::conda::CondaMeta;
use super::python::{self, Interpreter};
use super::site::{DistInfo, Distribution, dist_infos, has_libraries};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::requirement::TOOLKIT_PROJECT;
use crate::catalog::{Component, Product, Version};

/// The first CUDA major whose toolkit wheels have no `-cuNN` in their names.
const FIRST_WITHOUT_SUFFIX: u32 = 13;

#[derive(Clone, Debug)]
pub struct PythonEnvironment {
    pub interpreter: Interpreter,
    /// By component. The compiler and what belongs to it are never among them, since pip lets their versions drift.
    pub libraries: BTreeMap<String, Distribution>,
    /// The version of the `cuda-toolkit` package, if that is installed.
    pub toolkit: Option<Version>,
    pub torch: Option<Torch>,
}

impl PythonEnvironment {
    /// `cuda` is the version that the user has stated, if any. It chooses among the wheels of several majors.
    pub fn open(python: &Path, cuda: Option<&Version>) -> Result<Self> {
        let interpreter = python::interpreter(python)?;
        let installed = visible_dist_infos(&interpreter.search_path);
        let find = |project: &str| installed.iter().find(|found| found.project == project);
        let (name, torch) = (interpreter.prefix.display(), Torch::find(&interpreter.search_path, find("torch")));
        if let Some(Torch { version, cuda: None, is_for_rocm }) = torch.as_ref().filter(|_| cuda.is_none()) {
            let kind = if *is_for_rocm { "for AMD's ROCm" } else { "CPU-only" };
            return Err(Error::request(format!(
                "{name} has torch {version}, which is {kind}: it was built without CUDA"
            ))
            .with_hint(format!(
                "install a CUDA build of torch there; if the project does not use torch, give a version, such as {}",
                hint::setting("--cuda", "13.0.2")
            )));
        }
        let mut by_major = libraries_by_major(&installed);
        let conda = CondaMeta::of(&interpreter);
        // conda's torch loads conda's libraries, whatever wheels other packages have brought.
        if by_major.is_empty() || conda.has_torch() {
            by_major = conda.libraries().into_iter().collect();
        }
        // A torch from an NGC image, or from source, loads the machine's libraries, and records their release.
        if let Some(built_for) = torch.as_ref().and_then(|torch| torch.cuda.as_ref()).filter(|_| by_major.is_empty()) {
            by_major.insert(built_for.major(), Vec::new());
        }
        let major = match (cuda.map(Version::major), &by_major.keys().copied().collect::<Vec<_>>()[..]) {
            (None, []) => return Err(no_wheels(&interpreter)),
            (Some(stated), []) => stated,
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
        if let Some(Torch { version, cuda: Some(built_for), .. }) = &torch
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
        Ok(Self { interpreter, libraries, toolkit, torch })
    }

    /// The first two numbers of its CUDA release, by the installed runtime or else by what torch was built for.
    pub fn cuda_series(&self) -> Option<Version> {
        let known = self.runtime().map(|runtime| &runtime.version).or_else(|| self.torch.as_ref()?.cuda.as_ref())?;
        format!("{}.{}", known.major(), known.minor()).parse().ok()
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
        // Outside the toolkit, a name without the suffix belongs to a package that only requires the real one.
        let major = wheel.cuda_major.or((wheel.product == Product::CUDA).then_some(without_suffix));
        if let Some(major) = major.filter(|_| table.iter().any(|row| row.name == wheel.component && has_libraries(row)))
        {
            by_major.entry(major).or_default().push(wheel);
        }
    }
    by_major
}

fn no_wheels(interpreter: &Interpreter) -> Error {
    Error::not_found(format!("{} has no NVIDIA wheels to take versions from", interpreter.prefix.display())).with_hint(
        format!(
            "install torch or NVIDIA's wheels there, name another environment with {}, or give a version, such as {}",
            hint::name("--python"),
            hint::setting("--cuda", "13.0.2")
        ),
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
