//! Settles the versions of a request, and makes its plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::pin_index::Listing;
use super::{Origin, PinIndex, Plan, Planned, Supply, Wanted, versions};
use crate::catalog::{Artifact, Component, Home, Part, Platform, Product, RedistribPin, Version, gpus};
use crate::discover::{Installation, LocalFile};
use crate::error::{Error, Result};
use crate::request::{Override, Request};

pub struct Resolver<'a> {
    pub request: &'a Request,
    pub index: &'a PinIndex,
    /// The full version of each product that has one.
    pub versions: BTreeMap<Product, Version>,
    pub umd: Option<Version>,
    /// The components of this CUDA release.
    pub table: Vec<Component>,
    pub(super) installations: BTreeMap<Product, Installation>,
    /// The files and folders of local installations that the result depends on.
    pub local_inputs: Vec<PathBuf>,
}

impl<'a> Resolver<'a> {
    pub fn new(request: &'a Request, index: &'a PinIndex) -> Result<Self> {
        if request.is_empty() {
            return Err(Error::request("no version is set").with_hint("run again with, for example, `--cuda 13.0.2 --nccl 2.28.9`, or set HERMETIC_CUDA_VERSION; `cudapin list` prints the known versions"));
        }
        let mut resolver = Self {
            request,
            index,
            versions: BTreeMap::new(),
            umd: None,
            table: Vec::new(),
            installations: BTreeMap::new(),
            local_inputs: Vec::new(),
        };
        for product in Product::all().filter(|product| request.has(*product)) {
            let version = match request.locals.get(&product) {
                Some(root) => {
                    let installation =
                        Installation::open(product, root, request.platform_of(product), resolver.cuda())?;
                    resolver.adopt(product, installation)?
                }
                None => resolver.choose(product, &request.versions[&product])?,
            };
            resolver.versions.insert(product, version);
        }
        resolver.umd = request
            .umd
            .as_ref()
            .map(|typed| versions::choose(index, request, Product::CUDA, typed, None, |set| set.cuda_umd.as_ref()))
            .transpose()?;
        let cuda = resolver.cuda();
        resolver.table = Component::table(cuda)
            .into_iter()
            .filter(|component| cuda.is_none_or(|cuda| component.exists_in(cuda)))
            .map(|component| match resolver.versions.get(&component.product) {
                Some(version) if component.product != Product::CUDA => component.at_version(version),
                _ => component,
            })
            .collect();
        Ok(resolver)
    }

    pub fn cuda(&self) -> Option<&Version> {
        self.versions.get(&Product::CUDA)
    }

    fn choose(&self, product: Product, typed: &Version) -> Result<Version> {
        if product == Product::CUDA {
            return versions::choose(self.index, self.request, product, typed, None, |set| Some(&set.cuda));
        }
        let cuda = self.cuda().ok_or_else(|| {
            Error::request(format!(
                "{product} {typed} is set but no CUDA version is, and the CUDA major picks the {product} build"
            ))
            .with_hint("run again with, for example, `--cuda 13.0.2`, or set HERMETIC_CUDA_VERSION")
        })?;
        if self.override_of(&Component::main_of(product)).is_some() {
            return Ok(typed.clone());
        }
        versions::choose(
            self.index,
            self.request,
            product,
            typed,
            Some((cuda.major(), self.request.platform_of(product))),
            |set| set.version(product),
        )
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
            Some(Err(mismatch)) => crate::report::warn(mismatch),
            _ => {}
        }
        self.local_inputs.extend(stated_in.into_iter().chain(installation.existing_folders().map(PathBuf::from)));
        self.installations.insert(product, installation);
        Ok(real)
    }

    pub fn plan(&self) -> Result<Plan> {
        let plan = self.plan_of(&self.wanted()?)?;
        if plan.components.is_empty() {
            return Err(Error::request(format!(
                "the selection comes to no file{}",
                crate::report::lines(plan.left_out.values())
            ))
            .with_hint("run again with other --parts, or with `--from auto`"));
        }
        Ok(plan)
    }

    /// One part of one component, without what it needs.
    pub fn plan_part(&self, component: &Component, part: Part) -> Result<Plan> {
        // `plan_of` would only leave the part out, with a warning.
        self.supply(component, part)?;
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
            versions: self.versions.clone(),
            capabilities: self.request.capabilities.clone(),
            components: Vec::new(),
            warnings: self.request.capabilities.iter().filter_map(refusal).collect(),
            left_out: BTreeMap::new(),
        };
        for wanted in wanted {
            let supplies = self.supplies(wanted, &mut plan)?;
            if !supplies.is_empty() {
                plan.components.push(self.planned(wanted, supplies));
            }
        }
        if self.index.locked {
            self.index.lock.confine(self, &mut plan)?;
        }
        Ok(plan)
    }

    fn planned(&self, wanted: &Wanted, supplies: Vec<Supply>) -> Planned {
        let component = &wanted.component;
        let version = self.version_of(component);
        let local_suffix = supplies.iter().find_map(|supply| {
            if let Origin::Local { files, .. } = &supply.origin { local_suffix(component, files) } else { None }
        });
        let has_own_version = component.product != Product::CUDA || self.override_of(component).is_none();
        Planned {
            library_suffix: local_suffix.or_else(|| Some(component.library_suffix(version?))).unwrap_or_default(),
            requirement: self.requirement(component),
            version: version.filter(|_| has_own_version).cloned(),
            component: component.clone(),
            parts_are_named: wanted.parts_are_named,
            supplies,
        }
    }

    fn requirement(&self, component: &Component) -> Option<String> {
        let (major, version) = (self.cuda()?.major(), self.version_of(component)?);
        // A local toolkit states only the release, which is not the version of its wheels.
        let is_local_toolkit = component.product == Product::CUDA && self.installations.contains_key(&Product::CUDA);
        if is_local_toolkit { component.wheel_project(major) } else { component.requirement(version, major) }
    }

    pub fn platform_for(&self, component: &Component, part: Part) -> Platform {
        // The compiler loads its own libraries. Its headers go with the tools too, which spares a second download.
        let runs_on_host = component.host_tools
            && (part == Part::Tools
                || (matches!(part, Part::Headers | Part::Libs) && component.essential_part == Part::Tools));
        if runs_on_host { self.request.host } else { self.request.platform_of(component.product) }
    }

    /// The version of the component's product, which for the driver may be another CUDA release.
    pub fn release_of(&self, component: &Component) -> Option<&Version> {
        self.umd.as_ref().filter(|_| component.user_mode_driver).or(self.versions.get(&component.product))
    }

    pub fn version_of(&self, component: &Component) -> Option<&Version> {
        let release = self.release_of(component)?;
        let is_whole_product = component.product != Product::CUDA || self.installations.contains_key(&Product::CUDA);
        if is_whole_product { Some(release) } else { self.index.toolkit_version(component, release) }
    }

    pub fn override_of(&self, component: &Component) -> Option<&Override> {
        self.request
            .overrides
            .iter()
            .rev()
            .chain(&self.index.lock.overrides)
            .find(|other| other.component == component.name)
    }

    pub fn listing(&self, component: &Component, platform: Platform) -> Listing<'a> {
        self.release_of(component)
            .zip(self.cuda())
            .map_or(Listing::Absent, |(release, cuda)| self.index.archive(component, release, cuda, platform))
    }

    /// The manifest that lists the artifact, preferring the one that is named as the user typed the version.
    pub fn manifest_behind(&self, component: &Component, artifact: &Artifact) -> Option<&'a RedistribPin> {
        let release = self.release_of(component).filter(|_| matches!(artifact.remote.home, Home::Redist { .. }))?;
        let typed = self.request.versions.get(&component.product).filter(|typed| typed.agrees_with(release));
        let as_typed = typed.and_then(|typed| self.index.manifest_named(component.product, typed));
        as_typed.or_else(|| Some(self.index.manifest(component.product, release)?.0))
    }

    pub(super) fn may_exist(&self, component: &Component) -> bool {
        let is_listed = self
            .release_of(component)
            .is_some_and(|release| self.index.archives_of(component, release).next().is_some());
        // An override may add a component of its own, if that is also asked for: otherwise it is probably misspelt.
        let is_named = self.request.components.iter().any(|name| name.eq_ignore_ascii_case(&component.name));
        let is_overridden = component.product == Product::CUDA && is_named && self.override_of(component).is_some();
        is_listed || is_overridden || matches!(self.listing(component, self.request.platform), Listing::Unread(_))
    }
}

/// The SONAME's suffix of the main library that is really there.
fn local_suffix(component: &Component, files: &BTreeMap<String, LocalFile>) -> Option<String> {
    let prefix = format!("lib/{}.so.", component.main_library()?);
    let suffixes = files.keys().filter_map(|path| path.strip_prefix(&prefix)?.parse::<Version>().ok());
    let shortest = suffixes.min_by_key(|suffix| (suffix.numbers().len(), std::cmp::Reverse(suffix.clone())))?;
    Some(if shortest.numbers().len() > 2 { component.library_suffix(&shortest) } else { shortest.to_string() })
}
