//! An archive that the user gives in place of a component's published files.

use super::{Offer, Origin, PinIndex, Provider, Query};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::catalog::{Artifact, Layout, PinnedBy};

pub struct Overrides;

impl Provider for Overrides {
    fn name(&self) -> &'static str {
        "override"
    }

    fn noun(&self) -> &'static str {
        "override"
    }

    fn offers(&self, query: &Query, _: &PinIndex) -> Result<Vec<Offer>> {
        let component = query.component;
        let Some(replacement) = query.request.override_of(&component.name) else { return Ok(Vec::new()) };
        let sha256 = replacement.sha256.ok_or_else(|| {
            Error::request(format!("the override of {} has no sha256", component.name)).with_hint(format!(
                "add #sha256=HEX to it, or give it to {}, which takes the digest from the server",
                hint::command("lock")
            ))
        })?;
        let tidy =
            |folder: &String| folder.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
        let wheel_root = component.wheel.root.as_ref().filter(|_| replacement.filename.ends_with(".whl"));
        let layout = Layout {
            strip_prefix: replacement.strip_prefix.as_ref().or(wheel_root).map(tidy),
            include_roots: replacement.include_roots.iter().map(tidy).collect(),
            only: if replacement.include_roots.len() > 1 { component.files.installed.clone() } else { Vec::new() },
            folder: None,
        };
        let artifact = Artifact { layout, ..Artifact::new(replacement.remote(), sha256, PinnedBy::Override) };
        Ok(vec![Offer::new(
            Origin::Pinned(artifact.into()),
            "correct the override, or take only the parts that it has",
        )])
    }
}
