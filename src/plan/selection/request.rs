//! A selection for one build: one platform, on one machine.

use std::ops::Deref;
use std::sync::Arc;

use super::Selection;
use crate::base::hint::{Hint, Setting};
use crate::base::report;
use crate::catalog::{Platform, Product};
use crate::machine::discover::PythonEnvironment;
use crate::machine::discover::python::Distribution;

#[derive(Clone, Debug)]
pub struct Request {
    pub selection: Selection,
    pub platform: Platform,
    /// The machine that runs the compiler.
    pub host: Platform,
    /// What `cudapin lock` needs besides the selection, such as `--lock FILE`, to act on the same lock and sources.
    pub lock_settings: Vec<Setting>,
    /// What `python` names, if its files may be used.
    pub environment: Option<Arc<PythonEnvironment>>,
    pub basis: Basis,
}

/// How much of a selection the project file gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    ProjectAlone,
    /// Flags or variables change some of it.
    Project,
    /// No project file gives a version.
    Other,
}

impl Request {
    /// One for each platform of the selection, and so at least one.
    pub fn each_of(selection: &Selection, lock_settings: &[Setting]) -> Vec<Self> {
        let host = Platform::host();
        let platforms = selection.platforms.iter().copied().chain(selection.platforms.is_empty().then_some(host));
        let on = |platform| Self {
            selection: selection.clone(),
            platform,
            host,
            lock_settings: lock_settings.to_vec(),
            environment: None,
            basis: Basis::Other,
        };
        platforms.map(on).collect()
    }

    /// The same build, of another selection.
    pub fn with(&self, selection: Selection) -> Self {
        let environment = self.environment.clone().filter(|_| selection.python.is_some());
        Self { selection, lock_settings: self.lock_settings.clone(), environment, ..*self }
    }

    /// The component's wheel in the Python environment. It is of no use to a build for another CPU.
    pub fn installed(&self, component: &str) -> Option<&Distribution> {
        let wheel = self.environment.as_ref()?.libraries.get(component)?;
        (self.platform_of(wheel.product).cpu() == self.host.cpu()).then_some(wheel)
    }

    pub fn platform_of(&self, product: Product) -> Platform {
        self.product_platforms.get(&product).copied().unwrap_or(self.platform)
    }

    /// The command that makes a lock cover this request, with `more` settings at its end.
    pub fn lock_command(&self, more: &[Setting]) -> Hint {
        let mut settings = self.settings();
        if self.platforms.len() > 1 {
            let all = self.platforms.iter().map(|platform| platform.variable_value());
            settings.push(Setting::new("--platform", report::join(all, ",")));
        } else if self.platform != self.host {
            settings.push(Setting::new("--platform", self.platform.variable_value()));
        }
        settings.extend(self.lock_settings.iter().chain(more).cloned());
        Hint::Command("lock".into(), settings)
    }
}

impl Deref for Request {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        &self.selection
    }
}
