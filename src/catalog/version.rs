//! Version numbers as NVIDIA writes them, and as people type them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::hint;

/// Any count of numbers (`13.3.3.3.1`, `575.57.08`), then perhaps `.post1`, `rc1` or `.dev5`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    numbers: Vec<u32>,
    stage: Stage,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Dev(u64),
    Candidate(u64),
    Final,
    Post(u64),
}

impl Version {
    pub fn major(&self) -> u32 {
        self.numbers[0]
    }

    pub fn minor(&self) -> u32 {
        self.numbers.get(1).copied().unwrap_or(0)
    }

    pub fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    /// Its first three numbers, by which NVIDIA names a release.
    pub fn release(&self) -> Self {
        let numbers: Vec<u32> = self.numbers.iter().copied().take(3).collect();
        Self { text: crate::base::report::join(&numbers, "."), numbers, stage: Stage::Final }
    }

    pub fn is_final(&self) -> bool {
        self.stage == Stage::Final
    }

    /// Whether a user who types `self` may mean `full`: `9.8` may mean `9.8.0.87`, never a pre-release.
    pub fn may_mean(&self, full: &Self) -> bool {
        let extends = self.is_final() && full.stage >= Stage::Final && full.numbers.starts_with(&self.numbers);
        extends || (self.numbers == full.numbers && self.stage == full.stage)
    }

    /// Whether the two agree in all the numbers that both have.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.numbers.iter().zip(&other.numbers).all(|(ours, theirs)| ours == theirs)
    }

    /// Compares numbers only, reading a missing one as 0.
    pub fn is_at_least(&self, other: &Self) -> bool {
        let padded = self.numbers.iter().chain(std::iter::repeat(&0));
        padded.take(other.numbers.len()).ge(&other.numbers)
    }
}

impl FromStr for Version {
    type Err = Error;

    /// Accepts quotes, spaces, a leading `v` and NCCL's tag spelling `2.28.9-1`.
    fn from_str(typed: &str) -> Result<Self> {
        let lower = typed.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'').to_ascii_lowercase();
        let bare = lower.strip_prefix('v').unwrap_or(&lower);
        let text = match bare.rsplit_once('-') {
            Some((version, build)) if number::<u32>(build).is_some() && version.matches('.').count() >= 2 => version,
            _ => bare,
        };
        let parse = || {
            let (numbers, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let (numbers, stage) = match suffix.split_at(suffix.find(char::is_numeric).unwrap_or(0)) {
                ("", "") => (numbers, Stage::Final),
                ("post", post) => (numbers.strip_suffix('.')?, Stage::Post(number(post)?)),
                ("rc", candidate) => (numbers, Stage::Candidate(number(candidate)?)),
                ("dev", dev) => (numbers.strip_suffix('.')?, Stage::Dev(number(dev)?)),
                _ => return None,
            };
            let numbers = numbers.split('.').map(number).collect::<Option<_>>()?;
            Some(Self { numbers, stage, text: text.to_owned() })
        };
        parse().ok_or_else(|| {
            Error::request(format!("{typed:?} is not a version")).with_hint(format!(
                "write numbers and dots, such as 13.0.2; {} prints the known versions",
                hint::command("list")
            ))
        })
    }
}

fn number<T: FromStr>(digits: &str) -> Option<T> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl TryFrom<String> for Version {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn orders_by_number_then_stage() {
        let ascending =
            ["9.2.0", "9.10.0.1.dev7", "9.10.0.1rc1", "9.10.0.1", "9.10.0.1.post1", "575.57.08"].map(version);
        assert!(ascending.is_sorted());
    }

    #[test]
    fn a_short_version_means_whole_numbers_and_no_dev_build() {
        assert!(version("9.8.0").may_mean(&version("9.8.0.87")));
        assert!(!version("9.1").may_mean(&version("9.10.0")));
        assert!(!version("9.26.0").may_mean(&version("9.26.0.33.dev6")));
        assert!(version("9.26.0.33.dev6").may_mean(&version("9.26.0.33.dev6")));
    }

    #[test]
    fn refuses_what_is_no_version() {
        for text in ["", "latest", "12.", "12..1", "+12", "12-9", "12,9", "99999999999"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn decoration_changes_nothing(plain in "[0-9]{1,3}(\\.[0-9]{1,3}){2,4}", before in " ?[\"']?[vV]?", after in "(-1)?[\"']?[ \r]?") {
            prop_assert_eq!(version(&format!("{before}{plain}{after}")).to_string(), plain);
        }

        #[test]
        fn what_parses_survives_printing(text in "[0-9v.\\-\" ]{0,12}(\\.post1|\\.dev)?") {
            if let Ok(parsed) = text.parse::<Version>() {
                prop_assert_eq!(version(&parsed.to_string()), parsed);
            }
        }
    }
}
