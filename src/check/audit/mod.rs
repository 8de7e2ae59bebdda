//! Predicts what pip, the loader and the driver will do with a built wheel, and compares that with its build.

mod at_hand;
mod binaries;
mod build;
mod choice;
mod findings;
mod frameworks;
mod installs;
mod kernels;
mod loading;
mod requirements;
mod rpaths;
mod site;
mod symbols;
mod wheel;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use binaries::BinaryChecks;
use build::Build;
pub use findings::Findings;
use installs::Installs;
use rpaths::WheelFolders;
use site::Site;
use wheel::BuiltWheel;

use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::gpus::Gpu;
use crate::catalog::{Version, WheelName};
use crate::emit::manifest::Manifest;
use crate::machine::discover::python::Interpreter;
use crate::machine::loader::NvidiaLibraries;

/// What wheels are compared with.
#[derive(Default)]
pub struct Audit {
    /// `None` if the build is not known. Each wheel then tells its own CUDA major.
    pub manifest: Option<Manifest>,
    /// The tree of that manifest, whose libraries and stubs tell which symbols exist.
    pub tree: Option<PathBuf>,
    /// The environment whose libraries tell that.
    pub python: Option<Interpreter>,
    /// cudapin's cache, which no rpath may lead into.
    pub cache: Option<PathBuf>,
    /// Each file with kernels must have machine code for these.
    pub gpus: BTreeSet<Gpu>,
    pub min_driver: Option<Version>,
    /// Globs for the only files to judge. Without any, all are judged.
    pub files: Vec<String>,
    /// Each names a component, or one of its libraries, that the package loads itself.
    pub preloaded: Vec<String>,
    /// The projects that bring and load NVIDIA's libraries for the package.
    pub provided_by: Vec<String>,
}

/// The audit of one wheel.
struct Auditor<'a> {
    audit: &'a Audit,
    build: Build<'a>,
    folders: WheelFolders,
    /// The names of components.
    preloaded: BTreeSet<String>,
    /// The normalized names of projects.
    provided_by: BTreeSet<String>,
}

impl Audit {
    pub fn of_wheel(&self, path: &Path) -> Result<Findings> {
        let nvidia = NvidiaLibraries::new(None);
        let preloaded =
            self.preloaded.iter().map(|typed| component_named(typed.trim(), &nvidia)).collect::<Result<_>>()?;
        let provided_by = self.provided_by.iter().map(|typed| WheelName::normalize(typed.trim())).collect();
        let mut wheel = BuiltWheel::read(path, &nvidia)?;
        let mut findings = Findings::of(path);
        choice::by_patterns(&mut wheel, &self.files, &mut findings).map_err(|error| error.context(path.display()))?;
        let build = self.manifest.as_ref().map_or_else(|| Build::as_told_by(&wheel, &nvidia), Build::of_manifest);
        choice::by_release(&mut wheel, &build, &mut findings);
        build.describe_itself(&mut findings);

        let auditor = Auditor { audit: self, folders: WheelFolders::new(build.cuda()), build, preloaded, provided_by };
        let installs = Installs::new(&auditor, &wheel, &mut findings)?;
        let sites = Site::every_way(&auditor.build, &wheel, &installs, &mut findings);
        let troubles = loading::predict(&auditor, &wheel, &installs, &sites, &mut findings);
        BinaryChecks::new(&auditor, &wheel, &installs, &sites[0], &troubles, &mut findings).run();
        symbols::check(&auditor, &wheel, &installs, &mut findings);
        installs.list_requirements(&mut findings);
        kernels::check(&auditor, &wheel, installs.requires_any(), &mut findings);
        Ok(findings)
    }

    /// Fails if any of the audited wheels has a problem, or if none had anything to check.
    pub fn verdict(&self, audited: &[Findings]) -> Result<()> {
        let failed = audited.iter().filter(|findings| findings.problem_count() > 0);
        let failure = |findings: &Findings| {
            format!("{} fails the audit:{}", findings.wheel.display(), report::lines(findings.problems()))
        };
        let failures = report::join(failed.map(failure), "\n");
        if !failures.is_empty() {
            let mut hint = "correct what each line names, and build the wheel again".to_owned();
            let unreached: BTreeSet<_> = audited.iter().flat_map(|findings| &findings.unreached).collect();
            if !unreached.is_empty() {
                let names = report::join(unreached, ",");
                hint += &format!("; if the package loads the libraries itself, add `--preloaded {names}`");
            }
            for project in audited.iter().flat_map(|findings| &findings.could_provide).collect::<BTreeSet<_>>() {
                hint += &format!("; if it imports {project} first, add `--provided-by {project}`");
            }
            return Err(Error::audit(failures).with_hint(hint));
        }
        let is_without_cuda = self.manifest.as_ref().is_some_and(|manifest| manifest.components.is_empty());
        if audited.iter().all(|findings| findings.checked == 0) && !is_without_cuda {
            return Err(Error::audit(
                "nothing was checked: there is no kernel, and no library or requirement of NVIDIA's",
            )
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
