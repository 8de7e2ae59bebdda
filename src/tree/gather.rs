//! Brings a plan's files into the cache, and goes on without those that the plan can spare.

use crate::catalog::{Artifact, Component};
use crate::error::{ErrorKind, Result};
use crate::report;
use crate::resolve::{Necessity, Origin, Plan, Supply};
use crate::store::{Leases, Store};

const PREWARM: &str = "with a network, `cudapin prewarm` with the same selection adds what is missing";

/// Afterwards the plan names only files that were had, so that a manifest made from it is true.
pub fn gather(plan: &mut Plan, store: &Store) -> Result<Leases> {
    let is_offline = store.sources.is_offline();
    let has_no_way_round = |supply: &Supply| match supply.necessity {
        Necessity::Always => !is_offline || supply.earlier_choice.is_none(),
        Necessity::UnlessOffline => !is_offline,
        Necessity::IfAvailable => false,
    };
    let certain = plan.supplies().filter(|(_, supply)| has_no_way_round(supply));
    let needs = certain.filter_map(|(planned, supply)| {
        supply.artifact().map(|artifact| (artifact, supply.need(&planned.component, artifact)))
    });
    let mut leases = store.obtain_all(&needs.collect::<Vec<_>>())?;
    let mut failure = None;
    plan.retain(|component, supply| {
        if !has_no_way_round(supply) && failure.is_none() {
            match obtain_or_do_without(component, supply, store) {
                Ok(Some(more)) => leases.merge(more),
                Ok(None) => return false,
                Err(error) => failure = Some(error),
            }
        }
        !is_absent_optional_part(component, supply, &leases)
    });
    failure.map_or(Ok(leases), Err)
}

/// `None` if the run goes on without the supply.
fn obtain_or_do_without(component: &Component, supply: &mut Supply, store: &Store) -> Result<Option<Leases>> {
    let obtain = |artifact: &Artifact| store.obtain_all(&[(artifact, supply.need(component, artifact))]);
    let Some(chosen) = supply.artifact() else { return Ok(Some(Leases::default())) };
    let error = match obtain(chosen) {
        Err(error) if error.kind() == ErrorKind::Download => error,
        outcome => return outcome.map(Some),
    };
    if let Some(earlier) = supply.earlier_choice.clone()
        && let Ok(leases) = obtain(&earlier)
    {
        let flaws = component.quirks_of(&earlier).into_iter().filter(|quirk| quirk.is_incomplete);
        let flaws: String = flaws.map(|quirk| format!(", which is incomplete ({})", quirk.consequence)).collect();
        let (missing, taken) = (&chosen.remote.filename, &earlier.remote.filename);
        report::warn(format!("{missing} is not at hand, so {} comes from {taken}{flaws}; {PREWARM}", component.name));
        supply.origin = Origin::Pinned(earlier);
        return Ok(Some(leases));
    }
    if supply.necessity == Necessity::Always {
        return Err(error);
    }
    warn_of_absence(component, supply, chosen, store);
    Ok(None)
}

fn warn_of_absence(component: &Component, supply: &Supply, artifact: &Artifact, store: &Store) {
    let way_out = if store.sources.is_offline() {
        format!("the cache lacks it; {PREWARM}")
    } else {
        format!(
            "no source gave {}; run again with a source that has it, such as `--source nvidia`",
            artifact.remote.filename
        )
    };
    report::warn(format!(
        "going on without {}{}: {way_out}",
        supply.describe(component),
        supply.consequence(component)
    ));
}

/// Whether a file has an optional part may show only once it is unpacked.
fn is_absent_optional_part(component: &Component, supply: &Supply, leases: &Leases) -> bool {
    supply.parts.iter().all(|part| component.optional_parts.contains_key(part))
        && supply
            .artifact()
            .is_some_and(|artifact| leases.parts(artifact, &supply.parts).all(|part| part.inventory.files.is_empty()))
}
