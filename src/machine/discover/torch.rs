//! Which torch an environment has, and what that was built for.

use std::path::PathBuf;

use super::site::DistInfo;
use crate::catalog::Version;

#[derive(Clone, Debug)]
pub struct Torch {
    /// As pip knows it, such as `2.11.0` or `2.11.0+cu128`.
    pub version: String,
    /// Such as 13.0. `None` for a build without CUDA.
    pub cuda: Option<Version>,
    /// Whether it is a build for AMD's GPUs.
    pub is_for_rocm: bool,
}

impl Torch {
    /// Reads `torch/version.py`, since importing torch takes seconds. Some of conda's builds have no `.dist-info`.
    pub(super) fn find(search_path: &[PathBuf], installed: Option<&DistInfo>) -> Option<Self> {
        let text = search_path.iter().find_map(|site| std::fs::read_to_string(site.join("torch/version.py")).ok());
        let value_of = |wanted: &str| {
            let mut assignments = text.as_deref()?.lines().filter_map(|line| line.split_once('='));
            let (_, value) = assignments.find(|(name, _)| name.split(':').next().map(str::trim) == Some(wanted))?;
            Some(value.trim().trim_matches(['\'', '"']))
        };
        let version = installed.map(|found| found.version.as_str()).or_else(|| value_of("__version__"))?.to_owned();
        let cuda = match value_of("cuda") {
            Some(value) => value.parse().ok(),
            None if version.ends_with("+cpu") => None,
            None => return None,
        };
        Some(Self { version, cuda, is_for_rocm: value_of("hip").is_some_and(|hip| hip != "None") })
    }
}
