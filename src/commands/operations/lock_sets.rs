//! Which sets `lock` plans anew, which it keeps as they are, and which it drops.

use std::collections::BTreeSet;

use super::{LockOptions, Operations};
use crate::base::error::{Error, Result};
use crate::base::hint::{self, Hint};
use crate::base::report;
use crate::catalog::{Component, Platform, Product};
use crate::fetch::store::Store;
use crate::plan::lock::{Lock, LockedSet, complete, upgrade};
use crate::plan::provider::{Learner, PinIndex};
use crate::plan::resolve::versions;
use crate::plan::selection::flags::Key;
use crate::plan::selection::{Declared, Request, Selection};

#[derive(Default)]
pub(super) struct SetsToLock {
    /// Each set to plan, with the request that words its hints.
    pub drafts: Vec<(LockedSet, Request)>,
    pub kept: Vec<LockedSet>,
    /// One line for each version that an upgrade changed.
    pub moved: Vec<String>,
}

impl SetsToLock {
    fn take_kept(&mut self, is_taken: impl Fn(&LockedSet) -> bool) -> Vec<LockedSet> {
        self.kept.extract_if(.., |set| is_taken(set)).collect()
    }
}

impl Operations {
    /// The project's toolkits and the set of the flags are planned. If there are neither, every set is.
    pub(super) fn sets_to_lock(&self, old: &Lock, options: &LockOptions, store: &Store) -> Result<SetsToLock> {
        let request = self.requests()?.remove(0);
        if let Some((product, _)) = request.locals.first_key_value() {
            return Err(Error::lock(format!("{} is set, and local files cannot be locked", product.local_variable()))
                .with_hint("unset it"));
        }
        let kept = if options.replace { Vec::new() } else { old.sets.clone() };
        let mut sets = SetsToLock { kept, ..SetsToLock::default() };
        if let Some(declared) =
            request.declared.as_ref().filter(|_| request.has_no_version() && request.toolkit.is_none())
            && (!declared.choices_lacking(&request).is_empty()
                || request.only_extent() != declared.selection.only_extent())
        {
            let (toolkit, cuda) = (hint::name("--toolkit"), hint::name("--cuda"));
            return Err(Error::request("these flags describe one set, but no version is set")
                .with_hint(format!("name a toolkit with {toolkit}, or give the set's versions, as with {cuda}")));
        }
        if options.upgrade.is_empty() {
            let toolkits: Vec<_> = self.settings.toolkits().collect();
            for ((name, selection), file) in toolkits.iter().zip(self.settings.project_file().into_iter().cycle()) {
                let declared = Declared { file: file.into(), selection: (*selection).clone() };
                self.add_toolkit(&mut sets, name, declared, &request)
                    .map_err(|error| error.context(format!("the toolkit {name}")))?;
            }
            sets.kept.retain(|set| request.declared.is_none() || set.toolkit.is_none());
            if !request.has_no_version() && (toolkits.is_empty() || request.toolkit.is_none()) {
                self.add_set_of_flags(&mut sets, old, &request);
            }
        } else {
            sets.moved = self.upgrade(&mut sets.kept, &options.upgrade, old, store)?;
        }
        if sets.drafts.is_empty() {
            self.renew(&mut sets, &request, options)?;
        }
        Ok(sets)
    }

    /// The toolkit as the file has it now. Flags can add only platforms and components to it.
    fn add_toolkit(&self, sets: &mut SetsToLock, name: &str, declared: Declared, request: &Request) -> Result<()> {
        let (stated, is_meant) = (&declared.selection, request.toolkit.as_deref() == Some(name));
        let flags = declared.choices_lacking(&self.settings.selection);
        if is_meant && !flags.is_empty() {
            let given = Hint::Settings(flags.clone());
            return Err(Error::lock(format!("it is locked as the project file states it, which is without {given}"))
                .with_hint(format!(
                    "{}, and run {} without that flag or variable",
                    declared.way_to_state(&flags),
                    hint::command("lock")
                )));
        }
        let earlier = sets.take_kept(|set| set.toolkit.as_deref() == Some(name)).pop();
        let mut also = earlier.iter().flat_map(|set| set.also.clone()).collect::<BTreeSet<_>>();
        also.extend(self.settings.selection.named().filter(|_| is_meant).cloned());
        let has_version = |name: &String| {
            Component::product_of(name).is_none_or(|product| stated.has(product) || product == Product::CUDA)
        };
        also.retain(|name| !stated.names(name) && has_version(name));

        let python = if is_meant { self.settings.selection.python.clone() } else { stated.python.clone() };
        let matched = self.match_environment(Selection { python, with: &stated.with | &also, ..stated.clone() })?;
        let mut selection = Selection { with: stated.with.clone(), ..matched.selection };
        if let Some(earlier) = earlier.as_ref().filter(|_| stated.python.is_some() && matched.environment.is_none()) {
            selection = selection.or(earlier.selection.only_versions());
        }
        let earlier = match earlier {
            None => adopt(sets, &selection, &declared)?,
            earlier => earlier,
        };
        // An override with no digest is asked for again, so that a changed one shows.
        selection = Selection { overrides: selection.overrides.clone(), ..complete(&selection, &earlier) };
        if selection.platforms.is_empty() {
            selection.platforms = earlier.iter().flat_map(|set| set.selection.platforms.clone()).collect();
        }
        let has_flag =
            self.settings.given.contains_key(&Key::Platform) && !self.settings.is_from_project(&Key::Platform);
        if has_flag && (is_meant || self.settings.options.toolkit.is_none()) {
            selection.platforms.extend(&self.settings.selection.platforms);
        } else if stated.platforms.is_empty() {
            selection.platforms.insert(Platform::host());
        }
        let hosts = earlier.into_iter().flat_map(|set| set.hosts).chain([Platform::host()]).collect();
        let from_python = names_from_python(&selection, stated);
        let draft =
            LockedSet { toolkit: Some(name.into()), selection, from_python, also, hosts, ..LockedSet::default() };
        let (toolkit, declared) = (Some(name.into()), Some(declared.into()));
        let asking = Request { toolkit, declared, environment: matched.environment, ..request.clone() };
        sets.drafts.push((draft, asking));
        Ok(())
    }

    /// It replaces the set of the same name or versions, whose components, parts and platforms it takes over.
    fn add_set_of_flags(&self, sets: &mut SetsToLock, old: &Lock, request: &Request) {
        let mut selection = Selection { overrides: request.overrides.clone(), ..complete(request, &old.sets) };
        if selection.platforms.is_empty() {
            selection.platforms.insert(request.platform);
        }
        let is_same = |set: &LockedSet| {
            set.toolkit == request.toolkit && (set.toolkit.is_some() || set.has_only_versions_of(&selection))
        };
        // An old lock may have several such sets. Then the flags mean those that have their overrides and providers.
        let has_choices = |set: &LockedSet| {
            is_same(set) && set.selection.only_choices() == complete(&selection, [set]).only_choices()
        };
        let earlier =
            if sets.kept.iter().any(has_choices) { sets.take_kept(has_choices) } else { sets.take_kept(is_same) };
        let mut hosts = BTreeSet::from([request.host]);
        for LockedSet { selection: mut other, hosts: other_hosts, .. } in earlier {
            // A component goes with its product's version, or with the override that defined it.
            let is_gone = |name: &String| match Component::product_of(name) {
                Some(product) => !selection.has(product),
                None => {
                    other.overrides.iter().any(|each| each.component == *name) && selection.override_of(name).is_none()
                }
            };
            let had_names = !other.components.is_empty();
            other.components.retain(|name| !is_gone(name));
            other.with.retain(|name| !is_gone(name));
            if had_names && other.components.is_empty() {
                other = Selection { platforms: other.platforms, ..selection.clone() };
            }
            selection.add_up(&other);
            if selection.compute_capabilities.is_empty() {
                selection.compute_capabilities = other.compute_capabilities;
            }
            hosts.extend(other_hosts);
        }
        let from_python = request.python.as_ref().and_then(|_| names_from_python(&selection, &self.settings.selection));
        let draft =
            LockedSet { toolkit: request.toolkit.clone(), selection, from_python, hosts, ..LockedSet::default() };
        sets.drafts.push((draft, request.clone()));
    }

    /// Plans every set anew, or that of `--toolkit`. Flags can add platforms, and overrides if only one set is meant.
    fn renew(&self, sets: &mut SetsToLock, request: &Request, options: &LockOptions) -> Result<()> {
        let toolkit = &self.settings.options.toolkit;
        let mut meant = sets.take_kept(|set| toolkit.is_none() || set.toolkit == *toolkit);
        let Some(first) = meant.first() else { return Err(versions::none_is_set()) };
        let is_flag = |key: &Key| self.settings.given.get(key).is_some_and(|given| given.is_flag());
        let of_flags = if request.declared.is_some() || !options.upgrade.is_empty() {
            &Selection::default()
        } else {
            &request.selection
        };
        let is_ambiguous = meant.len() > 1 && !of_flags.overrides.is_empty();
        let keys = [Key::Gcc, Key::Clang, Key::Glibc, Key::From, Key::Capabilities];
        if is_ambiguous || of_flags.only_extent() != Selection::default() || keys.iter().any(is_flag) {
            let versions = Hint::Settings(first.selection.only_versions().settings());
            return Err(Error::request("these flags describe one set, but no version is set")
                .with_hint(format!("give them together with the set's versions, such as {versions}")));
        }
        for mut set in meant.drain(..) {
            of_flags.overrides.iter().for_each(|replacement| set.selection.add_override(replacement.clone()));
            if is_flag(&Key::Platform) {
                set.selection.platforms.extend(&request.platforms);
                set.hosts.insert(request.host);
            }
            sets.drafts.push((set, Request { toolkit: None, declared: None, ..request.clone() }));
        }
        Ok(())
    }

    fn upgrade(&self, sets: &mut [LockedSet], products: &[Product], old: &Lock, store: &Store) -> Result<Vec<String>> {
        let mut versions = Product::all().filter_map(|product| self.settings.given.get(&Key::Version(product)));
        if let Some(flag) = versions.find(|given| given.is_flag()).map(|given| &given.origin) {
            return Err(Error::request(format!("--upgrade moves the sets that the lock holds, so it takes no {flag}"))
                .with_hint(format!("lock those versions first, then run {}", hint::command("lock --upgrade"))));
        }
        let (learner, toolkit) =
            (Learner::new(store, PinIndex::new(old.pins.clone())?), &self.settings.options.toolkit);
        let (mut moved, mut outdates_project) = (Vec::new(), false);
        for set in sets.iter_mut().filter(|set| toolkit.is_none() || set.toolkit == *toolkit) {
            for product in products {
                let Some(newer) = upgrade::newer_version(&set.selection, *product, &learner) else { continue };
                let versions = &mut set.selection.versions;
                let major = versions[&Product::CUDA].major();
                let build = if *product == Product::CUDA { String::new() } else { format!(" (for CUDA {major})") };
                let line = format!("{product} {} -> {newer}{build}", versions[product]);
                if !moved.contains(&line) {
                    moved.push(line);
                }
                versions.insert(*product, newer);
                outdates_project |= set.toolkit.is_some();
            }
        }
        if let Some(file) = self.settings.project_file().filter(|_| outdates_project) {
            report::warn(format!("{} still names the earlier versions; change them there too", file.display()));
        }
        Ok(moved)
    }
}

/// For a toolkit that the lock does not name yet: the set that flags gave the same selection, which it replaces.
fn adopt(sets: &mut SetsToLock, selection: &Selection, declared: &Declared) -> Result<Option<LockedSet>> {
    let has_versions = |set: &LockedSet| set.toolkit.is_none() && set.has_only_versions_of(selection);
    let has_choices = |set: &LockedSet| {
        has_versions(set) && set.selection.only_choices() == complete(selection, [set]).only_choices()
    };
    if !sets.kept.iter().any(has_choices) {
        // Until now the project has been built with such a set's overrides, so they must not vanish unnoticed.
        let overrides =
            sets.kept.iter().filter(|set| has_versions(set)).flat_map(|set| set.selection.overrides.clone());
        let overrides = overrides.filter(|each| selection.override_of(&each.component).is_none()).collect();
        let lacking = Selection { overrides, ..Selection::default() }.settings();
        if !lacking.is_empty() {
            let (way, replace) = (declared.way_to_state(&lacking), hint::command("lock --replace"));
            return Err(Error::lock("the lock has an override for its versions, which the project file lacks")
                .with_hint(format!("to keep it, {way}; to drop it, run {replace}")));
        }
    }
    let position =
        sets.kept.iter().position(|set| has_choices(set) && set.selection.components == selection.components);
    Ok(position.map(|position| sets.kept.remove(position)))
}

/// If `typed` matches a Python environment, the products and components whose versions it leaves to that.
fn names_from_python(matched: &Selection, typed: &Selection) -> Option<BTreeSet<String>> {
    let products = matched.versions.keys().filter(|product| !typed.versions.contains_key(product));
    let components = matched.component_versions.keys().filter(|name| !typed.component_versions.contains_key(*name));
    let names = products.map(|product| product.key().to_owned()).chain(components.cloned());
    (typed.python.is_some() || matched.python.is_some()).then(|| names.collect())
}
