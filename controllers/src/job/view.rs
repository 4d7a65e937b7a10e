//! A Job, as its controller sees it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_batch::Indexes;
use skiff_model::{Condition, Conditions, Kind, LabelSelector, Meta, Pod, Timestamp, object};

use super::outcome::{COMPLETE, FAILED, WILL_COMPLETE, WILL_FAIL};
use super::policy::{FailurePolicy, SuccessPolicy};
use super::tally::FINALIZER;
use crate::workload::{Template, is_zero};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(Job, Kind::JOB, selects by spec.selector);

impl Job {
    pub fn is_ours(&self) -> bool {
        self.spec.managed_by.as_ref().is_none_or(|controller| controller == "kubernetes.io/job-controller")
    }

    /// Whether it will make and count no more pods.
    pub fn is_over(&self) -> bool {
        self.metadata.is_deleting() || self.end().is_some()
    }

    /// The condition that says how it ended.
    pub fn end(&self) -> Option<&Condition> {
        let conditions = &self.status.conditions;
        conditions.get([COMPLETE, FAILED].into_iter().find(|end| conditions.is_true(end))?)
    }

    pub fn is_indexed(&self) -> bool {
        self.spec.completion_mode == "Indexed"
    }

    /// Whether a pod of this Job has had its chance. One that is deleted before it has succeeded has failed.
    pub fn has_ended(&self, pod: &Pod) -> bool {
        // With no grace period left, no agent may be there to say how the pod ended.
        let is_past_waiting = pod.metadata.deletion_grace_period_seconds == Some(0);
        pod.is_finished() || (pod.metadata.is_deleting() && (!self.waits_for_terminating() || is_past_waiting))
    }

    fn waits_for_terminating(&self) -> bool {
        self.spec.pod_replacement_policy == "Failed"
    }

    pub fn new_pod(&self) -> Value {
        let mut pod = self.spec.template.pod(self);
        let own = pod["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
        pod["metadata"]["finalizers"] = json!(own.chain([FINALIZER]).collect::<BTreeSet<_>>());
        pod
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub completions: Option<usize>,
    pub parallelism: usize,
    pub backoff_limit: usize,
    pub active_deadline_seconds: Option<i64>,
    pub suspend: bool,
    completion_mode: String,
    pub backoff_limit_per_index: Option<usize>,
    pub max_failed_indexes: Option<usize>,
    pub pod_failure_policy: FailurePolicy,
    pub success_policy: SuccessPolicy,
    pod_replacement_policy: String,
    pub ttl_seconds_after_finished: Option<i64>,
    managed_by: Option<String>,
    pub selector: LabelSelector,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_zero")]
    pub active: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub succeeded: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: usize,
    #[serde(skip_serializing_if = "Indexes::is_empty")]
    pub completed_indexes: Indexes,
    pub failed_indexes: Option<Indexes>,
    pub ready: Option<usize>,
    pub terminating: Option<usize>,
    pub uncounted_terminated_pods: Option<Uncounted>,
    pub start_time: Option<Timestamp>,
    pub completion_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Status {
    /// Whether an index needs no further pod.
    pub fn is_done_with(&self, index: usize) -> bool {
        self.completed_indexes.contains(index) || self.failed_indexes.as_ref().is_some_and(|all| all.contains(index))
    }

    pub fn is_decided(&self) -> bool {
        self.conditions.is_true(WILL_FAIL) || self.conditions.is_true(WILL_COMPLETE)
    }
}

/// The UIDs of pods that have ended and are not in the counters yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uncounted {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub succeeded: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed: BTreeSet<String>,
}
