//! A plan as rows for people, and how much of it a fetch would download.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Operations;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Artifact, Part, Parts};
use crate::fetch::store::Need;
use crate::plan::resolve::{Plan, Supply};

/// What the headers of a library usually cost. No pin gives the size of a single part.
const SMALL_PART_BYTES: u64 = 150_000;

/// What a fetch would download of one file.
#[derive(Serialize)]
pub struct Download {
    pub bytes: u64,
    /// False if `bytes` is an estimate.
    pub is_exact: bool,
    /// Set if the file has to come whole although only some of it is needed, to the reason.
    pub whole_since: Option<&'static str>,
}

impl Operations {
    /// By the name of each file that the caches cannot serve.
    pub fn downloads(&self, plan: &Plan) -> Result<BTreeMap<String, Download>> {
        let store = self.settings.store()?;
        let mut needs: BTreeMap<_, (&Artifact, Need, Parts)> = BTreeMap::new();
        for (planned, supply) in plan.supplies() {
            let Some(artifact) = supply.artifact() else { continue };
            let (_, need, large) = needs.entry(supply.name()).or_insert((artifact, Need::default(), Parts::new()));
            need.add(&supply.need(&planned.component, artifact));
            large.insert(planned.component.essential_part);
        }
        let download = |(name, (artifact, need, large)): (String, (&Artifact, Need, Parts))| {
            let missing = store.missing(artifact, &need);
            (!missing.is_empty()).then(|| {
                (name, estimate(artifact, &need, &missing, &large, store.sources.may_serve_ranges(&artifact.remote)))
            })
        };
        Ok(needs.into_iter().filter_map(download).collect())
    }
}

/// `large` holds the part that makes up most of the file.
fn estimate(artifact: &Artifact, need: &Need, missing: &Parts, large: &Parts, has_ranges: bool) -> Download {
    let whole = |whole_since| Download { bytes: artifact.size_hint, is_exact: artifact.is_size_exact, whole_since };
    let takes_bulk = !large.is_disjoint(missing);
    let avoidable = |reason| whole((artifact.name_in_pins.is_some() && !takes_bulk).then_some(reason));
    let Some(pins) = &artifact.part_pins else { return avoidable("its parts have no pins") };
    let stub_pins = need.stubs.as_ref().filter(|_| missing.contains(&Part::Stubs));
    if pins.parts().is_subset(missing) {
        return whole(None);
    }
    if !has_ranges {
        return avoidable("its source serves only whole files");
    }
    if stub_pins.is_some_and(Vec::is_empty) && pins.libs.is_some() {
        return avoidable("its stubs have no pins");
    }
    let symbols = stub_pins.into_iter().flatten().map(|pin| pin.download_size().min(pins.size)).sum::<u64>();
    let bytes = if takes_bulk { pins.size } else { pins.size - pins.tail + symbols + SMALL_PART_BYTES };
    Download { bytes: bytes.min(pins.size), is_exact: false, whole_since: None }
}

/// A row for each file or installation that a component comes from: its name, version and parts, in columns.
pub fn describe_supplies(plan: &Plan) -> Vec<(String, &Supply)> {
    let mut rows = Vec::new();
    for planned in plan.all() {
        let version = planned.version.as_ref().map_or_else(|| "override".into(), ToString::to_string);
        let mut supplies: Vec<_> = planned.supplies.iter().collect();
        supplies.sort_by_key(|supply| supply.name());
        for group in supplies.chunk_by(|one, other| one.name() == other.name()) {
            let parts_of = |is_whole: bool| -> Parts {
                let chosen = group.iter().filter(|supply| supply.only.is_empty() == is_whole);
                chosen.flat_map(|supply| supply.parts.iter().copied()).collect()
            };
            // The few files that come with a whole part are not worth a mention.
            let contents = match parts_of(true) {
                whole if whole.is_empty() => format!("some {}", report::join(parts_of(false), ",")),
                whole => report::join(whole, ","),
            };
            rows.push(([planned.component.name.clone(), version.clone(), contents], group[0]));
        }
    }
    let width = |column: usize| rows.iter().map(|(cells, _)| cells[column].len()).max().unwrap_or(0);
    let widths = [0, 1, 2].map(width);
    let aligned =
        |cells: &[String; 3]| report::join(cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")), " ");
    rows.iter().map(|(cells, supply)| (aligned(cells), *supply)).collect()
}
