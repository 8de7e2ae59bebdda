//! What a plan repository holds for `cuda_requirements` and `cuda_audit_test`.

use std::collections::{BTreeMap, BTreeSet};

use super::starlark::{GENERATED, literal};
use crate::base::error::Result;
use crate::base::report;
use crate::emit::manifest::Manifest;
use crate::plan::resolve::{Plan, Planned};

/// `plan` is the toolkit's. A build can also link components that are taken only when named, which `others` holds.
pub fn wheel_files<'a>(plan: &Plan, others: impl Iterator<Item = &'a Planned>) -> Result<[(&'static str, String); 2]> {
    let mut plan = plan.clone();
    for other in others.filter(|other| other.component.wheel_library_folder().is_some()) {
        if find(&plan, &other.component.name).is_none() {
            plan.components.push(other.clone());
        }
    }
    let in_wheels = plan.components.iter().filter(|planned| own_requirement(planned).is_some());
    let requirements: BTreeMap<_, _> =
        in_wheels.map(|planned| (&planned.component.name, requirements(&plan, planned))).collect();
    Ok([
        ("wheel_manifest.json", report::json(&Manifest::of(&plan))?),
        ("wheel.bzl", format!("\"\"\"{GENERATED}\"\"\"\n\nREQUIREMENTS = {}\n", literal(&requirements))),
    ])
}

fn find<'a>(plan: &'a Plan, name: &str) -> Option<&'a Planned> {
    plan.components.iter().find(|planned| planned.component.name == name)
}

fn own_requirement(planned: &Planned) -> Option<&String> {
    planned.component.wheel_library_folder().and(planned.requirement.as_ref())
}

/// NVIDIA's wheels require each other loosely or not at all, so a wheel must also require what its libraries need.
fn requirements<'a>(plan: &'a Plan, planned: &'a Planned) -> BTreeSet<&'a String> {
    let deps = &planned.component.deps;
    let below = deps.needs.iter().chain(&deps.loads).filter_map(|name| find(plan, name));
    below.flat_map(|other| requirements(plan, other)).chain(own_requirement(planned)).collect()
}
