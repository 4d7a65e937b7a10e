//! Counts, for each disruption budget, how many of its pods may be evicted now. The API server spends that number.

mod scale;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use skiff_control::{BoxError, Cache, Event, Loop, Measure, Plan, Queue, Runtime};
use skiff_model::budget::{Budget, BudgetSpec, BudgetStatus};
use skiff_model::{Key, Pod, Timestamp, after};

use self::scale::Scales;
use crate::workload::Allowance;

/// How long a pod whose eviction was granted counts as gone, if it is not seen to go.
const SECONDS_TO_GO: i64 = 120;
const RECOUNT_SECONDS: i64 = 10;

pub fn start(runtime: &Runtime) {
    let (budgets, pods) = (runtime.cache::<Budget>(), runtime.cache::<Pod>());
    let (queue, covering) = (Queue::following(&budgets), budgets.clone());
    queue.follow(&pods, move |pod| covering.selecting(&pod.metadata).into_iter().map(|budget| budget.metadata.key()));
    runtime.start(queue, Disruption { runtime: runtime.clone(), budgets, pods, scales: Scales::new(runtime) });
}

struct Disruption {
    runtime: Runtime,
    budgets: Cache<Budget>,
    pods: Cache<Pod>,
    scales: Scales,
}

struct Observed {
    budget: Arc<Budget>,
    pods: Vec<Arc<Pod>>,
    /// How many pods there should be, or why that cannot be told.
    expected: Result<usize, String>,
}

impl Loop for Disruption {
    const NAME: &str = "disruption";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(budget) = self.budgets.get(key) else { return Ok(None) };
        if !budget.status.disrupted_pods.is_empty() {
            // An evicted pod that the cache has yet to hear of would be taken for gone, and later for healthy.
            self.runtime.catch_up_on(&self.pods, budget.metadata.resource_version).await;
        }
        let pods = budget.spec.selector.as_ref().map_or(Vec::new(), |it| self.pods.matching(&key.namespace, it));
        let expected = match &budget.spec {
            spec if is_relative(spec) => self.scales.total(&pods).await,
            BudgetSpec { min_available: Some(_), .. } => Ok(pods.len()),
            _ => Ok(0),
        };
        Ok(Some(Observed { budget, pods, expected }))
    }

    fn compare(Observed { budget, pods, expected }: &Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        let mut status = BudgetStatus { observed_generation: budget.metadata.generation, ..budget.status.clone() };
        status.disrupted_pods.clear();
        status.current_healthy = 0;
        for pod in pods.iter().filter(|pod| !pod.metadata.is_deleting()) {
            match budget.status.disrupted_pods.get_key_value(&pod.metadata.name) {
                Some((name, granted)) if !plan.is_due(after(*granted, SECONDS_TO_GO), now) => {
                    status.disrupted_pods.insert(name.clone(), *granted);
                }
                _ => status.current_healthy += i32::from(pod.is_ready()),
            }
        }

        match *expected {
            Ok(expected) => {
                let desired = desired_healthy(&budget.spec, expected);
                plan.measure =
                    Some(Measure { what: "healthy pods".into(), desired, actual: status.current_healthy as usize });
                [status.expected_pods, status.desired_healthy] =
                    [expected, desired].map(|it| it.try_into().unwrap_or(i32::MAX));
                let spare = if expected == 0 { 0 } else { status.current_healthy - status.desired_healthy };
                status.allow(spare.max(0), now);
            }
            Err(ref why) => {
                status.disruptions_allowed = 0;
                status.explain(BudgetStatus::UNCOUNTABLE, why, now);
                plan.look_again_at(after(now, RECOUNT_SECONDS));
            }
        }
        if plan.set_status(&**budget, &budget.status, status).is_some() {
            plan.events.extend(remark(budget, pods, expected));
        }
        plan
    }
}

/// Whether it speaks of a share of the pods that their owners want.
fn is_relative(spec: &BudgetSpec) -> bool {
    spec.max_unavailable.is_some() || spec.min_available.as_ref().is_some_and(Value::is_string)
}

fn desired_healthy(spec: &BudgetSpec, expected: usize) -> usize {
    let pods = |bound: &Value| Allowance::deserialize(bound).unwrap_or_default().rounded_up(expected);
    match &spec.max_unavailable {
        Some(most) => expected.saturating_sub(pods(most)),
        None => spec.min_available.as_ref().map_or(0, pods),
    }
}

fn remark(budget: &Budget, pods: &[Arc<Pod>], expected: &Result<usize, String>) -> Option<Event> {
    if let Err(why) = expected {
        let message = format!("Failed to calculate the number of expected pods: {why}");
        return Some(Event::warning(budget, "CalculateExpectedPodCountFailed", message));
    }
    if is_relative(&budget.spec) && pods.iter().any(|pod| pod.metadata.controller().is_none()) {
        let message =
            "Some of its pods have no controller that says how many there should be: set minAvailable to a number";
        return Some(Event::warning(budget, "UnmanagedPods", message));
    }
    pods.is_empty().then(|| Event::normal(budget, "NoPods", "No matching pods found"))
}
