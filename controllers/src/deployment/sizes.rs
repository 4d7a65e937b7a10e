//! How large each of a Deployment's ReplicaSets should be next. The strategies are all here.

use std::cmp::Reverse;

use super::history::{History, is_empty};
use super::view::{Deployment, Spec, StrategyType};
use crate::replica_set::ReplicaSet;

/// The Deployment's `replicas` when a ReplicaSet was last sized. A difference shows that the user has scaled it.
const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

pub struct Sizes {
    /// None if the current template has no ReplicaSet, and is not to get one yet.
    pub current: Option<usize>,
    /// In the order of [`History::old`].
    pub old: Vec<usize>,
    pub reason: &'static str,
}

pub fn decide(Deployment { spec, .. }: &Deployment, history: &History, old_pods_remain: bool) -> Sizes {
    let sizes = Sizes {
        current: history.current.map(|set| set.spec.replicas),
        old: history.old.iter().map(|set| set.spec.replicas).collect(),
        reason: "the Deployment was scaled",
    };
    let was_sized_for_other = |set: &ReplicaSet| {
        set.spec.replicas > 0
            && set.metadata.annotation(DESIRED_REPLICAS).is_some_and(|count| count.parse() != Ok(spec.replicas))
    };
    let is_scaled = history.all().any(was_sized_for_other);
    match spec.strategy.r#type {
        _ if is_scaled || spec.paused => scale(spec, history, is_scaled, sizes),
        StrategyType::Recreate => recreate(spec, history, old_pods_remain, sizes),
        StrategyType::RollingUpdate => roll(spec, history, sizes),
    }
}

/// Follows `replicas` without advancing the rollout.
fn scale(spec: &Spec, history: &History, is_scaled: bool, mut sizes: Sizes) -> Sizes {
    let is_rolled_out =
        history.current.is_some_and(|set| set.spec.replicas == spec.replicas && available(set) == spec.replicas);
    let mut all: Vec<&mut usize> = sizes.old.iter_mut().chain(&mut sizes.current).collect();
    if all.iter().any(|size| **size > 0) {
        all.retain(|size| **size > 0);
    } else {
        all.drain(..all.len().saturating_sub(1));
    }
    match all.as_mut_slice() {
        [only] => **only = spec.replicas,
        _ if is_rolled_out => sizes.old.fill(0),
        several if is_scaled => share_out(if spec.replicas == 0 { 0 } else { spec.max_pods() }, several),
        _ => {}
    }
    sizes
}

/// Divides `total` in the proportions that `sizes` have, so that scaling neither hastens nor undoes a rollout.
fn share_out(total: usize, sizes: &mut [&mut usize]) {
    let before: usize = sizes.iter().map(|size| **size).sum();
    sizes.sort_by_key(|size| Reverse(size.saturating_mul(total) % before));
    sizes.iter_mut().for_each(|size| **size = size.saturating_mul(total) / before);
    let lost_to_rounding = total.saturating_sub(sizes.iter().map(|size| **size).sum());
    sizes.iter_mut().take(lost_to_rounding).for_each(|size| **size += 1);
}

fn recreate(spec: &Spec, history: &History, old_pods_remain: bool, mut sizes: Sizes) -> Sizes {
    if old_pods_remain || !history.old.iter().all(|set| is_empty(set)) {
        sizes.old.fill(0);
        return Sizes { reason: "all old pods must end before a new one starts", ..sizes };
    }
    Sizes { current: Some(spec.replicas), reason: "no old pod is left", ..sizes }
}

/// Adds new pods as far as `maxSurge` allows; failing that, removes old ones as far as `maxUnavailable` allows.
fn roll(spec: &Spec, history: &History, mut sizes: Sizes) -> Sizes {
    // Pods that a ReplicaSet has yet to delete still take up room.
    let pods: usize = history.all().map(|set| set.spec.replicas.max(set.status.replicas)).sum();
    let grown = spec.replicas.min(sizes.current.unwrap_or(0) + spec.max_pods().saturating_sub(pods));
    if sizes.current != Some(grown) {
        return Sizes { current: Some(grown), reason: "there is room for more new pods", ..sizes };
    }

    let relied_on = sizes.old.iter().sum::<usize>() + history.current.map_or(0, available);
    let mut spare = relied_on.saturating_sub(spec.min_available());
    // Unavailable pods go first, as their loss costs nothing.
    let floors: [fn(&ReplicaSet) -> usize; 2] = [available, |_| 0];
    for floor in floors {
        for (set, size) in history.old.iter().zip(&mut sizes.old) {
            let cut = spare.min(*size - floor(set));
            *size -= cut;
            spare -= cut;
        }
    }
    Sizes { reason: "enough pods are available without these", ..sizes }
}

/// The pods that will still be available when the ReplicaSet has caught up with its size.
pub fn available(set: &ReplicaSet) -> usize {
    set.status.available_replicas.min(set.spec.replicas)
}

pub fn annotations(Deployment { spec, .. }: &Deployment) -> [(String, String); 2] {
    [(DESIRED_REPLICAS, spec.replicas), (MAX_REPLICAS, spec.max_pods())]
        .map(|(key, count)| (key.to_owned(), count.to_string()))
}
