//! The result of auditing one wheel, in which each fault appears once, with all its files.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::report;

#[derive(Default)]
pub struct Findings {
    /// What was checked, as an indented list.
    pub lines: Vec<String>,
    /// How many libraries, rpaths and requirements of NVIDIA's were checked.
    pub checked: usize,
    problems: Entries,
    /// What could not be checked, or may be wrong.
    warnings: Entries,
    /// The components that a binary links but has no rpath to. `--preloaded` would excuse them.
    pub(super) unreached: BTreeSet<String>,
    /// The required projects that are known to bring NVIDIA's libraries, and that `--provided-by` does not name.
    pub(super) could_provide: BTreeSet<String>,
}

/// What is wrong and how to cure it, in words that can end a sentence about some files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Problem(String),
    Warning(String),
}

/// What files do with a library or an rpath, for one file and for several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verb(&'static str, &'static str);

impl Verb {
    pub const IS: Self = Self("is", "are each");
    pub const NEEDS: Self = Self("needs", "need");
    pub const NAMES: Self = Self("names", "name");
    pub const HAS_RPATH: Self = Self("has the rpath", "have the rpath");
}

#[derive(Default)]
struct Entries {
    of_wheel: BTreeSet<String>,
    /// By the end of the sentence and its verb.
    of_files: BTreeMap<(String, Verb), Mentions>,
}

#[derive(Default)]
struct Mentions {
    files: BTreeSet<String>,
    objects: BTreeSet<String>,
}

impl Trouble {
    pub fn new(is_problem: bool, text: String) -> Self {
        if is_problem { Self::Problem(text) } else { Self::Warning(text) }
    }

    pub fn is_problem(&self) -> bool {
        matches!(self, Self::Problem(_))
    }
}

impl Findings {
    /// Adds a whole sentence.
    pub(super) fn add(&mut self, trouble: Trouble) {
        let (entries, text) = self.entries_for(trouble);
        entries.of_wheel.insert(text);
    }

    /// Adds "`file` `verb` `object`, `trouble`", or joins `file` and `object` to the entry that ends so.
    pub(super) fn add_for(&mut self, file: &str, verb: Verb, object: &str, trouble: Trouble) {
        let (entries, text) = self.entries_for(trouble);
        let mentions = entries.of_files.entry((text, verb)).or_default();
        mentions.files.insert(file.to_owned());
        mentions.objects.insert(object.to_owned());
    }

    /// Adds a line to the list of what was checked.
    pub(super) fn record(&mut self, outcome: String) {
        self.checked += 1;
        self.lines.push(format!("  {outcome}"));
    }

    /// Whether a problem of some files is blamed on this requirement.
    pub(super) fn blames(&self, requirement: &str) -> bool {
        self.problems.of_files.keys().any(|(end, _)| end.contains(&format!("`{requirement}` ")))
    }

    pub fn problem_count(&self) -> usize {
        self.problems.of_files.len() + self.problems.of_wheel.len()
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.sentences()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.sentences()
    }

    fn entries_for(&mut self, trouble: Trouble) -> (&mut Entries, String) {
        match trouble {
            Trouble::Problem(text) => (&mut self.problems, text),
            Trouble::Warning(text) => (&mut self.warnings, text),
        }
    }
}

impl Entries {
    fn sentences(&self) -> Vec<String> {
        let sentence = |((end, verb), Mentions { files, objects }): (&(String, Verb), &Mentions)| {
            let verb = if files.len() == 1 { verb.0 } else { verb.1 };
            format!("{} {verb} {}, {end}", report::first_few(files.iter()), report::first_few(objects.iter()))
        };
        self.of_files.iter().map(sentence).chain(self.of_wheel.iter().cloned()).collect()
    }
}
