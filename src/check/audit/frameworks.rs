//! Checks how a wheel requires the projects, such as torch, that bring NVIDIA's libraries for it.

use std::collections::BTreeSet;

use super::Auditor;
use super::findings::{Findings, Trouble};
use super::wheel::BuiltWheel;
use crate::base::report;
use crate::catalog::Version;
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::{Allowed, MarkerValues, Requirement};

/// A project of `--provided-by` must be required. Returns each with the versions of it that the wheel allows.
pub fn check<'a>(
    auditor: &'a Auditor,
    wheel: &BuiltWheel,
    all: &[Requirement],
    values: &MarkerValues,
    findings: &mut Findings,
) -> Vec<(&'a str, Allowed)> {
    let on = |project: &str| -> Vec<_> {
        all.iter().filter(|each| each.project == project && each.applies(values, None)).collect()
    };
    let together = |project: &str| on(project).iter().map(|each| &each.allowed).fold(Allowed::default(), Allowed::and);
    for project in auditor.provided_by.iter().filter(|project| on(project).is_empty()) {
        findings.add(Trouble::Problem(format!(
            "{project} should bring NVIDIA's libraries, but the wheel does not require it on {}; \
             add `Requires-Dist: {project}`, with the version that it was built with",
            auditor.build.platform
        )));
    }
    // A file that links a framework's libraries depends on its CUDA, whoever brings NVIDIA's.
    let linked = wheel.binaries.iter().flat_map(|binary| &binary.object.needed);
    let linked = linked.filter_map(|library| PROJECTS.framework_with(library));
    for project in linked.chain(auditor.provided_by.iter().map(String::as_str)).collect::<BTreeSet<_>>() {
        let requirements = on(project);
        let Some(first) = requirements.first().map(|requirement| &requirement.text) else { continue };
        let has_floor = requirements.iter().any(|each| each.lowest().is_some());
        let any_would_do = || {
            Trouble::Warning(format!(
                "any {project} would do for `{first}`, even one for another CUDA; require the version that it was built with"
            ))
        };
        match other_cuda(auditor, wheel, project, first, &together(project)) {
            Some(trouble) if has_floor || trouble.is_problem() => findings.add(trouble),
            _ if !has_floor => findings.add(any_would_do()),
            _ => {}
        }
    }
    let could_provide = |project: &&String| !auditor.provided_by.contains(*project) && !on(project).is_empty();
    findings.could_provide.extend(PROJECTS.frameworks.keys().filter(could_provide).cloned());
    auditor.provided_by.iter().map(|project| (project.as_str(), together(project))).collect()
}

/// What is wrong if the requirement `text` allows versions of a framework that are for a CUDA that the wheel is not.
fn other_cuda(auditor: &Auditor, wheel: &BuiltWheel, project: &str, text: &str, versions: &Allowed) -> Option<Trouble> {
    let (framework, cuda) = PROJECTS.frameworks.get(project).zip(auditor.build.cuda().map(Version::major))?;
    if framework.is_never_for(cuda, versions) {
        return Some(Trouble::Warning(format!(
            "for `{text}`, pip takes a {project} that is not for CUDA {cuda}, unless users name another index"
        )));
    }
    let is_served =
        |major: &u32| *major == cuda || wheel.binaries.iter().any(|binary| binary.cuda_major == Some(*major));
    let others: Vec<_> = framework.cuda_majors_of(versions).into_iter().filter(|major| !is_served(major)).collect();
    let right = framework.versions_for(cuda).map(|range| format!(", within `{project}{range}`")).unwrap_or_default();
    // pip takes the newest version, but keeps an older one that is installed.
    match others.iter().find(|major| **major > cuda) {
        Some(later) => Some(Trouble::Problem(format!(
            "the wheel is for CUDA {cuda}, but `{text}` lets pip take `{project}{}`, which brings CUDA {later}; \
             give it a ceiling{right}",
            framework.versions_for(*later)?
        ))),
        None => (!others.is_empty()).then(|| {
            Trouble::Warning(format!(
                "the wheel is for CUDA {cuda}, but `{text}` lets pip keep a {project} for CUDA {}; raise its floor{right}",
                report::list(others)
            ))
        }),
    }
}
