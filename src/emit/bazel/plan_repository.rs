//! `@cudapin_plan`: one toolkit, resolved once. It holds the manifest, the link rules, and a plan for each part.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::labels::{LOADED, Labels, ROOT};
use super::link::{Linker, Locations};
use super::part_repository::{PartPlan, RepositoryKind};
use super::protocol::Answer;
use super::starlark::{BuildFile, NO_HEADER_PARSING};
use super::version_file::{component_version_files, manifest_files};
use super::wheel_files::wheel_files;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::{Component, Part, Parts, Product};
use crate::emit::manifest::Manifest;
use crate::emit::tree::{LinkMode, Tree};
use crate::plan::resolve::{Plan, Resolver, Wanted};
use crate::plan::selection::Request;

/// What the module says of the repository.
#[derive(clap::Args)]
pub struct Variant {
    /// What precedes `//` in the module's own labels
    #[arg(long)]
    module: String,
    /// What ends the names of the variant's repositories
    #[arg(long)]
    pub(super) suffix: String,
    /// The toolkit's name, unless it is the default one
    #[arg(skip)]
    pub toolkit: Option<String>,
    /// Serve that project's toolchains, and select on its flags
    #[arg(long)]
    rules_ml_toolchain: bool,
}

impl Variant {
    /// The label of something below the module's `bazel/private`.
    pub(super) fn label(&self, below: &str) -> String {
        format!("{}//bazel/private/{below}", self.module)
    }
}

/// Downloads nothing.
pub fn write(resolver: &Resolver, variant: &Variant, out: &Path) -> Result<Answer> {
    refuse_credentials(resolver.request)?;
    // A toolchain that is not pinned for these CPUs fails the targets that use it, through its own plan. It must not
    // fail this one, which an Arm client also reads for `version.bzl` when it builds on x86-64 workers.
    let plan = match resolver.plan_toolchains(&resolver.toolchains) {
        Ok(_) => resolver.plan()?,
        Err(_) => resolver.plan_of(&resolver.wanted()?)?,
    };
    // Warnings about one part's files wait until that part is used.
    resolver.general_warnings().iter().for_each(report::warn);
    let mut tree = Tree::default();
    for (path, text) in manifest_files(&Manifest::of(&plan))? {
        tree.add_text(path, text)?;
    }
    let labels = Labels::all();
    let writer = Writer::new(resolver, variant, &labels);
    for (path, text) in wheel_files(&plan, writer.parts.values().flatten().flat_map(|(_, _, plan)| &plan.components))? {
        tree.add_text(path, text)?;
    }
    for (name, outcome) in &writer.parts {
        if let Ok((component, contents, plan)) = outcome {
            tree.add_text(
                &format!("plans/{name}.json"),
                report::json(&PartPlan::new(component, *contents, plan.clone()))?,
            )?;
        }
    }
    for (name, labels) in &labels {
        tree.add_text(&format!("{name}/BUILD.bazel"), writer.package(name, labels).text())?;
        for (file, text) in component_version_files(writer.library_suffix(name)) {
            tree.add_text(&format!("{name}/{file}"), text)?;
        }
    }
    tree.write(out, LinkMode::Copy)?;
    Ok(Answer::watching(&resolver.local_inputs))
}

fn refuse_credentials(request: &Request) -> Result<()> {
    let has_credentials = |url: &url::Url| url.password().is_some() || !url.username().is_empty();
    match request.overrides.iter().find(|replacement| replacement.url.as_ref().is_some_and(has_credentials)) {
        Some(replacement) => {
            let cause = format!(
                "the override of {} holds credentials, which would be written into a repository",
                replacement.component
            );
            Err(Error::request(cause).with_hint("put them in ~/.netrc"))
        }
        None => Ok(()),
    }
}

struct Writer<'a> {
    resolver: &'a Resolver<'a>,
    variant: &'a Variant,
    /// By `<component>_<part>`: what the repository holds, or why it cannot be had.
    parts: BTreeMap<String, Result<(&'a Component, RepositoryKind, Plan)>>,
}

impl<'a> Writer<'a> {
    fn new(resolver: &'a Resolver<'a>, variant: &'a Variant, labels: &BTreeMap<String, Labels>) -> Self {
        let mut parts = BTreeMap::new();
        for (component, labels) in
            resolver.table.iter().filter_map(|component| Some((component, labels.get(&component.name)?)))
        {
            let root = if variant.rules_ml_toolchain { RepositoryKind::LeanRoot } else { RepositoryKind::Root };
            let others =
                [(ROOT, root), (LOADED, RepositoryKind::Loaded)].into_iter().filter(|(name, _)| labels.has_part(name));
            let own = component.parts.iter().map(|part| (part.to_string(), RepositoryKind::Part(*part)));
            let is_set = resolver.component_called(&component.name).map_err(|error| match &variant.toolkit {
                // The usual advice names a variable, which such a toolkit ignores.
                Some(toolkit) => {
                    error.with_hint(format!("add `{} = \"VERSION\"` to the toolkit {toolkit}", component.product.key()))
                }
                None => error,
            });
            for (name, contents) in own.chain(others.map(|(name, contents)| (name.to_owned(), contents))) {
                let plan = is_set.clone().and_then(|_| plan_of(resolver, component, contents));
                parts.insert(format!("{}_{name}", component.name), plan.map(|plan| (component, contents, plan)));
            }
        }
        Self { resolver, variant, parts }
    }

    fn library_suffix(&self, name: &str) -> &str {
        let planned = self.parts.values().flatten().flat_map(|(_, _, plan)| &plan.components);
        planned.into_iter().find(|planned| planned.component.name == name).map_or("", |planned| &planned.library_suffix)
    }

    /// Why a repository cannot be had, if it cannot.
    fn problem(&self, component: &str, part: &str) -> Option<String> {
        match self.parts.get(&format!("{component}_{part}")) {
            Some(outcome) => outcome.as_ref().err().map(Error::in_full),
            None => Some(format!("{component} has no {part} in this release")),
        }
    }

    /// The targets that the component's public labels lead to.
    fn package(&self, name: &str, labels: &Labels) -> BuildFile {
        let mut build = BuildFile::default();
        let missing = self.variant.label("facade:missing.bzl");
        // rules_ml_toolchain's users count on a product with no version being empty. Otherwise using one is an error.
        let is_present =
            |component: &&Component| self.resolver.request.has(component.product) || !self.variant.rules_ml_toolchain;
        let Some(component) = self.resolver.table.iter().find(|component| component.name == name).filter(is_present)
        else {
            build.load(&missing, "empty_component");
            build.call("empty_component", &name);
            return build;
        };
        build.load(&missing, "unavailable_file");
        build.load(&missing, "unavailable_library");
        // Parts that are missing for one reason share a target, so that Bazel prints the reason once.
        let mut by_reason = BTreeMap::new();
        for part in Part::ALL.map(|part| part.to_string()).iter().map(String::as_str).chain([LOADED]) {
            let Some(reason) = self.problem(name, part) else { continue };
            let target = format!("no_{part}");
            match by_reason.get(&reason) {
                Some(first) => build.add("alias", &target, json!({"actual": first})),
                None => build.add("unavailable_library", &target, json!({"reason": reason})),
            };
            by_reason.entry(reason).or_insert(target);
        }
        if component.parts.contains(&Part::Headers) {
            self.add_headers(&mut build, component);
        }
        let linker = Linker {
            locations: self,
            module: &self.variant.module,
            rules_ml_toolchain: self.variant.rules_ml_toolchain,
        };
        for library in &labels.libraries {
            match component.targets.get(library) {
                Some(target) => linker.add_library(&mut build, component, library, target),
                None => {
                    build.add("cc_library", library, json!({}));
                }
            }
        }
        let compiler_targets = ["bin", "toolkit"].into_iter().filter(|_| component.bazel.toolkit_root);
        for target in labels.files.keys().map(String::as_str).chain(compiler_targets) {
            let part =
                if component.bazel.toolkit_root { ROOT.to_owned() } else { component.part_of(target).to_string() };
            match self.problem(name, &part) {
                None => build.add("alias", target, json!({"actual": self.part_target(name, &part, target)})),
                // A folder `bin` cannot stand beside a file of that name.
                Some(_) if !labels.files.contains_key(target) => {
                    build.add("alias", target, json!({"actual": format!(":{}", component.files.marker)}))
                }
                Some(reason) => build.add("unavailable_file", target, json!({"reason": reason})),
            };
        }
        build
    }

    fn add_headers(&self, build: &mut BuildFile, component: &Component) {
        let own = |target: &str| self.part_target(&component.name, &Part::Headers.to_string(), target);
        // The compiler's headers follow the execution platform and all others do not, so they may be in another variant.
        let included = self.existing(&component.deps.includes).into_iter().map(|other| {
            match other.bazel.repository.as_ref().filter(|_| component.bazel.toolkit_root || other.bazel.toolkit_root) {
                Some(public) => format!("@{public}//:headers"),
                None => format!("//{}:headers", other.name),
            }
        });
        let has_gcc = !self.resolver.toolchains.is_empty();
        let gcc_check = has_gcc.then(|| self.variant.label("gcc:is_in_use"));
        let deps: Vec<_> = [own("headers")].into_iter().chain(included).chain(gcc_check).collect();
        for name in ["header_list", "license"] {
            build.add("alias", name, json!({"actual": own(name)}));
        }
        build.add(
            "cc_library",
            "headers",
            json!({"hdrs": [":header_list"], "deps": deps, "features": [NO_HEADER_PARSING]}),
        );
    }
}

impl Locations for Writer<'_> {
    fn part_target(&self, component: &str, part: &str, target: &str) -> String {
        match self.problem(component, part) {
            None => format!("@cudapin_{component}_{part}{}//:{target}", self.variant.suffix),
            Some(_) => format!("//{component}:no_{part}"),
        }
    }

    fn is_available(&self, component: &str, part: Part) -> bool {
        self.problem(component, &part.to_string()).is_none()
    }

    fn existing(&self, names: &[String]) -> Vec<&Component> {
        names.iter().filter_map(|name| self.resolver.table.iter().find(|component| component.name == *name)).collect()
    }

    fn user_mode_driver(&self) -> Option<&Component> {
        self.resolver.table.iter().find(|component| component.user_mode_driver)
    }
}

fn plan_of(resolver: &Resolver, component: &Component, contents: RepositoryKind) -> Result<Plan> {
    let wanted = |parts: Parts| Wanted { required: true, ..Wanted::new(component.clone(), parts) };
    match contents {
        RepositoryKind::Part(part) => resolver.plan_part(component, part),
        RepositoryKind::Gcc => unreachable!("a toolchain is no component"),
        RepositoryKind::Loaded => resolver.plan_part(component, Part::Libs),
        RepositoryKind::Root | RepositoryKind::LeanRoot => {
            resolver.plan_part(component, Part::Tools)?;
            let mut root = resolver.with_dependencies(vec![wanted([Part::Tools, Part::Headers].into())]);
            if contents == RepositoryKind::LeanRoot {
                root.retain(|other| other.component.host_tools || other.component.name == Product::CUDA.main_component);
                for other in root.iter_mut().filter(|other| !other.component.host_tools) {
                    other.parts = [Part::Headers].into();
                }
            }
            resolver.plan_of(&root)
        }
    }
}
