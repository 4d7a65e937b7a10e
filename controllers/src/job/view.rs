//! A Job, as its controller sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_model::{Conditions, Kind, LabelSelector, Meta, Timestamp, object};

use super::tally::FINALIZER;
use super::{WILL_COMPLETE, WILL_FAIL};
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
        self.metadata.is_deleting() || ["Complete", "Failed"].iter().any(|end| self.status.conditions.is_true(end))
    }

    pub fn new_pod(&self) -> Arc<Value> {
        let mut pod = self.spec.template.pod(self);
        let own = pod["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
        pod["metadata"]["finalizers"] = json!(own.chain([FINALIZER]).collect::<BTreeSet<_>>());
        pod.into()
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
    pub completion_mode: String,
    managed_by: Option<String>,
    pub selector: LabelSelector,
    template: Template,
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
    pub ready: Option<usize>,
    pub terminating: Option<usize>,
    pub uncounted_terminated_pods: Option<Uncounted>,
    pub start_time: Option<Timestamp>,
    pub completion_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Status {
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
