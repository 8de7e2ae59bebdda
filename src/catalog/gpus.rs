//! Which GPUs each CUDA release can compile for, from `third_party/nvidia/gpus.toml`.

use std::collections::BTreeMap;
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
    gpus: BTreeMap<String, Gpu>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suffix {
    since: Version,
    oldest_gpu: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Gpu {
    since: Option<Version>,
    before: Option<Version>,
    renamed: Option<String>,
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
        Some(Gpu { before: Some(before), renamed, .. }) if cuda.is_at_least(before) => match renamed {
            Some(renamed) => format!("since CUDA {before} that GPU is called {}", name.replace(number, renamed)),
            None => format!("CUDA {before} dropped that GPU"),
        },
        Some(Gpu { since, .. }) => {
            let since = since.iter().chain(suffix_since).max().filter(|since| !cuda.is_at_least(since))?;
            format!("it needs CUDA {since} or later")
        }
    };
    Some(format!("CUDA {cuda} has no {name}: {reason}"))
}
