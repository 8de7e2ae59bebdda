//! Writes Starlark. Every value goes through a serializer, so text stays text.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

pub const GENERATED: &str = "Written by cudapin. Do not edit.";

/// Most of NVIDIA's headers do not compile alone, which a build with `parse_headers` would try.
pub const NO_HEADER_PARSING: &str = "-parse_headers";

const CC_RULES: [&str; 3] = ["cc_binary", "cc_import", "cc_library"];

pub fn literal(value: &impl Serialize) -> String {
    serde_starlark::to_string(value).expect("strings, lists and maps can be written").trim_end().to_owned()
}

/// An attribute's value, or an item of a list, that depends on a `config_setting`.
pub fn select(setting: &str, then: impl Serialize, otherwise: impl Serialize) -> Value {
    json!({setting: then, "//conditions:default": otherwise})
}

/// An object is a `select`. In a list it is added to the other items, unless its branches are empty.
fn expression(value: &Value) -> Option<String> {
    let is_empty = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Object(branches) => (!branches.values().all(is_empty)).then(|| format!("select({})", literal(value))),
        Value::Array(items) => {
            let runs = items.chunk_by(|one, other| !one.is_object() && !other.is_object());
            let terms =
                runs.filter_map(|run| if run[0].is_object() { expression(&run[0]) } else { Some(literal(&run)) });
            terms.reduce(|sum, term| format!("{sum} + {term}"))
        }
        _ => (!is_empty(value)).then(|| literal(value)),
    }
}

/// A BUILD file of public targets.
#[derive(Default)]
pub struct BuildFile {
    loads: BTreeMap<String, BTreeSet<String>>,
    names: BTreeSet<String>,
    calls: String,
}

impl BuildFile {
    /// Adds a target unless it is there, and returns its label. Empty lists and false flags are left out.
    pub fn add(&mut self, kind: &str, name: &str, attributes: Value) -> String {
        if !self.names.insert(name.to_owned()) {
            return format!(":{name}");
        }
        if CC_RULES.contains(&kind) {
            self.load("@rules_cc//cc:defs.bzl", kind);
        }
        let line = |(key, value)| Some(format!("    {key} = {},\n", expression(value)?.replace('\n', "\n    ")));
        let lines: String = attributes.as_object().into_iter().flatten().filter_map(line).collect();
        self.calls += &format!("\n{kind}(\n    name = {},\n{lines})\n", literal(&name));
        format!(":{name}")
    }

    pub fn load(&mut self, file: &str, symbol: &str) {
        self.loads.entry(file.to_owned()).or_default().insert(symbol.to_owned());
    }

    /// Adds a call that has one argument and no name, such as `exports_files`.
    pub fn call(&mut self, function: &str, argument: &impl Serialize) {
        self.calls += &format!("\n{function}({})\n", literal(argument));
    }

    pub fn text(&self) -> String {
        let load = |(file, symbols): (&String, &BTreeSet<String>)| {
            format!("load({})\n", crate::base::report::list([file].into_iter().chain(symbols).map(literal)))
        };
        let loads: String = self.loads.iter().map(load).collect();
        let gap = if loads.is_empty() { "" } else { "\n" };
        format!("# {GENERATED}\n\n{loads}{gap}package(default_visibility = [\"//visibility:public\"])\n{}", self.calls)
    }
}
