//! The decision: for each waiting pod of one shape a node, a promise of one, or the reason why there is none.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use skiff_control::{Action, Event, Plan};
use skiff_model::budget::Budget;
use skiff_model::storage::SELECTED_NODE;
use skiff_model::{Condition, Pod, Refer, Timestamp};

use crate::choose::Shortlist;
use crate::cluster::Cluster;
use crate::filter::volumes::{Need, Supply};
use crate::filter::{Misfit, explain};
use crate::ledger::{Booking, Promise};
use crate::preempt::{Clearance, Preemption};
use crate::shape::Shape;
use crate::trial::Trial;

pub struct Observed {
    pub shape: Shape,
    /// Oldest first, and never none.
    pub pods: Vec<Arc<Pod>>,
    pub cluster: Arc<Cluster>,
    /// Of the ledger.
    pub version: u64,
    pub needs: Vec<Need>,
    /// None if the pods may not preempt, or no pod has a lower priority.
    pub budgets: Option<Vec<Arc<Budget>>>,
}

enum Verdict<'a> {
    Fits(usize, &'static str),
    Preempts(Clearance<'a>),
    Waits,
}

pub fn compare(observed: &Observed, now: Timestamp) -> Plan<Booking> {
    let Observed { shape, pods, cluster, version, needs, .. } = observed;
    let name = |node: usize| cluster.sites[node].node.metadata.name.as_str();
    let mut trial = Trial::new(&pods[0], cluster, needs);
    let obstacle = trial.filters.volumes.obstacle();
    let (verdicts, refusal) = match obstacle {
        Some(obstacle) => {
            let refusal = format!("0/{} nodes are available: {obstacle}.", cluster.sites.len());
            (pods.iter().map(|_| Verdict::Waits).collect(), refusal)
        }
        None => judge(observed, &mut trial),
    };

    let has_volumes = trial.filters.volumes.are_bound();
    let promise = |(pod, verdict): (&Arc<Pod>, &Verdict)| match verdict {
        Verdict::Fits(node, _) if has_volumes => Some((pod.clone(), Promise::Bound(name(*node).into()))),
        Verdict::Fits(node, _) | Verdict::Preempts(Clearance { node, .. }) => {
            Some((pod.clone(), Promise::Nominated(name(*node).into())))
        }
        Verdict::Waits => cluster.nominees.contains_key(&pod.metadata.uid).then(|| (pod.clone(), Promise::Withdrawn)),
    };
    let promises: Vec<_> = pods.iter().zip(&verdicts).filter_map(promise).collect();
    let placed = promises.iter().filter(|(_, promise)| matches!(promise, Promise::Bound(_))).count();
    let mut plan = Plan::measuring("pods that it finds room for", pods.len(), placed);
    if !promises.is_empty() {
        plan.local(
            Booking { shape: shape.clone(), version: *version, promises },
            "no other pass may give their room away",
        );
    }

    for (pod, verdict) in pods.iter().zip(&verdicts) {
        match verdict {
            Verdict::Fits(node, reason) if has_volumes => bind(&mut plan, pod, name(*node), reason),
            Verdict::Fits(node, _) => nominate(&mut plan, pod, name(*node)),
            Verdict::Preempts(clearance) => refuse(&mut plan, pod, &refusal, Some(name(clearance.node)), now),
            Verdict::Waits => refuse(&mut plan, pod, &refusal, None, now),
        }
    }
    for (pod, verdict) in pods.iter().zip(&verdicts) {
        if let Verdict::Preempts(Clearance { node, victims, .. }) = verdict {
            victims.iter().filter(|it| it.is_live()).for_each(|victim| evict(&mut plan, victim, pod, name(*node), now));
        }
    }
    if let Some(Verdict::Fits(node, _)) = verdicts.iter().find(|verdict| matches!(verdict, Verdict::Fits(..))) {
        trial.filters.volumes.supplies(*node).into_iter().flatten().for_each(|it| supply(&mut plan, it, name(*node)));
    }
    plan
}

/// A verdict for each pod, and what to tell those that cannot have a node now.
fn judge<'a>(
    Observed { pods, cluster, budgets, .. }: &'a Observed,
    trial: &mut Trial<'a>,
) -> (Vec<Verdict<'a>>, String) {
    let nomination = |pod: &Pod| cluster.index_of(&cluster.nominees.get(&pod.metadata.uid)?.1);
    let own_nominees: HashSet<_> =
        pods.iter().filter(|pod| nomination(pod).is_some()).map(|it| &it.metadata.uid).collect();
    trial.hold_for_nominees(|uid| own_nominees.contains(uid));

    // Nominees go first, and to the room that was kept for them.
    let keep_promise = |pod: &Arc<Pod>| {
        let node = nomination(pod).filter(|node| trial.fits(*node)).inspect(|node| trial.place(*node));
        node.map_or(Verdict::Waits, |node| Verdict::Fits(node, "room was kept for it there"))
    };
    let mut verdicts: Vec<_> = pods.iter().map(keep_promise).collect();

    let mut shortlist = Shortlist::new(trial);
    let is_waiting = |verdict: &&mut Verdict| matches!(verdict, Verdict::Waits);
    for verdict in verdicts.iter_mut().filter(is_waiting) {
        let Some((node, reason)) = shortlist.choose(trial) else { break };
        *verdict = Verdict::Fits(node, reason);
    }
    if !verdicts.iter_mut().any(|verdict| is_waiting(&verdict)) {
        return (verdicts, String::new());
    }

    let passed_over = std::iter::repeat_n(Misfit::NotSelected, cluster.sites.len() - trial.candidates().len());
    let misfits = trial.candidates().flat_map(|node| trial.misfits(node));
    let refusal = explain(cluster.sites.len(), misfits.chain(passed_over));

    if let Some(budgets) = budgets {
        let mut preemption = Preemption::new(budgets);
        for (verdict, pod) in verdicts.iter_mut().zip(pods).filter(|(verdict, _)| is_waiting(verdict)) {
            let kept = nomination(pod).and_then(|node| preemption.confirm(trial, node));
            *verdict = kept.map_or(Verdict::Waits, Verdict::Preempts);
        }
        for verdict in verdicts.iter_mut().filter(is_waiting) {
            let Some(clearance) = preemption.make_room(trial) else { break };
            *verdict = Verdict::Preempts(clearance);
        }
    }
    (verdicts, refusal)
}

fn bind(plan: &mut Plan<Booking>, pod: &Pod, node: &str, reason: &'static str) {
    let message = format!("Successfully assigned {} to {node}", pod.metadata.key());
    plan.push(Action::Bind { pod: pod.reference(), node: node.to_owned() }, reason)
        .on_success(Event::normal(pod, "Scheduled", message))
        .on_failure(Event::warning(pod, "FailedScheduling", "Binding rejected: "));
}

/// For a pod that only waits for its volumes.
fn nominate(plan: &mut Plan<Booking>, pod: &Pod, node: &str) {
    let mut status = pod.status.clone();
    status.nominated_node_name = Some(node.into());
    plan.set_status(pod, &pod.status, status);
}

fn refuse(plan: &mut Plan<Booking>, pod: &Pod, message: &str, nomination: Option<&str>, now: Timestamp) {
    let was_told = pod.status.conditions.get("PodScheduled").is_some_and(|condition| condition.message == message);
    if was_told && pod.status.nominated_node_name.as_deref() == nomination {
        return;
    }
    let mut status = pod.status.clone();
    let condition = Condition::new("PodScheduled", false, "Unschedulable", message);
    status.conditions.set(Condition { observed_generation: Some(pod.metadata.generation), ..condition }, now);
    status.nominated_node_name = nomination.map(Box::from);
    if let Some(write) = plan.set_status(pod, &pod.status, status) {
        write.because("it fits on no node").on_success(Event::warning(pod, "FailedScheduling", message));
    }
}

fn evict(plan: &mut Plan<Booking>, victim: &Pod, successor: &Pod, node: &str, now: Timestamp) {
    let mut status = victim.status.clone();
    let message = format!("{} of higher priority needs its room", successor.metadata.key());
    status.conditions.set(Condition::new("DisruptionTarget", true, "PreemptionByScheduler", message), now);
    plan.set_status(victim, &victim.status, status);
    let message = format!("Preempted by pod {} on node {node}", successor.metadata.uid);
    plan.delete(victim, "a pod of higher priority needs its room").on_success(Event::normal(
        victim,
        "Preempted",
        message,
    ));
}

fn supply(plan: &mut Plan<Booking>, supply: Supply, node: &str) {
    match supply {
        Supply::Reserve(claim, volume) => plan.patch(volume, volume.reservation_for(claim), "it is on the pod's node"),
        Supply::Provision(claim) => {
            plan.patch(claim, json!({"metadata": {"annotations": {SELECTED_NODE: node}}}), "its pod will run there")
        }
    };
}

#[cfg(test)]
mod tests;
