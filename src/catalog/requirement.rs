//! A wheel's metadata: its `Requires-Dist` lines, their markers, and the versions that they allow.

use pep508_rs::pep440_rs::{self, Operator, VersionSpecifier, VersionSpecifiers, release_specifiers_to_ranges};
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder, MarkerExpression, MarkerTree, VersionOrUrl};

use crate::catalog::{Platform, Version};

/// The wheel that stands for a CUDA release. It has an extra for each component.
pub const TOOLKIT_PROJECT: &str = "cuda-toolkit";

/// The parser recurses at each bracket, and a marker's cost can double with each comparison.
const MAX_BRACKETS: usize = 32;
const MAX_MARKER_QUOTES: usize = 64;

#[derive(Clone, Debug)]
pub struct Requirement {
    /// The line as written, without its environment marker.
    pub text: String,
    /// The project's normalized name.
    pub project: String,
    pub extras: Vec<String>,
    pub allowed: Allowed,
    marker: MarkerTree,
}

/// A set of versions, by their release numbers alone. The default holds all.
#[derive(Clone, Debug, Default)]
pub struct Allowed(Vec<VersionSpecifier>);

/// The machine and the Python for which markers are evaluated.
pub struct MarkerValues(MarkerEnvironment);

impl Requirement {
    /// Returns `None` if the line is not a requirement as PEP 508 defines it.
    pub fn parse(line: &str) -> Option<Self> {
        let text = line.split(';').next()?.trim();
        // The library panics on a name that ends in punctuation.
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let mut names = text.split(['<', '>', '=', '!', '~', '@', '(']).next()?.split(|c| !is_in_name(c));
        let is_too_complex =
            line.matches('(').count() > MAX_BRACKETS || line.matches(['"', '\'']).count() > MAX_MARKER_QUOTES;
        if is_too_complex || has_huge_number(line) || names.any(|name| name.ends_with(['-', '_', '.'])) {
            return None;
        }
        let parsed: pep508_rs::Requirement<url::Url> = line.parse().ok()?;
        let specifiers = match parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.to_vec(),
            _ => Vec::new(),
        };
        Some(Self {
            text: text.to_owned(),
            project: parsed.name.to_string(),
            extras: parsed.extras.iter().map(ToString::to_string).collect(),
            allowed: Allowed(specifiers),
            marker: parsed.marker,
        })
    }

    /// The lower bound, if there is one: 13.5.79 for `<14,>=13.5.79`, and 13 for `==13.*`.
    pub fn lowest(&self) -> Option<Version> {
        use Operator::{Equal, EqualStar, ExactEqual, GreaterThan, GreaterThanEqual, TildeEqual};
        let bounds = self.allowed.0.iter().filter(|specifier| {
            matches!(specifier.operator(), Equal | EqualStar | ExactEqual | GreaterThan | GreaterThanEqual | TildeEqual)
        });
        bounds.map(VersionSpecifier::version).max()?.to_string().parse().ok()
    }

    /// The bound that `<` sets, if there is one.
    pub fn ceiling(&self) -> Option<Version> {
        let bounds = self.allowed.0.iter().filter(|specifier| *specifier.operator() == Operator::LessThan);
        bounds.map(VersionSpecifier::version).min()?.to_string().parse().ok()
    }

    /// Whether pip follows it when it installs the requiring wheel with this extra.
    pub fn applies(&self, values: &MarkerValues, extra: Option<&str>) -> bool {
        self.marker.evaluate(&values.0, extra.and_then(|extra| extra.parse().ok()).as_slice())
    }

    /// The extras of the requiring wheel that its marker names.
    pub fn conditional_extras(&self) -> Vec<String> {
        let extra = |expression| match expression {
            MarkerExpression::Extra { name, .. } => Some(name.to_string()),
            _ => None,
        };
        self.marker.to_dnf().into_iter().flatten().filter_map(extra).collect()
    }
}

impl Allowed {
    /// From `from` on, and below `until`.
    pub fn between(from: Option<&Version>, until: Option<&Version>) -> Self {
        let from = from.map(|from| VersionSpecifier::greater_than_equal_version(release(from)));
        Self(from.into_iter().chain(until.map(|until| VersionSpecifier::less_than_version(release(until)))).collect())
    }

    /// Reads a list of specifiers, such as the value of `Requires-Python`.
    pub fn parse(text: &str) -> Option<Self> {
        let specifiers: VersionSpecifiers = text.parse().ok().filter(|_| !has_huge_number(text))?;
        Some(Self(specifiers.to_vec()))
    }

    /// The versions that both allow.
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    pub fn has(&self, version: &Version) -> bool {
        !Self(vec![VersionSpecifier::equals_version(release(version))]).and(self).is_empty()
    }

    /// Whether it has a version from `from` on and below `until`.
    pub fn has_between(&self, from: Option<&Version>, until: Option<&Version>) -> bool {
        !Self::between(from, until).and(self).is_empty()
    }

    fn is_empty(&self) -> bool {
        release_specifiers_to_ranges(self.0.iter().cloned().collect()).is_empty()
    }
}

impl MarkerValues {
    /// CPython 3.`minor` on Linux.
    pub fn new(platform: Platform, minor: u32) -> Self {
        let (short, full) = (format!("3.{minor}"), format!("3.{minor}.0"));
        let builder = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name: "posix",
            platform_machine: platform.cpu(),
            platform_python_implementation: "CPython",
            platform_release: if platform == Platform::Tegra { "6.0.0-tegra" } else { "6.0.0" },
            platform_system: "Linux",
            platform_version: "",
            python_full_version: &full,
            python_version: &short,
            sys_platform: "linux",
        };
        Self(builder.try_into().expect("these are versions"))
    }
}

/// The library adds 1 to a number to end a range, so the largest number would overflow.
fn has_huge_number(text: &str) -> bool {
    text.contains(&u64::MAX.to_string())
}

fn release(version: &Version) -> pep440_rs::Version {
    pep440_rs::Version::new(version.numbers().iter().map(|number| u64::from(*number)))
}

/// The values of one field in the text of a `METADATA` file.
pub fn metadata_values(metadata: &str, field: &str) -> Vec<String> {
    let unfolded = metadata.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let fields = unfolded.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    fields.filter(|(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value.trim().to_owned()).collect()
}

/// Splits `nvidia-nccl-cu13` into `nvidia-nccl` and 13. A name without that suffix is returned whole.
pub fn split_cuda_suffix(project: &str) -> (&str, Option<u32>) {
    let split = project.rsplit_once("-cu").and_then(|(base, major)| Some((base, Some(major.parse().ok()?))));
    split.unwrap_or((project, None))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
    fn tells_whether_any_version_of_a_range_is_allowed() {
        let [from, until]: [Version; 2] = ["13.0.96", "14"].map(|text| text.parse().unwrap());
        let allows = |text: &str| Requirement::parse(text).unwrap().allowed.has_between(Some(&from), Some(&until));
        assert!(["a", "a>=12", "a==13.*", "a>=13.2", "a==13.0.96", "a!=13.0.96"].into_iter().all(allows));
        assert!(!["a>=14", "a==12.*", "a<13.0.96", "a!=13.*", "a==13.0.48"].into_iter().any(allows));
    }

    #[test]
    fn refuses_what_is_no_requirement() {
        let nested = format!("a; {}os_name == 'posix'{}", "(".repeat(100_000), ")".repeat(100_000));
        for line in ["", "a>=", "a 13", "a[b", "a_>=1", "a[b-]", "a; b", "a==18446744073709551615.*", &nested] {
            assert!(Requirement::parse(line).is_none(), "{line:.40}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..crate::seeded() })]

        #[test]
        fn no_line_panics(
            line in "[a_.é-]{1,3}(\\[[a_,é -]{0,4}\\])? ?((==|~=|<|===|@ )[0-9.*a!+]{0,5})?\
                (; ?(extra|python_version|os_name|'a') ?(==|~=|<|in|not in) ?('[0-9.*aé_ ]{0,4}'|extra)( and | or )?){0,2}"
        ) {
            if let Some(requirement) = Requirement::parse(&line) {
                requirement.applies(&MarkerValues::new(Platform::X86_64, 12), Some("a"));
                requirement.conditional_extras();
                requirement.allowed.has_between(requirement.lowest().as_ref(), requirement.ceiling().as_ref());
            }
        }
    }
}
