//! NVIDIA's libraries as conda has installed them, from the records in `conda-meta`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::python::Interpreter;
use super::site::{Distribution, has_libraries};
use super::{entries, file_name, read_json};
use crate::catalog::{Component, Part, Product};

/// The records of the conda environment whose packages the interpreter sees.
pub(super) struct CondaMeta(Vec<PathBuf>);

impl CondaMeta {
    pub fn of(interpreter: &Interpreter) -> Self {
        let base = &interpreter.base_prefix;
        let sees_base =
            interpreter.search_path.iter().any(|site| site.starts_with(base) && site.ends_with("site-packages"));
        let prefix = if interpreter.is_virtual && sees_base { base } else { &interpreter.prefix };
        Self(entries(&prefix.join("conda-meta"), |name| name.ends_with(".json")))
    }

    pub fn has_torch(&self) -> bool {
        self.packages().any(|(name, ..)| name == "pytorch")
    }

    /// The package of each component's shared libraries. There are none without the runtime, which tells the major.
    pub fn libraries(&self) -> Option<(u32, Vec<Distribution>)> {
        let table = Component::table(None);
        let mut found = BTreeMap::new();
        // In the order of their names, so that `libcudnn` replaces `cudnn`, which now only requires it.
        for (name, version, record) in self.packages() {
            let bare = name.strip_prefix("cuda-").or(name.strip_prefix("lib")).unwrap_or(name);
            let is_its_row = |row: &&Component| row.name == bare.trim_end_matches(|c: char| c.is_ascii_digit());
            if let (Some(row), Ok(version)) =
                (table.iter().find(is_its_row).filter(|row| has_libraries(row)), version.parse())
            {
                let (component, project, dist_info) = (row.name.clone(), name.to_owned(), record.clone());
                let package =
                    Distribution { component, product: row.product, project, version, cuda_major: None, dist_info };
                found.insert(&row.name, package);
            }
        }
        let major = found.get(&Product::CUDA.main_component)?.version.major();
        Some((major, found.into_values().collect()))
    }

    /// A record is named `name-version-build.json`.
    fn packages(&self) -> impl Iterator<Item = (&str, &str, &PathBuf)> {
        self.0.iter().filter_map(|record| {
            let (name, version) = file_name(record).rsplit_once('-')?.0.rsplit_once('-')?;
            Some((name, version, record))
        })
    }
}

/// The shared libraries that a record lists in the environment's `lib`.
pub(super) fn shared_libraries(record: &Path) -> Vec<PathBuf> {
    let (listed, prefix) = (read_json(record).unwrap_or_default(), record.ancestors().nth(2).unwrap_or(record));
    let paths = listed["files"].as_array().into_iter().flatten().filter_map(|path| path.as_str());
    let is_library = |path: &&str| Part::of(path) == Part::Libs && Path::new(path).parent() == Some(Path::new("lib"));
    paths.filter(is_library).map(|path| prefix.join(path)).filter(|path| path.exists()).collect()
}
