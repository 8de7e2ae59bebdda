use std::path::PathBuf;

use super::options::SelectionFlags;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::Version;
use crate::catalog::gpus::Gpu;
use crate::check::audit::{Audit, auditwheel_exclusions};
use crate::emit::environment::TREE_VARIABLE;
use crate::emit::manifest::Manifest;
use crate::machine::discover::{PythonEnvironment, python};
use crate::plan::selection::Selection;

/// Say on which GPUs and drivers built wheels run, and check that they will load once pip has installed them
///
/// Without --manifest or a version, it takes the selection of the `run` around it, or else that of the active Python
/// environment, or else the CUDA major that each wheel shows.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin audit dist/*.whl --manifest cuda/manifest.json --min-driver 535")]
pub struct Arguments {
    /// The .whl files
    #[arg(required_unless_present = "exclusions", value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// The manifest.json of the build, from a fetched tree or from @cuda_manifest [default: that of the selection]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cuda", "component", "platform"])]
    manifest: Option<PathBuf>,
    /// Fail if a wheel needs a newer driver than this, such as 535
    #[arg(long, value_name = "VERSION", value_parser = driver_version)]
    min_driver: Option<Version>,
    /// Do not ask for machine code for the GPUs that the selection names
    #[arg(long, conflicts_with = "compute_capabilities")]
    any_gpu: bool,
    /// Judge only the files whose path or name matches, such as '*_cuda130.so'; repeatable
    #[arg(long, value_name = "GLOB")]
    files: Vec<String>,
    /// Components that the package loads itself, so that they need no rpath
    #[arg(long, value_name = "LIB", value_delimiter = ',')]
    preloaded: Vec<String>,
    /// A requirement, such as torch, that brings and loads NVIDIA's libraries
    #[arg(long, value_name = "PROJECT", value_delimiter = ',')]
    provided_by: Vec<String>,
    /// Print the findings, and each file's GPUs and least driver, as JSON
    #[arg(long, conflicts_with = "exclusions")]
    json: bool,
    /// Only print the options that keep `auditwheel repair` from bundling NVIDIA's libraries
    #[arg(long, conflicts_with = "wheels")]
    exclusions: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if self.exclusions {
            return report::result(auditwheel_exclusions().join(" "));
        }
        let mut audit = Audit {
            min_driver: self.min_driver.clone(),
            files: self.files.clone(),
            preloaded: self.preloaded.clone(),
            provided_by: self.provided_by.clone(),
            ..self.build()?
        };
        if self.any_gpu {
            audit.gpus.clear();
        }
        let mut audited = Vec::new();
        for wheel in &self.wheels {
            let findings = audit.of_wheel(wheel)?;
            if !self.json {
                report::result(&findings)?;
                findings.warnings().iter().for_each(report::warn);
            }
            audited.push(findings);
        }
        if self.json {
            report::result(report::json(&serde_json::json!({ "wheels": audited }))?)?;
        }
        audit.verdict(&audited)
    }

    /// What is known of the build that made the wheels.
    fn build(&self) -> Result<Audit> {
        let flags = self.selection.arguments()?.flags;
        let typed = flags.selection;
        // `run` has already weighed the variables and the project file against its own flags.
        let of_run = std::env::var_os(TREE_VARIABLE)
            .filter(|tree| !tree.is_empty() && names_no_build(&typed, &flags.options.toolkit));
        let Some(path) = self.manifest.clone().or(of_run.map(PathBuf::from)) else { return self.build_of_selection() };
        let manifest = Manifest::read(&path).map_err(|error| match self.manifest {
            Some(_) => error,
            None => error.context(TREE_VARIABLE).with_hint(format!("unset {TREE_VARIABLE}, or give --manifest")),
        })?;
        let python = match &typed.python {
            Some(python) => Some(python::interpreter(python)?),
            None if self.manifest.is_none() => python::interpreter(&python::active()).ok(),
            None => None,
        };
        let is_typed = !typed.compute_capabilities.is_empty();
        let gpus = gpus_of(if is_typed { &typed.compute_capabilities } else { &manifest.compute_capabilities });
        let tree = if path.is_dir() { Some(path) } else { path.parent().map(Into::into) };
        Ok(Audit { gpus, manifest: Some(manifest), tree, python, ..Audit::default() })
    }

    fn build_of_selection(&self) -> Result<Audit> {
        let mut operations = self.selection.operations()?;
        let settings = &mut operations.settings;
        let cache = settings.store().ok().map(|store| store.root);
        let mut python = settings.selection.python.clone();
        if names_no_build(&settings.selection, &settings.toolkit) && !settings.is_locked() {
            if PythonEnvironment::open(&python::active(), None).is_err() {
                let gpus = gpus_of(&settings.selection.compute_capabilities);
                return Ok(Audit { gpus, cache, ..Audit::default() });
            }
            settings.default_python = Some(python::active());
            python.clone_from(&settings.default_python);
        }
        let manifest = Manifest::of(&operations.resolve()?.1);
        // An empty path stands for the active environment, which a locked project can do without.
        let python = python.map(|python| if python.as_os_str().is_empty() { python::active() } else { python });
        let python = python.and_then(|python| python::interpreter(&python).ok());
        let gpus = gpus_of(&manifest.compute_capabilities);
        Ok(Audit { gpus, manifest: Some(manifest), python, cache, ..Audit::default() })
    }
}

fn names_no_build(selection: &Selection, toolkit: &Option<String>) -> bool {
    selection.has_no_version() && selection.python.is_none() && toolkit.is_none()
}

fn gpus_of(capabilities: &[String]) -> std::collections::BTreeSet<Gpu> {
    capabilities.iter().filter_map(|name| Gpu::named(name)).collect()
}

/// NVIDIA names a branch R535 too. A number such as 12.4 is a version of CUDA.
fn driver_version(text: &str) -> Result<Version> {
    let version = text.trim().trim_start_matches(['R', 'r']).parse::<Version>().ok();
    version
        .filter(|version| version.major() >= 100)
        .ok_or_else(|| Error::request("write a driver's version, such as 535 or 550.54"))
}
