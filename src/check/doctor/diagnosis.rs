//! What `doctor` has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::driver::Driver;
use super::treatment::Treatment;
use crate::base::report;
use crate::catalog::Version;
use crate::machine::discover::python::Interpreter;

const CAUSES_SHOWN: usize = 6;

#[derive(Default, Serialize)]
pub struct Diagnosis {
    /// The interpreter whose environment was examined, or `None` for the machine.
    pub python: Option<PathBuf>,
    pub libraries: Vec<TakenLibrary>,
    pub compiler: Option<Compiler>,
    pub driver: Option<Driver>,
    pub gpus: Vec<GpuFound>,
    pub checked: Vec<String>,
    /// What could hide a fault that has no finding.
    pub not_checked: Vec<String>,
    /// What is worth knowing, but no fault.
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
    /// The projects that are to be installed again. What else is wrong with their files follows from the damage.
    #[serde(skip)]
    pub(super) damaged: BTreeSet<String>,
    /// The projects that a cure upgrades already.
    #[serde(skip)]
    pub(super) upgraded: BTreeSet<String>,
    /// The libraries that have a finding for their symbols, each with the file that needs those.
    #[serde(skip)]
    pub(super) blamed: BTreeSet<(PathBuf, PathBuf)>,
    /// The findings whose cures are still being gathered.
    #[serde(skip)]
    pub(super) treatment: Treatment,
}

#[derive(Serialize)]
pub struct GpuFound {
    pub name: String,
    /// Such as `sm_90`.
    pub gpu: Option<String>,
}

/// A copy of one of NVIDIA's libraries that the loader would take.
#[derive(Serialize)]
pub struct TakenLibrary {
    pub name: String,
    pub component: String,
    pub path: PathBuf,
    pub version: Option<Version>,
    /// Why it is taken, such as `by the RPATH of torch`.
    pub reason: String,
}

#[derive(Serialize)]
pub struct Compiler {
    pub path: PathBuf,
    pub version: Option<Version>,
    /// The CUDA release of the headers that it uses.
    pub headers: Option<Version>,
    pub compiles: bool,
}

#[derive(Serialize)]
pub struct Finding {
    pub causes: Vec<String>,
    /// A command for the shell, or a comment that says what to do.
    pub cure: String,
    /// The requirements of installed packages that no longer hold after the cure.
    pub breaks: Vec<String>,
}

impl Diagnosis {
    pub(super) fn of(interpreter: Option<&Interpreter>) -> Self {
        Self { python: interpreter.map(|interpreter| interpreter.executable.clone()), ..Self::default() }
    }

    /// Causes that one command cures make one finding.
    pub(super) fn add(&mut self, cause: String, cure: String) {
        match self.findings.iter_mut().find(|finding| finding.cure == cure) {
            Some(finding) if finding.causes.contains(&cause) => {}
            Some(finding) => finding.causes.push(cause),
            None => self.findings.push(Finding { causes: vec![cause], cure, breaks: Vec::new() }),
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// One line for each folder and reason. A component's further libraries in the same folder are left out.
    fn library_lines(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for TakenLibrary { component, path, version, reason, .. } in &self.libraries {
            let folder = path.parent().unwrap_or(path);
            if seen.insert((component, folder)) {
                let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
                groups.entry((folder, reason)).or_default().insert(format!("{component}{version}"));
            }
        }
        let line = |((folder, reason), names): ((&std::path::Path, &String), BTreeSet<String>)| {
            format!("{}: from {}, {reason}", report::list(names), folder.display())
        };
        groups.into_iter().map(line).collect()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.python {
            Some(python) => write!(f, "In the environment of {}", python.display())?,
            None => write!(f, "On this machine")?,
        }
        match &self.library_lines()[..] {
            [] => writeln!(f, ", none of NVIDIA's libraries was found.")?,
            lines => writeln!(f, ", the loader takes:{}", report::lines(lines))?,
        }
        if let Some(Compiler { path, version, compiles, .. }) = &self.compiler {
            let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            let outcome = if *compiles { "compiles" } else { "does not compile" };
            writeln!(f, "nvcc{version} ({}) {outcome} a small kernel.", path.display())?;
        }
        if let Some(driver) = &self.driver {
            let reason = driver.reason.as_ref().map(|reason| format!(", taken {reason}")).unwrap_or_default();
            writeln!(f, "The machine has {}{reason}.", driver.title())?;
        }
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        for GpuFound { name, gpu } in &self.gpus {
            *counts.entry(gpu.as_ref().map_or_else(|| name.clone(), |gpu| format!("{name} ({gpu})"))).or_default() += 1;
        }
        if !counts.is_empty() {
            writeln!(f, "GPUs: {}", report::list(counts.iter().map(|(title, count)| format!("{count} x {title}"))))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        if !self.checked.is_empty() {
            writeln!(f, "checked: {}", self.checked.join("; "))?;
        }
        self.not_checked.iter().try_for_each(|what| writeln!(f, "not checked: {what}"))?;
        for Finding { causes, cure, breaks } in &self.findings {
            let more = causes.len().saturating_sub(CAUSES_SHOWN);
            let more = (more > 0).then(|| format!("{more} more with the same cure, which --json lists"));
            writeln!(
                f,
                "\nproblem: {}\ncure: {cure}",
                report::join(causes.iter().take(CAUSES_SHOWN).chain(&more), "\n  and ")
            )?;
            if !breaks.is_empty() {
                writeln!(f, "the cure breaks a requirement: {}", breaks.join("; "))?;
            }
        }
        if self.findings.is_empty() && !self.checked.is_empty() {
            writeln!(f, "No problem was found in what was checked.")?;
        }
        Ok(())
    }
}
