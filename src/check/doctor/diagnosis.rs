//! What `doctor` has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::base::report;
use crate::catalog::Version;
use crate::machine::discover::python::Interpreter;

#[derive(Default, Serialize)]
pub struct Diagnosis {
    /// The interpreter whose environment was examined, or `None` for the machine.
    pub python: Option<PathBuf>,
    pub libraries: Vec<TakenLibrary>,
    pub compiler: Option<Compiler>,
    /// What is worth knowing, but no fault.
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
    /// The projects for which a finding has a cure, so that they need no second one.
    #[serde(skip)]
    pub(super) cured: BTreeSet<String>,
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
    /// A command for the shell.
    pub cure: String,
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
            None => self.findings.push(Finding { causes: vec![cause], cure }),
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
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        for Finding { causes, cure } in &self.findings {
            writeln!(f, "\nproblem: {}\ncure: {cure}", causes.join("\n  and "))?;
        }
        if self.findings.is_empty() && !self.libraries.is_empty() {
            writeln!(f, "All of NVIDIA's symbols resolve.")?;
        }
        Ok(())
    }
}
