//! The host toolchains. Each is a file of `third_party/conda`, which gives its packages and their layout.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::package::{Package, subdir_of};
use crate::base::report;
use crate::catalog::quirk::Quirk;
use crate::catalog::{Layout, Platform, Version};

/// Each toolchain's name is also that of its folder in a tree.
pub const GCC: &str = "gcc";
pub const CLANG: &str = "clang";

/// Each comes after those that it needs.
static TOOLCHAINS: LazyLock<[Toolchain; 2]> = LazyLock::new(|| {
    [include_str!("../../../third_party/conda/gcc.toml"), include_str!("../../../third_party/conda/clang.toml")]
        .map(|text| toml::from_str(text).expect("the table parses"))
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    /// Also that of its flag, and of its entry in a manifest.
    pub name: String,
    /// The oldest first.
    pub versions: Vec<Version>,
    /// The versions that are pinned for an Arm machine.
    #[serde(default)]
    versions_on_arm: Vec<Version>,
    /// Whether it neither runs on Arm nor compiles for it.
    #[serde(default)]
    pub x86_64_only: bool,
    /// The toolchains whose files it uses.
    #[serde(default)]
    pub needs: Vec<String>,
    /// The versions of the C library that it brings, the default first.
    #[serde(default)]
    glibc: Vec<Version>,
    /// If there is none, the toolchain is offered as far as nvcc accepts it.
    pub swept: Option<Swept>,
    /// Headers that the sysroot forwards to the machine's `/usr/include`.
    #[serde(default)]
    system_headers: Vec<String>,
    /// What comes before the list of packages in the tree's notice of licences.
    notice: String,
    commands: Commands,
    /// These three are as in a [`Quirk`].
    written: BTreeMap<String, String>,
    moved: BTreeMap<String, String>,
    links: BTreeMap<String, String>,
    package: Vec<Row>,
}

/// The CUDA releases, by major and minor version, with which the sweep has tried each role of a compiler.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Swept {
    pub nvcc_host: Vec<Version>,
    cuda_compiler: Vec<Version>,
}

/// What the toolchain's `bin` holds besides the packages' own programs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Commands {
    /// Commands that are written from `wrapper`, each with the `{driver}` that it runs.
    drivers: BTreeMap<String, String>,
    wrapper: String,
    /// Commands that are links to `tool`, in which `{name}` stands for the command.
    tools: Vec<String>,
    tool: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    name: String,
    version: String,
    /// For a `version` that the channel lacks, the one that takes its place.
    #[serde(default)]
    instead: BTreeMap<String, String>,
    /// An SPDX expression.
    license: String,
    /// Globs for the files that are taken.
    files: Vec<String>,
    #[serde(default)]
    native_only: bool,
    /// Whether only a link with a sanitizer or with profiling needs it.
    #[serde(default)]
    sanitizers: bool,
    /// As in a [`Layout`].
    #[serde(default)]
    allows_placeholders: bool,
}

/// The versions of the C library, the default first.
pub fn glibc_versions() -> &'static [Version] {
    &Toolchain::all()[0].glibc
}

pub fn license_of(package: &str) -> Option<&'static str> {
    row_of(package).map(|row| row.license.as_str())
}

/// Whether the package of this name holds nothing but the libraries of the sanitizers and of profiling.
pub fn holds_sanitizers(package: &str) -> bool {
    row_of(package).is_some_and(|row| row.sanitizers)
}

fn row_of(package: &str) -> Option<&'static Row> {
    let is_called = |row: &&Row| {
        [Platform::X86_64, Platform::Sbsa]
            .iter()
            .any(|target| row.name.replace("{target}", subdir_of(*target)) == package)
    };
    Toolchain::all().iter().flat_map(|toolchain| &toolchain.package).find(is_called)
}

/// What starts the names of conda's own programs and folders.
pub fn triple(target: Platform) -> String {
    format!("{}-conda-linux-gnu", target.cpu())
}

/// What starts the names of a cross compiler's commands, so that they do not hide the machine's own.
pub fn cross_prefix(target: Platform) -> String {
    format!("{}-linux-gnu-", target.cpu())
}

/// The folder of a tree that holds gcc's own libraries and headers.
pub fn gcc_library_folder(version: &Version, target: Platform) -> String {
    format!("{GCC}/lib/gcc/{}/{version}", triple(target))
}

/// What the placeholders of a toolchain's file stand for.
pub struct Variant<'a> {
    /// Of the toolchain and of those that it needs, by name.
    pub versions: &'a BTreeMap<String, Version>,
    pub glibc: &'a Version,
    /// The machine that runs the compiler.
    pub host: Platform,
    pub target: Platform,
}

impl Toolchain {
    pub fn all() -> &'static [Self] {
        &*TOOLCHAINS
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|toolchain| toolchain.name == name)
    }

    /// The versions that are pinned for this machine, the oldest first.
    pub fn versions_on(&self, host: Platform) -> &[Version] {
        if host == Platform::X86_64 { &self.versions } else { &self.versions_on_arm }
    }

    pub fn packages(&self, variant: &Variant) -> Vec<Package> {
        let package = |row: &Row| {
            let version = variant.fill(&row.version);
            Package {
                name: variant.fill(&row.name),
                version: row.instead.get(&version).unwrap_or(&version).parse().expect("the table's versions parse"),
                subdir: subdir_of(variant.host),
                only: Vec::new(),
                layout: Layout {
                    folder: Some(self.name.clone()),
                    only: row.files.clone(),
                    allows_placeholders: row.allows_placeholders,
                    ..Layout::default()
                },
                quirk: Some(Quirk { moved: variant.fill_all(&self.moved), ..Quirk::default() }),
            }
        };
        let rows = self.package.iter().filter(|row| !(row.native_only && variant.is_cross()));
        let mut packages: Vec<_> = rows.map(package).collect();
        packages[0].quirk = Some(self.additions(variant, &packages));
        packages
    }

    /// What cudapin adds to the packages' own files.
    fn additions(&self, variant: &Variant, packages: &[Package]) -> Quirk {
        let (mut written, mut links) = (self.written.clone(), self.links.clone());
        if let Some(swept) = &self.swept {
            written.values_mut().for_each(|text| *text = text.replace("{cuda_compiler}", &swept.as_condition()));
        }
        let Commands { drivers, wrapper, tools, tool } = &self.commands;
        let command = |name| format!("{}/bin/{{prefix}}{name}", self.name);
        written.extend(drivers.iter().map(|(name, driver)| (command(name), wrapper.replace("{driver}", driver))));
        links.extend(tools.iter().map(|name| (command(name), tool.replace("{name}", name))));
        written.extend(self.system_headers.iter().map(|header| {
            (format!("{GCC}/{{triple}}/sysroot/usr/include/{header}"), format!("#include \"/usr/include/{header}\"\n"))
        }));
        written.insert(format!("licenses/{}/NOTICE", self.name), self.notice(packages));
        let [written, links, moved] = [&written, &links, &self.moved].map(|table| variant.fill_all(table));
        Quirk { written, links, moved, ..Quirk::default() }
    }

    /// Several packages carry only an exception to their licence, or the licence of conda's recipe.
    fn notice(&self, packages: &[Package]) -> String {
        let line = |Package { name, version, .. }: &Package| Some(format!("{name} {version}: {}\n", license_of(name)?));
        format!("{}\n{}", self.notice, packages.iter().filter_map(line).collect::<String>())
    }
}

impl Swept {
    /// A condition of the C preprocessor that holds for the releases whose kernels the compiler can compile.
    fn as_condition(&self) -> String {
        let is = |release: &Version| format!("CUDA_VERSION / 10 == {}", release.major() * 100 + release.minor());
        report::join(self.cuda_compiler.iter().map(is), " || ")
    }
}

impl Variant<'_> {
    fn is_cross(&self) -> bool {
        self.host.cpu() != self.target.cpu()
    }

    fn fill_all(&self, table: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        table.iter().map(|(key, value)| (self.fill(key), self.fill(value))).collect()
    }

    fn fill(&self, text: &str) -> String {
        let text = text.replace("{own}", &gcc_library_folder(&self.versions[GCC], self.target));
        (self.versions.iter())
            .fold(text, |text, (name, version)| text.replace(&format!("{{{name}}}"), &version.to_string()))
            .replace("{glibc}", &self.glibc.to_string())
            .replace("{target}", subdir_of(self.target))
            .replace("{triple}", &triple(self.target))
            .replace("{cpu}", self.target.cpu())
            .replace("{prefix}", &if self.is_cross() { cross_prefix(self.target) } else { String::new() })
    }
}
