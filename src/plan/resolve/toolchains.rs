//! Which pinned host toolchains a request takes, and their files.

use std::collections::BTreeMap;

use super::{Plan, Planned, Resolver, Supply};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hint::{self, Setting};
use crate::base::report;
use crate::catalog::conda::Package;
use crate::catalog::conda::toolchain::{GCC, Toolchain, Variant, glibc_versions};
use crate::catalog::{Component, Part, Platform, Version, host_compilers};
use crate::machine::host_compiler::TorchLimits;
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
        let name = &toolchain.name;
        // `lock` can pin the versions of x86-64 for an Arm machine too, if its channel has them.
        let own = toolchain.versions_on(self.request.host);
        let newest_first = || own.iter().rev().chain(toolchain.versions.iter().rev());
        let refusal = |version: &Version| self.cuda().and_then(|cuda| nvcc_refusal(toolchain, version, cuda));
        let chosen = match wanted {
            ToolchainVersion::Auto => {
                let suits_torch =
                    |version: &&Version| self.torch_limit(toolchain).is_none_or(|newest| version.major() <= newest);
                let accepted = || newest_first().filter(|version| refusal(version).is_none());
                accepted().find(suits_torch).or_else(|| accepted().next()).or(newest_first().next_back())
            }
            ToolchainVersion::Major(major) => newest_first().find(|version| version.major() == major),
        };
        let Some(chosen) = chosen else {
            let majors = if own.is_empty() { &toolchain.versions } else { own }.iter().map(Version::major);
            return Err(Error::request(format!("{name} {wanted} is not pinned"))
                .with_hint(format!("the pinned versions are {}", report::join(majors, " and "))));
        };
        // Only nvcc has a limit. Code that merely includes CUDA's headers compiles with any version.
        let has_nvcc = self.request.components.is_empty() || self.request.names("nvcc");
        let Some(cause) = refusal(chosen).filter(|_| has_nvcc) else { return Ok(chosen.clone()) };
        let hint = if newest_first().any(|version| refusal(version).is_none()) {
            format!("run again with {}", hint::setting(format!("--{name}"), AUTO))
        } else if name == GCC {
            format!("no pinned {name} is that old, so install one, and ask for no pinned compiler")
        } else {
            format!("take one of those releases, or {} in its place", hint::setting("--gcc", AUTO))
        };
        Err(Error::request(cause).with_hint(hint))
    }

    /// The newest major version that the matched torch accepts, which may be older than nvcc's limit.
    fn torch_limit(&self, toolchain: &Toolchain) -> Option<u32> {
        TorchLimits::of(self.request.environment.as_deref()?)?.newest_accepted(&toolchain.name, self.cuda()?)
    }

    /// Each of these toolchains with its packages, whether or not they are pinned.
    pub fn toolchain_packages(&self, versions: &Versions) -> Vec<(&'static str, Vec<Package>)> {
        let glibc = self.request.glibc.as_ref().unwrap_or(&glibc_versions()[0]);
        let variant = Variant { versions, glibc, host: self.request.host, target: self.request.platform };
        let chosen = Toolchain::all().iter().filter(|toolchain| versions.contains_key(&toolchain.name));
        chosen.map(|toolchain| (toolchain.name.as_str(), toolchain.packages(&variant))).collect()
    }

    pub fn plan_toolchains(&self, versions: &Versions) -> Result<Vec<Planned>> {
        let has_arm = [self.request.host, self.request.platform] != [Platform::X86_64; 2];
        let is_for_x86_64 = |name: &&String| Toolchain::named(name).is_some_and(|toolchain| toolchain.x86_64_only);
        if let Some(name) = versions.keys().find(is_for_x86_64).filter(|_| has_arm) {
            return Err(Error::request(format!("the pinned {name} runs on x86-64 only, and compiles for it only"))
                .with_hint(format!("for Arm, take {} in its place", hint::setting("--gcc", AUTO))));
        }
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
        let versions = self.toolchain_versions(vec![(GCC, ToolchainVersion::Auto)]);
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

/// Why this version cannot be the host compiler of the release's nvcc, if it cannot.
fn nvcc_refusal(toolchain: &Toolchain, version: &Version, cuda: &Version) -> Option<String> {
    let (name, major) = (&toolchain.name, version.major());
    match &toolchain.swept {
        Some(swept) if swept.nvcc_host.iter().any(|release| release.agrees_with(cuda)) => None,
        Some(swept) => Some(format!(
            "{name} {major} is not known to work with the nvcc of CUDA {cuda}, but only with CUDA {}",
            report::list(&swept.nvcc_host)
        )),
        None => {
            let newest = host_compilers::newest_accepted(name, cuda).filter(|newest| major > *newest)?;
            Some(format!("the nvcc of CUDA {cuda} accepts {name} up to {newest}"))
        }
    }
}
