//! Which components and parts a request comes to, with all that they need.

use std::collections::BTreeMap;

use super::Resolver;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Component, Dependencies, Part, Parts, Product};
use crate::plan::provider::redist;

#[derive(Clone)]
pub struct Wanted {
    pub component: Component,
    pub parts: Parts,
    /// Named, or needed by something named. Any other component is left out if its release does not have it.
    pub required: bool,
    /// Whether the user chose the parts.
    pub parts_are_named: bool,
}

impl Wanted {
    pub fn new(component: Component, parts: Parts) -> Self {
        Self { component, parts, required: false, parts_are_named: false }
    }

    /// Adds what `other` wants of the same component, and says whether that changed anything.
    fn absorb(&mut self, other: &Self) -> bool {
        let state = |wanted: &Self| (wanted.parts.len(), wanted.required, wanted.parts_are_named);
        let before = state(self);
        self.parts.extend(&other.parts);
        self.required |= other.required;
        self.parts_are_named |= other.parts_are_named;
        state(self) != before
    }
}

impl Resolver<'_> {
    pub fn wanted(&self) -> Result<Vec<Wanted>> {
        let request = self.request;
        if request.no_deps && request.components.is_empty() {
            return Err(Error::request(format!("{} is given, but no component is named", hint::name("--no-deps")))
                .with_hint(format!("add, for example, {}", hint::setting("--component", "cublas"))));
        }
        let named = request.named().filter(|name| !self.toolchains.contains_key(*name));
        let mut roots = named.map(|name| self.named(name)).collect::<Result<Vec<_>>>()?;
        let beyond_table = self.overridden_beyond_table()?;
        if request.components.is_empty() {
            let is_chosen = |component: &Component| {
                request.override_of(&component.name).is_some()
                    || request.component_versions.contains_key(&component.name)
            };
            let is_installed = |component: &Component| {
                request
                    .environment
                    .as_ref()
                    .is_some_and(|environment| environment.libraries.contains_key(&component.name))
            };
            let is_taken = |component: &&Component| {
                request.has(component.product)
                    && (!component.on_demand
                        || request.override_of(&component.name).is_some()
                        || is_installed(component))
            };
            let parts = request.parts.clone().unwrap_or(Part::DEFAULT.into());
            roots.extend(self.table.iter().chain(&beyond_table).filter(is_taken).map(|component| Wanted {
                required: component.product != Product::CUDA || is_chosen(component),
                parts_are_named: request.parts.is_some(),
                ..Wanted::new(component.clone(), parts.clone())
            }));
        }
        let mut all = self.expand(roots, !request.no_deps);
        let runtime = all.iter_mut().find(|wanted| wanted.component.name == Product::CUDA.main_component);
        if let Some(runtime) =
            runtime.filter(|runtime| request.has_real_runtime && runtime.parts.contains(&Part::Stubs))
        {
            runtime.parts.insert(Part::Libs);
        }
        Ok(all)
    }

    /// Every part of the request's components. With none named, that includes the tools that Bazel's labels offer.
    pub fn with_every_part(&self) -> Result<Vec<Wanted>> {
        let request = self.request;
        let is_usual = |component: &&Component| {
            request.has(component.product) && (!component.on_demand || component.bazel.in_rules_ml_toolchain)
        };
        let mut roots: Vec<_> =
            self.table.iter().filter(|_| request.components.is_empty()).filter(is_usual).cloned().collect();
        let wanted = self.wanted()?.into_iter().map(|wanted| wanted.component);
        roots.extend(wanted.filter(|component| request.components.is_empty() || request.names(&component.name)));
        Ok(self.expand(
            roots.into_iter().map(|component| Wanted::new(component, Part::ALL.into())).collect(),
            !request.no_deps,
        ))
    }

    fn overridden_beyond_table(&self) -> Result<Vec<Component>> {
        let names = self.request.overrides.iter().map(|replacement| &replacement.component);
        names.filter(|name| Component::find(name, None).is_none()).map(|name| self.undescribed(name)).collect()
    }

    fn named(&self, name: &str) -> Result<Wanted> {
        let component = self.component_called(name)?;
        let named_parts = self.request.component_parts.get(name).or(self.request.parts.as_ref());
        let essential = Some(component.essential_part).filter(|_| component.bazel.repository.is_some());
        let parts = named_parts.cloned().unwrap_or_else(|| Part::DEFAULT.into_iter().chain(essential).collect());
        if !component.parts.iter().any(|part| parts.contains(part)) {
            return Err(Error::request(format!("{} has no {}", component.name, report::join(&parts, " or ")))
                .with_hint(format!("its parts are {}", report::list(&component.parts))));
        }
        Ok(Wanted { required: true, parts_are_named: named_parts.is_some(), ..Wanted::new(component, parts) })
    }

    /// Each component keeps only the parts that it has.
    pub fn with_dependencies(&self, roots: Vec<Wanted>) -> Vec<Wanted> {
        self.expand(roots, true)
    }

    fn expand(&self, mut pending: Vec<Wanted>, follow_dependencies: bool) -> Vec<Wanted> {
        let mut all: BTreeMap<String, Wanted> = BTreeMap::new();
        while let Some(next) = pending.pop() {
            let so_far = all.entry(next.component.name.clone());
            let is_news = so_far.or_insert_with(|| Wanted::new(next.component.clone(), Parts::new())).absorb(&next);
            if is_news && follow_dependencies {
                pending.extend(self.dependencies(&next, &next.component.deps));
            }
        }
        all.values_mut().for_each(|wanted| wanted.parts.retain(|part| wanted.component.parts.contains(part)));
        all.into_values().filter(|wanted| !wanted.parts.is_empty()).collect()
    }

    fn dependencies(&self, wanted: &Wanted, deps: &Dependencies) -> Vec<Wanted> {
        let only = |part: Part| &wanted.parts & &Parts::from([part]);
        let to_run = if wanted.parts == only(Part::Headers) { Parts::new() } else { wanted.parts.clone() };
        let mut dependencies = Vec::new();
        for (names, parts) in
            [(&deps.needs, to_run), (&deps.loads, only(Part::Libs)), (&deps.includes, only(Part::Headers))]
        {
            let is_needed = |other: &&Component| names.contains(&other.name) && self.request.has(other.product);
            let others = self.table.iter().filter(|_| !parts.is_empty()).filter(is_needed);
            dependencies.extend(others.map(|other| Wanted {
                component: other.clone(),
                parts: parts.clone(),
                ..*wanted
            }));
        }
        let is_linked =
            |other: &&Component| wanted.parts.contains(&Part::Static) && deps.static_needs.contains(&other.name);
        let linked = self.table.iter().filter(is_linked);
        dependencies.extend(linked.map(|other| Wanted {
            component: other.clone(),
            parts: other.static_parts(),
            ..*wanted
        }));
        dependencies
    }

    /// A warning for each dependency that the table has gained since the earlier choices were made.
    pub(super) fn later_dependencies(&self, all: &[Wanted]) -> Vec<String> {
        let mut warnings = Vec::new();
        for wanted in all.iter().filter(|_| !self.request.no_deps) {
            let Some(deps) = self.later_deps.get(&wanted.component.name) else { continue };
            let recorded = self.dependencies(wanted, &wanted.component.deps);
            for needed in self.dependencies(wanted, deps) {
                let name = &needed.component.name;
                let taken = all.iter().chain(&recorded).filter(|other| other.component.name == *name);
                let taken: Parts = taken.flat_map(|other| other.parts.iter().copied()).collect();
                let lacking: Vec<_> =
                    needed.parts.difference(&taken).filter(|part| needed.component.parts.contains(part)).collect();
                if !lacking.is_empty() {
                    warnings.push(format!(
                        "going on without the {} of {name}, which {} needs and the lock does not record; {} adds that",
                        report::join(lacking, " and "),
                        wanted.component.name,
                        hint::command("lock")
                    ));
                }
            }
        }
        warnings
    }

    pub fn component_called(&self, name: &str) -> Result<Component> {
        let component = match self.table.iter().find(|component| component.name == name) {
            Some(component) => component.clone(),
            None => match Component::find(name, None) {
                Some(Component { name, since: Some(since), .. }) => {
                    return Err(Error::request(format!("{name} is a component of its own only from CUDA {since} on"))
                        .with_hint("leave it out; where its files exist, nvcc and cudart hold them"));
                }
                _ => self.undescribed(name)?,
            },
        };
        if !self.request.has(component.product) {
            let product = component.product;
            return Err(Error::request(format!("{} is asked for, but no {product} version is set", component.name))
                .with_hint(format!(
                    "give {}, or set {}; {} prints the known versions",
                    hint::setting(format!("--{}", product.key()), "VERSION"),
                    product.version_variable(),
                    hint::command(format!("list {}", product.key()))
                )));
        }
        Ok(component)
    }

    fn undescribed(&self, name: &str) -> Result<Component> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // An override may add a component of its own, if that is also asked for: otherwise it is probably misspelt.
        let is_users_own = self.request.names(name) && self.request.override_of(name).is_some();
        let may_exist = |component: &Component| {
            (is_users_own && component.product == Product::CUDA)
                || redist::may_list(&self.query(component, Part::Libs), self.index)
        };
        let mut candidates = Product::all().filter(|_| is_plain).map(|product| Component::undescribed(product, name));
        candidates.find(may_exist).ok_or_else(|| self.no_such_component(name))
    }

    fn no_such_component(&self, typed: &str) -> Error {
        let listed = self.cuda().into_iter().flat_map(|cuda| redist::listed_names(cuda, self.index));
        // People also call a component by its wheel, or by one of the libraries in it.
        let spellings = self.table.iter().flat_map(|component| {
            let others = component.redist.keys.iter().chain(&component.wheel.project);
            let inside = component.bazel.header_groups.iter().chain(component.targets.keys());
            [&component.name]
                .into_iter()
                .chain(others)
                .chain(inside)
                .map(|spelling| (spelling.as_str(), component.name.clone()))
        });
        let spellings = spellings.chain(listed.map(|key| (key, Component::name_of(key))));
        let plain = |text: &str| {
            let text = text.to_ascii_lowercase().replace('-', "_");
            ["nvidia_", "cuda_", "lib"]
                .iter()
                .fold(text.as_str(), |rest, start| rest.strip_prefix(start).unwrap_or(rest))
                .to_owned()
        };
        let closest =
            spellings.min_by_key(|(spelling, _)| strsim::damerau_levenshtein(&plain(typed), &plain(spelling)));
        let closest = closest.map(|(_, name)| name).unwrap_or_default();
        Error::request(format!("there is no component {typed:?}; the closest is {closest}")).with_hint(format!(
            "name any entry of NVIDIA's release list, or one of {}",
            report::list(self.table.iter().map(|component| &component.name))
        ))
    }
}
