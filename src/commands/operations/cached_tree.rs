//! Keeps a project's tree in the cache, and brings it to the selection.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use super::Operations;
use super::build_folder::project_around;
use super::fetch::report_origins;
use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::hint;
use crate::base::report;
use crate::catalog::Part;
use crate::emit::manifest::Entry;
use crate::emit::toolkit::{self, InstalledLibraries};
use crate::emit::tree::verify::verify;
use crate::emit::tree::{self, Destination};
use crate::fetch::store::{CachedTree, Condition, Store};
use crate::machine::discover::{LocalFile, PythonEnvironment};
use crate::plan::resolve::{Origin, Plan, Supply};
use crate::plan::selection::{DEFAULT_TOOLKIT, Request};

/// All that a tree of `run` is made from.
pub(super) struct Contents {
    pub plan: Plan,
    pub installed: InstalledLibraries,
    /// The text of the files that `run` adds, by path.
    pub added: BTreeMap<&'static str, String>,
}

impl Operations {
    /// The project's tree with these contents. Nobody changes it while its locks are held.
    pub(super) fn cached_tree<'a>(
        &self,
        request: &Request,
        contents: &Contents,
        store: &'a Store,
    ) -> Result<CachedTree<'a>> {
        let (owner, digest) = (self.owner_of_tree(request)?, contents.digest());
        let mut number = 0;
        loop {
            let mut cached = store.lease_tree(owner, number, digest);
            if cached.hold_if_sealed() || self.write_unless_running(&mut cached, contents, store)? {
                if number > 0 {
                    report::warn(
                        "another command is running with this project's tree, which is edited or has another \
                         selection, so this one gets a spare tree; do not let the two share a build folder",
                    );
                }
                return Ok(cached);
            }
            number += 1;
        }
    }

    /// Each user has one tree for each project, toolkit and platform.
    fn owner_of_tree(&self, request: &Request) -> Result<Sha256> {
        let working = std::env::current_dir()?;
        let project = self.settings.project_file().and_then(Path::parent).unwrap_or_else(|| project_around(&working));
        let (toolkit, user) =
            (self.settings.options.toolkit.as_deref().unwrap_or(DEFAULT_TOOLKIT), rustix::process::geteuid());
        Ok(Sha256::of(json!([user.as_raw(), project.to_string_lossy(), toolkit, request.platform]).to_string()))
    }

    /// Returns whether the tree now has the contents and is held.
    fn write_unless_running(&self, cached: &mut CachedTree, contents: &Contents, store: &Store) -> Result<bool> {
        let _writing = cached.lock_for_writing()?;
        // Another job may have written it while this one waited.
        let condition = cached.condition();
        let may_be_edited = matches!(condition, Condition::Touched | Condition::Unknown) && cached.folder.exists();
        let edits = may_be_edited.then(|| verify(&cached.folder).err()).flatten();
        match condition {
            Condition::Sealed => {}
            Condition::Touched if edits.is_none() => cached.seal()?,
            _ => {
                let Some(_alone) = cached.exclude_commands()? else { return Ok(false) };
                if let Some(edits) = edits {
                    let place = cached.set_aside()?;
                    report::warn(format!("{edits}\nwriting it again; the edited tree is now {}", place.display()));
                }
                self.write(cached, contents, store)?;
            }
        }
        cached.hold();
        Ok(true)
    }

    fn write(&self, cached: &CachedTree, contents: &Contents, store: &Store) -> Result<()> {
        let started = Instant::now();
        let (plan, leases) = tree::gather(&contents.plan, store)?;
        let (mut tree, manifest) = toolkit::assemble_over(&contents.installed, &plan, &leases, false)?;
        contents.added.iter().try_for_each(|(path, text)| tree.add_text(path, text.clone()))?;
        toolkit::pkg_config::adapt_to(&mut tree, &cached.folder);
        if contents.local_files().next().is_some() {
            cached.make_private()?;
        }
        cached.unseal()?;
        Destination::claim(&cached.folder)?.replace(&tree, self.settings.link_mode().unwrap_or_default())?;
        cached.seal()?;
        cached.remove_outdated_spares()?;
        report_origins(&plan, &leases);
        report::note(format!(
            "wrote {} to {}: {} downloaded, {:.1} s",
            report::count(manifest.components.len(), "component"),
            cached.folder.display(),
            report::bytes(leases.downloaded_bytes()),
            started.elapsed().as_secs_f32()
        ));
        let is_stub_only = |entry: &&Entry| {
            let is_loaded = entry.parts.contains(&Part::Libs) || contents.installed.files.contains_key(&entry.name);
            entry.parts.contains(&Part::Stubs) && entry.rpath.is_some() && !is_loaded
        };
        let stubs: Vec<_> = manifest.components.iter().filter(is_stub_only).map(|entry| &entry.name).collect();
        if !stubs.is_empty() {
            report::note(format!(
                "there are only link stubs of {}; {} gets the libraries, which a program that calls them needs to start",
                report::first_few(stubs.into_iter()),
                hint::setting("--parts", "headers,tools,libs")
            ));
        }
        Ok(())
    }
}

impl Contents {
    pub fn new(plan: Plan) -> Self {
        Self { plan, installed: InstalledLibraries::default(), added: BTreeMap::new() }
    }

    /// Where the environment has the very library that the plan wants, leads to that in place of a stub or a copy.
    pub fn lead_to_libraries_of(
        &mut self,
        environment: &PythonEnvironment,
        request: &Request,
        is_locked: bool,
    ) -> Result<()> {
        self.installed.are_only_loaded = is_locked;
        for planned in &mut self.plan.components {
            let (component, is_library) = (&planned.component, |part: &Part| matches!(part, Part::Libs | Part::Stubs));
            let is_replaced =
                request.override_of(&component.name).is_some() || request.locals.contains_key(&component.product);
            let is_for_here = request.platform_of(component.product).cpu() == request.host.cpu();
            let Some(installed) = environment.libraries.get(&component.name) else { continue };
            let is_same = planned.version.as_ref().is_some_and(|version| version.agrees_with(&installed.version));
            if is_replaced || !is_for_here || !is_same || !planned.parts().iter().any(is_library) {
                continue;
            }
            let files = installed.shared_libraries(component)?;
            if files.is_empty() {
                continue;
            }
            self.installed
                .files
                .insert(component.name.clone(), files.iter().map(|file| file.display().to_string()).collect());
            if is_locked {
                continue;
            }
            // No environment has the driver, so its stub stays.
            let has_stubs = |supply: &&Supply| supply.only.is_empty() && supply.parts.contains(&Part::Stubs);
            let driver_stub = planned.supplies.iter().find(has_stubs).zip(component.system_library.as_ref());
            let driver_stub =
                driver_stub.map(|(supply, library)| supply.narrowed([Part::Stubs].into(), vec![library.stub_path()]));
            for supply in planned.supplies.iter_mut().filter(|supply| supply.only.is_empty()) {
                supply.parts.retain(|part| !is_library(part));
            }
            planned.supplies.extend(driver_stub);
        }
        Ok(())
    }

    fn local_files(&self) -> impl Iterator<Item = &Path> {
        let installations = self.plan.supplies().filter_map(|(_, supply)| match &supply.origin {
            Origin::Local { files, .. } => Some(files),
            _ => None,
        });
        installations.flat_map(|files| files.values()).filter_map(|file| match file {
            LocalFile::File(path) => Some(path.as_path()),
            LocalFile::Link(_) => None,
        })
    }

    /// Covers what decides the tree's files, and not who pinned them, so that writing a lock does not change the tree.
    fn digest(&self) -> Sha256 {
        let supply = |supply: &Supply| {
            let file = supply.artifact().map(|artifact| (artifact.sha256, &artifact.layout));
            json!([supply.parts, supply.only, supply.platform, supply.name(), supply.quirks, file])
        };
        let plan = &self.plan;
        let components = plan.all().map(|planned| {
            json!([planned.component.name, planned.version, planned.supplies.iter().map(supply).collect::<Vec<_>>()])
        });
        let planned = json!([plan.platform, plan.versions, plan.capabilities, components.collect::<Vec<_>>()]);
        let local = CachedTree::fingerprint_of(self.local_files());
        Sha256::of(json!([env!("CARGO_PKG_VERSION"), planned, local, self.installed, self.added]).to_string())
    }
}
