//! Everything that a plan is made from besides the request: the pins, and the sets of the lock.

use super::{LockedSet, Plan, Resolver};
use crate::base::error::{ErrorKind, Result};
use crate::base::hint::{self, Hint};
use crate::catalog::RedistribPin;
use crate::fetch::store::Store;
use crate::plan::provider::{PUBLISHED, PinIndex};
use crate::plan::selection::{Request, Selection};

#[derive(Default)]
pub struct Planner {
    pub index: PinIndex,
    pub sets: Vec<LockedSet>,
    pub follow: Follow,
}

/// How far a plan follows what the sets record.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Follow {
    /// The sets only settle short versions. This is how `lock` plans anew.
    Never,
    #[default]
    WhereRecorded,
    /// For `--locked`: what the lock does not pin is an error.
    Strictly,
}

impl Planner {
    pub fn resolver<'a>(&'a self, request: &'a Request) -> Result<Resolver<'a>> {
        Resolver::new(request, &self.index, &self.sets, self.follow)
    }

    /// The request's plan, with every file named.
    pub fn plan(&mut self, request: &Request, store: &Store) -> Result<Plan> {
        let plan = self.settle(request, |resolver| resolver.plan(), |pin| store.redistrib(pin).map(Some));
        plan.map_err(|error| match error.hint().filter(|_| error.kind() == ErrorKind::Download) {
            Some(hint) if let Some(from) = self.way_without_redistrib(request) => {
                let hint = format!("{hint}; {from} needs no such file");
                error.with_hint(hint)
            }
            _ => error,
        })
    }

    /// The providers that serve the request although no source has NVIDIA's manifest, if some do.
    fn way_without_redistrib(&self, request: &Request) -> Option<Hint> {
        let others = PUBLISHED.iter().filter(|provider| !provider.is_in_auto());
        let from: Vec<_> = PUBLISHED[..1].iter().chain(others).map(|provider| provider.name().to_owned()).collect();
        let setting = hint::setting("--from", from.join(","));
        let other = request.with(Selection { from: Some(from), ..request.selection.clone() });
        self.resolver(&other).and_then(|resolver| resolver.plan()).is_ok().then_some(setting)
    }

    /// Plans again after each of NVIDIA's manifests that the plan needs, until none is unread or `read` lacks one.
    pub fn settle(
        &mut self,
        request: &Request,
        plan: impl Fn(&Resolver) -> Result<Plan>,
        read: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
    ) -> Result<Plan> {
        loop {
            let plan = plan(&self.resolver(request)?)?;
            let Some(pin) = plan.unread_redistrib() else { return Ok(plan) };
            let Some(json) = read(pin)? else { return Ok(plan) };
            self.index.read_redistrib(pin, &json)?;
        }
    }
}
