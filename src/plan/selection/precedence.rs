//! How the variables of a `.bazelrc` take precedence over those of the environment.

use std::collections::BTreeMap;

use super::flags::{self, Key};
use crate::base::report;
use crate::base::variables::{Given, Variables, read};

impl Variables {
    /// Lets the variables of a `.bazelrc` replace those of the environment. An empty one unsets its namesake.
    pub fn add_bazelrc(&mut self, bazelrc: BTreeMap<String, Given>, has_flag: impl Fn(&Key) -> bool) {
        for (name, ours, file) in self.differences_from(&bazelrc, has_flag) {
            report::warn(format!(
                "{name}={} in the environment is ignored, since {} sets {:?}, which Bazel would take too",
                ours.value, file.origin, file.value
            ));
        }
        self.environment.retain(|name, _| !bazelrc.contains_key(name));
        self.bazelrc = bazelrc;
    }

    /// Each version that the environment and a `.bazelrc` give differently, unless a flag decides it.
    pub fn differences_from(
        &self,
        bazelrc: &BTreeMap<String, Given>,
        has_flag: impl Fn(&Key) -> bool,
    ) -> Vec<(&'static str, Given, Given)> {
        let names = flags::all()
            .iter()
            .filter(|flag| !has_flag(&flag.key))
            .map(|flag| flag.variable.as_str())
            .filter(|name| name.starts_with("HERMETIC_"));
        let both = names.filter_map(|name| Some((name, read(&self.environment, name)?, read(bazelrc, name)?)));
        both.filter(|(_, ours, file)| ours.value != file.value).collect()
    }
}
