//! Corrects NVIDIA's headers in an assembled tree.

use super::{Node, Tree};
use crate::base::error::Result;
use crate::catalog::Correction;
use crate::plan::resolve::Planned;

impl Tree {
    pub(super) fn correct(&mut self, planned: &Planned) -> Result<()> {
        let owner = &planned.component.name;
        for correction in Correction::of(&planned.component, planned.version.as_ref()) {
            let mut has_changed = false;
            for path in correction.paths() {
                let bytes = match self.nodes.get(path) {
                    Some(Node::Cached(source, _) | Node::Local(source, _)) => fs_err::read(source)?,
                    Some(Node::Generated(bytes)) => bytes.clone(),
                    _ => continue,
                };
                if let Some(text) = str::from_utf8(&bytes).ok().and_then(|text| correction.apply(path, text)) {
                    self.nodes.insert(path.to_owned(), Node::Generated(text.into_bytes()));
                    has_changed = true;
                }
            }
            if has_changed {
                self.corrections.entry(owner.clone()).or_default().push(correction.name.clone());
            }
        }
        Ok(())
    }

    /// The names of the corrections that changed the component's files.
    pub fn corrections_of(&self, owner: &str) -> Vec<String> {
        self.corrections.get(owner).cloned().unwrap_or_default()
    }
}
