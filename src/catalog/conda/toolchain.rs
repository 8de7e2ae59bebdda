//! The host toolchains. Each is a file of `third_party/conda`, which gives its packages and their layout.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::package::{Package, subdir_of};
use crate::catalog::quirk::Quirk;
use crate::catalog::{Layout, Platform, Version};

/// The folder of a tree that holds them.
pub const FOLDER: &str = "gcc";

/// Each comes after those that it needs.
static TOOLCHAINS: LazyLock<Vec<Toolchain>> = LazyLock::new(|| {
    [include_str!("../../../third_party/conda/gcc.toml")]
        .map(|text| toml::from_str(text).expect("the table parses"))
        .into()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    /// Also that of its flag, and of its entry in a manifest.
    pub name: String,
    /// The oldest first.
    pub versions: Vec<Version>,
    /// The toolchains whose files it uses.
    #[serde(default)]
    pub needs: Vec<String>,
    /// The versions of the C library that it brings, the default first.
    #[serde(default)]
    glibc: Vec<Version>,
    /// Commands that are written from `wrapper`, each with the program that it runs.
    drivers: BTreeMap<String, String>,
    wrapper: String,
    /// Commands that are links to the program of that name.
    tools: Vec<String>,
    /// Headers that the sysroot forwards to the machine's `/usr/include`.
    system_headers: Vec<String>,
    /// These three are as in a [`Quirk`].
    written: BTreeMap<String, String>,
    moved: BTreeMap<String, String>,
    links: BTreeMap<String, String>,
    package: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    name: String,
    version: String,
    /// An SPDX expression.
    license: String,
    /// Globs for the files that are taken.
    files: Vec<String>,
    #[serde(default)]
    native_only: bool,
}

/// The versions of the C library, the default first.
pub fn glibc_versions() -> &'static [Version] {
    &Toolchain::all()[0].glibc
}

pub fn license_of(package: &str) -> Option<&'static str> {
    let is_called = |row: &&Row| {
        [Platform::X86_64, Platform::Sbsa]
            .iter()
            .any(|target| row.name.replace("{target}", subdir_of(*target)) == package)
    };
    Toolchain::all().iter().flat_map(|toolchain| &toolchain.package).find(is_called).map(|row| row.license.as_str())
}

/// What starts the names of conda's own programs and folders.
pub fn triple(target: Platform) -> String {
    format!("{}-conda-linux-gnu", target.cpu())
}

/// What starts the names of a cross compiler's commands, so that they do not hide the machine's own.
pub fn cross_prefix(target: Platform) -> String {
    format!("{}-linux-gnu-", target.cpu())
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
        &TOOLCHAINS
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|toolchain| toolchain.name == name)
    }

    pub fn packages(&self, variant: &Variant) -> Vec<Package> {
        let package = |row: &Row| Package {
            name: variant.fill(&row.name),
            version: variant.fill(&row.version).parse().expect("the table's versions parse"),
            subdir: subdir_of(variant.host),
            only: Vec::new(),
            layout: Layout { folder: Some(FOLDER.into()), only: row.files.clone(), ..Layout::default() },
            quirk: Some(Quirk { moved: variant.fill_all(&self.moved), ..Quirk::default() }),
        };
        let rows = self.package.iter().filter(|row| !(row.native_only && variant.is_cross()));
        let mut packages: Vec<_> = rows.map(package).collect();
        packages[0].quirk = Some(self.additions(variant));
        packages
    }

    /// What cudapin adds to the packages' own files.
    fn additions(&self, variant: &Variant) -> Quirk {
        let (mut written, mut links) = (self.written.clone(), self.links.clone());
        let command = |name| format!("{FOLDER}/bin/{{prefix}}{name}");
        written.extend(
            self.drivers.iter().map(|(name, driver)| (command(name), self.wrapper.replace("{driver}", driver))),
        );
        written.extend(self.system_headers.iter().map(|header| {
            (
                format!("{FOLDER}/{{triple}}/sysroot/usr/include/{header}"),
                format!("#include \"/usr/include/{header}\"\n"),
            )
        }));
        links.extend(self.tools.iter().map(|name| (command(name), format!("{{triple}}-{name}"))));
        let [written, links, moved] = [&written, &links, &self.moved].map(|table| variant.fill_all(table));
        Quirk { written, links, moved, ..Quirk::default() }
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
        let text = text.replace("{own}", &format!("{FOLDER}/lib/gcc/{{triple}}/{{gcc}}"));
        (self.versions.iter())
            .fold(text, |text, (name, version)| text.replace(&format!("{{{name}}}"), &version.to_string()))
            .replace("{glibc}", &self.glibc.to_string())
            .replace("{target}", subdir_of(self.target))
            .replace("{triple}", &triple(self.target))
            .replace("{cpu}", self.target.cpu())
            .replace("{prefix}", &if self.is_cross() { cross_prefix(self.target) } else { String::new() })
    }
}
