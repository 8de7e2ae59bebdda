//! The files of an installation that a variable such as `LOCAL_CUDA_PATH` names.

use std::collections::BTreeMap;

use super::{Offer, Origin, PinIndex, Provider, Query};
use crate::base::error::Result;

pub struct Local;

impl Provider for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn noun(&self) -> &'static str {
        "installation"
    }

    fn offers(&self, query: &Query, _: &PinIndex) -> Result<Vec<Offer>> {
        let Some(installation) = query.installation else { return Ok(Vec::new()) };
        let (root, files) = (installation.root.clone(), installation.files(query.component)?);
        let origin = Origin::Local { root, files, digests: BTreeMap::new() };
        let variable = query.component.product.local_variable();
        Ok(vec![Offer::new(origin, format!("complete that installation, or unset {variable}"))])
    }
}
