//! How many replicas one metric asks for: as many as would bring the average pod to its goal.

use serde_json::{Value, json};
use skiff_model::{Phase, Quantity, Timestamp, Truth, after};

use super::Trouble;
use super::measure::Sample;
use super::view::{Metric, ResourceMetric, Rules, Spec};

/// An error smaller than this part of the goal is let be.
const TOLERANCE: f64 = 0.1;
/// For so long after its start a pod's CPU counts only if it was measured while the pod was ready.
const WARM_UP_SECONDS: i64 = 300;
/// A pod that has been unready since this soon after its start has never been ready.
const FIRST_READINESS_SECONDS: i64 = 30;

pub struct Demand {
    pub replicas: usize,
    /// What it is called in messages.
    pub metric: String,
    /// The entry for `status.currentMetrics`.
    pub reading: Value,
}

pub fn of(metric: &Metric, pods: &[Sample], current: usize, spec: &Spec, now: Timestamp) -> Result<Demand, Trouble> {
    let (reason, field, scope) = match metric.r#type.as_str() {
        "Resource" => ("FailedGetResourceMetric", "resource", ""),
        "ContainerResource" => ("FailedGetContainerResourceMetric", "containerResource", " container"),
        "Pods" => ("FailedGetPodsMetric", "", ""),
        "Object" => ("FailedGetObjectMetric", "", ""),
        _ => ("FailedGetExternalMetric", "", ""),
    };
    let Some(source) = &metric.resource else {
        let message = format!("metrics of type {} are not supported by skiff: use cpu or memory", metric.r#type);
        return Err(Trouble { reason, message });
    };
    let name = &source.name;
    let is_relative = source.target.average_utilization.is_some();
    let what = if is_relative { "utilization" } else { "usage" };
    let census = Census::take(source, pods, now)
        .map_err(|why| Trouble { reason, message: format!("failed to get {name} {what}: {why}") })?;

    let Group { count, used, requested, .. } = census.measured;
    let mut current_values = json!({"averageValue": Quantity::from_milli((used / count as f64) as i64)});
    if is_relative {
        current_values["averageUtilization"] = ((used * 100.0 / requested) as i32).into();
    }
    let mut reading = json!({"name": name, "current": current_values});
    source.container.iter().for_each(|container| reading["container"] = container.as_str().into());
    Ok(Demand {
        replicas: census.replicas(current, spec),
        metric: format!(
            "{name}{scope} resource{}",
            if is_relative { " utilization (percentage of request)" } else { "" }
        ),
        reading: json!({"type": metric.r#type, field: reading}),
    })
}

#[derive(Default)]
struct Census {
    measured: Group,
    /// Running, but with no reading.
    missing: Group,
    /// Their readings, if they have any, say nothing about the load.
    starting: Group,
}

/// Sums over some pods, in thousandths.
#[derive(Clone, Copy, Default)]
struct Group {
    count: usize,
    used: f64,
    requested: f64,
    /// What they would use if they were on target.
    goal: f64,
}

impl Census {
    fn take(source: &ResourceMetric, pods: &[Sample], now: Timestamp) -> Result<Self, String> {
        let mut census = Self::default();
        for pod in pods.iter().filter(|pod| !pod.metadata.is_deleting() && pod.status.phase != Phase::Failed) {
            let (requested, goal) = match source.target.average_utilization {
                Some(percent) => requested(source, pod).map(|amount| (amount, amount * percent as f64 / 100.0))?,
                None => (0.0, source.target.average_value.milli() as f64),
            };
            let used = used(source, pod);
            let group = match used {
                _ if pod.status.phase == Phase::Pending => &mut census.starting,
                None => &mut census.missing,
                Some(_) if source.name == "cpu" && is_warming_up(pod, now) => &mut census.starting,
                Some(_) => &mut census.measured,
            };
            group.count += 1;
            group.used += used.unwrap_or(0.0);
            group.requested += requested;
            group.goal += goal;
        }
        if census.measured.goal > 0.0 {
            Ok(census)
        } else {
            Err("did not receive metrics for targeted pods (pods might be unready)".into())
        }
    }

    /// The pods that were not measured are taken to use whatever argues most against a change.
    fn replicas(&self, current: usize, spec: &Spec) -> usize {
        let Self { measured, missing, starting } = self;
        let is_growing = measured.used > measured.goal;
        let (count, ratio) = match is_growing {
            true => (missing.count + starting.count, measured.used / (measured.goal + missing.goal + starting.goal)),
            false => {
                (missing.count, (measured.used + missing.goal.max(missing.requested)) / (measured.goal + missing.goal))
            }
        };
        // The small amount keeps an error of rounding from costing a whole pod.
        let needed = (ratio * (measured.count + count) as f64 - 1e-9).ceil() as usize;
        match is_growing {
            true if ratio > 1.0 + tolerance(&spec.behavior.scale_up) => needed.max(current),
            false if ratio < 1.0 - tolerance(&spec.behavior.scale_down) => needed.min(current),
            _ => current,
        }
    }
}

fn tolerance(rules: &Rules) -> f64 {
    rules.tolerance.map_or(TOLERANCE, |tolerance| tolerance.milli() as f64 / 1000.0)
}

fn counts(source: &ResourceMetric, container: &str) -> bool {
    source.container.as_ref().is_none_or(|only| only == container)
}

fn requested(source: &ResourceMetric, pod: &Sample) -> Result<f64, String> {
    let mut sum = None;
    for (container, requests) in pod.spec.requests().filter(|(container, _)| counts(source, container)) {
        let amount = requests.iter().find(|(resource, _)| *resource == source.name).ok_or_else(|| {
            format!("missing request for {} in container {container} of Pod {}", source.name, pod.metadata.name)
        })?;
        *sum.get_or_insert(0.0) += amount.1.milli() as f64;
    }
    let only = source.container.as_deref().unwrap_or_default();
    sum.ok_or_else(|| format!("container {only} not found in Pod {}", pod.metadata.name))
}

fn used(source: &ResourceMetric, pod: &Sample) -> Option<f64> {
    let containers = pod.usage.as_ref()?.containers.iter().filter(|it| counts(source, &it.name));
    let amounts = containers.flat_map(|it| it.usage.iter()).filter(|(resource, _)| *resource == source.name);
    amounts.map(|(_, amount)| amount.milli() as f64).reduce(|sum, amount| sum + amount)
}

/// Many programs burn CPU as they start, and more of them would only burn more.
fn is_warming_up(pod: &Sample, now: Timestamp) -> bool {
    let Some((start, ready)) = pod.status.start_time.zip(pod.status.conditions.get("Ready")) else { return true };
    let (is_unready, since) = (ready.status == Truth::False, ready.last_transition_time.unwrap_or(start));
    if now < after(start, WARM_UP_SECONDS) {
        is_unready || pod.usage.as_ref().is_some_and(|usage| usage.since() < since)
    } else {
        is_unready && since < after(start, FIRST_READINESS_SECONDS)
    }
}
