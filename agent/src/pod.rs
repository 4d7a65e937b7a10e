//! A pod, as the agent that runs it sees it.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use skiff_cri::PodId;
use skiff_model::support::unsupported_pod_fields;
use skiff_model::{Conditions, Kind, Meta, Phase, Resources, Timestamp, object};

#[derive(Debug, Deserialize)]
pub struct Pod {
    pub metadata: Meta,
    #[serde(deserialize_with = "checked")]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}
object!(Pod, Kind::POD);

impl Pod {
    pub fn id(&self) -> PodId {
        let Meta { namespace, name, uid, .. } = &self.metadata;
        PodId { namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
    }

    pub fn grace_seconds(&self) -> i64 {
        self.metadata.deletion_grace_period_seconds.or(self.spec.termination_grace_period_seconds).unwrap_or(30)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub containers: Vec<Container>,
    pub restart_policy: RestartPolicy,
    pub termination_grace_period_seconds: Option<i64>,
    pub hostname: String,
    pub node_name: String,
    pub service_account_name: String,
    /// The paths of the fields that skiff does not act on, and without which the pod must not start.
    #[serde(skip)]
    pub held_by: Vec<String>,
}

impl Spec {
    /// Of every sort: init containers, ordinary ones and ephemeral ones.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter()
    }
}

fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
    let spec = Value::deserialize(deserializer)?;
    let held_by = unsupported_pod_fields(&spec).into_iter().filter(|field| field.holds_pod).map(|field| field.path);
    Ok(Spec { held_by: held_by.collect(), ..Spec::deserialize(spec).map_err(de::Error::custom)? })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub image_pull_policy: PullPolicy,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: String,
    pub env: Vec<Variable>,
    pub resources: Requirements,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PullPolicy {
    Always,
    #[default]
    IfNotPresent,
    Never,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    /// With `message`, the [`Verdict`] if there is one.
    pub reason: Option<String>,
    pub message: Option<String>,
    pub conditions: Conditions,
    pub container_statuses: Vec<ContainerStatus>,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<String>,
    #[serde(rename = "hostIPs")]
    pub host_ips: Vec<Address>,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<String>,
    #[serde(rename = "podIPs")]
    pub pod_ips: Vec<Address>,
    pub start_time: Option<Timestamp>,
    pub observed_generation: i64,
}

/// Why a pod must end as Failed, whatever its containers do.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: &'static str,
    pub message: String,
    /// In place of the pod's own grace period.
    pub grace_seconds: Option<i64>,
}

impl Status {
    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn of(&self, container: &str) -> Option<&ContainerStatus> {
        self.container_statuses.iter().find(|status| status.name == container)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    pub ip: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[serde(rename = "containerID", skip_serializing_if = "String::is_empty")]
    pub container_id: String,
    pub ready: bool,
    pub started: bool,
    pub restart_count: u32,
    pub state: State,
    pub last_state: State,
}

/// At most one of the three is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Waiting {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    pub fn creating() -> Self {
        Self::new("ContainerCreating", "")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    #[serde(rename = "containerID", skip_serializing_if = "String::is_empty")]
    pub container_id: String,
    pub exit_code: i32,
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Terminated {
    /// For a container whose end nobody saw. It counts as killed.
    pub fn unknown(message: &str) -> Self {
        Self { exit_code: 137, reason: "ContainerStatusUnknown".into(), message: message.into(), ..Self::default() }
    }
}
