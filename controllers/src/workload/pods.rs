//! Making and removing a workload's pods, and choosing which to remove.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use skiff_control::{Event, Plan};
use skiff_model::{Kind, Phase, Pod, Refer, Timestamp};

/// The most pods that one pass makes. Their arrival wakes the next pass, which sees any change of mind.
pub const BURST: usize = 500;

/// Steps on pods, each with the events that tell their owner's story.
pub trait PodPlan {
    fn create_pods(&mut self, owner: &impl Refer, pods: impl IntoIterator<Item = Arc<Value>>, reason: &'static str);
    fn delete_pods<'a>(&mut self, owner: &impl Refer, pods: impl IntoIterator<Item = &'a Pod>, reason: &'static str);

    /// Asks for a pass at the moment when the next of `pods` becomes available, as no event marks that.
    fn await_availability<'a>(
        &mut self,
        pods: impl IntoIterator<Item = &'a Pod>,
        min_ready_seconds: i64,
        now: Timestamp,
    );
}

impl PodPlan for Plan {
    fn create_pods(&mut self, owner: &impl Refer, pods: impl IntoIterator<Item = Arc<Value>>, reason: &'static str) {
        for pod in pods.into_iter().take(BURST) {
            self.create(Kind::POD, pod, reason)
                .on_success(Event::normal(owner, "SuccessfulCreate", "Created pod: "))
                .on_failure(Event::warning(owner, "FailedCreate", "Error creating: "));
        }
    }

    fn delete_pods<'a>(&mut self, owner: &impl Refer, pods: impl IntoIterator<Item = &'a Pod>, reason: &'static str) {
        for pod in pods {
            self.delete(pod, reason)
                .on_success(Event::normal(owner, "SuccessfulDelete", format!("Deleted pod: {}", pod.metadata.name)))
                .on_failure(Event::warning(owner, "FailedDelete", "Error deleting: "));
        }
    }

    fn await_availability<'a>(
        &mut self,
        pods: impl IntoIterator<Item = &'a Pod>,
        min_ready_seconds: i64,
        now: Timestamp,
    ) {
        let times = pods.into_iter().filter_map(|pod| pod.available_at(min_ready_seconds));
        times.filter(|time| *time > now).for_each(|time| self.look_again_at(time));
    }
}

/// The `count` pods whose loss hurts least.
pub fn least_valuable<'a>(pods: &[&'a Pod], count: usize) -> Vec<&'a Pod> {
    let mut ranked: Vec<_> = pods.iter().map(|pod| (Worth::of(pod), *pod)).collect();
    ranked.sort_by(|(one, _), (other, _)| other.cmp(one));

    let mut on_node = BTreeMap::new();
    for (worth, pod) in &mut ranked {
        let better_neighbours = on_node.entry(&pod.spec.node_name).or_insert(0);
        worth.better_neighbours = Reverse(*better_neighbours);
        *better_neighbours += 1;
    }
    ranked.sort_by(|(one, _), (other, _)| one.cmp(other));
    ranked.into_iter().take(count).map(|(_, pod)| pod).collect()
}

/// Fields are compared in order, so each only breaks the ties of those above it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    has_node: bool,
    is_running: bool,
    is_ready: bool,
    /// The user's own say.
    deletion_cost: i32,
    /// Thinning out crowded nodes keeps the workload spread.
    better_neighbours: Reverse<usize>,
    ready_since: Reverse<Option<Timestamp>>,
    restarts: Reverse<usize>,
    created: Reverse<Timestamp>,
}

impl Worth {
    fn of(pod: &Pod) -> Self {
        let cost = pod.metadata.annotation("controller.kubernetes.io/pod-deletion-cost");
        Self {
            has_node: pod.spec.node_name.is_some(),
            is_running: pod.status.phase == Phase::Running,
            is_ready: pod.is_ready(),
            deletion_cost: cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
            better_neighbours: Reverse(0),
            ready_since: Reverse(pod.ready_since()),
            restarts: Reverse(pod.restarts()),
            created: Reverse(pod.metadata.creation_timestamp),
        }
    }
}
