//! `manifest.json`: what a tree, or a build, was made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::base::versioned::read_versioned;
use crate::catalog::{Correction, Part, Parts, PinnedBy, Platform, Product, Version};
use crate::plan::resolve::{Origin, Plan, Planned};

pub const MANIFEST: &str = "manifest.json";
const SCHEMA: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    schema: u64,
    pub platform: Platform,
    /// A key for every product.
    #[serde(flatten, deserialize_with = "product_versions")]
    versions: BTreeMap<Product, Option<Version>>,
    #[serde(default)]
    pub compute_capabilities: Vec<String>,
    pub components: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub version: Option<Version>,
    pub parts: Parts,
    pub pinned_by: PinnedBy,
    /// The file of its most essential part.
    pub archive: Option<Archive>,
    /// The files of the remaining parts, if they come from others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_archives: Vec<Archive>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<PathBuf>,
    pub requirement: Option<String>,
    pub rpath: Option<String>,
    #[serde(default)]
    pub library_suffix: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    /// The names of the corrections that cudapin makes to its headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Archive {
    pub filename: String,
    pub sha256: Sha256,
    #[serde(default)]
    pub parts: Parts,
    pub platform: Option<Platform>,
    pub pinned_by: Option<PinnedBy>,
    /// Absent for an override, and in a manifest from before other publishers than NVIDIA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
}

impl Manifest {
    pub fn of(plan: &Plan) -> Self {
        let mut components: Vec<_> = plan.all().map(Entry::of).collect();
        components.sort_by(|one, other| one.name.cmp(&other.name));
        Self {
            schema: SCHEMA,
            platform: plan.platform,
            versions: Product::all().map(|product| (product, plan.versions.get(&product).cloned())).collect(),
            compute_capabilities: plan.capabilities.clone(),
            components,
        }
    }

    /// That of a Bazel build with no CUDA version.
    pub fn without_cuda(platform: Platform) -> Self {
        let versions = Product::all().map(|product| (product, None)).collect();
        Self { schema: SCHEMA, platform, versions, compute_capabilities: Vec::new(), components: Vec::new() }
    }

    /// `path` is the file, or the tree that holds it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
        read_versioned(&path, SCHEMA)
    }

    pub fn version(&self, product: Product) -> Option<&Version> {
        self.versions.get(&product)?.as_ref()
    }

    pub fn cuda(&self) -> Option<&Version> {
        self.version(Product::CUDA)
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
}

/// Passes over other keys, since a later release may add fields and products.
fn product_versions<'de, D: Deserializer<'de>>(fields: D) -> Result<BTreeMap<Product, Option<Version>>, D::Error> {
    let fields = serde_json::Value::deserialize(fields)?;
    let version =
        |product: Product| Ok((product, Option::deserialize(&fields[product.key()]).map_err(D::Error::custom)?));
    Product::all().map(version).collect()
}

impl Entry {
    fn of(planned: &Planned) -> Self {
        let mut archives: Vec<Archive> = Vec::new();
        for (supply, artifact) in planned.supplies.iter().filter_map(|supply| Some((supply, supply.artifact()?))) {
            match archives.iter_mut().find(|archive| archive.sha256 == artifact.sha256) {
                Some(archive) => archive.parts.extend(&supply.parts & &planned.parts()),
                None => archives.push(Archive {
                    filename: artifact.remote.filename.clone(),
                    sha256: artifact.sha256,
                    parts: supply.parts.clone(),
                    platform: Some(supply.platform),
                    pinned_by: Some(artifact.pinned_by),
                    publisher: artifact.remote.publisher().map(str::to_owned),
                }),
            }
        }
        let main = &planned.supplies[0];
        let (pinned_by, local) = match &main.origin {
            Origin::Pinned(artifact) => (artifact.pinned_by, None),
            Origin::Unread(_) => (PinnedBy::Manifest, None),
            Origin::Local { root, .. } => (PinnedBy::Unpinned, Some(root.clone())),
        };
        let corrections = Correction::of(&planned.component, planned.version.as_ref());
        let has_headers = planned.parts().contains(&Part::Headers);
        Self {
            name: planned.component.name.clone(),
            version: planned.version.clone(),
            parts: planned.parts(),
            pinned_by,
            archive: main.artifact().map(|_| archives.remove(0)),
            other_archives: archives,
            local,
            requirement: planned.requirement.clone(),
            rpath: planned.component.wheel_library_folder(),
            library_suffix: planned.library_suffix.clone(),
            license: None,
            corrections: corrections.iter().filter(|_| has_headers).map(|correction| correction.name.clone()).collect(),
        }
    }
}
