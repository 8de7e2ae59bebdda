//! Predicts what pip and the loader will do with a built wheel, and compares that with the manifest of its build.

mod binaries;
mod build;
mod findings;
mod installs;
mod loading;
mod requirements;
mod rpaths;
mod site;
mod wheel;

use std::collections::BTreeSet;
use std::path::Path;

use binaries::BinaryChecks;
use build::Build;
pub use findings::Findings;
use installs::Installs;
use rpaths::WheelFolders;
use site::Site;
use wheel::BuiltWheel;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::WheelName;
use crate::emit::manifest::Manifest;
use crate::machine::loader::NvidiaLibraries;

pub struct Auditor<'a> {
    build: Build<'a>,
    folders: WheelFolders,
    /// The components that the package loads itself.
    preloaded: BTreeSet<String>,
    /// The projects that bring and load NVIDIA's libraries for it.
    provided_by: BTreeSet<String>,
}

impl<'a> Auditor<'a> {
    /// Each of `preloaded` names a component or one of its libraries, and each of `provided_by` a Python project.
    pub fn new(manifest: &'a Manifest, preloaded: &[String], provided_by: &[String]) -> Result<Self> {
        let build = Build::new(manifest);
        let preloaded =
            preloaded.iter().map(|typed| component_named(typed.trim(), &build.libraries)).collect::<Result<_>>()?;
        let provided_by = provided_by.iter().map(|typed| WheelName::normalize(typed.trim())).collect();
        Ok(Self { build, folders: WheelFolders::new(manifest.cuda()), preloaded, provided_by })
    }

    pub fn audit(&self, path: &Path) -> Result<Findings> {
        let wheel = BuiltWheel::read(path)?;
        let mut findings = Findings::default();
        let installs = Installs::new(self, &wheel, &mut findings)?;
        let sites = Site::every_way(&self.build, &wheel, &installs, &mut findings);
        let troubles = loading::predict(self, &wheel, &installs, &sites, &mut findings);
        BinaryChecks::new(self, &wheel, &installs, &sites[0], &troubles, &mut findings).run();
        installs.list_requirements(&mut findings);
        Ok(findings)
    }

    /// Fails if any of the audited wheels has a problem, or if none had anything to check.
    pub fn verdict(&self, audited: &[(&Path, Findings)]) -> Result<()> {
        let failed = audited.iter().filter(|(_, findings)| findings.problem_count() > 0);
        let failure = |(wheel, findings): &(&Path, Findings)| {
            format!("{} fails the audit:{}", wheel.display(), report::lines(findings.problems()))
        };
        let failures = report::join(failed.map(failure), "\n");
        if !failures.is_empty() {
            let mut hint =
                "each component's `requirement` and `rpath` in the manifest hold the right values".to_owned();
            let unreached: BTreeSet<_> = audited.iter().flat_map(|(_, findings)| &findings.unreached).collect();
            if !unreached.is_empty() {
                let names = report::join(unreached, ",");
                hint += &format!("; if the package loads the libraries itself, add `--preloaded {names}`");
            }
            for project in audited.iter().flat_map(|(_, findings)| &findings.could_provide).collect::<BTreeSet<_>>() {
                hint += &format!("; if it imports {project} first, add `--provided-by {project}`");
            }
            return Err(Error::audit(failures).with_hint(hint));
        }
        if audited.iter().all(|(_, findings)| findings.checked == 0) && !self.build.manifest.components.is_empty() {
            return Err(Error::audit("nothing was checked: no library, rpath or requirement matches the manifest")
                .with_hint("give the wheel that holds the CUDA code, and the manifest of the build that made it"));
        }
        Ok(())
    }
}

/// The options that keep `auditwheel repair` from copying NVIDIA's libraries into a wheel.
pub fn auditwheel_exclusions() -> Vec<String> {
    NvidiaLibraries::new(None).file_patterns().iter().map(|pattern| format!("--exclude={pattern}")).collect()
}

fn component_named(typed: &str, libraries: &NvidiaLibraries) -> Result<String> {
    let by_name = libraries.components().find(|component| component.is_called(&typed.to_ascii_lowercase()));
    let by_library = libraries.component_of(typed).or_else(|| libraries.component_of(&format!("{typed}.so")));
    by_name.or(by_library).map(|component| component.name.clone()).ok_or_else(|| {
        let with_wheel = libraries.components().filter(|component| component.wheel_library_folder().is_some());
        Error::request(format!("--preloaded names {typed:?}, which is not a component that cudapin knows"))
            .with_hint(format!("use one of {}", report::list(with_wheel.map(|component| &component.name))))
    })
}
