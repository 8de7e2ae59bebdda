//! Joins the lock and the resolver. Every command gets its plan here.

use super::lock::{self, Build, LockedSet, Takes};
use super::provider::{self, Conda, PinIndex};
use super::resolve::{Plan, Resolver};
use super::selection::{Request, Selection};
use crate::base::error::{ErrorKind, Result};
use crate::base::hint::{self, Hint};
use crate::catalog::RedistribPin;
use crate::fetch::store::Store;

#[derive(Default)]
pub struct Planner {
    pub index: PinIndex,
    pub sets: Vec<LockedSet>,
    /// For `--locked`: what the lock does not pin is an error.
    pub is_locked: bool,
}

impl Planner {
    pub fn look_up(&self, request: &Request, takes: Takes) -> Result<Build> {
        lock::look_up(&self.sets, request, takes, self.is_locked)
    }

    pub fn resolver<'a>(&'a self, build: &'a Build) -> Result<Resolver<'a>> {
        Resolver::new(&build.request, &self.index, &*build.earlier)
    }

    /// The build's plan, with every file named.
    pub fn plan(&mut self, build: &Build, store: &Store) -> Result<Plan> {
        let plan = self.settle(build, |resolver| resolver.plan(), |pin| store.redistrib(pin).map(Some));
        plan.map_err(|error| match error.hint().filter(|_| error.kind() == ErrorKind::Download) {
            Some(hint) if let Some(from) = self.way_without_redistrib(&build.request) => {
                let hint = format!("{hint}; {from} needs no such file");
                error.with_hint(hint)
            }
            _ => error,
        })
    }

    /// The providers that serve the request although no source has NVIDIA's release list, if some do.
    fn way_without_redistrib(&self, request: &Request) -> Option<Hint> {
        let names = provider::adding(&Conda, &Selection::default());
        let from = Some(names.split(',').map(String::from).collect());
        let other = request.with(Selection { from, ..request.selection.clone() });
        let plan = Resolver::new(&other, &self.index, &()).and_then(|resolver| resolver.plan());
        plan.is_ok().then(|| hint::setting("--from", names))
    }

    /// Plans again after each of NVIDIA's release lists that the plan needs, until none is unread or `read` lacks one.
    pub fn settle(
        &mut self,
        build: &Build,
        plan: impl Fn(&Resolver) -> Result<Plan>,
        read: impl Fn(&RedistribPin) -> Result<Option<Vec<u8>>>,
    ) -> Result<Plan> {
        loop {
            let plan = plan(&self.resolver(build)?)?;
            let Some(pin) = plan.unread_redistrib() else { return Ok(plan) };
            let Some(json) = read(pin)? else { return Ok(plan) };
            self.index.read_redistrib(pin, &json)?;
        }
    }
}
