//! Which GPUs each CUDA release can compile for, and which code each GPU runs, from `third_party/nvidia/gpus.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Version;

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../../third_party/nvidia/gpus.toml")).expect("the table parses"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// A later release may know GPUs that the table does not.
    complete_before: Version,
    suffixes: BTreeMap<char, Suffix>,
    gpus: BTreeMap<String, Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suffix {
    since: Version,
    oldest_gpu: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    since: Option<Version>,
    before: Option<Version>,
    renamed: Option<String>,
    models: Option<String>,
    #[serde(default)]
    tegra: bool,
    #[serde(default)]
    common: bool,
}

/// A compute capability, such as 90 for 9.0. It prints as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpu(pub u32);

/// What code was compiled for. It prints as `90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    pub gpu: Gpu,
    /// `a` for that GPU alone, and `f` for its family.
    pub suffix: Option<char>,
}

impl Gpu {
    /// The GPU of a name such as `sm_90a` or `compute_120`.
    pub fn named(name: &str) -> Option<Self> {
        name.split_once('_')?.1.trim_end_matches(char::is_alphabetic).parse().ok().map(Self)
    }

    pub fn common() -> impl Iterator<Item = Self> {
        TABLE.gpus.iter().filter(|(_, row)| row.common).filter_map(|(number, _)| number.parse().ok().map(Self))
    }

    /// Such as `H100, H200`.
    pub fn models(self) -> Option<&'static str> {
        self.row()?.models.as_deref()
    }

    /// Such as `sm_90 (H100, H200)`.
    pub fn title(self) -> String {
        self.models().map_or_else(|| self.to_string(), |models| format!("{self} ({models})"))
    }

    /// The first CUDA release that knows it, unless that is older than the table.
    pub fn since(self) -> Option<&'static Version> {
        self.row()?.since.as_ref()
    }

    /// The CUDA release that dropped it, if `cuda` is that one or later.
    pub fn dropped_by(self, cuda: &Version) -> Option<&'static Version> {
        self.row().filter(|row| row.renamed.is_none())?.before.as_ref().filter(|before| cuda.is_at_least(before))
    }

    fn row(self) -> Option<&'static Row> {
        TABLE.gpus.get(&self.0.to_string())
    }

    fn is_tegra(self) -> bool {
        self.row().is_some_and(|row| row.tegra)
    }
}

impl Architecture {
    /// Machine code also runs on the later GPUs of its generation.
    pub fn machine_code_runs_on(self, gpu: Gpu) -> bool {
        let is_later_in_generation = gpu.0 / 10 == self.gpu.0 / 10 && gpu > self.gpu;
        gpu == self.gpu
            || (is_later_in_generation && self.suffix != Some('a') && !gpu.is_tegra() && !self.gpu.is_tegra())
    }

    /// The driver compiles plain PTX for any later GPU.
    pub fn ptx_runs_on(self, gpu: Gpu) -> bool {
        if self.suffix.is_some() { self.machine_code_runs_on(gpu) } else { gpu >= self.gpu }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.gpu.0, String::from_iter(self.suffix))
    }
}

/// The oldest GPU whose name may end in this letter, such as 90 for `a`.
pub fn oldest_with_suffix(letter: char) -> Option<u32> {
    Some(TABLE.suffixes.get(&letter)?.oldest_gpu)
}

/// Why nvcc of this release would refuse a compute capability such as `sm_90a`, if it would.
pub fn refusal(name: &str, cuda: &Version) -> Option<String> {
    let (_, spelled) = name.split_once('_')?;
    let number = spelled.trim_end_matches(char::is_alphabetic);
    let suffix_since = spelled.chars().last().and_then(|letter| Some(&TABLE.suffixes.get(&letter)?.since));
    let reason = match TABLE.gpus.get(number) {
        None if cuda.is_at_least(&TABLE.complete_before) => return None,
        None => "no release up to this one knows that GPU".to_owned(),
        Some(Row { before: Some(before), renamed, .. }) if cuda.is_at_least(before) => match renamed {
            Some(renamed) => format!("since CUDA {before} that GPU is called {}", name.replace(number, renamed)),
            None => format!("CUDA {before} dropped that GPU"),
        },
        Some(Row { since, .. }) => {
            let since = since.iter().chain(suffix_since).max().filter(|since| !cuda.is_at_least(since))?;
            format!("it needs CUDA {since} or later")
        }
    };
    Some(format!("CUDA {cuda} has no {name}: {reason}"))
}
