//! The components, parts and platforms of two selections together.

use std::collections::{BTreeMap, BTreeSet};

use super::Selection;
use crate::catalog::{Component, Part, Parts};

impl Selection {
    /// Takes all that `other` takes as well. The versions, compilers, providers and overrides stay this selection's.
    pub fn add_up(&mut self, other: &Self) {
        let both = [&*self, other];
        let parts_of = |selection: &Self| selection.parts.clone().unwrap_or(Part::DEFAULT.into());
        let usual: Vec<_> = both.into_iter().filter(|selection| selection.components.is_empty()).collect();
        let named: BTreeSet<_> = both.into_iter().flat_map(Self::named).cloned().collect();

        // These apply to the usual components. If both selections name theirs, each name gets the parts that it had.
        let parts = match usual[..] {
            _ if self.parts == other.parts => self.parts.clone(),
            [only] => only.parts.clone(),
            [] if !self.named().eq(other.named()) => None,
            _ => Some(&parts_of(self) | &parts_of(other)),
        };
        let common = parts.clone().unwrap_or(Part::DEFAULT.into());
        let own_parts = |name: &String| {
            let naming = both.into_iter().filter(|selection| selection.names(name));
            let each = naming.map(|one| one.component_parts.get(name).cloned().unwrap_or_else(|| parts_of(one)));
            Some((name.clone(), each.flatten().collect::<Parts>())).filter(|(_, own)| *own != common)
        };
        let mut component_parts: BTreeMap<_, _> = named.iter().filter_map(own_parts).collect();

        (self.components, self.with) = if usual.is_empty() {
            (named, BTreeSet::new())
        } else {
            let is_taken_anyway = |name: &String| {
                Component::find(name, None).is_some_and(|row| !row.on_demand)
                    && component_parts.get(name).is_none_or(|own| own.is_subset(&common))
            };
            (BTreeSet::new(), named.into_iter().filter(|name| !is_taken_anyway(name)).collect())
        };
        component_parts.retain(|name, _| self.names(name));
        (self.parts, self.component_parts) = (parts, component_parts);
        self.no_deps &= other.no_deps;
        self.platforms.extend(&other.platforms);
    }
}
