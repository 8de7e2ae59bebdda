//! What a wheel's manylinux tag promises, from `third_party/python/manylinux.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use super::Version;

static TABLE: LazyLock<BTreeMap<Version, BTreeMap<String, Version>>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../third_party/python/manylinux.toml")).expect("the table parses")
});

/// A tag, by the minor version of its glibc.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manylinux(u32);

impl Manylinux {
    /// The oldest among the platform tags of a wheel's name, such as `manylinux2014_x86_64.manylinux_2_28_x86_64`.
    pub fn oldest_in(platforms: &str) -> Option<Self> {
        let minor = |tag: &str| match tag.strip_prefix("manylinux")?.split('_').collect::<Vec<_>>()[..] {
            ["1", ..] => Some(5),
            ["2010", ..] => Some(12),
            ["2014", ..] => Some(17),
            ["", "2", minor, ..] => minor.parse().ok(),
            _ => None,
        };
        platforms.split('.').filter_map(minor).min().map(Self)
    }

    /// Whether every system that accepts the tag has a symbol version such as `GLIBCXX_3.4.32`. `None` if that is not known.
    pub fn has(self, symbol_version: &str) -> Option<bool> {
        let (family, version) = symbol_version.split_once('_')?;
        let version: Version = version.parse().ok()?;
        if family == "GLIBC" {
            return Some(version.minor() <= self.0);
        }
        let (_, limits) = TABLE.iter().find(|(minor, _)| minor.major() >= self.0)?;
        Some(limits.get(family)?.is_at_least(&version))
    }
}

impl fmt::Display for Manylinux {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "manylinux_2_{}", self.0)
    }
}
