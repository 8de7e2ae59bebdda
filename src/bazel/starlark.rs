//! Writes Starlark. Every value goes through a serializer, so text stays text.

use serde::Serialize;
use serde_json::Value;

pub const GENERATED: &str = "Written by cudapin. Do not edit.";

pub fn literal(value: &impl Serialize) -> String {
    serde_starlark::to_string(value).expect("strings, lists and maps can be written").trim_end().to_owned()
}

/// A call with `name` first. Empty lists and false flags are left out.
pub fn rule(kind: &str, name: &str, attributes: Value) -> String {
    let is_default = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
    let attributes = attributes.as_object().into_iter().flatten().filter(|(_, value)| !is_default(value));
    let lines: String =
        attributes.map(|(key, value)| format!("    {key} = {},\n", literal(value).replace('\n', "\n    "))).collect();
    format!("\n{kind}(\n    name = {},\n{lines})\n", literal(&name))
}

/// A BUILD file of public targets, which loads the C++ rules that it uses.
pub fn build_file(rules: &str) -> String {
    let used =
        ["cc_binary", "cc_import", "cc_library"].into_iter().filter(|kind| rules.contains(&format!("\n{kind}(")));
    let symbols: String = used.map(|kind| format!(", {}", literal(&kind))).collect();
    let load = if symbols.is_empty() { symbols } else { format!("load(\"@rules_cc//cc:defs.bzl\"{symbols})\n\n") };
    format!("# {GENERATED}\n\n{load}package(default_visibility = [\"//visibility:public\"])\n{rules}")
}
