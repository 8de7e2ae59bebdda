//! Checks a built wheel against the manifest of what it was built with.

mod binaries;
mod contents;
mod libraries;
mod requirements;
mod rpaths;

use std::collections::BTreeSet;
use std::path::Path;

use binaries::BinaryChecks;
use contents::Contents;
use libraries::{Libraries, Owner};
use requirements::Verdict;
use rpaths::WheelFolders;

use crate::error::{Error, Result};
use crate::outputs::manifest::Manifest;
use crate::report;
use crate::requirement::Requirement;

/// The result of auditing one wheel.
#[derive(Default)]
pub struct Findings {
    /// What was checked, as an indented list.
    pub lines: Vec<String>,
    /// How many libraries, rpaths and requirements of NVIDIA's were checked.
    pub checked: usize,
    /// What could not be checked, or may be wrong.
    pub warnings: BTreeSet<String>,
    pub problems: Vec<String>,
    /// The components that a binary links but has no rpath to. `--preloaded` would excuse them.
    pub unreached: BTreeSet<String>,
}

pub struct Auditor<'a> {
    manifest: &'a Manifest,
    libraries: Libraries,
    folders: WheelFolders,
    /// The components that the package loads itself.
    preloaded: BTreeSet<String>,
}

impl<'a> Auditor<'a> {
    /// Each of `preloaded` names a component or one of its libraries.
    pub fn new(manifest: &'a Manifest, preloaded: &[String]) -> Result<Self> {
        let libraries = Libraries::new(manifest.cuda());
        let preloaded =
            preloaded.iter().map(|typed| component_named(typed.trim(), &libraries)).collect::<Result<_>>()?;
        Ok(Self { manifest, libraries, folders: WheelFolders::new(manifest.cuda()), preloaded })
    }

    pub fn audit(&self, wheel: &Path) -> Result<Findings> {
        let contents = Contents::read(wheel)?;
        let mut findings = Findings::default();
        let mut parsed = Vec::new();
        for line in &contents.requirements {
            match Requirement::parse(line) {
                Some(requirement) => parsed.push(requirement),
                None => {
                    findings
                        .warnings
                        .insert(format!("`{line}` was not checked, because it is not a valid requirement"));
                }
            }
        }
        let requirements = requirements::judge(parsed, self.manifest, &self.libraries);
        for binary in &contents.binaries {
            BinaryChecks { auditor: self, requirements: &requirements, binary, findings: &mut findings }.run();
        }
        if contents.binaries.is_empty() {
            findings.lines.push("the wheel holds no ELF file of its own".into());
        }

        if !requirements.is_empty() {
            findings.lines.push("requirements".into());
        }
        for judged in &requirements {
            let explanation = judged.explanation();
            findings.checked += usize::from(judged.verdict != Verdict::Unchecked);
            let is_reported = findings.problems.iter().any(|problem| problem.ends_with(&explanation));
            let outcome = match judged.verdict {
                _ if is_reported => "FAILED",
                verdict if verdict.is_wrong() => {
                    findings.problems.push(format!("the requirement {explanation}"));
                    "FAILED"
                }
                // A package that opens a library at run time can test its version, and may well support older ones.
                Verdict::AllowsLower => {
                    findings.warnings.insert(explanation);
                    "is for the right CUDA major, but allows older versions"
                }
                Verdict::Unchecked => {
                    findings.warnings.insert(explanation);
                    "its version was not checked"
                }
                Verdict::Alternative => "an alternative for another CUDA major",
                _ => "agrees with the manifest",
            };
            findings.lines.push(format!("  {}: {outcome}", judged.requirement.text));
        }
        Ok(findings)
    }
}

fn component_named(typed: &str, libraries: &Libraries) -> Result<String> {
    let by_name = libraries.components().find(|component| component.is_called(&typed.to_ascii_lowercase()));
    let by_library = [typed.to_owned(), format!("{typed}.so")].iter().find_map(|name| match libraries.owner(name)? {
        Owner::Component(component) => Some(component),
        Owner::Driver | Owner::Unmanaged => None,
    });
    by_name.or(by_library).map(|component| component.name.clone()).ok_or_else(|| {
        let with_wheel = libraries.components().filter(|component| component.wheel_library_folder().is_some());
        Error::request(format!("--preloaded names {typed:?}, which is not a component that cudapin knows"))
            .with_hint(format!("use one of {}", report::list(with_wheel.map(|component| &component.name))))
    })
}
