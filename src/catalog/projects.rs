//! What the wheels of other projects, such as torch, install and load of NVIDIA's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::requirement::Allowed;

/// The table `third_party/nvidia/projects.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Projects {
    pub toolkit_extras_bring_needs: Vec<String>,
    pub frameworks: BTreeMap<String, Framework>,
}

/// A project that extensions import first, and so rely on for NVIDIA's libraries.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Framework {
    /// The components that it installs, and loads when it is imported.
    loads: Vec<String>,
    /// For some of those, the versions of the project that do not.
    except_in: BTreeMap<String, String>,
    /// For each CUDA major, the versions whose usual wheel is built for it.
    cuda_majors: BTreeMap<String, String>,
}

pub static PROJECTS: LazyLock<Projects> =
    LazyLock::new(|| toml::from_str(include_str!("../../third_party/nvidia/projects.toml")).expect("the table parses"));

impl Framework {
    /// Whether every one of these versions loads the component.
    pub fn loads(&self, component: &str, versions: &Allowed) -> bool {
        self.loads.iter().any(|name| name == component) && !self.may_omit(component, versions)
    }

    /// Whether one of these versions is known not to load a component that others load.
    pub fn may_omit(&self, component: &str, versions: &Allowed) -> bool {
        self.except_in.get(component).is_some_and(|exceptions| overlap(exceptions, versions))
    }

    /// Whether the usual wheels of these versions are all for other CUDA majors.
    pub fn is_never_for(&self, cuda_major: u32, versions: &Allowed) -> bool {
        self.cuda_majors.get(&cuda_major.to_string()).is_some_and(|fitting| !overlap(fitting, versions))
    }
}

fn overlap(specifiers: &str, versions: &Allowed) -> bool {
    Allowed::parse(specifiers).expect("the table holds specifiers").and(versions).has_between(None, None)
}
