//! Everything that a plan is made from besides the request: the pins, and the sets of the lock.

use super::{LockedSet, Plan, Resolver};
use crate::catalog::RedistribPin;
use crate::error::Result;
use crate::provider::PinIndex;
use crate::selection::Request;
use crate::store::Store;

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
        self.settle(request, |resolver| resolver.plan(), |pin| store.redistrib(pin).map(Some))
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
