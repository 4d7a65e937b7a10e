//! What must never happen, whatever goes wrong.

use serde_json::Value;
use skiff_model::{Kind, Quantity, Resources};

use super::SURGE;
use crate::truth::{has_ended, holds, is_deleting, name, number, owner_uid, text, uid};
use crate::{Change, Role, Rule, Truth, demand};

pub const ALL: &[Rule] = &[
    a_replica_set_makes_no_pod_too_many,
    a_replica_set_deletes_no_pod_too_many,
    a_rollout_keeps_to_its_surge,
    a_daemon_set_has_one_pod_on_a_node,
    a_job_runs_no_more_pods_at_once_than_it_may,
    a_job_counts_each_success_once,
    no_node_is_overbooked,
    a_pod_never_moves_or_comes_back_to_life,
    a_pod_is_removed_only_once_it_has_stopped,
    nothing_is_collected_while_its_owner_lives,
];

fn a_replica_set_makes_no_pod_too_many(truth: &Truth, change: &Change) -> Result<(), String> {
    let Some(set) = owner_of_new_pod(truth, change, &Kind::REPLICA_SET) else { return Ok(()) };
    let (most, live) = (sizes_in_force(truth, set).max().unwrap_or(0), truth.live_pods(set).count());
    demand!(live <= most, "replicaset/{} has {live} pods, and asked for {most} at most", name(set))
}

/// It may not yet know of the pods that it has lost to others, so those count as still there.
fn a_replica_set_deletes_no_pod_too_many(truth: &Truth, change: &Change) -> Result<(), String> {
    let is_own_doing = |pod: &Value| truth.was_deleted_by(Role::Controllers, pod) && !holds(pod, "DisruptionTarget");
    let is_deletion = is_own_doing(change.object) && change.before.is_some_and(|before| !is_deleting(before));
    let set = truth.owner(&Kind::REPLICA_SET, change.object).filter(|set| is_deletion && !is_deleting(set));
    let Some(set) = set else { return Ok(()) };
    let left = truth.ever_owned(set).filter(|pod| !is_own_doing(pod)).count();
    let least = sizes_in_force(truth, set).min().unwrap_or(0);
    demand!(left >= least, "replicaset/{} has cut its pods to {left}, and asked for {least} at least", name(set))
}

/// A loop may go by an old spec, but by none older than the last that it has reported on.
fn sizes_in_force(truth: &Truth, set: &Value) -> impl Iterator<Item = usize> {
    let seen = number(&set["status"]["observedGeneration"]);
    let specs = truth.versions(set).filter(move |version| number(&version["metadata"]["generation"]) >= seen);
    specs.map(|version| number(&version["spec"]["replicas"]))
}

fn a_rollout_keeps_to_its_surge(truth: &Truth, change: &Change) -> Result<(), String> {
    let size = |set: &Value| number(&set["spec"]["replicas"]);
    let has_grown = size(change.object) > change.before.map_or(0, size);
    let Some(deployment) = truth.owner(&Kind::DEPLOYMENT, change.object).filter(|_| has_grown) else { return Ok(()) };
    let asked: usize = truth.owned(&Kind::REPLICA_SET, deployment).map(size).sum();
    let most = sizes_in_force(truth, deployment).max().unwrap_or(0) + SURGE;
    demand!(asked <= most, "the ReplicaSets of deployment/{} ask for {asked} pods, not {most}", name(deployment))
}

fn a_daemon_set_has_one_pod_on_a_node(truth: &Truth, change: &Change) -> Result<(), String> {
    let Some(set) = owner_of_new_pod(truth, change, &Kind::DAEMON_SET) else { return Ok(()) };
    let neighbours = truth.live_pods(set).filter(|pod| pod["spec"]["affinity"] == change.object["spec"]["affinity"]);
    demand!(neighbours.count() == 1, "daemonset/{} has two pods for one node", name(set))
}

fn a_job_runs_no_more_pods_at_once_than_it_may(truth: &Truth, change: &Change) -> Result<(), String> {
    let Some(job) = owner_of_new_pod(truth, change, &Kind::JOB) else { return Ok(()) };
    let missing = number(&job["spec"]["completions"]).saturating_sub(number(&job["status"]["succeeded"]));
    let (live, most) = (truth.live_pods(job).count(), number(&job["spec"]["parallelism"]).min(missing));
    demand!(live <= most, "job/{} runs {live} pods, and has use for {most}", name(job))
}

fn a_job_counts_each_success_once(truth: &Truth, change: &Change) -> Result<(), String> {
    let Change { kind, object: job, before: Some(before), .. } = change else { return Ok(()) };
    let [before, counted] = [before, job].map(|job| number(&job["status"]["succeeded"]));
    let real = || truth.ever_owned(job).filter(|pod| pod["status"]["phase"] == "Succeeded").count();
    demand!(
        **kind != Kind::JOB || (before..=real()).contains(&counted),
        "job/{} went from {before} successes to {counted}, and there were {}",
        name(job),
        real()
    )
}

fn no_node_is_overbooked(truth: &Truth, change: &Change) -> Result<(), String> {
    let node = &change.object["spec"]["nodeName"];
    if *change.kind != Kind::POD || change.before.is_none_or(|before| before["spec"]["nodeName"] == *node) {
        return Ok(());
    }
    let residents = truth.all(&Kind::POD).filter(|pod| pod["spec"]["nodeName"] == *node && !has_ended(pod));
    let cpu =
        residents.fold(Quantity::default(), |sum, pod| sum + Resources::of_pod(&pod["spec"], "requests").get("cpu"));
    demand!(cpu <= Quantity::from_units(8), "the pods of {} request {cpu} CPUs, and it has 8", text(node))
}

fn a_pod_never_moves_or_comes_back_to_life(_: &Truth, change: &Change) -> Result<(), String> {
    let Some(before) = change.before.filter(|_| *change.kind == Kind::POD) else { return Ok(()) };
    let keeps = |pointer| before.pointer(pointer) == change.object.pointer(pointer);
    let has_stayed = before["spec"]["nodeName"].is_null() || keeps("/spec/nodeName");
    demand!(has_stayed && (!has_ended(before) || keeps("/status/phase")), "pod/{} moved or revived", name(before))
}

/// A StatefulSet relies on this never to run two pods of one name.
fn a_pod_is_removed_only_once_it_has_stopped(truth: &Truth, change: &Change) -> Result<(), String> {
    let runs = || truth.running().any(|(_, pod)| pod == uid(change.object));
    demand!(!(change.is_gone && runs()), "pod/{} is gone, and its container runs on", name(change.object))
}

fn nothing_is_collected_while_its_owner_lives(truth: &Truth, change: &Change) -> Result<(), String> {
    let owners = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::JOB];
    let is_owner = |it: &Value| uid(it) == owner_uid(change.object) && !is_deleting(it);
    let has_owner = || owners.iter().any(|kind| truth.all(kind).any(is_owner));
    let is_loss = change.is_gone && *change.kind != Kind::POD && has_owner();
    demand!(!is_loss, "{}/{} was deleted, and its owner lives", change.kind.name.to_lowercase(), name(change.object))
}

fn owner_of_new_pod<'a>(truth: &'a Truth, change: &Change, kind: &Kind) -> Option<&'a Value> {
    truth.owner(kind, change.object).filter(|_| change.creates(&Kind::POD))
}
