//! What pip installs with a wheel, for each Python and each of the wheel's extras.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{Findings, Trouble};
use super::requirements::{Judged, Verdict};
use super::wheel::BuiltWheel;
use super::{Auditor, frameworks};
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::projects::PROJECTS;
use crate::catalog::requirement::{Allowed, MarkerValues, Requirement, TOOLKIT_PROJECT, split_cuda_suffix};
use crate::catalog::{Component, Product, Version};

/// Each is evaluated under each extra, so the time grows with the square.
const MAX_REQUIREMENTS: usize = 500;

/// How a binary gets a library.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    /// It is in `DT_NEEDED`, and the loader must find it by an rpath.
    Linked,
    /// It is in `DT_NEEDED`, and the package loads it first.
    Preloaded,
    /// One of the binary's strings names it, presumably for `dlopen`.
    Named,
}

pub struct Installs<'a> {
    auditor: &'a Auditor<'a>,
    requirements: Vec<Judged>,
    installs: Vec<Install>,
    /// Each project of `--provided-by`, with the versions that the wheel allows for each Python.
    bringers: BTreeMap<&'a str, Vec<Allowed>>,
}

/// One way to run `pip install`.
struct Install {
    /// The minor version of Python 3.
    python: u32,
    extra: Option<String>,
    /// The indexes of the requirements that pip then follows.
    followed: BTreeSet<usize>,
}

impl<'a> Installs<'a> {
    pub fn new(auditor: &'a Auditor<'a>, wheel: &BuiltWheel, findings: &mut Findings) -> Result<Self> {
        let mut parsed = Vec::new();
        for line in &wheel.requirements {
            match Requirement::parse(line) {
                Some(requirement) => parsed.push(requirement),
                None => findings.add(Trouble::Problem(format!(
                    "`{line:.200}` is not a valid requirement, so pip refuses the wheel; correct it"
                ))),
            }
        }
        let requirements: Vec<_> =
            parsed.iter().filter_map(|each| Judged::new(each, &auditor.build)).take(MAX_REQUIREMENTS + 1).collect();
        if requirements.len() > MAX_REQUIREMENTS {
            return Err(Error::audit(format!(
                "the wheel has more than {MAX_REQUIREMENTS} requirements on NVIDIA's wheels"
            ))
            .with_hint("look for the step of the build that repeats them"));
        }
        let extras: BTreeSet<_> = requirements.iter().flat_map(|each| each.requirement.conditional_extras()).collect();
        let (mut installs, mut bringers) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for &python in &wheel.pythons {
            let values = MarkerValues::new(auditor.build.platform, python);
            for (project, versions) in frameworks::check(auditor, wheel, &parsed, &values, findings) {
                bringers.entry(project).or_default().push(versions);
            }
            for extra in [None].into_iter().chain(extras.iter().cloned().map(Some)) {
                let applies = |index: &usize| requirements[*index].requirement.applies(&values, extra.as_deref());
                installs.push(Install { python, followed: (0..requirements.len()).filter(applies).collect(), extra });
            }
        }
        let mut all = Self { auditor, requirements, installs, bringers };
        let verdicts: Vec<_> = (0..all.requirements.len()).map(|index| all.verdict_with_marker(index)).collect();
        for (judged, verdict) in all.requirements.iter_mut().zip(verdicts) {
            judged.verdict = verdict;
        }
        Ok(all)
    }

    /// The project of `--provided-by` that brings a component. One that the table does not list is believed.
    pub fn bringer_of(&self, component: &Component) -> Option<&'a str> {
        let brings = |(project, versions): &(&&str, &Vec<Allowed>)| {
            let framework = PROJECTS.frameworks.get(**project);
            framework.is_none_or(|framework| versions.iter().all(|each| framework.loads(&component.name, each)))
        };
        self.bringers.iter().find(brings).map(|(project, _)| *project)
    }

    /// Whether the component's libraries are in Python's process before the wheel's own.
    pub fn is_loaded_first(&self, component: &Component) -> bool {
        self.auditor.preloaded.contains(&component.name) || self.bringer_of(component).is_some()
    }

    /// Whether pip may install any of NVIDIA's wheels for it.
    pub fn requires_any(&self) -> bool {
        self.installs.iter().any(|install| !install.followed.is_empty())
    }

    fn verdict_with_marker(&self, index: usize) -> Verdict {
        let judged = &self.requirements[index];
        let is_right = |other: &usize| {
            let other = &self.requirements[*other];
            other.verdict != Verdict::OtherCudaMajor && other.base() == judged.base()
        };
        let (with, without): (Vec<_>, Vec<_>) =
            self.installs.iter().partition(|install| install.followed.contains(&index));
        if with.is_empty() {
            return Verdict::Inapplicable;
        }
        let is_alternative = judged.verdict == Verdict::OtherCudaMajor
            && with.iter().all(|install| install.extra.is_some())
            && without.iter().any(|install| install.followed.iter().any(is_right));
        if is_alternative { Verdict::Alternative } else { judged.verdict }
    }

    fn suppliers(&self, install: &Install, component: &Component) -> Vec<&Judged> {
        let followed = install.followed.iter().map(|index| &self.requirements[*index]);
        followed.filter(|judged| judged.versions_of(component).is_some()).collect()
    }

    /// For each Python, the plain install if it brings the component, and else those of the extras that do.
    fn bringing(&self, component: &Component) -> Vec<&Install> {
        let all: Vec<_> =
            self.installs.iter().filter(|install| !self.suppliers(install, component).is_empty()).collect();
        let is_plain_too = |python| all.iter().any(|install| install.python == python && install.extra.is_none());
        all.iter().copied().filter(|install| install.extra.is_none() || !is_plain_too(install.python)).collect()
    }

    /// Whether pip may install a version of the component from `from` on and below `until`.
    pub fn may_install(&self, component: &Component, from: &Version, until: Option<&Version>) -> bool {
        let allows = |install: &&Install| {
            together(&self.suppliers(install, component), component).has_between(Some(from), until)
        };
        self.bringing(component).iter().any(allows)
    }

    /// Judges how the wheel requires a library and all that it needs. Also returns the outcome in words.
    pub fn check(&self, library: &str, component: &Component, access: Access) -> (String, BTreeSet<Trouble>) {
        let build = &self.auditor.build;
        let Some(right) = build.of(component).and_then(|built| built.requirement.as_ref()) else {
            return ("the manifest has no wheel for it".into(), BTreeSet::new());
        };
        let bringing = self.bringing(component);
        let lacking: BTreeSet<_> = self.installs.iter().map(|install| install.python).collect();
        if let Some(python) = lacking.iter().find(|python| bringing.iter().all(|install| install.python != **python)) {
            let on_python = if bringing.is_empty() { String::new() } else { format!(" with Python 3.{python}") };
            let is_conditional = self.requirements.iter().any(|judged| judged.versions_of(component).is_some());
            let place = if is_conditional {
                format!(" on {}{on_python}, by its marker", build.platform)
            } else {
                String::new()
            };
            let text = format!("but the wheel does not require it{place}; add `Requires-Dist: {}`", right.text);
            // A package that loads libraries itself may treat some as optional, but not all of them.
            let trouble = if access == Access::Linked || (!self.requires_any() && self.auditor.provided_by.is_empty()) {
                Trouble::Problem(text)
            } else {
                Trouble::Warning(format!("{text}, unless users install it themselves"))
            };
            return ("it is not required".into(), [trouble].into());
        }

        let mut troubles = BTreeSet::new();
        let needs = if access == Access::Named { Vec::new() } else { build.needs_of(library) };
        for install in &bringing {
            let own = self.check_versions(&self.suppliers(install, component), component, access);
            troubles.extend(own.map(|(is_problem, text)| Trouble::new(is_problem, format!("but {text}"))));
            for (needed, other) in needs.iter().filter(|(_, other)| self.bringer_of(other).is_none()) {
                let Some(right) = build.of(other).and_then(|built| built.requirement.as_ref()) else { continue };
                let fault = match &self.suppliers(install, other)[..] {
                    [] => Some((
                        true,
                        format!(
                            "the wheel does not require that, so pip may leave it out or keep an old one; add `Requires-Dist: {}`",
                            right.text
                        ),
                    )),
                    suppliers => self.check_versions(suppliers, other, access),
                };
                // A package that loads a library itself can test the versions of what that needs.
                troubles.extend(fault.map(|(is_problem, text)| {
                    Trouble::new(is_problem && access == Access::Linked, format!("and with it {needed}, but {text}"))
                }));
            }
        }
        let extras: BTreeSet<_> = bringing.iter().filter_map(|install| install.extra.as_ref()).collect();
        let outcome = if extras.is_empty() {
            "it is required".into()
        } else {
            let extras = report::join(extras.iter().map(|extra| format!("`{extra}`")), " or ");
            if access == Access::Linked {
                troubles.insert(Trouble::Warning(format!("which pip installs only with the extra {extras}")));
            }
            format!("it is required under the extra {extras}")
        };
        (outcome, troubles)
    }

    /// What is wrong with the versions that these requirements allow together, and whether that is a problem.
    fn check_versions(&self, suppliers: &[&Judged], component: &Component, access: Access) -> Option<(bool, String)> {
        if let Some(wrong) = suppliers.iter().find(|judged| judged.verdict.is_wrong()) {
            return Some((true, wrong.complaint(wrong.verdict)));
        }
        let (built, first) = (self.auditor.build.of(component)?, suppliers.first()?);
        let (version, ceiling) = built.version.as_ref().zip(built.ceiling.as_ref())?;
        let allowed = together(suppliers, component);
        // A package that opens a library at run time can test its version, and may well support older ones.
        if access != Access::Named && self.auditor.build.is_known() && allowed.has_between(None, Some(version)) {
            return Some((true, first.complaint(Verdict::AllowsLower)));
        }
        if !allowed.has_between(None, None) {
            let texts = report::join(suppliers.iter().map(|judged| format!("`{}`", judged.requirement.text)), " and ");
            return Some((true, format!("{texts} allow no version together; require only `{}`", first.right)));
        }
        // A toolkit wheel whose name has the CUDA major stays with that major's SONAME.
        let names_major = built.requirement.as_ref().is_some_and(|right| split_cuda_suffix(&right.project).1.is_some());
        let keeps_soname = component.wheel.keeps_soname || (component.product == Product::CUDA && names_major);
        // The correction keeps a floor that is higher than the build's.
        let own = &first.requirement;
        let floor = own.lowest().filter(|floor| own.project != TOOLKIT_PROJECT && floor > version);
        let right = floor.map_or(first.right.clone(), |floor| format!("{}>={floor},<{ceiling}", own.project));
        let text = format!(
            "`{}` has no ceiling below {ceiling}, so pip may take a library of another name or folder; require `{right}`",
            own.text
        );
        allowed.has_between(Some(ceiling), None).then_some((access != Access::Named && !keeps_soname, text))
    }

    /// Lists each requirement, and reports the faults that no binary has led to.
    pub fn list_requirements(&self, findings: &mut Findings) {
        for judged in &self.requirements {
            let (text, complaint) = (&judged.requirement.text, judged.complaint(judged.verdict));
            let outcome = match judged.verdict {
                Verdict::Inapplicable => "its marker leaves it out on this platform",
                Verdict::Alternative => "an alternative for another CUDA major",
                Verdict::Unchecked if !self.auditor.build.is_known() => "its version was not checked",
                Verdict::Unchecked => {
                    let warning =
                        format!("the version in `{text}` was not checked, because the manifest does not have it");
                    findings.add(Trouble::Warning(warning));
                    "its version was not checked"
                }
                _ if findings.blames(text) => "FAILED",
                Verdict::Agrees | Verdict::AllowsLower if !self.auditor.build.is_known() => {
                    "is for the wheel's CUDA major"
                }
                Verdict::Agrees => "agrees with the manifest",
                Verdict::AllowsLower => {
                    findings.add(Trouble::Warning(complaint));
                    "is for the right CUDA major, but allows older versions"
                }
                _ => {
                    findings.add(Trouble::Problem(format!("the requirement {complaint}")));
                    "FAILED"
                }
            };
            findings.checked += usize::from(![Verdict::Unchecked, Verdict::Inapplicable].contains(&judged.verdict));
            findings.lines.push(format!("requirement {text}: {outcome}"));
        }
    }
}

fn together(suppliers: &[&Judged], component: &Component) -> Allowed {
    suppliers.iter().filter_map(|judged| judged.versions_of(component)).fold(Allowed::default(), Allowed::and)
}
