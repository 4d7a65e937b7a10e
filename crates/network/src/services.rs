//! Keeps the rules of one network namespace such that connections to a Service reach its endpoints.
//!
//! A pass looks only at the Services that have changed since the last, and changes only their rules, all at once.

mod conntrack;
mod fronts;
mod script;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::{fmt, mem};

use parking_lot::Mutex;
use skiff_control::{BoxError, Cache, Cause, LocalAction, Loop, Plan, Queue, Runtime};
use skiff_model::endpoints::EndpointSlice;
use skiff_model::service::Service;
use skiff_model::{Key, Timestamp};

pub use self::fronts::Place;
use self::fronts::{Backing, Claims, Front};
use crate::nft;

/// The loop's one key.
const RULES: &str = "rules";

pub fn start(runtime: &Runtime, place: Place) {
    let (services, slices) = (runtime.cache::<Service>(), runtime.cache::<EndpointSlice>());
    let (queue, changed) = (Queue::default(), Arc::<Mutex<BTreeSet<Key>>>::default());
    let note = |changed: Arc<Mutex<BTreeSet<Key>>>| {
        move |service: Option<Key>| service.map(|key| changed.lock().insert(key)).map(|_| RULES)
    };
    let (of_service, of_slice) = (note(changed.clone()), note(changed.clone()));
    queue.follow(&services, move |service| of_service(Some(service.metadata.key())));
    queue.follow(&slices, move |slice| of_slice(slice.service()));
    queue.mark(RULES, || Cause::other("rules may be left from before"));
    runtime.start(queue, Forwarding { services, slices, changed, place: place.into(), books: Mutex::default() });
}

struct Forwarding {
    services: Cache<Service>,
    slices: Cache<EndpointSlice>,
    changed: Arc<Mutex<BTreeSet<Key>>>,
    place: Arc<Place>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    wanted: Claims,
    /// Those whose rules may be wrong. A plan may be held back, so each stays here until its rules are seen right.
    touched: BTreeSet<Front>,
    /// What the kernel has. `None` if that is not known: at first, and after a failure.
    installed: Option<Installed>,
}

#[derive(Default)]
struct Installed {
    fronts: BTreeMap<Front, Arc<Backing>>,
    pickers: Pickers,
}

/// How many fronts have each number of endpoints. There is one chain for each such number.
type Pickers = BTreeMap<usize, usize>;

struct Observed {
    place: Arc<Place>,
    /// `None` if the table must be made from nothing.
    pickers: Option<Pickers>,
    changes: Vec<Change>,
    /// How many fronts there are to be.
    wanted: usize,
}

#[derive(Clone)]
struct Change {
    front: Front,
    old: Option<Arc<Backing>>,
    new: Option<Arc<Backing>>,
}

impl Loop<Install> for Forwarding {
    const NAME: &str = "service-rules";
    type Key = &'static str;
    type Observed = Observed;

    async fn observe(&self, _: &&str) -> Result<Option<Observed>, BoxError> {
        let Books { wanted, touched, installed } = &mut *self.books.lock();
        for key in mem::take(&mut *self.changed.lock()) {
            let slices = self.slices.matching(&key.namespace, &EndpointSlice::of(&key.name));
            let fronts = self.services.get(&key).map(|service| fronts::of(&service, &slices, &self.place));
            touched.extend(wanted.replace(key, fronts.unwrap_or_default()));
        }
        // With no front there is no table, so the first front starts from nothing too.
        let kept = installed.as_ref().filter(|installed| !installed.fronts.is_empty() && wanted.len() > 0);
        if kept.is_none() {
            *touched = wanted.fronts().collect();
        }
        let old = |front: &Front| kept.and_then(|kept| kept.fronts.get(front).cloned());
        touched.retain(|front| old(front) != wanted.get(front));
        let changes: Vec<_> =
            touched.iter().map(|front| Change { old: old(front), new: wanted.get(front), front: *front }).collect();
        let is_settled = changes.is_empty() && installed.as_ref().is_some_and(|it| it.fronts.len() == wanted.len());
        let pickers = kept.map(|kept| kept.pickers.clone());
        Ok((!is_settled).then(|| Observed { place: self.place.clone(), pickers, changes, wanted: wanted.len() }))
    }

    fn compare(observed: &Observed, _: Timestamp) -> Plan<Install> {
        let Observed { changes, wanted, .. } = observed;
        let mut plan =
            Plan::measuring("fronts", *wanted, wanted - changes.iter().filter(|it| it.new.is_some()).count());
        let (script, pickers) = script::write(observed);
        let install = Install { script, pickers, changes: changes.clone(), is_fresh: observed.pickers.is_none() };
        plan.local(install, "Services or their endpoints have changed");
        plan
    }
}

struct Install {
    script: String,
    pickers: Pickers,
    changes: Vec<Change>,
    is_fresh: bool,
}

impl LocalAction<Forwarding> for Install {
    async fn perform(self, forwarding: &Forwarding) -> Result<(), BoxError> {
        let before = forwarding.books.lock().installed.take();
        nft::run(self.script).await?;
        conntrack::forget_stale_flows(&self.changes, before.is_none()).await?;

        let mut fronts = before.filter(|_| !self.is_fresh).unwrap_or_default().fronts;
        for Change { front, new, .. } in self.changes {
            match new {
                Some(backing) => fronts.insert(front, backing),
                None => fronts.remove(&front),
            };
        }
        forwarding.books.lock().installed = Some(Installed { fronts, pickers: self.pickers });
        Ok(())
    }
}

impl fmt::Debug for Install {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "change the rules of {} fronts", self.changes.len())
    }
}
