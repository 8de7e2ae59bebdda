//! Settles the versions of a request, and makes its plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Earlier, Origin, Plan, Planned, Supply, Wanted, versions};
use crate::base::error::{Error, Result};
use crate::base::{hint, report};
use crate::catalog::{Component, Dependencies, Part, Platform, Product, Version, gpus};
use crate::machine::discover::{Installation, LocalFile};
use crate::plan::provider::{self, PinIndex, Provider, Query};
use crate::plan::selection::{Request, Selection};

pub struct Resolver<'a> {
    pub request: &'a Request,
    pub index: &'a PinIndex,
    /// The request's selection, with every version in full.
    pub settled: Selection,
    /// The components of this CUDA release.
    pub table: Vec<Component>,
    /// The version of each host toolchain that is selected, or that a selected one needs.
    pub toolchains: BTreeMap<String, Version>,
    /// The files and folders of local installations that the result depends on.
    pub local_inputs: Vec<PathBuf>,
    pub(super) earlier: &'a dyn Earlier,
    pub(super) providers: Vec<&'static dyn Provider>,
    /// The table's dependencies, where an earlier choice has replaced them by others.
    pub(super) later_deps: BTreeMap<String, Dependencies>,
    installations: BTreeMap<Product, Installation>,
    warnings: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(request: &'a Request, index: &'a PinIndex, earlier: &'a dyn Earlier) -> Result<Self> {
        if request.has_no_version() && request.toolchains().is_empty() {
            return Err(versions::none_is_set());
        }
        let mut resolver = Self {
            request,
            index,
            settled: Selection { versions: BTreeMap::new(), ..request.selection.clone() },
            table: Vec::new(),
            toolchains: BTreeMap::new(),
            local_inputs: Vec::new(),
            earlier,
            providers: provider::of(request)?,
            later_deps: BTreeMap::new(),
            installations: BTreeMap::new(),
            warnings: Vec::new(),
        };
        resolver.settle_products()?;
        let cuda = resolver.cuda();
        resolver.table = Component::table(cuda)
            .into_iter()
            .filter(|component| cuda.is_none_or(|cuda| component.exists_in(cuda)))
            .map(|component| match resolver.settled.versions.get(&component.product) {
                Some(version) if component.product != Product::CUDA => component.at_version(version),
                _ => component,
            })
            .collect();
        for component in &mut resolver.table {
            if let Some(deps) = earlier.dependencies(&component.name).filter(|deps| **deps != component.deps) {
                resolver
                    .later_deps
                    .insert(component.name.clone(), std::mem::replace(&mut component.deps, deps.clone()));
            }
        }
        resolver.settle_components()?;
        resolver.toolchains = resolver.toolchain_versions(request.toolchains())?;
        Ok(resolver)
    }

    pub fn cuda(&self) -> Option<&Version> {
        self.settled.versions.get(&Product::CUDA)
    }

    fn settle_products(&mut self) -> Result<()> {
        for product in Product::all().filter(|product| self.request.has(*product)) {
            let version = match self.request.locals.get(&product) {
                Some(root) => {
                    let installation =
                        Installation::open(product, root, self.request.platform_of(product), self.cuda())?;
                    self.adopt(product, installation)?
                }
                None => self.full_version(product, &self.request.versions[&product])?,
            };
            self.settled.versions.insert(product, version);
        }
        Ok(())
    }

    fn settle_components(&mut self) -> Result<()> {
        for (name, typed) in &self.request.component_releases {
            self.settled.component_releases.insert(name.clone(), self.full_version(Product::CUDA, typed)?);
        }
        for (name, typed) in &self.request.component_versions {
            let component = self.component_called(name)?;
            let is_settled = self.needs_no_pin(name, typed) || self.earlier.version(name) == Some(typed);
            let Some(cuda) = self.cuda().filter(|_| !is_settled) else { continue };
            let version = versions::of_component(self.index, self.request, &component, typed, cuda)?;
            self.settled.component_versions.insert(name.clone(), version);
        }
        Ok(())
    }

    fn full_version(&self, product: Product, typed: &Version) -> Result<Version> {
        if product == Product::CUDA {
            return versions::of_product(self.index, self.request, product, typed, None);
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
        versions::of_product(self.index, self.request, product, typed, build)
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
            Some(Err(mismatch)) => self.warnings.push(mismatch.to_string()),
            _ => {}
        }
        self.local_inputs.extend(stated_in.into_iter().chain(installation.existing_folders().map(PathBuf::from)));
        self.installations.insert(product, installation);
        Ok(real)
    }

    pub fn plan(&self) -> Result<Plan> {
        let mut plan = self.plan_of(&self.wanted()?)?;
        plan.warnings.extend(self.general_warnings());
        plan.toolchains = self.plan_toolchains(&self.toolchains)?;
        self.replace_refused_compiler(&mut plan);
        if plan.all().next().is_none() {
            let hint =
                format!("run again with other {}, or with {}", hint::name("--parts"), hint::setting("--from", "auto"));
            return Err(Error::request(format!("the selection comes to no file{}", report::lines(plan.warnings)))
                .with_hint(hint));
        }
        Ok(plan)
    }

    /// The warnings that concern no single file.
    pub fn general_warnings(&self) -> Vec<String> {
        let refusals = self.request.compute_capabilities.iter().filter_map(|name| gpus::refusal(name, self.cuda()?));
        self.warnings.iter().cloned().chain(refusals).collect()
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
        let mut plan = Plan {
            platform: self.request.platform,
            versions: self.settled.versions.clone(),
            capabilities: self.request.compute_capabilities.clone(),
            components: Vec::new(),
            toolchains: Vec::new(),
            compiler_note: None,
            warnings: Vec::new(),
        };
        for each in wanted {
            let supplies = self.supplies(each, &mut plan.warnings)?;
            if !supplies.is_empty() {
                plan.components.push(self.planned(each, supplies));
            }
        }
        plan.warnings.extend(self.later_dependencies(wanted));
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
            installation: self.installations.get(&component.product),
        }
    }

    fn platform_for(&self, component: &Component, part: Part) -> Platform {
        if component.runs_on_host(part) { self.request.host } else { self.request.platform_of(component.product) }
    }

    /// The version of the component's product, unless the component comes from another release.
    pub fn release_of(&self, component: &Component) -> Option<&Version> {
        let of_product = self.settled.versions.get(&component.product);
        self.settled.component_releases.get(&component.name).or(of_product)
    }

    pub fn version_of(&self, component: &Component) -> Option<&Version> {
        let release = self.release_of(component)?;
        if component.product != Product::CUDA {
            return Some(release);
        }
        if let Some(toolkit) = self.installations.get(&Product::CUDA) {
            return toolkit.version_of(component).or(Some(release));
        }
        let own = self.settled.component_versions.get(&component.name);
        own.or_else(|| self.earlier.version(&component.name)).or_else(|| self.index.toolkit_version(component, release))
    }
}

/// The SONAME's suffix of the main library that is really there.
fn local_suffix(component: &Component, files: &BTreeMap<String, LocalFile>) -> Option<String> {
    let prefix = format!("lib/{}.so.", component.main_library()?);
    let suffixes = files.keys().filter_map(|path| path.strip_prefix(&prefix)?.parse::<Version>().ok());
    let shortest = suffixes.min_by_key(|suffix| (suffix.numbers().len(), std::cmp::Reverse(suffix.clone())))?;
    Some(if shortest.numbers().len() > 2 { component.library_suffix(&shortest) } else { shortest.to_string() })
}
