//! Sets the replicas of a workload so that its pods use as much CPU or memory as they are meant to.
//!
//! A pass measures, works out how many pods would meet each target, and lets `pace` say how far to go towards that.

mod demand;
mod measure;
mod pace;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_control::{
    Action, BoxError, Cache, Cause, Event, Failure, Finder, LocalAction, Loop, Queue, Reporter, Runtime,
};
use skiff_model::{Condition, Key, Timestamp, after};

use self::measure::{Meter, Sample, Target};
use self::pace::{Memory, Note};
use self::view::{Autoscaler, Status};

type Plan = skiff_control::Plan<Remember>;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";

/// Metrics cannot be watched, so it measures once in each period.
pub fn start(runtime: &Runtime, period_seconds: i64) {
    let (scalers, queue) = (runtime.cache::<Autoscaler>(), Queue::default());
    let waker = queue.clone();
    // Each pass writes new readings to the status. If that woke the next one, there would be no pause.
    scalers.on_change(move |change| {
        let is_same = change.keeps(|old, new| old.metadata.uid == new.metadata.uid && old.spec == new.spec);
        for scaler in change.versions().filter(|_| !is_same) {
            waker.mark(scaler.metadata.key(), || Cause::change_to(scaler));
        }
    });
    let by_target = scalers.index_by(|scaler| Some(scaler.target_id()));
    let meter = Meter::new(runtime.api().clone());
    runtime.start(
        queue.clone(),
        Autoscalers { scalers, by_target, meter, memories: Mutex::default(), queue, period_seconds },
    );
}

struct Autoscalers {
    scalers: Cache<Autoscaler>,
    by_target: Box<Finder<Autoscaler>>,
    meter: Meter,
    memories: Mutex<BTreeMap<Key, Memory>>,
    queue: Queue,
    period_seconds: i64,
}

struct Observed {
    scaler: Arc<Autoscaler>,
    target: Result<Target, String>,
    pods: Result<Vec<Sample>, Trouble>,
    memory: Memory,
    last_failure: Option<Failure>,
    period_seconds: i64,
}

/// Why no number of replicas can be worked out.
#[derive(Clone, Debug)]
struct Trouble {
    reason: &'static str,
    message: String,
}

impl Loop<Remember> for Autoscalers {
    const NAME: &str = "autoscaler";
    const CONCURRENCY: usize = usize::MAX;
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(scaler) = self.scalers.get(key).filter(|scaler| !scaler.metadata.is_deleting()) else {
            self.memories.lock().remove(key);
            return Ok(None);
        };
        let target = self.meter.target(&scaler).await;
        let rivals: Vec<_> = (self.by_target)(&scaler.target_id()).iter().map(|it| it.metadata.name.clone()).collect();
        let pods = match &target {
            _ if rivals.len() > 1 => {
                let message = format!("the target has several autoscalers: {}; delete all but one", rivals.join(", "));
                Err(Trouble { reason: "AmbiguousSelector", message })
            }
            Ok(target) => self.meter.pods(target).await,
            Err(_) => Ok(Vec::new()),
        };
        let memory = self.memories.lock().get(key).cloned().unwrap_or_default();
        Ok(Some(Observed {
            scaler,
            target,
            pods,
            memory,
            last_failure: self.queue.last_failure(key),
            period_seconds: self.period_seconds,
        }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan {
        let Observed { scaler, target, .. } = observed;
        let mut pass = Pass { scaler, plan: Plan::new(), status: scaler.status.clone(), now };
        match target {
            Ok(target) => pass.steer(observed, target),
            Err(why) => pass.warn(
                ABLE,
                "FailedGetScale",
                "the HPA controller was unable to get the target's current scale",
                why,
            ),
        }
        let Pass { mut plan, status, .. } = pass;
        plan.set_status(scaler, &scaler.status, status);
        plan.look_again_at(after(now, observed.period_seconds));
        plan
    }

    fn reporter(&self) -> Reporter {
        Reporter { component: "horizontal-pod-autoscaler".into(), host: None }
    }
}

/// A decision in the making.
struct Pass<'a> {
    scaler: &'a Autoscaler,
    plan: Plan,
    status: Status,
    now: Timestamp,
}

impl Pass<'_> {
    fn steer(&mut self, Observed { pods, memory, last_failure, .. }: &Observed, target: &Target) {
        let (spec, current) = (&self.scaler.spec, target.replicas);
        self.status.current_replicas = current;
        let mut able =
            ("SucceededGetScale", "the HPA controller was able to get the target's current scale".to_owned());
        let decision = if current == 0 {
            self.say(
                ACTIVE,
                false,
                "ScalingDisabled",
                "scaling is disabled since the replica count of the target is zero",
            );
            Some((0, String::new()))
        } else if current > spec.max_replicas {
            Some((spec.max_replicas, "Current number of replicas above Spec.MaxReplicas".into()))
        } else if current < spec.min_replicas {
            Some((spec.min_replicas, "Current number of replicas below Spec.MinReplicas".into()))
        } else {
            self.recommend(pods, current).map(|(recommended, metric)| {
                let pace = pace::towards(recommended, current, spec, memory, self.now);
                able = (pace.stability.0, pace.stability.1.to_owned());
                self.say(LIMITED, pace.is_limited, pace.limit.0, pace.limit.1);
                self.remember(Note::Recommended { replicas: recommended, current });
                let why =
                    if pace.replicas > current { metric + " above target" } else { "All metrics below target".into() };
                (pace.replicas, why)
            })
        };

        self.status.last_scale_time = self.status.last_scale_time.max(memory.last_change());
        if let Some((desired, why)) = decision {
            self.status.desired_replicas = desired;
            self.plan.measure = Some(skiff_control::Measure { what: "replicas".into(), desired, actual: current });
            if desired != current {
                self.rescale(target, desired, &why);
                if let Some(Failure::Failed { reason: Some(_), message }) = last_failure {
                    let message = format!("the HPA controller was unable to update the target scale: {message}");
                    return self.say(ABLE, false, "FailedUpdateScale", message);
                }
                able = (
                    "SucceededRescale",
                    format!("the HPA controller was able to update the target scale to {desired}"),
                );
            }
        }
        self.say(ABLE, true, able.0, able.1);
    }

    /// The most replicas that any metric asks for, and that metric. While one is unknown, it is never fewer than now.
    fn recommend(&mut self, pods: &Result<Vec<Sample>, Trouble>, current: usize) -> Option<(usize, String)> {
        let spec = &self.scaler.spec;
        let weigh = |metric| demand::of(metric, pods.as_ref().map_err(Trouble::clone)?, current, spec, self.now);
        let demands: Vec<_> = spec.metrics.iter().map(weigh).collect();
        let readings = demands.iter().map(|it| it.as_ref().map_or(json!({"type": ""}), |it| it.reading.clone()));
        self.status.current_metrics = Some(readings.collect());

        let highest = demands.iter().flatten().max_by_key(|demand| demand.replicas);
        let mut troubles = demands.iter().filter_map(|demand| demand.as_ref().err());
        troubles.clone().for_each(|it| self.plan.record(Event::warning(self.scaler, it.reason, &it.message)));
        if let Some(Trouble { reason, message }) =
            troubles.next().filter(|_| highest.is_none_or(|it| it.replicas < current))
        {
            self.say(ACTIVE, false, reason, format!("the HPA was unable to compute the replica count: {message}"));
            return None;
        }
        let highest = highest?;
        let message = format!("the HPA was able to successfully calculate a replica count from {}", highest.metric);
        self.say(ACTIVE, true, "ValidMetricFound", message);
        Some((highest.replicas, highest.metric.clone()))
    }

    fn rescale(&mut self, target: &Target, desired: usize, why: &str) {
        let (patch, message) = (json!({"spec": {"replicas": desired}}), format!("New size: {desired}; reason: {why}"));
        let action = Action::Patch { target: target.reference.clone(), subresource: Some("scale"), patch };
        self.plan
            .push(
                action,
                if desired > target.replicas { "its pods use more than their target" } else { "fewer pods would do" },
            )
            .on_success(Event::normal(self.scaler, "SuccessfulRescale", &message))
            .on_failure(Event::warning(self.scaler, "FailedRescale", format!("{message}; error: ")));
        self.remember(Note::Rescaled { by: desired as i64 - target.replicas as i64 });
    }

    fn remember(&mut self, note: Note) {
        let remember = Remember { key: self.scaler.metadata.key(), note, time: self.now };
        self.plan.local(remember, "later passes keep to a pace");
    }

    fn warn(&mut self, r#type: &str, reason: &'static str, what: &str, why: &str) {
        self.plan.record(Event::warning(self.scaler, reason, why));
        self.say(r#type, false, reason, format!("{what}: {why}"));
    }

    fn say(&mut self, r#type: &str, holds: bool, reason: &str, message: impl Into<String>) {
        self.status.conditions.set(Condition::new(r#type, holds, reason, message), self.now);
    }
}

/// As a step of the plan, so that a rescale that failed is not remembered.
struct Remember {
    key: Key,
    note: Note,
    time: Timestamp,
}

impl LocalAction<Autoscalers> for Remember {
    async fn perform(self, owner: &Autoscalers) -> Result<(), BoxError> {
        owner.memories.lock().entry(self.key).or_default().add(self.note, self.time);
        Ok(())
    }
}

impl std::fmt::Debug for Remember {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.note {
            Note::Recommended { replicas, .. } => write!(f, "remember that the metrics asked for {replicas}"),
            Note::Rescaled { by } => write!(f, "remember the change by {by:+}"),
        }
    }
}
