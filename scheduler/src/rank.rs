//! Which of the nodes that fit is best.

use skiff_model::{Effect, PodSpec};

use crate::ledger::Candidate;

/// Less is better. Fields are compared in order, so each only breaks the ties of those above it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// `PreferNoSchedule` taints that the pod does not tolerate.
    objections: usize,
    /// Pods of the same workload: spread out, they are not all lost with one node.
    siblings: usize,
    /// Of CPU and memory, with this pod added.
    percent_requested: i128,
    pods: usize,
}

impl Rank {
    pub fn of(pod: &PodSpec, Candidate { node, load, siblings }: &Candidate) -> Self {
        let preferences = node.spec.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
        let percent = |resource| {
            let requested = load.requested.get(resource) + pod.requests.get(resource);
            100 * i128::from(requested.milli()) / i128::from(node.status.allocatable.get(resource).milli().max(1))
        };
        Self {
            objections: preferences.filter(|taint| !pod.placement.tolerates(taint)).count(),
            siblings: *siblings,
            percent_requested: (percent("cpu") + percent("memory")) / 2,
            pods: load.pods,
        }
    }
}

/// Names the first respect in which `best` beats the runner-up.
pub fn why(best: &Rank, runner_up: Option<&Rank>) -> &'static str {
    match runner_up {
        None => "no other node fits",
        Some(other) if best.objections < other.objections => "the others prefer not to have it",
        Some(other) if best.siblings < other.siblings => "it has the fewest pods of this workload",
        Some(other) if best.percent_requested < other.percent_requested => "it has the most CPU and memory free",
        Some(other) if best.pods < other.pods => "it has the fewest pods",
        Some(_) => "no other node is better",
    }
}
