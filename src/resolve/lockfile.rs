//! `cudapin.lock`: its format, and whether it covers a plan.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Plan, Resolver};
use crate::catalog::{Component, PinnedBy, Pins, Platform, Product, Version};
use crate::error::{Error, Result};
use crate::report;
use crate::request::{Override, Request};

const SCHEMA: i64 = 1;
const PREAMBLE: &str = "# Written by `cudapin lock`. Review a change here as you would one to code.\n# `from_server` marks a digest that was a server's word.\n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    #[serde(rename = "set", skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<VersionSet>,
    #[serde(rename = "override", skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    #[serde(flatten)]
    pub pins: Pins,
}

/// Versions that are built together, and the platforms that they are built for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionSet {
    pub cuda: Version,
    pub cudnn: Option<Version>,
    pub nccl: Option<Version>,
    pub nvshmem: Option<Version>,
    pub cuda_umd: Option<Version>,
    /// If it is not that of the other products.
    pub nvshmem_platform: Option<Platform>,
    pub platforms: BTreeSet<Platform>,
    /// Other machines that run the compiler, in a cross build.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Platform>,
    /// Empty for all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub components: BTreeSet<String>,
}

impl VersionSet {
    pub fn version(&self, product: Product) -> Option<&Version> {
        [Some(&self.cuda), self.cudnn.as_ref(), self.nccl.as_ref(), self.nvshmem.as_ref()][product as usize]
    }

    /// Every build that the set covers, whatever this machine is.
    pub fn requests(&self) -> Vec<Request> {
        let from_each_host = |platform: &Platform| {
            let hosts = if self.hosts.is_empty() { vec![*platform] } else { self.hosts.iter().copied().collect() };
            let request = self.request(*platform);
            hosts.into_iter().map(move |host| Request { host, ..request.clone() })
        };
        self.platforms.iter().flat_map(from_each_host).collect()
    }

    /// What a build on this machine for `platform` asks for.
    pub fn request(&self, platform: Platform) -> Request {
        let versions = Product::ALL.into_iter().filter_map(|product| Some((product, self.version(product)?.clone())));
        Request {
            versions: versions.collect(),
            umd: self.cuda_umd.clone(),
            nvshmem_platform: self.nvshmem_platform,
            platform,
            components: self.components.iter().cloned().collect(),
            ..Request::empty()
        }
    }
}

impl Lock {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs_err::read_to_string(path)?).map_err(|error| error.context(path.display()))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        if let Some(index) =
            text.lines().position(|line| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)))
        {
            return Err(Error::new(format!("line {} has a merge conflict mark", index + 1))
                .with_hint("take either side of the conflict, then run `cudapin lock` for the other side's versions"));
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::new(format!("this is not a valid lock: {}", cause.to_string().trim_end()))
                .with_hint("restore it from version control, or delete it and run `cudapin lock`")
        };
        let mut table: toml::Table = text.parse().map_err(|error| damaged(&error))?;
        match table.remove("schema").and_then(|schema| schema.as_integer()) {
            Some(SCHEMA) => {}
            Some(newer) if newer > SCHEMA => {
                return Err(Error::new(format!(
                    "this lock has the newer format version {newer}, and this cudapin reads {SCHEMA}"
                ))
                .with_hint("upgrade cudapin"));
            }
            _ => return Err(damaged(&format_args!("it lacks the line `schema = {SCHEMA}`"))),
        }
        if let Some(key) = table.keys().find(|key| {
            !["set", "override", "release", "manifest", "wheel", "parts", "archive"].contains(&key.as_str())
        }) {
            return Err(damaged(&format_args!("unknown key `{key}`")));
        }
        table.try_into().map_err(|error| damaged(&error))
    }

    pub fn to_text(&self) -> Result<String> {
        let body = toml::to_string(self).map_err(|error| Error::new(error.to_string()))?;
        Ok(format!("{PREAMBLE}schema = {SCHEMA}\n\n{body}"))
    }

    /// The first thing that `wanted` has and this lacks, or the reverse. Part pins only save bytes, so they do not count.
    pub fn difference(&self, wanted: &Self) -> Option<String> {
        let (ours, theirs) = (self.facts(), wanted.facts());
        let lacking = theirs.iter().find(|fact| !ours.contains(fact)).map(|fact| format!("it lacks {fact}"));
        lacking.or_else(|| ours.iter().find(|fact| !theirs.contains(fact)).map(|fact| format!("nothing needs {fact}")))
    }

    fn facts(&self) -> Vec<String> {
        let sets = self.sets.iter().flat_map(|set| {
            let versions =
                Product::ALL.into_iter().filter_map(|product| Some(format!("{product} {}", set.version(product)?)));
            let others =
                set.cuda_umd.iter().map(|umd| format!("the driver of {umd}")).chain(set.components.iter().cloned());
            let contents = report::list(versions.chain(others));
            set.platforms.iter().map(move |platform| format!("{contents} for {platform}"))
        });
        let overrides = self.overrides.iter().map(|row| format!("the override {}", serde_json::json!(row)));
        sets.chain(overrides).chain(self.pins.digests().map(|(file, sha256)| format!("{file} ({sha256})"))).collect()
    }

    /// The rows that can bear on these components, so that a change to others goes unnoticed.
    pub fn only_for(&self, components: &[&Component], resolver: &Resolver) -> Self {
        let mut lock = self.clone();
        let is_ours = |name: &str| components.iter().any(|component| component.is_called(name));
        let is_our_project = |project: &str| {
            components.iter().any(|component| {
                resolver.cuda().and_then(|cuda| component.wheel_project(cuda.major())).as_deref() == Some(project)
            })
        };
        let is_our_release = |product: Product, release: &Version| {
            let ours = components
                .iter()
                .filter(|component| component.product == product)
                .filter_map(|component| resolver.release_of(component));
            ours.chain(resolver.cuda().filter(|_| product == Product::Cuda)).any(|version| version.agrees_with(release))
        };
        lock.sets.clear();
        lock.overrides.retain(|row| is_ours(&row.component));
        lock.pins.releases.retain(|row| {
            is_our_release(Product::Cuda, &row.cuda)
                && (is_ours(&row.component) || row.component == Product::Cuda.main_component())
        });
        lock.pins.manifests.retain(|row| is_our_release(row.product, &row.release));
        lock.pins.archives.retain(|row| is_our_release(row.product, &row.release) && is_ours(&row.name));
        lock.pins.wheels.retain(|row| is_our_project(&row.filename.project));
        lock.pins.parts.retain(|row| is_our_project(&row.wheel.project));
        lock
    }

    /// For `--locked`: fails unless the lock itself pins everything in the plan.
    pub(super) fn check_covers(&self, resolver: &Resolver, plan: &Plan) -> Result<()> {
        let stale = |what: String| {
            Err(Error::new(format!("the lock is out of date: it does not pin {what}"))
                .with_hint(format!("run `{}`", resolver.request.lock_command())))
        };
        if let Some((product, _)) = resolver.request.locals.first_key_value() {
            return Err(Error::new(format!(
                "--locked refuses {}, since local files are not pinned",
                product.local_variable()
            ))
            .with_hint("unset it, or leave out --locked"));
        }
        for (product, version) in &plan.versions {
            let platform = resolver.request.platform;
            if !self.sets.iter().any(|set| {
                set.version(*product) == Some(version)
                    && Some(&set.cuda) == resolver.cuda()
                    && set.platforms.contains(&platform)
            }) {
                return stale(format!("{product} {version} for {platform}"));
            }
        }
        for (planned, supply) in plan.supplies() {
            let component = &planned.component;
            let by_manifest = || {
                let is_in_a_set = self.sets.iter().any(|set| {
                    set.components.is_empty() || set.components.iter().any(|name| component.is_called(name))
                });
                let manifest = resolver
                    .release_of(component)
                    .and_then(|release| resolver.known.manifest(component.product, release));
                is_in_a_set
                    && manifest
                        .is_some_and(|(pin, _)| self.pins.manifests.iter().any(|locked| locked.sha256 == pin.sha256))
            };
            let is_pinned = match supply.artifact().map(|artifact| artifact.pinned_by) {
                Some(PinnedBy::Lock) => true,
                Some(PinnedBy::Override) => {
                    resolver.override_of(component).is_some_and(|used| self.overrides.contains(&used.shareable()))
                }
                Some(PinnedBy::Manifest) | None => by_manifest(),
                Some(_) => false,
            };
            if !is_pinned {
                return stale(
                    supply
                        .artifact()
                        .map_or_else(|| component.name.clone(), |artifact| artifact.remote.filename.clone()),
                );
            }
        }
        Ok(())
    }
}
