//! A CronJob as its controller sees it, and the Job that it wants for a time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_batch::{Schedule, Zone};
use skiff_model::{Kind, Meta, Object, Timestamp, object};

use crate::job::Job;

pub const SCHEDULED_TIME: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CronJob {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(CronJob, Kind::CRON_JOB);

impl CronJob {
    pub fn timetable(&self) -> Result<(Schedule, Zone), String> {
        let Spec { schedule, time_zone, .. } = &self.spec;
        let zone = match time_zone {
            Some(name) => Zone::named(name).ok_or_else(|| format!("unknown time zone {name}"))?,
            None => Zone::UTC,
        };
        Ok((schedule.parse().map_err(|why| format!("unparseable schedule: {schedule:?}: {why}"))?, zone))
    }

    pub fn job_name(&self, time: Timestamp) -> String {
        format!("{}-{}", self.metadata.name, time.as_second() / 60)
    }

    pub fn new_job(&self, time: Timestamp, zone: &Zone) -> Value {
        let template = &self.spec.job_template;
        let mut metadata = json!({
            "namespace": self.metadata.namespace,
            "name": self.job_name(time),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [self.as_controller()],
        });
        json_patch::merge(&mut metadata["annotations"], &json!({SCHEDULED_TIME: zone.spell(time)}));
        json!({"metadata": metadata, "spec": template["spec"]})
    }
}

pub fn scheduled_time(job: &Job) -> Option<Timestamp> {
    job.metadata.annotation(SCHEDULED_TIME)?.parse().ok()
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    schedule: String,
    time_zone: Option<String>,
    pub suspend: bool,
    pub concurrency_policy: Concurrency,
    pub starting_deadline_seconds: Option<i64>,
    pub successful_jobs_history_limit: usize,
    pub failed_jobs_history_limit: usize,
    job_template: Value,
}

#[derive(Debug, Default, Deserialize)]
pub enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub active: Vec<Active>,
    pub last_schedule_time: Option<Timestamp>,
    pub last_successful_time: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Active {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    pub uid: String,
}

impl Active {
    pub fn new(job: &Job) -> Self {
        let (owner, namespace) = (job.as_controller(), job.metadata.namespace.clone());
        Self { api_version: owner.api_version, kind: owner.kind, namespace, name: owner.name, uid: owner.uid }
    }
}
