//! Finds the one set that a request means, and narrows it to what the request takes.

use super::changes::difference_of;
use super::files::LockedFiles;
use super::formats::twins;
use super::{LockedSet, complete};
use crate::base::error::{Error, Result};
use crate::base::hint::{self, Hint};
use crate::base::report;
use crate::catalog::Component;
use crate::plan::resolve::Earlier;
use crate::plan::selection::{DEFAULT_TOOLKIT, Request, Selection};

/// A request with all that comes along from its set, and that set's files.
pub struct Build {
    pub request: Request,
    pub earlier: Box<dyn Earlier + Sync>,
}

/// What a command takes from its set.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Everything,
    /// For Bazel, whose targets decide the components and whose module decides the host toolchain.
    FilesOnly,
}

pub fn look_up(sets: &[LockedSet], request: &Request, takes: Takes, is_locked: bool) -> Result<Build> {
    if let Some((product, _)) = request.locals.first_key_value().filter(|_| is_locked) {
        let (flag, variable) = (hint::name("--locked"), product.local_variable());
        return Err(Error::lock(format!("{flag} refuses {variable}, since local files are not pinned"))
            .with_hint(format!("unset it, or leave out {flag}")));
    }
    let unlocked = |selection| Ok(Build { request: request.with(selection), earlier: Box::new(()) });
    if request.versions.is_empty() && request.toolkit.is_none() && !is_locked {
        return unlocked(request.selection.clone());
    }
    let Some(set) = find(sets, request, takes)? else {
        if is_locked {
            let wanted = Hint::Settings(request.only_versions().settings()).for_shell();
            return Err(out_of_date(request, format!("it has no set for {wanted}{}", listing(sets))));
        }
        refuse_to_pass_over_overrides(sets, request)?;
        return unlocked(complete(request, sets));
    };
    match difference_from_project(&set, request) {
        Some(difference) if is_locked => Err(out_of_date(request, difference)),
        Some(difference) => {
            let lock = hint::command("lock");
            report::warn(format!("the lock is passed over: {difference}; {lock} brings it up to date"));
            unlocked(complete(request, [&set]))
        }
        None => narrow(&set, request, takes, is_locked),
    }
}

pub(super) fn out_of_date(request: &Request, cause: String) -> Error {
    Error::lock(format!("the lock is out of date: {cause}")).with_hint(request.way_to_lock(&[]))
}

/// The set of the request's toolkit. Otherwise the set with exactly its versions, or the only one that has them.
fn find(sets: &[LockedSet], request: &Request, takes: Takes) -> Result<Option<LockedSet>> {
    let serves = |set: &LockedSet| {
        let has_components = match takes {
            Takes::Everything => request.named().all(|name| set.plan.contains_key(name)),
            Takes::FilesOnly => set.selection.components.is_empty(),
        };
        has_components && lack(set, request).is_none()
    };
    // A Bazel workspace names its toolkits by itself, so there the name counts only together with the versions.
    let name = request.toolkit.as_deref().or(request.has_no_version().then_some(DEFAULT_TOOLKIT));
    let is_named = |set: &&LockedSet| {
        name.is_some() && set.toolkit.as_deref() == name && (takes == Takes::Everything || set.has_versions_of(request))
    };
    let is_only_in_lock = request.toolkit.is_some() && request.declared.is_none() && takes == Takes::Everything;
    // A set that was locked by flags serves a toolkit whose own set does not.
    let gives_way = |own: &LockedSet| {
        !is_only_in_lock
            && !request.has_no_version()
            && !serves(own)
            && sets.iter().any(|set| set.toolkit.is_none() && serves(set))
    };
    match sets.iter().find(is_named) {
        Some(own) if !gives_way(own) => return Ok(Some(own.clone())),
        None if let Some(name) = name.filter(|_| is_only_in_lock) => {
            return Err(Error::lock(format!(
                "there is no toolkit {name} in a project file or the lock{}",
                listing(sets)
            ))
            .with_hint(format!("correct the name, or declare it in cudapin.toml as [toolkits.{name}]")));
        }
        _ => {}
    }
    let is_of_other_toolkit =
        |set: &LockedSet| set.toolkit.is_some() && request.toolkit.is_some() && takes == Takes::Everything;
    let with_versions = sets.iter().filter(|set| set.has_versions_of(request) && !is_of_other_toolkit(set)).collect();
    let meant = keep_if_any(keep_if_any(with_versions, serves), |set| {
        set.has_only_versions_of(request) && set.toolkit.is_none()
    });
    match meant[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        _ => twins::as_one(&meant, request, takes).map(Some).ok_or_else(|| ambiguous(&meant, request)),
    }
}

/// A request that only adds products to a set may or may not mean that set's overrides.
fn refuse_to_pass_over_overrides(sets: &[LockedSet], request: &Request) -> Result<()> {
    for set in sets.iter().filter(|_| request.declared.is_none()) {
        let mut shared = request.only_versions();
        shared.versions.retain(|product, _| set.selection.versions.contains_key(product));
        let replacement = set.selection.overrides.iter().find(|each| request.override_of(&each.component).is_none());
        if let Some(replacement) = replacement.filter(|_| set.has_only_versions_of(&shared)) {
            let with_override = request.with(request.selection.clone().or(set.selection.only_choices()));
            let cause = format!(
                "{} overrides {}, but lacks the other versions that are given",
                set.title(),
                replacement.component
            );
            return Err(Error::lock(cause)
                .with_hint(format!("{}, with or without the override", with_override.way_to_lock(&[]))));
        }
    }
    Ok(())
}

fn keep_if_any(sets: Vec<&LockedSet>, keep: impl Fn(&LockedSet) -> bool) -> Vec<&LockedSet> {
    if sets.iter().any(|set| keep(set)) { sets.into_iter().filter(|set| keep(set)).collect() } else { sets }
}

/// The versions, compilers, providers, overrides or platform that the request names and the set does not have.
fn lack(set: &LockedSet, request: &Request) -> Option<String> {
    let (own, named) = (set.selection.only_choices().settings(), complete(request, [set]).only_choices().settings());
    let mut settings: Vec<_> = named.into_iter().filter(|setting| !own.contains(setting)).collect();
    if !set.has_versions_of(request) {
        settings = request.only_versions().settings();
    }
    if !settings.is_empty() {
        return Some(Hint::Settings(settings).for_shell());
    }
    (!set.selection.platforms.contains(&request.platform)).then(|| format!("the platform {}", request.platform))
}

/// A project file states its whole selection, so a set that has more or less than the file is of no use to it.
fn difference_from_project(set: &LockedSet, request: &Request) -> Option<String> {
    let declared = request.declared.as_ref()?;
    let (mut locked, mut stated) = (set.selection.only_choices(), complete(request, [set]).only_choices());
    let file = declared.file.display();
    if set.toolkit.is_some() && set.toolkit == request.toolkit {
        let has_python = declared.selection.python.is_some();
        if has_python != set.from_python.is_some() && !set.of_project {
            return Some(format!("{file} has {} the key python", if has_python { "gained" } else { "lost" }));
        }
        let whole =
            |selection: &Selection| selection.only_versions().or(selection.only_choices()).or(selection.only_extent());
        (locked, stated) = (whole(&set.selection), whole(&complete(&declared.selection, [set])));
        let is_typed = |name: &str, is_stated: bool| match &set.from_python {
            Some(names) => !names.contains(name),
            None => is_stated || !has_python,
        };
        locked.versions.retain(|product, _| is_typed(product.key(), stated.versions.contains_key(product)));
        locked.component_versions.retain(|name, _| is_typed(name, stated.component_versions.contains_key(name)));
    }
    let difference = difference_of(&locked.settings(), &stated.settings())?;
    Some(format!("compared with {}, {file} {difference}", set.title()))
}

/// Fills in from the set what the request leaves open. A project file leaves open only what Python would give.
pub fn narrow(set: &LockedSet, request: &Request, takes: Takes, is_locked: bool) -> Result<Build> {
    let (own, takes_versions) = (&set.selection, request.has_no_version() || request.lacks_environment());
    let mut inherited = if takes_versions { own.only_versions() } else { Selection::default() };
    if request.declared.is_none() {
        if takes_versions {
            inherited.compute_capabilities = own.compute_capabilities.clone();
        } else if request.python.is_none() {
            inherited = Selection { versions: Default::default(), ..own.only_versions() };
        }
        inherited.from = if request.python.is_some() { own.from.clone() } else { set.providers() };
        inherited.overrides = own.overrides.clone();
        inherited.product_platforms = own.product_platforms.clone();
        if takes == Takes::Everything {
            (inherited.gcc, inherited.clang, inherited.glibc) = (own.gcc, own.clang, own.glibc.clone());
        }
    }
    let mut selection = complete(request, [set]).or(inherited);
    if request.declared.is_none() && takes == Takes::Everything && (is_locked || takes_versions) {
        take_extent(&mut selection, own);
    }
    // A component that only its override defines is an error unless it is named.
    let is_taken = |name: &String| Component::product_of(name).is_some() || request.override_of(name).is_some();
    let unused: Vec<_> = own
        .overrides
        .iter()
        .map(|each| &each.component)
        .filter(|name| !is_taken(name) && !selection.names(name))
        .collect();
    selection.overrides.retain(|each| !unused.contains(&&each.component));

    let narrowed = request.with(selection);
    if let Some(lacking) = lack(set, request).filter(|_| is_locked) {
        return Err(out_of_date(&narrowed, format!("{} lacks {lacking}", set.title())));
    }
    Ok(Build { earlier: Box::new(LockedFiles::new(set, &narrowed, is_locked)), request: narrowed })
}

/// Takes the set's components and parts, as far as the command names none.
fn take_extent(selection: &mut Selection, own: &Selection) {
    let asked = selection.clone();
    if asked.components.is_empty() {
        let has_version = |name: &&String| Component::product_of(name).is_none_or(|product| asked.has(product));
        selection.components = own.components.iter().filter(has_version).cloned().collect();
        selection.with.extend(own.with.iter().filter(has_version).cloned());
    }
    selection.no_deps |= own.no_deps && !selection.components.is_empty();
    selection.parts = asked.parts.clone().or(own.parts.clone());
    for (name, parts) in &own.component_parts {
        let parts = match &asked.parts {
            Some(_) if asked.names(name) => continue,
            Some(asked) if !asked.is_disjoint(parts) => asked & parts,
            _ => parts.clone(),
        };
        selection.component_parts.entry(name.clone()).or_insert(parts);
    }
}

fn listing(sets: &[LockedSet]) -> String {
    if sets.is_empty() {
        String::new()
    } else {
        format!("; it holds:{}", report::lines(sets.iter().map(LockedSet::title)))
    }
}

fn ambiguous(sets: &[&LockedSet], request: &Request) -> Error {
    let cause = match request.has_no_version() {
        true => format!("no version is set, and the lock holds {} version sets", sets.len()),
        false => format!("the lock holds {} sets that have these versions", sets.len()),
    };
    let ways = report::join(sets.iter().map(|set| Hint::Settings(set.settings())), " or ");
    let own =
        (!request.has_no_version()).then(|| format!("; or, for a set of just these, {}", request.way_to_lock(&[])));
    Error::request(cause).with_hint(format!("run again with {ways}{}", own.unwrap_or_default()))
}
