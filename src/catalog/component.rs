//! The table of components, from `third_party/nvidia/components.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::facts::{BazelFacts, Dependencies, KnownFiles, RedistFacts, SystemLibrary, Target, WheelFacts};
use super::{Layout, Part, Product, Version};

type Row = Map<String, Value>;

static TABLE: LazyLock<BTreeMap<String, Row>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../third_party/nvidia/components.toml")).expect("the table parses")
});

/// The tables of a row whose fields a `before` table replaces one by one.
const GROUPS: [&str; 5] = ["bazel", "deps", "files", "redist", "wheel"];

/// One row of the table, as it holds for one CUDA release.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Component {
    pub name: String,
    pub aliases: Vec<String>,
    pub product: Product,
    /// Fields that differ before a version of the component's own product.
    before_version: BTreeMap<Version, Row>,
    /// The first CUDA release that has it.
    pub since: Option<Version>,
    /// Fetched only when named.
    pub on_demand: bool,
    /// The keyword of a setting that takes it from another release of its product, such as `cuda_umd`.
    pub release_setting: Option<String>,
    /// It is the part of the GPU's driver that programs load.
    pub user_mode_driver: bool,
    /// Its `tools` run on the host, whatever the target.
    pub host_tools: bool,
    pub parts: Vec<Part>,
    /// The part without which the component is useless.
    pub essential_part: Part,
    /// Parts that only some versions have, each with the first version that may have it.
    pub optional_parts: BTreeMap<Part, Version>,
    /// Globs for files that a part brings although [`Part::of`] stores them in another.
    pub also_in: BTreeMap<Part, Vec<String>>,
    /// What follows `.so.` in its main library's name.
    pub suffix: String,
    pub targets: BTreeMap<String, Target>,
    pub system_library: Option<SystemLibrary>,
    pub deps: Dependencies,
    pub files: KnownFiles,
    pub wheel: WheelFacts,
    pub redist: RedistFacts,
    pub bazel: BazelFacts,
}

impl Default for Component {
    fn default() -> Self {
        Self {
            name: String::new(),
            aliases: Vec::new(),
            product: Product::CUDA,
            before_version: BTreeMap::new(),
            since: None,
            on_demand: false,
            release_setting: None,
            user_mode_driver: false,
            host_tools: false,
            parts: Part::ALL.to_vec(),
            essential_part: Part::Headers,
            optional_parts: BTreeMap::new(),
            also_in: BTreeMap::new(),
            suffix: "{major}".into(),
            targets: BTreeMap::new(),
            system_library: None,
            deps: Dependencies::default(),
            files: KnownFiles::default(),
            wheel: WheelFacts::default(),
            redist: RedistFacts::default(),
            bazel: BazelFacts::default(),
        }
    }
}

impl Component {
    /// The components that nvcc is made of. They work together only within one minor release.
    pub const COMPILER: [&str; 3] = ["nvcc", "nvvm", "crt"];

    /// Every row as it holds for `cuda`; with none, for the newest release.
    pub fn table(cuda: Option<&Version>) -> Vec<Self> {
        TABLE.iter().map(|(name, row)| Self::from_row(name, row.clone(), cuda)).collect()
    }

    /// Every row in each of its forms: as it holds for the newest release, and before each change.
    pub fn in_every_era() -> Vec<Self> {
        let eras = |(name, row): (&String, &Row)| {
            let changes = row.get("before").and_then(Value::as_object).into_iter().flat_map(|before| before.keys());
            let releases = changes.map(String::as_str).chain(["0"]).map(|release| release.parse().expect("a release"));
            releases.map(|release| Self::from_row(name, row.clone(), Some(&release))).collect::<Vec<_>>()
        };
        TABLE.iter().flat_map(eras).collect()
    }

    /// The row as it holds for one version of its own product.
    pub fn at_version(&self, version: &Version) -> Self {
        let Ok(Value::Object(mut row)) = serde_json::to_value(self) else { unreachable!("a component is a row") };
        let earlier = self.before_version.iter().rev().filter(|(first, _)| !version.is_at_least(first));
        earlier.for_each(|(_, fields)| replace_fields(&mut row, fields.clone()));
        serde_json::from_value(row.into()).expect("a row has the fields of Component")
    }

    pub fn find(name: &str, cuda: Option<&Version>) -> Option<Self> {
        let (name, row) = TABLE.iter().find(|(own, row)| is_row_called(own, row, name))?;
        Some(Self::from_row(name, row.clone(), cuda))
    }

    /// The name that the table, or else a tree, gives to a component however it was typed.
    pub fn name_of(typed: &str) -> String {
        let typed = typed.trim().to_ascii_lowercase();
        let known = TABLE.iter().find(|(own, row)| is_row_called(own, row, &typed));
        known.map_or_else(|| Self::undescribed(Product::CUDA, &typed).name, |(name, _)| name.clone())
    }

    /// The product of the table's row of that name. This is much quicker than building the row.
    pub fn product_of(name: &str) -> Option<Product> {
        let product = TABLE.get(name)?.get("product");
        Some(product.map_or(Product::CUDA, |product| Product::deserialize(product).expect("the row names a product")))
    }

    /// Each component that has a `release_setting`, with that keyword.
    pub fn release_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
        TABLE.iter().filter_map(|(name, row)| Some((name.as_str(), row.get("release_setting")?.as_str()?)))
    }

    pub fn main_of(product: Product) -> Self {
        let name = &product.main_component;
        Self::from_row(name, TABLE[name].clone(), None)
    }

    /// A component of NVIDIA's release lists that the table does not describe, such as `cuda_sanitizer_api`.
    pub fn undescribed(product: Product, typed: &str) -> Self {
        let name = typed.strip_prefix("cuda_").or_else(|| typed.strip_prefix("lib")).unwrap_or(typed);
        let targets = [(name.to_owned(), Target { shared: vec![format!("lib{name}*")], ..Target::default() })];
        Self {
            name: name.to_owned(),
            product,
            redist: RedistFacts {
                keys: ["", "lib", "cuda_"].map(|prefix| format!("{prefix}{name}")).to_vec(),
                unlisted_since: None,
            },
            on_demand: true,
            host_tools: true,
            deps: Dependencies { includes: vec!["cudart".into()], ..Dependencies::default() },
            targets: targets.into(),
            ..Self::default()
        }
    }

    fn from_row(name: &str, mut row: Row, cuda: Option<&Version>) -> Self {
        let before: BTreeMap<Version, Row> = row.remove("before").map_or_else(BTreeMap::new, |before| {
            serde_json::from_value(before).expect("`before` maps releases to fields")
        });
        for (release, fields) in before.into_iter().rev() {
            if cuda.is_some_and(|cuda| !cuda.is_at_least(&release)) {
                replace_fields(&mut row, fields);
            }
        }
        row.insert("name".into(), name.into());
        serde_json::from_value(row.into()).expect("a row has the fields of Component")
    }

    pub fn is_called(&self, typed: &str) -> bool {
        self.name == Self::name_of(typed)
    }

    /// What stands for a host toolchain in a plan and a manifest: a name, with tools as its only part.
    pub fn of_toolchain(name: &str) -> Self {
        Self { name: name.into(), parts: vec![Part::Tools], essential_part: Part::Tools, ..Self::default() }
    }

    pub fn exists_in(&self, cuda: &Version) -> bool {
        self.since.as_ref().is_none_or(|since| cuda.is_at_least(since))
    }

    /// The toolkit's wheels dropped the `-cuNN` suffix with CUDA 13; the other products kept it.
    pub fn wheel_project(&self, cuda_major: u32) -> Option<String> {
        let project = self.wheel.project.as_ref().filter(|_| self.wheel.is_published)?;
        let bare = self.product == Product::CUDA && cuda_major >= 13;
        Some(if bare { project.clone() } else { format!("{project}-cu{cuda_major}") })
    }

    /// What a wheel that is built with this version should require.
    pub fn requirement(&self, version: &Version, cuda_major: u32) -> Option<String> {
        let project = self.wheel_project(cuda_major)?;
        let (major, minor) = (u64::from(version.major()), u64::from(version.minor()));
        // The ceiling is the first version whose libraries may have another SONAME.
        let ceiling = match &self.wheel.requirement_below {
            Some(ceiling) => ceiling.clone(),
            None if self.suffix.contains("{minor}") => format!("{major}.{}", minor + 1),
            None => (major + 1).to_string(),
        };
        Some(format!("{project}>={version},<{ceiling}"))
    }

    pub fn wheel_layout(&self) -> Layout {
        Layout { strip_prefix: self.wheel.root.clone(), ..Layout::default() }
    }

    /// The folder of its libraries below `site-packages`.
    pub fn wheel_library_folder(&self) -> Option<String> {
        self.wheel.library_folder.clone()
    }

    /// `libnccl` for NCCL: the name of its main shared library, up to `.so`.
    pub fn main_library(&self) -> Option<&str> {
        let target = self.targets.get(&self.name).or_else(|| self.targets.values().next())?;
        target.shared.first().map(String::as_str)
    }

    /// What follows `.so.` in the main library's name, or nothing if there is no such library.
    pub fn library_suffix(&self, version: &Version) -> String {
        self.main_library().map_or_else(String::new, |_| {
            self.suffix
                .replace("{major}", &version.major().to_string())
                .replace("{minor}", &version.minor().to_string())
                .replace("{version}", &version.to_string())
        })
    }

    /// Whether programs link this shared library of a tree. The others are engines and plugins that a library loads.
    pub fn is_linked(&self, path: &str) -> bool {
        let loaded = self.targets.values().flat_map(|target| &target.dlopened);
        !glob(&loaded.map(|stem| format!("lib/{stem}.so*")).collect::<Vec<_>>()).is_match(path)
    }

    /// The compiler loads its own libraries. Its headers go with the tools too, which spares a second download.
    pub fn runs_on_host(&self, part: Part) -> bool {
        let goes_with_tools = matches!(part, Part::Headers | Part::Libs) && self.essential_part == Part::Tools;
        self.host_tools && (part == Part::Tools || goes_with_tools)
    }

    /// The parts that hold its static libraries.
    pub fn static_parts(&self) -> super::Parts {
        let archives = self.targets.values().flat_map(|target| &target.r#static);
        archives.map(|name| self.part_of(&format!("lib/{name}"))).filter(|part| self.parts.contains(part)).collect()
    }

    /// The part to ask for in order to get a file of the tree.
    pub fn part_of(&self, path: &str) -> Part {
        let brings = self.also_in.iter().find(|(_, patterns)| glob(patterns).is_match(path));
        brings.map_or_else(|| Part::of(path), |(part, _)| *part)
    }
}

/// Whether `name` is the row's own, an alias, its Bazel repository or one of NVIDIA's keys.
fn is_row_called(own: &str, row: &Row, name: &str) -> bool {
    let field = |group: &str, key: &str| row.get(group)?.get(key);
    let lists = [row.get("aliases"), field("redist", "keys")].into_iter().flatten().filter_map(Value::as_array);
    own == name || lists.flatten().chain(field("bazel", "repository")).any(|other| other == name)
}

fn replace_fields(row: &mut Row, fields: Row) {
    for (key, value) in fields {
        match (row.get_mut(&key), value) {
            (Some(Value::Object(group)), Value::Object(some)) if GROUPS.contains(&key.as_str()) => group.extend(some),
            (_, value) => {
                row.insert(key, value);
            }
        }
    }
}

/// Compiles the table's globs, in which `*` stops at a slash.
pub fn glob(patterns: &[impl AsRef<str>]) -> GlobSet {
    let compile = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    let globs = patterns.iter().map(|pattern| compile(pattern.as_ref()).expect("the table's globs are valid"));
    GlobSet::new(globs).expect("the table's globs are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_holds_together_in_every_era() {
        for cuda in ["11.8.0", "12.1.1", "12.9.1", "13.0.2", "13.5.1"] {
            let table = Component::table(Some(&cuda.parse().unwrap()));
            assert_eq!(
                table.iter().filter(|row| row.bazel.repository.is_some() && row.bazel.in_rules_ml_toolchain).count(),
                24
            );
            for row in &table {
                assert_eq!(row.at_version(&"0".parse().unwrap()).name, row.name);
                assert!(row.parts.contains(&row.essential_part), "{}", row.name);
                assert!(!glob(&row.files.installed).is_empty() && !glob(&[&row.files.marker]).is_empty());
                let is_for_linking =
                    row.parts.contains(&Part::Libs) && !row.targets.is_empty() && !row.user_mode_driver;
                assert!(!is_for_linking || row.bazel.toolkit_root || row.parts.contains(&Part::Stubs), "{}", row.name);
                for other in
                    row.deps.needs.iter().chain(&row.deps.loads).chain(&row.deps.static_needs).chain(&row.deps.includes)
                {
                    assert!(table.iter().any(|row| row.name == *other), "{} names {other}", row.name);
                }
            }
        }
    }
}
