//! `manifest.json`: what a tree, or a build, was made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::starlark::{GENERATED, literal};
use crate::catalog::{Parts, PinnedBy, Platform, Product, Version};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::resolve::{Origin, Plan, Planned, Supply};

pub const MANIFEST: &str = "manifest.json";
const SCHEMA: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    schema: u64,
    pub platform: Platform,
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
    pub nccl: Option<Version>,
    pub nvshmem: Option<Version>,
    #[serde(default)]
    compute_capabilities: Vec<String>,
    pub components: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub version: Option<Version>,
    pub parts: Parts,
    pinned_by: PinnedBy,
    /// The file of its most essential part.
    archive: Option<Archive>,
    /// The files of the remaining parts, if they come from others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_archives: Vec<Archive>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    local: Option<PathBuf>,
    pub requirement: Option<String>,
    pub rpath: Option<String>,
    #[serde(default)]
    pub library_suffix: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Archive {
    filename: String,
    sha256: Sha256,
    #[serde(default)]
    parts: Parts,
    platform: Option<Platform>,
    pinned_by: Option<PinnedBy>,
}

impl Manifest {
    pub fn of(plan: &Plan) -> Self {
        let [cuda, cudnn, nccl, nvshmem] = Product::ALL.map(|product| plan.versions.get(&product).cloned());
        let components = plan.components.iter().map(Entry::of).collect();
        Self {
            schema: SCHEMA,
            platform: plan.platform,
            cuda,
            cudnn,
            nccl,
            nvshmem,
            compute_capabilities: plan.capabilities.clone(),
            components,
        }
    }

    /// `path` is the file, or the tree that holds it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
        read_versioned(&path, SCHEMA)
    }

    pub fn version(&self, product: Product) -> Option<&Version> {
        [&self.cuda, &self.cudnn, &self.nccl, &self.nvshmem][product as usize].as_ref()
    }

    pub fn component(&self, name: &str) -> Option<&Entry> {
        self.components.iter().find(|entry| entry.name == name)
    }

    /// What a wheel needs at run time: the components that have shared libraries.
    pub fn requirements_txt(&self) -> String {
        self.components
            .iter()
            .filter(|entry| entry.rpath.is_some())
            .filter_map(|entry| Some(format!("{}\n", entry.requirement.as_ref()?)))
            .collect()
    }

    /// bazel/private/plan.bzl writes the same names, empty, when no version is set.
    pub fn version_bzl(&self) -> String {
        let by_component = |field: fn(&Entry) -> Option<String>| {
            literal(
                &self
                    .components
                    .iter()
                    .filter_map(|entry| Some((&entry.name, field(entry)?)))
                    .collect::<BTreeMap<_, _>>(),
            )
        };
        let products = Product::ALL.map(|product| {
            (
                format!("{}_VERSION", product.upper()),
                literal(&self.version(product).map(Version::to_string).unwrap_or_default()),
            )
        });
        let others = [
            ("COMPUTE_CAPABILITIES", literal(&self.compute_capabilities)),
            ("VERSIONS", by_component(|entry| entry.version.as_ref().map(Version::to_string))),
            ("REQUIREMENTS", by_component(|entry| entry.requirement.clone())),
            ("RPATHS", by_component(|entry| entry.rpath.clone())),
        ];
        let constants = products.into_iter().chain(others.map(|(name, value)| (name.to_owned(), value)));
        format!(
            "\"\"\"{GENERATED}\"\"\"\n{}",
            constants.map(|(name, value)| format!("\n{name} = {value}\n")).collect::<String>()
        )
    }
}

impl Entry {
    fn of(planned: &Planned) -> Self {
        let archive = |supply: &Supply| {
            let artifact = supply.artifact()?;
            let (filename, parts) = (artifact.remote.filename.clone(), supply.parts.clone());
            Some(Archive {
                filename,
                sha256: artifact.sha256,
                parts,
                platform: Some(supply.platform),
                pinned_by: Some(artifact.pinned_by),
            })
        };
        let main = &planned.supplies[0];
        let (pinned_by, local) = match &main.origin {
            Origin::Archive(artifact) => (artifact.pinned_by, None),
            Origin::Unread(_) => (PinnedBy::Manifest, None),
            Origin::Local { root, .. } => (PinnedBy::Unpinned, Some(root.clone())),
        };
        Self {
            name: planned.component.name.clone(),
            version: planned.version.clone(),
            parts: planned.parts(),
            pinned_by,
            archive: archive(main),
            other_archives: planned.supplies[1..].iter().filter_map(archive).collect(),
            local,
            requirement: planned.requirement.clone(),
            rpath: planned.component.wheel_library_folder(),
            library_suffix: planned.library_suffix.clone(),
            license: None,
        }
    }
}

/// Reads one of our JSON files, unless it is of a later format than `schema`.
pub(super) fn read_versioned<T: serde::de::DeserializeOwned>(path: &Path, schema: u64) -> Result<T> {
    let foreign = |error: Error| error.with_hint("give a folder that `cudapin fetch` wrote, or its manifest.json");
    let damaged = |error: serde_json::Error| foreign(Error::from(error).context(path.display()));
    let json: serde_json::Value =
        serde_json::from_slice(&fs_err::read(path).map_err(|error| foreign(error.into()))?).map_err(damaged)?;
    if let Some(newer) = json["schema"].as_u64().filter(|found| *found > schema) {
        return Err(Error::new(format!(
            "{} has the newer format version {newer}, and this cudapin reads {schema}",
            path.display()
        ))
        .with_hint("upgrade cudapin"));
    }
    serde_json::from_value(json).map_err(damaged)
}
