//! Which components and parts a request comes to, with all that they need.

use std::collections::BTreeMap;

use super::Resolver;
use crate::catalog::{Component, Part, Parts, Product};
use crate::error::{Error, Result};
use crate::report;

#[derive(Clone)]
pub struct Wanted {
    pub component: Component,
    pub parts: Parts,
    /// Named, or needed by something named: it is an error if its essential part cannot be had.
    pub required: bool,
    /// Whether the user chose the parts. If so, and it is required, none of them may be left out.
    pub parts_are_named: bool,
    /// Those of `parts` that earlier releases of cudapin did not take, so that their locks and caches may lack them.
    pub dispensable: Parts,
}

impl Wanted {
    pub fn new(component: Component, parts: Parts) -> Self {
        Self { component, parts, required: false, parts_are_named: false, dispensable: Parts::new() }
    }

    pub(super) fn insists_on(&self, part: Part) -> bool {
        self.required && !self.dispensable.contains(&part)
    }

    /// Adds what `other` wants of the same component, and says whether that changed anything.
    fn absorb(&mut self, other: &Self) -> bool {
        let state =
            |wanted: &Self| (wanted.parts.clone(), wanted.dispensable.clone(), wanted.required, wanted.parts_are_named);
        let before = state(self);
        let indispensable = &(&self.parts - &self.dispensable) | &(&other.parts - &other.dispensable);
        self.parts.extend(&other.parts);
        self.dispensable = &self.parts - &indispensable;
        self.required |= other.required;
        self.parts_are_named |= other.parts_are_named;
        state(self) != before
    }
}

impl Resolver<'_> {
    pub fn wanted(&self) -> Result<Vec<Wanted>> {
        let request = self.request;
        let mut roots = request.components.iter().map(|name| self.named(name)).collect::<Result<Vec<_>>>()?;
        let overrides = request.overrides.iter().chain(&self.index.lock.overrides);
        let mut beyond_table = Vec::new();
        for name in
            overrides.map(|replacement| &replacement.component).filter(|name| Component::find(name, None).is_none())
        {
            match self.undescribed(name) {
                Ok(component) => beyond_table.push(component),
                // This is no misspelling: another set of the lock asks for a component of that name.
                Err(_) if self.index.named_by_sets.contains(name) => {}
                Err(error) => return Err(error),
            }
        }
        if roots.is_empty() {
            let taken = self.table.iter().chain(&beyond_table).filter(|component| {
                request.has(component.product) && (!component.on_demand || self.override_of(component).is_some())
            });
            let parts = request.parts.clone().unwrap_or(Part::DEFAULT.into());
            roots.extend(taken.map(|component| Wanted {
                dispensable: stubs_among(&parts),
                required: component.product != Product::CUDA || self.override_of(component).is_some(),
                parts_are_named: request.parts.is_some(),
                ..Wanted::new(component.clone(), parts.clone())
            }));
        }
        Ok(self.expand(roots, !request.no_deps))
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
        let has_more = component.parts.iter().any(|part| *part != Part::Stubs && parts.contains(part));
        let dispensable = if has_more { stubs_among(&parts) } else { Parts::new() };
        Ok(Wanted {
            required: true,
            parts_are_named: named_parts.is_some(),
            dispensable,
            ..Wanted::new(component, parts)
        })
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
                pending.extend(self.dependencies(&next));
            }
        }
        all.values_mut().for_each(|wanted| wanted.parts.retain(|part| wanted.component.parts.contains(part)));
        all.into_values().filter(|wanted| !wanted.parts.is_empty()).collect()
    }

    fn dependencies(&self, wanted: &Wanted) -> Vec<Wanted> {
        let component = &wanted.component;
        let only = |part: Part| &wanted.parts & &Parts::from([part]);
        let to_run = if wanted.parts == only(Part::Headers) { Parts::new() } else { wanted.parts.clone() };
        let mut dependencies = Vec::new();
        for (names, parts, is_loaded) in [
            (&component.deps.needs, to_run, false),
            (&component.deps.loads, only(Part::Libs), true),
            (&component.deps.includes, only(Part::Headers), false),
        ] {
            let is_needed = |other: &&Component| names.contains(&other.name) && self.request.has(other.product);
            dependencies.extend(self.table.iter().filter(is_needed).filter(|_| !parts.is_empty()).map(|other| {
                Wanted {
                    component: other.clone(),
                    parts: parts.clone(),
                    dispensable: if is_loaded || other.added_later {
                        parts.clone()
                    } else {
                        &parts & &wanted.dispensable
                    },
                    ..*wanted
                }
            }));
        }
        let is_linked = |other: &&Component| component.deps.static_needs.contains(&other.name);
        let linked = self.table.iter().filter(is_linked).filter(|_| wanted.parts.contains(&Part::Static));
        dependencies.extend(linked.map(|other| Wanted {
            component: other.clone(),
            parts: other.static_parts(),
            dispensable: other.static_parts(),
            ..*wanted
        }));
        dependencies
    }

    pub fn component_called(&self, typed: &str) -> Result<Component> {
        let name = typed.trim().to_ascii_lowercase();
        let component = match self.table.iter().find(|component| component.is_called(&name)) {
            Some(component) => component.clone(),
            None => match Component::find(&name, None) {
                Some(Component { name, since: Some(since), .. }) => {
                    return Err(Error::request(format!("{name} is a component of its own only from CUDA {since} on"))
                        .with_hint("leave it out; where its files exist, nvcc and cudart hold them"));
                }
                _ => self.undescribed(&name)?,
            },
        };
        if !self.request.has(component.product) {
            let product = component.product;
            return Err(Error::request(format!("{} is asked for, but no {product} version is set", component.name))
                .with_hint(format!(
                    "give `--{} VERSION`, or set {}; `cudapin list {0}` prints the known versions",
                    product.key(),
                    product.version_variable()
                )));
        }
        Ok(component)
    }

    fn undescribed(&self, name: &str) -> Result<Component> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut candidates = Product::all()
            .filter(|product| is_plain && !Component::main_of(*product).redist.keys.is_empty())
            .map(|product| Component::undescribed(product, name));
        candidates.find(|component| self.may_exist(component)).ok_or_else(|| {
            let listed = self.cuda().map(|cuda| self.index.names_in(cuda)).unwrap_or_default();
            let names = self
                .table
                .iter()
                .map(|component| component.name.clone())
                .chain(listed.into_iter().map(|key| Component::undescribed(Product::CUDA, key).name));
            let closest = names.min_by_key(|other| strsim::damerau_levenshtein(name, other)).unwrap_or_default();
            Error::request(format!("there is no component {name:?}; the closest is {closest}")).with_hint(format!(
                "name any entry of NVIDIA's manifest, or one of {}",
                report::list(self.table.iter().map(|component| &component.name))
            ))
        })
    }
}

/// The first release of cudapin passed over the stubs of most components, so a cache that it filled lacks them.
fn stubs_among(parts: &Parts) -> Parts {
    parts & &Parts::from([Part::Stubs])
}
