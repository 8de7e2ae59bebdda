//! Settles the versions of a request, and makes its plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{ComponentRecord, Follow, LockedSet, Origin, Plan, Planned, Supply, Wanted, host_compiler, versions};
use crate::base::error::{Error, Result};
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::catalog::{Component, Dependencies, Part, Platform, Product, Version, gpus};
use crate::machine::discover::{Installation, LocalFile};
use crate::plan::provider::{self, PinIndex, Provider, Query, installed};
use crate::plan::selection::{Request, Selection};

pub struct Resolver<'a> {
    pub request: &'a Request,
    pub index: &'a PinIndex,
    /// The request's selection, with every version in full.
    pub settled: Selection,
    /// The components of this CUDA release.
    pub table: Vec<Component>,
    /// The files and folders of local installations that the result depends on.
    pub local_inputs: Vec<PathBuf>,
    pub(super) follow: Follow,
    /// Those that `--from` lists.
    pub(super) providers: Vec<&'static dyn Provider>,
    /// The sets whose records may apply, best first.
    pub(super) sets: Vec<&'a LockedSet>,
    /// The table's dependencies, where a record has replaced them by others.
    pub(super) later_deps: BTreeMap<String, Dependencies>,
    /// The version of the pinned gcc, if that is selected.
    pub(super) gcc: Option<Version>,
    installations: BTreeMap<Product, Installation>,
}

impl<'a> Resolver<'a> {
    pub fn new(request: &'a Request, index: &'a PinIndex, sets: &'a [LockedSet], follow: Follow) -> Result<Self> {
        if request.has_no_version() && !host_compiler::is_selected(request) {
            let example = Hint::Settings(vec![Setting::new("--cuda", "13.0.2"), Setting::new("--nccl", "2.28.9")]);
            let matching = installed::active_selection(index).and_then(|active| {
                let python = hint::setting("--python", active.python.as_ref()?.display());
                Some(format!("{python} to match that environment's CUDA {}, or with", active.versions[&Product::CUDA]))
            });
            let matching = matching.map(|text| format!(" {text}")).unwrap_or_default();
            return Err(Error::request("no version is set").with_hint(format!(
                "run again with{matching}, for example, {example}, or set HERMETIC_CUDA_VERSION; {} prints the known versions",
                hint::command("list")
            )));
        }
        let mut resolver = Self {
            request,
            index,
            settled: Selection { versions: BTreeMap::new(), ..request.selection.clone() },
            table: Vec::new(),
            local_inputs: Vec::new(),
            follow,
            providers: provider::listed(request.listed_providers())?,
            sets: Vec::new(),
            later_deps: BTreeMap::new(),
            gcc: None,
            installations: BTreeMap::new(),
        };
        resolver.settle_products(sets)?;
        let cuda = resolver.cuda();
        resolver.table = Component::table(cuda)
            .into_iter()
            .filter(|component| cuda.is_none_or(|cuda| component.exists_in(cuda)))
            .map(|component| match resolver.settled.versions.get(&component.product) {
                Some(version) if component.product != Product::CUDA => component.at_version(version),
                _ => component,
            })
            .collect();
        if host_compiler::is_selected(request) {
            resolver.gcc = Some(host_compiler::choose(request, resolver.cuda())?);
            resolver.table.push(Component::host_compiler());
        }
        resolver.settle_components(sets)?;
        if follow != Follow::Never {
            resolver.adopt_records(sets)?;
        }
        Ok(resolver)
    }

    pub fn cuda(&self) -> Option<&Version> {
        self.settled.versions.get(&Product::CUDA)
    }

    fn settle_products(&mut self, sets: &[LockedSet]) -> Result<()> {
        for product in Product::all().filter(|product| self.request.has(*product)) {
            let version = match self.request.locals.get(&product) {
                Some(root) => {
                    let installation =
                        Installation::open(product, root, self.request.platform_of(product), self.cuda())?;
                    self.adopt(product, installation)?
                }
                None => self.choose(product, &self.request.versions[&product], sets)?,
            };
            self.settled.versions.insert(product, version);
        }
        Ok(())
    }

    fn settle_components(&mut self, sets: &[LockedSet]) -> Result<()> {
        for (name, typed) in &self.request.component_releases {
            let locked: Vec<_> = sets.iter().filter_map(|set| set.selection.component_releases.get(name)).collect();
            let release = versions::of_product(self.index, self.request, Product::CUDA, typed, None, &locked)?;
            self.settled.component_releases.insert(name.clone(), release);
        }
        for (name, typed) in &self.request.component_versions {
            let component = self.component_called(name)?;
            let Some(cuda) = self.cuda().filter(|_| !self.needs_no_pin(name, typed)) else { continue };
            let version = versions::of_component(self.index, self.request, &component, typed, cuda)?;
            self.settled.component_versions.insert(name.clone(), version);
        }
        Ok(())
    }

    fn choose(&self, product: Product, typed: &Version, sets: &[LockedSet]) -> Result<Version> {
        if product == Product::CUDA {
            return versions::of_product(
                self.index,
                self.request,
                product,
                typed,
                None,
                &versions::locked(sets, product, None),
            );
        }
        let cuda = self.cuda().ok_or_else(|| {
            Error::request(format!(
                "{product} {typed} is set but no CUDA version is, and the CUDA major picks the {product} build"
            ))
            .with_hint(format!(
                "run again with, for example, {}, or set HERMETIC_CUDA_VERSION",
                hint::setting("--cuda", "13.0.2")
            ))
        })?;
        if self.needs_no_pin(&product.main_component, typed) {
            return Ok(typed.clone());
        }
        let build = Some((cuda.major(), self.request.platform_of(product)));
        versions::of_product(self.index, self.request, product, typed, build, &versions::locked(sets, product, build))
    }

    /// Whether the user has this version of the component, so that no table has to know it.
    fn needs_no_pin(&self, component: &str, version: &Version) -> bool {
        self.request.override_of(component).is_some()
            || self.request.installed(component).is_some_and(|wheel| wheel.version == *version)
    }

    fn adopt(&mut self, product: Product, installation: Installation) -> Result<Version> {
        let (real, stated_in) = installation.version()?;
        let typed = self.request.versions.get(&product);
        if let Some(typed) = typed.filter(|typed| !typed.agrees_with(&real)) {
            return Err(Error::request(format!(
                "{product} {typed} is asked for, but {} holds {real} ({})",
                product.local_variable(),
                stated_in[0].display()
            ))
            .with_hint(format!("ask for {real}, or unset {}", product.local_variable())));
        }
        match self.cuda().map(|cuda| installation.check_built_for(cuda)) {
            Some(Err(mismatch)) if self.request.versions.contains_key(&Product::CUDA) => return Err(mismatch),
            // A site may well have chosen to combine its two installations, and the request contradicts neither.
            Some(Err(mismatch)) => report::warn(mismatch),
            _ => {}
        }
        self.local_inputs.extend(stated_in.into_iter().chain(installation.existing_folders().map(PathBuf::from)));
        self.installations.insert(product, installation);
        Ok(real)
    }

    /// Takes each component's dependencies from the set that records it.
    fn adopt_records(&mut self, sets: &'a [LockedSet]) -> Result<()> {
        let is_for_build = |set: &&LockedSet| {
            set.selection.platforms.contains(&self.request.platform) && set.version(Product::CUDA) == self.cuda()
        };
        self.sets = sets.iter().filter(is_for_build).collect();
        self.sets.sort_by_key(|set| !set.is_for(&self.settled));
        if self.follow == Follow::Strictly {
            self.check_versions_are_locked()?;
        }
        for position in 0..self.table.len() {
            let recorded = self.records_of(&self.table[position]).next().map(|(_, record)| record.deps.clone());
            let component = &mut self.table[position];
            if let Some(deps) = recorded.filter(|deps| *deps != component.deps) {
                self.later_deps.insert(component.name.clone(), std::mem::replace(&mut component.deps, deps));
            }
        }
        Ok(())
    }

    fn check_versions_are_locked(&self) -> Result<()> {
        if let Some((product, _)) = self.request.locals.first_key_value() {
            let (flag, variable) = (hint::name("--locked"), product.local_variable());
            return Err(Error::lock(format!("{flag} refuses {variable}, since local files are not pinned"))
                .with_hint(format!("unset it, or leave out {flag}")));
        }
        let is_locked =
            |product: Product, version: &Version| self.sets.iter().any(|set| set.version(product) == Some(version));
        match self.settled.versions.iter().find(|(product, version)| !is_locked(**product, version)) {
            Some((product, version)) => {
                Err(self.out_of_date(format!("{product} {version} for {}", self.request.platform)))
            }
            None => Ok(()),
        }
    }

    pub(super) fn out_of_date(&self, what: impl std::fmt::Display) -> Error {
        Error::lock(format!("the lock is out of date: it does not pin {what}"))
            .with_hint(format!("run {}", self.request.lock_command(&[])))
    }

    /// The records that were made for the same version and providers, best first.
    pub(super) fn records_of(
        &self,
        component: &Component,
    ) -> impl Iterator<Item = (&'a LockedSet, &'a ComponentRecord)> {
        self.sets.iter().filter_map(|set| {
            let (name, locked) = (&component.name, &set.selection);
            let applies = |record: &&ComponentRecord| {
                record.release.as_ref() == self.release_of(component)
                    && locked.component_versions.get(name) == self.settled.component_versions.get(name)
                    && locked.listed_providers() == self.request.listed_providers()
                    && (!component.is_host_compiler()
                        || (locked.gcc, &locked.glibc) == (self.request.gcc, &self.request.glibc))
            };
            Some((*set, set.plan.get(&self.name_in_lock(component)).filter(applies)?))
        })
    }

    /// A record lists files by platform, but a native compiler and a cross compiler for one platform differ.
    pub fn name_in_lock(&self, component: &Component) -> String {
        let is_cross = component.is_host_compiler() && self.request.host.cpu() != self.request.platform.cpu();
        if is_cross { format!("{}-cross", component.name) } else { component.name.clone() }
    }

    pub fn plan(&self) -> Result<Plan> {
        let plan = self.plan_of(&self.wanted()?)?;
        if plan.components.is_empty() {
            let hint =
                format!("run again with other {}, or with {}", hint::name("--parts"), hint::setting("--from", "auto"));
            return Err(Error::request(format!("the selection comes to no file{}", report::lines(plan.warnings)))
                .with_hint(hint));
        }
        Ok(plan)
    }

    /// One part of one component, without what it needs.
    pub fn plan_part(&self, component: &Component, part: Part) -> Result<Plan> {
        self.plan_of(&[Wanted {
            required: true,
            parts_are_named: true,
            ..Wanted::new(component.clone(), [part].into())
        }])
    }

    pub fn plan_of(&self, wanted: &[Wanted]) -> Result<Plan> {
        let refusal = |name: &String| gpus::refusal(name, self.cuda()?);
        let mut plan = Plan {
            platform: self.request.platform,
            versions: self.settled.versions.clone(),
            capabilities: self.request.compute_capabilities.clone(),
            components: Vec::new(),
            warnings: self.request.compute_capabilities.iter().filter_map(refusal).collect(),
        };
        for each in wanted {
            let supplies = self.supplies(each, &mut plan.warnings)?;
            if !supplies.is_empty() {
                plan.components.push(self.planned(each, supplies));
            }
        }
        plan.warnings.extend(self.unrecorded_dependencies(wanted));
        Ok(plan)
    }

    fn planned(&self, wanted: &Wanted, supplies: Vec<Supply>) -> Planned {
        let component = &wanted.component;
        let version = self.version_of(component);
        let local_suffix = supplies.iter().find_map(|supply| {
            if let Origin::Local { files, .. } = &supply.origin { local_suffix(component, files) } else { None }
        });
        let is_known = component.product != Product::CUDA
            || self.request.override_of(&component.name).is_none()
            || self.request.component_versions.contains_key(&component.name);
        Planned {
            library_suffix: local_suffix.or_else(|| Some(component.library_suffix(version?))).unwrap_or_default(),
            requirement: self.requirement(component),
            version: version.filter(|_| is_known).cloned(),
            component: component.clone(),
            parts_are_named: wanted.parts_are_named,
            supplies,
        }
    }

    fn requirement(&self, component: &Component) -> Option<String> {
        let (major, version) = (self.cuda()?.major(), self.version_of(component)?);
        // NVIDIA's installer states only the release, which is not the version of its wheels.
        let toolkit = self.installations.get(&Product::CUDA).filter(|_| component.product == Product::CUDA);
        if toolkit.is_some_and(|toolkit| toolkit.version_of(component).is_none()) {
            component.wheel_project(major)
        } else {
            component.requirement(version, major)
        }
    }

    /// What the providers are asked for one part.
    pub fn query<'b>(&'b self, component: &'b Component, part: Part) -> Query<'b> {
        Query {
            request: self.request,
            component,
            part,
            platform: self.platform_for(component, part),
            cuda: self.cuda().cloned(),
            release: self.release_of(component).cloned(),
            version: self.version_of(component).cloned(),
            only: &[],
            installation: self.installations.get(&component.product).filter(|_| !component.is_host_compiler()),
        }
    }

    fn platform_for(&self, component: &Component, part: Part) -> Platform {
        if component.runs_on_host(part) { self.request.host } else { self.request.platform_of(component.product) }
    }

    /// The version of the component's product, unless the component comes from another release.
    pub fn release_of(&self, component: &Component) -> Option<&Version> {
        let of_product = self.settled.versions.get(&component.product).filter(|_| !component.is_host_compiler());
        self.settled.component_releases.get(&component.name).or(of_product)
    }

    pub fn version_of(&self, component: &Component) -> Option<&Version> {
        let recorded = || self.records_of(component).next()?.1.version.as_ref();
        if component.is_host_compiler() {
            return recorded().or(self.gcc.as_ref());
        }
        let release = self.release_of(component)?;
        if component.product != Product::CUDA {
            return Some(release);
        }
        if let Some(toolkit) = self.installations.get(&Product::CUDA) {
            return toolkit.version_of(component).or(Some(release));
        }
        let own = self.settled.component_versions.get(&component.name);
        own.or_else(recorded).or_else(|| self.index.toolkit_version(component, release))
    }
}

/// The SONAME's suffix of the main library that is really there.
fn local_suffix(component: &Component, files: &BTreeMap<String, LocalFile>) -> Option<String> {
    let prefix = format!("lib/{}.so.", component.main_library()?);
    let suffixes = files.keys().filter_map(|path| path.strip_prefix(&prefix)?.parse::<Version>().ok());
    let shortest = suffixes.min_by_key(|suffix| (suffix.numbers().len(), std::cmp::Reverse(suffix.clone())))?;
    Some(if shortest.numbers().len() > 2 { component.library_suffix(&shortest) } else { shortest.to_string() })
}
