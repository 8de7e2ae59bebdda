//! The result of auditing one wheel, in which each fault appears once, with all its files.

use std::collections::{BTreeMap, BTreeSet};

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::kernels::Reach;
use crate::base::report;
use crate::catalog::Version;

#[derive(Default, Serialize)]
pub struct Findings {
    pub wheel: PathBuf,
    /// The release that the wheel was compared with, or only its own major.
    pub(super) cuda: Option<Version>,
    pub(super) is_cuda_from_wheel: bool,
    /// How many libraries, rpaths, requirements and files with kernels were checked.
    #[serde(rename = "checks")]
    pub checked: usize,
    /// The outcome of each check of a file, with the files that had it.
    #[serde(skip)]
    outcomes: BTreeMap<String, Files>,
    /// The outcomes of the checks of the whole wheel.
    #[serde(skip)]
    pub(super) lines: Vec<String>,
    not_checked: Vec<String>,
    #[serde(flatten)]
    pub(super) reach: Reach,
    problems: Entries,
    /// What may be wrong.
    warnings: Entries,
    /// The components that a binary links but has no rpath to. `--preloaded` would excuse them.
    #[serde(skip)]
    pub(super) unreached: BTreeSet<String>,
    /// The required projects that are known to bring NVIDIA's libraries, and that `--provided-by` does not name.
    #[serde(skip)]
    pub(super) could_provide: BTreeSet<String>,
}

struct Files {
    first: String,
    count: usize,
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
    pub const IS_COPY: Self = Self("is a bundled copy of NVIDIA's", "are bundled copies of NVIDIA's");
    pub const HAS: Self = Self("has", "have");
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
    pub(super) fn of(wheel: &Path) -> Self {
        Self { wheel: wheel.to_owned(), ..Self::default() }
    }

    /// `what` follows "not checked:".
    pub(super) fn not_checked(&mut self, what: String) {
        self.not_checked.push(what);
    }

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

    /// Counts a check of a file.
    pub(super) fn record(&mut self, file: &str, outcome: String) {
        self.checked += 1;
        self.mention(file, outcome);
    }

    /// Says something of a file that is no check.
    pub(super) fn mention(&mut self, file: &str, outcome: String) {
        let files = self.outcomes.entry(outcome).or_insert_with(|| Files { first: file.to_owned(), count: 0 });
        files.count += usize::from(files.count == 0 || files.first != file);
    }

    /// Whether a problem of some files is blamed on this requirement.
    pub(super) fn blames(&self, requirement: &str) -> bool {
        self.problems.of_files.keys().any(|(end, _)| end.contains(&format!("`{requirement}` ")))
    }

    pub fn problem_count(&self) -> usize {
        self.problems().len()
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

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let wheel = self.wheel.display();
        match &self.cuda {
            Some(cuda) if self.is_cuda_from_wheel => {
                writeln!(f, "{wheel}, which its contents show to be for CUDA {cuda}")?
            }
            Some(cuda) => writeln!(f, "{wheel}, as built with CUDA {cuda}")?,
            None => writeln!(f, "{wheel}")?,
        }
        for (outcome, Files { first, count }) in &self.outcomes {
            writeln!(f, "  {outcome} ({})", if *count == 1 { first.clone() } else { report::count(*count, "file") })?;
        }
        self.lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        self.reach.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.not_checked.iter().try_for_each(|what| writeln!(f, "not checked: {what}"))?;
        let counts = [(self.checked, "check"), (self.problem_count(), "problem"), (self.warnings().len(), "warning")];
        writeln!(f, "{wheel}: {}", report::list(counts.map(|(count, noun)| report::count(count, noun))))
    }
}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.sentences().serialize(serializer)
    }
}

/// One entry of a kind: the folder that it names, what it says to add, and its files.
type Variant<'a> = (&'a str, &'a str, &'a Mentions);

impl Entries {
    fn sentences(&self) -> Vec<String> {
        let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((end, verb), mentions) in &self.of_files {
            // Entries that differ only in the folder or the requirement to add are of one kind.
            let (fault, addition) =
                end.split_once("; add ").filter(|(_, addition)| !addition.contains(", ")).unwrap_or((end, ""));
            let folder =
                fault.split_once(" reaches ").filter(|_| !addition.is_empty()).map_or("", |(_, folder)| folder);
            let kind = &fault[..fault.len() - folder.len()];
            by_kind.entry((kind, *verb)).or_default().push((folder, addition, mentions));
        }
        let sentence = |((kind, verb), entries): ((&str, Verb), Vec<Variant>)| {
            let files: BTreeSet<_> = entries.iter().flat_map(|(.., mentions)| &mentions.files).collect();
            let objects: BTreeSet<_> = entries.iter().flat_map(|(.., mentions)| &mentions.objects).collect();
            let folders: BTreeSet<_> = entries.iter().map(|(folder, ..)| folder).collect();
            let for_files = |(_, addition, Mentions { files, .. }): &Variant| match files.first() {
                Some(_) if entries.len() == 1 || addition.starts_with('`') => (*addition).to_owned(),
                Some(first) if files.len() == 1 => format!("{addition} to {first}"),
                first => format!("{addition} to {} and {} more", first.map_or("", String::as_str), files.len() - 1),
            };
            let additions = report::list(entries.iter().filter(|(_, addition, _)| !addition.is_empty()).map(for_files));
            let cure = if additions.is_empty() { additions } else { format!("; add {additions}") };
            let verb = if files.len() == 1 { verb.0 } else { verb.1 };
            let [files, objects] = [files, objects].map(|names| report::first_few(names.into_iter()));
            format!("{files} {verb} {objects}, {kind}{}{cure}", report::join(folders, " or "))
        };
        by_kind.into_iter().map(sentence).chain(self.of_wheel.iter().cloned()).collect()
    }
}
