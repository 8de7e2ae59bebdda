//! Changes to NVIDIA's headers, from `third_party/nvidia/corrections.toml`.
//!
//! They apply when a tree is assembled, whatever the provider, so adding one changes no pin and no cache entry.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Component, Version, glob};

static TABLE: LazyLock<Vec<Correction>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        correction: Vec<Correction>,
    }
    let table: Table =
        toml::from_str(include_str!("../../third_party/nvidia/corrections.toml")).expect("the table parses");
    table.correction
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    /// What the manifest calls it.
    pub name: String,
    /// The components that hold the files, in one release or another.
    components: Vec<String>,
    /// The first version of those components that does not need it.
    before: Version,
    /// Lines that go at the top of each changed file.
    prelude: String,
    /// For each file, the texts to replace and their replacements.
    files: BTreeMap<String, BTreeMap<String, String>>,
}

impl Correction {
    /// Those that the component's headers need. An override has no version, and may need any.
    pub fn of(component: &Component, version: Option<&Version>) -> Vec<&'static Self> {
        let applies = |correction: &&Self| {
            correction.components.contains(&component.name)
                && version.is_none_or(|version| !version.is_at_least(&correction.before))
                && correction.paths().any(|path| glob(&component.files.installed).is_match(path))
        };
        TABLE.iter().filter(applies).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The corrected file, or `None` if it has nothing to correct.
    pub fn apply(&self, path: &str, text: &str) -> Option<String> {
        let corrected = self.files.get(path)?.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
        (corrected != text).then(|| format!("{}{corrected}", self.prelude))
    }
}
