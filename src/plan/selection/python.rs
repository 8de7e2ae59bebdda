//! The weakest origin: the versions of what is installed in a Python environment.

use std::collections::BTreeMap;

use super::Selection;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Product, Version};
use crate::machine::discover::PythonEnvironment;

/// Some CUDA releases, each with its version of the installed libraries.
pub type Releases = BTreeMap<Version, BTreeMap<String, Version>>;

impl Selection {
    /// Fills in the versions that are still open, and completes those that are short.
    pub fn or_installed(mut self, environment: &PythonEnvironment, releases: &Releases) -> Result<Self> {
        let release = self.adopt_release(environment, releases)?;
        for (name, wheel) in &environment.libraries {
            let is_named = self.names(name);
            if self.override_of(name).is_some() || self.locals.contains_key(&wheel.product) {
                continue;
            }
            let typed = if wheel.product != Product::CUDA {
                if !(is_named || self.components.is_empty() || self.has(wheel.product)) {
                    continue;
                }
                self.versions.entry(wheel.product).or_insert_with(|| wheel.version.clone())
            } else {
                let Some(release) = &release else { continue };
                let usual = releases.get(release).and_then(|versions| versions.get(name));
                if usual.is_some_and(|usual| usual.numbers() == wheel.version.numbers()) {
                    continue;
                }
                self.component_versions.entry(name.clone()).or_insert_with(|| wheel.version.clone())
            };
            if typed.may_mean(&wheel.version) {
                *typed = wheel.version.clone();
            } else {
                let (prefix, installed) = (environment.interpreter.prefix.display(), &wheel.version);
                let what = if wheel.product == Product::CUDA { name.clone() } else { wheel.product.to_string() };
                report::warn(format!(
                    "taking {what} {typed} as asked, although {prefix} has {installed}, so the result may not load there"
                ));
            }
        }
        Ok(self)
    }

    /// Sets the CUDA release, and returns it unless a stronger origin has chosen another toolkit than the installed one.
    fn adopt_release(&mut self, environment: &PythonEnvironment, releases: &Releases) -> Result<Option<Version>> {
        let (name, installed) = (environment.interpreter.prefix.display(), installed_releases(environment, releases));
        let stated = self.versions.get(&Product::CUDA);
        let release = match (stated, installed.first()) {
            _ if self.locals.contains_key(&Product::CUDA) => return Ok(None),
            (None, Some(best)) => best,
            (Some(stated), None) => stated,
            (Some(stated), Some(best)) => match installed.iter().find(|release| stated.may_mean(release)) {
                Some(release) => release,
                None if best.may_mean(stated) => stated,
                None => {
                    report::warn(format!("taking CUDA {stated} as asked, although {name} has the runtime of {best}"));
                    return Ok(None);
                }
            },
            (None, None) => {
                let projects = report::first_few(environment.libraries.values().map(|wheel| &wheel.project));
                return Err(Error::not_found(format!(
                    "{name} has {projects}, but no CUDA runtime to tell the release"
                ))
                .with_hint(format!("install the runtime's wheel there, or give {} too", hint::name("--cuda"))));
            }
        }
        .clone();
        self.versions.insert(Product::CUDA, release.clone());
        Ok(Some(release))
    }
}

/// The releases that have the installed runtime, or that torch was built for. The one that fits the rest of the environment best comes first.
fn installed_releases(environment: &PythonEnvironment, releases: &Releases) -> Vec<Version> {
    let Some(series) = environment.cuda_series() else { return Vec::new() };
    let has = |release: &Version, name: &String| {
        releases[release].get(name).map(Version::numbers) == Some(environment.libraries[name].version.numbers())
    };
    let named = environment.toolkit.as_ref().map(Version::release);
    let fit = |release: &Version| {
        (Some(release) == named.as_ref(), environment.libraries.keys().filter(|name| has(release, name)).count())
    };
    let has_runtime = |release: &&Version| environment.runtime().is_none_or(|runtime| has(release, &runtime.component));
    let mut found: Vec<_> = releases.keys().filter(has_runtime).cloned().collect();
    found.sort_by_key(fit);
    found.reverse();
    if found.is_empty() {
        // No table has this runtime yet, but its first two numbers are those of its release.
        found.push(named.filter(|named| series.may_mean(named)).unwrap_or(series));
    }
    found
}
