//! A selection for one build: one platform, on one machine.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use super::Selection;
use crate::base::hint::{Hint, Setting};
use crate::base::report;
use crate::catalog::{Platform, Product};
use crate::machine::discover::PythonEnvironment;
use crate::machine::discover::python::Distribution;
use crate::machine::host_compiler::HostCompilers;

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
    /// The machine's own compilers. With these, a pinned gcc is taken if nvcc would refuse them.
    pub compilers: Option<Arc<HostCompilers>>,
    /// Whether the CUDA runtime's library comes with its stub, so that a build can start the programs that it makes.
    pub has_real_runtime: bool,
    /// The toolkit that is meant. There is none if other versions than the project file's are given.
    pub toolkit: Option<String>,
    /// What the project file selects, before any flag or variable.
    pub declared: Option<Arc<Declared>>,
}

#[derive(Debug)]
pub struct Declared {
    pub file: PathBuf,
    pub selection: Selection,
}

impl Declared {
    /// The compilers, providers and overrides of the selection that the file does not state.
    pub fn choices_lacking(&self, selection: &Selection) -> Vec<Setting> {
        let settings =
            |one: &Selection| Selection { overrides: one.overrides.clone(), ..one.only_choices() }.settings();
        let stated = settings(&self.selection);
        settings(selection).into_iter().filter(|setting| !stated.contains(setting)).collect()
    }

    pub fn way_to_state(&self, settings: &[Setting]) -> String {
        let line = |Setting { flag, value }: &Setting| {
            let value = toml::Value::from(value.clone().unwrap_or_default());
            match flag.trim_start_matches('-') {
                "override" => format!("overrides = [{value}]"),
                key => format!("{key} = {value}"),
            }
        };
        format!("write {} into {}", report::join(settings.iter().map(line), " and "), self.file.display())
    }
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
            compilers: None,
            has_real_runtime: false,
            toolkit: None,
            declared: None,
        };
        platforms.map(on).collect()
    }

    /// The same build, of another selection.
    pub fn with(&self, selection: Selection) -> Self {
        Self { selection, ..self.clone() }
    }

    /// The component's wheel in the Python environment. It is of no use to a build for another CPU.
    pub fn installed(&self, component: &str) -> Option<&Distribution> {
        let wheel = self.environment.as_ref()?.libraries.get(component).filter(|found| found.is_wheel())?;
        (self.platform_of(wheel.product).cpu() == self.host.cpu()).then_some(wheel)
    }

    pub fn platform_of(&self, product: Product) -> Platform {
        self.product_platforms.get(&product).copied().unwrap_or(self.platform)
    }

    /// Whether the project file asks for a Python environment that this machine does not have.
    pub fn lacks_environment(&self) -> bool {
        self.python.is_none() && self.declared.as_ref().is_some_and(|declared| declared.selection.python.is_some())
    }

    /// What to do so that a lock covers this request with `more` settings. A toolkit takes them only from its file.
    pub fn way_to_lock(&self, more: &[Setting]) -> String {
        let Some(declared) = self.declared.as_ref().filter(|_| self.toolkit.is_some()) else {
            return format!("run {}", self.lock_command(more));
        };
        let mut lacking = [declared.choices_lacking(&self.selection), more.to_vec()].concat();
        lacking.retain(|setting| !declared.selection.settings().contains(setting));
        match lacking.is_empty() {
            true => format!("run {}", self.lock_command(&[])),
            false => format!("{}, and run {}", declared.way_to_state(&lacking), self.lock_command(&[])),
        }
    }

    /// The command that makes a lock cover this request, with `more` settings at its end.
    pub fn lock_command(&self, more: &[Setting]) -> Hint {
        let mut settings = match self.declared.as_ref().filter(|_| self.toolkit.is_some()) {
            // The project file gives the rest.
            Some(declared) => {
                let with = self.named().filter(|name| !declared.selection.names(name)).cloned().collect();
                Selection { with, ..Selection::default() }.settings()
            }
            None => self.settings(),
        };
        if self.platforms.len() > 1 {
            let all = self.platforms.iter().map(|platform| platform.variable_value());
            settings.push(Setting::new("--platform", report::join(all, ",")));
        } else if self.platform != self.host {
            settings.push(Setting::new("--platform", self.platform.variable_value()));
        }
        settings.retain(|setting| more.iter().all(|other| other.flag != setting.flag));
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
