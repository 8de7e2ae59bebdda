//! The repositories of the Bazel module: `@cuda_manifest`, one for each part, and the compiler's root.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::build_file::Rules;
use super::starlark::{build_file, literal};
use super::version_file::version_bzl;
use crate::catalog::{Component, Part, Parts, Product};
use crate::error::{Error, Result};
use crate::manifest::{MANIFEST, Manifest};
use crate::report;
use crate::request::Request;
use crate::resolve::{Lock, Plan, Resolver, Wanted};
use crate::store::Leases;
use crate::tree::{LinkMode, Tree};

/// All that one component's repositories depend on. Bazel refetches them only when this changes.
#[derive(Serialize, Deserialize)]
pub struct ComponentPlan {
    pub name: String,
    pub request: Request,
    pub lock: Lock,
    facade: Facade,
}

/// What bazel/private/facade.bzl reads.
#[derive(Default, Serialize, Deserialize)]
struct Facade {
    /// `None` if this CUDA release has no such component.
    row: Option<Component>,
    /// Whether its product has a version.
    is_set: bool,
    cuda: String,
    library_suffix: String,
    rpath: Option<String>,
    /// For the compiler: the components in its root, or why that cannot be had.
    root_components: Vec<String>,
    root_problem: Option<String>,
    static_parts: Vec<Part>,
    /// The part that holds each file that is named by path.
    part_of: BTreeMap<String, Part>,
    /// Why a part cannot be had. Only a build that uses it fails.
    unavailable: BTreeMap<Part, String>,
}

/// Downloads nothing.
pub fn write_plans(resolver: &Resolver, out: &Path) -> Result<()> {
    if let Some(replacement) = resolver.request.overrides.iter().find(|replacement| {
        replacement.url.as_ref().is_some_and(|url| url.password().is_some() || !url.username().is_empty())
    }) {
        return Err(Error::request(format!(
            "the override of {} holds credentials, which would be written into a repository",
            replacement.component
        ))
        .with_hint("put them in ~/.netrc"));
    }
    let plan = resolver.plan()?;
    plan.warnings.iter().for_each(report::warn);
    let manifest = Manifest::of(&plan);
    let mut tree = Tree::default();
    tree.add_text(MANIFEST, report::json(&manifest)?)?;
    tree.add_text("version.bzl", version_bzl(&manifest))?;
    tree.add_text("requirements.txt", manifest.requirements_txt())?;
    for component in Component::table(resolver.cuda()).iter().filter(|component| component.repository.is_some()) {
        tree.add_text(
            &format!("plans/{}.json", component.name),
            report::json(&ComponentPlan::of(component, resolver))?,
        )?;
    }
    tree.write(out, LinkMode::Copy)
}

impl ComponentPlan {
    fn of(component: &Component, resolver: &Resolver) -> Self {
        let root = if component.toolkit_root { root_contents(component, resolver, false) } else { Vec::new() };
        let involved: Vec<_> = root.iter().map(|wanted| &wanted.component).chain([component]).collect();
        let mut request = Request {
            versions: resolver.versions.clone(),
            capabilities: Vec::new(),
            components: Vec::new(),
            parts: None,
            ..resolver.request.clone()
        };
        let concerns_it = |product: &Product| [Product::CUDA, component.product].contains(product);
        request.versions.retain(|product, _| concerns_it(product));
        request.locals.retain(|product, _| concerns_it(product));
        request.umd = resolver.umd.clone().filter(|_| component.user_mode_driver);
        request.nvshmem_platform = request.nvshmem_platform.filter(|_| component.product.has_own_platform);
        request.overrides.retain(|replacement| involved.iter().any(|other| other.name == replacement.component));
        let exists = resolver.table.iter().any(|other| other.name == component.name);
        let facade = if exists { Facade::of(component, resolver) } else { Facade::default() };
        Self { name: component.name.clone(), request, lock: resolver.index.lock.only_for(&involved, resolver), facade }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs_err::read(path)?)?)
    }
}

impl Facade {
    fn of(component: &Component, resolver: &Resolver) -> Self {
        let mut row = component.clone();
        for names in [&mut row.needs, &mut row.includes, &mut row.static_needs] {
            names.retain(|name| resolver.table.iter().any(|other| other.name == *name));
        }
        let named_files = row.executables.values().chain(row.filegroups.values()).chain(&row.exports);
        let mut facade = Self {
            is_set: resolver.request.has(component.product),
            cuda: resolver.cuda().map(ToString::to_string).unwrap_or_default(),
            rpath: component.wheel_library_folder(),
            static_parts: component.static_parts(),
            part_of: named_files.map(|path| (path.clone(), Part::of(path))).collect(),
            ..Self::default()
        };
        for part in &component.parts {
            match resolver.component_called(&component.name).and_then(|_| resolver.plan_part(component, *part)) {
                Ok(plan) => facade.library_suffix = plan.components[0].library_suffix.clone(),
                Err(error) => drop(facade.unavailable.insert(*part, error.in_full())),
            }
        }
        if component.toolkit_root {
            let root = resolver.plan_of(&root_contents(component, resolver, false));
            facade.root_components =
                root.iter().flat_map(|plan| &plan.components).map(|planned| planned.component.name.clone()).collect();
            facade.root_problem =
                facade.unavailable.get(&Part::Tools).cloned().or(root.err().map(|error| error.in_full()));
        }
        Self { row: Some(row), ..facade }
    }
}

/// The compiler and all that it finds relative to itself. A `lean` root has no headers but its own and cudart's.
pub fn root_contents(compiler: &Component, resolver: &Resolver, lean: bool) -> Vec<Wanted> {
    let mut wanted = resolver.with_dependencies(vec![Wanted {
        required: true,
        ..Wanted::new(compiler.clone(), [Part::Tools, Part::Headers].into())
    }]);
    if lean {
        wanted.retain(|other| other.component.host_tools || other.component.name == Product::CUDA.main_component);
        wanted
            .iter_mut()
            .filter(|other| !other.component.host_tools)
            .for_each(|other| other.parts = Parts::from([Part::Headers]));
    }
    wanted
}

/// rules_ml_toolchain's compilers take headers from the other repositories, and a second copy here would shadow them.
/// So a `lean` root keeps of cudart only `cuda.h`, from which clang reads the version.
pub fn write_root(plan: &Plan, leases: &Leases, lean: bool, out: &Path, mode: LinkMode) -> Result<()> {
    let mut tree = Tree::assemble(plan, leases)?;
    if lean {
        tree.nodes.retain(|path, _| !path.starts_with("include/") || path == "include/cuda.h");
    }
    tree.add_lib64()?;
    tree.write(out, mode)
}

pub fn write_part(plan: &Plan, leases: &Leases, part: Part, out: &Path, mode: LinkMode) -> Result<()> {
    let component = &plan.components[0].component;
    let mut tree = Tree::assemble(plan, leases)?;
    let named_files = component.executables.values().chain(component.filegroups.values()).chain(&component.exports);
    let exported: std::collections::BTreeSet<_> = named_files.filter(|path| Part::of(path) == part).collect();
    let mut rules = Rules { tree: &mut tree, text: format!("\nexports_files({})\n", literal(&exported)) };
    if part == Part::Headers {
        add_headers(&mut rules, plan, component)?;
    } else {
        let mut all = Vec::new();
        for (name, target) in &component.targets {
            let deps =
                [rules.shared(component, target)?, rules.archives(component, target), rules.stub(target)].concat();
            let library = target
                .shared
                .first()
                .filter(|_| part == Part::Libs)
                .or(target.stub.as_ref().filter(|_| part == Part::Stubs));
            if let Some(library) = library.filter(|_| deps.is_empty()) {
                return Err(Error::request(format!("the {part} of {} lack {library}", component.name))
                    .with_hint("check the override or the local installation"));
            }
            all.push(rules.add("cc_library", name, json!({"deps": deps})));
        }
        rules.add("cc_library", "everything", json!({"deps": all}));
    }
    let build = build_file(&rules.text);
    tree.add_text("BUILD.bazel", build)?;
    tree.write(out, mode)
}

/// The prefixed spelling is a link to the same folder, which spares Bazel an action for each header.
fn add_headers(rules: &mut Rules, plan: &Plan, component: &Component) -> Result<()> {
    let (files, mut includes) = rules.headers(component);
    let mut hdrs = files.clone();
    for (index, folder) in includes.clone().iter().enumerate().filter(|_| !component.include_prefix.is_empty()) {
        let (root, inside) = (format!("prefixed/{index}"), format!("{folder}/"));
        let link = format!("{root}/{}", component.include_prefix);
        rules.tree.add_link(&link, &format!("{}{folder}", "../".repeat(link.matches('/').count())))?;
        let own = files.iter().filter_map(|path| path.strip_prefix(&inside)).filter(|path| !path.starts_with("cccl/"));
        hdrs.extend(own.map(|path| format!("{link}/{path}")));
        includes.push(root);
    }
    let cuda = plan.versions.get(&Product::CUDA);
    let exists = |name: &&String| {
        cuda.is_some_and(|cuda| Component::find(name, Some(cuda)).is_some_and(|other| other.exists_in(cuda)))
    };
    let deps: Vec<_> =
        component.includes.iter().filter(exists).map(|name| format!("@cudapin_{name}_headers//:headers")).collect();
    rules.add("filegroup", "header_list", json!({"srcs": hdrs}));
    rules.add("cc_library", "headers", json!({"hdrs": [":header_list"], "includes": includes, "deps": deps}));
    Ok(())
}
