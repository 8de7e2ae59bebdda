//! A `Requires-Dist` line of a wheel.

use pep508_rs::VersionOrUrl;
use pep508_rs::pep440_rs::{self, Operator, VersionSpecifier, release_specifiers_to_ranges};

use crate::catalog::Version;

/// The wheel that stands for a CUDA release. It has an extra for each component.
pub const TOOLKIT_PROJECT: &str = "cuda-toolkit";

#[derive(Clone, Debug)]
pub struct Requirement {
    /// The line as written, without its environment marker.
    pub text: String,
    /// The project's normalized name.
    pub project: String,
    pub extras: Vec<String>,
    /// Whether it applies only under an extra or on some platforms. Markers are never evaluated.
    pub has_marker: bool,
    specifiers: Vec<VersionSpecifier>,
}

impl Requirement {
    /// Returns `None` if the line is not a requirement as PEP 508 defines it.
    pub fn parse(line: &str) -> Option<Self> {
        let text = line.split(';').next()?.trim();
        let parsed: pep508_rs::Requirement<url::Url> = text.parse().ok()?;
        let specifiers = match parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.to_vec(),
            _ => Vec::new(),
        };
        // The library adds 1 to a number to end a range, so the largest numbers would overflow.
        let mut numbers = specifiers.iter().flat_map(|specifier| specifier.version().release());
        numbers.all(|number| *number < u64::MAX).then(|| Self {
            text: text.to_owned(),
            project: parsed.name.to_string(),
            extras: parsed.extras.iter().map(ToString::to_string).collect(),
            has_marker: line.contains(';'),
            specifiers,
        })
    }

    /// The lower bound, if there is one: 13.5.79 for `<14,>=13.5.79`, and 13 for `==13.*`.
    pub fn lowest(&self) -> Option<Version> {
        use Operator::{Equal, EqualStar, ExactEqual, GreaterThan, GreaterThanEqual, TildeEqual};
        let bounds = self.specifiers.iter().filter(|specifier| {
            matches!(specifier.operator(), Equal | EqualStar | ExactEqual | GreaterThan | GreaterThanEqual | TildeEqual)
        });
        bounds.map(VersionSpecifier::version).max()?.to_string().parse().ok()
    }

    /// Whether it allows `version`, or a later one with the same major number.
    pub fn allows_compatible_with(&self, version: &Version) -> bool {
        let from = pep440_rs::Version::new(version.numbers().iter().map(|number| u64::from(*number)));
        let until = pep440_rs::Version::new([u64::from(version.major()) + 1]);
        let compatible =
            [VersionSpecifier::greater_than_equal_version(from), VersionSpecifier::less_than_version(until)];
        !release_specifiers_to_ranges(self.specifiers.iter().cloned().chain(compatible).collect()).is_empty()
    }
}

/// Splits `nvidia-nccl-cu13` into `nvidia-nccl` and 13. A name without that suffix is returned whole.
pub fn split_cuda_suffix(project: &str) -> (&str, Option<u32>) {
    let split = project.rsplit_once("-cu").and_then(|(base, major)| Some((base, Some(major.parse().ok()?))));
    split.unwrap_or((project, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_lower_bound_of_every_kind_of_specifier() {
        for (specifiers, lowest) in [
            ("<14,>=13.5.79", Some("13.5.79")),
            ("==13.0.85.*; sys_platform == 'linux'", Some("13.0.85")),
            (" (==12.4.127.post1)", Some("12.4.127.post1")),
            ("~=13.1,>=13.0", Some("13.1")),
            ("<14,!=13.1", None),
            ("", None),
        ] {
            let requirement = Requirement::parse(&format!("nvidia-nvjitlink{specifiers}")).unwrap();
            assert_eq!(requirement.lowest().map(String::from).as_deref(), lowest, "{specifiers}");
        }
    }

    #[test]
    fn a_compatible_version_is_no_older_and_of_the_same_major() {
        let allows = |text: &str| Requirement::parse(text).unwrap().allows_compatible_with(&"13.0.96".parse().unwrap());
        assert!(["a", "a>=12", "a==13.*", "a>=13.2", "a==13.0.96", "a!=13.0.96"].into_iter().all(allows));
        assert!(!["a>=14", "a==12.*", "a<13.0.96", "a!=13.*", "a==13.0.48"].into_iter().any(allows));
    }

    #[test]
    fn refuses_what_is_no_requirement() {
        for line in ["", "a>=", "a 13", "a[b", "a==18446744073709551615.*"] {
            assert!(Requirement::parse(line).is_none(), "{line}");
        }
    }
}
