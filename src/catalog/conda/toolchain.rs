//! The host compiler's packages and their layout, from `third_party/conda/gcc.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::package::{Package, subdir_of};
use crate::catalog::quirk::Quirk;
use crate::catalog::{Layout, Platform, Version};

pub const COMPONENT: &str = "gcc";
/// The folder of a tree that holds it.
pub const FOLDER: &str = "gcc";

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../../../third_party/conda/gcc.toml")).expect("the table parses"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    gcc: Vec<Version>,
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

/// The versions of gcc, the oldest first.
pub fn gcc_versions() -> &'static [Version] {
    &TABLE.gcc
}

/// The versions of the C library, the default first.
pub fn glibc_versions() -> &'static [Version] {
    &TABLE.glibc
}

pub fn license_of(package: &str) -> Option<&'static str> {
    let is_called = |row: &&Row| {
        [Platform::X86_64, Platform::Sbsa]
            .iter()
            .any(|target| row.name.replace("{target}", subdir_of(*target)) == package)
    };
    TABLE.package.iter().find(is_called).map(|row| row.license.as_str())
}

/// What starts the names of conda's own programs and folders.
pub fn triple(target: Platform) -> String {
    format!("{}-conda-linux-gnu", target.cpu())
}

/// What starts the names of a cross compiler's commands, so that they do not hide the machine's own.
pub fn cross_prefix(target: Platform) -> String {
    format!("{}-linux-gnu-", target.cpu())
}

pub struct Toolchain<'a> {
    pub gcc: &'a Version,
    pub glibc: &'a Version,
    /// The machine that runs the compiler.
    pub host: Platform,
    pub target: Platform,
}

impl Toolchain<'_> {
    pub fn packages(&self) -> Vec<Package> {
        let package = |row: &Row| Package {
            name: self.fill(&row.name),
            version: self.fill(&row.version).parse().expect("the table's versions parse"),
            subdir: subdir_of(self.host),
            only: Vec::new(),
            layout: Layout { folder: Some(FOLDER.into()), only: row.files.clone(), ..Layout::default() },
            quirk: Some(Quirk { moved: self.fill_all(&TABLE.moved), ..Quirk::default() }),
        };
        let rows = TABLE.package.iter().filter(|row| !(row.native_only && self.is_cross()));
        let mut packages: Vec<_> = rows.map(package).collect();
        packages[0].quirk = Some(self.additions());
        packages
    }

    /// What cudapin adds to the packages' own files.
    fn additions(&self) -> Quirk {
        let (mut written, mut links) = (TABLE.written.clone(), TABLE.links.clone());
        let command = |name| format!("{FOLDER}/bin/{{prefix}}{name}");
        written.extend(
            TABLE.drivers.iter().map(|(name, driver)| (command(name), TABLE.wrapper.replace("{driver}", driver))),
        );
        written.extend(TABLE.system_headers.iter().map(|header| {
            (
                format!("{FOLDER}/{{triple}}/sysroot/usr/include/{header}"),
                format!("#include \"/usr/include/{header}\"\n"),
            )
        }));
        links.extend(TABLE.tools.iter().map(|name| (command(name), format!("{{triple}}-{name}"))));
        let [written, links, moved] = [&written, &links, &TABLE.moved].map(|table| self.fill_all(table));
        Quirk { written, links, moved, ..Quirk::default() }
    }

    fn is_cross(&self) -> bool {
        self.host.cpu() != self.target.cpu()
    }

    fn fill_all(&self, table: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        table.iter().map(|(key, value)| (self.fill(key), self.fill(value))).collect()
    }

    fn fill(&self, text: &str) -> String {
        text.replace("{own}", &format!("{FOLDER}/lib/gcc/{{triple}}/{{gcc}}"))
            .replace("{gcc}", &self.gcc.to_string())
            .replace("{glibc}", &self.glibc.to_string())
            .replace("{target}", subdir_of(self.target))
            .replace("{triple}", &triple(self.target))
            .replace("{cpu}", self.target.cpu())
            .replace("{prefix}", &if self.is_cross() { cross_prefix(self.target) } else { String::new() })
    }
}
