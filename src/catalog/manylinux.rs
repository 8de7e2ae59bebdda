//! What a wheel's manylinux tag promises, from `third_party/python/manylinux.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use super::Version;

/// The newest version of each family of symbols, by the minor version of a tag's glibc.
type Rows = BTreeMap<Version, BTreeMap<String, Version>>;

#[derive(serde::Deserialize)]
struct Table {
    any: Rows,
    x86_64: Rows,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../third_party/python/manylinux.toml")).expect("the table parses")
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manylinux {
    /// The minor version of its glibc.
    minor: u32,
    is_x86_64: bool,
}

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
        platforms
            .split('.')
            .filter_map(|tag| Some(Self { minor: minor(tag)?, is_x86_64: tag.ends_with("_x86_64") }))
            .min()
    }

    /// Whether every system that accepts the tag has a symbol version such as `GLIBCXX_3.4.32`. `None` if that is not known.
    pub fn has(self, symbol_version: &str) -> Option<bool> {
        let (family, version) = symbol_version.split_once('_')?;
        let version: Version = version.parse().ok()?;
        if family == "GLIBC" {
            return Some(version.minor() <= self.minor);
        }
        let rows = TABLE.x86_64.iter().filter(|_| self.is_x86_64).chain(&TABLE.any);
        let (_, limits) = rows.filter(|(minor, _)| minor.major() >= self.minor).min_by_key(|(minor, _)| *minor)?;
        Some(limits.get(family)?.is_at_least(&version))
    }
}

impl fmt::Display for Manylinux {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "manylinux_2_{}", self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::Manylinux;

    #[test]
    fn the_limits_of_a_tag_depend_on_its_cpu() {
        for version in ["GLIBCXX_3.4.24", "CXXABI_1.3.11"] {
            let has = |tag| Manylinux::oldest_in(tag).unwrap().has(version);
            assert_eq!(has("manylinux_2_26_x86_64.manylinux_2_28_x86_64"), Some(false));
            assert_eq!(has("manylinux_2_26_aarch64"), Some(true));
            assert_eq!(has("manylinux_2_27_x86_64"), Some(true));
        }
    }
}
