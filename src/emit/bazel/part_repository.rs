//! The repositories that hold files: one for each part, the compiler's root, libraries that others load, and host compilers.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gcc_plan::add_toolchain;
use super::imports::Imports;
use super::labels::{LOADED, named_files};
use super::link::stub_names;
use super::protocol::{Answer, BazelDownloads};
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Component, Part, PinnedBy, Product};
use crate::emit::tree::{self, LinkMode, Tree};
use crate::fetch::archive::LICENSES;
use crate::fetch::store::Store;
use crate::machine::discover::LocalFile;
use crate::plan::resolve::{Origin, Plan};

/// All that one repository depends on. Bazel fetches it again only when this changes. Starlark reads the first three fields.
#[derive(Serialize, Deserialize)]
pub struct PartPlan {
    /// Bazel's progress line.
    progress: String,
    /// Whether the file is known only from a manifest that has not been read.
    needs_manifest: bool,
    /// The components whose patches apply.
    headers_of: Vec<String>,
    component: Component,
    contents: RepositoryKind,
    plan: Plan,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RepositoryKind {
    Part(Part),
    /// The component's shared libraries, for another library that loads them by itself.
    Loaded,
    /// The compiler, and all that it finds relative to itself.
    Root,
    /// A root whose only header is `cuda.h`, from which clang reads the version. rules_ml_toolchain's compilers take
    /// headers from the other repositories, and a second copy would shadow those.
    LeanRoot,
    /// Packages of the pinned host compilers, whose BUILD file the module writes.
    Gcc,
}

impl PartPlan {
    pub fn new(component: &Component, contents: RepositoryKind, mut plan: Plan) -> Self {
        // A change to another product, or to the GPUs, must leave this file as it is.
        plan.versions.retain(|product, _| [Product::CUDA, component.product].contains(product));
        plan.capabilities.clear();
        // Nor must a lock that pins the same files.
        for supply in plan.components.iter_mut().chain(&mut plan.toolchains).flat_map(|planned| &mut planned.supplies) {
            if let Origin::Pinned(artifact) = &mut supply.offer.origin
                && artifact.pinned_by != PinnedBy::Override
            {
                artifact.pinned_by = PinnedBy::Catalog;
            }
        }
        let has_headers = matches!(contents, RepositoryKind::Part(Part::Headers) | RepositoryKind::Root);
        Self {
            progress: progress(component, contents, &plan),
            needs_manifest: plan.unread_redistrib().is_some(),
            headers_of: plan
                .components
                .iter()
                .filter(|_| has_headers)
                .map(|planned| planned.component.name.clone())
                .collect(),
            component: component.clone(),
            contents,
            plan,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs_err::read(path)?)?)
    }

    pub fn write_repository(
        self,
        store: &Store,
        downloads: Option<&BazelDownloads>,
        out: &Path,
        mode: LinkMode,
    ) -> Result<Answer> {
        let mut answer = Answer::watching(self.local_files());
        for (_, supply) in self.plan.supplies() {
            if let Some((downloads, artifact)) = downloads.zip(supply.artifact()) {
                answer.download.extend(downloads.request(&artifact.remote, artifact.sha256)?);
            }
        }
        if answer.download.is_empty() {
            self.plan.warn();
            let (plan, leases) = tree::gather(&self.plan, store)?;
            let mut tree = Tree::assemble(&plan, &leases)?;
            self.add_build_file(&mut tree)?;
            tree.write(out, mode)?;
        }
        Ok(answer)
    }

    fn local_files(&self) -> impl Iterator<Item = &std::path::PathBuf> {
        let files = self.plan.supplies().filter_map(|(_, supply)| match &supply.origin {
            Origin::Local { files, .. } => Some(files.values()),
            _ => None,
        });
        files.flatten().filter_map(|file| if let LocalFile::File(path) = file { Some(path) } else { None })
    }

    fn add_build_file(&self, tree: &mut Tree) -> Result<()> {
        let component = &self.component;
        let mut imports = Imports::new(tree);
        let is_here =
            |path: &&String| !matches!(self.contents, RepositoryKind::Part(part) if component.part_of(path) != part);
        imports.build.call("exports_files", &named_files(component).iter().filter(is_here).collect::<BTreeSet<_>>());
        match self.contents {
            RepositoryKind::Part(Part::Headers) => add_headers(&mut imports, component)?,
            RepositoryKind::Part(part) => add_libraries(&mut imports, component, part)?,
            RepositoryKind::Loaded => {
                let deps = Vec::from_iter(imports.loaded(component)?);
                imports.add("cc_library", LOADED, json!({"deps": deps}));
            }
            RepositoryKind::Gcc => return add_toolchain(imports.tree, &self.plan),
            RepositoryKind::Root | RepositoryKind::LeanRoot => {
                add_root(&mut imports, self.contents == RepositoryKind::LeanRoot)?
            }
        }
        imports.finish()
    }
}

fn progress(component: &Component, contents: RepositoryKind, plan: &Plan) -> String {
    let what = match contents {
        RepositoryKind::Part(part) => format!("the {part} of {}", component.name),
        RepositoryKind::Loaded => format!("the libs of {}", component.name),
        RepositoryKind::Root | RepositoryKind::LeanRoot => "the compiler".into(),
        RepositoryKind::Gcc => report::join(plan.toolchains.iter().map(|planned| &planned.component.name), " and "),
    };
    let artifacts: std::collections::BTreeMap<_, _> =
        plan.artifacts().into_iter().map(|(artifact, _)| (artifact.sha256, artifact)).collect();
    let is_small = matches!(contents, RepositoryKind::Part(Part::Headers | Part::Stubs));
    let share = if is_small && artifacts.values().all(|artifact| artifact.part_pins.is_some()) {
        "a small part of"
    } else {
        "about"
    };
    match artifacts.values().map(|artifact| artifact.size_hint).sum() {
        0 => format!("Fetching {what}"),
        bytes => format!("Fetching {what}, {share} {}", report::bytes(bytes)),
    }
}

/// The prefixed spelling is a link to the same folder, which spares Bazel an action for each header.
fn add_headers(imports: &mut Imports, component: &Component) -> Result<()> {
    let (files, mut includes) = imports.headers(component);
    let mut hdrs = files.clone();
    for (index, folder) in includes.clone().iter().enumerate().filter(|_| !component.bazel.include_prefix.is_empty()) {
        let (root, inside) = (format!("prefixed/{index}"), format!("{folder}/"));
        let link = format!("{root}/{}", component.bazel.include_prefix);
        imports.tree.add_link(&link, &format!("{}{folder}", "../".repeat(link.matches('/').count())))?;
        let own = files.iter().filter_map(|path| path.strip_prefix(&inside)).filter(|path| !path.starts_with("cccl/"));
        hdrs.extend(own.map(|path| format!("{link}/{path}")));
        includes.push(root);
    }
    let list = imports.add("filegroup", "header_list", json!({"srcs": hdrs}));
    imports.header_library("headers", &[list], &includes, &[]);
    imports.add("filegroup", "license", json!({"srcs": imports.files_below(component, LICENSES)}));
    Ok(())
}

fn add_libraries(imports: &mut Imports, component: &Component, part: Part) -> Result<()> {
    let mut all = Vec::new();
    for (name, target) in &component.targets {
        let deps = match part {
            Part::Libs => imports.shared(component, name, target)?,
            Part::Stubs => imports.stubs(stub_names(target).chain(target.stub.clone()))?,
            _ => imports.archives(component, target),
        };
        all.push(imports.add("cc_library", name, json!({"deps": deps})));
    }
    imports.add("cc_library", "everything", json!({"deps": all}));
    imports.add("filegroup", "files", json!({"srcs": imports.files_below(component, "")}));
    Ok(())
}

fn add_root(imports: &mut Imports, is_lean: bool) -> Result<()> {
    const VERSION_HEADER: &str = "include/cuda.h";
    imports.tree.nodes.retain(|path, _| !is_lean || !path.starts_with("include/") || path == VERSION_HEADER);
    let below = |folders: &[&str]| -> Vec<String> {
        let paths = imports.tree.nodes.keys().filter(|path| !path.starts_with("lib/cmake/"));
        paths.filter(|path| folders.iter().any(|folder| path.starts_with(folder))).cloned().collect()
    };
    let programs = below(&["bin/", "nvvm/bin/", "nvvm/libdevice/", VERSION_HEADER]);
    let mut everything = below(&["bin/", "include/", "lib/", "nvvm/"]);
    everything.extend(below(&["lib/"]).iter().map(|path| path.replacen("lib", "lib64", 1)));
    imports.tree.add_lib64()?;
    imports.add("filegroup", "bin", json!({"srcs": programs}));
    imports.add("filegroup", "toolkit", json!({"srcs": everything}));
    Ok(())
}
