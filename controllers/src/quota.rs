//! Keeps `status.used` of each ResourceQuota true. It only reports: the API server counts for itself when it admits.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::Value;
use skiff_control::{BoxError, Cache, Cause, Loop, Plan, Queue, Runtime};
use skiff_model::quota::{CLAIMS, PODS, Quota, QuotaStatus, SERVICES, Usage, counted_by};
use skiff_model::{Key, Kind, Meta, Object, Reference, Timestamp, after, object};

use crate::inventory::Inventory;

/// How soon to look again for a kind that is not served.
const UNKNOWN_KIND_SECONDS: i64 = 5;

pub fn start(runtime: &Runtime, inventory: &Arc<Inventory>) {
    let quotas = runtime.cache::<Quota>();
    let waker = Waker { queue: Queue::following(&quotas), quotas };
    let counter = waker.clone();
    inventory.on_change(move |kind, change| {
        if let [only] = change.versions().collect::<Vec<_>>()[..] {
            counter.wake(kind, only.meta());
        }
    });
    let (pods, services, claims, events) = Default::default();
    let quotas =
        Quotas { runtime: runtime.clone(), inventory: inventory.clone(), waker, pods, services, claims, events };
    runtime.start(quotas.waker.queue.clone(), quotas);
}

struct Quotas {
    runtime: Runtime,
    inventory: Arc<Inventory>,
    waker: Waker,
    /// Each is made when a quota first needs it.
    pods: OnceLock<Cache<Counted<0>>>,
    services: OnceLock<Cache<Counted<1>>>,
    claims: OnceLock<Cache<Counted<2>>>,
    events: OnceLock<Cache<Counted<3>>>,
}

struct Observed {
    quota: Arc<Quota>,
    /// For each resource that it bounds. `None` if that is not served.
    usages: BTreeMap<String, Option<Vec<Arc<Usage>>>>,
}

impl Loop for Quotas {
    const NAME: &str = "resourcequota";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(quota) = self.waker.quotas.get(key) else { return Ok(None) };
        let resources: Vec<_> = quota.spec.hard.iter().filter_map(|(name, _)| counted_by(name)).collect();
        let mut usages: BTreeMap<_, _> = resources.into_iter().map(|it| (it.to_owned(), None)).collect();
        for (resource, usages) in &mut usages {
            *usages = match resource.as_str() {
                PODS => Some(self.measure(&self.pods, &key.namespace).await),
                SERVICES => Some(self.measure(&self.services, &key.namespace).await),
                CLAIMS => Some(self.measure(&self.claims, &key.namespace).await),
                "events" => Some(self.measure(&self.events, &key.namespace).await),
                _ => self.count(resource, &key.namespace),
            };
        }
        Ok(Some(Observed { quota, usages }))
    }

    fn compare(Observed { quota, usages }: &Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        let used = quota.spec.hard.iter().filter_map(|(name, _)| {
            let usages = usages.get(counted_by(name)?)?.as_ref()?;
            Some((name, quota.spec.used(name, usages.iter().map(|usage| &**usage), now)))
        });
        plan.set_status(quota, &quota.status, QuotaStatus { hard: quota.spec.hard.clone(), used: used.collect() });

        let lapses = usages.values().flatten().flatten().filter_map(|usage| usage.traits.lapses);
        let retry = usages.values().any(Option::is_none).then(|| after(now, UNKNOWN_KIND_SECONDS));
        lapses.filter(|time| *time > now).chain(retry).for_each(|time| plan.look_again_at(time));
        plan
    }
}

impl Quotas {
    async fn measure<const K: usize>(&self, cache: &OnceLock<Cache<Counted<K>>>, namespace: &str) -> Vec<Arc<Usage>>
    where
        Counted<K>: Object,
    {
        let cache = cache.get_or_init(|| {
            let (cache, waker) = (self.runtime.cache::<Counted<K>>(), self.waker.clone());
            cache.on_change(move |change| {
                if !change.keeps(|old, new| old.usage == new.usage) {
                    change.versions().for_each(|object| waker.wake(&MEASURED[K], &object.metadata));
                }
            });
            cache
        });
        self.runtime.filled(&MEASURED[K]).await;
        cache.in_namespace(namespace).iter().map(|object| object.usage.clone()).collect()
    }

    fn count(&self, resource: &str, namespace: &str) -> Option<Vec<Arc<Usage>>> {
        let store = self.inventory.stores().into_iter().find(|store| resource_of(store.kind()) == resource)?;
        let is_known = store.kind().namespaced && self.runtime.is_filled(store.kind());
        is_known.then(|| vec![Usage::counting(resource, store.in_namespace(namespace).len()).into()])
    }
}

#[derive(Clone)]
struct Waker {
    quotas: Cache<Quota>,
    queue: Queue,
}

impl Waker {
    /// Marks the quotas that bound this object's kind.
    fn wake(&self, kind: &Kind, object: &Meta) {
        for quota in self.quotas.in_namespace(&object.namespace) {
            if quota.spec.bounds_on(&resource_of(kind)).next().is_some() {
                self.queue.mark(quota.metadata.key(), || Cause::change_to(&Reference::new(kind.clone(), object)));
            }
        }
    }
}

fn resource_of(kind: &Kind) -> String {
    [&*kind.plural, kind.group()].join(".").trim_end_matches('.').into()
}

/// The kinds whose objects take more than their number; and Events, which the inventory leaves out.
static MEASURED: [Kind; 4] = [Kind::POD, Kind::SERVICE, Kind::CLAIM, Kind::EVENT];

/// An object of the kind `MEASURED[K]`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Counted<const K: usize> {
    metadata: Meta,
    usage: Arc<Usage>,
}
object!(Counted<0>, Kind::POD);
object!(Counted<1>, Kind::SERVICE);
object!(Counted<2>, Kind::CLAIM);
object!(Counted<3>, Kind::EVENT);

impl<const K: usize> TryFrom<Value> for Counted<K> {
    type Error = serde_json::Error;

    fn try_from(object: Value) -> serde_json::Result<Self> {
        let usage = Usage::of(&MEASURED[K].plural, &object).into();
        Ok(Self { metadata: Meta::deserialize(&object["metadata"])?, usage })
    }
}

#[cfg(test)]
mod tests;
