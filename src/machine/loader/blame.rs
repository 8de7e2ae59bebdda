//! Says which library lacks a symbol. The loader itself only says that no library has it.

use std::collections::HashMap;

use super::{Fault, Import, NvidiaLibraries, ObjectId, Owner, Process};

/// Finding the library for a symbol with no version means reading all that the libraries export. The symbols that one
/// object lacks nearly always have one cause, so only its first few are looked into.
const SYMBOLS_LOOKED_INTO: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// This loaded library should define it.
    Library(ObjectId),
    /// No loaded library defines it or anything like it.
    Nobody,
    /// A library that could not be loaded may define it.
    CannotTell,
}

/// A symbol, or a version of symbols, that an object needs and does not get.
pub struct Lack<'a> {
    pub user: ObjectId,
    pub blame: Blame,
    /// `None` if only the version is needed.
    pub import: Option<&'a Import>,
    /// The version, if the library has none of that name.
    pub missing_version: Option<&'a str>,
    /// The libraries that could not be loaded.
    pub absent: &'a [String],
}

impl Lack<'_> {
    /// Such as `_ZSt21ios_base_library_initv@GLIBCXX_3.4.32`.
    pub fn name(&self) -> String {
        match (self.import, self.missing_version) {
            (Some(import), Some(version)) => format!("{import}@{version}"),
            (Some(import), None) => import.to_string(),
            (None, version) => format!("version {}", version.unwrap_or_default()),
        }
    }
}

/// The faults that concern symbols, for the objects that `is_of_interest` accepts. Python's own symbols are left out.
pub fn lacks<'a>(
    process: &Process,
    faults: &'a [Fault],
    nvidia: &NvidiaLibraries,
    is_of_interest: impl Fn(ObjectId) -> bool,
) -> Vec<Lack<'a>> {
    let mut lacks: Vec<Lack> = Vec::new();
    let mut looked_into: HashMap<ObjectId, (usize, Blame)> = HashMap::new();
    for fault in faults {
        let Fault::UndefinedSymbol { user, import, absent } = fault else { continue };
        if import.is_pythons() || !is_of_interest(*user) {
            continue;
        }
        let mut missing_version = None;
        let blame = if let Some(version) = &import.version {
            let library = process.named(&version.library);
            let symbols = library.and_then(|library| process.get(library).object.symbols.as_ref());
            missing_version = symbols.filter(|symbols| !symbols.has_version(&version.name)).map(|_| &*version.name);
            library.map_or(Blame::CannotTell, Blame::Library)
        } else if absent.iter().any(|library| may_define(library, import, nvidia)) {
            Blame::CannotTell
        } else {
            let (count, last) = looked_into.entry(*user).or_insert((0, Blame::Nobody));
            if *count < SYMBOLS_LOOKED_INTO {
                (*count, *last) = (*count + 1, likeliest_definer(process, *user, import, nvidia));
            }
            *last
        };
        lacks.push(Lack { user: *user, blame, import: Some(import), missing_version, absent });
    }
    for fault in faults {
        if let Fault::MissingVersion { user, library, version } = fault
            && is_of_interest(*user)
            && !lacks.iter().any(|lack| lack.user == *user && lack.missing_version == Some(version))
        {
            let blame = Blame::Library(*library);
            lacks.push(Lack { user: *user, blame, import: None, missing_version: Some(version), absent: &[] });
        }
    }
    lacks
}

/// Whether a library of which only the name is known may define a symbol. NVIDIA's define only their own.
fn may_define(library: &str, import: &Import, nvidia: &NvidiaLibraries) -> bool {
    let name = &import.name;
    match nvidia.owner(library) {
        Some(Owner::Driver) if library.starts_with("libcuda.") => is_named_like_the_drivers(name),
        Some(Owner::Component(component)) if name.starts_with("_Z") => name.contains(&component.name),
        _ => true,
    }
}

fn is_named_like_the_drivers(symbol: &str) -> bool {
    symbol.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// The library, among those that `user` needs, whose exports start most like the symbol, if any has its namespace.
fn likeliest_definer(process: &Process, user: ObjectId, import: &Import, nvidia: &NvidiaLibraries) -> Blame {
    let needed = process.closure(user).split_off(1);
    if let Some(component) = nvidia.definer_of(import) {
        let main = format!("{}.so", component.main_library().unwrap_or_default());
        let is_its = |id: &&ObjectId| {
            nvidia.component_of(process.get(**id).name()).is_some_and(|own| own.name == component.name)
        };
        if let Some(id) = needed.iter().filter(is_its).min_by_key(|id| !process.get(**id).name().starts_with(&main)) {
            return Blame::Library(*id);
        }
    }
    let driver = needed.iter().find(|id| process.get(**id).name().starts_with("libcuda."));
    if let Some(driver) = driver.filter(|_| is_named_like_the_drivers(&import.name)) {
        return Blame::Library(*driver);
    }
    let (name, namespace) = (import.name.as_bytes(), namespace_of(&import.name));
    let likeness = |id: ObjectId| {
        let exports = process.get(id).object.symbols.iter().flat_map(|symbols| symbols.exported_names());
        let related = exports.filter(|export| export.starts_with(namespace));
        related.map(|export| export.bytes().zip(name).take_while(|(theirs, ours)| theirs == *ours).count()).max()
    };
    // Of equals, the nearest is taken.
    let scored = needed.into_iter().rev().filter_map(|id| Some((id, likeness(id)?)));
    scored.max_by_key(|(_, likeness)| *likeness).map_or(Blame::Nobody, |(id, _)| Blame::Library(id))
}

/// The start of a symbol up to the end of its outermost C++ name, as in `_ZN3c10`, or of its first word, as in `aoti`.
fn namespace_of(symbol: &str) -> &str {
    let mangled = || {
        let start = symbol.strip_prefix("_Z").and_then(|_| symbol.find(|c: char| c.is_ascii_digit()))?;
        let digits = symbol[start..].bytes().take_while(u8::is_ascii_digit).count();
        symbol.get(..symbol[start..start + digits].parse::<usize>().ok()?.checked_add(start + digits)?)
    };
    let first_word = || {
        let mut after_start = symbol.char_indices().skip(3);
        after_start.find(|(_, c)| *c == '_' || c.is_ascii_uppercase()).map_or(symbol, |(end, _)| &symbol[..end])
    };
    mangled().unwrap_or_else(first_word)
}
