//! Shell settings and module files for a written tree.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

use crate::catalog::Product;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::report;

/// Each search path, with the folders that go on it if they exist. Stubs are for linking only.
const SEARCH_PATHS: [(&str, &[&str]); 6] = [
    ("PATH", &["bin"]),
    ("CPATH", &["include", "include/cccl"]),
    ("LIBRARY_PATH", &["lib", "lib/stubs"]),
    ("LD_LIBRARY_PATH", &["lib", "nvvm/lib64"]),
    ("PKG_CONFIG_PATH", &["lib/pkgconfig"]),
    ("CMAKE_PREFIX_PATH", &[""]),
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For `eval` in a POSIX shell
    Sh,
    /// For `source` in fish
    Fish,
    /// A module file for Environment Modules or Lmod
    Tcl,
    /// A module file for Lmod
    Lua,
    /// What to set, and what to prepend
    Json,
    /// For appending to $GITHUB_ENV
    Github,
}

#[derive(Serialize)]
pub struct Environment {
    #[serde(skip)]
    description: String,
    set: BTreeMap<String, String>,
    prepend: BTreeMap<&'static str, Vec<String>>,
}

impl Environment {
    pub fn of_tree(tree: &Path, easybuild: bool) -> Result<Self> {
        let manifest = Manifest::read(&tree.join(crate::manifest::MANIFEST))?;
        // Not canonical: a site's stable link to the tree is the name to publish.
        let absolute = if tree.components().any(|step| step == std::path::Component::ParentDir) {
            fs_err::canonicalize(tree)?
        } else {
            std::path::absolute(tree)?
        };
        let root = absolute.to_str().filter(|root| !root.contains(':') && !root.contains(char::is_control)).map(|root| root.trim_end_matches('/')).ok_or_else(|| {
            Error::request(format!("{absolute:?} cannot go on a search path: it holds a colon, a control character or bytes that are not UTF-8")).with_hint("move the tree")
        })?;
        let mut set = BTreeMap::new();
        let mut contents = Vec::new();
        for product in Product::all() {
            let is_here = if product == Product::CUDA {
                tree.join("bin/nvcc").exists()
            } else {
                manifest.component(product.key()).is_some()
            };
            let Some(version) = manifest.version(product).filter(|_| is_here) else { continue };
            let name = product.upper();
            set.extend(product.root_variables.iter().map(|suffix| (format!("{name}_{suffix}"), root.to_owned())));
            if easybuild {
                set.extend([
                    (format!("EBROOT{name}"), root.to_owned()),
                    (format!("EBVERSION{name}"), version.to_string()),
                ]);
            }
            contents.push(format!("{product} {version}"));
        }
        if contents.is_empty() {
            contents.extend(manifest.components.iter().map(|entry| entry.name.clone()));
        }
        let existing = |folders: &[&str]| -> Vec<String> {
            folders
                .iter()
                .filter(|folder| tree.join(folder).is_dir())
                .map(|folder| format!("{root}/{folder}").trim_end_matches('/').to_owned())
                .collect()
        };
        let prepend = SEARCH_PATHS
            .into_iter()
            .map(|(name, folders)| (name, existing(folders)))
            .filter(|(_, folders)| !folders.is_empty())
            .collect();
        let cuda = manifest.cuda().map(|cuda| format!(" for CUDA {}", cuda.major())).unwrap_or_default();
        Ok(Self { description: format!("{}{cuda} on {}", report::list(contents), manifest.platform), set, prepend })
    }

    pub fn render(&self, format: Format) -> Result<String> {
        let help = format!(
            "{}, from cudapin. Sets {}.",
            self.description,
            report::list(self.set.keys().map(String::as_str).chain(self.prepend.keys().copied()))
        );
        let mut text = match format {
            Format::Json => return report::json(self),
            Format::Tcl => format!(
                "#%Module1.0\nproc ModulesHelp {{}} {{\n    puts stderr {}\n}}\nmodule-whatis {}\nconflict [regsub {{/[^/]*$}} [module-info name] {{}}]\n",
                tcl(&help),
                tcl(&self.description)
            ),
            Format::Lua => {
                format!("help({})\nwhatis({})\nconflict(myModuleName())\n", lua(&help), lua(&self.description))
            }
            Format::Sh | Format::Fish | Format::Github => String::new(),
        };
        for (name, value) in &self.set {
            let line = match format {
                Format::Sh => format!("export {name}={}", sh(value)),
                Format::Fish => format!("set -gx {name} {};", fish(value)),
                Format::Tcl => format!("setenv {name} {}", tcl(value)),
                Format::Lua => format!("setenv(\"{name}\", {})", lua(value)),
                Format::Json | Format::Github => format!("{name}={value}"),
            };
            writeln!(text, "{line}").ok();
        }
        for (name, folders) in &self.prepend {
            let joined = folders.join(":");
            let line = match format {
                Format::Sh => format!("export {name}={}\"${{{name}:+:${name}}}\"", sh(&joined)),
                Format::Fish => format!(
                    "set -gx {name} {} (string match -v '' -- ${name}); true;",
                    report::join(folders.iter().map(|folder| fish(folder)), " ")
                ),
                Format::Tcl => format!("prepend-path {name} {}", tcl(&joined)),
                Format::Lua => format!("prepend_path(\"{name}\", {})", lua(&joined)),
                // The runner expands nothing, so the present value is written out.
                Format::Json | Format::Github => format!("{name}={joined}{}", present_value(name)?),
            };
            writeln!(text, "{line}").ok();
        }
        Ok(text)
    }
}

fn present_value(name: &str) -> Result<String> {
    match std::env::var(name).unwrap_or_default() {
        value if value.contains(['\n', '\r']) => {
            Err(Error::request(format!("{name} holds a line break, which would start another variable"))
                .with_hint(format!("correct {name}")))
        }
        value if value.is_empty() => Ok(value),
        value => Ok(format!(":{value}")),
    }
}

pub fn sh(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn fish(text: &str) -> String {
    quoted(text, '\'', "\\'")
}

fn tcl(text: &str) -> String {
    quoted(text, '"', "\\\"$[]{}")
}

fn lua(text: &str) -> String {
    quoted(text, '"', "\\\"").replace('\n', "\\n")
}

fn quoted(text: &str, quote: char, special: &str) -> String {
    let escaped: String =
        text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect();
    format!("{quote}{escaped}{quote}")
}
