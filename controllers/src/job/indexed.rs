//! Indexed Jobs, which need one success for each number below `completions`. For other Jobs nothing here has effect.
//!
//! With `backoffLimitPerIndex`, each pod carries the count of the failures before it. So a failed pod keeps its
//! finalizer until the next pod of its index has taken the count over.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use skiff_control::Plan;
use skiff_model::{Phase, Pod, Timestamp};

use super::back_off::{end_of, wait_after};
use super::policy::Verdict;
use super::view::{Job, Status};
use crate::workload::{BURST, PodPlan, least_valuable};

/// A label and an annotation.
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
const VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// What is left of a DNS label beside the random suffix.
const LONGEST_PREFIX: usize = 58;

/// How far each index of a Job has got.
pub struct Attempts<'a> {
    job: &'a Job,
    /// The last pod of each index that is to be tried again, if the Job counts failures by index.
    to_retry: BTreeMap<usize, &'a Pod>,
}

impl<'a> Attempts<'a> {
    /// Adds to `status` the indexes that have now succeeded, or failed for good.
    pub fn record(job: &'a Job, tracked: &[&'a Pod], status: &mut Status) -> Self {
        let mut to_retry = BTreeMap::new();
        let Some(completions) = job.spec.completions.filter(|_| job.is_indexed()) else {
            return Self { job, to_retry };
        };
        let mut pods: Vec<_> = tracked.iter().filter_map(|pod| Some((index_of(job, pod)?, *pod))).collect();
        for (index, _) in pods.iter().filter(|(_, pod)| pod.status.phase == Phase::Succeeded) {
            if !status.is_done_with(*index) {
                status.completed_indexes.insert(*index);
            }
        }
        // `completions` may have been lowered.
        status.completed_indexes.keep_below(completions);
        status.succeeded = status.completed_indexes.len();

        if let Some(limit) = job.spec.backoff_limit_per_index {
            let failed = status.failed_indexes.get_or_insert_default();
            failed.keep_below(completions);
            pods.retain(|(index, _)| !status.completed_indexes.contains(*index) && !failed.contains(*index));
            pods.sort_by_key(|(_, pod)| Failures::before(pod).total());
            let last_pods = BTreeMap::from_iter(pods);
            for (index, pod) in last_pods.into_iter().filter(|(_, pod)| job.has_ended(pod)) {
                let is_fatal = job.spec.pod_failure_policy.verdict(pod) == Verdict::FailIndex;
                if is_fatal || Failures::with(job, pod).counted > limit {
                    failed.insert(index);
                } else if !job.status.is_decided() {
                    to_retry.insert(index, pod);
                }
            }
        }
        Self { job, to_retry }
    }

    /// Whether a pod that has ended knows something that is not yet written anywhere else.
    pub fn still_needs(&self, pod: &Pod) -> bool {
        index_of(self.job, pod).is_some_and(|index| match pod.status.phase {
            Phase::Succeeded => !self.job.status.is_done_with(index),
            _ => self.to_retry.get(&index).is_some_and(|last| last.metadata.uid == pod.metadata.uid),
        })
    }

    /// Gives pods to the lowest indexes that need one. An index that is backing off keeps its share of the `room`.
    pub fn make_next(&self, plan: &mut Plan, status: &Status, busy: &[&Pod], room: usize, now: Timestamp) {
        let job = self.job;
        let taken: BTreeSet<_> = busy.iter().filter_map(|pod| index_of(job, pod)).collect();
        let done = status.completed_indexes.union(&status.failed_indexes.clone().unwrap_or_default());
        let open = done.missing_below(job.spec.completions.unwrap_or(0)).filter(|index| !taken.contains(index));
        let pods = open.take(room).filter_map(|index| {
            let last = self.to_retry.get(&index);
            let failures = last.map(|pod| Failures::with(job, pod)).unwrap_or_default();
            let is_due = last.is_none_or(|pod| plan.is_due(wait_after(end_of(pod), failures.total()), now));
            is_due.then(|| new_pod(job, index, failures).into())
        });
        let pods: Vec<_> = pods.take(BURST).collect();
        plan.create_pods(job, pods, "its index has no pod");
    }
}

/// Parts the live pods that do work that is needed from those that do not.
pub fn sort_out<'a>(job: &Job, status: &Status, live: &[&'a Pod]) -> (Vec<&'a Pod>, Vec<&'a Pod>) {
    if !job.is_indexed() {
        return (live.to_vec(), Vec::new());
    }
    let mut by_index: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for pod in live {
        by_index.entry(index_of(job, pod).filter(|index| !status.is_done_with(*index))).or_default().push(pod);
    }
    let (mut useful, mut useless) = (Vec::new(), by_index.remove(&None).unwrap_or_default());
    for rivals in by_index.into_values() {
        let mut ranked = least_valuable(&rivals, rivals.len());
        useful.extend(ranked.pop());
        useless.extend(ranked);
    }
    (useful, useless)
}

fn index_of(job: &Job, pod: &Pod) -> Option<usize> {
    number(pod, INDEX).filter(|index| job.is_indexed() && Some(*index) < job.spec.completions)
}

fn number(pod: &Pod, annotation: &str) -> Option<usize> {
    pod.metadata.annotation(annotation)?.parse::<u32>().ok().map(|number| number as usize)
}

#[derive(Clone, Copy, Default)]
struct Failures {
    counted: usize,
    /// By the failure policy. They only lengthen the wait.
    ignored: usize,
}

impl Failures {
    fn before(pod: &Pod) -> Self {
        Self { counted: number(pod, FAILURES).unwrap_or(0), ignored: number(pod, IGNORED_FAILURES).unwrap_or(0) }
    }

    fn with(job: &Job, failed: &Pod) -> Self {
        let before = Self::before(failed);
        match job.spec.pod_failure_policy.verdict(failed) {
            Verdict::Ignore => Self { ignored: before.ignored + 1, ..before },
            _ => Self { counted: before.counted + 1, ..before },
        }
    }

    fn total(self) -> usize {
        self.counted + self.ignored
    }
}

fn new_pod(job: &Job, index: usize, failures: Failures) -> Value {
    let (name, suffix) = (&job.metadata.name, format!("-{index}-"));
    let additions = json!({
        "metadata": {
            "generateName": format!("{}{suffix}", &name[..name.floor_char_boundary(LONGEST_PREFIX - suffix.len())]),
            "labels": {INDEX: index.to_string()},
            "annotations": {
                INDEX: index.to_string(),
                FAILURES: job.spec.backoff_limit_per_index.map(|_| failures.counted.to_string()),
                IGNORED_FAILURES: (failures.ignored > 0).then(|| failures.ignored.to_string()),
            },
        },
        "spec": {"hostname": format!("{name}-{index}")},
    });
    let mut pod = job.new_pod();
    json_patch::merge(&mut pod, &additions);

    let source = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    for list in ["initContainers", "containers"] {
        for container in pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let mut variables = container["env"].as_array().cloned().unwrap_or_default();
            if !variables.iter().any(|variable| variable["name"] == VARIABLE) {
                variables.push(json!({"name": VARIABLE, "valueFrom": source}));
            }
            container["env"] = variables.into();
        }
    }
    pod
}
