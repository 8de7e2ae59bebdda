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
    /// Named, or needed by something named: it is an error if it cannot be had.
    pub required: bool,
}

impl Resolver<'_> {
    pub fn wanted(&self) -> Result<Vec<Wanted>> {
        let request = self.request;
        let parts = request.parts.clone().unwrap_or(Part::DEFAULT.into());
        let mut roots = Vec::new();
        for name in &request.components {
            let component = self.component_called(name)?;
            let mut parts = parts.clone();
            if request.parts.is_none() && component.repository.is_some() {
                parts.extend(component.parts.first());
            }
            if !component.parts.iter().any(|part| parts.contains(part)) {
                return Err(Error::request(format!("{} has no {}", component.name, report::join(&parts, " or ")))
                    .with_hint(format!("its parts are {}", report::list(&component.parts))));
            }
            roots.push(Wanted { component, parts, required: true });
        }
        let overrides = request.overrides.iter().chain(&self.index.lock.overrides);
        let mut beyond_table = Vec::new();
        for name in
            overrides.map(|replacement| &replacement.component).filter(|name| Component::find(name, None).is_none())
        {
            match self.undescribed(name) {
                Ok(component) => beyond_table.push(component),
                // No misspelling, but a component of the user's own that another set asks for.
                Err(_) if self.index.named_by_sets.contains(name) => {}
                Err(error) => return Err(error),
            }
        }
        if roots.is_empty() {
            let taken = self.table.iter().chain(&beyond_table).filter(|component| {
                request.has(component.product) && (!component.on_demand || self.override_of(component).is_some())
            });
            roots.extend(taken.map(|component| Wanted {
                component: component.clone(),
                parts: parts.clone(),
                required: component.product != Product::CUDA || self.override_of(component).is_some(),
            }));
        }
        Ok(self.with_dependencies(roots))
    }

    /// Each component keeps only the parts that it has.
    pub fn with_dependencies(&self, mut pending: Vec<Wanted>) -> Vec<Wanted> {
        let mut all: BTreeMap<String, Wanted> = BTreeMap::new();
        while let Some(next) = pending.pop() {
            let so_far = all.entry(next.component.name.clone()).or_insert_with(|| Wanted {
                parts: Parts::new(),
                required: false,
                ..next.clone()
            });
            if next.parts.is_subset(&so_far.parts) && (so_far.required || !next.required) {
                continue;
            }
            so_far.parts.extend(&next.parts);
            so_far.required |= next.required;
            let only = |part: Part| if next.parts.contains(&part) { Parts::from([part]) } else { Parts::new() };
            let to_run = if next.parts == only(Part::Headers) { Parts::new() } else { next.parts.clone() };
            for (names, parts) in [
                (&next.component.needs, to_run),
                (&next.component.includes, only(Part::Headers)),
                (&next.component.static_needs, only(Part::Static)),
            ] {
                let needed = self.table.iter().filter(|other| {
                    names.contains(&other.name) && self.request.has(other.product) && !parts.is_empty()
                });
                pending.extend(needed.map(|other| Wanted {
                    component: other.clone(),
                    parts: parts.clone(),
                    required: next.required,
                }));
            }
        }
        all.values_mut().for_each(|wanted| wanted.parts.retain(|part| wanted.component.parts.contains(part)));
        all.into_values().filter(|wanted| !wanted.parts.is_empty()).collect()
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
                    "give --{} or set {}; `cudapin list {0}` prints the known versions",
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
            .filter(|product| is_plain && !Component::main_of(*product).nvidia.is_empty())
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
