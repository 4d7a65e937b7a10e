//! Keeps one pod, with a lasting name and claims of its own, for each ordinal, and changes them in order.

mod claims;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Event, Loop, Plan, Queue, Runtime, Step};
use skiff_model::{Key, Kind, Meta, Phase, Pod, Timestamp, storage};

use self::claims::Claims;
use self::view::{StatefulSet, Status, split_ordinal};
use crate::workload::{BURST, Claim, ControllerRevision, History, PodPlan, REVISION_LABEL, wake_owners};

pub fn start(runtime: &Runtime) {
    let (sets, pods, revisions, claims) = (runtime.cache(), runtime.cache(), runtime.cache(), runtime.cache());
    let queue = Queue::following(&sets);
    wake_owners(&queue, &sets, &revisions);
    // By name and not by owner, since whoever has one of a set's names is in its way.
    let all = sets.clone();
    queue.follow(&pods, move |pod: &Pod| {
        let key = split_ordinal(&pod.metadata.name).map(|(set, _)| Key::new(&pod.metadata.namespace, set));
        key.filter(|key| all.get(key).is_some())
    });
    claims::wake_sets(&queue, sets.clone(), &claims);
    runtime.start(queue, StatefulSets { sets, pods, revisions, claims });
}

struct StatefulSets {
    sets: Cache<StatefulSet>,
    pods: Cache<Pod>,
    revisions: Cache<ControllerRevision>,
    claims: Cache<storage::Claim>,
}

struct Observed {
    set: Arc<StatefulSet>,
    pods: Claim<Pod>,
    /// The ordinals whose names some pod has, be it the set's or not.
    taken: BTreeSet<usize>,
    history: History,
    claims: Claims,
}

/// The set's pods, by ordinal.
type Members<'a> = BTreeMap<usize, &'a Pod>;

impl Loop for StatefulSets {
    const NAME: &str = "statefulset";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(set) = self.sets.get(key).filter(|set| !set.metadata.is_deleting()) else { return Ok(None) };
        let mut pods = self.pods.with_prefix(&key.namespace, &format!("{}-", key.name));
        pods.retain(|pod| set.ordinal_of(pod).is_some());
        Ok(Some(Observed {
            taken: pods.iter().filter_map(|pod| set.ordinal_of(pod)).collect(),
            pods: Claim::sort(&*set, pods),
            history: History::observe(&*set, &self.revisions),
            claims: Claims::observe(&set, &self.claims),
            set,
        }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan {
        let Observed { set, pods, history, claims, .. } = observed;
        if let Some(transfers) = pods.transfers(&**set).or_else(|| history.revisions.transfers(&**set)) {
            return transfers;
        }
        let Some(latest) = history.latest(&**set) else { return history.begin(&**set) };
        let previous = history.named(&set.status.current_revision).unwrap_or(latest);
        let members: Members = pods.owned.iter().filter_map(|pod| Some((set.ordinal_of(pod)?, &**pod))).collect();
        let mut plan = Plan::measuring("pods", set.spec.replicas, members.len());

        // A claim that is to go with its pod must say so before the pod goes.
        claims.set_owners(&mut plan, set, &members);
        let pending = members.iter().filter(|(_, pod)| pod.is_live() && pod.status.phase == Phase::Pending);
        pending.for_each(|(ordinal, _)| claims.make_missing(&mut plan, set, *ordinal));

        let Moves { vacant, unwanted } = next_moves(set, &members, latest, now);
        for (pod, reason) in unwanted {
            announce(plan.delete(pod, reason), set, "delete", &pod.metadata.name);
        }
        let revision_for = |ordinal| if ordinal < set.first_to_update() { previous } else { latest };
        fill(&mut plan, observed, vacant, revision_for);

        let mut in_use: BTreeSet<_> = members.values().map(|pod| revision_of(pod)).collect();
        in_use.insert(&previous.metadata.name);
        history.tidy(&mut plan, &**set, |revision: &Meta| in_use.contains(revision.name.as_str()));
        plan.set_status(set, &set.status, status(set, &members, previous, latest, now));
        plan.await_availability(members.into_values(), set.spec.min_ready_seconds, now);
        plan
    }
}

struct Moves<'a> {
    vacant: Vec<usize>,
    unwanted: Vec<(&'a Pod, &'static str)>,
}

/// First every ordinal gets a working pod, then those out of range go, and then the rest are updated. Under
/// `OrderedReady` each single move waits for all before it; under `Parallel` only the updates wait.
fn next_moves<'a>(set: &StatefulSet, members: &Members<'a>, latest: &ControllerRevision, now: Timestamp) -> Moves<'a> {
    let is_well = |pod: &Pod| set.is_well(pod, now);
    let troubled = set.ordinals().filter(|ordinal| !members.get(ordinal).is_some_and(|pod| is_well(pod)));
    let mut surplus: Vec<_> = members.iter().rev().filter(|(it, _)| !set.ordinals().contains(it)).collect();
    let mut may_update = true;

    let troubled: Vec<_> = troubled.take(if set.is_ordered() { 1 } else { members.len() + BURST }).collect();
    if set.is_ordered() {
        may_update = troubled.is_empty() && surplus.is_empty();
        // A pod that is not well may go only if no pod below it is unwell too.
        let unwell = surplus.iter().filter(|(_, pod)| !is_well(pod)).count();
        let may_go = surplus.first().is_some_and(|(_, top)| is_well(top) || unwell == 1);
        surplus.truncate(usize::from(troubled.is_empty() && may_go));
    }

    let ended = troubled.iter().filter_map(|ordinal| members.get(ordinal)).filter(|pod| pod.is_finished());
    let mut unwanted: Vec<_> = ended.map(|pod| (*pod, "it has ended, and its ordinal needs a pod")).collect();
    unwanted.extend(surplus.into_iter().map(|(_, pod)| (*pod, "its ordinal is out of range")));
    let outdated = next_to_update(set, members, latest, now).filter(|_| may_update);
    unwanted.extend(outdated.map(|pod| (pod, "it is of an old template")));
    unwanted.retain(|(pod, _)| !pod.metadata.is_deleting());
    Moves { vacant: troubled.into_iter().filter(|ordinal| !members.contains_key(ordinal)).collect(), unwanted }
}

/// An update goes from the top down to the partition, and waits for each new pod. A broken pod goes before its turn.
fn next_to_update<'a>(
    set: &StatefulSet,
    members: &Members<'a>,
    latest: &ControllerRevision,
    now: Timestamp,
) -> Option<&'a Pod> {
    let from_the_top = (set.first_to_update()..set.ordinals().end).rev();
    let pods: Option<Vec<&Pod>> = from_the_top.map(|it| members.get(&it).copied().filter(|it| it.is_live())).collect();
    let (updated, outdated): (Vec<_>, Vec<_>) =
        pods?.into_iter().partition(|pod| revision_of(pod) == latest.metadata.name);
    let may_go_on = set.rolls() && updated.iter().all(|pod| set.is_well(pod, now));
    outdated.into_iter().min_by_key(|pod| set.is_well(pod, now)).filter(|_| may_go_on)
}

/// Makes the claims, and then the pods, of the `vacant` ordinals.
fn fill<'a>(
    plan: &mut Plan,
    Observed { set, taken, claims, .. }: &Observed,
    mut vacant: Vec<usize>,
    revision_for: impl Fn(usize) -> &'a ControllerRevision,
) {
    vacant.retain(|ordinal| {
        let obstacle = match claims.leaving(*ordinal) {
            _ if taken.contains(ordinal) => "a pod that is not the set's has this name".to_owned(),
            Some(claim) => format!("pvc {claim} is being deleted"),
            None => return true,
        };
        plan.record(Event::warning(set, "FailedCreate", failure(set, "create", &set.pod_name(*ordinal)) + &obstacle));
        false
    });
    vacant.iter().for_each(|ordinal| claims.make_missing(plan, set, *ordinal));
    for ordinal in vacant {
        let step = plan.create(Kind::POD, set.new_pod(ordinal, revision_for(ordinal)), "its ordinal has no pod");
        announce(step, set, "create", &set.pod_name(ordinal));
    }
}

fn announce<Local>(step: &mut Step<Local>, set: &StatefulSet, verb: &str, pod: &str) {
    let (done, failed) =
        if verb == "create" { ("SuccessfulCreate", "FailedCreate") } else { ("SuccessfulDelete", "FailedDelete") };
    let success = format!("{verb} Pod {pod} in StatefulSet {} successful", set.metadata.name);
    step.on_success(Event::normal(set, done, success)).on_failure(Event::warning(set, failed, failure(set, verb, pod)));
}

fn failure(set: &StatefulSet, verb: &str, pod: &str) -> String {
    format!("{verb} Pod {pod} in StatefulSet {} failed error: ", set.metadata.name)
}

fn revision_of(pod: &Pod) -> &str {
    pod.metadata.label(REVISION_LABEL).unwrap_or_default()
}

fn status(
    set: &StatefulSet,
    members: &Members,
    previous: &ControllerRevision,
    latest: &ControllerRevision,
    now: Timestamp,
) -> Status {
    let count = |counts: &dyn Fn(&Pod) -> bool| members.values().filter(|pod| counts(pod)).count();
    let made_from = |name: &str| count(&|pod| !pod.metadata.is_deleting() && revision_of(pod) == name);
    let (ready, updated) = (count(&Pod::is_ready), made_from(&latest.metadata.name));
    let is_rolled_out = [members.len(), ready, updated] == [set.spec.replicas; 3];
    let current = if is_rolled_out { &latest.metadata.name } else { &previous.metadata.name };
    Status {
        observed_generation: set.metadata.generation,
        replicas: members.len(),
        ready_replicas: ready,
        available_replicas: count(&|pod| pod.is_available(set.spec.min_ready_seconds, now)),
        current_replicas: made_from(current),
        updated_replicas: updated,
        current_revision: current.clone(),
        update_revision: latest.metadata.name.clone(),
        collision_count: set.status.collision_count.or(Some(0)),
    }
}
