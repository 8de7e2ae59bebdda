//! What the wheels of other projects, such as torch, install and load of NVIDIA's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Version;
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
    /// Its own libraries that extensions link.
    pub libraries: Vec<String>,
    /// The library that it opens with `RTLD_GLOBAL`, so that extensions need not link what that one needs.
    pub global_library: String,
    /// The projects that are released with it, and work only with the version of their own release.
    companions: BTreeMap<String, Companion>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Companion {
    major: u32,
    /// Its minor version less the framework's.
    minor_offset: u32,
    /// The framework's minor version whose companion serves the later ones too.
    stable_since: u32,
}

pub static PROJECTS: LazyLock<Projects> =
    LazyLock::new(|| toml::from_str(include_str!("../../third_party/nvidia/projects.toml")).expect("the table parses"));

impl Projects {
    /// The framework that a library such as `libc10.so` belongs to.
    pub fn framework_with(&self, library: &str) -> Option<&str> {
        let has_it = |(_, framework): &(&String, &Framework)| framework.libraries.iter().any(|own| own == library);
        self.frameworks.iter().find(has_it).map(|(project, _)| project.as_str())
    }
}

impl Framework {
    /// The versions whose usual wheel is built for a CUDA major, such as `>=2.1,<2.11`.
    pub fn versions_for(&self, cuda_major: u32) -> Option<&str> {
        self.cuda_majors.get(&cuda_major.to_string()).map(String::as_str)
    }

    /// The CUDA majors of the usual wheels of these versions, in ascending order.
    pub fn cuda_majors_of(&self, versions: &Allowed) -> Vec<u32> {
        let fitting = self.cuda_majors.iter().filter(|(_, specifiers)| overlap(specifiers, versions));
        fitting.filter_map(|(major, _)| major.parse().ok()).collect()
    }

    pub fn has_companion(&self, project: &str) -> bool {
        self.companions.contains_key(project)
    }

    /// A requirement for the release of a companion that goes with this version of the framework.
    pub fn companion_for(&self, project: &str, version: &Version) -> Option<String> {
        let Companion { major, minor_offset, stable_since } = self.companions.get(project)?;
        Some(match version.minor() {
            minor if minor > *stable_since => format!("{project}>={major}.{}", stable_since + minor_offset),
            minor => format!("{project}=={major}.{}.*", minor + minor_offset),
        })
    }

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
