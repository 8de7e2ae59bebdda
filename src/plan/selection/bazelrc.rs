//! Reads the `--repo_env` options that `bazel build` would take from an rc file.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Given, GivenBy};
use crate::base::error::{Error, Result};
use crate::base::report;

/// Imports and configs can multiply each other, so both are counted against this.
const MAX_STEPS: usize = 100_000;
const MAX_OPTIONS: usize = 10 * MAX_STEPS;
const MAX_DEPTH: usize = 100;
const WORKSPACE_MARKERS: [&str; 4] = ["MODULE.bazel", "REPO.bazel", "WORKSPACE", "WORKSPACE.bazel"];

struct Line {
    /// `build`, or `build:cuda`.
    command: String,
    options: Vec<String>,
    origin: String,
}

/// The variables after `configs` are given on the command line, in order.
pub fn repo_env(file: &Path, configs: &[String]) -> Result<BTreeMap<String, Given>> {
    let absolute = std::path::absolute(file)?;
    let folders = || absolute.ancestors().skip(1);
    let workspace = folders().find(|folder| is_workspace(folder)).or_else(|| folders().next()).unwrap_or(&absolute);
    let mut reader = Reader { workspace, lines: Vec::new(), open: Vec::new(), steps: 0 };
    reader.read(file)?;

    let mut sections: BTreeMap<&str, Vec<&Line>> = BTreeMap::new();
    for line in &reader.lines {
        sections.entry(&line.command).or_default().push(line);
    }
    let defined = sections.keys().filter_map(|command| Some(command.split_once(':')?.1)).collect();
    let mut expansion =
        Expansion { sections: &sections, defined, open: Vec::new(), steps: 0, options: 0, variables: BTreeMap::new() };
    expansion.section(None)?;
    for config in configs {
        expansion.config(config).map_err(|error| error.context(file.display()))?;
    }
    Ok(expansion.variables)
}

/// What the workspace's `.bazelrc` sets for a Bazel command line that is run from here.
///
/// This serves warnings only. It is empty if that file is not enough to tell, as when another rc file defines a config.
pub fn of_bazel_command(arguments: &[OsString]) -> BTreeMap<String, Given> {
    let mut words = arguments.iter().filter_map(|argument| argument.to_str());
    let mut configs = Vec::new();
    while let Some(word) = words.next() {
        let config = if word == "--config" { words.next() } else { word.strip_prefix("--config=") };
        configs.extend(config.map(str::to_owned));
    }
    let working = std::env::current_dir().unwrap_or_default();
    let workspace = working.ancestors().find(|folder| is_workspace(folder));
    workspace.and_then(|workspace| repo_env(&workspace.join(".bazelrc"), &configs).ok()).unwrap_or_default()
}

fn is_workspace(folder: &Path) -> bool {
    WORKSPACE_MARKERS.iter().any(|marker| folder.join(marker).is_file())
}

fn step(steps: &mut usize, depth: usize) -> Result<()> {
    *steps += 1;
    if *steps > MAX_STEPS || depth > MAX_DEPTH {
        return Err(Error::request(format!(
            "imports and configs expand to more than {MAX_STEPS} lines or {MAX_DEPTH} levels"
        )));
    }
    Ok(())
}

struct Reader<'a> {
    workspace: &'a Path,
    lines: Vec<Line>,
    open: Vec<PathBuf>,
    steps: usize,
}

impl Reader<'_> {
    fn read(&mut self, file: &Path) -> Result<()> {
        let bytes = fs_err::read(file)?;
        let identity = fs_err::canonicalize(file)?;
        if self.open.contains(&identity) {
            return Err(
                Error::request(format!("{} imports itself", file.display())).with_hint("remove one import of the loop")
            );
        }
        if bytes.contains(&0) {
            return Err(Error::request(format!("{} holds NUL bytes, so Bazel cannot read it either", file.display()))
                .with_hint("save it as UTF-8"));
        }
        self.open.push(identity);
        for (number, line) in logical_lines(&String::from_utf8_lossy(&bytes)) {
            step(&mut self.steps, self.open.len())?;
            let origin = format!("{}:{number}", file.display());
            match words(&line).split_first() {
                Some((command, paths)) if command == "import" || command == "try-import" => {
                    self.import(paths, command == "import").map_err(|error| error.context(&origin))?;
                }
                Some((command, _)) if command == "try-import-if-bazel-version" => {
                    report::warn(format!("{origin}: skipped, since it depends on Bazel's version"))
                }
                Some((command, options)) => {
                    self.lines.push(Line { command: command.clone(), options: options.to_vec(), origin })
                }
                None => {}
            }
        }
        self.open.pop();
        Ok(())
    }

    fn import(&mut self, paths: &[String], required: bool) -> Result<()> {
        let [path] = paths else {
            return Err(Error::request("an import takes one path").with_hint("quote a path that holds spaces"));
        };
        // Bazel reads other relative paths from its working folder, which is normally the workspace.
        let path = self.workspace.join(path.strip_prefix("%workspace%/").unwrap_or(path));
        if required || path.is_file() { self.read(&path) } else { Ok(()) }
    }
}

struct Expansion<'a> {
    /// The lines of each command, such as `build:cuda`.
    sections: &'a BTreeMap<&'a str, Vec<&'a Line>>,
    /// The configs of any command, also of those that a build does not read.
    defined: BTreeSet<&'a str>,
    /// The configs that are being expanded, outermost first.
    open: Vec<String>,
    steps: usize,
    options: usize,
    variables: BTreeMap<String, Given>,
}

impl Expansion<'_> {
    /// Applies the lines of one config, or with `None` the lines that belong to no config.
    fn section(&mut self, config: Option<&str>) -> Result<()> {
        // The less specific command comes first, wherever it stands in the file.
        for command in ["always", "common", "build"] {
            let wanted = config.map_or_else(|| command.to_owned(), |config| format!("{command}:{config}"));
            for line in self.sections.get(wanted.as_str()).into_iter().flatten() {
                step(&mut self.steps, self.open.len())?;
                self.options += line.options.len();
                if self.options > MAX_OPTIONS {
                    return Err(Error::request(format!("the configs expand to more than {MAX_OPTIONS} options")));
                }
                self.apply(line)?;
            }
        }
        Ok(())
    }

    fn config(&mut self, name: &str) -> Result<()> {
        if self.open.iter().any(|open| open == name) {
            return Err(Error::request(format!(
                "the config {name} includes itself: {} > {name}",
                self.open.join(" > ")
            )));
        }
        if !self.defined.contains(name) {
            return Err(Error::request(format!("no config is called {name:?}"))
                .with_hint(format!("the configs there are: {}", report::list(&self.defined))));
        }
        self.open.push(name.to_owned());
        self.section(Some(name))?;
        self.open.pop();
        Ok(())
    }

    fn apply(&mut self, line: &Line) -> Result<()> {
        let mut options = line.options.iter().map(String::as_str);
        while let Some(option) = options.next() {
            let (name, attached) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                attached
                    .or_else(|| options.next())
                    .ok_or_else(|| Error::request(format!("{}: {name} has no value", line.origin)))
            };
            match name {
                "--config" => self.config(value()?)?,
                "--repo_env" => self.assign(value()?, &line.origin),
                "--enable_platform_specific_config"
                    if self.open.is_empty() && matches!(attached, None | Some("true" | "yes" | "1")) =>
                {
                    self.open.push("linux".into());
                    self.section(Some("linux"))?;
                    self.open.pop();
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `NAME` alone inherits from the environment and `=NAME` unsets: either way the file no longer decides.
    fn assign(&mut self, assignment: &str, origin: &str) {
        match assignment.split_once('=') {
            Some(("", name)) => self.variables.remove(name),
            Some((name, value)) => {
                self.variables.insert(name.to_owned(), Given::new(value, GivenBy::Bazelrc(origin.into())))
            }
            None => self.variables.remove(assignment),
        };
    }
}

/// Joins continued lines, keeping the number of the first.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continues = false;
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let content = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut() {
            Some((_, joined)) if continues => joined.push_str(content),
            _ => lines.push((index + 1, content.to_owned())),
        }
        continues = line.ends_with('\\');
    }
    lines
}

/// Splits as Bazel does. Unlike in a shell, `#` starts a comment even inside a word, and a backslash escapes inside any quotes.
fn words(line: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        let last = words.len() - 1;
        match (character, quote) {
            ('\\', _) => words[last].extend(characters.next()),
            (_, Some(open)) if character == open => quote = None,
            ('"' | '\'', None) => quote = Some(character),
            ('#', None) => break,
            (' ' | '\t' | '\r', None) => words.push(String::new()),
            _ => words[last].push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value_of_v(text: &str, configs: &[&str]) -> Result<Option<String>> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("rc"), text).unwrap();
        let configs: Vec<_> = configs.iter().map(|config| config.to_string()).collect();
        Ok(repo_env(&folder.path().join("rc"), &configs)?.remove("V").map(|setting| setting.value))
    }

    #[test]
    fn loops_and_explosions_are_refused() {
        let doubling: String = (0..40).map(|n| format!("build:c{n} --config=c{0} --config=c{0}\n", n + 1)).collect();
        for (text, cause) in [
            ("build:c0 --config=b\nbuild:b --config=c0", "includes itself"),
            ("import %workspace%/rc", "imports itself"),
            ("build:other --x", "no config is called"),
            ("build:c0 --repo_env", "has no value"),
            (&format!("{doubling}build:c40 --x"), "more than"),
        ] {
            let error = value_of_v(text, &["c0"]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_text_arrives_unchanged(value in "[ -~]{1,20}", quote in "[\"']?", end in "( # note)?\r?\n") {
            let escaped: String = value.chars().flat_map(|c| ['\\', c]).collect();
            let text = format!("build \\\r\n --repo_env {quote}V={escaped}{quote} {end}");
            prop_assert_eq!(value_of_v(&text, &[]).unwrap(), Some(value));
        }

        #[test]
        fn comments_change_nothing(comment in "[ -\\[\\]-~é]{0,30}") {
            let text = format!("#{comment}\ncommon --repo_env=V=1 #{comment}\n");
            prop_assert_eq!(value_of_v(&text, &[]).unwrap(), Some("1".into()));
        }
    }
}
