//! The loop: gives each waiting pod the best node that fits, or tells it why there is none.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::{Action, BoxError, Event, LocalAction, Loop, Plan, Reporter, Runtime};
use skiff_model::{Condition, Pod, PodSpec, Refer, Timestamp};

use crate::filter::{Misfit, explain, misfits};
use crate::ledger::{Candidate, Ledger, Snapshot};
use crate::rank::{Rank, why};
use crate::shape::Shape;

pub fn start(runtime: &Runtime) {
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let (for_nodes, for_pods, queue) = (ledger.clone(), ledger.clone(), ledger.lock().queue.clone());
    runtime.cache().on_change(move |change| for_nodes.lock().node_changed(change));
    runtime.cache().on_change(move |change| for_pods.lock().pod_changed(change));
    runtime.start(queue, Scheduler { ledger });
}

struct Scheduler {
    ledger: Arc<Mutex<Ledger>>,
}

impl Loop<Assume> for Scheduler {
    const NAME: &str = "scheduler";
    type Key = Shape;
    type Observed = Snapshot;

    async fn observe(&self, shape: &Shape) -> Result<Option<Snapshot>, BoxError> {
        let mut ledger = self.ledger.lock();
        ledger.forget_assumptions(shape);
        Ok(ledger.snapshot(shape))
    }

    fn compare(Snapshot { shape, pods, candidates, passed_over, version }: &Snapshot, now: Timestamp) -> Plan<Assume> {
        let mut candidates = candidates.clone();
        let choices = choose(pods, &mut candidates);
        let mut plan = Plan::measuring("pods with a node", pods.len(), choices.len());

        if !choices.is_empty() {
            let choices = pods.iter().cloned().zip(choices.iter().map(|(node, _)| node.clone())).collect();
            plan.local(
                Assume { shape: shape.clone(), version: *version, choices },
                "no other pass may give away their room",
            );
        }
        for (pod, (node, reason)) in pods.iter().zip(&choices) {
            let message = format!("Successfully assigned {} to {node}", pod.metadata.key());
            plan.push(Action::Bind { pod: pod.reference(), node: node.clone() }, reason)
                .on_success(Event::normal(pod, "Scheduled", message))
                .on_failure(Event::warning(pod, "FailedScheduling", "Binding rejected: "));
        }
        if let left_over @ [sample, ..] = &pods[choices.len()..] {
            let verdicts = candidates.iter().flat_map(|Candidate { node, load, .. }| misfits(&sample.spec, node, load));
            let verdicts = verdicts.chain(std::iter::repeat_n(Misfit::NotSelected, *passed_over));
            let message = explain(candidates.len() + passed_over, verdicts);
            left_over.iter().for_each(|pod| report_unschedulable(&mut plan, pod, &message, now));
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        Reporter { component: "default-scheduler".to_owned(), host: None }
    }
}

/// A node and the reason for it, for as many of the pods as fit. Placing a pod changes one node, so only that one
/// is filtered and ranked again.
fn choose(pods: &[Arc<Pod>], candidates: &mut [Candidate]) -> Vec<(String, &'static str)> {
    let Some(sample) = pods.first() else { return Vec::new() };
    let entry = |index, candidate: &Candidate| Some(Reverse((rank_if_fits(&sample.spec, candidate)?, index)));
    let mut best_first: BinaryHeap<_> =
        candidates.iter().enumerate().filter_map(|(index, it)| entry(index, it)).collect();

    let place = |pod: &Arc<Pod>| {
        let Reverse((rank, index)) = best_first.pop()?;
        let reason = why(&rank, best_first.peek().map(|Reverse((rank, _))| rank));
        let chosen: &mut Candidate = &mut candidates[index];
        Arc::make_mut(&mut chosen.load).add(pod);
        chosen.siblings += usize::from(pod.metadata.controller().is_some());
        best_first.extend(entry(index, chosen));
        Some((chosen.node.metadata.name.clone(), reason))
    };
    pods.iter().map_while(place).collect()
}

fn rank_if_fits(pod: &PodSpec, candidate: &Candidate) -> Option<Rank> {
    misfits(pod, &candidate.node, &candidate.load).is_empty().then(|| Rank::of(pod, candidate))
}

fn report_unschedulable(plan: &mut Plan<Assume>, pod: &Pod, message: &str, now: Timestamp) {
    let mut status = pod.status.clone();
    let condition = Condition::new("PodScheduled", false, "Unschedulable", message);
    status.conditions.set(Condition { observed_generation: Some(pod.metadata.generation), ..condition }, now);
    if let Some(write) = plan.set_status(pod, &pod.status, status) {
        write.on_success(Event::warning(pod, "FailedScheduling", message));
    }
}

/// Enters the plan's choices in the ledger.
struct Assume {
    shape: Shape,
    version: u64,
    choices: Vec<(Arc<Pod>, String)>,
}

impl LocalAction<Scheduler> for Assume {
    async fn perform(self, scheduler: &Scheduler) -> Result<(), BoxError> {
        let is_booked = scheduler.ledger.lock().assume(&self.shape, self.version, &self.choices);
        if is_booked { Ok(()) } else { Err("another pass placed pods in the meantime".into()) }
    }
}

impl fmt::Debug for Assume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "assume {} binding(s)", self.choices.len())
    }
}

#[cfg(test)]
mod tests;
