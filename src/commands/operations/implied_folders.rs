//! The CMake folders that a command builds in without naming them: those of a preset, and those that a Python build keeps.

use std::path::{Path, PathBuf};

use glob::Pattern;
use regex::Regex;
use serde_json::Value;

/// Where scikit-build, and a `setup.py` that calls CMake by itself, keep their folders.
const SETUPTOOLS_FOLDERS: [&str; 4] = ["_skbuild/*/cmake-build", "build/cmake", "build/temp.*", "build/temp.*/*"];
/// Ends presets that inherit each other, which CMake then refuses.
const PRESET_DEPTH: usize = 16;

/// Those of the folders that exist. `words` are those of the command line.
pub(super) fn of_python_build(words: &[String]) -> Vec<PathBuf> {
    let given = words.iter().rev().find_map(|word| Some(word.split_once("build-dir=")?.1.to_owned()));
    let given = std::env::var("SKBUILD_BUILD_DIR").ok().or(given);
    let of_project = |source: &Path| {
        let configured = || {
            let project: toml::Value =
                toml::from_str(&std::fs::read_to_string(source.join("pyproject.toml")).ok()?).ok()?;
            Some(project.get("tool")?.get("scikit-build")?.get("build-dir")?.as_str()?.to_owned())
        };
        let patterns = match given.clone().or_else(configured) {
            Some(template) => vec![with_wildcards(&template)],
            None => SETUPTOOLS_FOLDERS.map(str::to_owned).into(),
        };
        patterns.iter().flat_map(|pattern| matches_below(source, pattern)).collect::<Vec<_>>()
    };
    projects_built_in_place(words).into_iter().flat_map(of_project).collect()
}

/// `build` and `uv build` work in a copy of the project, unless they are asked for the wheel.
fn projects_built_in_place(words: &[String]) -> Vec<&Path> {
    let has = |names: &[&str]| words.iter().any(|word| names.iter().any(|name| Path::new(word).ends_with(name)));
    let without_extras = words.iter().filter_map(|word| word.split('[').next()).map(Path::new);
    let is_project = |folder: &&Path| ["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).exists());
    let named: Vec<_> = without_extras.filter(|word| word.is_dir()).filter(is_project).collect();
    let builds_wheel = has(&["build", "pyproject-build"]) && has(&["--wheel", "-w"]);
    if has(&["pip", "pip3"]) && has(&["install", "wheel"]) || builds_wheel && !named.is_empty() {
        named
    } else if builds_wheel || has(&["uv"]) && has(&["sync"]) || has(&["setup.py"]) {
        vec![Path::new(".")]
    } else {
        Vec::new()
    }
}

/// The folder of the command's `--preset`, if it exists.
pub(super) fn of_preset(words: &[String]) -> Option<Vec<PathBuf>> {
    let after = |option: &str| {
        let position = words.iter().position(|word| word.split('=').next() == Some(option))?;
        words[position].split_once('=').map(|(_, value)| value).or(words.get(position + 1).map(String::as_str))
    };
    let name = after("--preset").or_else(|| after("--workflow"))?;
    let source = Path::new(after("-S").unwrap_or("."));
    let mut presets = Presets::default();
    for file in ["CMakePresets.json", "CMakeUserPresets.json"] {
        presets.read(&source.join(file));
    }
    let field = |kind: &str, name: &str, pointer: &str| presets.field(kind, name, pointer, PRESET_DEPTH);
    let first_step = words.iter().find_map(|word| match word.as_str() {
        "--build" => field("buildPresets", name, "/configurePreset"),
        "--workflow" => field("workflowPresets", name, "/steps/0/name"),
        _ => None,
    });
    let name = first_step.unwrap_or(name);
    let template = field("configurePresets", name, "/binaryDir")?;
    let template = template.replace("${sourceDir}", ".").replace("${sourceParentDir}", "..");
    Some(matches_below(source, &with_wildcards(&template.replace("${presetName}", name))))
}

/// The files of presets.
#[derive(Default)]
struct Presets(Vec<Value>);

impl Presets {
    /// CMake reports a file that is damaged.
    fn read(&mut self, file: &Path) {
        let json = std::fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        let Some(json) = json.filter(|json| !self.0.contains(json)) else { return };
        self.0.push(json.clone());
        for included in texts(&json["include"]) {
            self.read(&file.with_file_name(included));
        }
    }

    /// The preset's own value, or else the first that it inherits.
    fn field(&self, kind: &str, name: &str, pointer: &str, depth: usize) -> Option<&str> {
        let mut of_kind = self.0.iter().filter_map(|file| file[kind].as_array()).flatten();
        let preset = of_kind.find(|preset| depth > 0 && preset["name"] == name)?;
        let inherited = || texts(&preset["inherits"]).find_map(|parent| self.field(kind, parent, pointer, depth - 1));
        preset.pointer(pointer).and_then(Value::as_str).or_else(inherited)
    }
}

/// The items of a list, or the one text that stands for a list.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// Only the build knows what `{wheel_tag}` or `${generator}` stands for, so each matches any name.
fn with_wildcards(template: &str) -> String {
    let placeholders = Regex::new(r"((\$\w*)?\{[^}]*\})+").expect("the pattern is valid");
    placeholders.split(template).map(Pattern::escape).collect::<Vec<_>>().join("*")
}

fn matches_below(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect()
}
