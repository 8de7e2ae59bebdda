//! Which pinned host toolchains a request takes, and their files.

use std::collections::BTreeMap;

use super::{Plan, Planned, Resolver, Supply};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint::{self, Setting};
use crate::base::report;
use crate::catalog::conda::Package;
use crate::catalog::conda::toolchain::{Toolchain, Variant, glibc_versions};
use crate::catalog::{Component, Part, Version, host_compilers};
use crate::plan::provider::{Offer, conda};
use crate::plan::selection::{AUTO, ToolchainVersion};

/// Some toolchains' versions, by name.
type Versions = BTreeMap<String, Version>;

impl Resolver<'_> {
    /// The versions of these toolchains, and of those that they need.
    pub(super) fn toolchain_versions(&self, mut pending: Vec<(&str, ToolchainVersion)>) -> Result<Versions> {
        if let Some(glibc) = self.request.glibc.as_ref().filter(|glibc| !glibc_versions().contains(glibc)) {
            return Err(Error::request(format!("glibc {glibc} is not pinned"))
                .with_hint(format!("the pinned versions are {}", report::join(glibc_versions(), " and "))));
        }
        let mut versions = Versions::new();
        while !pending.is_empty() {
            let (name, wanted) = pending.remove(0);
            let toolchain = Toolchain::named(name).ok_or_else(|| Error::request(format!("no {name} is pinned")))?;
            if !versions.contains_key(name) {
                let version =
                    self.earlier.version(name).cloned().map_or_else(|| self.pinned_version(toolchain, wanted), Ok);
                versions.insert(name.to_owned(), version?);
                pending.extend(toolchain.needs.iter().map(|other| (other.as_str(), ToolchainVersion::Auto)));
            }
        }
        Ok(versions)
    }

    fn pinned_version(&self, toolchain: &Toolchain, wanted: ToolchainVersion) -> Result<Version> {
        let (name, pinned) = (&toolchain.name, &toolchain.versions);
        let limit = self.cuda().and_then(|cuda| Some((cuda, host_compilers::newest_accepted(name, cuda)?)));
        let is_accepted = |version: &&Version| limit.is_none_or(|(_, newest)| version.major() <= newest);
        let newest_accepted = pinned.iter().rfind(is_accepted);
        let chosen = match wanted {
            ToolchainVersion::Auto => newest_accepted,
            ToolchainVersion::Major(major) => {
                let version = pinned.iter().find(|version| version.major() == major).ok_or_else(|| {
                    let majors = report::join(pinned.iter().map(Version::major), " and ");
                    Error::request(format!("{name} {major} is not pinned"))
                        .with_hint(format!("the pinned versions are {majors}"))
                })?;
                // Only nvcc has a limit. Code that merely includes CUDA's headers compiles with any version.
                let has_nvcc = self.request.components.is_empty() || self.request.names("nvcc");
                Some(version).filter(|version| !has_nvcc || is_accepted(version))
            }
        };
        chosen.cloned().ok_or_else(|| {
            let (cuda, newest) = limit.expect("without a limit, every version is accepted");
            let hint = match newest_accepted {
                Some(_) => format!("run again with {}", hint::setting(format!("--{name}"), AUTO)),
                None => format!("no pinned {name} is that old, so install one, and ask for no pinned compiler"),
            };
            Error::request(format!("the nvcc of CUDA {cuda} accepts {name} up to {newest}")).with_hint(hint)
        })
    }

    /// Each of these toolchains with its packages, whether or not they are pinned.
    pub fn toolchain_packages(&self, versions: &Versions) -> Vec<(&'static str, Vec<Package>)> {
        let glibc = self.request.glibc.as_ref().unwrap_or(&glibc_versions()[0]);
        let variant = Variant { versions, glibc, host: self.request.host, target: self.request.platform };
        let chosen = Toolchain::all().iter().filter(|toolchain| versions.contains_key(&toolchain.name));
        chosen.map(|toolchain| (toolchain.name.as_str(), toolchain.packages(&variant))).collect()
    }

    pub fn plan_toolchains(&self, versions: &Versions) -> Result<Vec<Planned>> {
        let supply = |offer| Supply { parts: [Part::Tools].into(), platform: self.request.platform, offer };
        let planned = |(name, packages): (&str, Vec<Package>)| {
            Ok(Planned {
                component: Component::of_toolchain(name),
                version: versions.get(name).cloned(),
                library_suffix: String::new(),
                requirement: None,
                parts_are_named: false,
                supplies: self.toolchain_files(name, packages)?.into_iter().map(supply).collect(),
            })
        };
        // Most runs have no toolchain, and then its table is not even read.
        if versions.is_empty() {
            Ok(Vec::new())
        } else {
            self.toolchain_packages(versions).into_iter().map(planned).collect()
        }
    }

    pub fn toolchain_files(&self, name: &str, packages: Vec<Package>) -> Result<Vec<Offer>> {
        if let Some(offers) = self.earlier.packages(name, &packages, self.index)? {
            return Ok(offers);
        }
        let offer = |package: Package| match conda::pin_of(&package, self.index) {
            Some(pin) => {
                let offer = conda::offer(pin, package);
                self.earlier.admit(&offer, None, self.index).map(|()| offer)
            }
            None => {
                let (Package { name: lacking, version, subdir, .. }, target) = (package, self.request.platform);
                Err(Error::request(format!("no known conda package holds {name} for {target}")).with_hint(format!(
                    "if conda-forge has {lacking} {version} for {subdir}, {} to pin it",
                    self.request.way_to_lock(&[])
                )))
            }
        };
        packages.into_iter().map(offer).collect()
    }

    /// Adds the pinned gcc if the request states the machine's compilers, and the plan's nvcc would refuse them.
    pub(super) fn replace_refused_compiler(&self, plan: &mut Plan) {
        let request = self.request;
        let is_nvcc = |planned: &Planned| planned.component.name == "nvcc" && planned.parts().contains(&Part::Tools);
        // In a cross build, the machine's own compiler is not the one that matters.
        let uses_machines = plan.toolchains.is_empty() && request.platform == request.host;
        let cuda = self.cuda().filter(|_| uses_machines && plan.components.iter().any(is_nvcc));
        let refusal = || request.compilers.as_ref()?.refusal(cuda?, request.environment.as_deref());
        let Some(refusal) = refusal() else { return };
        let versions = self.toolchain_versions(vec![("gcc", ToolchainVersion::Auto)]);
        plan.compiler_note = Some(match versions.and_then(|versions| self.plan_toolchains(&versions)) {
            Ok(toolchains) => {
                plan.toolchains = toolchains;
                format!("{refusal}; taking the pinned gcc, as {} does", hint::setting("--gcc", AUTO))
            }
            Err(error) if error.kind() == ErrorKind::Lock => {
                let way = request.way_to_lock(&[Setting::new("--gcc", AUTO)]);
                format!("{refusal}, and the lock pins no gcc; to add one, {way}")
            }
            Err(error) => format!("{refusal}, and no pinned gcc can take its place: {error}"),
        });
    }
}
