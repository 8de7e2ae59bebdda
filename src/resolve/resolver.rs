//! Picks the file that supplies each part.
//!
//! A part's origin never depends on what else is asked for, so a prewarmed cache serves any smaller request.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::pin_index::Listing;
use super::{Origin, PinIndex, Plan, Planned, Supply, Wanted, versions};
use crate::catalog::{
    Artifact, Component, Home, Layout, ManifestPin, Part, PinnedBy, Platform, Product, Remote, Version, WheelPin,
};
use crate::discover::{Installation, LocalFile};
use crate::error::{Error, Result};
use crate::request::{Override, Packaging, Request};

pub struct Resolver<'a> {
    pub request: &'a Request,
    pub index: &'a PinIndex,
    /// In full.
    pub versions: BTreeMap<Product, Version>,
    pub umd: Option<Version>,
    /// The components of this CUDA release.
    pub table: Vec<Component>,
    installations: BTreeMap<Product, Installation>,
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
                    resolver.adopt(product, Installation::open(product, root, request.platform_of(product))?)?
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
        // Alone it would only be left out, with a warning.
        self.origin(component, part, self.platform_for(component, part))?;
        self.plan_of(&[Wanted { component: component.clone(), parts: [part].into(), required: true }])
    }

    pub fn plan_of(&self, wanted: &[Wanted]) -> Result<Plan> {
        let mut left_out = BTreeMap::new();
        let mut components =
            wanted.iter().map(|wanted| self.planned(wanted, &mut left_out)).collect::<Result<Vec<_>>>()?;
        components.retain(|planned| !planned.supplies.is_empty());
        let plan = Plan {
            platform: self.request.platform,
            versions: self.versions.clone(),
            capabilities: self.request.capabilities.clone(),
            components,
            left_out,
        };
        if self.index.locked {
            self.index.lock.check_covers(self, &plan)?;
        }
        Ok(plan)
    }

    fn planned(&self, wanted: &Wanted, left_out: &mut BTreeMap<String, Error>) -> Result<Planned> {
        let component = &wanted.component;
        let mut supplies: Vec<Supply> = Vec::new();
        for part in component.parts.iter().copied().filter(|part| wanted.parts.contains(part)) {
            let platform = self.platform_for(component, part);
            let is_essential = Some(&part) == component.parts.first();
            let origin = match self.origin(component, part, platform) {
                Ok(origin) => origin,
                Err(error) if wanted.required && (is_essential || self.request.parts.is_some()) => return Err(error),
                Err(error) => {
                    left_out.entry(component.name.clone()).or_insert(error);
                    continue;
                }
            };
            match supplies.iter_mut().find(|supply| is_same(&supply.origin, &origin)) {
                Some(supply) => drop(supply.parts.insert(part)),
                None => supplies.push(Supply { parts: [part].into(), platform, origin }),
            }
        }
        let version = self.version_of(component);
        let local_suffix = supplies.iter().find_map(|supply| {
            if let Origin::Local { files, .. } = &supply.origin { local_suffix(component, files) } else { None }
        });
        let project = self.cuda().and_then(|cuda| component.wheel_project(cuda.major()));
        let is_local_toolkit = component.product == Product::CUDA && self.installations.contains_key(&Product::CUDA);
        let has_own_version = component.product != Product::CUDA || self.override_of(component).is_none();
        Ok(Planned {
            library_suffix: local_suffix.or_else(|| Some(component.library_suffix(version?))).unwrap_or_default(),
            // A local toolkit states only the release, which is not the version of its wheels.
            requirement: project
                .zip(version)
                .map(|(project, version)| if is_local_toolkit { project } else { format!("{project}>={version}") }),
            version: version.filter(|_| has_own_version).cloned(),
            component: component.clone(),
            supplies,
        })
    }

    pub fn platform_for(&self, component: &Component, part: Part) -> Platform {
        // Headers go with the tools, which spares a second download.
        let runs_on_host = component.host_tools
            && (part == Part::Tools || (part == Part::Headers && component.parts[0] == Part::Tools));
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

    pub fn wheel(&self, component: &Component, platform: Platform) -> Option<(&'a WheelPin, PinnedBy)> {
        self.index.wheel(&component.wheel_project(self.cuda()?.major())?, self.version_of(component)?, platform)
    }

    pub fn listing(&self, component: &Component, platform: Platform) -> Listing<'a> {
        self.release_of(component)
            .zip(self.cuda())
            .map_or(Listing::Absent, |(release, cuda)| self.index.archive(component, release, cuda, platform))
    }

    /// The manifest that lists the artifact, preferring the one that is named as the user typed the version.
    pub fn manifest_behind(&self, component: &Component, artifact: &Artifact) -> Option<&'a ManifestPin> {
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

    fn origin(&self, component: &Component, part: Part, platform: Platform) -> Result<Origin> {
        if let Some(replacement) = self.override_of(component) {
            let sha256 = replacement.sha256.ok_or_else(|| {
                Error::request(format!("the override of {} has no sha256", component.name)).with_hint(
                    "add #sha256=HEX to it, or give it to `cudapin lock`, which takes the digest from the server",
                )
            })?;
            let (remote, layout) = (replacement.remote(), replacement.layout(component));
            return Ok(Origin::Archive(
                Artifact { remote, sha256, size_hint: 0, pinned_by: PinnedBy::Override, part_pins: None, layout }
                    .into(),
            ));
        }
        if let Some(installation) = self.installations.get(&component.product) {
            return Ok(Origin::Local { root: installation.root.clone(), files: installation.files(component)? });
        }
        let packaging = if component.nvidia.is_empty() { Packaging::Wheels } else { self.request.packaging };
        let wheel = self
            .wheel(component, platform)
            .filter(|_| packaging != Packaging::Redist && !component.wheel_lacks.contains(&part));
        let from_wheel = wheel.map(|(wheel, by)| Origin::Archive(self.wheel_artifact(component, wheel, by).into()));
        let from_archive = || match self.listing(component, platform) {
            Listing::Found(row, pinned_by) => {
                let remote = Remote::redist(row.product, &row.path);
                Some(Origin::Archive(
                    Artifact {
                        remote,
                        sha256: row.sha256,
                        size_hint: row.size,
                        pinned_by,
                        part_pins: None,
                        layout: Layout::default(),
                    }
                    .into(),
                ))
            }
            Listing::Unread(pin) => Some(Origin::Unread(pin.clone())),
            Listing::Absent => None,
        };
        let origin = match packaging {
            Packaging::Wheels => from_wheel,
            // Wheels for Arm are built for servers.
            Packaging::Auto if platform == Platform::Tegra => from_archive(),
            Packaging::Auto | Packaging::Redist => from_wheel.or_else(from_archive),
        };
        origin.ok_or_else(|| self.unavailable(component, part, platform, packaging))
    }

    pub fn wheel_artifact(&self, component: &Component, wheel: &WheelPin, pinned_by: PinnedBy) -> Artifact {
        let part_pins = self.index.part_pins(wheel).cloned();
        let size_hint = part_pins.as_ref().map_or(component.megabytes * 1_000_000, |pins| pins.size);
        Artifact {
            remote: wheel.filename.remote(),
            sha256: wheel.sha256,
            size_hint,
            pinned_by,
            part_pins,
            layout: Layout::default(),
        }
    }

    fn unavailable(&self, component: &Component, part: Part, platform: Platform, packaging: Packaging) -> Error {
        let release =
            self.release_of(component).map(|release| format!("{} {release}", component.product)).unwrap_or_default();
        let (kind, hint) = match packaging {
            Packaging::Wheels if !component.nvidia.is_empty() => {
                ("wheel", "only NVIDIA's archive has it; run again with `--from auto`".to_owned())
            }
            Packaging::Redist => (
                "archive",
                format!(
                    "run again with `--from auto`, or pin NVIDIA's manifest with `{}`",
                    self.request.lock_command()
                ),
            ),
            _ => {
                ("wheel or archive", format!("if NVIDIA publishes one, pin it with `{}`", self.request.lock_command()))
            }
        };
        Error::request(format!("no known {kind} of {release} holds the {part} of {} for {platform}", component.name))
            .with_hint(hint)
    }
}

fn is_same(one: &Origin, other: &Origin) -> bool {
    match (one, other) {
        (Origin::Archive(one), Origin::Archive(other)) => one.sha256 == other.sha256,
        (Origin::Unread(_), Origin::Unread(_)) | (Origin::Local { .. }, Origin::Local { .. }) => true,
        _ => false,
    }
}

/// The SONAME's suffix of the main library that is really there.
fn local_suffix(component: &Component, files: &BTreeMap<String, LocalFile>) -> Option<String> {
    let prefix = format!("lib/{}.so.", component.main_library()?);
    let suffixes = files.keys().filter_map(|path| path.strip_prefix(&prefix)?.parse::<Version>().ok());
    let shortest = suffixes.min_by_key(|suffix| (suffix.numbers().len(), std::cmp::Reverse(suffix.clone())))?;
    Some(if shortest.numbers().len() > 2 { component.library_suffix(&shortest) } else { shortest.to_string() })
}
