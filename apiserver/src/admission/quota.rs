//! ResourceQuota: refuses a write that would take more than its namespace has left.
//!
//! What is used is counted from the store, not read from the quota's status, which lags. The writes that take from
//! one namespace's quotas go one at a time from that count to their commit, so two cannot spend the same room.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde_json::Value;
use skiff_model::quota::{CLAIMS, PODS, Quota, SERVICES, Traits, Usage};
use skiff_model::{Quantity, Timestamp};
use skiff_store::{Decoded, Digest, Key, Mirror, Object, Selection, Store};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::kinds::{Verdict, items, text};

/// A quota on one of these can only work if every container says how much it needs.
const MUST_BE_STATED: [&str; 6] = ["cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory"];

pub struct Quotas {
    all: Mirror<Decoded<Quota>>,
    /// For the kinds whose objects take more than their number. None is filled before a quota bounds its kind.
    tallies: [(&'static str, Mirror<Tally>); 3],
    /// Shared out among the namespaces by their names.
    turns: [Arc<Mutex<()>>; 32],
}

/// What a write takes from the quotas of its namespace, beyond what the object had.
pub struct Demand {
    key: Key,
    quotas: Vec<Arc<Quota>>,
    new: Usage,
    old: Option<Usage>,
    now: Timestamp,
}

impl Default for Quotas {
    fn default() -> Self {
        let tallies = [PODS, SERVICES, CLAIMS].map(|resource| (resource, Mirror::new(resource)));
        Self { all: Mirror::new("resourcequotas"), tallies, turns: Default::default() }
    }
}

impl Quotas {
    /// `None` if it takes nothing that is bounded.
    pub fn demand(
        &self,
        store: &Store,
        key: &Key,
        (new, old): (&Value, Option<&Value>),
        now: Timestamp,
    ) -> Result<Option<Demand>, String> {
        let (resource, all) = (key.collection(), self.all.read(store));
        let bounds_it = |quota: &&Arc<Quota>| quota.spec.bounds_on(resource).next().is_some();
        let quotas: Vec<_> = all.in_namespace(key.namespace()).filter(bounds_it).cloned().collect();
        if quotas.is_empty() {
            return Ok(None);
        }
        let usage = |object| Usage::of(resource, object);
        let demand = Demand { key: key.clone(), quotas, new: usage(new), old: old.map(usage), now };
        if resource == PODS && old.is_none() {
            let mut covering = demand.quotas.iter().filter(|quota| quota.spec.covers(&demand.new.traits));
            covering.try_for_each(|quota| states_its_needs(&new["spec"], quota))?;
        }
        let takes_more = demand.quotas.iter().any(|quota| demand.increases(quota).next().is_some());
        Ok(takes_more.then_some(demand))
    }

    /// The room stays free for as long as the result is held.
    pub async fn reserve(&self, store: &Store, demand: &Demand) -> Result<OwnedMutexGuard<()>, String> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(demand.key.namespace());
        let turn = self.turns[hash as usize % self.turns.len()].clone().lock_owned().await;
        let usages = self.usages(store, demand.key.collection(), demand.key.namespace())?;
        demand.quotas.iter().try_for_each(|quota| demand.fits(quota, &usages))?;
        Ok(turn)
    }

    fn usages(&self, store: &Store, resource: &str, namespace: &str) -> Result<Vec<Usage>, String> {
        if let Some((_, tally)) = self.tallies.iter().find(|(measured, _)| *measured == resource) {
            return Ok(tally.read(store).sums.get(namespace).into_iter().flat_map(BTreeMap::values).cloned().collect());
        }
        let all = Selection { collection: resource.into(), namespace: Some(namespace.into()), ..Selection::default() };
        let page = store.list(&all, None, None).map_err(|error| error.to_string())?;
        Ok(vec![Usage::counting(resource, page.objects.len())])
    }
}

impl Demand {
    /// Each bound that it takes more of: the name, how much more, and the limit.
    fn increases<'a>(&'a self, quota: &'a Quota) -> impl Iterator<Item = (&'a str, Quantity, Quantity)> {
        quota.spec.bounds_on(self.key.collection()).filter_map(|(name, limit)| {
            let [new, old] = [Some(&self.new), self.old.as_ref()].map(|usage| quota.spec.used(name, usage, self.now));
            (new > old).then(|| (name, new - old, limit))
        })
    }

    fn fits(&self, quota: &Quota, usages: &[Usage]) -> Verdict {
        let exceeded = self.increases(quota).filter_map(|(name, more, limit)| {
            let used = quota.spec.used(name, usages, self.now);
            (used + more > limit).then(|| [more, used, limit].map(|amount| format!("{name}={amount}")))
        });
        let exceeded: Vec<_> = exceeded.collect();
        if exceeded.is_empty() {
            return Ok(());
        }
        let [more, used, limit] = [0, 1, 2].map(|at| exceeded.iter().map(|it| &*it[at]).collect::<Vec<_>>().join(","));
        Err(format!("exceeded quota: {}, requested: {more}, used: {used}, limited: {limit}", quota.metadata.name))
    }
}

fn states_its_needs(spec: &Value, quota: &Quota) -> Verdict {
    let bounded = quota.spec.hard.iter().map(|(name, _)| name).filter(|name| MUST_BE_STATED.contains(name));
    let gaps = bounded.filter(|_| spec.get("resources").is_none()).filter_map(|name| {
        let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
        let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
        let silent = containers.filter(|container| container["resources"][side].get(resource).is_none());
        let mut silent: Vec<_> = silent.map(|container| text(&container["name"])).collect();
        silent.sort();
        (!silent.is_empty()).then(|| format!("{name} for: {}", silent.join(",")))
    });
    match gaps.collect::<Vec<_>>().join("; ") {
        gaps if gaps.is_empty() => Ok(()),
        gaps => Err(format!("failed quota: {}: must specify {gaps}", quota.metadata.name)),
    }
}

/// What the objects of one kind take, summed so that a write need not visit each.
#[derive(Clone, Default)]
struct Tally {
    each: BTreeMap<Key, Usage>,
    /// By namespace.
    sums: BTreeMap<String, BTreeMap<Traits, Usage>>,
}

impl Digest for Tally {
    fn update(&mut self, key: &Key, object: Option<&Object>) {
        let sums = self.sums.entry(key.namespace().into()).or_default();
        if let Some(old) = self.each.remove(key)
            && let Some(sum) = sums.get_mut(&old.traits)
        {
            sum.amounts.subtract(&old.amounts);
            if sum.amounts.iter().all(|(_, amount)| amount.is_zero()) {
                sums.remove(&old.traits);
            }
        }
        if let Some(object) = object.and_then(|object| serde_json::from_slice(&object.lean_json()).ok()) {
            let new = Usage::of(key.collection(), &object);
            sums.entry(new.traits.clone()).and_modify(|sum| sum.amounts.add(&new.amounts)).or_insert(new.clone());
            self.each.insert(key.clone(), new);
        } else if sums.is_empty() {
            self.sums.remove(key.namespace());
        }
    }
}
