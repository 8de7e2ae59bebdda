//! The table of components, from `third_party/nvidia/components.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::quirk::Quirk;
use super::{Artifact, Layout, Part, Product, Version};

type Row = Map<String, Value>;

static TABLE: LazyLock<BTreeMap<String, Row>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../third_party/nvidia/components.toml")).expect("the table parses")
});

/// One row of the table, as it holds for one CUDA release.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Component {
    pub name: String,
    pub aliases: Vec<String>,
    pub product: Product,
    /// Its Bazel repository, if it has one.
    pub repository: Option<String>,
    /// Its keys in NVIDIA's manifests.
    pub nvidia: Vec<String>,
    /// Its wheel project, without the `-cu12` suffix.
    pub wheel: Option<String>,
    /// The folder of the wheel that holds `include/` and `lib/`, if it is not `nvidia/<name>/`.
    pub wheel_root: Option<String>,
    /// The first version that may not serve a program built with this one. `{next_major}` stands for that number.
    pub requirement_below: Option<String>,
    /// Fields that differ before a version of the component's own product.
    before_version: BTreeMap<Version, Row>,
    /// False for the releases whose wheel project does not exist.
    pub has_wheel: bool,
    /// The first CUDA release that has it.
    pub since: Option<Version>,
    /// The first CUDA release whose manifest no longer lists it.
    pub unlisted_since: Option<Version>,
    /// A rough size, to start large downloads first where no pin gives one.
    pub megabytes: u64,
    /// Fetched only when named.
    pub on_demand: bool,
    /// Whether older locks and caches know it only as an archive, or not at all. They must keep working.
    pub added_later: bool,
    /// Taken from the release in `HERMETIC_CUDA_UMD_VERSION`.
    pub user_mode_driver: bool,
    /// Whether Bazel gets it as one tree with all that it needs, because it finds those files relative to itself.
    pub toolkit_root: bool,
    /// Its `tools` run on the host, whatever the target.
    pub host_tools: bool,
    /// The parts that it has. The first is essential: without it, a fetch of this component fails.
    pub parts: Vec<Part>,
    /// Parts that only some versions have, each with the first version that may have it.
    pub optional_parts: BTreeMap<Part, Version>,
    /// Globs for files that a part brings although [`Part::of`] stores them in another.
    pub also_in: BTreeMap<Part, Vec<String>>,
    pub quirks: Vec<Quirk>,
    /// Parts that its wheel lacks or has only some files of, so that they come from NVIDIA's archive.
    pub wheel_lacks: Vec<Part>,
    /// Components that it needs to run, and that are linked with it.
    pub needs: Vec<String>,
    /// Components whose libraries it loads by itself. They come with its own libraries, and are never linked.
    pub loads: Vec<String>,
    /// Components whose `static` part its static libraries need.
    pub static_needs: Vec<String>,
    /// Components whose headers it includes.
    pub includes: Vec<String>,
    /// In Bazel, its headers can also be included below this folder, such as `third_party/nccl`.
    pub include_prefix: String,
    /// The folder below `site-packages` in which its wheel installs libraries.
    pub rpath: Option<String>,
    /// What follows `.so.` in its main library's name.
    pub suffix: String,
    /// The `link_<flag>_static_libs` flag that picks its static libraries.
    pub static_flag: String,
    pub targets: BTreeMap<String, Target>,
    pub system_library: Option<SystemLibrary>,
    /// Bazel targets of one file. Building one is an error when the component is absent.
    pub executables: BTreeMap<String, String>,
    /// Bazel targets of one file that are empty when the component is absent.
    pub filegroups: BTreeMap<String, String>,
    /// Files that Bazel users name by path.
    pub exports: Vec<String>,
    /// Prefixes for further names of its header targets, such as `thrust_headers`.
    pub header_groups: Vec<String>,
    /// Components whose executable its Bazel repository offers too.
    pub borrows: Vec<String>,
    /// The file that shows it is installed.
    pub marker: String,
    /// Files that it must have, besides the marker and those that its targets name.
    pub promises: Vec<String>,
    /// Globs that pick its files out of a local installation.
    pub files: Vec<String>,
}

/// Something to link against. The names of shared libraries stop before `.so`, and other names may be globs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// The libraries that a program links, each by name.
    pub shared: Vec<String>,
    /// Engines and plugins that the library loads by itself. They must stay out of `DT_NEEDED`.
    pub dlopened: Vec<String>,
    pub r#static: Vec<String>,
    pub stub: Option<String>,
    /// Other targets of this component that it links.
    pub siblings: Vec<String>,
    pub static_linkopts: Vec<String>,
    pub whole_archive: bool,
    /// Its static libraries need zlib.
    pub zlib: bool,
    /// Also links the user-mode driver when that is switched on, and else, for rules_ml_toolchain, the driver's stub.
    pub links_driver: bool,
    /// Empty unless static linking is on.
    pub optional: bool,
    /// Programs also get `libX.so` in `DT_NEEDED`, so that `dlopen` of that name finds this copy.
    pub needed_unversioned: bool,
}

/// A library that comes with the GPU's driver, and whose functions the component's headers declare.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemLibrary {
    pub soname: String,
    /// Globs for those headers.
    pub headers: Vec<String>,
    /// What the name of each function starts with.
    pub prefix: String,
    /// Functions that it exports although those headers do not declare them.
    #[serde(default)]
    pub undeclared: Vec<String>,
    /// Functions that the headers declare and the library lacks.
    #[serde(default)]
    pub not_exported: Vec<String>,
}

impl SystemLibrary {
    pub fn stub_path(&self) -> String {
        format!("lib/stubs/{}.so", self.soname.split(".so").next().unwrap_or_default())
    }
}

impl Default for Component {
    fn default() -> Self {
        Self {
            name: String::new(),
            aliases: Vec::new(),
            product: Product::CUDA,
            repository: None,
            nvidia: Vec::new(),
            wheel: None,
            wheel_root: None,
            requirement_below: None,
            before_version: BTreeMap::new(),
            has_wheel: true,
            since: None,
            unlisted_since: None,
            megabytes: 0,
            on_demand: false,
            added_later: false,
            user_mode_driver: false,
            toolkit_root: false,
            host_tools: false,
            parts: Part::ALL.to_vec(),
            optional_parts: BTreeMap::new(),
            also_in: BTreeMap::new(),
            quirks: Vec::new(),
            wheel_lacks: vec![Part::Static],
            needs: Vec::new(),
            loads: Vec::new(),
            static_needs: Vec::new(),
            includes: Vec::new(),
            include_prefix: "third_party/gpus/cuda/include".into(),
            rpath: None,
            suffix: "{major}".into(),
            static_flag: "cuda".into(),
            targets: BTreeMap::new(),
            system_library: None,
            executables: BTreeMap::new(),
            filegroups: BTreeMap::new(),
            exports: Vec::new(),
            header_groups: Vec::new(),
            borrows: Vec::new(),
            marker: String::new(),
            promises: Vec::new(),
            files: Vec::new(),
        }
    }
}

impl Component {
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
        row.extend(earlier.flat_map(|(_, fields)| fields.clone()));
        serde_json::from_value(row.into()).expect("a row has the fields of Component")
    }

    pub fn find(name: &str, cuda: Option<&Version>) -> Option<Self> {
        Self::table(cuda).into_iter().find(|component| component.is_called(name))
    }

    pub fn main_of(product: Product) -> Self {
        let name = &product.main_component;
        Self::from_row(name, TABLE[name].clone(), None)
    }

    /// A component of NVIDIA's manifests that the table does not describe, such as `cuda_sanitizer_api`.
    pub fn undescribed(product: Product, typed: &str) -> Self {
        let name = typed.strip_prefix("cuda_").or_else(|| typed.strip_prefix("lib")).unwrap_or(typed);
        let targets = [(name.to_owned(), Target { shared: vec![format!("lib{name}*")], ..Target::default() })];
        Self {
            name: name.to_owned(),
            product,
            nvidia: ["", "lib", "cuda_"].map(|prefix| format!("{prefix}{name}")).to_vec(),
            on_demand: true,
            host_tools: true,
            includes: vec!["cudart".into()],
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
                row.extend(fields);
            }
        }
        row.insert("name".into(), name.into());
        serde_json::from_value(row.into()).expect("a row has the fields of Component")
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().chain(&self.repository).chain(&self.nvidia).any(|other| other == name)
    }

    pub fn exists_in(&self, cuda: &Version) -> bool {
        self.since.as_ref().is_none_or(|since| cuda.is_at_least(since))
    }

    /// The toolkit's wheels dropped the `-cuNN` suffix with CUDA 13; the other products kept it.
    pub fn wheel_project(&self, cuda_major: u32) -> Option<String> {
        let project = self.wheel.as_ref().filter(|_| self.has_wheel)?;
        let bare = self.product == Product::CUDA && cuda_major >= 13;
        Some(if bare { project.clone() } else { format!("{project}-cu{cuda_major}") })
    }

    /// What a wheel that is built with this version should require.
    pub fn requirement(&self, version: &Version, cuda_major: u32) -> Option<String> {
        let project = self.wheel_project(cuda_major)?;
        // Where the project's name has no CUDA major, pip could otherwise choose a library with another SONAME.
        let spans_majors = self.wheel.as_ref() == Some(&project);
        let below = self.requirement_below.as_deref().or(spans_majors.then_some("{next_major}"));
        let next_major = version.major().saturating_add(1).to_string();
        let bound = below.map(|below| format!(",<{}", below.replace("{next_major}", &next_major)));
        Some(format!("{project}>={version}{}", bound.unwrap_or_default()))
    }

    pub fn wheel_layout(&self) -> Layout {
        Layout { strip_prefix: self.wheel_root.clone(), ..Layout::default() }
    }

    /// The folder of its libraries below `site-packages`.
    pub fn wheel_library_folder(&self) -> Option<String> {
        self.rpath.clone()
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

    /// The quirks of this file of the component. Only wheels have any.
    pub fn quirks_of(&self, artifact: &Artifact) -> Vec<&Quirk> {
        let wheel = artifact.wheel_name();
        self.quirks
            .iter()
            .filter(|quirk| wheel.as_ref().is_some_and(|wheel| quirk.applies_to(&wheel.version)))
            .collect()
    }

    /// The part to ask for in order to get a file of the tree.
    pub fn part_of(&self, path: &str) -> Part {
        let brings = self.also_in.iter().find(|(_, patterns)| glob(patterns).is_match(path));
        brings.map_or_else(|| Part::of(path), |(part, _)| *part)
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
            assert_eq!(table.iter().filter(|row| row.repository.is_some() && !row.added_later).count(), 24);
            for row in &table {
                assert_eq!(row.at_version(&"0".parse().unwrap()).name, row.name);
                assert!(!glob(&row.files).is_empty() && !glob(&[&row.marker]).is_empty());
                let is_for_linking =
                    row.parts.contains(&Part::Libs) && !row.targets.is_empty() && !row.user_mode_driver;
                assert!(!is_for_linking || row.toolkit_root || row.parts.contains(&Part::Stubs), "{}", row.name);
                for other in row.needs.iter().chain(&row.loads).chain(&row.static_needs).chain(&row.includes) {
                    assert!(table.iter().any(|row| row.name == *other), "{} names {other}", row.name);
                }
            }
        }
    }
}
